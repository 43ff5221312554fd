"""What a plan comes to, for a person who reviews it: who gets in, and what it costs."""

from dataclasses import dataclass

from capz_bastion.api.inventory import Inventory
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import Plan
from capz_bastion.preview.cost import Item, capz_items, our_items
from capz_bastion.preview.exposure import PortExposure, doors
from capz_bastion.preview.projection import State


@dataclass(frozen=True)
class Effect:
    doors: list[PortExposure]
    billed_before: list[Item]
    billed_after: list[Item]
    # The doors without a public address. Whom their NSGs admit must still find a route.
    private: frozenset[str]
    # The Azure Bastion host that we only report, such as a hub's.
    shared_host: str = ""


def effect_of(
    owner: ClusterKey,
    cluster: AzureClusterInfo,
    record: Inventory,
    plan: Plan,
    subject: PlanInput | None,
    world: Observed,
) -> Effect:
    """A removal has no subject."""
    before, after = State(owner, world), State(owner, world, plan.steps)
    claims = [*record.entries, *plan.entries]
    billed_before, billed_after = (list(our_items(claims, state)) for state in (before, after))
    host, jump = (
        (subject.spec.azure_bastion, subject.spec.azure_machine) if subject else (None, None)
    )
    if subject and host and subject.built_by_capz and not host.existing:
        live = next((endpoint.sku for endpoint in plan.endpoints), "")
        billed_before += capz_items(live) if live else []
        billed_after += capz_items(live or host.sku or "Basic")
    private = {"controlPlane"} if cluster.is_private else set()
    if jump and not jump.public_ip.enabled:
        private |= {"jumpVMs", "machine"}
    return Effect(
        doors(cluster, claims, before, after),
        billed_before,
        billed_after,
        frozenset(private),
        plan.endpoints[0].name if host and host.existing and plan.endpoints else "",
    )
