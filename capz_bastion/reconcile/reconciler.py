"""One pass over one cluster: the copy of its `bastionSpec`, each of its Bastions, its grants."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.meta import KubeObject
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.cluster_objects import read_cluster_objects
from capz_bastion.errors import BastionError, Stale, Waiting
from capz_bastion.model.capi import AzureCluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.bastion import BastionReconciler
from capz_bastion.reconcile.executor import Executor, ResourceLocks
from capz_bastion.reconcile.grants import GrantReconciler
from capz_bastion.reconcile.identity import azure_access
from capz_bastion.reconcile.outcome import Outcome
from capz_bastion.reconcile.spec_copy import sync_copy
from capz_bastion.reconcile.stats import ClusterStats

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReconcileResult:
    """What the work queue needs to schedule the cluster's next pass."""

    # False once the cluster has nothing to do with us.
    tracked: bool = True
    # Why to retry with a backoff: something is wrong or pending, and no event will report its end.
    error: BastionError | None = None
    # Seconds until a failed step may be tried again, and until the next grant ends.
    retry_in: float | None = None
    deadline_in: float | None = None
    shard: str = ""
    stats: ClusterStats = field(default_factory=ClusterStats)


class Reconciler:
    def __init__(
        self,
        kube: Kube,
        pool: ArmPool,
        wake: Callable[[ClusterKey, bool], None],
        watch_filter: str | None = None,
    ) -> None:
        """`wake` asks for another pass over a cluster, and says whether that is urgent."""
        self._kube, self._pool, self._wake, self._watch_filter = kube, pool, wake, watch_filter
        self._locks = ResourceLocks()
        # For each cluster, by the name of the Bastion. They outlive a pass, as their steps do.
        self._executors: dict[ClusterKey, dict[str, Executor]] = {}

    async def reconcile(self, owner: ClusterKey, *, urgent: bool = False) -> ReconcileResult:
        executors = self._executors.setdefault(owner, {})
        in_flight = frozenset(key for one in executors.values() for key in one.interrupt())
        try:
            return await self._reconcile(owner, executors, in_flight, urgent)
        finally:
            for name in [name for name, executor in executors.items() if executor.idle]:
                del executors[name]
            if not executors:
                del self._executors[owner]

    async def stop(self) -> None:
        """Cancel every write that is under way."""
        everyone = [one for cluster in self._executors.values() for one in cluster.values()]
        await asyncio.gather(*(executor.stop() for executor in everyone))

    async def _reconcile(
        self,
        owner: ClusterKey,
        executors: dict[str, Executor],
        writes_in_flight: frozenset[str],
        urgent: bool,
    ) -> ReconcileResult:
        kube, objects = self._kube, await read_cluster_objects(self._kube, owner)
        if self._watch_filter and objects.watch_filter != self._watch_filter:
            return ReconcileResult(tracked=bool(objects.bastions))
        now, source_lost, error = datetime.now(UTC), None, None

        if not objects.paused and not objects.deleting:
            try:
                objects, source_lost = await sync_copy(kube, objects)
            except Stale:
                raise
            except BastionError as failure:
                error = failure  # Carry on, because grants must end in any case.

        grants, outcomes = GrantReconciler(kube, objects, now), list[Outcome]()
        for name in executors.keys() - {bastion.name for bastion in objects.bastions}:
            executors[name].forget()
        try:
            if not objects.paused:
                await grants.add_finalizers()
            bastions = BastionReconciler(
                kube, self._pool, objects, grants.review, now, writes_in_flight, urgent
            )
            for bastion in sorted(objects.bastions, key=objects.is_serving, reverse=True):
                fresh = Executor(self._locks, partial(self._wake, owner))
                executor = executors.setdefault(bastion.name, fresh)
                lost = source_lost if bastion.is_copy else None
                outcomes.append(await bastions.reconcile(bastion, executor, lost))
            await grants.write_statuses(outcomes, writes_in_flight)
        except BastionError as failure:
            # Still return a result: a grant's rule may have been written, and needs its deadline.
            log.log(logging.DEBUG if isinstance(failure, Stale) else logging.WARNING, "%s", failure)
            error = failure

        pending = (_reason_to_retry(one, executors[one.bastion.name]) for one in outcomes)
        retries = (executor.seconds_to_retry for executor in executors.values())
        latest = {b.name: b for b in (*objects.bastions, *(one.bastion for one in outcomes))}
        azure_cluster, deadline = objects.azure_cluster or AzureCluster(), grants.next_deadline
        return ReconcileResult(
            tracked=bool(objects.bastions or objects.grants or azure_cluster.bastion_spec),
            error=error or next(filter(None, pending), None),
            retry_in=min((seconds for seconds in retries if seconds is not None), default=None),
            deadline_in=(deadline - datetime.now(UTC)).total_seconds() if deadline else None,
            shard=shard_key(azure_cluster),
            stats=ClusterStats.of(list(latest.values()), grants.grants),
        )


def shard_key(obj: KubeObject) -> str:
    """The subscription and identity of an AzureCluster or a Bastion, or "" if it has none."""
    try:
        is_cluster = obj.kind == "AzureCluster"
        access = azure_access(AzureCluster(obj)) if is_cluster else Bastion(obj).inventory.access
    except BastionError:
        return ""
    if access is None:
        return ""
    return f"{access.subscription_id}/{access.identity.namespace}/{access.identity.name}"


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
