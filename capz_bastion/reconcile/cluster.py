"""One pass over one cluster: close what has ended, then reconcile each Bastion and its grants."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.inventory import Component, Inventory
from capz_bastion.errors import BastionError, Finding, Stale, Waiting
from capz_bastion.model.capi import AzureCluster
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.access.verification import Verification
from capz_bastion.planner.action import Action, choose_action
from capz_bastion.planner.closing import Closing
from capz_bastion.planner.observed import Query, ResourceQuery
from capz_bastion.planner.strategies import control_plane
from capz_bastion.planner.strategies.jump_vm.replicas import read_vms
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.access.people import AccessState, People
from capz_bastion.reconcile.backoff import LONGEST_FOR_CLOSING, shortened_for_closing
from capz_bastion.reconcile.bastion import BastionReconciler
from capz_bastion.reconcile.closing import Closer
from capz_bastion.reconcile.executor import Executor
from capz_bastion.reconcile.grants import GrantReconciler
from capz_bastion.reconcile.hints import Hints
from capz_bastion.reconcile.identity import choose_access
from capz_bastion.reconcile.observe import Observers
from capz_bastion.reconcile.outcome import Outcome
from capz_bastion.reconcile.recovery import Recovery
from capz_bastion.reconcile.snapshot import Snapshot
from capz_bastion.reconcile.spec_copy import sync_copy

log = logging.getLogger(__name__)

# How often to look at an NSG on which someone else's operation keeps closing from finishing.
_BUSY_SECONDS = 2
# How long closing on its own waits for the copy, which has the AzureCluster's latest sources.
_COPY_SECONDS = 2


@dataclass
class ClusterPass:
    observers: Observers
    # With the Bastions as they are after the pass's own writes.
    objects: ClusterObjects
    hints: Hints
    # Gives the executor for a Bastion's name.
    executor: Callable[[str], Executor]
    writes_in_flight: frozenset[str]
    now: datetime
    # Called after closing, with the seconds until it is needed again.
    closed: Callable[[float | None], None]
    access: AccessState
    grants: GrantReconciler = field(init=False)
    people: People = field(init=False)
    closing_executor: Executor = field(init=False)
    closing: Closing = field(default_factory=Closing, init=False)
    # The first error that cut a part of the pass short.
    error: BastionError | None = field(default=None, init=False)
    outcomes: list[Outcome] = field(default_factory=list, init=False)

    async def run(self, *, builds: bool) -> None:
        source_lost, verification = await asyncio.gather(
            self._sync_copy(None if builds else _COPY_SECONDS), self._verify(builds=builds)
        )
        builds = builds and not isinstance(self.error, Stale)
        self.grants = GrantReconciler(self.observers.kube, self.objects, self.now, verification)
        self.people = People(self.access, self.observers, self.grants)
        serving = self.objects.serving
        self.closing_executor = executor = self.executor(serving.name if serving else "")
        preparations = (self._admit, self._read_ahead, self._check_nodes) if builds else ()
        tasks = [asyncio.create_task(start()) for start in preparations]
        closing = None
        try:
            await self._close(executor)
            closing = self.closing
            tasks.append(asyncio.create_task(self._report_ended(executor)))
            if builds:
                # Only a removal waits for the status of the ended grants.
                await asyncio.gather(*(tasks if self.objects.is_removing else tasks[:-1]))
                with self._carrying_on():
                    await self._build(source_lost)
            else:
                executor.release()
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            self.observers.cancel()
            executor.release()
            self.people.follow_up(closing)

    @property
    def is_tracked(self) -> bool:
        objects, closing = self.objects, self.closing
        has_spec = (objects.azure_cluster or AzureCluster()).bastion_spec
        has_work = closing.steps or closing.unsettled or self.access.ledger.is_open
        return bool(objects.bastions or objects.grants or has_spec or has_work)

    @property
    def reason_to_retry(self) -> BastionError | None:
        """What is wrong or pending, if no event will report its end."""
        pending = (_reason_to_retry(o, self.executor(o.bastion.name)) for o in self.outcomes)
        if error := self.error or next(filter(None, pending), None):
            return error
        if self.closing.steps or self.recheck_in is not None:
            is_running = self.closing_executor.active
            return None if is_running else Waiting(Reason.WAITING, "closing is not finished")
        return None

    @property
    def recheck_in(self) -> float | None:
        """Seconds until closing should look again, if it waits for something that wakes nobody."""
        closing = self.closing
        if self.grants.overdue and (error := closing.error):
            return shortened_for_closing(LONGEST_FOR_CLOSING, error)
        is_waiting = self.grants.overdue or self.objects.is_removing or not self.objects.bastions
        is_theirs = set(map(str.lower, closing.unsettled)) - self.writes_in_flight
        return _BUSY_SECONDS if is_waiting and is_theirs and not closing.steps else None

    def snapshot(self, being_written: Collection[str]) -> Snapshot | None:
        """Of the login that could read the most."""
        opened = self.observers.opened
        found = (
            Snapshot.of(access, one.observed, being_written) for access, one in opened if access
        )
        return max(found, key=lambda snapshot: snapshot.readable, default=None)

    async def _sync_copy(self, seconds: float | None) -> Finding | None:
        source_lost = None
        if not self.objects.paused and not self.objects.deleting:
            with self._carrying_on(), suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    self.objects, source_lost = await sync_copy(self.observers.kube, self.objects)
        return source_lost

    async def _verify(self, *, builds: bool) -> Verification:
        """Closing on its own goes by the grants' status, so that it waits for nothing."""
        if not builds:
            return Verification()
        return await self.access.verifier.verify(self.objects.grants, self.now)

    async def _admit(self) -> None:
        with self._carrying_on():
            await self.people.admit()

    async def _check_nodes(self) -> None:
        serving, shared = self.objects.serving, self.observers
        if serving and choose_action(self.objects, serving) is Action.BUILD:
            # With reads of its own, because the sweep would watch those of the pass for drift.
            observer = Observers(shared.kube, shared.pool, shared.owner).get(None)
            try:
                await self.hints.node_logins.refresh(observer, shared.owner, self.now)
            finally:
                observer.cancel()

    async def _read_ahead(self) -> None:
        """Read all that the inventories list, which is most of what the plans will ask for."""
        for bastion in self.objects.bastions:
            if choose_action(self.objects, bastion) is Action.BUILD:
                await self._read_ahead_for(bastion.inventory)

    async def _read_ahead_for(self, inventory: Inventory) -> None:
        access, error = choose_access(self.objects, inventory)
        owner, observer = self.objects.owner, self.observers.get(access)
        components = {entry.component for entry in inventory.entries}
        others: list[Query] = [*map(ResourceQuery, self.hints.read_again)]
        runs = []
        if (azure_cluster := self.objects.azure_cluster) and not error:
            if Component.CONTROL_PLANE in components:
                others += control_plane.expected_queries(owner, azure_cluster)
            if Component.JUMP_VM in components:
                runs.append(observer.run(partial(read_vms, owner, azure_cluster)))
        # A failed read is kept as the answer, and the plan that needs it reports it.
        with suppress(BastionError):
            await asyncio.gather(observer.read_ahead(inventory, others), *runs)

    async def _close(self, executor: Executor) -> None:
        objects, grants = self.objects, self.grants
        self.hints.note_read(objects.bastions)
        # With all of these gone, the cluster may have been moved to another management cluster.
        if objects.cluster or objects.bastions or grants.grants:
            shared = self.observers.kube, self.observers, grants, self.hints, executor
            closer = Closer(*shared, self.writes_in_flight, self.people.has_lost_grants)
            self.closing = await closer.run()
        grants.review_closing(self.closing)
        deadline = grants.next_deadline
        waits = (
            (deadline - self.now).total_seconds() if deadline else None,
            executor.seconds_to_retry if self.closing.steps else None,
            self.recheck_in,
        )
        self.closed(min((seconds for seconds in waits if seconds is not None), default=None))

    async def _report_ended(self, executor: Executor) -> None:
        with self._carrying_on():
            await self.grants.write_ended(executor.error_of)

    async def _build(self, source_lost: Finding | None) -> None:
        recovery_error = await self._restore_inventories()
        bastions = BastionReconciler(
            self.observers.kube,
            self.observers.pool,
            self.objects,
            self.grants.review,
            self.now,
            self.writes_in_flight,
            self.observers.urgent,
            self.observers,
            self.closing,
            has_overdue_grants=self.grants.is_closing,
            recovery_error=recovery_error,
            authority=self.people.authority,
            node_warnings=self.hints.node_logins.warnings,
        )
        for bastion in self._serving_first():
            lost = source_lost if bastion.is_copy else None
            self.outcomes.append(
                await bastions.reconcile(bastion, self.executor(bastion.name), lost)
            )
            self._update(self.outcomes[-1].bastion)
        has_steps = any(outcome.plan and outcome.plan.steps for outcome in self.outcomes)
        self.hints.read_again = self.observers.network_ids if has_steps else ()
        await self.grants.write_statuses(self.outcomes, self.writes_in_flight)

    async def _restore_inventories(self) -> BastionError | None:
        for bastion in self._serving_first():
            recovery = Recovery(self.observers, self.objects, bastion, self.hints, self.closing)
            try:
                self._update(await recovery.restore())
            except Stale:
                raise
            except BastionError as error:
                return error
        return None

    def _serving_first(self) -> list[Bastion]:
        return sorted(self.objects.bastions, key=self.objects.is_serving, reverse=True)

    def _update(self, bastion: Bastion) -> None:
        before = next(other for other in self.objects.bastions if other.name == bastion.name)
        if before.annotations.get(marks.RECORD) != bastion.annotations.get(marks.RECORD):
            self.hints.note_written(bastion)
        self.objects = self.objects.with_bastion(bastion)

    @contextmanager
    def _carrying_on(self) -> Iterator[None]:
        """An error ends only its part of the pass. Grants still close, and get their deadline."""
        try:
            yield
        except BastionError as error:
            log.log(logging.DEBUG if isinstance(error, Stale) else logging.WARNING, "%s", error)
            self.error = self.error or error


def _reason_to_retry(outcome: Outcome, executor: Executor) -> BastionError | None:
    plan = outcome.plan
    # A running step asks for a pass by itself when it ends.
    if outcome.error or plan is None or executor.active:
        return outcome.error
    if plan.busy:
        return Stale(Reason.BUSY, "an operation that we didn't start is under way")
    hosts = plan.hosts
    if plan.steps or (hosts and not hosts.holds and hosts.finding.reason != Reason.SUSPENDED):
        return Waiting(Reason.WAITING, "steps or hosts are waiting")
    return None
