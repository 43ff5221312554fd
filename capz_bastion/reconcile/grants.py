"""A BastionGrant's life cycle: its finalizer, its Ready condition, its events and its deletion.

The Bastion's plan writes the rule, and closing deletes it. The finalizer is added before the rule
is written, and removed once it is seen gone. Between its end and that moment a grant is overdue.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from capz_bastion.api import marks
from capz_bastion.api.grant import LONGEST_GRANT, BastionGrant, GrantStatus, NodeKey
from capz_bastion.api.raw import Json, merged
from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Kube, NotFound, Refused
from capz_bastion.clients.kube.kinds import GRANT
from capz_bastion.errors import BastionError, Finding, Transient
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.access.verification import Verification
from capz_bastion.planner.closing import Closing
from capz_bastion.planner.nsg.grants import GrantReview, expiry_of, is_rule_of
from capz_bastion.planner.plan import ConditionResult, Step, condition_false
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.events import record_event
from capz_bastion.reconcile.grant_readiness import (
    OPEN,
    Readiness,
    may_be_open,
    may_have_rule,
    start_of,
    step_failure,
)
from capz_bastion.reconcile.identity import is_lost_with_namespace
from capz_bastion.reconcile.outcome import Outcome
from capz_bastion.reconcile.status import next_condition
from capz_bastion.text import timestamp

StepErrors = Callable[[Step], BastionError | None]

# An expired grant stays for a while, to tell whoever was shut out why.
RETENTION = timedelta(hours=1)
# Closing takes a write or two. Past this, an overdue grant gets an event even without an error.
_PATIENCE = timedelta(minutes=1)
# A grant that is refused for one of these has not ended: the next pass tries to admit it again.
_RETRIED = (Reason.WAITING, Reason.NOT_RECORDED)
_REPORTS_AT_ONCE = 4
_FAR_OFF = 2 * LONGEST_GRANT
_READY = ConditionType.READY


@dataclass(frozen=True)
class Credentials:
    """What an admitted grant's status holds for logging in."""

    certificate: str = ""
    expires_at: str = ""
    node_keys: list[NodeKey] = field(default_factory=list)
    # Why the grant isn't ready, even once its rule is.
    obstacle: Finding | None = None

    @classmethod
    def of(cls, grant: BastionGrant) -> Self:
        status = grant.status
        return cls(status.certificate, status.certificate_expires_at, status.node_keys)


class GrantReconciler:
    """One cluster's grants during one pass."""

    def __init__(
        self,
        kube: Kube,
        objects: ClusterObjects,
        now: datetime,
        verification: Verification | None = None,
    ) -> None:
        self.kube, self.objects, self.now = kube, objects, now
        self.verification = verification or Verification()
        self.review = GrantReview.of(objects, now, self.verification)
        self._credentials: dict[str, Credentials] = {}
        self._grants = {grant.name: grant for grant in objects.grants if not grant.moving}
        # The ended grants that may still be open, and the names of rules that have no grant.
        self.overdue: set[str] = set()
        self._closing: Closing | None = None
        # The grants that had ended when closing ran.
        self._ended: list[str] = []

    @property
    def grants(self) -> list[BastionGrant]:
        """With the finalizers that they have now."""
        return list(self._grants.values())

    @property
    def active(self) -> list[BastionGrant]:
        return [self._grants[grant.name] for grant in self.review.active]

    @property
    def may_be_overdue(self) -> bool:
        """As far as Kubernetes knows."""
        return any(self._grants[name].may_be_open for name in self.review.refused)

    @property
    def is_closing(self) -> bool:
        """Whether an ended grant is overdue, or has yet to lose our finalizer."""
        return bool(self.overdue) or any(self._grants[n].has_our_finalizer for n in self._ended)

    @property
    def next_deadline(self) -> datetime | None:
        """When the next grant must be closed or deleted."""
        ends = [grant.ends_at for grant in self.grants]
        ends += [due for name in self.review.refused if (due := self._delete_at(name))]
        if self._closing and self.review.paused:
            ends += filter(None, (expiry_of(rule.live) for rule in self._closing.rules))
        # No grant lasts this long, and a timer can't wait for the year 9999.
        return min((end for end in ends if self.now < end < self.now + _FAR_OFF), default=None)

    def is_closed(self, name: str) -> bool:
        """Whether the grant is refused, and closing has found that it has no rule."""
        return name in self._ended and name not in self.overdue

    def refuse(self, name: str, why: Finding) -> None:
        self.review = self.review.refusing(name, why)

    async def add_finalizers(self) -> None:
        for grant in self.active:
            await self.add_finalizer(grant.name)

    async def add_finalizer(self, name: str) -> None:
        """Call this before its rule is written. A grant that can't get one is not opened."""
        grant, cluster = self._grants[name], self.objects.cluster
        if not (cluster and self.objects.serving):
            return
        changes = {
            "finalizers": grant.finalizers_with_ours,
            "ownerReferences": grant.owners_with([cluster.reference]),
            **_restore_mark(grant),
        }
        if merged(grant["metadata"], changes) == grant["metadata"]:
            return
        try:
            self._grants[name] = await self.kube.patch(GRANT, grant, {"metadata": changes})
        except Transient:
            raise
        except BastionError as error:
            # A webhook that refuses this one grant must not keep the others from ending.
            if not grant.has_our_finalizer:
                self.refuse(name, error.findings[0])

    async def publish(self, name: str, credentials: Credentials) -> None:
        """A new certificate is written at once. The rest goes with the Ready condition."""
        grant, self._credentials[name] = self._grants[name], credentials
        if credentials.certificate != grant.status.certificate:
            opening = condition_false(Reason.OPENING, "it has its certificate, and is being opened")
            await self._write_status(grant, None if grant.was_admitted else opening)

    def review_closing(self, closing: Closing) -> None:
        """Find the grants that are overdue, by what closing has seen."""
        self._closing, self._ended = closing, list(self.review.refused)
        ending = (step.name for step in closing.steps if step.for_grant)
        self.overdue = {r for r in ending if not any(is_rule_of(r, name) for name in self._grants)}
        self.overdue |= {n for n in self._ended if may_be_open(self._grants[n], closing)}

    async def write_ended(self, error_of: StepErrors) -> None:
        """Report each grant that has ended as closed or as overdue."""
        closing = self._closing or Closing()
        failure, namespace = closing.error, self.objects.owner.namespace
        is_lost = bool(failure and await is_lost_with_namespace(self.kube, namespace, failure))

        async def report(grant: BastionGrant) -> None:
            steps = [s for s in closing.steps if is_rule_of(s.name, grant.name) or s.rules == ()]
            obstacle = next(filter(None, map(error_of, steps)), failure)
            if is_lost and grant.deleting:
                await self._give_up(grant, obstacle)
            else:
                await self._end(grant, grant.name in self.overdue, obstacle)

        await _for_each(report, [self._grants[name] for name in self._ended])

    async def write_statuses(
        self, outcomes: list[Outcome], writes_in_flight: Collection[str] = ()
    ) -> None:
        """`outcomes` are those of the cluster's Bastions, the serving one first.

        Their plans also decide for the ended grants that `review_closing` hasn't seen.
        """
        outcomes = [one for one in outcomes if not self.objects.is_duplicate(one.bastion)]
        readiness = Readiness(self.review, self._closing, writes_in_flight)

        async def report(grant: BastionGrant) -> None:
            if grant.name not in self.review.refused:
                result = readiness.condition(grant, outcomes)
                obstacle = self._credentials.get(grant.name, Credentials()).obstacle
                if obstacle and (result is None or result.finding.reason in OPEN):
                    result = ConditionResult(False, obstacle)
                start = start_of(grant, result, outcomes[0].bastion, self.now) if outcomes else ""
                await self._write_status(grant, result, starts_at=start)
            elif grant.name not in self._ended:
                left = [o for o in outcomes if writes_in_flight or may_have_rule(grant.name, o)]
                obstacles = (step_failure(grant.name, one) or one.error for one in left)
                await self._end(grant, bool(left) and grant.may_be_open, next(obstacles, None))

        await _for_each(report, self.grants)

    async def _end(self, grant: BastionGrant, is_open: bool, obstacle: BastionError | None) -> None:
        name, why = grant.name, self.review.refused[grant.name]
        if why.reason in _RETRIED:
            await self._write_status(grant, ConditionResult(False, why))
            return
        if is_open:
            await self._report_overdue(grant, why, obstacle)
            return
        was_open = grant.may_be_open
        if grant.has_our_finalizer:
            grant = await self._set_finalizers(grant, grant.finalizers_without_ours)
        may_write = was_open or not self.review.paused
        if (mark := _restore_mark(grant)) and may_write and not grant.deleting:
            with suppress(Refused):
                grant = await self.kube.patch(GRANT, grant, {"metadata": mark})
        if (due := self._delete_at(name)) and due <= self.now and not self.objects.paused:
            await self.kube.delete(GRANT, grant)
        elif not grant.deleting or grant.finalizers:
            await self._write_status(grant, ConditionResult(False, why))
        if was_open:
            await self._record_event(grant, Reason.GRANT_CLOSED, why.cause)

    async def _report_overdue(
        self, grant: BastionGrant, why: Finding, obstacle: BastionError | None
    ) -> None:
        if not (grant.has_our_finalizer or grant.deleting):
            grant = await self._set_finalizers(grant, grant.finalizers_with_ours)
        detail = f": {obstacle}" if obstacle else ""
        cause = f"{why.cause}, and its rule is not gone yet, so it is overdue{detail}"
        before = grant.status.condition(ConditionType.OVERDUE)
        was_announced = before is not None and before.reason == Reason.GRANT_OVERDUE
        is_late = before and before.last_transition_time < timestamp(self.now - _PATIENCE)
        reason = Reason.GRANT_OVERDUE if obstacle or is_late or was_announced else Reason.CLOSING
        overdue = ConditionResult(True, Finding(reason, cause))
        await self._write_status(grant, condition_false(Reason.CLOSING, cause), overdue)
        if reason is Reason.GRANT_OVERDUE and not was_announced:
            await self._record_event(grant, reason, cause)

    async def _give_up(self, grant: BastionGrant, obstacle: BastionError | None) -> None:
        self.overdue.discard(grant.name)
        if grant.has_our_finalizer:
            await self._set_finalizers(grant, grant.finalizers_without_ours)
            await self._record_event(grant, Reason.LEFT_BEHIND, f"its rule may remain: {obstacle}")

    async def _set_finalizers(self, grant: BastionGrant, finalizers: list[str]) -> BastionGrant:
        changes = {"metadata": {"finalizers": finalizers}}
        # The answer for an object that this patch deletes still lists the finalizer.
        patched = BastionGrant(merged(await self.kube.patch(GRANT, grant, changes), changes))
        self._grants[grant.name] = patched
        return patched

    def _delete_at(self, name: str) -> datetime | None:
        grant, why = self._grants[name], self.review.refused[name]
        is_over = why.reason in (Reason.EXPIRED, Reason.REVOKED) and not grant.deleting
        return min(grant.spec.expires_at, self.now + _FAR_OFF) + RETENTION if is_over else None

    async def _write_status(
        self,
        grant: BastionGrant,
        result: ConditionResult | None,
        overdue: ConditionResult | None = None,
        starts_at: str = "",
    ) -> None:
        """Without a `result`, the conditions stand."""
        before = grant.status
        conditions = [
            next_condition(before, kind, found, grant.generation, self.now)
            for kind, found in ((_READY, result), (ConditionType.OVERDUE, overdue))
            if found
        ]
        credentials = self._credentials.get(grant.name, Credentials.of(grant))
        if grant.name in self.review.refused:
            credentials = Credentials()
        status = GrantStatus(
            observed_generation=grant.generation if result else before.observed_generation,
            conditions=conditions or before.conditions,
            policy_version=self.verification.version_for(grant),
            certificate=credentials.certificate,
            # A certificate that was handed out works until its end, whatever replaces it.
            certificate_expires_at=max(credentials.expires_at, before.certificate_expires_at),
            node_keys=credentials.node_keys,
            starts_at=starts_at or before.starts_at,
        )
        if status == before:
            return
        body = grant | {"status": status.stored()}
        self._grants[grant.name] = await self.kube.replace(GRANT, body, status=True)
        if result and result.finding.reason in OPEN and before.reason(_READY) not in OPEN:
            await self._record_event(grant, Reason.GRANT_OPENED, result.finding.cause)

    async def _record_event(self, grant: BastionGrant, reason: Reason, what: str) -> None:
        ranges, why = ", ".join(grant.cidrs) or "no source", grant.reason or "none given"
        who = f" of {grant.user}" if self.verification.vouches_for(grant) else ""
        message = f"grant {grant.name}{who} for {ranges}: {what}; reason: {why}"
        # The event goes on the Bastion, which outlives the grant.
        warn = reason in (Reason.GRANT_OVERDUE, Reason.LEFT_BEHIND)
        await record_event(self.kube, self.objects.serving or grant, reason, message, warn=warn)


async def _for_each(
    report: Callable[[BastionGrant], Awaitable[None]], grants: list[BastionGrant]
) -> None:
    """One grant that can't be written must not keep the others from being reported."""
    slots = asyncio.Semaphore(_REPORTS_AT_ONCE)

    async def one(grant: BastionGrant) -> object:
        async with slots:
            # A pass may be cut short, which must not part a status from its event.
            (result,) = await asyncio.shield(asyncio.gather(report(grant), return_exceptions=True))
            return result

    for result in await asyncio.gather(*map(one, grants)):
        if isinstance(result, BaseException) and not isinstance(result, NotFound):
            raise result


def _restore_mark(grant: BastionGrant) -> Json:
    """With this, the admission policy lets a move create a grant with others' names on it."""
    is_needed = (grant.user or grant.revoked_by) and marks.ORIGINAL_UID not in grant.annotations
    return {"annotations": {marks.ORIGINAL_UID: grant.uid}} if is_needed else {}
