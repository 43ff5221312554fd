"""The SSH deny: our rule that closes the control plane's port 22 to the internet.

CAPZ restores its own `allow_ssh` rule if that is changed or deleted, so we put a deny ahead of it.
"""

from dataclasses import dataclass

from capz_bastion.api.inventory import DENY_COMPONENTS, Component
from capz_bastion.errors import Finding
from capz_bastion.model.azure import SecurityGroup, Subnet, named
from capz_bastion.model.names import RULE_PREFIX
from capz_bastion.network.nsg import Flow
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.rule_sets import RulePlanner, RuleSet
from capz_bastion.planner.nsg.rules import Rule, RuleSide
from capz_bastion.planner.plan import ConditionResult
from capz_bastion.reasons import Reason

_DESCRIPTION = "Closes SSH to the internet; the bastion is the way in"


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
        source = RuleSide.tag("Internet")
        deny = Rule("deny", _DESCRIPTION, source, access="Deny", final=True, blocked_by=blocked_by)
        return RuleSet(nsg_id, component, subnet.ranges, (deny,), cuts_off_access=not in_force)

    def restore(self, *, is_missing: bool) -> ConditionResult:
        """Put back a deleted deny, without a plan for the bastion's own rules.

        A deny that exists is not moved, because it could get ahead of our allow rules.
        """
        rules = RulePlanner(self.builder)
        deny = self.rule_set(has_other_access=False, hosts_ready=False)
        if deny and is_missing:
            rules.rule_sets.append(deny)
            rules.add_steps()
        return self.condition(rules, deny)

    def condition(self, rules: RulePlanner, deny: RuleSet | None) -> ConditionResult:
        """PublicSSHClosed: whether the world can reach port 22, as Azure has it now."""
        if (subnet := self._subnet) is None:
            cause = "there is no control plane subnet"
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
        cause = "port 22 on the control plane is closed to the world"
        return ConditionResult(True, Finding(Reason.CLOSED, cause))

    @property
    def _subnet(self) -> Subnet | None:
        cluster = self.builder.cluster
        if cluster.control_plane_subnet is None:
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
