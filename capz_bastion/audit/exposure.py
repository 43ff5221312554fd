"""From the evaluator's flows to a machine's doors. Pure."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from capz_bastion.api.raw import Json, dig
from capz_bastion.audit.machines import Machine
from capz_bastion.audit.report import Door, Exposure, Ruling
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY, PUBLIC, AddressSet, is_world
from capz_bastion.model.azure import IpConfiguration, NetworkInterface
from capz_bastion.model.untyped import children, link, reach_of
from capz_bastion.network.nsg import Flow
from capz_bastion.network.reachability import Frontend, LookUp, flows_at, frontends

PORTS = (22, 3389)
PRIVATE_NETWORK = "private network"

_PRIVATE = AddressSet.of(
    ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"]
)


def doors_of(machine: Machine, look_up: LookUp) -> Iterator[Door]:
    for port in PORTS:
        if not machine.nics:
            yield Door(machine.name, port, "unknown", "NICs that can't be read")
        for nic in machine.nics:
            for entrance in frontends(NetworkInterface(nic), port, look_up):
                yield _public(machine.name, port, entrance)
            for config in children(nic, "ipConfigurations"):
                yield _private(machine.name, port, nic, config, look_up)


def _public(machine: str, port: int, entrance: Frontend) -> Door:
    exposure: Exposure = "restricted" if entrance.exposure.admitted else "closed"
    if entrance.exposure.opened_by or entrance.exposure.maybe_opened_by:
        exposure = "world" if entrance.exposure.opened_by else "unknown"
    rules = _rulings(entrance.exposure.admitted or entrance.flows)
    return Door(machine, port, exposure, entrance.via, entrance.address, entrance.port, rules)


def _private(machine: str, port: int, nic: Json, config: Json, look_up: LookUp) -> Door:
    vnet = reach_of(look_up(ids.top(link(config, "subnet"))))
    fates = flows_at(NetworkInterface(nic), IpConfiguration(config), port, look_up)
    inside = [replace(f, sources=s) for f in fates if (s := f.sources & (_PRIVATE | vnet))]
    admitted = [flow for flow in inside if flow.verdict != "closed"]
    # VirtualNetwork may always hold more, behind a gateway. Saying so on every row tells nothing.
    sure = {(flow.security_group, flow.rule) for flow in admitted if flow.verdict == "open"}
    telling = [
        flow
        for flow in admitted
        if flow.verdict == "open"
        or flow.sources & vnet
        or (flow.security_group, flow.rule) not in sure
    ]
    address = dig(config, "properties", "privateIPAddress") or ""
    exposure: Exposure = "private" if admitted else "closed"
    return Door(
        machine, port, exposure, PRIVATE_NETWORK, address, port, _rulings(telling or inside)
    )


def _rulings(flows: Iterable[Flow]) -> tuple[Ruling, ...]:
    """One for each rule, although two NSGs in a row may have cut its sources into pieces."""
    merged: dict[Flow, AddressSet] = {}
    for flow in flows:
        rule = replace(flow, sources=AddressSet())
        merged[rule] = merged.get(rule, AddressSet()) | flow.sources
    return tuple(
        Ruling(rule.verdict, _words(sources), rule.security_group, rule.rule, rule.priority)
        for rule, sources in merged.items()
    )


def _words(sources: AddressSet) -> tuple[str, ...]:
    """Ranges, unless it would take dozens to say "everyone"."""
    if is_world(sources):
        everyone = any(PUBLIC & family <= sources for family in FAMILY.values())
        return ("Internet" if everyone else "much of the Internet",)
    if any(_PRIVATE & family <= sources for family in FAMILY.values()):
        return ("any private address", *(sources - _PRIVATE).cidrs())
    return tuple(sources.cidrs())
