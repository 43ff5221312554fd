"""The VM sizes and availability sets on offer, as Microsoft.Compute/skus lists them."""

import re
from dataclasses import dataclass
from functools import partial

from ..paging import page
from ..settings import Settings, region
from ..wire import ArmError, Call, Json, Reply

_UNFILTERED_REGIONS = ("eastus", "westeurope", "westus2")


@dataclass(frozen=True)
class Size:
    name: str
    cpus: int
    memory_gb: int
    architecture: str = "x64"
    barred: bool = False
    barred_zones: tuple[str, ...] = ()
    generations: tuple[str, ...] = ("V1", "V2")


SIZES = {
    size.name.lower(): size
    for size in (
        Size("Standard_B1s", 1, 1),
        Size("Standard_B2als_v2", 2, 4),
        Size("Standard_B2ms", 2, 8),
        Size("Standard_B2pls_v2", 2, 4, architecture="Arm64", generations=("V2",)),
        Size("Standard_B2s", 2, 4),
        Size("Standard_D2_v2", 2, 7, generations=("V1",)),
        Size("Standard_D2s_v3", 2, 8),
        Size("Standard_D2s_v5", 2, 8),
        Size("Standard_D4s_v3", 4, 16),
        Size("Standard_D4s_v5", 4, 16),
        Size("Standard_E2s_v5", 2, 16, barred_zones=("3",)),
        Size("Standard_M8ms", 8, 219, barred=True),
    )
}


def list_skus(call: Call, settings: Settings, page_size: int) -> Reply:
    locations = {*_UNFILTERED_REGIONS, *settings.zones}
    if expression := call.query.get("$filter"):
        if not (match := re.fullmatch(r"location eq '([^']+)'", expression, re.IGNORECASE)):
            raise ArmError("InvalidParameter", "The only $filter is: location eq 'NAME'.")
        locations = {region(match[1])}
    offers = {
        f"{location} {name}": partial(_sku, size, location, settings.zones_in(location))
        for location in locations
        for name, size in SIZES.items()
    }
    offers |= {
        f"{location} aligned": partial(_availability_set, location) for location in locations
    }
    return page(call, sorted(offers), lambda key: offers[key](), page_size)


def _availability_set(location: str) -> Json:
    """CAPZ builds no VM in a region whose list lacks this."""
    return {
        "resourceType": "availabilitySets",
        "name": "Aligned",
        "locations": [location],
        "locationInfo": [{"location": location, "zones": [], "zoneDetails": []}],
        "capabilities": [{"name": "MaximumPlatformFaultDomainCount", "value": "3"}],
        "restrictions": [],
    }


def _sku(size: Size, location: str, zones: list[str]) -> Json:
    restrictions = []
    if size.barred:
        restrictions.append(_restriction("Location", location, {}))
    if barred_zones := [zone for zone in zones if zone in size.barred_zones]:
        restrictions.append(_restriction("Zone", location, {"zones": barred_zones}))
    capabilities = {
        "vCPUs": str(size.cpus),
        "MemoryGB": str(size.memory_gb),
        "CpuArchitectureType": size.architecture,
        "HyperVGenerations": ",".join(size.generations),
        "PremiumIO": "True",
    }
    return {
        "resourceType": "virtualMachines",
        "name": size.name,
        "tier": "Standard",
        "size": size.name.removeprefix("Standard_"),
        "locations": [location],
        "locationInfo": [{"location": location, "zones": zones, "zoneDetails": []}],
        "capabilities": [{"name": name, "value": value} for name, value in capabilities.items()],
        "restrictions": restrictions,
    }


def _restriction(type: str, location: str, info: Json) -> Json:
    return {
        "type": type,
        "values": [location],
        "restrictionInfo": {"locations": [location], **info},
        "reasonCode": "NotAvailableForSubscription",
    }
