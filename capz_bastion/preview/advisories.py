"""What is worth knowing before a spec is applied, and has no place in a status afterwards."""

from collections.abc import Iterator

from capz_bastion.errors import Finding
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.validation import move_warnings

# These hold for perfectly good input, so they fail no strict plan.
NOTICES = frozenset({"Assumed", "BlocksMove", "NeverRemovable", "NotInstalled", "Paused"})


def traps(subject: PlanInput) -> Iterator[Finding]:
    if subject.built_by_capz:
        yield Finding(
            "NeverRemovable",
            "CAPZ allows an azureBastion to be neither changed nor removed, so it is billed for "
            "as long as the cluster lives",
            "to keep the choice, write it in a Bastion before it ever reaches the AzureCluster",
            subject.member_path,
        )
    yield from move_warnings(subject)


def keyless(template: str, field: str) -> Finding:
    return Finding(
        "NodesWithoutKey",
        f"{template} has no SSH key, so CAPZ makes one up, and nobody can log in to its nodes",
        "set it to a public key in base64; with clusterctl, set AZURE_SSH_PUBLIC_KEY_B64",
        field,
    )
