"""Giving rules priorities that are free, in order, and the same on the next pass."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

FIRST, LAST = 100, 4096


@dataclass(frozen=True)
class Slot:
    name: str
    # The priority that the rule has in Azure, and the one that the user asked for.
    held: int | None = None
    wish: int | None = None
    final: bool = False


def band_below(limit: int) -> int:
    """Where new rules start: a round number, which leaves room for grants to follow."""
    return max(FIRST, (limit - 1) // 100 * 100)


def assign(
    tiers: Sequence[Sequence[Slot]], taken: Collection[int], ours: Collection[int], ceiling: int
) -> dict[str, int] | None:
    """Priorities below `ceiling` that put each tier ahead of the next, or None without room.

    `taken` are other writers' priorities. `ours` are those of our live rules: Azure refuses
    two rules with one priority even for a moment, so each is free only to its holder.
    """
    for honour in ("wishes", "wishes, packed", "held", "nothing"):
        if (chosen := _attempt(tiers, set(taken), ours, ceiling, honour)) is not None:
            return chosen
    return None


def _attempt(
    tiers: Sequence[Sequence[Slot]],
    used: set[int],
    ours: Collection[int],
    limit: int,
    honour: Literal["wishes", "wishes, packed", "held", "nothing"],
) -> dict[str, int] | None:
    chosen: dict[str, int] = {}
    for tier in reversed(tiers):
        for slot in sorted(tier, key=lambda slot: slot.wish is None):
            usable = (
                priority
                for priority in _candidates(slot, limit, honour)
                if priority is not None
                and priority < limit
                and priority not in used
                and (priority == slot.held or priority not in ours)
            )
            if (priority := next(usable, None)) is None:
                return None
            chosen[slot.name] = priority
            used.add(priority)
        limit = min(chosen.values(), default=limit)
    return chosen


def _candidates(slot: Slot, limit: int, honour: str) -> Iterable[int | None]:
    downwards = range(limit - 1, FIRST - 1, -1)
    if honour == "nothing":
        return downwards
    if honour == "wishes, packed":
        return chain([slot.wish], downwards)
    preferred = [slot.wish, slot.held] if honour == "wishes" else [slot.held]
    return chain(preferred, () if slot.final else range(band_below(limit), limit), downwards)
