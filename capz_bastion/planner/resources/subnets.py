"""The bastion's subnet and the NSG on it: created, borrowed, or refused with a reason."""

from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.base import Json
from capz_bastion.api.inventory import Component, InventoryEntry
from capz_bastion.errors import SpecError, Waiting
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY, AddressSet, Network, free_block, parse_range
from capz_bastion.model.azure import (
    child,
    children,
    is_settled,
    link,
    merged,
    occupants_of,
    prefixes_of,
    ranges_of,
    space_of,
    values,
)
from capz_bastion.model.names import RULE_PREFIX
from capz_bastion.planner.builder import BastionBuilder, PlanBuilder
from capz_bastion.planner.nsg.rules import indexed
from capz_bastion.planner.plan import Step
from capz_bastion.reasons import Reason

# Where CAPZ puts an Azure Bastion, widened to the /26 that it needs.
_CAPZ_BASTION_RANGE = "10.255.255.192/26"


@dataclass(frozen=True)
class SubnetRequest:
    part: Component
    name: str
    # Whether the user chose the name, which allows borrowing.
    named: bool
    cidr_blocks: list[str]
    default_length: int
    longest_length: int
    needs_ipv6: bool
    security_group: str | None
    default_security_group: str
    security_group_field: str
    route_table: str | None = None


@dataclass(frozen=True)
class Placement:
    id: str
    ranges: AddressSet
    owned: bool
    security_group: str
    owns_security_group: bool


def rules_marking(nsg: Json | None, subnet: Json) -> list[str]:
    """The names of the rules, any bastion's, that mark the subnet as that bastion's own."""

    def covers(rule: Json) -> bool:
        named = values(rule, "destinationAddressPrefix", "destinationAddressPrefixes")
        target = AddressSet.of(prefix for prefix in named if "/" in prefix)
        return any(AddressSet.of([prefix]) <= target for prefix in prefixes_of(subnet))

    return [
        name
        for rule in children(nsg, "securityRules")
        if (name := rule["name"].lower()).startswith(RULE_PREFIX)
        and name.split("_")[2:3] in (["jump"], ["host"])
        and covers(rule)
    ]


def bears_our_mark(draft: PlanBuilder, subnet: Json) -> bool:
    """A subnet has no tags, so its NSG bears the mark: our tag, or our rule for its range."""
    nsg = draft.world.azure(link(subnet, "networkSecurityGroup"))
    marking = rules_marking(nsg, subnet)
    return draft.is_ours(nsg) or any(n.startswith(draft.owner.rule_prefix) for n in marking)


def outgoing_ranges(build: BastionBuilder, nsg_id: str) -> AddressSet:
    """Earlier jump subnets of ours behind this NSG. They need its rules until they are gone."""
    ranges = AddressSet()
    for subnet in children(build.vnet(), "subnets"):
        claim = build.recorded(subnet.get("id", ""))
        behind = ids.same(link(subnet, "networkSecurityGroup"), nsg_id)
        if claim and claim.part == "jump" and behind and bears_our_mark(build, subnet):
            ranges |= ranges_of(subnet)
    return ranges


def place_subnet(build: BastionBuilder, request: SubnetRequest) -> Placement:
    subnet_id = f"{build.cluster.vnet_id}/subnets/{request.name}"
    live = child(build.vnet(), "subnets", request.name)
    if live is None and any(ids.same(s.name, request.name) for s in build.cluster.subnets):
        raise Waiting(Reason.WAITING_FOR_NETWORK, f"CAPZ hasn't created subnet {request.name} yet")
    if live is None or _is_ours(build, request, subnet_id, live):
        return _own(build, request, subnet_id, live)
    if not request.named:
        raise SpecError(
            Reason.NOT_OWNED,
            f"subnet {request.name} already exists, and its NSG doesn't mark it as ours",
            f"name it here to borrow it, choose another name, or hand it over with the tag "
            f"{marks.OWNER_TAG}={build.owner} on its NSG",
            f"{build.at}.subnet.name",
        )
    return _borrow(build, request, subnet_id, live)


def hold_security_group(
    build: BastionBuilder, nsg_id: str, part: Component, *, named: bool, field: str
) -> bool:
    """Create or borrow an NSG, and say whether it is ours. The firewall adds the rules."""
    owned = build.may_own(nsg_id, named=named, field=field)
    if owned:
        build.own("SecurityGroup", nsg_id, part, "it says who may reach the bastion", initial={})
    return owned


def _is_ours(build: BastionBuilder, request: SubnetRequest, subnet_id: str, live: Json) -> bool:
    recorded = build.recorded(subnet_id) is not None
    if bears_our_mark(build, live):
        return recorded or not request.named
    # Someone may have detached the NSG or wiped our rules. Our hosts inside then vouch for it.
    occupants, attached = occupants_of(live), link(live, "networkSecurityGroup")
    undisputed = not attached or ids.same(attached, _wanted_group(build, request))
    return recorded and undisputed and bool(occupants) and all(map(build.is_our_host, occupants))


def _wanted_group(build: BastionBuilder, request: SubnetRequest) -> str:
    name = request.security_group or request.default_security_group
    return build.cluster.vnet_group.network("networkSecurityGroups", name)


def _hold_wanted_group(build: BastionBuilder, request: SubnetRequest) -> tuple[str, bool]:
    nsg_id, named = _wanted_group(build, request), request.security_group is not None
    field = request.security_group_field
    return nsg_id, hold_security_group(build, nsg_id, request.part, named=named, field=field)


def _own(
    build: BastionBuilder, request: SubnetRequest, subnet_id: str, live: Json | None
) -> Placement:
    ranges = _choose_ranges(build, request, live)
    nsg_id, owns_nsg = _hold_wanted_group(build, request)
    table = _route_table(build, request)
    changes: Json = {}
    if ranges != ranges_of(live):
        one, *more = ranges.cidrs()
        changes["addressPrefix"] = None if more else one
        changes["addressPrefixes"] = [one, *more] if more else None
    if not ids.same(link(live, "networkSecurityGroup"), nsg_id):
        changes["networkSecurityGroup"] = {"id": nsg_id}
    attached, before = link(live, "routeTable"), build.recorded(subnet_id)
    if table and not ids.same(attached, table):
        changes["routeTable"] = {"id": table}
    elif not table and attached and before and ids.same(attached, before.linked):
        # Only one that we attached: a policy may have put another there.
        changes["routeTable"], table = None, attached
    build.claim(InventoryEntry(kind="Subnet", id=subnet_id, part=request.part, linked=table))
    if changes or not is_settled(live):
        why = "it differs from the spec" if live else "the bastion lives apart from the nodes"
        _write(build, request.part, subnet_id, live, changes, nsg_id, why)
    return Placement(subnet_id, ranges, True, nsg_id, owns_nsg)


def _borrow(build: BastionBuilder, request: SubnetRequest, subnet_id: str, live: Json) -> Placement:
    at, ranges = f"{build.at}.subnet", ranges_of(live)
    written = _written_ranges(build, request)
    table = _route_table(build, request)
    for field, differs in (
        ("cidrBlocks", not AddressSet.of(written.values()) <= ranges),
        ("routeTable", bool(table) and not ids.same(table, link(live, "routeTable"))),
    ):
        if differs:
            cause = f"subnet {request.name} ({', '.join(ranges.cidrs())}) is borrowed and differs"
            raise SpecError(Reason.NOT_OWNED, cause, "remove this field", f"{at}.{field}")
    _check_live_size(build, request, live)

    nsg_id = link(live, "networkSecurityGroup")
    ours_to_undo = build.recorded(subnet_id, "attachment")
    if nsg_id:
        owns_nsg = _keep_group(build, request, live, nsg_id)
    else:
        if strangers := [o for o in occupants_of(live) if not build.is_our_host(o)]:
            cause = f"{request.name} has no NSG, and ours would cut off {ids.last(strangers[0])}"
            raise SpecError(
                Reason.NO_SECURITY_GROUP, cause, "attach an NSG, or name another subnet", at
            )
        nsg_id, owns_nsg = _hold_wanted_group(build, request)
        changes = {"networkSecurityGroup": {"id": nsg_id}}
        _write(build, request.part, subnet_id, live, changes, nsg_id, "it has no NSG")
    if owns_nsg or ours_to_undo or not link(live, "networkSecurityGroup"):
        build.claim(
            InventoryEntry(
                kind="Subnet", id=subnet_id, part=request.part, holds="attachment", linked=nsg_id
            )
        )
    return Placement(subnet_id, ranges, False, nsg_id, owns_nsg)


def _keep_group(build: BastionBuilder, request: SubnetRequest, subnet: Json, nsg_id: str) -> bool:
    check_group_name(request.security_group, nsg_id, subnet, request.security_group_field)
    marking = rules_marking(build.world.azure(nsg_id), subnet)
    if any(not name.startswith(build.owner.rule_prefix) for name in marking):
        cause = f"subnet {request.name} belongs to another cluster's bastion"
        raise SpecError(Reason.NOT_OWNED, cause, "choose another name", f"{build.at}.subnet.name")
    field = f"{build.at}.subnet.name"
    return hold_security_group(build, nsg_id, request.part, named=True, field=field)


def check_group_name(written: str | None, nsg_id: str, subnet: Json, field: str) -> None:
    if written and not ids.same(written, ids.last(nsg_id)):
        cause = f"subnet {subnet['name']} has the NSG {ids.last(nsg_id)}, which we don't replace"
        raise SpecError(Reason.SECURITY_GROUP_MISMATCH, cause, "name that one, or none", field)


def _write(
    build: BastionBuilder,
    part: Component,
    subnet_id: str,
    live: Json | None,
    changes: Json,
    nsg: str,
    why: str,
) -> None:
    if build.hold_off(subnet_id, live):
        return
    body = merged(live or {}, {"properties": changes})
    guard, needs = body.pop("etag", ""), frozenset([nsg.lower()])
    build.add(
        Step("update" if live else "create", "Subnet", subnet_id, part, why, body, guard, needs)
    )


def _route_table(build: BastionBuilder, request: SubnetRequest) -> str:
    if request.route_table is None:
        return ""
    group = build.cluster.vnet_group
    table = group.network("routeTables", request.route_table)
    if build.world.azure(table) is None:
        cause = f"resource group {group.name} has no route table {request.route_table}"
        raise SpecError(
            Reason.NOT_FOUND, cause, "create it first", f"{build.at}.subnet.routeTable.name"
        )
    return table


def _written_ranges(build: BastionBuilder, request: SubnetRequest) -> dict[str, Network]:
    written = indexed(f"{build.at}.subnet.cidrBlocks", request.cidr_blocks)
    return {field: parse_range(text, field) for field, text in written.items()}


def _choose_ranges(build: BastionBuilder, request: SubnetRequest, live: Json | None) -> AddressSet:
    written, field = _written_ranges(build, request), f"{build.at}.subnet.cidrBlocks"
    if len({network.version for network in written.values()}) < len(written):
        raise SpecError(Reason.INVALID_CIDR, "two ranges are of one IP family", "keep one", field)
    if live and all(str(network) in prefixes_of(live) for network in written.values()):
        _check_live_size(build, request, live)
        return ranges_of(live)

    space, neighbours = space_of(build.vnet()), neighbours_of(build, request.name)
    room = space - AddressSet.of(cidr for cidrs in neighbours.values() for cidr in cidrs)
    avoid = AddressSet.of(build.cluster.overlay_cidrs)
    if request.part == "jump":
        avoid |= AddressSet.of([_CAPZ_BASTION_RANGE])
    free = {
        4: free_block(room, 4, request.default_length, avoid),
        6: free_block(room, 6, 64, avoid),
    }
    for at, network in written.items():
        check_range(request, network, at, space, neighbours, free[network.version])
    if occupants_of(live):
        cause = f"subnet {request.name} is in use, so Azure can't change its range"
        fix = "remove the bastion and add it again"
        fix = f"change subnet.name along with it, or {fix}" if request.part == "jump" else fix
        raise SpecError(Reason.IMMUTABLE, cause, fix, field)

    ranges = AddressSet.of(written.values())
    for version in (4, 6) if request.needs_ipv6 else (4,):
        if ranges & FAMILY[version] or not space & FAMILY[version]:
            continue
        if (block := free[version]) is None:
            length = request.default_length if version == 4 else 64
            cause = f"vnet {build.cluster.vnet_name} has no free /{length}"
            fix = "add address space to the vnet, or name an existing subnet"
            raise SpecError(Reason.NO_FREE_RANGE, cause, fix, field)
        ranges |= AddressSet.of([block])
    return ranges


def neighbours_of(build: BastionBuilder, name: str) -> dict[str, list[str]]:
    """The other subnets' ranges: those in Azure, and those that CAPZ has yet to create."""
    found = {subnet.name.lower(): list(subnet.cidrs) for subnet in build.cluster.subnets}
    found |= {s["name"].lower(): prefixes_of(s) for s in children(build.vnet(), "subnets")}
    return {other: cidrs for other, cidrs in found.items() if other != name.lower()}


def check_range(
    request: SubnetRequest,
    network: Network,
    field: str,
    space: AddressSet,
    neighbours: dict[str, list[str]],
    free: Network | None,
) -> None:
    fix = f"use a free range, such as {free}" if free else "add address space to the vnet"
    wanted = AddressSet.of([network])
    if not wanted <= space:
        cause = f"{network} lies outside the vnet ({', '.join(space.cidrs())})"
        raise SpecError(Reason.SUBNET_OUTSIDE_VNET, cause, fix, field)
    for other, cidrs in neighbours.items():
        if wanted & AddressSet.of(cidrs):
            cause = f"{network} for {request.name} overlaps subnet {other} ({', '.join(cidrs)})"
            raise SpecError(Reason.SUBNET_OVERLAP, cause, fix, field)
    if network.version == 6 and network.prefixlen != 64:
        raise SpecError(Reason.INVALID_CIDR, "an IPv6 subnet must be a /64", fix, field)
    if network.version == 4 and network.prefixlen > request.longest_length:
        cause = f"{network} is too small: it takes a /{request.longest_length} or larger"
        raise SpecError(Reason.SUBNET_TOO_SMALL, cause, fix, field)


def _check_live_size(build: BastionBuilder, request: SubnetRequest, live: Json) -> None:
    ranges = ranges_of(live) & FAMILY[4]
    if ranges.size >= 1 << (32 - request.longest_length):
        return
    error = SpecError(
        Reason.SUBNET_TOO_SMALL,
        f"subnet {request.name} ({', '.join(ranges.cidrs())}) is smaller than a "
        f"/{request.longest_length}",
        "use a larger subnet",
        f"{build.at}.subnet.cidrBlocks",
    )
    if request.part != "host" or not occupants_of(live):
        raise error
    # An Azure Bastion from the days of /27 goes on working.
    build.warnings += error.findings
