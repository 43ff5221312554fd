"""Keeping the ways in that no spec describes any more: their endpoints, and grants for them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from capz_bastion.api.inventory import InventoryEntry
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import BastionError
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.grant_status import grant_condition
from capz_bastion.planner.nsg.grants import grant_rules
from capz_bastion.planner.nsg.rule_sets import RulePlanner
from capz_bastion.planner.plan import ConditionResult
from capz_bastion.planner.strategies.base import StrategyResult
from capz_bastion.planner.strategies.standing import standing_ways
from capz_bastion.reasons import Reason


def find_ways(builder: BastionBuilder, entries: Iterable[InventoryEntry]) -> list[StrategyResult]:
    """Empty if they can't be observed, which must not stop the rest of the plan."""
    try:
        return standing_ways(builder, entries)
    except BastionError:
        return []


def open_grants(rules: RulePlanner, ways: Sequence[StrategyResult]) -> None:
    for rule_set in (rule_set for way in ways for rule_set in way.rule_sets):
        granted = grant_rules(rules.builder.inputs.grants, rule_set.port)
        rules.add_beside_live_rules(replace(rule_set, rules=granted))


def grant_conditions(
    rules: RulePlanner, ways: Sequence[StrategyResult]
) -> dict[str, ConditionResult]:
    """A grant is in force once it opens any way in. Otherwise the first way says why it isn't."""

    def best(results: list[ConditionResult]) -> ConditionResult:
        return max(results, key=lambda r: (bool(r.holds), r.finding.reason == Reason.OPENING))

    return {
        grant.name: best([grant_condition(rules, way, grant) for way in ways])
        for grant in (rules.builder.inputs.grants if ways else ())
    }


def endpoints_of(ways: Sequence[StrategyResult]) -> tuple[Endpoint, ...]:
    by_name: dict[str, Endpoint] = {}
    for endpoint in (endpoint for way in ways for endpoint in way.endpoints):
        by_name.setdefault(endpoint.name, endpoint)
    return tuple(by_name.values())
