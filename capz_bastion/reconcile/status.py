"""Turning what a pass found into a Bastion's status."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import DENY_COMPONENTS
from capz_bastion.api.meta import condition_of
from capz_bastion.api.spec import STRATEGIES
from capz_bastion.api.status import Condition, Notice, Truth
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import ids
from capz_bastion.planner.nsg.grants import is_grant_rule
from capz_bastion.planner.plan import ConditionResult, Plan, Step
from capz_bastion.reasons import Reason
from capz_bastion.text import timestamp

_NETWORK_KINDS = ("SecurityGroup", "SecurityRule", "Subnet", "PublicIP")
_LONGEST_MESSAGE = 4000
_STATUS: dict[bool | None, Truth] = {True: "True", False: "False", None: "Unknown"}

Failures = Callable[[Step], BastionError | None]


@dataclass
class Report:
    """What a pass found. It starts out as what a bug would leave behind."""

    error: BastionError | None
    plan: Plan | None = None
    # Whether the plan is for a whole spec, as opposed to a removal or only what can't wait.
    complete: bool = False
    removing: bool = False
    spec: Json | None = None
    source_lost: Finding | None = None
    # Whether writes of an earlier pass were still under way when this one looked.
    unsure: bool = False


def status_of(bastion: Json, report: Report, failures: Failures, now: datetime) -> Json:
    before, plan = bastion.get("status") or {}, report.plan
    judged = _judge(report, failures)
    conditions = [condition(bastion, kind, verdict, now) for kind, verdict in judged.items()]
    # What this pass couldn't look at stands as it was last seen.
    kept = ("NetworkReady", "HostsReady", "PublicSSHClosed") if not report.removing else ()
    unknown = ConditionResult(None, Finding(Reason.NOT_OBSERVED, "see the Ready condition"))
    conditions += [
        condition_of(bastion, kind) or condition(bastion, kind, unknown, now)
        for kind in kept
        if kind not in judged
    ]
    spec = report.spec or bastion["spec"]
    status = {
        "observedGeneration": bastion["metadata"]["generation"],
        "strategy": next((name for name in STRATEGIES if name in spec), ""),
        "conditions": sorted(conditions, key=lambda c: (c["type"] != "Ready", c["type"])),
        "endpoints": before.get("endpoints") or [],
        "warnings": before.get("warnings") or [],
    }
    if plan and (report.complete or report.removing or plan.warnings):
        status["warnings"] = [_notice(warning) for warning in plan.warnings]
    if plan and (report.complete or report.removing):
        status["endpoints"] = [endpoint.wire() for endpoint in plan.endpoints]
    return status


def condition(obj: Json, kind: str, verdict: ConditionResult, now: datetime) -> Json:
    status = _STATUS[verdict.holds]
    before = condition_of(obj, kind)
    since = before.get("lastTransitionTime") if before.get("status") == status else None
    return Condition(
        type=kind,
        status=status,
        reason=verdict.finding.reason,
        message=str(verdict.finding)[:_LONGEST_MESSAGE],
        observed_generation=dig(obj, "metadata", "generation"),
        last_transition_time=since or timestamp(now),
    ).wire()


def as_finding(error: BastionError) -> Finding:
    first, *more = error.findings
    return Finding(error.reason, str(error)) if more else first


def _notice(finding: Finding) -> Json:
    fields = {"reason": finding.reason, "field": finding.field, "fix": finding.fix}
    return Notice(message=finding.cause, **fields).wire()


def _judge(report: Report, failures: Failures) -> dict[str, ConditionResult]:
    plan = report.plan or Plan((), ())
    # Grants come and go without making the bastion any less ready.
    steps = [step for step in plan.steps if not step.for_grant]
    busy = [name for name in map(ids.last, plan.busy) if not is_grant_rule({"name": name})]
    judged: dict[str, ConditionResult] = {}
    if report.complete and plan.hosts and plan.public_ssh:
        building = [
            step for step in steps if step.action != "delete" and step.part not in DENY_COMPONENTS
        ]
        network = [step for step in building if step.kind in _NETWORK_KINDS]
        judged["NetworkReady"] = _progress(network, [], failures, "the network is as specified")
        judged["HostsReady"], judged["PublicSSHClosed"] = plan.hosts, plan.public_ssh
    elif plan.public_ssh:
        judged["PublicSSHClosed"] = plan.public_ssh
    elif not report.removing and any(step.part in DENY_COMPONENTS for step in steps):
        lifted = Finding(Reason.NOT_REQUESTED, "closePublicSSH is false")
        judged["PublicSSHClosed"] = ConditionResult(False, lifted)

    up_to_date = _progress(steps, busy, failures, "everything is as specified")
    blocked = [*map(as_finding, filter(None, (report.error, *map(failures, steps)))), *plan.stuck]
    if blocked:
        up_to_date = ConditionResult(False, blocked[0])
    elif report.removing:
        cause = "nothing is left" if up_to_date.holds else up_to_date.finding.cause
        up_to_date = ConditionResult(False, Finding(Reason.REMOVING, cause))
    elif up_to_date.holds and plan.hosts and plan.hosts.finding.reason == Reason.WAITING_FOR_HOSTS:
        up_to_date = plan.hosts

    parts = [up_to_date] if blocked else []
    parts += [judged[kind] for kind in ("NetworkReady", "HostsReady") if kind in judged]
    ready = ConditionResult(True, Finding(Reason.READY, "the bastion is as specified"))
    judged["Ready"] = next((part for part in (*parts, up_to_date) if not part.holds), ready)
    judged["UpToDate"] = up_to_date
    if report.source_lost:
        judged["SourceLost"] = ConditionResult(True, report.source_lost)
    return judged


def _progress(
    steps: list[Step], busy: Iterable[str], failures: Failures, done: str
) -> ConditionResult:
    if failure := next(filter(None, map(failures, steps)), None):
        return ConditionResult(False, as_finding(failure))
    todo = [str(step) for step in steps if not step.waits]
    todo += [f"wait for {name} to settle" for name in busy]
    todo += [f"{step} after waiting for {step.waits}" for step in steps if step.waits]
    if not todo:
        return ConditionResult(True, Finding(Reason.READY, done))
    more = f", and {len(todo) - 2} more" if len(todo) > 2 else ""
    return ConditionResult(
        False, Finding(Reason.PROGRESSING, f"we have yet to {'; '.join(todo[:2])}{more}")
    )
