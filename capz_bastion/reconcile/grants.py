"""A BastionGrant's life cycle: its finalizer, its Ready condition, its events and its deletion.

The Bastion's plan writes and deletes the rule. The finalizer is added before the rule is written
and removed once the rule is seen gone, so a grant may be open exactly while it has the finalizer.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from capz_bastion.api.grant import BastionGrant, GrantStatus
from capz_bastion.api.raw import merged
from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Kube, NotFound
from capz_bastion.clients.kube.kinds import GRANT
from capz_bastion.errors import BastionError, Finding, Transient
from capz_bastion.model import ids
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.nsg.grants import GrantReview, is_rule_of
from capz_bastion.planner.plan import ConditionResult, condition_false
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.events import record_event
from capz_bastion.reconcile.outcome import Outcome
from capz_bastion.reconcile.status import as_finding, next_condition

# An expired grant stays for a while, to tell whoever was shut out why.
RETENTION = timedelta(hours=1)
_OPEN = (Reason.IN_FORCE, Reason.NO_READY_ENDPOINT)
_READY = ConditionType.READY


class GrantReconciler:
    """One cluster's grants during one pass."""

    def __init__(self, kube: Kube, objects: ClusterObjects, now: datetime) -> None:
        self.kube, self.objects, self.now = kube, objects, now
        self.review = GrantReview.of(objects, now)
        self._grants = {grant.name: grant for grant in objects.grants if not grant.moving}

    @property
    def grants(self) -> list[BastionGrant]:
        """With the finalizers that they have now."""
        return list(self._grants.values())

    @property
    def next_deadline(self) -> datetime | None:
        """When the next grant must be closed or deleted."""
        ends = [grant.expires_at for grant in self.review.active]
        ends += [due for name in self.review.refused if (due := self._delete_at(name))]
        return min((end for end in ends if end > self.now), default=None)

    async def add_finalizers(self) -> None:
        """Call this before any rule is written. A grant that can't get one is not opened."""
        if not (self.objects.cluster and self.objects.serving):
            return
        for name, grant in [(one.name, self._grants[one.name]) for one in self.review.active]:
            changes = {
                "finalizers": grant.finalizers_with_ours,
                "ownerReferences": grant.owners_with([self.objects.cluster.reference]),
            }
            if merged(grant["metadata"], changes) == grant["metadata"]:
                continue
            try:
                self._grants[name] = await self.kube.patch(GRANT, grant, {"metadata": changes})
            except Transient:
                raise
            except BastionError as error:
                # A webhook that refuses this one grant must not keep the others from ending.
                if not grant.has_our_finalizer:
                    self.review = self.review.refusing(name, error.findings[0])

    async def write_statuses(
        self, outcomes: list[Outcome], writes_in_flight: Collection[str] = ()
    ) -> None:
        """`outcomes` are those of the cluster's Bastions, the serving one first."""
        outcomes = [one for one in outcomes if not self.objects.is_duplicate(one.bastion)]
        for grant in self.grants:
            try:
                if grant.name in self.review.refused:
                    await self._close(grant, outcomes, writes_in_flight)
                elif not (self.objects.paused and grant.status.condition(_READY)):
                    await self._write_status(grant, self._ready_condition(grant, outcomes))
            except NotFound:
                continue

    def _ready_condition(self, grant: BastionGrant, outcomes: list[Outcome]) -> ConditionResult:
        if not outcomes:
            cause = f"cluster {self.objects.owner.cluster} has no bastion"
            finding = Finding(Reason.NO_BASTION, cause, "give it one", "spec.clusterName")
            return ConditionResult(False, finding)
        if self.objects.paused:
            return condition_false(Reason.PAUSED, "nothing is opened while the cluster is paused")
        serving = outcomes[0]
        if failure := _step_failure(grant.name, serving):
            return ConditionResult(False, failure)
        if serving.plan and grant.name in serving.plan.grants:
            return serving.plan.grants[grant.name]
        error, before = serving.error, grant.status.condition(_READY)
        state = f"can't be planned: {error}" if error else "is being removed"
        may_be_open = before and before.status != "False" and not serving.action.is_removal
        finding = Finding(Reason.BASTION_NOT_READY, f"the bastion {state}")
        return ConditionResult(None if may_be_open else False, finding)

    async def _close(
        self, grant: BastionGrant, outcomes: list[Outcome], writes_in_flight: Collection[str]
    ) -> None:
        name, why = grant.name, self.review.refused[grant.name]
        if grant.has_our_finalizer:
            for outcome in outcomes:
                if writes_in_flight or _may_have_rule(name, outcome):
                    obstacle = _step_failure(name, outcome) or outcome.error
                    detail = f": {obstacle}" if obstacle else ""
                    cause = f"{why.cause}, and its rule is not gone yet{detail}"
                    await self._write_status(grant, condition_false(Reason.CLOSING, cause))
                    return
            changes = {"metadata": {"finalizers": grant.finalizers_without_ours}}
            # The answer for an object that this patch deletes still lists the finalizer.
            grant = BastionGrant(merged(await self.kube.patch(GRANT, grant, changes), changes))
            self._grants[name] = grant
            await self._record_event(grant, Reason.GRANT_CLOSED, why.cause)
        if (due := self._delete_at(name)) and due <= self.now and not self.objects.paused:
            await self.kube.delete(GRANT, grant)
        elif not grant.deleting:
            await self._write_status(grant, ConditionResult(False, why))

    def _delete_at(self, name: str) -> datetime | None:
        expired = self.review.refused[name].reason == Reason.EXPIRED
        return self._grants[name].spec.expires_at + RETENTION if expired else None

    async def _write_status(self, grant: BastionGrant, result: ConditionResult) -> None:
        ready = next_condition(grant.status, _READY, result, grant.generation, self.now)
        status = GrantStatus(observed_generation=grant.generation, conditions=[ready])
        if status == grant.status:
            return
        await self.kube.replace(GRANT, grant | {"status": status.stored()}, status=True)
        if result.finding.reason in _OPEN and grant.status.reason(_READY) not in _OPEN:
            await self._record_event(grant, Reason.GRANT_OPENED, result.finding.cause)

    async def _record_event(self, grant: BastionGrant, reason: Reason, what: str) -> None:
        ranges, why = ", ".join(grant.cidrs), grant.reason or "none given"
        message = f"grant {grant.name} for {ranges}: {what}; reason: {why}"
        # The event goes on the Bastion, which outlives the grant.
        await record_event(self.kube, self.objects.serving or grant, reason, message)


def _step_failure(grant: str, outcome: Outcome) -> Finding | None:
    steps = (s for s in (outcome.plan.steps if outcome.plan else ()) if is_rule_of(s.name, grant))
    return next(map(as_finding, filter(None, map(outcome.error_of, steps))), None)


def _may_have_rule(grant: str, outcome: Outcome) -> bool:
    """False only if the pass read every NSG, and found no rule of the grant left to delete."""
    if outcome.plan is None or outcome.plan.read_errors:
        return True
    pending = (*(step.key for step in outcome.plan.steps), *outcome.plan.busy)
    return any(is_rule_of(ids.last(key), grant) for key in pending)
