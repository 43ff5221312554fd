"""Running a plan's steps in the background, so that no pass waits for Azure.

A step starts once the steps that it depends on have succeeded, and no other step with its lock
key is running. The next pass replaces the steps that have not started. A step that has started
runs to its end, and then asks for another pass.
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

# A lost race, or a write that someone undoes, is reported only after this many attempts.
_QUIET_ATTEMPTS = 3


@dataclass
class _Attempts:
    """How often in a row one step has run, and how it ended the last time."""

    count: int = 0
    error: BastionError | None = None
    not_before: float = 0


class ResourceLocks:
    """One lock for each vnet or NSG, shared by all the clusters that write to it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def lock(self, step: Step) -> asyncio.Lock:
        if not step.in_azure:
            return asyncio.Lock()  # Its key is unique only within one namespace.
        return self._locks.setdefault(step.lock_key, asyncio.Lock())


@dataclass
class Executor:
    """Runs one Bastion's steps, and remembers their failures from one pass to the next."""

    locks: ResourceLocks
    # Asks for another pass. The argument says whether that is urgent.
    wake: Callable[[bool], None]
    _running: dict[asyncio.Task[None], Step] = field(default_factory=dict)
    _queued: list[Step] = field(default_factory=list)
    _succeeded: set[str] = field(default_factory=set)
    _attempts: dict[tuple[str, bool], _Attempts] = field(default_factory=dict)
    _generation: int = 0
    _urgent: bool = False
    _retry_at: float | None = None
    # Of the current plan. None while no further step may start.
    _execute: Execute | None = None

    def interrupt(self) -> frozenset[str]:
        """Start no more steps. Returns the lock keys of those that are still running."""
        self._queued, self._execute, self._retry_at = [], None, None
        return frozenset(step.lock_key for step in self._running.values())

    def start(
        self,
        plan: Plan,
        execute: Execute,
        writes_in_flight: Collection[str],
        generation: int,
        *,
        urgent: bool,
    ) -> None:
        """Steps for resources with `writes_in_flight` are skipped: their reads may be outdated."""
        self._urgent = urgent
        if generation != self._generation:
            # An edit of the spec may be the fix, so failed steps are retried at once.
            self._generation, self._attempts = generation, {}
        if not writes_in_flight:
            planned = {*(step.key for step in plan.steps), *plan.busy}
            self._attempts = {key: a for key, a in self._attempts.items() if key[0] in planned}
        now = time.monotonic()
        ready = [s for s in plan.steps if not s.blocked_by and s.lock_key not in writes_in_flight]
        due = {step.key: self._attempts_of(step).not_before for step in ready}
        self._queued = [step for step in ready if due[step.key] <= now]
        self._retry_at = min((moment for moment in due.values() if moment > now), default=None)
        # Closing a grant comes first, then opening one, then everything else.
        self._queued.sort(key=lambda s: (not s.for_grant, s.for_grant and s.verb != "delete"))
        self._succeeded, self._execute = set(), execute
        self._launch()

    @property
    def active(self) -> bool:
        return bool(self._running)

    @property
    def idle(self) -> bool:
        """Whether it has nothing to remember, and can be dropped."""
        return not self._running and not self._attempts

    def forget(self) -> None:
        self._attempts = {}

    def errors(self, plan: Plan | None) -> dict[str, BastionError]:
        """The errors of a plan's steps that are worth reporting, by the step's key."""
        return {s.key: error for s in (plan.steps if plan else ()) if (error := self.error_of(s))}

    def error_of(self, step: Step) -> BastionError | None:
        attempts = self._attempts_of(step)
        quiet = isinstance(attempts.error, Stale) and attempts.count < _QUIET_ATTEMPTS
        return None if quiet else attempts.error

    @property
    def seconds_to_retry(self) -> float | None:
        """Until a failed step that `start` held back is due. It may be due already."""
        return None if self._retry_at is None else max(0, self._retry_at - time.monotonic())

    async def stop(self) -> None:
        self.interrupt()
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _attempts_of(self, step: Step) -> _Attempts:
        return self._attempts.get(_attempt_key(step), _Attempts())

    def _launch(self) -> None:
        taken = {step.lock_key for step in self._running.values()}
        for step in list(self._queued):
            if self._execute and step.depends_on <= self._succeeded and step.lock_key not in taken:
                self._queued.remove(step)
                taken.add(step.lock_key)
                task = asyncio.create_task(self._run(step, self._execute))
                self._running[task] = step
                task.add_done_callback(self._finished)

    async def _run(self, step: Step, execute: Execute) -> None:
        error: BastionError | None = None
        try:
            async with self.locks.lock(step):
                await execute(step)
        except BastionError as failure:
            log.warning("%s failed: %s", step, failure)
            error = failure.with_traceback(None)
        except Exception as bug:
            log.exception("%s failed", step)
            cause = f"{step} raised {type(bug).__name__}"
            error = Transient(Reason.INTERNAL_ERROR, cause, "see the log")
        attempts = self._attempts.setdefault(_attempt_key(step), _Attempts())
        attempts.count += 1
        # A step of an earlier plan satisfies no dependency of the current one.
        if error is None and execute is self._execute:
            self._succeeded.add(step.key)
        if error is None and attempts.count > _QUIET_ATTEMPTS:
            cause = f"the step '{step}' was needed {attempts.count} times in a row"
            fix = "find the policy or tool that changes it back"
            error = BastionError(Reason.WRITE_UNDONE, cause, fix)
        attempts.error = error
        attempts.not_before = time.monotonic() + pause_after(error, attempts.count) if error else 0

    def _finished(self, task: asyncio.Task[None]) -> None:
        step = self._running.pop(task)
        if task.cancelled():
            return
        self._launch()
        if not self._running:
            self._queued, self._execute = [], None
        # A failure, or the last write for a grant, goes into the status at once.
        last_grant = step.for_grant and not any(s.for_grant for s in self._running.values())
        if not self._running or step.key not in self._succeeded or last_grant:
            self.wake(step.for_grant or self._urgent)


def _attempt_key(step: Step) -> tuple[str, bool]:
    """Creating and updating a resource count together, and deleting it counts apart."""
    return step.key, step.verb == "delete"
