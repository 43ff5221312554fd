"""One pass over one Bastion: observe, plan, record, start the steps, write status."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import AzureAccess, Inventory
from capz_bastion.api.meta import is_deleting, name_of, reference_to, with_owners
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import BASTION, NAMESPACE
from capz_bastion.errors import BastionError, Finding, Stale, Transient
from capz_bastion.model import ids
from capz_bastion.model.azure import merged
from capz_bastion.planner.plan import Plan
from capz_bastion.planner.planner import plan_bastion, plan_removal, plan_safety
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.apply import take_step
from capz_bastion.reconcile.cluster_objects import ClusterObjects, is_moving, is_paused
from capz_bastion.reconcile.events import news, record_event
from capz_bastion.reconcile.executor import Executor
from capz_bastion.reconcile.grants import Grants
from capz_bastion.reconcile.identity import access_of
from capz_bastion.reconcile.inputs import require_clusters, subject_of
from capz_bastion.reconcile.observe import Observer, cluster_login
from capz_bastion.reconcile.status import Report, status_of

log = logging.getLogger(__name__)


@dataclass
class BastionPass:
    kube: Kube
    pool: ArmPool
    scene: ClusterObjects
    grants: Grants
    runner: Executor
    bastion: Json
    now: datetime
    # The lanes that had a write of ours under way before anything was read.
    unsure: frozenset[str]
    urgent: bool = False

    def __post_init__(self) -> None:
        self.report = Report(
            Transient(Reason.INTERNAL_ERROR, "the pass ended early", "see the log")
        )
        self.report.unsure = bool(self.unsure)
        self._paused = self.scene.paused or is_paused(self.bastion)
        self._opens_grants = self.bastion is self.scene.way_in
        self.is_rival = self.bastion is not self.scene.holder and not self.scene.stands_aside(
            self.bastion
        )
        self._silent = False

    async def run(self, source_lost: Finding | None) -> Report:
        self.report.source_lost = source_lost
        try:
            await self._act()
        except (Stale, asyncio.CancelledError):
            self._silent = True  # Out of date, or told to stop: no status may come of it.
            raise
        except BastionError as error:
            self.report.error = error
        finally:
            if not self._silent and not self._paused:
                await self._write_status()
        return self.report

    async def _act(self) -> None:
        if is_deleting(self.bastion) and (self.is_rival or is_moving(self.bastion)):
            self.report = Report(None, Plan((), ()), removing=True)
            await self._let_go()
            return
        if self.is_rival:
            await self._save(None)
            cause = f"Bastion {name_of(self.scene.holder or {})} already serves this cluster"
            raise BastionError(Reason.CONFLICT, cause, "delete one of the two", "spec.clusterName")

        record = self._read_record()
        access = self._access(record)
        login = cluster_login(self.kube, self.pool, access, self.scene.owner.namespace)
        subscription = access.subscription_id if access else ""
        observer = Observer(
            self.kube,
            self.pool,
            login,
            self.scene.owner,
            subscription,
            urgent=self.urgent or is_deleting(self.bastion) or self.scene.going,
        )
        if self._paused:
            plan = await self._plan_safety(observer, record)
            self.report.error, self.report.plan = next(iter(plan.unread), None), plan
        elif is_deleting(self.bastion) or self.scene.going:
            plan = await self._remove(observer, record)
        else:
            plan = await self._build(observer, record, access)
        if any(not step.waits for step in plan.steps):
            await self._confirm_current()
        # Steps may wait long for Azure, so they hold on to as little as they can.
        metadata = {key: self.bastion["metadata"][key] for key in ("namespace", "name", "uid")}
        stub = {"apiVersion": marks.API_VERSION, "kind": BASTION.name, "metadata": metadata}
        execute = partial(take_step, self.kube, login, stub, removing=self.report.removing)
        self.runner.start(
            plan,
            execute,
            self.unsure,
            self.bastion["metadata"]["generation"],
            urgent=self.report.removing,
        )

    async def _confirm_current(self) -> None:
        """A listing may lag, and steps for an old spec would create what no record names."""
        namespace, name = self.scene.owner.namespace, name_of(self.bastion)
        live = await self.kube.get(BASTION, namespace, name, metadata_only=True)
        for path in (("uid",), ("generation",), ("annotations", marks.RECORD)):
            if dig(live, "metadata", *path) != dig(self.bastion, "metadata", *path):
                raise Stale(Reason.OBJECT_CHANGED, f"Bastion {name} changed while it was planned")

    def _read_record(self) -> Inventory:
        try:
            return Inventory.of(self.bastion)
        except BastionError:
            if is_deleting(self.bastion) and self._orphans:
                return Inventory()
            raise

    def _access(self, record: Inventory) -> AzureAccess | None:
        """The AzureCluster's identity while there is one; the record's once it is gone."""
        try:
            return (
                access_of(self.scene.azure_cluster) if self.scene.azure_cluster else record.access
            )
        except BastionError:
            return record.access

    async def _build(
        self, observer: Observer, record: Inventory, access: AzureAccess | None
    ) -> Plan:
        spec = self.bastion["spec"]
        reopen = spec.get("closePublicSSH") is False
        last_good = record.spec and record.spec | ({"closePublicSSH": False} if reopen else {})
        await observer.read_ahead(record)
        plan, errors = None, list[BastionError]()
        # An edit that can't be built changes nothing: the last good spec is kept right instead.
        for candidate in [spec, *([last_good] if last_good and last_good != spec else [])]:
            try:
                plan = await self._plan(observer, candidate, record)
                self.report.spec, self.report.complete = candidate, True
                break
            except BastionError as error:
                errors.append(error)
        self.report.error = next(iter(errors), None)
        if plan is None:
            self.report.spec = record.spec
            subject = None
            with suppress(BastionError):
                subject = subject_of(
                    self.scene, self.bastion, last_good or {}, record, (), self.now
                )
            plan = await self._plan_safety(observer, record, reopen=reopen, subject=subject)
        good = record.spec if errors else spec
        await self._save(self._next_record(record, plan, good, access) if good else None)
        self.report.plan = plan
        return plan

    async def _plan(self, observer: Observer, spec: Json, record: Inventory) -> Plan:
        grants = self.grants.active if self._opens_grants else ()
        subject = subject_of(self.scene, self.bastion, spec, record, grants, self.now)
        access_of(require_clusters(self.scene)[1])  # Says what is missing, if anything is.
        return await observer.decide(partial(plan_bastion, subject))

    async def _plan_safety(self, observer: Observer, record: Inventory, **options: Any) -> Plan:
        options = {"has_ended": self.grants.has_ended, **options}
        return await observer.decide(partial(plan_safety, self.scene.owner, record, **options))

    @property
    def _orphans(self) -> bool:
        return bool(self.bastion["spec"].get("deletionPolicy") == "Orphan")

    async def _remove(self, observer: Observer, record: Inventory) -> Plan:
        self.report.removing = True
        try:
            if self._orphans:
                # Nobody would be left to close a grant.
                plan = await self._plan_safety(observer, record, has_ended=lambda _: True)
                if plan.unread and not plan.steps:
                    raise plan.unread[0]
            else:
                going = self.scene.going
                planner = partial(plan_removal, self.scene.owner, record, cluster_is_going=going)
                plan = await observer.decide(planner)
        except BastionError as error:
            if isinstance(error, Transient) or not await self._must_let_go(error):
                raise
            left = ", ".join(claim.id for claim in record.claims if ids.is_id(claim.id))
            await record_event(
                self.kube, self.bastion, Reason.LEFT_BEHIND, f"{error} Left: {left}", warn=True
            )
            log.warning("left in Azure: %s", left)
            plan = Plan((), ())
        self.report.error, self.report.plan = None, plan
        if not (plan.steps or plan.busy or self.unsure):
            for warning in plan.warnings:
                await record_event(self.kube, self.bastion, warning.reason, str(warning), warn=True)
            await self._let_go()
        return plan

    async def _must_let_go(self, error: BastionError) -> bool:
        """Whether the credential went with the namespace, which our finalizer would hold up."""
        if self._orphans or error.reason not in (
            Reason.IDENTITY_NOT_FOUND,
            Reason.IDENTITY_NOT_ALLOWED,
        ):
            return self._orphans
        try:
            return is_deleting(await self.kube.get(NAMESPACE, None, self.scene.owner.namespace))
        except Forbidden:
            return False

    def _next_record(
        self, before: Inventory, plan: Plan, spec: Json, access: AzureAccess | None
    ) -> Inventory:
        claims = {claim.key: claim for claim in plan.claims}
        if self.unsure:
            # What a write under way is about to create doesn't show yet.
            claims = {claim.key: claim for claim in before.claims} | claims
        return Inventory.model_construct(
            spec=spec,
            access=access,
            claims=[claims[key] for key in sorted(claims)],
            tags=list(plan.tags),
            replacements=plan.replacements,
        )

    async def _save(self, record: Inventory | None) -> None:
        """The one write that must come before any step, so that a crash leaves no orphan."""
        metadata = self.bastion["metadata"]
        changes: Json = {}
        if self.scene.cluster and not self._paused:
            changes["ownerReferences"] = with_owners(
                self.bastion, [reference_to(self.scene.cluster)]
            )
            changes["labels"] = {
                marks.CLUSTER_NAME: self.scene.owner.cluster,
                marks.WATCH_FILTER: self.scene.watch_filter,
            }
        if record:
            changes["annotations"] = {marks.RECORD: record.encode()}
        if record and record.claims:
            changes["finalizers"] = list(
                dict.fromkeys([*metadata.get("finalizers", []), marks.FINALIZER])
            )
        if merged(metadata, changes) != metadata:
            self.bastion = await self.kube.patch(BASTION, self.bastion, {"metadata": changes})

    async def _let_go(self) -> None:
        finalizers = self.bastion["metadata"].get("finalizers", [])
        if marks.FINALIZER in finalizers:
            rest = [finalizer for finalizer in finalizers if finalizer != marks.FINALIZER]
            self.bastion = await self.kube.patch(
                BASTION, self.bastion, {"metadata": {"finalizers": rest}}
            )
            log.info("Bastion %s is released", name_of(self.bastion))
        self._silent = is_deleting(self.bastion)

    async def _write_status(self) -> None:
        before = self.bastion
        status = status_of(before, self.report, self.runner.failure, self.now)
        if status == before.get("status"):
            return
        self.bastion = await self.kube.replace(BASTION, before | {"status": status}, status=True)
        for reason, message, warn in news(before, self.bastion):
            await record_event(self.kube, self.bastion, reason, message, warn=warn)
