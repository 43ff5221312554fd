"""Who can reach a port through an NSG, and which rule decides.

A rule that we can't resolve, such as one with an application security group or an unfamiliar
service tag, may or may not match. Where that matters the verdict is "unknown", never "closed".
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from capz_bastion.api.base import Json, dig
from capz_bastion.model.addresses import EVERYWHERE, FAMILY, PUBLIC, AddressSet, is_world
from capz_bastion.model.azure import children, values

Verdict = Literal["open", "closed", "unknown"]

NOWHERE = AddressSet()
_AZURE_PROBES = AddressSet.of(["168.63.129.16", "fe80::1234:5678:9abc"])
_PRIVATE = EVERYWHERE - PUBLIC - _AZURE_PROBES


def _default(name: str, priority: int, access: str, source: str, destination: str) -> Json:
    properties = {"priority": priority, "access": access, "direction": "Inbound", "protocol": "*"}
    ends = {"sourceAddressPrefix": source, "destinationAddressPrefix": destination}
    return {"name": name, "properties": properties | ends | {"destinationPortRange": "*"}}


_DEFAULT_RULES = (
    _default("AllowVnetInBound", 65000, "Allow", "VirtualNetwork", "VirtualNetwork"),
    _default("AllowAzureLoadBalancerInBound", 65001, "Allow", "AzureLoadBalancer", "*"),
    _default("DenyAllInBound", 65500, "Deny", "*", "*"),
)


@dataclass(frozen=True)
class Flow:
    """What happens to TCP connections from some sources."""

    sources: AddressSet
    verdict: Verdict
    security_group: str
    rule: str
    priority: int

    def __str__(self) -> str:
        return f"rule {self.rule} (priority {self.priority}) of {self.security_group}"


@dataclass(frozen=True)
class _Match:
    surely: AddressSet = NOWHERE
    maybe: AddressSet = NOWHERE


def covers(ports: Iterable[str], port: int) -> bool:
    for item in ports:
        low, _, high = item.strip().partition("-")
        if low == "*" or int(low) <= port <= int(high or low):
            return True
    return False


def is_range(prefix: str) -> bool:
    """Anything else is a service tag, or a spelling that we can't read."""
    try:
        return bool(AddressSet.of([prefix]))
    except ValueError:
        return False


def priority_of(rule: Json) -> int:
    return int(rule["properties"]["priority"])


def has(rule: Json, field: str, *wanted: str) -> bool:
    return str(dig(rule, "properties", field)).lower() in wanted


def flows(
    nsg: Json, vnet: AddressSet, target: AddressSet, port: int, routed: AddressSet = NOWHERE
) -> list[Flow]:
    """The fate of every source at one target address, in the order of the deciding rules.

    `routed` are ranges of the subnet's own routes, which Azure may count as VirtualNetwork.
    """
    undecided = next(family for family in FAMILY.values() if target & family)
    doubts: list[tuple[bool, Flow]] = []
    decided: list[Flow] = []
    for rule in [*sorted(children(nsg, "securityRules"), key=priority_of), *_DEFAULT_RULES]:
        if not undecided:
            break
        match, allows = _match(rule, vnet, target, port, routed), has(rule, "access", "allow")
        about = nsg.get("name", ""), rule["name"], priority_of(rule)
        sources = match.surely & undecided
        undecided -= sources
        for doubt_allows, doubt in doubts:
            # An earlier rule that may match matters only if it would decide the other way.
            if doubt_allows != allows and (unsure := sources & doubt.sources):
                decided.append(Flow(unsure, "unknown", about[0], doubt.rule, doubt.priority))
                sources -= unsure
        if sources:
            decided.append(Flow(sources, "open" if allows else "closed", *about))
        if unsure := match.maybe & undecided:
            doubts.append((allows, Flow(unsure, "unknown", *about)))
    return sorted(decided, key=lambda flow: flow.priority)


def distinct_targets(nsg: Json, vnet: AddressSet, ranges: AddressSet) -> Iterator[AddressSet]:
    """One address from each piece of `ranges` that the NSG's rules can tell apart."""
    pieces = [ranges & family for family in FAMILY.values()]
    for rule in children(nsg, "securityRules"):
        named = _side(rule, "destination", vnet).surely
        pieces = [p for piece in pieces for p in (piece & named, piece - named) if p]
    return (piece.first() for piece in pieces if piece)


def first_open_to_world(found: Iterable[Flow], *verdicts: Verdict) -> Flow | None:
    """The flow with which the public sources of these verdicts come to amount to the world."""
    admitted = NOWHERE
    for flow in found:
        if flow.verdict in verdicts and is_world(admitted := admitted | flow.sources):
            return flow
    return None


def _match(
    rule: Json, vnet: AddressSet, target: AddressSet, port: int, routed: AddressSet
) -> _Match:
    if not (
        has(rule, "direction", "inbound")
        and has(rule, "protocol", "tcp", "*")
        and covers(values(rule, "destinationPortRange", "destinationPortRanges"), port)
    ):
        return _Match()
    source, destination = _side(rule, "source", vnet, routed), _side(rule, "destination", vnet)
    source_ports = set(values(rule, "sourcePortRange", "sourcePortRanges") or ["*"])
    if target <= destination.surely and source_ports & {"*", "0-65535", "1-65535"}:
        return source
    if target <= destination.surely | destination.maybe:
        return _Match(maybe=source.surely | source.maybe)
    return _Match()


def _side(rule: Json, side: str, vnet: AddressSet, routed: AddressSet = NOWHERE) -> _Match:
    ranges, surely = [], NOWHERE
    # The members of an application security group are NICs, so they lie in the vnet.
    maybe = vnet if children(rule, f"{side}ApplicationSecurityGroups") else NOWHERE
    for prefix in values(rule, f"{side}AddressPrefix", f"{side}AddressPrefixes"):
        match prefix.strip().lower():
            case "*" | "any":
                surely = EVERYWHERE
            case "internet":
                surely |= PUBLIC - vnet
            case "virtualnetwork":
                # A VPN or ExpressRoute gateway adds private ranges that we can't see.
                surely, maybe = surely | vnet, maybe | _PRIVATE | routed
            case "azureloadbalancer":
                surely |= _AZURE_PROBES
            case "gatewaymanager":
                pass  # Azure's own control plane, where no customer's traffic comes from.
            case text if is_range(text):
                ranges.append(text)
            case _:
                maybe = EVERYWHERE
    return _Match(surely | AddressSet.of(ranges), maybe)
