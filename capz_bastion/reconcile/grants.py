"""A BastionGrant's life: its finalizer, its condition, its two events and its end.

The finalizer goes on before the rule is written and comes off once it is seen gone, so while it
is there, the grant may be open.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.grant import GrantSpec
from capz_bastion.api.meta import condition_of, is_deleting, name_of, reference_to, with_owners
from capz_bastion.api.parse import parse
from capz_bastion.clients.kube.client import Kube, NotFound
from capz_bastion.clients.kube.kinds import GRANT
from capz_bastion.errors import BastionError, Finding, Transient
from capz_bastion.model import ids
from capz_bastion.planner.nsg.grants import expiry_of, is_rule_of, validate_grants
from capz_bastion.planner.plan import ConditionResult
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.cluster_objects import ClusterObjects, is_moving
from capz_bastion.reconcile.events import record_event
from capz_bastion.reconcile.status import Failures, Report, as_finding, condition

# An expired grant stays for a while, to tell whoever was shut out why.
RETENTION = timedelta(hours=1)
_OPEN = (Reason.IN_FORCE, Reason.NO_READY_ENDPOINT)


@dataclass
class Grants:
    kube: Kube
    scene: ClusterObjects
    now: datetime

    def __post_init__(self) -> None:
        staying = [grant for grant in self.scene.grants if not is_moving(grant)]
        self._objects = {name_of(grant): grant for grant in staying}
        self.active, self._refused = validate_grants(staying, self.now)

    @property
    def objects(self) -> list[Json]:
        return list(self._objects.values())

    def has_ended(self, rule: Json) -> bool:
        """Whether a grant's rule must go, when there is no whole plan to say so."""
        if (expiry := expiry_of(rule)) is None or expiry <= self.now:
            return True
        if self.scene.paused:
            # A move takes grants away and brings them one by one, so absence means nothing.
            return any(is_rule_of(rule["name"], name) for name in self._refused)
        return not any(is_rule_of(rule["name"], grant.name) for grant in self.active)

    @property
    def next_deadline(self) -> datetime | None:
        ends = [grant.expires_at for grant in self.active]
        ends += [due for name in self._refused if (due := self._discard_at(name))]
        return min((end for end in ends if end > self.now), default=None)

    async def hold(self) -> None:
        """Before any rule is written."""
        for grant in list(self.active) if self.scene.cluster and self.scene.way_in else ():
            obj = self._objects[grant.name]
            finalizers = obj["metadata"].get("finalizers") or []
            wanted = {
                "finalizers": list(dict.fromkeys([*finalizers, marks.FINALIZER])),
                "ownerReferences": with_owners(obj, [reference_to(self.scene.cluster or {})]),
            }
            if all(obj["metadata"].get(key) == value for key, value in wanted.items()):
                continue
            try:
                self._objects[grant.name] = await self.kube.patch(GRANT, obj, {"metadata": wanted})
            except Transient:
                raise
            except BastionError as error:
                # One grant that a webhook guards must not keep the others from ending.
                if marks.FINALIZER not in finalizers:
                    self.active.remove(grant)
                    self._refused[grant.name] = error.findings[0]

    async def report(self, reports: list[tuple[Report, Failures]]) -> None:
        """`reports` are those of the Bastions that may hold rules, the way in first."""
        for name, obj in self._objects.items():
            try:
                if name in self._refused:
                    await self._close(obj, reports)
                elif not (self.scene.paused and condition_of(obj, "Ready")):
                    await self._set(obj, self._verdict(name, reports))
            except NotFound:
                continue

    def _verdict(self, name: str, reports: list[tuple[Report, Failures]]) -> ConditionResult:
        if not reports:
            cause = f"cluster {self.scene.owner.cluster} has no bastion"
            return ConditionResult(
                False, Finding(Reason.NO_BASTION, cause, "give it one", "spec.clusterName")
            )
        report, failures = reports[0]
        if self.scene.paused:
            return ConditionResult(
                False, Finding(Reason.PAUSED, "nothing is opened while the cluster is paused")
            )
        if failure := _failure(name, report, failures):
            return ConditionResult(False, failure)
        if report.plan and name in report.plan.grants:
            return report.plan.grants[name]
        cause = f"the bastion can't be planned: {report.error}" if report.error else "it is going"
        was_open = condition_of(self._objects[name], "Ready").get("status") in ("True", "Unknown")
        holds = None if was_open and not report.removing else False
        return ConditionResult(holds, Finding(Reason.BASTION_NOT_READY, cause))

    async def _close(self, obj: Json, reports: list[tuple[Report, Failures]]) -> None:
        name, why = name_of(obj), self._refused[name_of(obj)]
        finalizers = obj["metadata"].get("finalizers") or []
        if marks.FINALIZER in finalizers:
            for report, failures in reports:
                if _may_be_open(name, report):
                    stuck = _failure(name, report, failures) or report.error
                    detail = f": {stuck}" if stuck else ""
                    cause = f"{why.cause}, and its rule is not gone yet{detail}"
                    await self._set(obj, ConditionResult(False, Finding(Reason.CLOSING, cause)))
                    return
            rest = [finalizer for finalizer in finalizers if finalizer != marks.FINALIZER]
            released = await self.kube.patch(GRANT, obj, {"metadata": {"finalizers": rest}})
            await self._tell(obj, "GrantClosed", why.cause)
            obj = self._objects[name] = released | {
                "metadata": released["metadata"] | {"finalizers": rest}
            }
        if (due := self._discard_at(name)) and due <= self.now and not self.scene.paused:
            await self.kube.delete(GRANT, obj)
        elif not is_deleting(obj):
            await self._set(obj, ConditionResult(False, why))

    def _discard_at(self, name: str) -> datetime | None:
        if self._refused[name].reason != Reason.EXPIRED:
            return None
        return parse(GrantSpec, self._objects[name]["spec"], "spec").expires_at + RETENTION

    async def _set(self, obj: Json, verdict: ConditionResult) -> None:
        ready = condition(obj, "Ready", verdict, self.now)
        status = {"observedGeneration": obj["metadata"]["generation"], "conditions": [ready]}
        if status == obj.get("status"):
            return
        await self.kube.replace(GRANT, obj | {"status": status}, status=True)
        was_open = condition_of(obj, "Ready").get("reason") in _OPEN
        if verdict.finding.reason in _OPEN and not was_open:
            await self._tell(obj, "GrantOpened", verdict.finding.cause)

    async def _tell(self, obj: Json, reason: str, what: str) -> None:
        ranges, why = ", ".join(obj["spec"]["cidrs"]), dig(obj, "spec", "reason") or "none given"
        message = f"grant {name_of(obj)} for {ranges}: {what}; reason: {why}"
        # On the Bastion, which outlives the grant.
        await record_event(self.kube, self.scene.way_in or obj, reason, message)


def _failure(name: str, report: Report, failures: Failures) -> Finding | None:
    steps = (s for s in (report.plan.steps if report.plan else ()) if is_rule_of(s.name, name))
    return next(map(as_finding, filter(None, map(failures, steps))), None)


def _may_be_open(name: str, report: Report) -> bool:
    if report.plan is None or report.plan.unread or report.unsure:
        return True
    pending = (*(step.key for step in report.plan.steps), *report.plan.busy)
    return any(is_rule_of(ids.last(key), name) for key in pending)
