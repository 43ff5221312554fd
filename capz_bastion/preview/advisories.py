"""What is worth knowing before a spec is applied, and has no place in a status afterwards."""

from collections.abc import Iterator

from capz_bastion.errors import Finding
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.reasons import Reason

# These hold for perfectly good input, so they fail no strict plan.
NOTICES = frozenset(
    {
        Reason.ASSUMED,
        Reason.BLOCKS_MOVE,
        Reason.NEVER_REMOVABLE,
        Reason.NOT_INSTALLED,
        Reason.PAUSED,
    }
)


def traps(subject: PlanInput) -> Iterator[Finding]:
    if subject.built_by_capz:
        yield Finding(
            Reason.NEVER_REMOVABLE,
            "CAPZ allows an azureBastion to be neither changed nor removed, so it is billed for "
            "as long as the cluster lives",
            "to keep the choice, write it in a Bastion before it ever reaches the AzureCluster",
            subject.strategy_path,
        )
    yield from move_warnings(subject)


def move_warnings(subject: PlanInput) -> list[Finding]:
    machine = subject.spec.azure_machine
    if not machine or machine.machine_ref or not machine.replicas or subject.suspended:
        return []
    cause = "jump VMs never become Nodes, so they block `clusterctl move` until suspended"
    fix = "run `capz-bastion suspend --wait` before a move, and `resume` after it"
    return [Finding(Reason.BLOCKS_MOVE, cause, fix, subject.strategy_path)]


def keyless(template: str, field: str) -> Finding:
    return Finding(
        Reason.NODES_WITHOUT_KEY,
        f"{template} has no SSH key, so CAPZ makes one up, and nobody can log in to its nodes",
        "set it to a public key in base64; with clusterctl, set AZURE_SSH_PUBLIC_KEY_B64",
        field,
    )
