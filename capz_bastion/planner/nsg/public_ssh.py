"""Closing the control plane's port 22 to the internet.

CAPZ puts back any rule of its own that is changed or deleted, so we outrank it instead.
"""

from capz_bastion.api.inventory import DENY_COMPONENTS
from capz_bastion.errors import Finding
from capz_bastion.model.azure import child, link, ranges_of
from capz_bastion.model.names import RULE_PREFIX
from capz_bastion.network.nsg import Flow, first_open_to_world
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.rule_sets import RulePlanner, RuleSet
from capz_bastion.planner.nsg.rules import Rule, RuleSide
from capz_bastion.planner.plan import ConditionResult
from capz_bastion.planner.strategies.base import StrategyResult, not_yet
from capz_bastion.planner.strategies.control_plane import control_plane_subnet
from capz_bastion.reasons import Reason


def closing_gate(build: BastionBuilder, way: StrategyResult) -> RuleSet | None:
    """The deny, if it is wanted. Its rule waits until there is another way in."""
    subject, subnet = build.subject, control_plane_subnet(build)
    if not (nsg_id := link(subnet, "networkSecurityGroup")):
        return None
    # A Bastion that CAPZ builds may stand beside a written one, so its deny has its own name.
    default = DENY_COMPONENTS[1] if subject.built_by_capz else DENY_COMPONENTS[0]
    recorded = next((c.part for c in build.record.claims if c.part in DENY_COMPONENTS), None)
    part = recorded or default
    nsg = build.world.azure(nsg_id)
    in_force = recorded or child(nsg, "securityRules", build.owner.rule(part, "deny"))

    asked = subject.spec.close_public_ssh
    if asked is False or (asked is None and subject.built_by_capz and not in_force):
        return None
    has_source = way.lets_anyone_in(subject.grants)
    scaled_to_zero = way.hosts.holds and not way.endpoints
    if not in_force and not (asked or (has_source and not scaled_to_zero)):
        return None
    ready = any(endpoint.ready for endpoint in way.endpoints) or way.hosts.holds
    waits = "" if in_force or ready else "the bastion to be ready"
    description = "Closes SSH to the internet; the bastion is the way in"
    deny = Rule(
        "deny", description, RuleSide.tag("Internet"), access="Deny", final=True, waits=waits
    )
    return RuleSet(nsg_id, part, ranges_of(subnet), (deny,), shuts_others_out=not in_force)


def keep_closed(build: BastionBuilder, *, is_missing: bool) -> ConditionResult:
    """Put back a deleted deny. One that is there stays put: we can't see whom a move shuts out."""
    firewall = RulePlanner(build)
    closing = closing_gate(build, StrategyResult("nodes", (), not_yet(Reason.NOT_OBSERVED, "")))
    if closing and is_missing:
        firewall.gates.append(closing)
        firewall.write()
    return judge_public_ssh(firewall, closing)


def judge_public_ssh(firewall: RulePlanner, closing: RuleSet | None) -> ConditionResult:
    """Whether the world can reach port 22 on the control plane, as Azure has it now."""
    build = firewall.build
    subnet = control_plane_subnet(build)
    if subnet is None:
        return ConditionResult(
            None, Finding(Reason.NO_CONTROL_PLANE, "there is no control plane subnet")
        )
    if not (nsg_id := link(subnet, "networkSecurityGroup")):
        cause = f"subnet {subnet['name']} has no NSG, so only NSGs on its NICs decide"
        return ConditionResult(
            None, Finding(Reason.NO_SECURITY_GROUP, cause, "attach one to the subnet")
        )
    per_target = firewall.flows(RuleSet(nsg_id, "close", ranges_of(subnet), ()))
    for found in per_target:
        if opener := first_open_to_world(found, "open"):
            return ConditionResult(False, _why_open(build, closing, opener))
    for found in per_target:
        if doubt := first_open_to_world(found, "open", "unknown"):
            cause = f"we can't tell whom {doubt} lets in"
            return ConditionResult(
                None, Finding(Reason.UNKNOWN_EXPOSURE, cause, "check that rule by hand")
            )
    return ConditionResult(
        True, Finding(Reason.CLOSED, "port 22 on the control plane is shut to the world")
    )


def _why_open(build: BastionBuilder, closing: RuleSet | None, opener: Flow) -> Finding:
    asked, cause = build.subject.spec.close_public_ssh, f"{opener} opens port 22 to the internet"
    if opener.rule.startswith(RULE_PREFIX):
        return Finding(Reason.OPEN_TO_WORLD, cause, "narrow the bastion's sources")
    if asked is False or (closing is None and build.subject.built_by_capz):
        return Finding(Reason.NOT_REQUESTED, cause, "set closePublicSSH: true")
    if closing is None:
        fix = "set allowedCIDRs, create a grant, or set closePublicSSH: true"
        return Finding(Reason.NO_OTHER_WAY_IN, cause, fix)
    if any(step.part == closing.part for step in build.steps.values()) or build.busy:
        return Finding(Reason.CLOSING, cause)
    fix = "give that rule a higher number, so that ours fit ahead of it"
    return Finding(Reason.NO_FREE_PRIORITY, cause, fix)
