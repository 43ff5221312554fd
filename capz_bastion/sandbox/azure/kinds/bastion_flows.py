"""The eight flows that an NSG on AzureBastionSubnet must allow.

Which of them Azure checks is undocumented, so this takes the strictest reading: all of them, by
the NSG's own rules, with no help from the default ones.
"""

from dataclasses import dataclass, replace
from itertools import product

from .. import cidrs
from ..store import Resource
from ..wire import ArmError
from .rules import Endpoint, Rule, rules_of

_HOST = "*"  # the end of a flow that is the bastion's own subnet
_PRIVATE = [cidrs.parse(text) for text in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]


@dataclass(frozen=True)
class _Flow:
    direction: str
    source: Endpoint
    destination: Endpoint
    ports: tuple[int, ...]
    protocols: tuple[str, ...] = ("Tcp", "Udp")


_USERS = _Flow("Inbound", "internet", _HOST, (443,), ("Tcp",))
_FLOWS = (
    _USERS,
    _Flow("Inbound", "gatewaymanager", _HOST, (443,), ("Tcp",)),
    _Flow("Inbound", "azureloadbalancer", _HOST, (443,), ("Tcp",)),
    _Flow("Inbound", "virtualnetwork", "virtualnetwork", (8080, 5701)),
    _Flow("Outbound", _HOST, "virtualnetwork", (22, 3389)),
    _Flow("Outbound", _HOST, "azurecloud", (443,), ("Tcp",)),
    _Flow("Outbound", "virtualnetwork", "virtualnetwork", (8080, 5701)),
    _Flow("Outbound", _HOST, "internet", (80,)),
)


def check_bastion_flows(group: Resource, subnet: list[cidrs.Network]) -> None:
    rules = rules_of(group)
    for flow in _FLOWS:
        variants = [flow]
        if flow is _USERS:  # allowing only some public ranges is enough
            variants += [replace(flow, source=source) for source in _public_sources(rules)]
        if not any(_allowed(variant, rules, subnet) for variant in variants):
            raise ArmError(
                "NetworkSecurityGroupNotCompliantForAzureBastionSubnet",
                f"{group.id} must allow {flow.direction} traffic from {flow.source} to "
                f"{flow.destination} on {', '.join(map(str, flow.ports))}.",
            )


def _public_sources(rules: list[Rule]) -> list[cidrs.Network]:
    return [
        source
        for rule in rules
        for source in rule.sources
        if not isinstance(source, str) and not any(cidrs.contains(p, source) for p in _PRIVATE)
    ]


def _allowed(flow: _Flow, rules: list[Rule], subnet: list[cidrs.Network]) -> bool:
    relevant = [
        rule
        for rule in rules
        if rule.direction == flow.direction
        and any(_covers(source, flow.source, subnet) for source in rule.sources)
        and any(_covers(target, flow.destination, subnet) for target in rule.destinations)
        and (rule.access == "Deny" or range(65536) in rule.source_ports)
    ]
    for port, protocol in product(flow.ports, flow.protocols):
        verdicts = (
            rule.access
            for rule in relevant
            if rule.protocol in ("*", protocol) and any(port in ports for ports in rule.ports)
        )
        if next(verdicts, "Deny") == "Deny":
            return False
    return True


def _covers(given: Endpoint, wanted: Endpoint, subnet: list[cidrs.Network]) -> bool:
    if given in ("*", wanted, cidrs.parse("0.0.0.0/0")):
        return True
    if given == "virtualnetwork":
        return wanted == _HOST
    if given == "internet":
        return wanted == "azurecloud" or not isinstance(wanted, str)
    if isinstance(given, str):
        return False
    if isinstance(wanted, str):
        return wanted == _HOST and any(cidrs.contains(given, prefix) for prefix in subnet)
    return cidrs.contains(given, wanted)
