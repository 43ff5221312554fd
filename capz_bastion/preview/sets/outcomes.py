"""From the controller's plans for sets to a report, and to the Bastions that stand in the end.

The controller plans only the writes that are due now. A preview also shows those that wait.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from capz_bastion.api.bastion_set import TEMPLATE_PATH
from capz_bastion.api.raw import Json
from capz_bastion.errors import Finding
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.sets import status
from capz_bastion.planner.sets.changes import spec_before_turn, uses_our_cloud_init
from capz_bastion.planner.sets.fleet import Fleet
from capz_bastion.planner.sets.membership import Member
from capz_bastion.planner.sets.planner import SetPlan, SetStep, plan_sets
from capz_bastion.planner.sets.rollout import is_unavailable
from capz_bastion.planner.strategies.select import check_spec
from capz_bastion.preview.reach import Reach, Rollout
from capz_bastion.preview.report import SetReport
from capz_bastion.preview.sets.sources import SetSource
from capz_bastion.reasons import Reason
from capz_bastion.text import some_of

_PAUSED = "it is paused, so nothing is written yet"
_KEYS, _CERTIFICATES = "azureMachine.sshPublicKeys", "access.certificates"


@dataclass(frozen=True)
class SetOutcome:
    source: SetSource
    report: SetReport
    # The spec that each Bastion has once the rollout is over, without `clusterName`.
    specs: Mapping[ClusterKey, Json]


def set_outcomes(
    sources: Mapping[str, SetSource], fleet: Fleet, *, whole_fleet: bool = True
) -> list[SetOutcome]:
    """By name. Without the `whole_fleet`, nothing tells whose turn it is."""
    now = datetime.now(UTC)
    plans = plan_sets((s.bastion_set for s in sources.values() if not s.errors), fleet, now)
    outcomes = [
        SetOutcome(source, SetReport(name, errors=source.errors), {})
        for name, source in sources.items()
        if source.errors
    ]
    for plan in plans:
        source, steps = sources[plan.bastion_set.name], {s.cluster: s for s in plan.steps}
        specs = _final_specs(plan, steps)
        clusters = sorted(_reaches(plan, plans, steps, specs), key=lambda one: str(one.cluster))
        warnings, rollout = list(_warnings(plan, clusters)), None
        if not whole_fleet:
            clusters = [replace(reach, has_turn=None) for reach in clusters]
        elif not plan.error:
            rollout, progress = _rollout(plan), status.up_to_date(plan, {}, now).finding
            warnings += [progress] if progress.reason == Reason.ROLLOUT_HALTED else []
        errors = [*map(source.locate, plan.error.findings if plan.error else ())]
        located = [source.locate(found) if found.field else found for found in warnings]
        report = SetReport(plan.bastion_set.name, clusters, rollout, located, errors)
        outcomes.append(SetOutcome(source, report, specs))
    return sorted(outcomes, key=lambda outcome: outcome.report.name)


def _final_specs(plan: SetPlan, steps: Mapping[ClusterKey, SetStep]) -> dict[ClusterKey, Json]:
    members, template = plan.clusters.members, dict(plan.bastion_set.template)
    if plan.error:
        return {m.key: steps[m.key].spec if m.key in steps else m.bastion.spec for m in members}
    return dict.fromkeys((*(member.key for member in members), *plan.clusters.missing), template)


def _reaches(
    plan: SetPlan,
    plans: list[SetPlan],
    steps: Mapping[ClusterKey, SetStep],
    specs: Mapping[ClusterKey, Json],
) -> Iterator[Reach]:
    clusters = plan.clusters
    for key, bastion in clusters.missing.items():
        if plan.error:
            yield Reach(key, "skip", "the template has errors")
        else:
            yield Reach(key, "create", bastion=bastion)
    for member in clusters.members:
        yield _member(plan, member, specs[member.key], steps.get(member.key))
    for member in clusters.unmatched:
        yield _unmatched(plan, member, steps.get(member.key))
    leaving = {reach.cluster: reach for reach in _handed_over(plan, plans)}
    yield from leaving.values()
    for key, found in clusters.skipped.items():
        if key not in leaving:
            yield Reach(key, "skip", found.cause)


def _handed_over(plan: SetPlan, plans: list[SetPlan]) -> Iterator[Reach]:
    """The set's Bastions that another set, or the cluster's own Bastion, takes over."""
    for other in plans:
        takers = [(member, "its own Bastion") for member in other.clusters.superseded]
        if other is not plan:
            takers += [(m, f"set {other.bastion_set.name}") for m in other.clusters.members]
        for member, taker in takers:
            if member.bastion.set_name == plan.bastion_set.name:
                yield Reach(member.key, "handOver", f"{taker} takes over", member.bastion.name)


def _member(plan: SetPlan, member: Member, final: Json, step: SetStep | None) -> Reach:
    bastion, notes = member.bastion, []
    if bastion.set_name != plan.bastion_set.name:
        notes.append(f"taken over from set {bastion.set_name}")
    elif bastion.spec == final:
        return Reach(member.key, "keep", bastion=bastion.name)
    notes += [_PAUSED] if member.paused else []
    before_turn = final if plan.error else spec_before_turn(bastion.spec, final)
    at_once, paced = _changed(bastion.spec, before_turn), _changed(before_turn, final)
    changes_logins = _KEYS in at_once or _CERTIFICATES in at_once
    return Reach(
        member.key,
        "update",
        "; ".join(notes),
        bastion.name,
        at_once,
        paced,
        has_turn=(step is not None and step.spec == final) if paced else None,
        replaces_at_once=changes_logins and uses_our_cloud_init(before_turn),
    )


def _unmatched(plan: SetPlan, member: Member, step: SetStep | None) -> Reach:
    found = plan.bastion_set
    why = "the set is being deleted" if found.deleting else "it no longer matches"
    if step:
        return Reach(member.key, "prune", f"{why}, and prune is true", member.bastion.name)
    if found.prunes and member.paused:
        return Reach(member.key, "prune", f"{why}; {_PAUSED}", member.bastion.name)
    because = "the template has errors" if found.prunes else "prune is false"
    return Reach(member.key, "leave", f"{why}, and {because}", member.bastion.name)


def _changed(old: Json, new: Json, at: str = "") -> list[str]:
    """The fields that differ. Values stay out of a report, because `cloudInit` may be private."""
    fields = []
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        # A strategy that comes or goes is one change, but `access` is only a heading.
        if key == "access" and not at:
            before, after = before or {}, after or {}
        below = []
        if isinstance(before, dict) and isinstance(after, dict):
            below = _changed(before, after, f"{at}{key}.")
        fields += below or [f"{at}{key}"]
    return fields


def _rollout(plan: SetPlan) -> Rollout:
    spec, members = plan.bastion_set.spec, plan.clusters.members
    unavailable = [member.key for member in members if is_unavailable(member)]
    return Rollout(spec.max_unavailable, spec.most_unavailable(len(members)), unavailable)


def _warnings(plan: SetPlan, clusters: list[Reach]) -> Iterator[Finding]:
    def names(outcome: str) -> str:
        return some_of([str(reach.cluster) for reach in clusters if reach.outcome == outcome])

    if pruned := names("prune"):
        cause = f"the bastion of {pruned} is deleted, which opens public SSH again"
        yield Finding(Reason.REMOVING, cause, "check the selectors and the labels", "spec.prune")
    if left := names("leave"):
        cause = f"the bastion of {left} stays as it is, and is still billed"
        yield Finding(Reason.LEFT_BEHIND, cause, "delete that Bastion, or set prune")
    if not plan.clusters.matched and not plan.bastion_set.deleting:
        cause, fix = "it matches no cluster in this plan", "check the selectors and the labels"
        yield Finding(Reason.NO_MATCH, cause, fix, "spec.clusterSelector")
    if not (plan.error or plan.clusters.members or plan.clusters.missing):
        # Otherwise the plan of each Bastion has these.
        yield from check_spec(plan.bastion_set.spec.template.spec, TEMPLATE_PATH)
