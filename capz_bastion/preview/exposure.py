"""What a plan does to exposure: whom the NSGs let in to each way in, before and after."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from capz_bastion.api.inventory import Component, InventoryEntry
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY, PUBLIC, AddressSet, is_range, is_world
from capz_bastion.model.azure import SecurityGroup
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.untyped import (
    child,
    children,
    link,
    occupants_of,
    ranges_of,
    reach_of,
    values,
)
from capz_bastion.network.exposure import flows_through
from capz_bastion.network.nsg import Flow, Verdict, distinct_targets, first_open_to_world
from capz_bastion.planner.strategies.azure_bastion import SUBNET
from capz_bastion.preview.projection import State

Target = Literal["controlPlane", "jumpVMs", "machine", "azureBastion"]

INTERNET, VNET, PRIVATE = "the internet", "the vnet", "other private networks"
_PRIVATE = AddressSet.of(["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"])
# Azure's own probes, which are nobody's way in.
_PROBES = AddressSet.of(["168.63.129.16", "fe80::/10"])


@dataclass(frozen=True)
class Admission:
    """Sources that get in, or may. No rule is named where there is no NSG."""

    sources: tuple[str, ...]
    verdict: Verdict
    rule: str


@dataclass(frozen=True)
class Access:
    world: Verdict
    admitted: tuple[Admission, ...]


@dataclass(frozen=True)
class PortExposure:
    """A port on some hosts. Its access is None while they don't exist."""

    target: Target
    port: int
    before: Access | None
    after: Access | None


def doors(
    cluster: AzureClusterInfo, claims: Sequence[InventoryEntry], before: State, after: State
) -> list[PortExposure]:
    """`claims` are those of the record and of the plan together."""
    sides = _Side(cluster, before), _Side(cluster, after)

    def groups(*parts: Component) -> list[str]:
        held = (c.id for c in claims if c.holds == "rules" and c.component in parts)
        return list({nsg_id.lower(): nsg_id for nsg_id in held}.values())

    found = [_host(*sides, groups(Component.CAPZ_HOST))]
    for nsg_id in groups(Component.JUMP_VM):
        guarded = (
            side.behind([nsg_id], side.guarded(Component.JUMP_VM, [nsg_id])) for side in sides
        )
        found.append(PortExposure("jumpVMs", 22, *guarded))
    if nsg_ids := groups(Component.MACHINE_REF):
        # The user's machine is there before our rules and after them.
        address = sides[0].guarded(Component.MACHINE_REF, nsg_ids) | sides[1].guarded(
            Component.MACHINE_REF, nsg_ids
        )
        found.append(
            PortExposure("machine", 22, *(side.behind(nsg_ids, address) for side in sides))
        )
    if subnet := cluster.control_plane_subnet:
        found.append(
            PortExposure("controlPlane", 22, *(side.subnet(subnet.name, 22) for side in sides))
        )
    return [door for door in found if door.before or door.after]


class _Side:
    def __init__(self, cluster: AzureClusterInfo, state: State) -> None:
        self.cluster, self.state, self.vnet = cluster, state, state.azure(cluster.vnet_id)

    def guarded(self, part: Component, nsg_ids: list[str]) -> AddressSet:
        """The addresses that a part's rules are for."""
        prefix, guarded = self.state.owner.rule_name(part), AddressSet()
        for nsg_id in nsg_ids:
            rules = children(self.state.azure(nsg_id), "securityRules")
            for rule in (rule for rule in rules if rule["name"].lower().startswith(prefix)):
                named = values(rule, "destinationAddressPrefix", "destinationAddressPrefixes")
                ranges = [text for text in named if is_range(text)]
                guarded |= AddressSet.of(ranges) or self._served_by(nsg_id)
        return guarded

    def _served_by(self, nsg_id: str) -> AddressSet:
        served = AddressSet()
        for subnet in children(self.vnet, "subnets"):
            if ids.same(link(subnet, "networkSecurityGroup"), nsg_id):
                served |= ranges_of(subnet)
        return served

    def subnet(self, name: str, port: int, otherwise: Sequence[str] = ()) -> Access | None:
        subnet = child(self.vnet, "subnets", name)
        linked = link(subnet, "networkSecurityGroup")
        return self.behind([linked] if linked else otherwise, ranges_of(subnet), port)

    def behind(self, nsg_ids: Sequence[str], ranges: AddressSet, port: int = 22) -> Access | None:
        if not ranges:
            return None
        vnet, groups = (
            reach_of(self.vnet),
            [SecurityGroup(self.state.azure(i) or {}) for i in nsg_ids],
        )
        rules = [rule for nsg in groups for rule in children(nsg, "securityRules")]
        together = SecurityGroup(properties={"securityRules": rules})
        fates = [
            flows_through(groups, vnet, to, port) for to in distinct_targets(together, vnet, ranges)
        ]
        world: Verdict = "closed"
        if any(first_open_to_world(found, "open", "unknown") for found in fates):
            world = (
                "open" if any(first_open_to_world(found, "open") for found in fates) else "unknown"
            )
        return Access(world, tuple(_admissions((f for found in fates for f in found), vnet)))


def _host(before: _Side, after: _Side, named_by_capz: list[str]) -> PortExposure:
    """The subnet alone is no way in: a host has to stand in it."""
    stands = bool(occupants_of(child(before.vnet, "subnets", SUBNET)))
    actions = {step.verb for step in after.state.steps if step.kind == "BastionHost"}
    will_stand = "create" in actions or (stands and "delete" not in actions)
    return PortExposure(
        "azureBastion",
        443,
        before.subnet(SUBNET, 443) if stands else None,
        after.subnet(SUBNET, 443, named_by_capz)
        if will_stand or after.cluster.has_capz_bastion
        else None,
    )


def _admissions(found: Iterable[Flow], vnet: AddressSet) -> Iterator[Admission]:
    by_rule: dict[tuple[Verdict, str], AddressSet] = {}
    for flow in sorted(found, key=lambda flow: flow.priority):
        # The VirtualNetwork tag may also cover a gateway's ranges. That is true everywhere.
        sources = flow.sources if flow.verdict == "open" else flow.sources & (PUBLIC | vnet)
        if flow.verdict != "closed" and (sources := sources - _PROBES):
            key = flow.verdict, flow.rule
            by_rule[key] = by_rule.get(key, AddressSet()) | sources
    for (verdict, rule), sources in by_rule.items():
        yield Admission(_in_words(sources, vnet), verdict, rule)


def _in_words(sources: AddressSet, vnet: AddressSet) -> tuple[str, ...]:
    inside, public, private = sources & vnet, (sources - vnet) & PUBLIC, sources - vnet - PUBLIC
    words = [INTERNET] if is_world(public) else public.cidrs()
    wide = any((_PRIVATE & family) - vnet <= private for family in FAMILY.values())
    whole = inside and any(AddressSet.of([block]) <= inside for block in vnet.networks())
    words += [VNET] if whole else inside.cidrs()
    return (*words, *([PRIVATE] if wide and private else private.cidrs()))
