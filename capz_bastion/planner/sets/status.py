"""What a set reports: how far its clusters have got, and where a rollout is stuck."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from capz_bastion.api.bastion_set import MOST_LISTED, ClusterNote, SetStatus
from capz_bastion.errors import Finding
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.plan import ConditionResult, condition_false
from capz_bastion.planner.sets.membership import Member
from capz_bastion.planner.sets.planner import SetPlan
from capz_bastion.planner.sets.rollout import is_unavailable
from capz_bastion.reasons import Reason
from capz_bastion.text import some_of, timestamp

# Twice what an Azure Bastion host takes. It only changes what we report: a rollout never moves on.
_PATIENCE = timedelta(minutes=20)
# The reasons of a Bastion that will probably be ready by itself.
_UNDER_WAY = (Reason.PROGRESSING, Reason.WAITING_FOR_HOSTS, Reason.WAKING)
_BEING_CREATED = Finding(Reason.PROGRESSING, "its Bastion is being created")


def counts(plan: SetPlan, failures: Mapping[ClusterKey, Finding]) -> SetStatus:
    """The status without its conditions. `failures` are those of the plan's steps."""
    clusters, unready = plan.clusters, _unready(plan, failures)
    left = Finding(Reason.LEFT_BEHIND, "its Bastion stays as it is", "delete that, or set prune")
    pruned = Finding(Reason.REMOVING, "its Bastion is deleted, unless the cluster is paused")
    default = pruned if plan.bastion_set.prunes else left
    return SetStatus(
        observed_generation=plan.bastion_set.generation,
        matched=clusters.matched,
        ready=len(clusters.members) + len(clusters.missing) - len(unready),
        up_to_date=len(clusters.members) - len(_outdated(plan)),
        skipped=_notes(clusters.skipped),
        unready=_notes(unready),
        unmatched=_notes({m.key: failures.get(m.key, default) for m in clusters.unmatched}),
    )


def up_to_date(
    plan: SetPlan, failures: Mapping[ClusterKey, Finding], now: datetime
) -> ConditionResult:
    members, outdated = plan.clusters.members, _outdated(plan)
    if plan.error:
        return condition_false(plan.error.reason, str(plan.error))
    if plan.bastion_set.deleting:
        left = some_of([str(member.key) for member in plan.clusters.unmatched])
        return condition_false(Reason.REMOVING, f"we have yet to prune {left}")
    rolling = [member for member in members if member.bastion.is_rolling]
    progress = f"{len(members) - len(outdated)} of {len(members)} clusters have the template"
    has_turns = any(s.rolling_since and s.why and s.cluster not in failures for s in plan.steps)
    # Clusters that have lost their way in for another reason use up `maxUnavailable` too.
    in_the_way = [m for m in members if is_unavailable(m)] if outdated and not rolling else []
    stuck = [member for member in rolling if _is_stuck(member, now)] or in_the_way
    if stuck and not has_turns:
        names, first = some_of([str(member.key) for member in stuck]), stuck[0]
        cause = (
            f"{progress}, and the rollout waits for {names}. {first.key}: {first.bastion.problem}"
        )
        return condition_false(Reason.ROLLOUT_HALTED, cause)
    if failures:
        key, failure = min(failures.items(), key=lambda item: str(item[0]))
        return condition_false(failure.reason, f"the Bastion of {key} can't be written: {failure}")
    if waited_for := [str(member.key) for member in rolling or outdated]:
        return condition_false(Reason.ROLLING_OUT, f"{progress}; next are {some_of(waited_for)}")
    if plan.clusters.missing:
        cause = f"{len(plan.clusters.missing)} Bastions are being created"
        return condition_false(Reason.PROGRESSING, cause)
    return ConditionResult(True, Finding(Reason.READY, "every Bastion has the template"))


def ready(plan: SetPlan, rollout: ConditionResult) -> ConditionResult:
    """`rollout` is the UpToDate condition."""
    if not rollout.holds:
        return rollout
    if unready := [str(key) for key in _unready(plan, {})]:
        cause, fix = f"the Bastions of {some_of(unready)} are not ready", "see status.unready"
        return condition_false(Reason.BASTIONS_NOT_READY, cause, fix)
    if not plan.clusters.matched:
        return ConditionResult(True, Finding(Reason.NO_MATCH, "no Azure cluster matches yet"))
    served, skipped = len(plan.clusters.members), len(plan.clusters.skipped)
    cause = f"{served} Bastion(s) are ready, and {skipped} cluster(s) are skipped"
    return ConditionResult(True, Finding(Reason.READY, cause))


def _outdated(plan: SetPlan) -> list[Member]:
    template = plan.bastion_set.template
    return [member for member in plan.clusters.members if member.bastion.spec != template]


def _unready(plan: SetPlan, failures: Mapping[ClusterKey, Finding]) -> dict[ClusterKey, Finding]:
    """Waking and suspension are part of a healthy bastion's life."""
    problems = {member.key: member.bastion.problem for member in plan.clusters.members}
    routine = (Reason.WAKING, Reason.SUSPENDING, Reason.SUSPENDED)
    found = {key: why for key, why in problems.items() if why and why.reason not in routine}
    not_written = Finding(plan.error.reason, "see the set") if plan.error else _BEING_CREATED
    return found | {key: failures.get(key, not_written) for key in plan.clusters.missing}


def _is_stuck(member: Member, now: datetime) -> bool:
    problem = member.bastion.problem
    is_late = member.bastion.rolling_since < timestamp(now - _PATIENCE)
    return is_late or (problem is not None and problem.reason not in _UNDER_WAY)


def _notes(findings: Mapping[ClusterKey, Finding]) -> list[ClusterNote]:
    listed = sorted(findings.items(), key=lambda item: str(item[0]))[:MOST_LISTED]
    return [
        ClusterNote(namespace=key.namespace, name=key.cluster, reason=why.reason, message=str(why))
        for key, why in listed
    ]
