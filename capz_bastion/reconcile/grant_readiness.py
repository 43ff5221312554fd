"""Judging whether a grant is open, by what a pass has planned and what closing has seen."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import LONGEST_WAKE, BastionGrant
from capz_bastion.api.status import ConditionType
from capz_bastion.errors import BastionError, Finding, Transient
from capz_bastion.model import ids
from capz_bastion.model.azure import SecurityRule
from capz_bastion.planner.closing import Closing
from capz_bastion.planner.nsg.grants import GrantReview, expiry_of, is_rule_of
from capz_bastion.planner.plan import ConditionResult, condition_false
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.outcome import Outcome
from capz_bastion.reconcile.status import as_finding
from capz_bastion.text import timestamp

# The reasons under which a grant's rule is in place.
OPEN = (Reason.IN_FORCE, Reason.NO_READY_ENDPOINT, Reason.WAKING)
_OBSTRUCTED = (Reason.NO_READY_ENDPOINT, Reason.WAKING, Reason.BLOCKED)
_READY = ConditionType.READY


@dataclass(frozen=True)
class Readiness:
    """The Ready condition of the grants that are not refused."""

    review: GrantReview
    closing: Closing | None
    writes_in_flight: Collection[str] = ()

    def condition(self, grant: BastionGrant, outcomes: list[Outcome]) -> ConditionResult | None:
        """None if the condition stands as it is."""
        if not outcomes:
            cause = f"cluster {grant.cluster_name} has no bastion"
            finding = Finding(Reason.NO_BASTION, cause, "give it one", "spec.clusterName")
            return ConditionResult(False, finding)
        if self.review.paused:
            return self._while_paused(grant)
        serving = outcomes[0]
        if failure := step_failure(grant.name, serving):
            return ConditionResult(False, as_finding(failure))
        error, before = serving.error, grant.status.condition(_READY)
        if isinstance(error, Transient) and serving.bastion.is_asleep:
            # Waiting helps, so the command that waits must neither give up nor connect.
            reason = Reason.WAKING if grant.status.reason(_READY) in OPEN else Reason.OPENING
            return condition_false(reason, f"a read is being retried: {error}")
        if serving.plan and (result := serving.plan.grants.get(grant.name)):
            is_current = before and before.observed_generation == grant.generation
            was_open = is_current and grant.status.reason(_READY) in OPEN
            return None if result.settling and was_open else self._woken(grant, result, serving)
        finding = Finding(Reason.BASTION_NOT_READY, f"the bastion can't be planned: {error}")
        may_be_open = before and (before.status != "False" or before.reason == Reason.OPENING)
        return ConditionResult(None if may_be_open or self._rules_of(grant) else False, finding)

    def _woken(
        self, grant: BastionGrant, result: ConditionResult, serving: Outcome
    ) -> ConditionResult:
        """The result, with what the plan can't know of our writes to an on-demand bastion."""
        if serving.plan is None or serving.plan.usage is None:
            return result
        if result.finding.reason == Reason.WAKING and serving.step_errors:
            error = next(iter(serving.step_errors.values()))
            return condition_false(Reason.WAKING, f"a step is being retried: {error}")
        # A deletion that Azure has yet to show would cut off the person whom we let in.
        hosts = (endpoint.resource_id.lower() for endpoint in serving.plan.endpoints)
        is_new = grant.status.reason(_READY) != Reason.IN_FORCE
        if result.holds and is_new and any(host in self.writes_in_flight for host in hosts):
            return condition_false(Reason.WAKING, "a write to the host has yet to finish")
        return result

    def _while_paused(self, grant: BastionGrant) -> ConditionResult | None:
        """Nothing is opened or extended, so the grant is what its rule in Azure says."""
        if ends := [end for end in map(expiry_of, self._rules_of(grant)) if end]:
            if min(ends) <= self.review.now:
                return condition_false(Reason.CLOSING, "its rule is overdue, and can't be extended")
            until = Finding(Reason.IN_FORCE, f"open until {timestamp(min(*ends, grant.ends_at))}")
            stands = grant.status.reason(_READY) in _OBSTRUCTED
            return None if stands else ConditionResult(True, until)
        if grant.status.certificate and not grant.cidrs:
            return None
        if grant.may_be_open and not (self.closing and self.closing.is_conclusive):
            return None
        return condition_false(Reason.PAUSED, "nothing is opened while the cluster is paused")

    def _rules_of(self, grant: BastionGrant) -> list[SecurityRule]:
        return self.closing.rules_of_grant(grant.name) if self.closing else []


def start_of(
    grant: BastionGrant, result: ConditionResult | None, bastion: Bastion, now: datetime
) -> str:
    """An admitted grant's `status.startsAt`. Once it is set, it only moves to an earlier time."""
    before, reason = grant.status.starts_at, result and result.finding.reason
    waits = bastion.is_asleep or reason == Reason.WAKING
    if before:
        return before if waits else min(before, timestamp(now))
    if not bastion.is_on_demand:
        return ""
    if waits and grant.status.reason(_READY) != Reason.IN_FORCE:
        return timestamp(datetime.fromisoformat(grant.created_at) + LONGEST_WAKE)
    return grant.created_at


def may_be_open(grant: BastionGrant, closing: Closing) -> bool:
    if closing.rules_of_grant(grant.name):
        return True
    ready = grant.status.condition(_READY)
    if ready and (ready.status, ready.reason) == ("False", Reason.BASTION_NOT_READY):
        # No rule was ever planned for it, so there is nothing to search for.
        closing = replace(closing, search_error=None)
    return grant.may_be_open and not closing.is_conclusive


def step_failure(grant: str, outcome: Outcome) -> BastionError | None:
    steps = (s for s in (outcome.plan.steps if outcome.plan else ()) if is_rule_of(s.name, grant))
    return next(filter(None, map(outcome.error_of, steps)), None)


def may_have_rule(grant: str, outcome: Outcome) -> bool:
    """False only if the pass read every NSG, and found no rule of the grant left to delete."""
    if outcome.plan is None or outcome.plan.read_errors:
        return True
    pending = (*(step.key for step in outcome.plan.steps), *outcome.plan.busy)
    return any(is_rule_of(ids.last(key), grant) for key in pending)
