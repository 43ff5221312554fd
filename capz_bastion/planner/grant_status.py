"""Whether the sources that we allow really get through, given other writers' rules."""

from collections.abc import Iterable

from capz_bastion.errors import Finding
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.network.nsg import PortRule
from capz_bastion.planner.inputs import ActiveGrant
from capz_bastion.planner.nsg.grants import is_rule_of
from capz_bastion.planner.nsg.rule_sets import RulePlanner, RuleSet
from capz_bastion.planner.plan import ConditionResult, condition_false
from capz_bastion.planner.strategies.base import StrategyResult
from capz_bastion.reasons import Reason
from capz_bastion.text import timestamp

_FIX = "remove or narrow that rule"


def grant_condition(
    rules: RulePlanner, result: StrategyResult, grant: ActiveGrant
) -> ConditionResult:
    """A grant's Ready condition."""
    if grant.sources and (obstacle := _rule_obstacle(rules, result, grant)):
        return obstacle
    if not any(endpoint.ready for endpoint in result.endpoints):
        hosts = result.hosts.finding
        # A VM that has failed is replaced, so it is worth waiting for too.
        if result.demand.in_use and hosts.reason in (Reason.WAKING, Reason.HOST_FAILED):
            return condition_false(Reason.WAKING, hosts.cause)
        done = "the rule is in place" if grant.sources else "it needs no rule"
        return condition_false(Reason.NO_READY_ENDPOINT, f"{done}, but {hosts.cause}")
    until = timestamp(grant.expires_at)
    return ConditionResult(True, Finding(Reason.IN_FORCE, f"open until {until}"))


def _rule_obstacle(
    rules: RulePlanner, result: StrategyResult, grant: ActiveGrant
) -> ConditionResult | None:
    if not result.rule_sets:
        cause = "this bastion has no NSG that we control"
        return condition_false(Reason.NO_SECURITY_GROUP, cause, "ask the host's owner for access")
    if not result.can_serve(grant.sources):
        cause = "the bastion has only an IPv4 address"
        return condition_false(Reason.NO_IPV6, cause, "grant an IPv4 source")
    nsg_ids = {rule_set.security_group.lower() for rule_set in result.rule_sets}

    def is_among(keys: Iterable[str]) -> bool:
        here = (key for key in keys if ids.top(key) in nsg_ids)
        return any(key in nsg_ids or is_rule_of(ids.last(key), grant.name) for key in here)

    if (has_step := is_among(rules.builder.steps)) or is_among(rules.builder.busy):
        opening = Finding(Reason.OPENING, "the rule is being written")
        return ConditionResult(False, opening, settling=not has_step)
    for rule_set in result.rule_sets:
        if deny := _denying(rules, rule_set, grant.sources):
            return condition_false(Reason.BLOCKED, f"{deny} comes first", _FIX)
    return None


def warn_of_other_rules(rules: RulePlanner, result: StrategyResult) -> None:
    """Warn where another writer's rule denies an allowed source, or admits the world."""
    builder, ours = rules.builder, rules.builder.owner.rule_prefix
    for rule_set in result.rule_sets:
        for rule in rule_set.rules:
            deny = rule.admits(rule_set.port) and _denying(rules, rule_set, rule.source.addresses)
            if deny and not deny.name.startswith(ours):
                cause = f"{deny} shuts out some of these sources"
                builder.warn(Reason.BLOCKED, cause, _FIX, rule.field)
        openers = rules.exposure(rule_set).survey.openers if rule_set.warn_if_open else {}
        for opener in openers.values():
            if not opener.name.startswith(ours):
                cause = f"{opener} opens the bastion to the internet"
                builder.warn(Reason.OPEN_TO_WORLD, cause, _FIX)


def _denying(rules: RulePlanner, rule_set: RuleSet, sources: AddressSet) -> PortRule | None:
    """The first rule that denies any of the sources, leaving out Azure's default rules."""
    return rules.exposure(rule_set).survey.denying(sources) if sources else None
