"""The three kinds of plan: build a bastion, remove one, or only close what must be closed."""

from collections.abc import Callable
from dataclasses import replace

from capz_bastion.api import marks
from capz_bastion.api.inventory import DENY_COMPONENTS, Inventory, InventoryEntry
from capz_bastion.errors import BastionError, Transient
from capz_bastion.model import ids
from capz_bastion.model.azure import AzureResource, SecurityRule
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.builder import BastionBuilder, PlanBuilder
from capz_bastion.planner.grant_status import grant_condition, warn_of_other_rules
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.nsg.grants import grant_rule, is_rule_of
from capz_bastion.planner.nsg.public_ssh import SshDeny
from capz_bastion.planner.nsg.rule_sets import RulePlanner
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import KUBERNETES_KINDS, Plan
from capz_bastion.planner.prune import Pruner, close_grants, in_removal_order, our_rules
from capz_bastion.planner.strategies.base import StrategyResult
from capz_bastion.planner.strategies.select import strategy_for


def plan_bastion(inputs: PlanInput, observed: Observed) -> Plan:
    """The steps from the observed state to the spec. Raises if the spec can't be built."""
    builder = BastionBuilder(inputs, observed)

    # The strategy plans its hosts, and says which rules they need.
    strategy = strategy_for(inputs.spec, built_by_capz=inputs.built_by_capz)
    builder.warnings += strategy.check(builder.path)
    result = strategy.plan(builder)

    # Grants and the control plane's SSH deny add rules of their own.
    rules = RulePlanner(builder)
    for rule_set in result.rule_sets:
        granted = (grant_rule(grant, rule_set.port) for grant in inputs.grants)
        rules.rule_sets.append(replace(rule_set, rules=(*rule_set.rules, *granted)))
    deny = SshDeny(builder, on_by_default=strategy.closes_public_ssh)
    deny_rules = deny.rule_set(
        has_other_access=result.offers_access(inputs.grants), hosts_ready=result.has_ready_host
    )
    if deny_rules:
        rules.rule_sets.append(deny_rules)
    observed.stop_if_incomplete()
    rules.add_steps()

    # These are judged before pruning, whose steps say nothing about the spec in effect.
    warn_of_other_rules(rules, result)
    grants = {grant.name: grant_condition(rules, result, grant) for grant in inputs.grants}
    public_ssh = deny.condition(rules, deny_rules)

    _prune(builder, result)
    return replace(
        builder.finish(),
        endpoints=tuple(result.endpoints),
        hosts=result.hosts,
        public_ssh=public_ssh,
        grants=grants,
        replacements=result.replacements,
        tags=tuple(sorted({*inputs.cluster.tags, *_tags_still_to_remove(builder)})),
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

    With `inputs` it also restores a deleted SSH deny, and with `reopen` it lifts the deny. An NSG
    that can't be read doesn't stop the work in the others.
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
    return replace(
        builder.finish(),
        public_ssh=public_ssh,
        read_errors=tuple(read_errors),
        replacements=inventory.replacements,
        tags=tuple(inventory.tags),
    )


def _prune(builder: BastionBuilder, result: StrategyResult) -> None:
    """Remove what is no longer wanted. An old strategy stays until the new one is ready."""
    steps, inputs = builder.steps.values(), builder.inputs
    has_steps = any(step.component == result.component and not step.for_grant for step in steps)
    unfinished = has_steps or bool(builder.busy) or not result.hosts.holds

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
