"""The SSH deny: our rule that closes the control plane's port 22 to the internet.

CAPZ restores its own `allow_ssh` rule if that is changed or deleted, so we put a deny ahead of it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from capz_bastion.api.inventory import DENY_COMPONENTS, Component, InventoryEntry
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import ids
from capz_bastion.model.addresses import NOWHERE, AddressSet, is_range
from capz_bastion.model.azure import SecurityGroup, SecurityRule, Subnet, VirtualNetwork, named
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.names import RULE_PREFIX
from capz_bastion.network.exposure import Exposure
from capz_bastion.network.nsg import Flow, covers
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.ceilings import Protected, ceilings
from capz_bastion.planner.nsg.live_rules import OurRule, rules_of
from capz_bastion.planner.nsg.priorities import LAST, last_free
from capz_bastion.planner.nsg.rule_sets import RulePlanner, RuleSet
from capz_bastion.planner.nsg.rules import Rule, RuleSide
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import ConditionResult, Step, Verb
from capz_bastion.reasons import Reason

_DESCRIPTION = "Closes SSH to the internet; the bastion is the way in"
_DENY = Rule("deny", _DESCRIPTION, RuleSide.tag("Internet"), access="Deny", final=True)


@dataclass(frozen=True)
class SshDeny:
    builder: BastionBuilder
    # Whether the deny is wanted when the spec doesn't set `closePublicSSH`.
    on_by_default: bool

    def rule_set(self, *, has_other_access: bool, hosts_ready: bool) -> RuleSet | None:
        """The deny, if it is wanted. A new one is blocked until the bastion's hosts are ready."""
        builder, subnet, requested = self.builder, self._subnet, self._requested
        if not (subnet and (nsg_id := subnet.security_group_id)):
            return None
        entries = builder.inventory.entries
        recorded = next((e.component for e in entries if e.component in DENY_COMPONENTS), None)
        # The Bastion for CAPZ's host may have a second Bastion beside it, with a deny of its own.
        default = Component.SSH_DENY if self.on_by_default else Component.CAPZ_SSH_DENY
        component = recorded or default
        nsg = builder.observed.resource(SecurityGroup, nsg_id) or SecurityGroup()
        in_force = bool(recorded or named(nsg.rules, builder.owner.rule_name(component, "deny")))

        # By default the deny is added once there is another way in, and from then on it stays.
        by_default = in_force or (self.on_by_default and has_other_access)
        if not (by_default if requested is None else requested):
            return None
        blocked_by = "" if in_force or hosts_ready else "the bastion to be ready"
        deny = replace(_DENY, blocked_by=blocked_by)
        return RuleSet(nsg_id, component, subnet.ranges, (deny,), cuts_off_access=not in_force)

    def withdraw_if_futile(self, deny: RuleSet) -> None:
        """Drop a new deny that found no room ahead of any of the rules that open the port.

        One that gets ahead of some stays, so that the port closes once the others are gone.
        """
        builder, nsg_id = self.builder, deny.security_group
        steps = [step for step in builder.steps.values() if step.component == deny.component]
        if not (deny.cuts_off_access and steps):
            return
        first = min(SecurityRule(step.body or {}).priority for step in steps)
        nsg = builder.observed.resource(SecurityGroup, nsg_id) or SecurityGroup()
        foreign = [r for r in nsg.rules if not r.name.lower().startswith(RULE_PREFIX)]

        def opener(rules: Iterable[SecurityRule]) -> Flow | None:
            nsgs, vnet = [SecurityGroup.of_rules(list(rules))], builder.vnet().ranges_with_peers
            return Exposure.behind(nsgs, vnet, deny.target, deny.port).opened_by

        if not (ahead := opener(rule for rule in foreign if rule.priority < first)):
            return
        if opener(rule for rule in foreign if rule.priority > first):
            for step in steps:
                builder.add(replace(step, why=f"Has no effect while {ahead.rule} comes first"))
            return
        for step in steps:
            del builder.steps[step.key]
        builder.entries.pop(InventoryEntry.for_rules(nsg_id, deny.component).key, None)

    def restore(self, *, is_missing: bool) -> ConditionResult:
        """Put back a deleted deny, without a plan for the bastion's own rules.

        A deny that exists is moved only if it can't get ahead of an allow rule of ours.
        """
        rules = RulePlanner(self.builder)
        deny = self.rule_set(has_other_access=False, hosts_ready=False)
        nsg_id = deny.security_group if deny else ""
        nsg = self.builder.observed.resource(SecurityGroup, nsg_id)
        ours = rules_of(self.builder.owner, nsg_id, nsg)
        if deny and (is_missing or all(rule.component in DENY_COMPONENTS for rule in ours)):
            rules.rule_sets.append(deny)
            rules.add_steps()
        return self.condition(rules, deny)

    def condition(self, rules: RulePlanner, deny: RuleSet | None) -> ConditionResult:
        """PublicSSHClosed: whether the world can reach port 22, as Azure has it now."""
        if (subnet := self._subnet) is None:
            cause = "there is no control plane subnet"
            if self.builder.cluster.has_hosted_control_plane:
                cause = "the control plane is hosted elsewhere, so it has no port 22 to close"
            return ConditionResult(None, Finding(Reason.NO_CONTROL_PLANE, cause))
        if not (nsg_id := subnet.security_group_id):
            cause = f"subnet {subnet.name} has no NSG, so only NSGs on its NICs decide"
            fix = "attach one to the subnet"
            return ConditionResult(None, Finding(Reason.NO_SECURITY_GROUP, cause, fix))
        exposure = rules.exposure(RuleSet(nsg_id, Component.SSH_DENY, subnet.ranges, ()))
        if opener := exposure.opened_by:
            return ConditionResult(False, self._why_open(deny, opener))
        if unknown := exposure.maybe_opened_by:
            cause, fix = f"we can't tell whom {unknown} lets in", "check that rule by hand"
            return ConditionResult(None, Finding(Reason.UNKNOWN_EXPOSURE, cause, fix))
        nsg = self.builder.observed.resource(SecurityGroup, nsg_id)
        ours = rules_of(self.builder.owner, nsg_id, nsg)
        denies = (rule.live for rule in ours if rule.component in DENY_COMPONENTS)
        if rule := next((deny for deny in denies if not deny.succeeded), None):
            cause = f"Azure has yet to finish writing {rule.name}"
            return ConditionResult(False, Finding(Reason.CLOSING, cause), settling=rule.busy)
        cause = "port 22 on the control plane is closed to the world"
        return ConditionResult(True, Finding(Reason.CLOSED, cause))

    @property
    def _subnet(self) -> Subnet | None:
        cluster = self.builder.cluster
        # A deny that stands is kept up, even where it protects nothing.
        has_deny = any(e.component in DENY_COMPONENTS for e in self.builder.inventory.entries)
        if not (cluster.has_control_plane_hosts or (has_deny and cluster.control_plane_subnet)):
            return None
        return cluster.control_plane_subnet_in(self.builder.vnet())

    @property
    def _requested(self) -> bool | None:
        return self.builder.inputs.spec.close_public_ssh

    def _why_open(self, deny: RuleSet | None, opener: Flow) -> Finding:
        cause, builder = f"{opener} opens port 22 to the internet", self.builder
        if opener.rule.startswith(RULE_PREFIX):
            return Finding(Reason.OPEN_TO_WORLD, cause, "narrow the bastion's sources")
        if self._requested is False or (deny is None and not self.on_by_default):
            return Finding(Reason.NOT_REQUESTED, cause, "set closePublicSSH: true")
        if deny is None:
            fix = "set allowedCIDRs, create a grant, or set closePublicSSH: true"
            return Finding(Reason.NO_OTHER_WAY_IN, cause, fix)
        if builder.busy or any(step.component == deny.component for step in builder.steps.values()):
            return Finding(Reason.CLOSING, cause)
        fix = "give that rule a higher number, so that ours fit ahead of it"
        return Finding(Reason.NO_FREE_PRIORITY, cause, fix)


def replacement_deny(
    objects: ClusterObjects, entry: InventoryEntry, live: list[OurRule], observed: Observed
) -> Iterator[Step]:
    """Put back the entry's deny if it is gone or no longer denies. `live` are the entry's rules.

    A deny that exists is not moved, because it could get ahead of our allow rules.
    """
    try:
        cluster = AzureClusterInfo.of(objects.require_clusters()[1])
    except BastionError:
        return  # In an NSG that others may share, a deny must name the control plane's range.
    written, denied = _written_ranges(objects, cluster), _denied(live)
    if written and written <= denied:
        return
    nsg = observed.resource(SecurityGroup, entry.id) or SecurityGroup()
    try:
        network = observed.resource(VirtualNetwork, cluster.vnet_id) or VirtualNetwork()
        subnet, vnet = cluster.control_plane_subnet_in(network), network.ranges_with_peers
        target = (
            subnet.ranges if subnet and ids.same(subnet.security_group_id, entry.id) else NOWHERE
        )
    except BastionError:
        target, vnet = written, NOWHERE
    if target <= denied:
        return
    inbound = [rule for rule in nsg.rules if ids.same(rule.direction, "Inbound")]
    foreign = [r for r in inbound if not r.name.lower().startswith(objects.owner.rule_prefix)]
    taken = {rule.priority for rule in inbound} | cluster.reserved_priorities(entry.id, "Inbound")
    for label, properties in _DENY.confined_to(target).bodies():
        name = objects.owner.rule_name(entry.component, label)
        found = named((rule.live for rule in live), name)
        if AddressSet.of(SecurityRule(properties=properties).destinations) <= denied:
            continue
        limits = ceilings([Protected(target, has_deny=True)], foreign, vnet, LAST)
        free = filter(None, (last_free(taken, limit) for limit in limits))
        if priority := found.priority if found else next(free, None):
            taken.add(priority)
            body = {"properties": properties | {"priority": priority}}
            verb: Verb = "update" if found else "create"
            rule_id = f"{entry.id}/securityRules/{name}"
            yield Step(verb, "SecurityRule", rule_id, entry.component, _DESCRIPTION, body)


def _denied(rules: list[OurRule]) -> AddressSet:
    """The addresses whose port 22 these rules close to the internet, or are being written to."""
    denied = NOWHERE
    for rule in rules:
        live = rule.live
        how = live.access.lower(), live.direction.lower(), live.protocol.lower(), live.source_ports
        is_intact = how == ("deny", "inbound", "tcp", ["*"]) and rule.source == _DENY.source
        if live.busy or (is_intact and covers(live.destination_ports, 22) and live.succeeded):
            denied |= RuleSide.of_live(live.destinations).known
    return denied


def _written_ranges(objects: ClusterObjects, cluster: AzureClusterInfo) -> AddressSet:
    """The control plane's, as CAPZ has found them and written them into the AzureCluster."""
    subnets, ours = objects.require_clusters()[1].subnets, cluster.control_plane_subnet
    cidrs = (cidr for one in subnets if ours and one.name == ours.name for cidr in one.cidrs)
    return AddressSet.of(cidr for cidr in cidrs if is_range(cidr))
