"""Running the scripts that install and remove grants' keys on one cluster's nodes.

A Run Command takes up to minutes, so it runs outside the pass, and its end asks for another.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from capz_bastion.api import marks
from capz_bastion.errors import BastionError, Transient
from capz_bastion.model import ids
from capz_bastion.model.azure import VirtualMachine
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.access.node_script import failure_in
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.backoff import pause_after
from capz_bastion.reconcile.observe import Login

log = logging.getLogger(__name__)

# Azure waits 90 minutes for a VM whose agent hangs. A grant says so well before that.
SLOW_SECONDS = 180


@dataclass
class Run:
    """The attempts to run one script on one VM."""

    script: str
    task: asyncio.Task[None] | None = None
    succeeded: bool = False
    error: BastionError | None = None
    failures: int = 0
    # Both by the event loop's clock.
    retry_at: float = 0
    slow_at: float = field(default_factory=lambda: _now() + SLOW_SECONDS)

    @property
    def is_slow(self) -> bool:
        return not self.succeeded and self.slow_at <= _now()


class NodeKeys:
    def __init__(self, owner: ClusterKey, wake: Callable[[], None]) -> None:
        self._owner, self._wake = owner, wake
        # By the grant's UID and the VM's name.
        self._runs: dict[tuple[str, str], Run] = {}
        # The runs that the current pass has asked for, and those that the last one did.
        self._asked, self._last_asked = list[Run](), list[Run]()
        self._tasks: set[asyncio.Task[None]] = set()
        # A VM takes one Run Command at a time. The lock also keeps a removal behind its install.
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)

    @property
    def seconds_to_retry(self) -> float | None:
        """Until a failed script may run again, or one that is running counts as slow."""
        due = [run.retry_at for run in self._last_asked if run.error and not run.task]
        due += [run.slow_at for run in self._last_asked if run.task and not run.is_slow]
        return max(min(due) - _now(), 1) if due else None

    def ensure(self, uid: str, vm_id: str, script: str, login: Login) -> Run:
        """Start the script, unless it has succeeded, is running, or has just failed."""
        key = uid, ids.last(vm_id)
        if (run := self._runs.get(key)) is None or run.script != script:
            run = self._runs[key] = Run(script)
        self._asked.append(run)
        is_due = run.retry_at <= _now()
        if is_due and not (run.succeeded or run.task):
            run.task = asyncio.create_task(self._attempt(run, vm_id, login))
            self._tasks.add(run.task)
            run.task.add_done_callback(self._tasks.discard)
        return run

    def end_pass(self, keys: Collection[tuple[str, str]]) -> None:
        """Forget the runs for any other grant and VM."""
        self._asked, self._last_asked = [], self._asked
        self._runs = {key: run for key, run in self._runs.items() if key in keys}
        if not self._tasks:
            self._turns.clear()

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _attempt(self, run: Run, vm_id: str, login: Login) -> None:
        try:
            async with self._turns[vm_id]:
                if any(run is wanted for wanted in self._runs.values()):
                    await self._run_script(vm_id, run.script, login)
                    run.succeeded, run.error = True, None
        except BastionError as error:
            log.warning("Run Command on %s: %s", ids.last(vm_id), error)
            self._back_off(run, error)
        except Exception:
            log.exception("Run Command on %s failed", ids.last(vm_id))
            self._back_off(run, Transient(Reason.INTERNAL_ERROR, "see the log"))
        run.task = None
        self._wake()

    def _back_off(self, run: Run, error: BastionError) -> None:
        run.error, run.failures = error, run.failures + 1
        run.retry_at = _now() + pause_after(error, run.failures)

    async def _run_script(self, vm_id: str, script: str, login: Login) -> None:
        arm = (await login()).with_priority(urgent=True)
        if (vm := VirtualMachine.wrap(await arm.get(vm_id))) is None:
            raise BastionError(Reason.NO_VM, "Azure has no such VM")
        if vm.tag(marks.CAPZ_OWNER_TAG_PREFIX + self._owner.cluster) != "owned":
            raise BastionError(Reason.NOT_OWNED, "the VM lacks CAPZ's tag for this cluster")
        if failure := failure_in(await arm.run_command(vm_id, script)):
            raise BastionError(Reason.RUN_COMMAND_FAILED, failure)


def _now() -> float:
    return asyncio.get_running_loop().time()
