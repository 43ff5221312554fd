"""Whether those whom we let in really get through, given everyone else's rules."""

from capz_bastion.errors import Finding
from capz_bastion.model.addresses import AddressSet
from capz_bastion.network.nsg import Flow, first_open_to_world
from capz_bastion.planner.inputs import ActiveGrant
from capz_bastion.planner.nsg.grants import is_rule_of
from capz_bastion.planner.nsg.priorities import LAST
from capz_bastion.planner.nsg.rule_sets import RulePlanner, RuleSet
from capz_bastion.planner.plan import ConditionResult
from capz_bastion.planner.strategies.base import StrategyResult, not_yet
from capz_bastion.reasons import Reason
from capz_bastion.text import timestamp


def judge_grant(firewall: RulePlanner, way: StrategyResult, grant: ActiveGrant) -> ConditionResult:
    build = firewall.build
    if not way.gates:
        cause = "this bastion has no NSG that we control"
        return not_yet(Reason.NO_SECURITY_GROUP, cause, "ask the host's owner for access")
    if not way.can_serve(grant.sources):
        return not_yet(
            Reason.NO_IPV6, "the bastion has only an IPv4 address", "grant an IPv4 source"
        )
    pending = (key.rpartition("/")[2] for key in (*build.steps, *build.busy))
    unwritten = {gate.security_group.lower() for gate in way.gates} & {*build.steps, *build.busy}
    if unwritten or any(is_rule_of(name, grant.name) for name in pending):
        return not_yet(Reason.OPENING, "the rule is being written")
    for gate in way.gates:
        if blocker := _blocker(firewall, gate, grant.sources):
            return not_yet(Reason.BLOCKED, f"{blocker} comes first", "remove or narrow that rule")
    if not any(endpoint.ready for endpoint in way.endpoints):
        return not_yet(
            Reason.NO_READY_ENDPOINT, f"the rule is in place, but {way.hosts.finding.cause}"
        )
    return ConditionResult(
        True, Finding(Reason.IN_FORCE, f"open until {timestamp(grant.expires_at)}")
    )


def warn_of_blocked_sources(firewall: RulePlanner, way: StrategyResult) -> None:
    build = firewall.build
    for gate in way.gates:
        for rule in gate.rules:
            blocker = rule.admits(gate.port) and _blocker(firewall, gate, rule.source.addresses)
            if blocker and not blocker.rule.startswith(build.owner.rule_prefix):
                cause = f"{blocker} shuts out some of these sources"
                build.warn(Reason.BLOCKED, cause, "remove or narrow that rule", rule.at)
        narrowed = any(rule.at for rule in gate.rules) or gate.port == 22
        for found in firewall.flows(gate) if narrowed and gate.part != "nodes" else ():
            opener = first_open_to_world(found, "open")
            if opener and not opener.rule.startswith(build.owner.rule_prefix):
                cause = f"{opener} opens the bastion to the internet"
                build.warn(Reason.OPEN_TO_WORLD, cause, "remove or narrow that rule")


def _blocker(firewall: RulePlanner, gate: RuleSet, sources: AddressSet) -> Flow | None:
    blocking = (
        flow
        for found in (firewall.flows(gate) if sources else ())
        for flow in found
        if flow.verdict == "closed" and flow.priority <= LAST and flow.sources & sources
    )
    return next(blocking, None)
