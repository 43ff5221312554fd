"""Which sources the NSGs admit to the bastion and the control plane, before and after a plan."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from capz_bastion.api.inventory import Component, InventoryEntry
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY, PRIVATE, PUBLIC, AddressSet, is_range, is_world
from capz_bastion.model.azure import SecurityGroup, Subnet, VirtualNetwork, named
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.network.exposure import NO_RULE, Exposure, merged_by_rule
from capz_bastion.network.nsg import Verdict
from capz_bastion.planner.strategies.azure_bastion import SUBNET
from capz_bastion.preview.projection import Projection

TargetKind = Literal["controlPlane", "jumpVMs", "machine", "azureBastion"]
TARGET_NAMES: dict[TargetKind, str] = {
    "controlPlane": "control plane",
    "jumpVMs": "jump VMs",
    "machine": "your machine",
    "azureBastion": "Azure Bastion",
}

INTERNET, VNET, OTHER_PRIVATE = "the internet", "the vnet", "other private networks"
# A rule that is meant for all private networks rarely lists the carrier-grade NAT range.
_USUAL_PRIVATE = PRIVATE - AddressSet.of(["100.64.0.0/10"])
# Azure's health probes. No user connects from these addresses, so they aren't shown.
_PROBES = AddressSet.of(["168.63.129.16", "fe80::/10"])


@dataclass(frozen=True)
class AdmittedSources:
    """The sources that one rule admits, or may admit. `rule` is "" if there is no NSG."""

    sources: tuple[str, ...]
    verdict: Verdict
    rule: str


@dataclass(frozen=True)
class PortAccess:
    to_world: Verdict
    admitted: tuple[AdmittedSources, ...]


@dataclass(frozen=True)
class PortExposure:
    """A port on some hosts. `before` or `after` is None if the hosts don't exist then."""

    target: TargetKind
    port: int
    before: PortAccess | None
    after: PortAccess | None


def port_exposures(
    cluster: AzureClusterInfo,
    entries: list[InventoryEntry],
    before: Projection,
    after: Projection,
    *,
    unknown_nsgs: Collection[str] = (),
) -> list[PortExposure]:
    """`entries` are those of the inventory and of the plan together.

    `unknown_nsgs` has the IDs, in lower case, of the NSGs whose rules can't be seen.
    """
    old, new = networks = [_Network(cluster, state, unknown_nsgs) for state in (before, after)]

    def nsg_ids_of(component: Component) -> list[str]:
        listed = (e.id for e in entries if e.ownership == "rules" and e.component == component)
        return list({nsg_id.lower(): nsg_id for nsg_id in listed}.values())

    found = [_azure_bastion(old, new, nsg_ids_of(Component.CAPZ_HOST))]
    for nsg_id in nsg_ids_of(Component.JUMP_VM):
        access = (n.behind([nsg_id], n.destinations(Component.JUMP_VM, [nsg_id])) for n in networks)
        found.append(PortExposure("jumpVMs", 22, *access))
    if nsg_ids := nsg_ids_of(Component.MACHINE_REF):
        # The user's machine exists with or without our rules, so take its address from either.
        was, will_be = (n.destinations(Component.MACHINE_REF, nsg_ids) for n in networks)
        access = (n.behind(nsg_ids, was | will_be) for n in networks)
        found.append(PortExposure("machine", 22, *access))
    if cluster.has_control_plane_hosts and (subnet := cluster.control_plane_subnet):
        access = (n.to_subnet(subnet.name, 22) for n in networks)
        found.append(PortExposure("controlPlane", 22, *access))
    return [port for port in found if port.before or port.after]


class _Network:
    """The cluster's vnet and NSGs, either before or after the plan."""

    def __init__(
        self, cluster: AzureClusterInfo, state: Projection, unknown_nsgs: Collection[str]
    ) -> None:
        self.cluster, self.state, self._unknown = cluster, state, unknown_nsgs
        self.vnet = VirtualNetwork(state.azure(cluster.vnet_id) or {})

    def destinations(self, component: Component, nsg_ids: list[str]) -> AddressSet:
        """The addresses that a component's rules apply to. `*` means all of the NSG's subnets."""
        prefix, cidrs = self.state.owner.rule_name(component), list[str]()
        for nsg_id in nsg_ids:
            subnets = (s for s in self.vnet.subnets if ids.same(s.security_group_id, nsg_id))
            everything = [cidr for subnet in subnets for cidr in subnet.prefixes]
            for rule in self._nsg(nsg_id).rules:
                if rule.name.lower().startswith(prefix):
                    cidrs += list(filter(is_range, rule.destinations)) or everything
        return AddressSet.of(cidrs)

    def to_subnet(self, name: str, port: int, fallback: Sequence[str] = ()) -> PortAccess | None:
        """`fallback` has the IDs of the NSGs to use if the subnet has none."""
        subnet = named(self.vnet.subnets, name) or Subnet()
        nsg_ids = [subnet.security_group_id] if subnet.security_group_id else fallback
        return self.behind(nsg_ids, subnet.ranges, port)

    def behind(self, nsgs: Sequence[str], hosts: AddressSet, port: int = 22) -> PortAccess | None:
        if not hosts:
            return None
        # In a network that we can't see, a subnet may also have an NSG that no file names.
        if self._unknown and (not nsgs or any(nsg.lower() in self._unknown for nsg in nsgs)):
            return PortAccess("unknown", ())
        vnet = self.vnet.ranges_with_peers
        exposure = Exposure.behind(list(map(self._nsg, nsgs)), vnet, hosts, port)
        return PortAccess(exposure.to_world, tuple(_admitted(exposure, vnet)))

    def _nsg(self, nsg_id: str) -> SecurityGroup:
        return SecurityGroup(self.state.azure(nsg_id) or {})


def _azure_bastion(old: _Network, new: _Network, capz_nsg_ids: list[str]) -> PortExposure:
    """An AzureBastionSubnet exposes nothing unless there is a host in it."""
    exists = bool((named(old.vnet.subnets, SUBNET) or Subnet()).occupant_ids)
    verbs = {step.verb for step in new.state.steps if step.kind == "BastionHost"}
    will_exist = "create" in verbs or (exists and "delete" not in verbs)
    before = old.to_subnet(SUBNET, 443) if exists else None
    has_host = will_exist or new.cluster.has_capz_bastion
    after = new.to_subnet(SUBNET, 443, capz_nsg_ids) if has_host else None
    return PortExposure("azureBastion", 443, before, after)


def _admitted(exposure: Exposure, vnet: AddressSet) -> Iterator[AdmittedSources]:
    shown = []
    for flow in sorted(exposure.admitted, key=lambda flow: flow.priority):
        # The VirtualNetwork tag may always cover a gateway's ranges too, so don't list those.
        sources = flow.sources if flow.verdict == "open" else flow.sources & (PUBLIC | vnet)
        if sources := sources - _PROBES:
            # Only a rule's name is shown, so rules of one name in two NSGs count as one.
            shown.append(replace(flow, sources=sources, security_group="", priority=NO_RULE))
    for flow in merged_by_rule(shown):
        yield AdmittedSources(_in_words(flow.sources, vnet), flow.verdict, flow.rule)


def _in_words(sources: AddressSet, vnet: AddressSet) -> tuple[str, ...]:
    inside, public, private = sources & vnet, (sources - vnet) & PUBLIC, sources - vnet - PUBLIC
    words = [INTERNET] if is_world(public) else public.cidrs()
    all_private = any((_USUAL_PRIVATE & family) - vnet <= private for family in FAMILY.values())
    whole_range = inside and any(AddressSet.of([block]) <= inside for block in vnet.networks())
    words += [VNET] if whole_range else inside.cidrs()
    return (*words, *([OTHER_PRIVATE] if all_private and private else private.cidrs()))
