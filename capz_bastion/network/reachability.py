"""Who can reach a port on a NIC: by which public address, and through which NSGs.

`look_up` returns an Azure resource by its ID, or None. What it can't return makes a flow "unknown".
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from capz_bastion.api.raw import Json
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY, NOWHERE, PUBLIC, AddressSet, is_range
from capz_bastion.model.azure import (
    IpConfiguration,
    LoadBalancer,
    NetworkInterface,
    PublicIP,
    RouteTable,
    SecurityGroup,
    Subnet,
    VirtualNetwork,
    named,
)
from capz_bastion.network.exposure import NO_RULE, Exposure, flows_through
from capz_bastion.network.nsg import Flow

LookUp = Callable[[str], Json | None]

_UNREADABLE = "(unreadable)"


@dataclass(frozen=True)
class Frontend:
    """A public address and port that lead to a NIC's port."""

    # Empty if it can't be read.
    address: str
    port: int
    # The public IP or load balancer rule, in words.
    via: str
    private_address: str
    # The flows from all public sources.
    flows: tuple[Flow, ...]

    @property
    def exposure(self) -> Exposure:
        return Exposure([self.flows])


@dataclass(frozen=True)
class _Forwarding:
    # Empty if it is unknown.
    public_ip_id: str
    port: int
    via: str
    # With a floating IP, packets keep the public address as their destination, and NSGs see that.
    floating: bool = False


def frontends(nic: NetworkInterface, port: int, look_up: LookUp) -> list[Frontend]:
    """Each path from the internet to a NIC's port. With none, only the private network gets in."""
    found = []
    for config in nic.ip_configurations:
        for path in _forwardings(config, port, look_up):
            public_ip = PublicIP.wrap(look_up(path.public_ip_id)) if path.public_ip_id else None
            address = public_ip.address if public_ip else ""
            target = address if path.floating else None
            every = flows_at(nic, config, port, look_up, addressed_to=target, from_internet=True)
            outside = PUBLIC - vnet_of(config, look_up).ranges_with_peers
            arriving = (replace(f, sources=s) for f in every if (s := f.sources & outside))
            judged = tuple(_past_public_ip(flow, public_ip) for flow in arriving)
            found.append(Frontend(address, path.port, path.via, config.private_address, judged))
    return found


def vnet_of(config: IpConfiguration, look_up: LookUp) -> VirtualNetwork:
    """Empty if it can't be read."""
    return VirtualNetwork((config.subnet_id and look_up(ids.top(config.subnet_id))) or {})


def flows_at(
    nic: NetworkInterface,
    config: IpConfiguration,
    port: int,
    look_up: LookUp,
    *,
    addressed_to: str | None = None,
    from_internet: bool = False,
) -> list[Flow]:
    """The flows from all sources to one IP configuration of a NIC, routing aside."""
    vnet = vnet_of(config, look_up)
    subnet = named(vnet.subnets, ids.last(config.subnet_id))
    target = config.private_address if addressed_to is None else addressed_to
    if not (subnet and target):
        # Without these no rule can be matched, not even a deny.
        is_v6 = ":" in config.private_address or config.ip_version.lower() == "ipv6"
        missing = nic.name if subnet else ids.last(config.subnet_id)
        return [Flow(FAMILY[6 if is_v6 else 4], "unknown", missing, _UNREADABLE, NO_RULE)]
    attached = filter(None, (subnet.security_group_id, nic.security_group_id))
    groups = {nsg_id: SecurityGroup.wrap(look_up(nsg_id)) for nsg_id in attached}
    readable = list(filter(None, groups.values()))
    routed = _routed_to_internet(subnet, look_up) if from_internet else NOWHERE
    found = flows_through(readable, vnet.ranges_with_peers, AddressSet.of([target]), port, routed)
    if unread := [nsg_id for nsg_id, nsg in groups.items() if nsg is None]:
        unknown = Flow(NOWHERE, "unknown", ids.last(unread[0]), _UNREADABLE, NO_RULE)
        return [f if f.verdict == "closed" else replace(unknown, sources=f.sources) for f in found]
    return found


def _routed_to_internet(subnet: Subnet, look_up: LookUp) -> AddressSet:
    """Other next hops don't count: replies through them never leave by the public address."""
    if not subnet.route_table_id:
        return NOWHERE
    if (table := RouteTable.wrap(look_up(subnet.route_table_id))) is None:
        return PUBLIC
    prefixes = (route.prefix for route in table.routes if route.next_hop.lower() == "internet")
    return AddressSet.of(prefix for prefix in prefixes if is_range(prefix))


def _past_public_ip(flow: Flow, public_ip: PublicIP | None) -> Flow:
    if flow.verdict != "open":
        return flow
    if public_ip is None:
        return replace(flow, verdict="unknown")
    # A Standard address admits nobody unless an NSG allows them. One without a SKU is Basic.
    if not flow.security_group and public_ip.sku.startswith("Standard"):
        return replace(flow, verdict="closed", rule="(no NSG)")
    return flow


def _forwardings(config: IpConfiguration, port: int, look_up: LookUp) -> Iterator[_Forwarding]:
    if config.public_ip_id:
        yield _Forwarding(config.public_ip_id, port, f"public IP {ids.last(config.public_ip_id)}")
    joined = set(map(str.lower, (*config.nat_rule_ids, *config.pool_ids)))
    for balancer_id in sorted(set(map(ids.top, joined))):
        if balancer := LoadBalancer.wrap(look_up(balancer_id)):
            yield from _through_balancer(balancer, joined, port)
        else:
            yield _Forwarding("", port, f"load balancer {ids.last(balancer_id)}")


def _through_balancer(balancer: LoadBalancer, joined: set[str], port: int) -> Iterator[_Forwarding]:
    """`joined` holds the IDs of the NAT rules and pools that the NIC is in."""
    kinds = {"NAT rule": balancer.nat_rules, "balancing rule": balancer.balancing_rules}
    for noun, rules in kinds.items():
        for rule in rules:
            if (
                (ip_id := balancer.public_ip_id_of(rule))
                and joined & set(map(str.lower, (rule.id, rule.pool_id, *rule.pool_ids)))
                and rule.backend_port in (port, 0)
                and rule.protocol.lower() in ("tcp", "all")
            ):
                via, outer = f"{noun} {rule.name}", rule.frontend_port or port
                if first := rule.first_frontend_port:
                    via, outer = f"{via} (one of {first}-{rule.last_frontend_port})", first
                yield _Forwarding(ip_id, outer, via, rule.floating_ip)
