"""A network that CAPZ doesn't build, and that the files therefore don't describe.

The planner needs ranges and NSGs all the same. It gets placeholders that collide with nothing
that is written, and whatever rests on one is blanked out of the result.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import ip_network
from typing import Any, Self

from capz_bastion.api import marks
from capz_bastion.api.raw import merged
from capz_bastion.api.spec import BastionConfig
from capz_bastion.api.status import ConditionType
from capz_bastion.errors import Finding
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet, free_block, is_range
from capz_bastion.model.capi import AzureCluster, CapzSubnet
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.plan import ConditionResult, Plan, Step
from capz_bastion.planner.strategies.azure_bastion import CAPZ_DEFAULT_RANGE
from capz_bastion.preview.clusters import plan_live_fix
from capz_bastion.preview.forecast import Forecast
from capz_bastion.preview.views import WrittenAzureCluster
from capz_bastion.reasons import Reason

_SPARE = {
    4: (AddressSet.of(["10.0.0.0/8", "100.64.0.0/10"]), 14),
    6: (AddressSet.of(["fd00::/8"]), 48),
}
_ABOUT_RANGES = (
    Reason.SUBNET_TOO_SMALL,
    Reason.SUBNET_OVERLAP,
    Reason.SUBNET_OUTSIDE_VNET,
    Reason.INVALID_CIDR,
)


@dataclass(frozen=True)
class UnknownNetwork:
    notice: Finding
    # With a range and an NSG for each subnet, as CAPZ would have found them.
    azure_cluster: AzureCluster
    # All placeholder ranges, and the words for those that stand for a subnet's.
    placeholders: AddressSet
    subnet_words: dict[str, str]
    # In lower case. Their rules are unknown.
    nsg_ids: frozenset[str]

    @classmethod
    def of(
        cls, owner: ClusterKey, built: AzureCluster, info: AzureClusterInfo, spec: BastionConfig
    ) -> Self | None:
        """None if CAPZ builds the network."""
        written = WrittenAzureCluster(built)
        if not (doubt := _doubt(owner, written, info)):
            return None
        subnets = _subnets(written, info, spec)
        named = [*(c for subnet in subnets for c in subnet.cidrs), *_bastion_ranges(written, spec)]
        taken = AddressSet.of([*named, *written.vnet_cidrs, *_destinations(spec), *_sources(spec)])
        spare = _spare(taken)
        free, words = ip_network(spare[0]).subnets(new_prefix=24), dict[str, str]()
        for subnet in (subnet for subnet in subnets if not subnet.cidrs):
            words[cidr := str(next(free, spare[0]))] = f"<range of {subnet['label']}>"
            is_target = info.control_plane_subnet and subnet.name == info.control_plane_subnet.name
            subnet["cidrBlocks"] = [cidr, *(_destinations(spec) if is_target else ())]
        vnet = {"cidrBlocks": written.vnet_cidrs or [*spare, *named]}
        filled = merged(built, {"spec": {"networkSpec": {"vnet": vnet, "subnets": subnets}}})
        nsgs = (info.vnet_group.network("networkSecurityGroups", s.security_group) for s in subnets)
        cause = (
            f"{doubt[0]}, so the files don't tell its ranges or its NSGs' rules. It is assumed to "
            "have room for the bastion, no subnet but those named, and an NSG on each. Values in "
            "<> and who can reach port 22 show only in a live plan"
        )
        notice = Finding(Reason.ASSUMED, cause, plan_live_fix(owner), doubt[1])
        nsg_ids = frozenset(map(str.lower, nsgs))
        # A range that the planner finds free in the vnet is a guess too.
        known = AddressSet.of([*named, *_destinations(spec), *_sources(spec)])
        guessed = AddressSet.of([*spare, *written.vnet_cidrs]) - known
        return cls(notice, AzureCluster(filled), guessed, words, nsg_ids)

    def blank_plan(self, plan: Plan) -> Plan:
        return replace(plan, steps=tuple(map(self._blank_step, plan.steps)))

    def blank_finding(self, found: Finding) -> Finding:
        """Only the live vnet can tell which range is free."""
        if found.reason in _ABOUT_RANGES and found.fix.startswith("use a free range"):
            found = replace(found, fix="use a free range of the vnet")
        cause = found.cause
        for cidr, words in self.subnet_words.items():
            cause = cause.replace(cidr, words)
        return replace(found, cause=cause)

    def blank_forecast(self, forecast: Forecast) -> Forecast:
        """Without a verdict on the control plane's NSG."""
        conditions = dict(forecast.conditions)
        found = conditions.get(ConditionType.PUBLIC_SSH_CLOSED)
        if found and found.finding.reason != Reason.NO_CONTROL_PLANE:
            unknown = Finding(Reason.ASSUMED, "the files don't show the control plane's NSG")
            conditions[ConditionType.PUBLIC_SSH_CLOSED] = ConditionResult(None, unknown)
        return Forecast(tuple(map(self.blank_finding, forecast.status_warnings)), conditions)

    def _blank_step(self, step: Step) -> Step:
        if not (step.in_azure and step.body):
            return step
        body = self._blank(step.body)
        if step.kind == "SecurityRule" and step.lock_key in self.nsg_ids:
            body = merged(body, {"properties": {"priority": None}})
        return replace(step, body=body)

    def _blank(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._blank(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._blank, value))
        if (
            isinstance(value, str)
            and is_range(value)
            and value not in self.azure_cluster.vnet_cidrs
            and AddressSet.of([value]) <= self.placeholders
        ):
            network = ip_network(value)
            if network.num_addresses == 1:
                return "<the VM's address>"
            return self.subnet_words.get(value, f"<a free /{network.prefixlen}>")
        return value


def _doubt(
    owner: ClusterKey, written: WrittenAzureCluster, info: AzureClusterInfo
) -> tuple[str, str] | None:
    """Why the network may not be CAPZ's, and the field that says so."""
    if not written.managed_by_capz:
        return f"vnet {info.vnet_name} is managed outside CAPZ", "metadata.annotations"
    if written.vnet_tags.get(marks.CAPZ_OWNER_TAG_PREFIX + owner.cluster) == "owned":
        return None
    # CAPZ creates any vnet that it doesn't find, so these are only signs.
    usual_names = f"{info.name}-vnet", f"{owner.cluster}-vnet"
    # It writes rules only to a network of its own.
    is_described = written.vnet_cidrs or any(subnet.rules for subnet in written.subnets)
    is_only_named = info.vnet_name not in usual_names and not is_described
    is_elsewhere = not ids.same(info.vnet_group.name, info.group.name)
    if written.vnet_id or is_elsewhere or is_only_named or _defaults_dont_fit(written, info):
        return f"vnet {info.vnet_name} seems to exist already", "spec.networkSpec.vnet"
    return None


def _defaults_dont_fit(written: AzureCluster, info: AzureClusterInfo) -> bool:
    """Whether a named subnet has no range, and CAPZ couldn't create it with its default one."""
    vnet = AddressSet.of(cidr for cidr in written.vnet_cidrs if is_range(cidr))
    pairs = zip(written.subnets, info.subnets, strict=False)
    defaults = [cidr for own, subnet in pairs if not own.cidrs for cidr in subnet.cidrs]
    return bool(vnet) and not AddressSet.of(defaults) <= vnet


def _subnets(
    written: AzureCluster, info: AzureClusterInfo, spec: BastionConfig
) -> list[CapzSubnet]:
    """Those that the cluster and the bastion use. One that the spec borrows is as the spec says."""
    subnets, listed = [], written.subnets
    for index, subnet in enumerate(info.subnets):
        own = listed[index] if index < len(listed) else CapzSubnet()
        label = f"subnet {own.name}" if own.name else f"the {subnet.role} subnet"
        subnets.append(CapzSubnet(own, name=subnet.name, role=subnet.role, label=label))
    jump, access = spec.azure_machine, spec.azure_machine or spec.control_plane_node
    borrowed = subnets if access and (jump is None or jump.machine_ref) else []
    if jump and (name := jump.subnet.name):
        borrowed = [subnet for subnet in subnets if ids.same(subnet.name, name)]
        # A name without a range most likely means a subnet that is there.
        if not borrowed and not jump.subnet.cidr_blocks:
            borrowed = [CapzSubnet(name=name, role="bastion", label=f"subnet {name}")]
            subnets += borrowed
        for found in borrowed:
            found["cidrBlocks"] = found.cidrs or jump.subnet.cidr_blocks
            if jump.subnet.route_table:
                found["routeTable"] = {"name": jump.subnet.route_table.name}
    for found in subnets:
        asked = access and found in borrowed and access.security_group.name
        # CAPZ writes no rule to such a network.
        found["securityGroup"] = {
            "name": asked or found.security_group or f"<NSG of {found['label']}>"
        }
    return subnets


def _bastion_ranges(written: WrittenAzureCluster, spec: BastionConfig) -> Iterator[str]:
    if host := spec.azure_machine or spec.azure_bastion:
        yield from host.subnet.cidr_blocks
    if written.has_azure_bastion and written.managed_by_capz:
        yield from written.azure_bastion_cidrs or [CAPZ_DEFAULT_RANGE]


def _destinations(spec: BastionConfig) -> list[str]:
    """The addresses that the rules for the control plane take it to have."""
    rules = spec.control_plane_node.security_group.ingress_rules if spec.control_plane_node else []
    return [rule.destination for rule in rules if rule.destination and is_range(rule.destination)]


def _sources(spec: BastionConfig) -> list[str]:
    strategy = spec.azure_machine or spec.control_plane_node or spec.azure_bastion
    access = spec.azure_machine or spec.control_plane_node
    rules = access.security_group.ingress_rules if access else []
    listed = [
        *(strategy.allowed_cidrs if strategy else ()),
        *(s for r in rules for s in (r.source or "", *(r.sources or ()))),
    ]
    return list(filter(is_range, map(str.strip, listed)))


def _spare(taken: AddressSet) -> list[str]:
    """Room for the placeholders. CAPZ gives a NIC an IPv6 address only if the vnet has some."""
    versions = sorted({4, *(network.version for network in taken.networks())})
    return [str(free_block(_SPARE[v][0], v, _SPARE[v][1], taken)) for v in versions]
