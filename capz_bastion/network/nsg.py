"""Evaluating one NSG: which sources can reach a port through it, and which rule decides.

A rule that we can't resolve, such as one with an application security group or an unfamiliar
service tag, may or may not match. Where that matters the verdict is "unknown", never "closed".
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from capz_bastion.model.addresses import (
    EVERYWHERE,
    FAMILY,
    NOWHERE,
    PUBLIC,
    AddressSet,
    is_range,
    is_world,
)
from capz_bastion.model.azure import SecurityGroup, SecurityRule

Verdict = Literal["open", "closed", "unknown"]

# What the AzureLoadBalancer service tag covers.
_AZURE_PROBES = AddressSet.of(["168.63.129.16", "fe80::1234:5678:9abc"])
_NOT_PUBLIC = EVERYWHERE - PUBLIC - _AZURE_PROBES


def _default(name: str, priority: int, access: str, source: str, to: str) -> SecurityRule:
    properties = {"priority": priority, "access": access, "direction": "Inbound", "protocol": "*"}
    sides = {"sourceAddressPrefix": source, "destinationAddressPrefix": to}
    return SecurityRule(name=name, properties=properties | sides | {"destinationPortRange": "*"})


_DEFAULT_RULES = (
    _default("AllowVnetInBound", 65000, "Allow", "VirtualNetwork", "VirtualNetwork"),
    _default("AllowAzureLoadBalancerInBound", 65001, "Allow", "AzureLoadBalancer", "*"),
    _default("DenyAllInBound", 65500, "Deny", "*", "*"),
)


@dataclass(frozen=True)
class Flow:
    """What happens to TCP connections from some sources, and the rule that decides it."""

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


def flows(
    nsg: SecurityGroup,
    vnet: AddressSet,
    target: AddressSet,
    port: int,
    routed: AddressSet = NOWHERE,
) -> list[Flow]:
    """The flows from all sources to one target address, in the order of the deciding rules.

    `routed` are the ranges of the subnet's own routes, which Azure may count as VirtualNetwork.
    """
    undecided = next(family for family in FAMILY.values() if target & family)
    # The earlier rules that may match, and whether each allows.
    uncertain: list[tuple[bool, Flow]] = []
    decided: list[Flow] = []
    for rule in [*sorted(nsg.rules, key=lambda rule: rule.priority), *_DEFAULT_RULES]:
        if not undecided:
            break
        if (match := _match(rule, vnet, target, port, routed)) is None:
            continue
        allows, about = rule.allows, (nsg.name, rule.name, rule.priority)
        sources = match.surely & undecided
        undecided -= sources
        for earlier_allows, earlier in uncertain:
            # An earlier rule that may match matters only if it would decide the other way.
            if earlier_allows != allows and (unknown := sources & earlier.sources):
                decided.append(Flow(unknown, "unknown", nsg.name, earlier.rule, earlier.priority))
                sources -= unknown
        if sources:
            decided.append(Flow(sources, "open" if allows else "closed", *about))
        if unknown := match.maybe & undecided:
            uncertain.append((allows, Flow(unknown, "unknown", *about)))
    return sorted(decided, key=lambda flow: flow.priority)


def distinct_targets(
    nsg: SecurityGroup, vnet: AddressSet, ranges: AddressSet
) -> Iterator[AddressSet]:
    """One address from each piece of `ranges` that the NSG's rules can tell apart."""
    pieces = [ranges & family for family in FAMILY.values()]
    for rule in nsg.rules:
        named = _side(rule.destinations, rule.has_destination_groups, vnet).surely
        pieces = [p for piece in pieces for p in (piece & named, piece - named) if p]
    return (piece.first() for piece in pieces if piece)


def first_open_to_world(found: Iterable[Flow], *verdicts: Verdict) -> Flow | None:
    """Among the flows with these verdicts, the one with which the sources add up to the world."""
    admitted = NOWHERE
    for flow in found:
        if flow.verdict in verdicts and is_world(admitted := admitted | flow.sources):
            return flow
    return None


def _match(
    rule: SecurityRule, vnet: AddressSet, target: AddressSet, port: int, routed: AddressSet
) -> _Match | None:
    """The sources that the rule matches, or None if it isn't about this target and port."""
    if not (
        rule.direction.lower() == "inbound"
        and rule.protocol.lower() in ("tcp", "*")
        and covers(rule.destination_ports, port)
    ):
        return None
    source = _side(rule.sources, rule.has_source_groups, vnet, routed)
    destination = _side(rule.destinations, rule.has_destination_groups, vnet)
    any_source_port = set(rule.source_ports or ["*"]) & {"*", "0-65535", "1-65535"}
    if target <= destination.surely and any_source_port:
        return source
    if target <= destination.surely | destination.maybe:
        return _Match(maybe=source.surely | source.maybe)
    return None


def _side(
    prefixes: list[str], has_groups: bool, vnet: AddressSet, routed: AddressSet = NOWHERE
) -> _Match:
    ranges, surely = [], NOWHERE
    # The members of an application security group are NICs, so they lie in the vnet.
    maybe = vnet if has_groups else NOWHERE
    for prefix in prefixes:
        match prefix.strip().lower():
            case "*" | "any":
                surely = EVERYWHERE
            case "internet":
                surely |= PUBLIC - vnet
            case "virtualnetwork":
                # A VPN or ExpressRoute gateway adds private ranges that we can't see.
                surely, maybe = surely | vnet, maybe | _NOT_PUBLIC | routed
            case "azureloadbalancer":
                surely |= _AZURE_PROBES
            case "gatewaymanager":
                pass  # Azure's own control plane, where no customer's traffic comes from.
            case text if is_range(text):
                ranges.append(text)
            case _:
                maybe = EVERYWHERE
    return _Match(surely | AddressSet.of(ranges), maybe)
