"""Checking that a VM size is offered, and spreading the replicas over zones."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from capz_bastion.api.raw import Json, View, many, text, texts
from capz_bastion.errors import SpecError
from capz_bastion.model.capi import Revision
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.planner.observed import Observed, SizesQuery
from capz_bastion.reasons import Reason


class _Restriction(View):
    type = text("type")
    zones = texts("restrictionInfo", "zones")


class _Sku(View):
    """An entry of Azure's catalogue of VM sizes."""

    restrictions = many(_Restriction, "restrictions")
    _locations = many(View, "locationInfo")
    _capabilities = many(View, "capabilities")

    @property
    def capabilities(self) -> dict[str, str]:
        return {entry["name"]: entry["value"] for entry in self._capabilities}

    @property
    def zones(self) -> set[str]:
        offered = {zone for location in self._locations for zone in location.get("zones") or ()}
        return offered - {zone for restriction in self.restrictions for zone in restriction.zones}


@dataclass(frozen=True)
class Size:
    zones: tuple[str, ...]
    arm64: bool = False


def look_up_size(observed: Observed, cluster: AzureClusterInfo, name: str, at: str) -> Size:
    """Raises if the size isn't offered. This proves neither quota nor capacity."""
    location, field = cluster.location, f"{at}.vmSize"
    offered: dict[str, Json] | None = observed.ask(SizesQuery(location))
    if offered is None:
        return Size(cluster.zones)
    where = f"--location {location.replace(' ', '')} --subscription {cluster.group.subscription}"
    fix = f"choose one from `az vm list-skus {where}`"
    if (sku := _Sku.wrap(offered.get(name.lower()))) is None:
        close = get_close_matches(name.lower(), offered, n=1)
        fix = f"{fix}, such as {offered[close[0]]['name']}" if close else fix
        raise SpecError(Reason.UNKNOWN_VM_SIZE, f"{location} has no size {name}", fix, field)
    if any(restriction.type == "Location" for restriction in sku.restrictions):
        cause = f"this subscription may not use {name} in {location}"
        raise SpecError(Reason.VM_SIZE_UNAVAILABLE, cause, fix, field)
    capabilities = sku.capabilities
    if float(capabilities.get("vCPUs", 2)) < 2 or float(capabilities.get("MemoryGB", 2)) < 2:
        cause = f"CAPZ refuses {name}: it wants 2 vCPUs and 2 GiB"
        raise SpecError(Reason.VM_SIZE_TOO_SMALL, cause, fix, field)
    usable = tuple(zone for zone in cluster.zones if zone in sku.zones)
    return Size(usable, capabilities.get("CpuArchitectureType") == "Arm64")


def check_boots_default_image(observed: Observed, location: str, name: str, at: str) -> None:
    """Our default image is generation 2. A size that doesn't list its generations passes."""
    offered: dict[str, Json] = observed.ask(SizesQuery(location)) or {}
    generations = _Sku(offered.get(name.lower(), {})).capabilities.get("HyperVGenerations")
    if generations and "V2" not in generations.upper():
        cause = f"{name} can't boot a generation 2 image, which the default Ubuntu image is"
        fix = "choose a size whose HyperVGenerations has V2, or set image to a generation 1 image"
        raise SpecError(Reason.VM_SIZE_INCOMPATIBLE, cause, fix, f"{at}.vmSize")


def check_zones(written: Sequence[str], real: Sequence[str], where: str, at: str) -> None:
    for index, zone in enumerate(written):
        if zone not in real:
            cause = f"{where} has no zone {zone[:20]!r}"
            fix = f"choose from {', '.join(real)}" if real else "remove it: there are no zones"
            raise SpecError(Reason.UNKNOWN_ZONE, cause, fix, f"{at}.failureDomains[{index}]")


def choose_zones(
    observed: Observed,
    cluster: AzureClusterInfo,
    written: Sequence[str],
    current: Sequence[Revision],
    templates: list[str],
    sizes: Collection[str],
    at: str,
) -> list[str]:
    """A zone for each replica, given the revision that it has and the template that it gets."""
    zones, listed = [revision.zone for revision in current], sorted(written)
    same_templates = [revision.template for revision in current] == templates
    if same_templates and (not listed or spread(listed, zones) == zones):
        # Zones that come and go in Azure's catalogue are no reason to replace a VM.
        return zones
    usable = list(cluster.zones)
    for size in sorted(sizes):
        offered = look_up_size(observed, cluster, size, at).zones
        check_zones(written, offered, f"size {size} in {cluster.location}", at)
        usable = [zone for zone in usable if zone in offered]
    # A replica that isn't being replaced anyway moves only if the user's list says so.
    even = spread(listed or usable, zones)
    return [
        zone if listed or revision.template != template else revision.zone
        for zone, revision, template in zip(even, current, templates, strict=True)
    ]


def spread(choices: Sequence[str], current: Sequence[str | None]) -> list[str]:
    """Spread replicas evenly over the choices, changing as few of the current ones as possible."""
    choices = list(dict.fromkeys(choices))
    if not choices:
        return [""] * len(current)
    share, extras = divmod(len(current), len(choices))
    used, chosen = Counter[str](), dict[int, str]()
    for index, choice in enumerate(current):
        if choice in choices and (used[choice] < share or (used[choice] == share and extras)):
            extras -= used[choice] == share
            chosen[index] = choice
            used[choice] += 1
    for index in range(len(current)):
        if index not in chosen:
            chosen[index] = min(choices, key=used.__getitem__)
            used[chosen[index]] += 1
    return [chosen[index] for index in range(len(current))]
