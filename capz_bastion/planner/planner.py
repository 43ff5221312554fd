"""The three kinds of plan: build a bastion, remove one, or only close what must be closed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from capz_bastion.api import marks
from capz_bastion.api.inventory import DENY_COMPONENTS, Inventory, InventoryEntry
from capz_bastion.errors import BastionError, Finding, SpecError, Transient
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY
from capz_bastion.model.azure import AzureResource, SecurityRule
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.access.authority import planned_ca
from capz_bastion.planner.access.rules import access_errors
from capz_bastion.planner.builder import BastionBuilder, PlanBuilder
from capz_bastion.planner.grant_status import warn_of_other_rules
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.nsg.grants import grant_rules, is_rule_of
from capz_bastion.planner.nsg.public_ssh import SshDeny
from capz_bastion.planner.nsg.rule_sets import RulePlanner, RuleSet
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import KUBERNETES_KINDS, ConditionResult, Plan
from capz_bastion.planner.prune import Pruner, close_grants, in_removal_order, our_rules
from capz_bastion.planner.standing import endpoints_of, find_ways, grant_conditions, open_grants
from capz_bastion.planner.strategies.base import StrategyResult
from capz_bastion.planner.strategies.select import strategy_for
from capz_bastion.reasons import Reason


@dataclass(frozen=True, kw_only=True)
class BuildPlan(Plan):
    """It keeps what its verdicts on the NSGs rest on, so that `plan` can foresee the next ones."""

    result: StrategyResult = field(compare=False, repr=False)
    deny_rules: RuleSet | None = field(compare=False, repr=False)
    deny_by_default: bool = field(compare=False, repr=False)
    # Those of the warnings that are about other writers' rules.
    rule_warnings: tuple[Finding, ...] = field(compare=False, repr=False)

    def judged_again(self, inputs: PlanInput, observed: Observed) -> Plan:
        """With the verdicts that a pass would give if it found the NSGs as `observed` has them."""
        builder = BastionBuilder(inputs, observed)
        deny = SshDeny(builder, self.deny_by_default)
        found, public_ssh = _judge(RulePlanner(builder), self.result, deny, self.deny_rules)
        lasting = (warning for warning in self.warnings if warning not in self.rule_warnings)
        return replace(
            self, warnings=(*lasting, *found), rule_warnings=found, public_ssh=public_ssh
        )


def plan_bastion(inputs: PlanInput, observed: Observed) -> Plan:
    """The steps from the observed state to the spec. Raises if the spec can't be built."""
    builder, access = BastionBuilder(inputs, observed), inputs.spec.access
    SpecError.check(access_errors(access, f"{inputs.path}.access"))
    if access.uses_ca and not inputs.keeps_revisions:
        planned_ca(builder)

    # The strategy plans its hosts, and says which rules they need.
    strategy = strategy_for(inputs.spec, built_by_capz=inputs.built_by_capz)
    builder.warnings += strategy.check(builder.path)
    result = strategy.plan(builder)

    # Grants and the control plane's SSH deny add rules of their own.
    rules = RulePlanner(builder)
    for rule_set in result.rule_sets:
        granted = grant_rules(inputs.grants, rule_set.port)
        rules.rule_sets.append(replace(rule_set, rules=(*rule_set.rules, *granted)))
    deny = SshDeny(builder, on_by_default=strategy.closes_public_ssh)
    # Where grants are the way in, the deny waits for no allowed source.
    by_grant = bool((access.certificates or inputs.spec.on_demand) and result.endpoints)
    has_way_in = by_grant or result.offers_access(inputs.grants)
    deny_rules = deny.rule_set(has_other_access=has_way_in, hosts_ready=result.has_ready_host)
    if deny_rules:
        rules.rule_sets.append(deny_rules)
    observed.stop_if_incomplete()
    rules.add_steps()
    if deny_rules:
        deny.withdraw_if_futile(deny_rules)

    # An old strategy stays a way in until the new one is ready.
    is_building = _is_building(builder, result)
    untracked = (e for e in in_removal_order(builder.inventory) if e.key not in builder.entries)
    old_ways = find_ways(builder, untracked) if is_building else []
    old_ways = [way for way in old_ways if way.has_ready_host]
    open_grants(rules, old_ways)

    # These are judged before pruning, whose steps say nothing about the spec in effect.
    rule_warnings, public_ssh = _judge(rules, result, deny, deny_rules)
    _warn_of_ipv6_sources(builder, result)
    grants = grant_conditions(rules, [result, *old_ways])

    _prune(builder, result, unfinished=is_building or bool(builder.busy))
    plan = BuildPlan(
        **vars(builder.finish()),
        result=result,
        deny_rules=deny_rules,
        deny_by_default=deny.on_by_default,
        rule_warnings=rule_warnings,
    )
    return replace(
        plan,
        endpoints=endpoints_of([result, *old_ways]),
        hosts=result.hosts,
        public_ssh=public_ssh,
        grants=grants,
        replacements=result.replacements,
        tags=tuple(sorted({*inputs.cluster.tags, *_tags_still_to_remove(builder)})),
        usage=result.demand.usage,
        due_at=min(filter(None, (result.demand.sleeps_at, result.renews_at)), default=None),
    )


def plan_removal(
    owner: ClusterKey, inventory: Inventory, observed: Observed, *, cluster_deleting: bool
) -> Plan:
    """Remove everything in the inventory. This needs no spec."""
    builder = PlanBuilder(owner, inventory, observed)
    entries = in_removal_order(inventory)
    if cluster_deleting and (groups := _groups_that_capz_deletes(owner, inventory, observed)):
        entries = [
            entry
            for entry in entries
            if entry.kind in KUBERNETES_KINDS or ids.group_of(entry.id).id.lower() not in groups
        ]
    for entry in entries:
        if entry.ownership == "rules":
            close_grants(builder, entry, lambda rule: True)
    Pruner(builder, cluster_deleting=cluster_deleting).prune(entries)
    return builder.finish()


def plan_safety(
    owner: ClusterKey,
    inventory: Inventory,
    observed: Observed,
    *,
    has_ended: Callable[[SecurityRule], bool],
    reopen: bool = False,
    inputs: PlanInput | None = None,
) -> Plan:
    """Close ended grants while the cluster is paused or no spec can be built.

    With `inputs` it also restores a deleted SSH deny, and opens their grants on the hosts that
    stand. With `reopen` it lifts the deny. An NSG that can't be read doesn't stop the others' work.
    """
    builder = (
        BastionBuilder(inputs, observed) if inputs else PlanBuilder(owner, inventory, observed)
    )
    public_ssh, read_errors = None, []
    for entry in in_removal_order(builder.inventory):
        is_deny = entry.component in DENY_COMPONENTS
        try:
            if is_deny and reopen:
                Pruner(builder).prune([entry])
                continue
            if is_deny and isinstance(builder, BastionBuilder):
                # The inventory lists the deny, so the strategy's default no longer matters.
                deny = SshDeny(builder, on_by_default=True)
                public_ssh = deny.restore(is_missing=not any(our_rules(owner, observed, entry)))
            elif entry.ownership == "rules" and not is_deny:
                close_grants(builder, entry, has_ended)
        except BastionError as error:
            read_errors.append(error)
        builder.track(entry)
    ways, grants = list[StrategyResult](), dict[str, ConditionResult]()
    if isinstance(builder, BastionBuilder):
        ways, rules = find_ways(builder, in_removal_order(builder.inventory)), RulePlanner(builder)
        with suppress(BastionError):
            open_grants(rules, ways)
            grants = grant_conditions(rules, ways)
            has_deny = any(entry.component in DENY_COMPONENTS for entry in inventory.entries)
            if inventory.entries and not has_deny:
                public_ssh = SshDeny(builder, on_by_default=True).condition(rules, None)
    return replace(
        builder.finish(),
        endpoints=endpoints_of(ways),
        hosts=max((way.hosts for way in ways), key=lambda hosts: bool(hosts.holds), default=None),
        grants=grants,
        public_ssh=public_ssh,
        read_errors=tuple(read_errors),
        replacements=inventory.replacements,
        tags=tuple(inventory.tags),
    )


def _judge(
    rules: RulePlanner, result: StrategyResult, deny: SshDeny, deny_rules: RuleSet | None
) -> tuple[tuple[Finding, ...], ConditionResult]:
    """The warnings that it adds about other writers' rules, and PublicSSHClosed."""
    earlier = len(rules.builder.warnings)
    warn_of_other_rules(rules, result)
    added = tuple(dict.fromkeys(rules.builder.warnings[earlier:]))
    return added, deny.condition(rules, deny_rules)


def _is_building(builder: PlanBuilder, result: StrategyResult) -> bool:
    steps = builder.steps.values()
    has_steps = any(step.component == result.component and not step.for_grant for step in steps)
    return has_steps or not result.hosts.holds


def _warn_of_ipv6_sources(builder: BastionBuilder, result: StrategyResult) -> None:
    listed = (rule for s in result.rule_sets for rule in s.rules if rule.admits(s.port))
    useless = [r for r in listed if r.source.addresses & FAMILY[6] and not result.has_ipv6]
    for rule in useless:
        cause = "the bastion has only an IPv4 address, which no IPv6 source can reach"
        builder.warn(Reason.NO_IPV6, cause, "list IPv4 sources", rule.field)
    if useless and not result.admits_anyone(()):
        cause = "nobody can get in without a grant, because every source is IPv6"
        builder.warn(Reason.NO_OTHER_WAY_IN, cause, "add an IPv4 source", useless[0].field)


def _prune(builder: BastionBuilder, result: StrategyResult, *, unfinished: bool) -> None:
    """Remove what is no longer wanted. An old strategy stays while the new one is `unfinished`."""
    inputs = builder.inputs

    def blocked_by(entry: InventoryEntry) -> str:
        if inputs.suspended and entry.kind == "MachineDeployment":
            return ""  # Suspension removes every jump VM, also that of an old strategy.
        # This strategy's rules in an earlier NSG still protect hosts that aren't replaced yet.
        is_old = entry.component != result.component or entry.ownership == "rules"
        is_replaced = is_old and entry.component not in DENY_COMPONENTS
        return "its replacement to be ready" if is_replaced and unfinished else ""

    # A resource that the new strategy has taken over, such as a public IP, is not removed.
    kept = {
        (e.kind, e.id.lower(), e.ownership)
        for e in builder.entries.values()
        if e.ownership != "rules"
    }
    untracked = (e for e in in_removal_order(builder.inventory) if e.key not in builder.entries)
    unwanted = [e for e in untracked if (e.kind, e.id.lower(), e.ownership) not in kept]

    def has_ended(rule: SecurityRule) -> bool:
        return not any(is_rule_of(rule.name, grant.name) for grant in inputs.grants)

    for entry in unwanted:
        if entry.ownership == "rules":
            close_grants(builder, entry, has_ended)
    Pruner(builder, blocked_by).prune(unwanted)


def _groups_that_capz_deletes(
    owner: ClusterKey, inventory: Inventory, observed: Observed
) -> set[str]:
    """The cluster's resource groups, if CAPZ owns them all and so deletes them whole."""
    if (access := inventory.access) is None:
        return set()
    groups = [ids.ResourceGroup(access.subscription_id, name).id for name in access.resource_groups]
    try:
        found = [observed.resource(AzureResource, group) for group in groups if ids.is_id(group)]
    except Transient:
        raise
    except BastionError:
        return set()  # Without the right to read the groups, we remove our resources one by one.
    tag = marks.CAPZ_OWNER_TAG_PREFIX + owner.cluster
    all_owned = all(group is None or group.tag(tag) == "owned" for group in found)
    return set(map(str.lower, groups)) if all_owned else set()


def _tags_still_to_remove(builder: PlanBuilder) -> list[str]:
    """A tag that the AzureCluster has dropped stays in the inventory while a resource has it."""
    owned = [e.id for e in builder.entries.values() if e.ownership == "owned" and ids.is_id(e.id)]
    found = [builder.observed.resource(AzureResource, ids.top(owned_id)) for owned_id in owned]
    ours = [resource for resource in found if resource and builder.is_ours(resource)]
    return [name for name in builder.inventory.tags if any(r.tag(name) is not None for r in ours)]
