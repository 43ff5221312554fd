"""The work queue: one pass at a time for each cluster, urgent ones first, fair among shards.

A pass is one run of the reconciler for one cluster. A shard is an identity in a subscription. Each
shard may use only a few workers, so one that is throttled or hangs doesn't block the others.
"""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import IntEnum

from capz_bastion.errors import BastionError, Stale, Transient
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.backoff import pause_after
from capz_bastion.reconcile.reconciler import ReconcileResult

log = logging.getLogger(__name__)


class Urgency(IntEnum):
    # Grants and removals.
    URGENT = 0
    CHANGE = 1
    RESYNC = 2


# A pass starts only while fewer than this many are running: in its shard, and in all.
_SHARD_LIMIT = {Urgency.URGENT: 16, Urgency.CHANGE: 4, Urgency.RESYNC: 1}
_TOTAL_LIMIT = {Urgency.URGENT: 128, Urgency.CHANGE: 32, Urgency.RESYNC: 16}
# All passes share one CPU, so few resyncs may run for a second after an urgent pass starts. That
# holds also once it has ended, as its writes and the next urgent pass often follow.
_RESYNCS_BESIDE_URGENT, _RIGHT_OF_WAY_SECONDS = 2, 1.0


@dataclass(slots=True)
class _Entry:
    shard: str = ""
    # The urgency of the next pass, if one has been requested.
    wanted: Urgency | None = None
    # The urgency of the pass that is running, if one is.
    running: Urgency | None = None
    # Failed passes in a row, for the backoff.
    failures: int = 0
    timers: dict[str, asyncio.TimerHandle] = field(default_factory=dict)


class WorkQueue:
    def __init__(
        self, work: Callable[[ClusterKey], Awaitable[ReconcileResult]], resync_seconds: float
    ) -> None:
        self._work, self._resync = work, resync_seconds
        self._entries: dict[ClusterKey, _Entry] = {}
        # By urgency, then by shard in round-robin order: the clusters in order of arrival.
        self._waiting: dict[Urgency, dict[str, dict[ClusterKey, None]]] = {u: {} for u in Urgency}
        self._busy = Counter[str]()
        self._tasks: set[asyncio.Task[None]] = set()
        self._with_right_of_way: set[asyncio.Task[None]] = set()
        self._stopped = False

    def __contains__(self, owner: ClusterKey) -> bool:
        return owner in self._entries

    def is_running_urgently(self, owner: ClusterKey) -> bool:
        return self._entries[owner].running is Urgency.URGENT

    def shard_of(self, owner: ClusterKey) -> str:
        return self._entries[owner].shard if owner in self._entries else ""

    def depth(self) -> dict[str, int]:
        return {u.name.lower(): sum(map(len, self._waiting[u].values())) for u in Urgency}

    def add_all(self) -> None:
        for owner in list(self._entries):
            self.add(owner, Urgency.RESYNC)

    def add(
        self, owner: ClusterKey, urgency: Urgency, shard: str = "", *, changed: bool = False
    ) -> None:
        """Request a pass. `changed` means that an object changed, which resets the backoff."""
        entry = self._entries.setdefault(owner, _Entry(shard))
        if changed:
            entry.failures = 0
        if entry.wanted is not None and entry.wanted <= urgency and (entry.shard or not shard):
            return
        self._dequeue(owner, entry)
        entry.wanted = urgency if entry.wanted is None else min(urgency, entry.wanted)
        if entry.running is None:
            entry.shard = shard or entry.shard
            self._waiting[entry.wanted].setdefault(entry.shard, {})[owner] = None
            self._dispatch()

    async def stop(self) -> None:
        self._stopped = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _dequeue(self, owner: ClusterKey, entry: _Entry) -> None:
        if entry.wanted is not None and entry.running is None:
            shards = self._waiting[entry.wanted]
            clusters = shards.pop(entry.shard)
            del clusters[owner]
            if clusters:
                shards[entry.shard] = clusters  # Reinserted last, so that shards take turns.

    def _dispatch(self) -> None:
        for urgency, shards in self._waiting.items():
            while not self._stopped and self._load(urgency) < self._limit(urgency):
                limit = _SHARD_LIMIT[urgency]
                free = (clusters for shard, clusters in shards.items() if self._busy[shard] < limit)
                if (clusters := next(free, None)) is None:
                    break
                self._start(next(iter(clusters)))

    def _load(self, urgency: Urgency) -> int:
        if urgency is Urgency.URGENT:
            return len(self._tasks)
        # Cap each shard's share, so that its slow removals can't use up the total limit.
        return sum(min(busy, _SHARD_LIMIT[Urgency.CHANGE]) for busy in self._busy.values())

    def _limit(self, urgency: Urgency) -> int:
        if urgency is Urgency.RESYNC and self._with_right_of_way:
            running = len(self._with_right_of_way & self._tasks)
            return min(_TOTAL_LIMIT[urgency], running + _RESYNCS_BESIDE_URGENT)
        return _TOTAL_LIMIT[urgency]

    def _start(self, owner: ClusterKey) -> None:
        entry = self._entries[owner]
        self._dequeue(owner, entry)
        urgency = Urgency.RESYNC if entry.wanted is None else entry.wanted
        entry.wanted, entry.running = None, urgency
        self._busy[entry.shard] += 1
        task = asyncio.create_task(self._run(owner, entry, urgency))
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        if urgency is Urgency.URGENT:
            self._with_right_of_way.add(task)
            task.get_loop().call_later(_RIGHT_OF_WAY_SECONDS, self._end_right_of_way, task)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._dispatch()

    def _end_right_of_way(self, task: asyncio.Task[None]) -> None:
        self._with_right_of_way.discard(task)
        self._dispatch()

    async def _run(self, owner: ClusterKey, entry: _Entry, urgency: Urgency) -> None:
        shard = entry.shard
        try:
            result = await self._work(owner)
            entry.shard = result.shard or shard
            self._schedule(owner, entry, result, urgency)
        except BastionError as error:
            level = logging.DEBUG if isinstance(error, Stale) else logging.WARNING
            log.log(level, "%s: %s", owner, error)
            self._back_off(owner, entry, error, urgency)
        except Exception:
            log.exception("the pass over %s failed", owner)
            self._back_off(owner, entry, Transient(Reason.INTERNAL_ERROR, "see the log"), urgency)
        entry.running = None
        self._busy -= Counter([shard])
        if (again := entry.wanted) is not None:
            entry.wanted = None
            self.add(owner, again)

    def _schedule(
        self, owner: ClusterKey, entry: _Entry, result: ReconcileResult, urgency: Urgency
    ) -> None:
        while entry.timers:
            entry.timers.popitem()[1].cancel()
        if not result.tracked and result.error is None:
            del self._entries[owner]
            return
        # Jitter, so that clusters that were all listed at startup don't resync together.
        resync = self._resync * random.uniform(0.8, 1.2)
        entry.timers["resync"] = self._later(owner, resync, Urgency.RESYNC)
        if result.retry_in is not None:
            entry.timers["step"] = self._later(owner, result.retry_in, min(urgency, Urgency.CHANGE))
        if result.deadline_in is not None:
            entry.timers["grant"] = self._later(owner, result.deadline_in, Urgency.URGENT)
        if result.due_in is not None:
            entry.timers["hosts"] = self._later(owner, result.due_in, Urgency.CHANGE)
        if result.error:
            self._back_off(owner, entry, result.error, urgency)
        else:
            entry.failures = 0

    def _back_off(
        self, owner: ClusterKey, entry: _Entry, error: BastionError, urgency: Urgency
    ) -> None:
        """Keeps the other timers: the failed pass may have stopped before it handled the grants."""
        entry.failures += 1
        if earlier := entry.timers.get("backoff"):
            earlier.cancel()
        # A transient error keeps its urgency. Any other is retried as a resync.
        urgency = urgency if isinstance(error, Transient) else Urgency.RESYNC
        entry.timers["backoff"] = self._later(owner, pause_after(error, entry.failures), urgency)

    def _later(self, owner: ClusterKey, seconds: float, urgency: Urgency) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(seconds, self.add, owner, urgency)
