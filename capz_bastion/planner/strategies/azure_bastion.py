"""The azureBastion strategy: a host of ours, one that CAPZ builds, or a hub's."""

from dataclasses import replace

from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import Component
from capz_bastion.api.spec import AzureBastionSpec
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import SpecError, Waiting
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet, free_block, parse_range
from capz_bastion.model.azure import (
    child,
    children,
    is_settled,
    link,
    occupants_of,
    primary_config,
    space_of,
    state_of,
)
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.rule_sets import RuleSet
from capz_bastion.planner.nsg.rules import Rule, RuleSide, allow_listed
from capz_bastion.planner.resources.public_ips import hold_public_ip
from capz_bastion.planner.resources.subnets import (
    SubnetRequest,
    check_range,
    hold_security_group,
    neighbours_of,
    place_subnet,
)
from capz_bastion.planner.strategies.base import HOSTS_READY, StrategyResult, not_yet
from capz_bastion.reasons import Reason

SUBNET = "AzureBastionSubnet"
CAPZ_DEFAULT_RANGE = "10.255.255.224/27"
_SKUS = ("Developer", "Basic", "Standard", "Premium")
_REBUILD = "remove the azureBastion and add it again"


def _flow(label: str, way: str, source: str, to: str, ports: str, protocol: str = "Tcp") -> Rule:
    about = "Azure Bastion requires this flow"
    return Rule(
        label, about, RuleSide.tag(source), tuple(ports.split()), RuleSide.tag(to), protocol, way
    )


# Azure refuses an NSG on the subnet unless it allows these, and clients on port 443.
_REQUIRED = (
    _flow("gateway-manager", "Inbound", "GatewayManager", "*", "443"),
    _flow("health-probes", "Inbound", "AzureLoadBalancer", "*", "443"),
    _flow("data-plane-in", "Inbound", "VirtualNetwork", "VirtualNetwork", "8080 5701", "*"),
    _flow("ssh-rdp", "Outbound", "*", "VirtualNetwork", "22 3389", "*"),
    _flow("azure-cloud", "Outbound", "*", "AzureCloud", "443"),
    _flow("data-plane-out", "Outbound", "VirtualNetwork", "VirtualNetwork", "8080 5701", "*"),
    _flow("certificates", "Outbound", "*", "Internet", "80", "*"),
)


def plan_azure_bastion(build: BastionBuilder, spec: AzureBastionSpec) -> StrategyResult:
    if spec.existing:
        return _hub(build, spec.existing.id)
    return _beside_capz(build, spec) if build.subject.built_by_capz else _ours(build, spec)


def _request(build: BastionBuilder, spec: AzureBastionSpec) -> SubnetRequest:
    return SubnetRequest(
        part="host",
        name=SUBNET,
        named=True,
        cidr_blocks=spec.subnet.cidr_blocks,
        default_length=26,
        longest_length=26,
        needs_ipv6=False,
        security_group=spec.subnet.security_group.name,
        default_security_group=f"{build.owner.host}-nsg",
        security_group_field=f"{build.at}.subnet.securityGroup.name",
    )


def _clients(build: BastionBuilder, spec: AzureBastionSpec) -> Rule:
    listed = allow_listed(spec.allowed_cidrs, build.at)
    if listed.source:
        return replace(listed, ports=("443",))
    return Rule("allow", "Clients, whom Azure asks to log in", RuleSide.tag("Internet"), ("443",))


def _ours(build: BastionBuilder, spec: AzureBastionSpec) -> StrategyResult:
    if build.cluster.has_capz_bastion:
        cause = "CAPZ manages an Azure Bastion in this vnet, which can hold only one"
        raise SpecError(Reason.CONFLICT, cause, "choose another strategy", build.at)
    host_id = build.cluster.vnet_group.network("bastionHosts", spec.name or build.owner.host)
    live = build.world.azure(host_id)
    if not build.may_own(host_id, named=spec.name is not None, field=f"{build.at}.name"):
        return _hub(build, host_id)
    before = child(build.vnet(), "subnets", SUBNET)
    _check_vacant(build, before, host_id)

    subnet = place_subnet(build, _request(build, spec))
    default_ip = f"{build.owner.host}-pip"
    ip_id = hold_public_ip(build, spec.public_ip, default_ip, "host", holder=host_id)
    if live and not ids.same(link(primary_config(live), "publicIPAddress"), ip_id):
        cause = "a host keeps its public IP for life"
        raise SpecError(Reason.IMMUTABLE, cause, _REBUILD, f"{build.at}.publicIP.name")
    links = {"subnet": {"id": subnet.id}, "publicIPAddress": {"id": ip_id}}
    config = {"name": "ipconfig", "properties": {**links, "privateIPAllocationMethod": "Dynamic"}}
    build.own(
        "BastionHost",
        host_id,
        "host",
        "Azure's managed way in; it takes about 10 minutes",
        initial={"properties": {"ipConfigurations": [config]}},
        changes=_features(build, spec, live),
        needs=[subnet.id, ip_id],
    )

    rules: tuple[Rule, ...] = (_clients(build, spec), *_REQUIRED)
    came_with_subnet = not subnet.owned and not build.recorded(subnet.id, "attachment")
    if came_with_subnet and link(before, "networkSecurityGroup") and not subnet.owns_security_group:
        # Azure has already found that NSG compliant, and its owner chose who gets in.
        rules = rules[:1] if spec.allowed_cidrs else ()
    gate = RuleSet(
        subnet.security_group, "host", subnet.ranges, rules, 443, subnet.owns_security_group
    )
    return replace(_report("host", host_id, live), gates=[gate])


def _check_vacant(build: BastionBuilder, subnet: Json | None, host_id: str) -> None:
    for occupant in occupants_of(subnet):
        if ids.same(occupant, host_id):
            continue
        if build.is_our_host(occupant):
            raise SpecError(
                Reason.IMMUTABLE, "a host can't be renamed", _REBUILD, f"{build.at}.name"
            )
        cause = f"the vnet can hold one Azure Bastion, and has {ids.last(occupant)}"
        raise SpecError(
            Reason.CONFLICT, cause, f"use it by setting existing.id to {occupant}", build.at
        )


def _features(build: BastionBuilder, spec: AzureBastionSpec, live: Json | None) -> Json:
    current = dig(live, "sku", "name")
    sku = spec.sku or current or "Standard"
    if current in _SKUS and _SKUS.index(sku) < _SKUS.index(current):
        cause = f"Azure can't take a host from {current} down to {sku}"
        raise SpecError(Reason.IMMUTABLE, cause, _REBUILD, f"{build.at}.sku")
    if spec.enable_tunneling and sku == "Basic":
        sku = "Standard"
    tunneling = sku != "Basic" if spec.enable_tunneling is None else spec.enable_tunneling
    _warn_if_portal_only(build, tunneling)
    unchanged = live is not None and tunneling == bool(dig(live, "properties", "enableTunneling"))
    return {"sku": {"name": sku}, "properties": {} if unchanged else {"enableTunneling": tunneling}}


def _warn_if_portal_only(build: BastionBuilder, tunneling: bool) -> None:
    if not tunneling:
        cause = "the host will work only in the Azure portal, not with ssh"
        fix = "set sku: Standard and enableTunneling: true"
        build.warn(Reason.PORTAL_ONLY, cause, fix, f"{build.at}.sku")


def _beside_capz(build: BastionBuilder, spec: AzureBastionSpec) -> StrategyResult:
    """CAPZ builds subnet, IP and host, but not the NSG that the subnet names."""
    # CAPZ stops at the missing NSG, so waiting for the AzureCluster to be ready would deadlock.
    if not build.cluster.groups_ready:
        raise Waiting(Reason.WAITING_FOR_NETWORK, "CAPZ hasn't created the resource group yet")
    ranges = _warn_of_capz_traps(build, spec)
    gates = []
    if name := spec.subnet.security_group.name:
        nsg_id = build.cluster.vnet_group.network("networkSecurityGroups", name)
        field = f"{build.at}.subnet.securityGroup.name"
        if hold_security_group(build, nsg_id, "capz", named=True, field=field):
            rules = (_clients(build, spec), *_REQUIRED)
            gates.append(RuleSet(nsg_id, "capz", ranges, rules, 443, exclusive=True))
    host_name = spec.name or f"{build.cluster.name}-azure-bastion"
    host_id = build.cluster.group.network("bastionHosts", host_name)
    return replace(_report("capz", host_id, build.world.azure(host_id)), gates=gates)


def _warn_of_capz_traps(build: BastionBuilder, spec: AzureBastionSpec) -> AddressSet:
    """CAPZ checks none of this and allows no later change, so all that we can do is warn."""
    _warn_if_portal_only(build, bool(spec.enable_tunneling))
    field = f"{build.at}.subnet.cidrBlocks"
    wanted = parse_range((spec.subnet.cidr_blocks or [CAPZ_DEFAULT_RANGE])[0], field)
    space, neighbours = space_of(build.vnet()), neighbours_of(build, SUBNET)
    room = space - AddressSet.of(cidr for cidrs in neighbours.values() for cidr in cidrs)
    try:
        free = free_block(room, 4, 26, AddressSet())
        check_range(_request(build, spec), wanted, field, space, neighbours, free)
    except SpecError as error:
        build.warnings += error.findings
    return AddressSet.of([wanted])


def _hub(build: BastionBuilder, host_id: str) -> StrategyResult:
    field = f"{build.at}.existing.id"
    live = build.world.azure(host_id)
    if live is None:
        cause = f"there is no Azure Bastion host {ids.last(host_id)} at that ID"
        raise SpecError(
            Reason.NOT_FOUND, cause, "copy the ID from `az network bastion list`", field
        )
    if build.is_ours(live) and build.recorded(host_id):
        cause = "that is the host that we built, and would now remove"
        raise SpecError(Reason.CONFLICT, cause, "remove existing.id", field)
    home = ids.top(link(primary_config(live), "subnet")) or link(live, "virtualNetwork")
    peers = [
        link(peering, "remoteVirtualNetwork")
        for peering in children(build.vnet(), "virtualNetworkPeerings")
        if dig(peering, "properties", "peeringState") == "Connected"
        and dig(live, "sku", "name") != "Developer"
    ]
    if not any(ids.same(home, vnet) for vnet in (build.cluster.vnet_id, *peers)):
        cause = f"the host's vnet {ids.last(home)} is not connected to {build.cluster.vnet_name}"
        raise SpecError(Reason.NOT_PEERED, cause, "peer the two vnets in both directions", field)
    _warn_if_portal_only(build, bool(dig(live, "properties", "enableTunneling")))
    return _report("hub", host_id, live)


def _report(part: Component, host_id: str, live: Json | None) -> StrategyResult:
    endpoint = Endpoint(
        name=ids.last(host_id),
        address=dig(live, "properties", "dnsName") or "",
        port=443,
        ready=is_settled(live),
        resource_id=host_id,
        sku=dig(live, "sku", "name") or "",
        tunneling=bool(dig(live, "properties", "enableTunneling")),
    )
    state = f"is in state {state_of(live)}" if live else "doesn't exist yet"
    waiting = not_yet(Reason.WAITING_FOR_HOSTS, f"Azure Bastion host {endpoint.name} {state}")
    return StrategyResult(part, [endpoint], HOSTS_READY if endpoint.ready else waiting)
