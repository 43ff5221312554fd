"""The bastion's subnet and the NSG on it: created, borrowed, or refused with a reason."""

from dataclasses import dataclass

from capz_bastion.api.inventory import Component, InventoryEntry
from capz_bastion.api.parse import indexed
from capz_bastion.api.raw import Json, merged
from capz_bastion.errors import SpecError, Waiting
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY, AddressSet, Network, parse_range
from capz_bastion.model.azure import SecurityGroup, SecurityRule, Subnet, named
from capz_bastion.model.names import RULE_PREFIX
from capz_bastion.planner.builder import DIFFERS, BastionBuilder, PlanBuilder, fix_for_taken_name
from capz_bastion.planner.plan import Step, Verb
from capz_bastion.planner.resources.subnet_ranges import Room
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class SubnetRequest:
    """What a strategy needs of its subnet."""

    component: Component
    name: str
    # Whether the user chose the name, which allows borrowing an existing subnet.
    named: bool
    cidr_blocks: list[str]
    # IPv4 prefix lengths: of a range that we choose, and of the smallest that will do.
    default_length: int
    longest_length: int
    needs_ipv6: bool
    security_group: str | None
    default_security_group: str
    security_group_field: str
    route_table: str | None = None
    # Ranges to stay out of if there is room elsewhere.
    avoid: tuple[str, ...] = ()
    # Whether Azure fixes the subnet's name, so that the user can't move to a second subnet. One
    # that is in use and too small then only gets a warning.
    fixed_name: bool = False


@dataclass(frozen=True)
class Placement:
    """The subnet and NSG that a request resulted in."""

    id: str
    ranges: AddressSet
    owned: bool
    security_group: str
    owns_security_group: bool


def ensure_subnet(builder: BastionBuilder, request: SubnetRequest) -> Placement:
    subnet_id = f"{builder.cluster.vnet_id}/subnets/{request.name}"
    live = named(builder.vnet().subnets, request.name)
    if live is None and any(ids.same(s.name, request.name) for s in builder.cluster.subnets):
        raise Waiting(Reason.WAITING_FOR_NETWORK, f"CAPZ hasn't created subnet {request.name} yet")
    if live is None or _is_ours(builder, request, subnet_id, live):
        return _own(builder, request, subnet_id, live or Subnet())
    if not request.named:
        cause = f"subnet {request.name} already exists, and its NSG doesn't mark it as ours"
        fix = f"{fix_for_taken_name(builder.owner)} on its NSG"
        raise SpecError(Reason.NOT_OWNED, cause, fix, f"{builder.path}.subnet.name")
    return _borrow(builder, request, subnet_id, live)


def ensure_security_group(
    builder: BastionBuilder, nsg_id: str, component: Component, *, named: bool, field: str
) -> bool:
    """Create or borrow an NSG, and return whether it is ours. `RulePlanner` adds the rules."""
    if owned := builder.may_own(nsg_id, named=named, field=field):
        why = "Limits which sources can reach the bastion"
        builder.ensure_resource("SecurityGroup", nsg_id, component, why, initial={})
    return owned


def check_nsg_name(written: str | None, nsg_id: str, subnet: Subnet, field: str) -> None:
    if written and not ids.same(written, ids.last(nsg_id)):
        cause = f"subnet {subnet.name} has the NSG {ids.last(nsg_id)}, which we don't replace"
        raise SpecError(Reason.SECURITY_GROUP_MISMATCH, cause, "name that one, or none", field)


def is_marked_as_ours(builder: PlanBuilder, subnet: Subnet) -> bool:
    """A subnet has no tags. It is ours if its NSG has our tag, or a rule of ours for its range."""
    nsg = builder.observed.resource(SecurityGroup, subnet.security_group_id)
    marking = rules_marking(nsg, subnet)
    return builder.is_ours(nsg) or any(n.startswith(builder.owner.rule_prefix) for n in marking)


def rules_marking(nsg: SecurityGroup | None, subnet: Subnet) -> list[str]:
    """The names of the rules, of any cluster's bastion, that mark the subnet as that bastion's."""

    def covers(rule: SecurityRule) -> bool:
        target = AddressSet.of(prefix for prefix in rule.destinations if "/" in prefix)
        return any(AddressSet.of([prefix]) <= target for prefix in subnet.prefixes)

    return [
        name
        for rule in (nsg.rules if nsg else ())
        if (name := rule.name.lower()).startswith(RULE_PREFIX)
        and name.split("_")[2:3] in ([Component.JUMP_VM], [Component.OWN_HOST])
        and covers(rule)
    ]


def _is_ours(builder: BastionBuilder, request: SubnetRequest, subnet_id: str, live: Subnet) -> bool:
    recorded = builder.stored_entry(subnet_id) is not None
    if is_marked_as_ours(builder, live):
        return recorded or not request.named
    # Someone may have detached the NSG or deleted our rules. The subnet is then still ours if the
    # inventory lists it, it has no other NSG, and only our hosts are in it.
    occupants, attached = live.occupant_ids, live.security_group_id
    no_other_nsg = not attached or ids.same(attached, _requested_nsg_id(builder, request))
    only_our_hosts = bool(occupants) and all(map(builder.is_our_host, occupants))
    return recorded and no_other_nsg and only_our_hosts


def _requested_nsg_id(builder: BastionBuilder, request: SubnetRequest) -> str:
    name = request.security_group or request.default_security_group
    return builder.cluster.vnet_group.network("networkSecurityGroups", name)


def _ensure_requested_nsg(builder: BastionBuilder, request: SubnetRequest) -> tuple[str, bool]:
    nsg_id, field = _requested_nsg_id(builder, request), request.security_group_field
    is_named = request.security_group is not None
    owned = ensure_security_group(builder, nsg_id, request.component, named=is_named, field=field)
    return nsg_id, owned


def _own(
    builder: BastionBuilder, request: SubnetRequest, subnet_id: str, live: Subnet
) -> Placement:
    """`live` is empty if the subnet doesn't exist yet."""
    ranges = _choose_ranges(builder, request, live)
    nsg_id, owns_nsg = _ensure_requested_nsg(builder, request)
    table = _route_table_id(builder, request)
    changes: Json = {}
    if ranges != live.ranges:
        one, *more = ranges.cidrs()
        changes["addressPrefix"] = None if more else one
        changes["addressPrefixes"] = [one, *more] if more else None
    if not ids.same(live.security_group_id, nsg_id):
        changes["networkSecurityGroup"] = {"id": nsg_id}
    attached, before = live.route_table_id, builder.stored_entry(subnet_id)
    if table and not ids.same(attached, table):
        changes["routeTable"] = {"id": table}
    elif not table and attached and before and ids.same(attached, before.linked):
        # Detach only a table that we attached: a policy may have put another there.
        changes["routeTable"], table = None, attached
    component = request.component
    builder.track(InventoryEntry(kind="Subnet", id=subnet_id, component=component, linked=table))
    if changes or not live.succeeded:
        why = DIFFERS if live else "Keeps the bastion apart from the nodes"
        _write(builder, component, subnet_id, live, changes, nsg_id, why)
    return Placement(subnet_id, ranges, True, nsg_id, owns_nsg)


def _borrow(
    builder: BastionBuilder, request: SubnetRequest, subnet_id: str, live: Subnet
) -> Placement:
    at, ranges, component = f"{builder.path}.subnet", live.ranges, request.component
    written = _written_ranges(request, builder.path)
    table = _route_table_id(builder, request)
    for field, differs in (
        ("cidrBlocks", not AddressSet.of(written.values()) <= ranges),
        ("routeTable", bool(table) and not ids.same(table, live.route_table_id)),
    ):
        if differs:
            cause = f"subnet {request.name} ({', '.join(ranges.cidrs())}) is borrowed and differs"
            raise SpecError(Reason.NOT_OWNED, cause, "remove this field", f"{at}.{field}")
    _check_live_size(builder, request, live)

    if nsg_id := live.security_group_id:
        owns_nsg = _keep_attached_nsg(builder, request, live)
    else:
        if others := [o for o in live.occupant_ids if not builder.is_our_host(o)]:
            cause = f"{request.name} has no NSG, and ours would cut off {ids.last(others[0])}"
            fix = "attach an NSG, or name another subnet"
            raise SpecError(Reason.NO_SECURITY_GROUP, cause, fix, at)
        nsg_id, owns_nsg = _ensure_requested_nsg(builder, request)
        changes = {"networkSecurityGroup": {"id": nsg_id}}
        _write(builder, component, subnet_id, live, changes, nsg_id, "It has no NSG")
    if owns_nsg or builder.stored_entry(subnet_id, "attachment") or not live.security_group_id:
        builder.track_attachment("Subnet", subnet_id, component, nsg_id)
    return Placement(subnet_id, ranges, False, nsg_id, owns_nsg)


def _keep_attached_nsg(builder: BastionBuilder, request: SubnetRequest, subnet: Subnet) -> bool:
    nsg_id, field = subnet.security_group_id, f"{builder.path}.subnet.name"
    check_nsg_name(request.security_group, nsg_id, subnet, request.security_group_field)
    marking = rules_marking(builder.observed.resource(SecurityGroup, nsg_id), subnet)
    if any(not name.startswith(builder.owner.rule_prefix) for name in marking):
        cause = f"subnet {request.name} belongs to another cluster's bastion"
        raise SpecError(Reason.NOT_OWNED, cause, "choose another name", field)
    return ensure_security_group(builder, nsg_id, request.component, named=True, field=field)


def _write(
    builder: PlanBuilder,
    component: Component,
    subnet_id: str,
    live: Subnet,
    changes: Json,
    nsg_id: str,
    why: str,
) -> None:
    if not builder.wait_if_busy(subnet_id, live):
        verb: Verb = "update" if live else "create"
        body = merged(live, {"etag": None, "properties": changes})
        depends_on = frozenset([nsg_id.lower()])
        builder.add(Step(verb, "Subnet", subnet_id, component, why, body, live.etag, depends_on))


def _route_table_id(builder: BastionBuilder, request: SubnetRequest) -> str:
    if request.route_table is None:
        return ""
    group, field = builder.cluster.vnet_group, f"{builder.path}.subnet.routeTable.name"
    table = group.network("routeTables", request.route_table)
    if builder.observed.azure(table) is None:
        cause = f"resource group {group.name} has no route table {request.route_table}"
        raise SpecError(Reason.NOT_FOUND, cause, "create it first", field)
    return table


def _written_ranges(request: SubnetRequest, at: str) -> dict[str, Network]:
    written = indexed(f"{at}.subnet.cidrBlocks", request.cidr_blocks)
    return {field: parse_range(text, field) for field, text in written.items()}


def _choose_ranges(builder: BastionBuilder, request: SubnetRequest, live: Subnet) -> AddressSet:
    written, field = _written_ranges(request, builder.path), f"{builder.path}.subnet.cidrBlocks"
    if len({network.version for network in written.values()}) < len(written):
        raise SpecError(Reason.INVALID_CIDR, "two ranges are of one IP family", "keep one", field)
    if live and all(str(network) in live.prefixes for network in written.values()):
        _check_live_size(builder, request, live)
        return live.ranges

    room = Room.for_subnet(request.name, builder.cluster, builder.vnet())
    avoid = AddressSet.of([*builder.cluster.overlay_cidrs, *request.avoid])
    lengths = {4: request.default_length, 6: 64}
    free = {version: room.free_block(version, length, avoid) for version, length in lengths.items()}
    for at, network in written.items():
        room.check(network, request.longest_length, at, free[network.version])
    if live.occupant_ids:
        cause = f"subnet {request.name} is in use, so Azure can't change its range"
        fix = "remove the bastion and add it again"
        fix = fix if request.fixed_name else f"change subnet.name along with it, or {fix}"
        raise SpecError(Reason.IMMUTABLE, cause, fix, field)

    ranges = AddressSet.of(written.values())
    for version in (4, 6) if request.needs_ipv6 else (4,):
        if ranges & FAMILY[version] or not room.vnet_ranges & FAMILY[version]:
            continue
        if (block := free[version]) is None:
            cause = f"vnet {builder.cluster.vnet_name} has no free /{lengths[version]}"
            fix = "add address space to the vnet, or name an existing subnet"
            raise SpecError(Reason.NO_FREE_RANGE, cause, fix, field)
        ranges |= AddressSet.of([block])
    return ranges


def _check_live_size(builder: BastionBuilder, request: SubnetRequest, live: Subnet) -> None:
    ranges, length = live.ranges & FAMILY[4], request.longest_length
    if ranges.size >= 1 << (32 - length):
        return
    cause = f"subnet {request.name} ({', '.join(ranges.cidrs())}) is smaller than a /{length}"
    field = f"{builder.path}.subnet.cidrBlocks"
    error = SpecError(Reason.SUBNET_TOO_SMALL, cause, "use a larger subnet", field)
    if not (request.fixed_name and live.occupant_ids):
        raise error
    # Azure Bastion once accepted a /27, and a host that was built in one keeps working.
    builder.warnings += error.findings
