"""Who can reach a port on a machine: by which public address, and through which NSGs.

`look_up` gives an Azure resource by its ID, or None. What it can't give is "unknown".
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from capz_bastion.api.base import Json, dig
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY, PUBLIC, AddressSet
from capz_bastion.model.azure import child, children, link, reach_of
from capz_bastion.network.nsg import NOWHERE, Flow, first_open_to_world, flows, has, is_range

LookUp = Callable[[str], Json | None]

# In a flow, for what is decided by no rule.
NO_RULE = 0
_UNREADABLE = "(unreadable)"


@dataclass(frozen=True)
class _Way:
    # Its ID, or empty if that is unknown.
    public_ip: str
    port: int
    via: str
    # Packets then keep the public address as their destination, and NSGs see that one.
    floating: bool = False


@dataclass(frozen=True)
class Frontend:
    """A public address and port that lead to a machine's port."""

    # Empty if it can't be read.
    address: str
    port: int
    via: str
    private_address: str
    # The fate of every public source.
    flows: tuple[Flow, ...]

    @property
    def opener(self) -> Flow | None:
        """The rule that opens it to the world, if one does."""
        return first_open_to_world(self.flows, "open")

    @property
    def doubt(self) -> Flow | None:
        """The rule that may open it to the world, if it isn't known to be open."""
        return None if self.opener else first_open_to_world(self.flows, "open", "unknown")

    @property
    def admitted(self) -> list[Flow]:
        return [flow for flow in self.flows if flow.verdict != "closed"]


def flows_through(
    groups: Sequence[Json],
    vnet: AddressSet,
    target: AddressSet,
    port: int,
    routed: AddressSet = NOWHERE,
) -> list[Flow]:
    """Every source's fate in the subnet's NSG and then the NIC's. Without either, all pass."""
    family = next(family for family in FAMILY.values() if target & family)
    fates = [Flow(family, "open", "", "", NO_RULE)]
    for nsg in groups:
        here = flows(nsg, vnet, target, port, routed)
        fates = [after for before in fates for after in _then(before, here)]
    return fates


def _then(before: Flow, here: list[Flow]) -> Iterator[Flow]:
    if before.verdict == "closed":
        yield before
        return
    for flow in here:
        if sources := before.sources & flow.sources:
            # A deny settles it. Short of that, an earlier doubt remains.
            unsure = before.verdict == "unknown" and flow.verdict != "closed"
            yield replace(before if unsure else flow, sources=sources)


def flows_at(
    nic: Json,
    config: Json,
    port: int,
    look_up: LookUp,
    *,
    addressed_to: str | None = None,
    from_internet: bool = False,
) -> list[Flow]:
    """Every source's fate at one IP configuration of a NIC, if its packets get that far."""
    subnet_id = link(config, "subnet")
    vnet = look_up(ids.top(subnet_id)) if subnet_id else None
    subnet = child(vnet, "subnets", ids.last(subnet_id))
    private = dig(config, "properties", "privateIPAddress") or ""
    target = private if addressed_to is None else addressed_to
    if not (subnet and target):
        # Without these no rule can be matched, not even a deny.
        is_v6 = ":" in private or has(config, "privateIPAddressVersion", "ipv6")
        missing = nic.get("name", "") if subnet else ids.last(subnet_id)
        return [Flow(FAMILY[6 if is_v6 else 4], "unknown", missing, _UNREADABLE, NO_RULE)]
    linked = [found for holder in (subnet, nic) if (found := link(holder, "networkSecurityGroup"))]
    groups = {nsg_id: look_up(nsg_id) for nsg_id in linked}
    readable = list(filter(None, groups.values()))
    routed = _routed_to_internet(subnet, look_up) if from_internet else NOWHERE
    fates = flows_through(readable, reach_of(vnet), AddressSet.of([target]), port, routed)
    if unread := [nsg_id for nsg_id, nsg in groups.items() if nsg is None]:
        doubt = Flow(AddressSet(), "unknown", ids.last(unread[0]), _UNREADABLE, NO_RULE)
        return [f if f.verdict == "closed" else replace(doubt, sources=f.sources) for f in fates]
    return fates


def _routed_to_internet(subnet: Json, look_up: LookUp) -> AddressSet:
    """Other next hops don't count: answers through them never leave by the public address."""
    if not (table_id := link(subnet, "routeTable")):
        return NOWHERE
    if (table := look_up(table_id)) is None:
        return PUBLIC
    routes = (route for route in children(table, "routes") if has(route, "nextHopType", "internet"))
    prefixes = (dig(route, "properties", "addressPrefix") or "" for route in routes)
    return AddressSet.of(prefix for prefix in prefixes if is_range(prefix))


def frontends(nic: Json, port: int, look_up: LookUp) -> list[Frontend]:
    """Each way from the internet to a NIC's port. With none, only the private network gets in."""
    found = []
    for config in children(nic, "ipConfigurations"):
        private = dig(config, "properties", "privateIPAddress") or ""
        for way in _ways(config, port, look_up):
            public_ip = look_up(way.public_ip) if way.public_ip else None
            address = dig(public_ip, "properties", "ipAddress") or ""
            target = address if way.floating else None
            fates = flows_at(nic, config, port, look_up, addressed_to=target, from_internet=True)
            outside = PUBLIC - reach_of(look_up(ids.top(link(config, "subnet"))))
            arriving = (replace(f, sources=s) for f in fates if (s := f.sources & outside))
            judged = tuple(_from_outside(flow, public_ip) for flow in arriving)
            found.append(Frontend(address, way.port, way.via, private, judged))
    return found


def _from_outside(flow: Flow, public_ip: Json | None) -> Flow:
    if flow.verdict != "open":
        return flow
    if public_ip is None:
        return replace(flow, verdict="unknown")
    # A Standard address lets nobody in until an NSG says so. One without a SKU is Basic.
    if not flow.security_group and str(dig(public_ip, "sku", "name")).startswith("Standard"):
        return replace(flow, verdict="closed", rule="(no NSG)")
    return flow


def _ways(config: Json, port: int, look_up: LookUp) -> Iterator[_Way]:
    if ip_id := link(config, "publicIPAddress"):
        yield _Way(ip_id, port, f"public IP {ids.last(ip_id)}")
    fields = "loadBalancerInboundNatRules", "loadBalancerBackendAddressPools"
    joined = {ref["id"].lower() for field in fields for ref in children(config, field)}
    for balancer_id in sorted(set(map(ids.top, joined))):
        if balancer := look_up(balancer_id):
            yield from _forwarded(balancer, joined, port)
        else:
            yield _Way("", port, f"load balancer {ids.last(balancer_id)}")


def _forwarded(balancer: Json, joined: set[str], port: int) -> Iterator[_Way]:
    """`joined` holds the IDs of the NAT rules and pools that the NIC is in."""
    for kind, noun in (("inboundNatRules", "NAT rule"), ("loadBalancingRules", "balancing rule")):
        for rule in children(balancer, kind):
            said = rule["properties"]
            backends = [rule["id"], link(rule, "backendAddressPool")]
            backends += [pool["id"] for pool in children(rule, "backendAddressPools")]
            name = ids.last(link(rule, "frontendIPConfiguration"))
            ip_id = link(child(balancer, "frontendIPConfigurations", name), "publicIPAddress")
            if (
                ip_id
                and joined & {backend.lower() for backend in backends}
                # Port 0 stands for every port.
                and said.get("backendPort") in (port, 0)
                and has(rule, "protocol", "tcp", "all")
            ):
                via, outer = f"{noun} {rule['name']}", said.get("frontendPort") or port
                if first := said.get("frontendPortRangeStart"):
                    via, outer = f"{via} (one of {first}-{said.get('frontendPortRangeEnd')})", first
                yield _Way(ip_id, outer, via, floating=bool(said.get("enableFloatingIP")))
