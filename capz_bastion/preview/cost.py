"""A bastion's monthly cost at list prices. An item that isn't listed here gets no price."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from capz_bastion.api.inventory import InventoryEntry
from capz_bastion.model import ids
from capz_bastion.model.azure import AzureResource
from capz_bastion.model.capi import AzureMachineTemplate, MachineDeployment
from capz_bastion.preview.projection import Projection

# Pay-as-you-go US dollars an hour, for Linux. They are second-hand: see docs/plan.md.
REGION, DATE = "eastus", "2026-12-25"
HOURS_A_MONTH = 730
_HOSTS = {"basic": 0.19, "standard": 0.29, "premium": 0.45}
_SIZES = {
    "standard_b1s": 0.0104,
    "standard_b2s": 0.0416,
    "standard_b2ats_v2": 0.0094,
    "standard_b2als_v2": 0.0376,
    "standard_b2as_v2": 0.0752,
    "standard_d2s_v3": 0.096,
    "standard_d2s_v5": 0.096,
}


@dataclass(frozen=True)
class CostItem:
    what: str
    hourly: float | None

    @property
    def monthly(self) -> float | None:
        return None if self.hourly is None else round(self.hourly * HOURS_A_MONTH, 2)


_PUBLIC_IP = CostItem("public IP", 0.005)


@dataclass(frozen=True)
class Bill:
    """The items of one bastion or of many. Unless it is on demand, the last two are the same."""

    before: Sequence[CostItem]
    awake: Sequence[CostItem]
    idle: Sequence[CostItem]

    @classmethod
    def sum_of(cls, bills: Sequence["Bill"]) -> "Bill":
        return cls(
            [item for bill in bills for item in bill.before],
            [item for bill in bills for item in bill.awake],
            [item for bill in bills for item in bill.idle],
        )


def total(items: Sequence[CostItem]) -> float:
    """The monthly sum of the items that have a price."""
    return round(sum(item.monthly or 0.0 for item in items), 2)


def our_items(
    entries: Sequence[InventoryEntry], state: Projection, *, awake: bool = False
) -> Iterator[CostItem]:
    """The billed items among the resources that we own and that exist in this state.

    With `awake`, jump VMs that are scaled to zero count too.
    """
    for entry in {(e.kind, e.id.lower()): e for e in entries if e.ownership == "owned"}.values():
        if entry.kind == "MachineDeployment":
            yield from _machine(state, entry.id, awake=awake)
        elif entry.kind in ("PublicIP", "BastionHost") and ids.is_id(entry.id):
            if (found := state.azure(entry.id)) is None:
                continue
            yield _host(AzureResource(found).sku) if entry.kind == "BastionHost" else _PUBLIC_IP


def capz_items(sku: str) -> list[CostItem]:
    """The host that CAPZ builds, and its address."""
    return [_host(sku), _PUBLIC_IP]


def idle_items(items: Sequence[CostItem]) -> list[CostItem]:
    """An idle bastion keeps only its addresses."""
    return [item for item in items if item == _PUBLIC_IP]


def awake_host_items(items: Sequence[CostItem], sku: str) -> list[CostItem]:
    """An Azure Bastion host that we build, whether or not it is among the items."""
    return [_host(sku), *idle_items(items)]


def _host(sku: str) -> CostItem:
    return CostItem(f"Azure Bastion {sku}", _HOSTS.get(sku.lower()))


def _machine(state: Projection, name: str, *, awake: bool) -> Iterator[CostItem]:
    deployment = MachineDeployment(state.our_object("MachineDeployment", name) or {})
    if deployment.replicas or (awake and deployment):
        template = state.our_object("AzureMachineTemplate", deployment.revision.template)
        size = AzureMachineTemplate(template or {}).vm_spec.vm_size or "of unknown size"
        yield CostItem(f"VM {size}", _SIZES.get(size.lower()))
        yield CostItem("OS disk", None)
