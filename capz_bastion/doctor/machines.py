"""What CAPZ and Cluster API say of a machine, and the way to its boot log. No I/O."""

from collections.abc import Iterator, Sequence

from capz_bastion.connect.targets import Target
from capz_bastion.doctor.commands import FixCommands
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason

_NOT_JOINED = ("Provisioning", "Provisioned")
_READ_LOG = "read its boot log, which needs no SSH"


def with_cause(cause: str, machine: Target | None) -> str:
    return f"{cause}; CAPZ says: {machine.failure}" if machine and machine.failure else cause


def check_machines(
    owner: ClusterKey,
    targets: Sequence[Target],
    target: Target | None,
    fixes: FixCommands,
    path: Sequence[Check],
) -> Iterator[Check]:
    """The jump VMs and the target. `path` has what Azure says, which may be that there is no VM."""
    # A host that is waking may have none yet, and its own check says when that takes too long.
    without_vm = {check.hop for check in path if check.reason in (Reason.NO_VM, Reason.WAKING)}
    for jump in (t for t in targets if t.role == "bastion" and t.failure and t != target):
        if Hop.HOST not in without_vm:
            cause = with_cause(f"{jump.name} has failed", jump)
            yield Hop.HOST.warning(
                Reason.HOST_FAILED, cause, _READ_LOG, fixes.boot_log(owner, jump.name)
            )
    if target and target.machine and Hop.TARGET not in without_vm:
        yield from _check_target(target, fixes.boot_log(owner, target.name))


def _check_target(target: Target, boot_log: str) -> Iterator[Check]:
    if target.failure:
        # A machine that has joined may well take a login, whatever has failed since.
        report = Hop.TARGET.warning if target.phase == "Running" else Hop.TARGET.failed
        cause = with_cause(f"{target.name} has failed", target)
        yield report(Reason.HOST_FAILED, cause, _READ_LOG, boot_log)
    elif target.phase in _NOT_JOINED and target.role != "bastion":
        cause = f"{target.name} hasn't joined the cluster: its Machine is {target.phase}"
        yield Hop.TARGET.warning(Reason.HOST_NOT_READY, cause, _READ_LOG, boot_log)
    elif target.resource_id:
        fix = f"if SSH still can't reach it, {_READ_LOG}"
        yield Check(
            Hop.TARGET, "ok", f"CAPZ reports no failure of {target.name}", "", fix, (boot_log,)
        )
