"""The planner's three entrances: build a bastion, remove one, or only shut what must be shut."""

from collections.abc import Callable
from dataclasses import replace

from capz_bastion.api import marks
from capz_bastion.api.base import Json
from capz_bastion.api.inventory import DENY_COMPONENTS, Inventory, InventoryEntry
from capz_bastion.errors import BastionError, Transient, Waiting
from capz_bastion.model import ids
from capz_bastion.model.azure import tag
from capz_bastion.model.names import ClusterKey
from capz_bastion.planner.builder import BastionBuilder, PlanBuilder
from capz_bastion.planner.grant_status import judge_grant, warn_of_blocked_sources
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.nsg.grants import grant_rule, is_rule_of
from capz_bastion.planner.nsg.public_ssh import closing_gate, judge_public_ssh, keep_closed
from capz_bastion.planner.nsg.rule_sets import RulePlanner
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import KUBERNETES_KINDS, Plan
from capz_bastion.planner.prune import Pruner, close_grants, our_rules, sound_claims
from capz_bastion.planner.strategies.azure_bastion import plan_azure_bastion
from capz_bastion.planner.strategies.base import StrategyResult
from capz_bastion.planner.strategies.control_plane import plan_control_plane
from capz_bastion.planner.strategies.jump_vm.strategy import plan_azure_machine
from capz_bastion.planner.validation import check_spec
from capz_bastion.reasons import Reason


def plan_bastion(subject: PlanInput, world: Observed) -> Plan:
    """The steps from what is to what the spec asks for. Raises before any step if it can't be."""
    build = BastionBuilder(subject, world)
    build.warnings += check_spec(subject.spec, subject.path)
    way = _way_in(build)

    firewall = RulePlanner(build)
    for gate in way.gates:
        granted = (grant_rule(grant, gate.port) for grant in subject.grants)
        firewall.gates.append(replace(gate, rules=(*gate.rules, *granted)))
    if closing := closing_gate(build, way):
        firewall.gates.append(closing)
    world.checkpoint()
    firewall.write()
    warn_of_blocked_sources(firewall, way)
    grants = {grant.name: judge_grant(firewall, way, grant) for grant in subject.grants}
    public_ssh = judge_public_ssh(firewall, closing)

    _prune(build, way)
    return replace(
        _finish(build),
        endpoints=tuple(way.endpoints),
        hosts=way.hosts,
        public_ssh=public_ssh,
        grants=grants,
        replacements=way.replacements,
        tags=tuple(sorted({*subject.cluster.tags, *_tags_still_to_remove(build)})),
    )


def plan_removal(
    owner: ClusterKey, record: Inventory, world: Observed, *, cluster_is_going: bool
) -> Plan:
    """Remove all that the record names. This needs no spec, valid or not."""
    draft = PlanBuilder(owner, record, world)
    claims = sound_claims(draft)
    if cluster_is_going and (doomed := _doomed_groups(draft)):
        claims = [
            claim
            for claim in claims
            if claim.kind in KUBERNETES_KINDS or ids.group_of(claim.id).id.lower() not in doomed
        ]
    for claim in claims:
        if claim.holds == "rules":
            close_grants(draft, claim, lambda rule: True)
    Pruner(draft, cluster_is_going=cluster_is_going).prune(claims)
    return _finish(draft)


def plan_safety(
    owner: ClusterKey,
    record: Inventory,
    world: Observed,
    *,
    has_ended: Callable[[Json], bool],
    reopen: bool = False,
    subject: PlanInput | None = None,
) -> Plan:
    """What goes on when nothing else can, in each NSG that can be read.

    Grants end. With `reopen` the deny is lifted; with a `subject` a deleted one is put back.
    """
    draft = BastionBuilder(subject, world) if subject else PlanBuilder(owner, record, world)
    public_ssh, unread = None, []
    for claim in sound_claims(draft):
        try:
            if claim.part in DENY_COMPONENTS and reopen:
                Pruner(draft).prune([claim])
                continue
            if claim.part in DENY_COMPONENTS and isinstance(draft, BastionBuilder):
                public_ssh = keep_closed(draft, is_missing=not any(our_rules(draft, claim)))
            elif claim.holds == "rules" and claim.part not in DENY_COMPONENTS:
                close_grants(draft, claim, has_ended)
        except BastionError as error:
            unread.append(error)
        draft.claim(claim)
    return replace(
        _finish(draft),
        public_ssh=public_ssh,
        unread=tuple(unread),
        replacements=record.replacements,
        tags=tuple(record.tags),
    )


def _way_in(build: BastionBuilder) -> StrategyResult:
    spec = build.subject.spec
    if not build.cluster.ready and not build.subject.built_by_capz:
        raise Waiting(Reason.WAITING_FOR_NETWORK, "the AzureCluster is not ready yet")
    if spec.azure_bastion:
        return plan_azure_bastion(build, spec.azure_bastion)
    if spec.azure_machine:
        return plan_azure_machine(build, spec.azure_machine)
    if spec.control_plane_node:
        return plan_control_plane(build, spec.control_plane_node)
    raise ValueError("a spec without a strategy has nothing to plan")


def _prune(build: BastionBuilder, way: StrategyResult) -> None:
    """Remove what is no longer wanted. An old strategy stays until the new one is ready."""
    unfinished = any(s.part == way.part and not s.for_grant for s in build.steps.values())
    taking_over = unfinished or bool(build.busy) or not way.hosts.holds

    def waits(claim: InventoryEntry) -> str:
        if build.subject.suspended and claim.kind == "MachineDeployment":
            return ""
        # Rules of this very strategy in another NSG still guard hosts that await their turn.
        outgoing = claim.part not in DENY_COMPONENTS and (
            claim.part != way.part or claim.holds == "rules"
        )
        return "what replaces it to be ready" if outgoing and taking_over else ""

    # What the new strategy has taken over from the old one is no longer the old one's.
    kept = {(c.kind, c.id.lower(), c.holds) for c in build.claims.values() if c.holds != "rules"}
    unwanted = [
        claim
        for claim in sound_claims(build)
        if claim.key not in build.claims and (claim.kind, claim.id.lower(), claim.holds) not in kept
    ]
    names = [grant.name for grant in build.subject.grants]
    for claim in unwanted:
        if claim.holds == "rules":
            close_grants(build, claim, lambda r: not any(is_rule_of(r["name"], n) for n in names))
    Pruner(build, waits).prune(unwanted)


def _doomed_groups(draft: PlanBuilder) -> set[str]:
    """The resource groups that CAPZ deletes whole, VMs and all: every one, or none."""
    if (access := draft.record.access) is None:
        return set()
    groups = [ids.ResourceGroup(access.subscription_id, name).id for name in access.resource_groups]
    mark = marks.CAPZ_OWNER_TAG_PREFIX + draft.owner.cluster
    try:
        found = [draft.world.azure(group) for group in groups if ids.is_id(group)]
    except Transient:
        raise
    except BastionError:
        return set()  # Without the right to look, we remove things one by one.
    whole = all(group is None or tag(group, mark) == "owned" for group in found)
    return {group.lower() for group in groups} if whole else set()


def _tags_still_to_remove(build: BastionBuilder) -> list[str]:
    owned = [c.id for c in build.claims.values() if c.holds == "owned" and ids.is_id(c.id)]
    resources = [build.world.azure(ids.top(resource_id)) for resource_id in owned]
    ours = [resource for resource in resources if build.is_ours(resource)]
    return [name for name in build.record.tags if any(tag(r, name) is not None for r in ours)]


def _finish(draft: PlanBuilder) -> Plan:
    return Plan(
        steps=draft.ordered_steps(),
        claims=tuple(sorted(draft.claims.values(), key=lambda claim: claim.key)),
        warnings=tuple(dict.fromkeys(draft.warnings)),
        busy=tuple(draft.busy),
        stuck=tuple(draft.stuck),
    )
