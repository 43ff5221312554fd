"""The azureBastion strategy: a host that we build, one that CAPZ builds, or one in a hub vnet."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from capz_bastion.api.inventory import Component, InventoryEntry
from capz_bastion.api.raw import Json, merged
from capz_bastion.api.spec import AzureBastionSpec
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import Finding, SpecError, Waiting
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY, AddressSet, parse_range
from capz_bastion.model.azure import BastionHost, Subnet, named
from capz_bastion.model.capi import capz_says
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.rule_sets import RuleSet
from capz_bastion.planner.nsg.rules import Rule, RuleSide, allowed_cidrs_rule
from capz_bastion.planner.plan import Step, condition_false
from capz_bastion.planner.resources import subnets
from capz_bastion.planner.resources.public_ips import ensure_public_ip
from capz_bastion.planner.resources.subnet_ranges import Room
from capz_bastion.planner.strategies.base import HOSTS_READY, Strategy, StrategyResult
from capz_bastion.planner.strategies.on_demand import Demand, on_demand_errors
from capz_bastion.planner.strategies.validation import errors_of, public_ip_errors, subnet_errors
from capz_bastion.reasons import Reason

SUBNET = "AzureBastionSubnet"
CAPZ_DEFAULT_RANGE = "10.255.255.224/27"
# The description of the rule that admits the internet when the spec lists no source.
DEFAULT_CLIENTS = "Clients, whom Azure asks to log in"
_SUBNET_LENGTH = 26
_SKUS = ("Developer", "Basic", "Standard", "Premium")
_REBUILD = "remove the azureBastion and add it again"
_COPY_ID = "copy the ID from `az network bastion list`"


def _required(label: str, direction: str, source: str, to: str, ports: str, protocol: str) -> Rule:
    about, sides = "Azure Bastion requires this flow", (RuleSide.tag(source), RuleSide.tag(to))
    return Rule(label, about, sides[0], tuple(ports.split()), sides[1], protocol, direction)


# Azure refuses an NSG on the subnet unless it allows these, and clients on port 443.
_REQUIRED = (
    _required("gateway-manager", "Inbound", "GatewayManager", "*", "443", "Tcp"),
    _required("health-probes", "Inbound", "AzureLoadBalancer", "*", "443", "Tcp"),
    _required("data-plane-in", "Inbound", "VirtualNetwork", "VirtualNetwork", "8080 5701", "*"),
    _required("ssh-rdp", "Outbound", "*", "VirtualNetwork", "22 3389", "*"),
    _required("azure-cloud", "Outbound", "*", "AzureCloud", "443", "Tcp"),
    _required("data-plane-out", "Outbound", "VirtualNetwork", "VirtualNetwork", "8080 5701", "*"),
    _required("certificates", "Outbound", "*", "Internet", "80", "*"),
)


@dataclass(frozen=True)
class AzureBastionStrategy(Strategy):
    spec: AzureBastionSpec
    built_by_capz: bool = False

    @property
    def closes_public_ssh(self) -> bool:
        # Clusters had this field before we were installed, and must not lose SSH without asking.
        return not self.built_by_capz

    def check(self, at: str) -> list[Finding]:
        SpecError.check(_spec_errors(self.spec, at))
        return []

    def plan(self, builder: BastionBuilder) -> StrategyResult:
        if self.spec.on_demand and builder.inputs.copied:
            cause = "CAPZ's schema for azureBastion has no such field, so the API server drops it"
            field = f"{builder.path}.onDemand"
            raise SpecError(Reason.UNKNOWN_FIELD, cause, "write a Bastion instead", field)
        if not self.built_by_capz:
            builder.require_ready_cluster()
        if self.spec.existing:
            return _hub_host(builder, self.spec.existing.id)
        return (_capz_host if self.built_by_capz else _own_host)(builder, self.spec)


def _spec_errors(spec: AzureBastionSpec, at: str) -> Iterator[Finding]:
    yield from public_ip_errors(spec.public_ip, at)
    yield from subnet_errors(spec.subnet.cidr_blocks, at)
    yield from on_demand_errors(spec.on_demand, at)
    if errors := errors_of(allowed_cidrs_rule, spec.allowed_cidrs, at):
        yield from errors
    elif spec.allowed_cidrs and not _clients_rule(spec, at).source.known & FAMILY[4]:
        cause = "the host has a public IPv4 address, which none of these sources can reach"
        yield Finding(Reason.INVALID_CIDR, cause, "add a public IPv4 range", f"{at}.allowedCIDRs")
    if spec.enable_tunneling and spec.sku == "Basic":
        cause, field = "the Basic SKU has no tunnelling", f"{at}.enableTunneling"
        yield Finding(Reason.CONFLICTING_FIELDS, cause, "set sku: Standard", field)
    if (hub := spec.existing) and not (ids.is_id(hub.id) and ids.type_of(hub.id) == "bastionhosts"):
        cause = "this is not the resource ID of an Azure Bastion host"
        yield Finding(Reason.INVALID_VALUE, cause, _COPY_ID, f"{at}.existing.id")


def _clients_rule(spec: AzureBastionSpec, at: str) -> Rule:
    listed = allowed_cidrs_rule(spec.allowed_cidrs, at)
    if listed.source:
        return replace(listed, ports=("443",))
    return Rule("allow", DEFAULT_CLIENTS, RuleSide.tag("Internet"), ("443",))


def _own_host(builder: BastionBuilder, spec: AzureBastionSpec) -> StrategyResult:
    at, component, default_name = builder.path, Component.OWN_HOST, builder.owner.azure_bastion_name
    if builder.cluster.has_capz_bastion:
        cause = "CAPZ manages an Azure Bastion in this vnet, which can hold only one"
        raise SpecError(Reason.CONFLICT, cause, "choose another strategy", at)
    host_id = builder.cluster.vnet_group.network("bastionHosts", spec.name or default_name)
    live = builder.observed.resource(BastionHost, host_id) or BastionHost()
    if not builder.may_own(host_id, named=spec.name is not None, field=f"{at}.name"):
        if spec.on_demand:
            cause = f"we didn't create the host {live.name}, so we never delete it"
            raise SpecError(Reason.NOT_OWNED, cause, "remove this field", f"{at}.onDemand")
        return _hub_host(builder, host_id)
    live_subnet = named(builder.vnet().subnets, SUBNET) or Subnet()
    _check_no_other_host(builder, live_subnet, host_id)

    subnet = subnets.ensure_subnet(builder, _subnet_request(builder.owner, spec, at))
    ip_id = ensure_public_ip(
        builder, spec.public_ip, f"{default_name}-pip", component, host_id=host_id, movable=False
    )
    if live and not ids.same(live.primary_configuration.public_ip_id, ip_id):
        cause = "Azure can't change the public IP of a host"
        raise SpecError(Reason.IMMUTABLE, cause, _REBUILD, f"{at}.publicIP.name")
    settings = _sku_and_tunneling(builder, spec, live)
    built_from = [host_id.lower(), ip_id.lower(), spec.sku, spec.enable_tunneling]
    is_done = live.succeeded and merged(live, settings) == live
    demand = Demand.of(builder.inputs, built_from, works=is_done)
    if demand.asleep:
        _delete_host(builder, host_id, live)
    else:
        _ensure_host(builder, host_id, subnet.id, ip_id, settings)

    rules: tuple[Rule, ...] = (_clients_rule(spec, at), *_REQUIRED)
    is_borrowed = not subnet.owned and not builder.stored_entry(subnet.id, "attachment")
    if is_borrowed and live_subnet.security_group_id and not subnet.owns_security_group:
        # Azure has already accepted the NSG that came with the subnet, and its owner chose who
        # gets in. We add only the sources that the spec lists.
        rules = rules[:1] if spec.allowed_cidrs else ()
    nsg_id, exclusive = subnet.security_group, subnet.owns_security_group
    target, narrowed = subnet.ranges, bool(spec.allowed_cidrs)
    rule_set = RuleSet(nsg_id, component, target, rules, 443, exclusive, warn_if_open=narrowed)
    result = _result(component, host_id, live, rule_set)
    hosts, (endpoint,) = demand.condition(result.hosts, remaining=bool(live)), result.endpoints
    if spec.on_demand and not live:
        # So that the CLI can tell, before it wakes the host, whether ssh will work through it.
        planned = BastionHost(settings)
        endpoint = endpoint.model_copy(update={"sku": planned.sku, "tunneling": planned.tunneling})
    return replace(result, endpoints=[endpoint], hosts=hosts, demand=demand)


def _ensure_host(
    builder: BastionBuilder, host_id: str, subnet_id: str, ip_id: str, settings: Json
) -> None:
    links = {"subnet": {"id": subnet_id}, "publicIPAddress": {"id": ip_id}}
    config = {"name": "ipconfig", "properties": {**links, "privateIPAllocationMethod": "Dynamic"}}
    builder.ensure_resource(
        "BastionHost",
        host_id,
        Component.OWN_HOST,
        "Azure's managed bastion, which takes about 10 minutes to create",
        initial={"properties": {"ipConfigurations": [config]}},
        changes=settings,
        depends_on=[subnet_id, ip_id],
    )


def _delete_host(builder: BastionBuilder, host_id: str, live: BastionHost) -> None:
    """Azure can't stop a host, and bills it for as long as it exists."""
    if live:
        builder.track(InventoryEntry(kind="BastionHost", id=host_id, component=Component.OWN_HOST))
        if not builder.wait_if_busy(host_id, live):
            why = "No grant has needed it for idleAfter"
            builder.add(Step("delete", "BastionHost", host_id, Component.OWN_HOST, why))


def _subnet_request(owner: ClusterKey, spec: AzureBastionSpec, at: str) -> subnets.SubnetRequest:
    return subnets.SubnetRequest(
        component=Component.OWN_HOST,
        name=SUBNET,
        named=True,
        fixed_name=True,
        cidr_blocks=spec.subnet.cidr_blocks,
        default_length=_SUBNET_LENGTH,
        longest_length=_SUBNET_LENGTH,
        needs_ipv6=False,
        security_group=spec.subnet.security_group.name,
        default_security_group=f"{owner.azure_bastion_name}-nsg",
        security_group_field=f"{at}.subnet.securityGroup.name",
    )


def _check_no_other_host(builder: BastionBuilder, subnet: Subnet, host_id: str) -> None:
    for other in (occupant for occupant in subnet.occupant_ids if not ids.same(occupant, host_id)):
        if builder.is_our_host(other):
            cause = "a host can't be renamed"
            raise SpecError(Reason.IMMUTABLE, cause, _REBUILD, f"{builder.path}.name")
        cause = f"the vnet can hold one Azure Bastion, and has {ids.last(other)}"
        fix = f"use it by setting existing.id to {other}"
        raise SpecError(Reason.CONFLICT, cause, fix, builder.path)


def _sku_and_tunneling(builder: BastionBuilder, spec: AzureBastionSpec, live: BastionHost) -> Json:
    sku = spec.sku or live.sku or "Standard"
    if live.sku in _SKUS and _SKUS.index(sku) < _SKUS.index(live.sku):
        cause = f"Azure can't take a host from {live.sku} down to {sku}"
        raise SpecError(Reason.IMMUTABLE, cause, _REBUILD, f"{builder.path}.sku")
    if spec.enable_tunneling and sku == "Basic":
        sku = "Standard"
    tunneling = sku != "Basic" if spec.enable_tunneling is None else spec.enable_tunneling
    builder.warnings += _portal_only(tunneling, builder.path)
    unchanged = bool(live) and tunneling == live.tunneling
    return {"sku": {"name": sku}, "properties": {} if unchanged else {"enableTunneling": tunneling}}


def _portal_only(tunneling: bool, at: str) -> Iterator[Finding]:
    if not tunneling:
        cause = "the host will work only in the Azure portal, not with ssh"
        fix = "set sku: Standard and enableTunneling: true"
        yield Finding(Reason.PORTAL_ONLY, cause, fix, f"{at}.sku")


def _capz_host(builder: BastionBuilder, spec: AzureBastionSpec) -> StrategyResult:
    """CAPZ builds the subnet, the IP and the host, but not the NSG that the subnet names."""
    cluster, at, component = builder.cluster, builder.path, Component.CAPZ_HOST
    # CAPZ stops at the missing NSG, so waiting for the AzureCluster to be ready would deadlock.
    if not cluster.groups_ready:
        cause = f"CAPZ hasn't created the resource group yet{capz_says(cluster.failure)}"
        raise Waiting(Reason.WAITING_FOR_NETWORK, cause)

    # CAPZ checks none of these and allows no later change, so we can only warn.
    builder.warnings += _portal_only(bool(spec.enable_tunneling), at)
    field = f"{at}.subnet.cidrBlocks"
    network = parse_range((spec.subnet.cidr_blocks or [CAPZ_DEFAULT_RANGE])[0], field)
    room = Room.for_subnet(SUBNET, cluster, builder.vnet())
    free = room.free_block(4, _SUBNET_LENGTH)
    builder.warnings += errors_of(room.check, network, _SUBNET_LENGTH, field, free)
    if cluster.capz_bastion_route_table:
        cause = f"Azure refuses a route table on {SUBNET}, and CAPZ allows no later edit"
        fix = "remove it before the cluster is created; afterwards only a new AzureCluster helps"
        builder.warn(Reason.ROUTE_TABLE_NOT_ALLOWED, cause, fix, f"{at}.subnet.routeTable")

    rule_sets = []
    if name := spec.subnet.security_group.name:
        nsg_id = cluster.vnet_group.network("networkSecurityGroups", name)
        field = f"{at}.subnet.securityGroup.name"
        if subnets.ensure_security_group(builder, nsg_id, component, named=True, field=field):
            target, rules = AddressSet.of([network]), (_clients_rule(spec, at), *_REQUIRED)
            narrowed = bool(spec.allowed_cidrs)
            rule_set = RuleSet(
                nsg_id, component, target, rules, 443, exclusive=True, warn_if_open=narrowed
            )
            rule_sets.append(rule_set)
    host_id = cluster.group.network("bastionHosts", spec.name or f"{cluster.name}-azure-bastion")
    live = builder.observed.resource(BastionHost, host_id) or BastionHost()
    result = _result(component, host_id, live, *rule_sets)
    if live.succeeded or not cluster.failure:
        return result
    # CAPZ fails on the missing NSG until it tries again after we have created it.
    awaits_nsg = name and name.lower() in cluster.failure.lower()
    reason = Reason.WAITING_FOR_HOSTS if awaits_nsg else Reason.HOST_FAILED
    cause = result.hosts.finding.cause + capz_says(cluster.failure)
    return replace(result, hosts=condition_false(reason, cause))


def _hub_host(builder: BastionBuilder, host_id: str) -> StrategyResult:
    """Someone else runs the host. We only check that it can reach the cluster, and report it."""
    cluster, field = builder.cluster, f"{builder.path}.existing.id"
    if (live := builder.observed.resource(BastionHost, host_id)) is None:
        cause = f"there is no Azure Bastion host {ids.last(host_id)} at that ID"
        listing = f"az network bastion list --subscription {ids.group_of(host_id).subscription}"
        raise SpecError(Reason.NOT_FOUND, cause, f"copy the ID from `{listing}`", field)
    if builder.is_ours(live) and builder.stored_entry(host_id):
        cause = "that is the host that we built, and would now remove"
        raise SpecError(Reason.CONFLICT, cause, "remove existing.id", field)
    peers = [p.remote_vnet_id for p in builder.vnet().peerings if p.state == "Connected"]
    # The Developer SKU doesn't reach peered vnets.
    vnets = [cluster.vnet_id, *(peers if live.sku != "Developer" else ())]
    if not any(ids.same(live.vnet_id, vnet) for vnet in vnets):
        cause = f"the host's vnet {ids.last(live.vnet_id)} is not connected to {cluster.vnet_name}"
        raise SpecError(Reason.NOT_PEERED, cause, "peer the two vnets in both directions", field)
    if not live.tunneling:
        cause = f"host {live.name} works only in the Azure portal, not with ssh"
        upgrade = "" if live.sku in ("Standard", "Premium") else ", which takes the Standard SKU"
        fix = f"have its owner turn on tunnelling (native client support) there{upgrade}"
        builder.warn(Reason.PORTAL_ONLY, cause, fix, field)
    return _result(Component.HUB_HOST, host_id, live)


def host_endpoint(host_id: str, live: BastionHost) -> Endpoint:
    """`live` is empty if the host doesn't exist yet."""
    return Endpoint(
        name=ids.last(host_id),
        address=live.dns_name,
        port=443,
        ready=live.succeeded,
        resource_id=host_id,
        sku=live.sku,
        tunneling=live.tunneling,
    )


def _result(
    component: Component, host_id: str, live: BastionHost, *rule_sets: RuleSet
) -> StrategyResult:
    endpoint = host_endpoint(host_id, live)
    state = f"is in state {live.provisioning_state}" if live else "doesn't exist yet"
    cause = f"Azure Bastion host {endpoint.name} {state}"
    hosts = HOSTS_READY if live.succeeded else condition_false(Reason.WAITING_FOR_HOSTS, cause)
    return StrategyResult(component, [endpoint], hosts, rule_sets)
