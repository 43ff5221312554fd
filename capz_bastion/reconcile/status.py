"""Turning the outcome of a pass into a Bastion's status."""

from datetime import datetime

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.inventory import DENY_COMPONENTS
from capz_bastion.api.spec import strategy_named_in
from capz_bastion.api.status import (
    IDLE_REASONS,
    BastionStatus,
    Condition,
    ConditionType,
    Status,
    StatusWarning,
    Truth,
)
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import BASTION
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import ids
from capz_bastion.planner.closing import Closing
from capz_bastion.planner.nsg.grants import is_grant_rule
from capz_bastion.planner.plan import ConditionResult, Plan, Step, condition_false
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.events import record_event, status_events
from capz_bastion.reconcile.outcome import Outcome
from capz_bastion.text import timestamp

_NETWORK_KINDS = ("SecurityGroup", "SecurityRule", "Subnet", "PublicIP")
_LONGEST_MESSAGE = 4000
_TRUTH: dict[bool | None, Truth] = {True: "True", False: "False", None: "Unknown"}
# The conditions that need a look at Azure. If a pass can't look, they are unknown.
_OBSERVED = (
    ConditionType.NETWORK_READY,
    ConditionType.HOSTS_READY,
    ConditionType.PUBLIC_SSH_CLOSED,
)
_JUDGED_ON_EVERY_PASS = (
    Reason.CLOSING,
    Reason.KEY_STILL_TRUSTED,
    Reason.REOPENS_SSH,
    Reason.CA_ROTATING,
    Reason.NODES_WITHOUT_KEY,
)
_AWAITING_HOSTS = (Reason.WAITING_FOR_HOSTS, Reason.WAKING)
_NOT_OBSERVED = ConditionResult(None, Finding(Reason.NOT_OBSERVED, "see the Ready condition"))
_READY = ConditionResult(True, Finding(Reason.READY, "the bastion matches the spec"))


async def write_status(kube: Kube, outcome: Outcome, now: datetime) -> Bastion:
    """Writes only if the status changed. Returns the Bastion as it is stored afterwards."""
    before, status = outcome.bastion, next_status(outcome, now)
    if status == before.status:
        return before
    after = await kube.replace(BASTION, before | {"status": status.stored()}, status=True)
    for reason, message, warn in status_events(before.status, after.status):
        await record_event(kube, after, reason, message, warn=warn)
    return after


async def correct_paused_status(
    kube: Kube, bastion: Bastion, closing: Closing, now: datetime
) -> Bastion:
    """A paused Bastion's status stands, unless it says closed while our deny is gone."""
    kind, before = ConditionType.PUBLIC_SSH_CLOSED, bastion.status
    denies = {e.key for e in bastion.readable_inventory.entries if e.component in DENY_COMPONENTS}
    is_gone = not closing.error and denies - {entry.key for entry in closing.entries}
    if not (is_gone and bastion.is_true(kind)):
        return bastion
    finding = Finding(Reason.PAUSED, "our deny is gone, and stays so during the pause", "unpause")
    unknown = next_condition(before, kind, ConditionResult(None, finding), bastion.generation, now)
    conditions = [unknown if old.type == kind else old for old in before.conditions]
    status = before.model_copy(update={"conditions": conditions})
    return await kube.replace(BASTION, bastion | {"status": status.stored()}, status=True)


def next_status(outcome: Outcome, now: datetime) -> BastionStatus:
    bastion, plan, removing = outcome.bastion, outcome.plan, outcome.action.is_removal
    before, results = bastion.status, _condition_results(outcome)

    def updated(kind: ConditionType, result: ConditionResult) -> Condition:
        old = before.condition(kind)
        held = old and (old.status, old.observed_generation) == ("True", bastion.generation)
        if old and held and result.settling:
            return old
        return next_condition(before, kind, result, bastion.generation, now)

    conditions = [updated(kind, result) for kind, result in results.items()]
    if not removing:
        unobserved = (kind for kind in _OBSERVED if kind not in results)
        conditions += [updated(kind, _NOT_OBSERVED) for kind in unobserved]

    # Endpoints that couldn't be observed stay, because they may be the only way in.
    endpoints = list(plan.endpoints) if plan and (removing or plan.hosts) else before.endpoints
    warnings = [_notice(found) for found in (*(plan.warnings if plan else ()), *outcome.warnings)]
    if not (plan and (removing or outcome.decision.inputs is not None)):
        # Nothing has judged the spec's own warnings again.
        kept = (old for old in before.warnings if old.reason not in _JUDGED_ON_EVERY_PASS)
        warnings += [old for old in kept if old not in warnings]
    return BastionStatus(
        observed_generation=bastion.generation,
        strategy=strategy_named_in(outcome.decision.spec or bastion.raw_spec) or "",
        conditions=sorted(conditions, key=lambda c: (c.type != ConditionType.READY, c.type)),
        endpoints=endpoints,
        warnings=warnings,
        user_ca=outcome.user_ca or (before.user_ca if bastion.uses_ca else ""),
    )


def next_condition(
    before: Status, kind: ConditionType, result: ConditionResult, generation: int, now: datetime
) -> Condition:
    """The condition for a result. Its transition time moves only if its status changes."""
    status, old = _TRUTH[result.holds], before.condition(kind)
    since = old.last_transition_time if old and old.status == status else ""
    return Condition(
        type=kind,
        status=status,
        reason=result.finding.reason,
        message=str(result.finding)[:_LONGEST_MESSAGE],
        observed_generation=generation,
        last_transition_time=since or timestamp(now),
    )


def as_finding(error: BastionError) -> Finding:
    first, *more = error.findings
    return Finding(error.reason, str(error)) if more else first


def _notice(finding: Finding) -> StatusWarning:
    return StatusWarning(
        reason=finding.reason, field=finding.field, message=finding.cause, fix=finding.fix
    )


def _condition_results(outcome: Outcome) -> dict[ConditionType, ConditionResult]:
    plan = outcome.plan or Plan((), ())
    # Grants come and go without making the bastion any less ready.
    steps = [step for step in plan.steps if not step.for_grant]
    busy = [key for key in plan.busy if not is_grant_rule(ids.last(key))]

    results: dict[ConditionType, ConditionResult] = {}
    if plan.hosts and outcome.decision.inputs is not None:
        building = (s for s in steps if s.verb != "delete" and s.component not in DENY_COMPONENTS)
        network = [step for step in building if step.kind in _NETWORK_KINDS]
        done = "the network matches the spec"
        results[ConditionType.NETWORK_READY] = _progress(outcome, network, [], done)
    if plan.hosts:
        results[ConditionType.HOSTS_READY] = plan.hosts
    # Ready reports the first of these that doesn't hold.
    needed_for_ready = list(results.values())

    errors = filter(None, (outcome.error, *map(outcome.error_of, steps)))
    up_to_date = _progress(outcome, steps, busy, "everything matches the spec")
    if problem := next(iter([*map(as_finding, errors), *plan.stuck]), None):
        up_to_date = ConditionResult(False, problem)
        needed_for_ready.insert(0, up_to_date)
    elif outcome.action.is_removal:
        cause = "nothing is left" if up_to_date.holds else up_to_date.finding.cause
        up_to_date = condition_false(Reason.REMOVING, cause)
    elif up_to_date.holds and plan.hosts and plan.hosts.finding.reason in _AWAITING_HOSTS:
        up_to_date = plan.hosts
    results[ConditionType.UP_TO_DATE] = up_to_date
    idle = plan.hosts if plan.hosts and plan.hosts.finding.reason in IDLE_REASONS else None
    # Deleting the hosts of an unused bastion makes it no less ready.
    if not (idle and idle.finding.reason == Reason.GOING_IDLE):
        needed_for_ready.append(up_to_date)
    unmet = (result for result in needed_for_ready if not result.holds)
    results[ConditionType.READY] = next(unmet, idle or _READY)

    if plan.public_ssh:
        results[ConditionType.PUBLIC_SSH_CLOSED] = plan.public_ssh
    elif not outcome.action.is_removal and any(s.component in DENY_COMPONENTS for s in steps):
        lifted = condition_false(Reason.NOT_REQUESTED, "closePublicSSH is false")
        results[ConditionType.PUBLIC_SSH_CLOSED] = lifted
    if outcome.source_lost:
        results[ConditionType.SOURCE_LOST] = ConditionResult(True, outcome.source_lost)
    return results


def _progress(outcome: Outcome, steps: list[Step], busy: list[str], done: str) -> ConditionResult:
    if error := next(filter(None, map(outcome.error_of, steps)), None):
        return ConditionResult(False, as_finding(error))
    todo = [str(step) for step in steps if not step.blocked_by]
    todo += [f"wait for {ids.last(key)} to settle" for key in busy]
    todo += [f"{step} after waiting for {step.blocked_by}" for step in steps if step.blocked_by]
    if not todo:
        return ConditionResult(True, Finding(Reason.READY, done))
    more = f", and {len(todo) - 2} more" if len(todo) > 2 else ""
    finding = Finding(Reason.PROGRESSING, f"we have yet to {'; '.join(todo[:2])}{more}")
    return ConditionResult(False, finding, not steps and all(map(ids.is_security_group, busy)))
