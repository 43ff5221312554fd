"""Taking a plan's steps in the background, so that no pass waits for Azure.

Steps start as soon as those that they need have succeeded, one at a time in each lane. The next
pass takes over whatever has not started; what has started runs to its end and wakes a pass.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from capz_bastion.errors import BastionError, Stale, Transient
from capz_bastion.planner.plan import Plan, Step
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.backoff import pause_after

log = logging.getLogger(__name__)

Execute = Callable[[Step], Awaitable[None]]

# A race or a write that is undone is worth a condition only when it keeps happening.
_QUIET_ATTEMPTS = 3


@dataclass
class _Tries:
    count: int = 0
    error: BastionError | None = None
    not_before: float = 0


class ResourceLocks:
    """One lock for each vnet or NSG, shared by all the clusters that write to it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def lock(self, step: Step) -> asyncio.Lock:
        return (
            self._locks.setdefault(step.lane, asyncio.Lock()) if step.in_azure else asyncio.Lock()
        )


@dataclass
class Executor:
    """One Bastion's writes, and how each has fared."""

    lanes: ResourceLocks
    # Called with whether the news is a grant's or a removal's.
    wake: Callable[[bool], None]
    _running: dict[asyncio.Task[None], Step] = field(default_factory=dict)
    _queued: list[Step] = field(default_factory=list)
    _done: set[str] = field(default_factory=set)
    _tries: dict[tuple[str, bool], _Tries] = field(default_factory=dict)
    _generation: int = 0
    _urgent: bool = False
    _retry_at: float | None = None
    _execute: Execute | None = None

    def interrupt(self) -> frozenset[str]:
        """Start nothing more. Returns the lanes whose state a read now can't be sure of."""
        self._queued, self._execute, self._retry_at = [], None, None
        return frozenset(step.lane for step in self._running.values())

    def start(
        self,
        plan: Plan,
        execute: Execute,
        unsure: Collection[str],
        generation: int,
        *,
        urgent: bool,
    ) -> None:
        self._urgent = urgent
        planned = {*(step.key for step in plan.steps), *plan.busy}
        if generation != self._generation:
            # The edit may be the fix, so it gets its chance at once.
            self._generation, self._tries = generation, {}
        if not unsure:
            self._tries = {key: tries for key, tries in self._tries.items() if key[0] in planned}
        now, ready = (
            time.monotonic(),
            [s for s in plan.steps if not s.waits and s.lane not in unsure],
        )
        due = {step.key: self._tries.get(_key(step), _Tries()).not_before for step in ready}
        self._queued = [step for step in ready if due[step.key] <= now]
        self._retry_at = min((moment for moment in due.values() if moment > now), default=None)
        # A grant that ends goes ahead of everything else in its lane, and one that opens next.
        self._queued.sort(
            key=lambda step: (not step.for_grant, step.for_grant and step.action != "delete")
        )
        self._done, self._execute = set(), execute
        self._launch()

    @property
    def active(self) -> bool:
        return bool(self._running)

    @property
    def idle(self) -> bool:
        """Whether there is nothing to remember."""
        return not self._running and not self._tries

    def forget(self) -> None:
        self._tries = {}

    def failure(self, step: Step) -> BastionError | None:
        tries = self._tries.get(_key(step), _Tries())
        quiet = isinstance(tries.error, Stale) and tries.count < _QUIET_ATTEMPTS
        return None if quiet else tries.error

    @property
    def seconds_to_retry(self) -> float | None:
        """Until a step that `start` passed over is due. It may be due already."""
        return None if self._retry_at is None else max(0, self._retry_at - time.monotonic())

    async def stop(self) -> None:
        self.interrupt()
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _launch(self) -> None:
        occupied = {step.lane for step in self._running.values()}
        for step in list(self._queued):
            if self._execute and step.needs <= self._done and step.lane not in occupied:
                self._queued.remove(step)
                occupied.add(step.lane)
                task = asyncio.create_task(self._run(step, self._execute))
                self._running[task] = step
                task.add_done_callback(self._finished)

    async def _run(self, step: Step, execute: Execute) -> None:
        error: BastionError | None = None
        try:
            async with self.lanes.lock(step):
                await execute(step)
        except BastionError as failure:
            log.warning("%s failed: %s", step, failure)
            error = failure.with_traceback(None)
        except Exception as bug:
            log.exception("%s failed", step)
            error = Transient(
                Reason.INTERNAL_ERROR, f"{step} raised {type(bug).__name__}", "see the log"
            )
        tries = self._tries.setdefault(_key(step), _Tries())
        tries.count += 1
        if error is None and execute is self._execute:
            self._done.add(step.key)
        if error is None and tries.count > _QUIET_ATTEMPTS:
            cause = f"we have had to {step} {tries.count} times in a row"
            error = BastionError(
                Reason.WRITE_UNDONE, cause, "find the policy or tool that changes it back"
            )
        tries.error = error
        tries.not_before = time.monotonic() + pause_after(error, tries.count) if error else 0

    def _finished(self, task: asyncio.Task[None]) -> None:
        step = self._running.pop(task)
        if task.cancelled():
            return
        self._launch()
        grants_left = any(other.for_grant for other in self._running.values())
        if not self._running:
            self._queued, self._execute = [], None
        if not self._running or step.key not in self._done or (step.for_grant and not grants_left):
            self.wake(step.for_grant or self._urgent)


def _key(step: Step) -> tuple[str, bool]:
    return step.key, step.action == "delete"
