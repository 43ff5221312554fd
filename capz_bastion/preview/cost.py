"""A bastion's monthly cost at list prices. What isn't listed here has no price, never a guess."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from capz_bastion.api.inventory import InventoryEntry
from capz_bastion.api.raw import dig
from capz_bastion.model import ids
from capz_bastion.model.capi import (
    MachineDeployment,
)
from capz_bastion.preview.projection import State

# Pay-as-you-go US dollars an hour, for Linux. They are second-hand: see docs/plan.md.
REGION, DATE = "eastus", "2026-12-25"
HOURS_A_MONTH = 730
_HOSTS = {"basic": 0.19, "standard": 0.29, "premium": 0.45}
_PUBLIC_IP = 0.005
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
class Item:
    what: str
    hourly: float | None

    @property
    def monthly(self) -> float | None:
        return None if self.hourly is None else round(self.hourly * HOURS_A_MONTH, 2)


def total(items: Sequence[Item]) -> float:
    """Of those that have a price."""
    return round(sum(item.monthly or 0.0 for item in items), 2)


def our_items(claims: Sequence[InventoryEntry], state: State) -> Iterator[Item]:
    """What is billed among the claimed resources that exist in this state."""
    for claim in {(c.kind, c.id.lower()): c for c in claims if c.holds == "owned"}.values():
        if claim.kind == "MachineDeployment":
            yield from _machine(state, claim.id)
        elif claim.kind in ("PublicIP", "BastionHost") and ids.is_id(claim.id):
            if (found := state.azure(claim.id)) is None:
                continue
            sku = dig(found, "sku", "name") or ""
            yield _host(sku) if claim.kind == "BastionHost" else Item("public IP", _PUBLIC_IP)


def capz_items(sku: str) -> list[Item]:
    """The host that CAPZ builds, and its address."""
    return [_host(sku), Item("public IP", _PUBLIC_IP)]


def _host(sku: str) -> Item:
    return Item(f"Azure Bastion {sku}", _HOSTS.get(sku.lower()))


def _machine(state: State, name: str) -> Iterator[Item]:
    deployment = state.our_object("MachineDeployment", name)
    if deployment and dig(deployment, "spec", "replicas"):
        revision = MachineDeployment(deployment).revision
        template = state.our_object("AzureMachineTemplate", revision.template)
        size = dig(template, "spec", "template", "spec", "vmSize") or "of unknown size"
        yield Item(f"VM {size}", _SIZES.get(size.lower()))
        yield Item("OS disk", None)
