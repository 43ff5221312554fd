"""Running passes, one at a time for each cluster, and keeping what outlives them.

`reconcile` is the whole pass. `close` is its first part alone, for when access must end and a pass
is slow or can't start.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant_record import BastionGrantRecord
from capz_bastion.api.meta import KubeObject
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.cluster_objects import read_cluster_objects
from capz_bastion.errors import BastionError, Stale
from capz_bastion.model.capi import AzureCluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.access.ledger import Ledger
from capz_bastion.reconcile.access.node_keys import NodeKeys
from capz_bastion.reconcile.access.people import AccessState
from capz_bastion.reconcile.access.verifier import Verifier
from capz_bastion.reconcile.batches import Batcher
from capz_bastion.reconcile.cluster import ClusterPass
from capz_bastion.reconcile.executor import Executor, ResourceLocks
from capz_bastion.reconcile.hints import Hints
from capz_bastion.reconcile.identity import azure_access
from capz_bastion.reconcile.observe import Observers
from capz_bastion.reconcile.snapshot import Snapshot
from capz_bastion.reconcile.stats import ClusterStats

log = logging.getLogger(__name__)

# Closing on its own is given up after this long, so that a read that hangs is tried again.
_CLOSING_SECONDS = 60


@dataclass(frozen=True)
class ReconcileResult:
    """What the work queue needs to schedule the cluster's next pass."""

    # False once the cluster has nothing to do with us.
    tracked: bool = True
    # Why to retry with a backoff: something is wrong or pending, and no event will report its end.
    error: BastionError | None = None
    # Seconds until a failed step may be tried again, and until a grant ends or is renewed.
    retry_in: float | None = None
    deadline_in: float | None = None
    shard: str = ""
    stats: ClusterStats = field(default_factory=ClusterStats)
    # What the pass has read. A change to any of it calls for another pass.
    snapshot: Snapshot | None = None
    # Seconds until the hosts go to sleep, or a VM reaches its age.
    due_in: float | None = None


@dataclass(slots=True)
class _Cluster:
    """What outlives a pass."""

    access: AccessState
    hints: Hints = field(default_factory=Hints)
    # Held during a pass, which the timeout can end early.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    timeout: asyncio.Timeout | None = None
    # The event loop's time at the start of the last pass that got through its closing.
    closed_at: float = float("-inf")


class Reconciler:
    def __init__(
        self,
        kube: Kube,
        pool: ArmPool,
        wake: Callable[[ClusterKey, bool], None],
        watch_filter: str | None = None,
        close_later: Callable[[ClusterKey, float], None] = lambda owner, seconds: None,
    ) -> None:
        """`wake` asks for another pass over a cluster, and says whether that is urgent.

        `close_later` says in how many seconds a cluster has something to close.
        """
        self._kube, self._pool, self._wake, self._watch_filter = kube, pool, wake, watch_filter
        self._close_later, self._locks = close_later, ResourceLocks()
        self.verifier = Verifier(kube)
        self._clusters: dict[ClusterKey, _Cluster] = {}
        # For each cluster, by the name of the Bastion. They outlive a pass, as their steps do.
        self._executors: dict[ClusterKey, dict[str, Executor]] = {}

    async def reconcile(self, owner: ClusterKey, *, urgent: bool = False) -> ReconcileResult:
        return await self._take_turn(owner, urgent=urgent, builds=True)

    async def close(self, owner: ClusterKey) -> ReconcileResult:
        """Only take access away. A pass that is running gives way, and raises Stale."""
        timeout = self._cluster(owner).timeout
        if timeout and not timeout.expired():
            timeout.reschedule(0)
        return await self._take_turn(owner, urgent=True, builds=False)

    def has_closed_since(self, owner: ClusterKey, moment: float) -> bool:
        """Whether closing has run on objects that were read after this time of the event loop."""
        return owner in self._clusters and self._clusters[owner].closed_at >= moment

    def suggest(self, owner: ClusterKey, nsg_ids: Iterable[str]) -> None:
        """Have the cluster's next closing look at these NSGs too."""
        self._cluster(owner).hints.add_security_groups(nsg_ids)

    def resume(self, owner: ClusterKey, record: BastionGrantRecord) -> bool:
        """Take up a record that is still open. True if it needs a pass."""
        return self._cluster(owner).access.ledger.adopt(record)

    def note_moved(self, owner: ClusterKey, grant_uid: str) -> None:
        """clusterctl deletes a grant right after it marks it, so a pass seldom sees the mark."""
        if cluster := self._clusters.get(owner):
            cluster.access.ledger.note_moved(grant_uid, datetime.now(UTC))

    def forget(self, owner: ClusterKey) -> None:
        """Drop what we know of a cluster that has nothing to do with us any more."""
        if owner in self._clusters and not self._clusters[owner].turn.locked():
            del self._clusters[owner]

    async def stop(self) -> None:
        """Cancel every write that is under way."""
        everyone = [one for cluster in self._executors.values() for one in cluster.values()]
        await asyncio.gather(*(executor.stop() for executor in everyone))
        await asyncio.gather(*(cluster.access.stop() for cluster in self._clusters.values()))

    def _cluster(self, owner: ClusterKey) -> _Cluster:
        if owner not in self._clusters:
            ledger = Ledger(self._kube, owner.namespace)
            node_keys = NodeKeys(owner, partial(self._wake, owner, True))
            self._clusters[owner] = _Cluster(AccessState(self.verifier, ledger, node_keys))
        return self._clusters[owner]

    async def _take_turn(self, owner: ClusterKey, *, urgent: bool, builds: bool) -> ReconcileResult:
        cluster = self._cluster(owner)
        async with cluster.turn:
            executors = self._executors.setdefault(owner, {})
            try:
                async with asyncio.timeout(None if builds else _CLOSING_SECONDS) as timeout:
                    cluster.timeout = timeout if builds else None
                    return await self._run(owner, cluster, urgent=urgent, builds=builds)
            except TimeoutError:
                log.info("a slow pass was cut short")
                raise Stale(Reason.TIMED_OUT, "the pass was slow, and is run again") from None
            finally:
                cluster.timeout = None
                for name in [name for name, executor in executors.items() if executor.idle]:
                    del executors[name]
                if not executors:
                    del self._executors[owner]

    async def _run(
        self, owner: ClusterKey, cluster: _Cluster, *, urgent: bool, builds: bool
    ) -> ReconcileResult:
        executors, began = self._executors[owner], asyncio.get_running_loop().time()
        in_flight = frozenset(key for one in executors.values() for key in one.interrupt())
        objects = await read_cluster_objects(self._kube, owner)
        if self._watch_filter and objects.watch_filter != self._watch_filter:
            cluster.closed_at = began
            return ReconcileResult(tracked=bool(objects.bastions))

        def closed(again_in: float | None) -> None:
            cluster.closed_at = began
            if again_in is not None:
                self._close_later(owner, again_in)

        urgent = urgent or objects.is_removing
        azure_cluster = objects.azure_cluster or AzureCluster()
        specs = azure_cluster.bastion_spec, *(bastion.raw_spec for bastion in objects.bastions)
        observers = Observers(self._kube, self._pool, owner, urgent, not builds, specs)
        executor = partial(self._executor, owner)
        now = datetime.now(UTC)
        hints, access = cluster.hints, cluster.access
        one = ClusterPass(observers, objects, hints, executor, in_flight, now, closed, access)
        await one.run(builds=builds)
        for name in executors.keys() - {bastion.name for bastion in one.objects.bastions}:
            executors[name].forget()
        for other in executors.values():
            if other is not one.closing_executor:
                other.forget_closing(())

        waiting: tuple[Executor | NodeKeys, ...] = (*executors.values(), access.node_keys)
        retries = (one.recheck_in, *(found.seconds_to_retry for found in waiting))
        deadlines = one.grants.next_deadline, one.people.next_renewal
        deadline = min(filter(None, deadlines), default=None)
        due = min(filter(None, (o.plan.due_at for o in one.outcomes if o.plan)), default=None)
        return ReconcileResult(
            tracked=one.is_tracked,
            error=one.reason_to_retry,
            retry_in=min((seconds for seconds in retries if seconds is not None), default=None),
            deadline_in=_seconds_until(deadline),
            shard=shard_key(azure_cluster),
            stats=ClusterStats.of(one.objects.bastions, one.grants.grants, one.grants.overdue),
            snapshot=one.snapshot({key for found in executors.values() for key in found.lock_keys}),
            due_in=_seconds_until(due),
        )

    def _executor(self, owner: ClusterKey, bastion: str) -> Executor:
        executors = self._executors[owner]
        if bastion not in executors:
            wake, wake_closing = partial(self._wake, owner), partial(self._close_later, owner, 0)
            executors[bastion] = Executor(self._locks, wake, Batcher(), wake_closing)
        return executors[bastion]


def _seconds_until(moment: datetime | None) -> float | None:
    return (moment - datetime.now(UTC)).total_seconds() if moment else None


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
