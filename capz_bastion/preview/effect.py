"""What a plan changes for the person who reviews it: who can connect, and what it costs."""

from collections.abc import Collection
from dataclasses import dataclass

from capz_bastion.api.inventory import Inventory
from capz_bastion.model.azure import BastionHost
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import Plan
from capz_bastion.preview.cost import (
    Bill,
    CostItem,
    awake_host_items,
    capz_items,
    idle_items,
    our_items,
)
from capz_bastion.preview.exposure import PortExposure, port_exposures
from capz_bastion.preview.projection import Projection


@dataclass(frozen=True)
class Effect:
    ports: list[PortExposure]
    billed_before: list[CostItem]
    billed_after: list[CostItem]
    # The targets without a public address: a source that their NSGs admit still needs a route.
    private: frozenset[str]
    # The name of an Azure Bastion host that someone else runs, such as one in a hub vnet.
    shared_host: str = ""
    # Set for an on-demand bastion: its items while it is awake, whichever it is after the plan.
    billed_awake: list[CostItem] | None = None

    @property
    def bill(self) -> Bill:
        if self.billed_awake is None:
            return Bill(self.billed_before, self.billed_after, self.billed_after)
        return Bill(self.billed_before, self.billed_awake, idle_items(self.billed_awake))

    @property
    def is_idle(self) -> bool:
        """Whether it has no host after the plan, until a grant wakes it."""
        return self.billed_awake is not None and idle_items(self.billed_after) == self.billed_after


def effect_of(
    owner: ClusterKey,
    cluster: AzureClusterInfo,
    inventory: Inventory,
    plan: Plan,
    inputs: PlanInput | None,
    observed: Observed,
    *,
    unknown_nsgs: Collection[str] = (),
) -> Effect:
    """`inputs` is None if the plan removes the bastion."""
    before, after = Projection(owner, observed), Projection(owner, observed, plan.steps)
    entries = [*inventory.entries, *plan.entries]
    billed_before, billed_after = (list(our_items(entries, state)) for state in (before, after))
    host, jump = (inputs.spec.azure_bastion, inputs.spec.azure_machine) if inputs else (None, None)
    if inputs and host and inputs.built_by_capz and not host.existing:
        live_sku = next((endpoint.sku for endpoint in plan.endpoints), "")
        billed_before += capz_items(live_sku) if live_sku else []
        billed_after += capz_items(live_sku or host.sku or "Basic")
    private = {"controlPlane"} if cluster.is_private else set()
    if jump and not jump.public_ip.enabled:
        private |= {"jumpVMs", "machine"}
    ports = port_exposures(cluster, entries, before, after, unknown_nsgs=unknown_nsgs)
    shared_host = plan.endpoints[0].name if host and host.existing and plan.endpoints else ""
    awake = None
    if jump and jump.on_demand:
        awake = list(our_items(entries, after, awake=True))
    elif host and host.on_demand:
        awake = awake_host_items(billed_after, _planned_sku(plan))
    return Effect(ports, billed_before, billed_after, frozenset(private), shared_host, awake)


def _planned_sku(plan: Plan) -> str:
    """An endpoint has the SKU of the live host, or of the one that a grant would create."""
    written = (BastionHost(s.body).sku for s in plan.steps if s.kind == "BastionHost" and s.body)
    return next(filter(None, (*written, *(endpoint.sku for endpoint in plan.endpoints))), "")
