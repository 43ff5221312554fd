"""Whether a VM size can be had, in which zones, and spreading replicas over choices."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from capz_bastion.api.base import Json, dig
from capz_bastion.errors import SpecError
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.observed import SizesQuery
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class Size:
    zones: tuple[str, ...]
    arm64: bool = False


def look_up(build: BastionBuilder, name: str) -> Size:
    """This proves neither quota nor capacity."""
    location, field = build.cluster.location, f"{build.at}.vmSize"
    offered: dict[str, Json] | None = build.world.ask(SizesQuery(location))
    if offered is None:
        return Size(build.cluster.zones)
    fix = f"choose one from `az vm list-skus --location {location}`"
    if (sku := offered.get(name.lower())) is None:
        close = get_close_matches(name.lower(), offered, n=1)
        fix = f"{fix}, such as {offered[close[0]]['name']}" if close else fix
        raise SpecError(Reason.UNKNOWN_VM_SIZE, f"{location} has no size {name}", fix, field)
    restrictions = sku.get("restrictions") or []
    if any(restriction["type"] == "Location" for restriction in restrictions):
        cause = f"this subscription may not use {name} in {location}"
        raise SpecError(Reason.VM_SIZE_UNAVAILABLE, cause, fix, field)
    can = {entry["name"]: entry["value"] for entry in sku.get("capabilities") or []}
    if float(can.get("vCPUs", 2)) < 2 or float(can.get("MemoryGB", 2)) < 2:
        cause = f"CAPZ refuses {name}: it wants 2 vCPUs and 2 GiB"
        raise SpecError(Reason.VM_SIZE_TOO_SMALL, cause, fix, field)
    zones = {zone for info in sku.get("locationInfo") or [] for zone in info.get("zones") or []}
    zones -= {
        zone for entry in restrictions for zone in dig(entry, "restrictionInfo", "zones") or []
    }
    usable = tuple(zone for zone in build.cluster.zones if zone in zones)
    return Size(usable, can.get("CpuArchitectureType") == "Arm64")


def check_zones(
    build: BastionBuilder, written: Sequence[str], real: Sequence[str], where: str
) -> None:
    for index, zone in enumerate(written):
        if zone not in real:
            cause = f"{where} has no zone {zone[:20]!r}"
            fix = f"choose from {', '.join(real)}" if real else "remove it: there are no zones"
            raise SpecError(Reason.UNKNOWN_ZONE, cause, fix, f"{build.at}.failureDomains[{index}]")


def spread(choices: Sequence[str], current: Sequence[str | None]) -> list[str]:
    """A choice for each replica, in turn. One that has a fair choice keeps it, and its VM."""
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
