"""Consequences of a spec that are worth knowing before it is applied. No status reports them."""

from collections.abc import Iterator

from capz_bastion.errors import Finding
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.reasons import Reason

# Correct input gets these warnings too, so they are shown as notices and `--strict` ignores them.
NOTICES = frozenset(
    {
        Reason.ASSUMED,
        Reason.BLOCKS_MOVE,
        Reason.LEFT_BEHIND,
        Reason.NEVER_REMOVABLE,
        Reason.NO_MATCH,
        Reason.NOT_INSTALLED,
        Reason.ON_DEMAND,
        Reason.PAUSED,
    }
)
PAUSED = Finding(Reason.PAUSED, "these steps wait while the cluster is paused", "unpause it")


def advisories(inputs: PlanInput) -> Iterator[Finding]:
    if inputs.built_by_capz:
        yield Finding(
            Reason.NEVER_REMOVABLE,
            "CAPZ allows an azureBastion to be neither changed nor removed, so it is billed for "
            "as long as the cluster exists",
            "to be able to remove it later, put it in a Bastion and never in the AzureCluster",
            inputs.strategy_path,
        )
    machine = inputs.spec.azure_machine
    if inputs.spec.on_demand:
        wake = "a few minutes" if machine else "about 10 minutes"
        cause = (
            f"a grant takes {wake} to wake it, and none can while the management cluster is down"
        )
        fix = "remove this field where a way in must not depend on that"
        yield Finding(Reason.ON_DEMAND, cause, fix, f"{inputs.strategy_path}.onDemand")
    elif machine and machine.replicas and not machine.machine_ref and not inputs.suspended:
        cause = "jump VMs never become Nodes, so they block `clusterctl move` until suspended"
        fix = (
            f"run `capz-bastion suspend {inputs.owner} --wait` before a move, and "
            f"`capz-bastion resume {inputs.owner}` after it"
        )
        yield Finding(Reason.BLOCKS_MOVE, cause, fix, inputs.strategy_path)
