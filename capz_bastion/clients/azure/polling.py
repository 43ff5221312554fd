"""When to ask whether an operation has ended: soon after it has, and seldom before.

Each poll is a read out of the budget, so the first one waits for as long as operations of that
kind have lately taken at least. Until one has ended, the oldest shows the way for the others.
"""

from collections import defaultdict, deque

_SHORTEST, _LONGEST = 0.05, 30.0


class Pace:
    def __init__(self) -> None:
        self._lately: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=8))
        self._oldest: dict[str, float] = defaultdict(float)

    def first_poll(self, kind: str) -> float:
        # The least, so that one slow operation doesn't slow those that follow.
        return min(max(_SHORTEST, min(self._lately[kind], default=0)), _LONGEST)

    def next_poll(self, kind: str, elapsed: float) -> float:
        """An operation that takes as long as others of its kind is seen to end at most 5% late."""
        self._oldest[kind] = max(self._oldest[kind], elapsed)
        expected = min(self._lately[kind], default=self._oldest[kind])
        # Doubling at most, because the others may be stuck.
        leap = min(expected - elapsed, elapsed)
        return min(max(_SHORTEST, elapsed * 0.05, leap), _LONGEST)

    def learn(self, kind: str, first_poll: float, last_unfinished: float | None) -> None:
        """`last_unfinished` is when it was last seen under way, which no slow poll can inflate."""
        sooner = first_poll * 0.98
        self._lately[kind].append(sooner if last_unfinished is None else last_unfinished * 1.04)
