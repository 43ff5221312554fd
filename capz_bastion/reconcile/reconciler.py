"""One pass over one cluster: the copy of its union, each of its Bastions, then its grants."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import Inventory
from capz_bastion.api.meta import name_of
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube.client import Kube
from capz_bastion.errors import BastionError, Stale, Waiting
from capz_bastion.model.names import ClusterKey
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.bastion import BastionPass
from capz_bastion.reconcile.cluster_objects import ClusterObjects
from capz_bastion.reconcile.executor import Executor, ResourceLocks
from capz_bastion.reconcile.grants import Grants
from capz_bastion.reconcile.identity import access_of
from capz_bastion.reconcile.spec_copy import sync_copy
from capz_bastion.reconcile.stats import ClusterStats
from capz_bastion.reconcile.status import Report

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReconcileResult:
    """When to look again. The work queue decides what that means in seconds."""

    # False once the cluster has nothing to do with us.
    tracked: bool = True
    # Something that no event will announce the end of.
    error: BastionError | None = None
    # Seconds until a failed step may be tried again, and until a grant ends.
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
        self._kube, self._pool, self._wake, self._watch_filter = kube, pool, wake, watch_filter
        self._lanes = ResourceLocks()
        self._runners: dict[ClusterKey, dict[str, Executor]] = {}

    async def reconcile(self, owner: ClusterKey, *, urgent: bool = False) -> ReconcileResult:
        runners = self._runners.setdefault(owner, {})
        unsure = {name: runner.interrupt() for name, runner in runners.items()}
        try:
            return await self._pass(owner, runners, frozenset().union(*unsure.values()), urgent)
        finally:
            for name in [name for name, runner in runners.items() if runner.idle]:
                del runners[name]
            if not runners:
                del self._runners[owner]

    async def stop(self) -> None:
        """Cancel every write that is under way."""
        await asyncio.gather(
            *(r.stop() for group in self._runners.values() for r in group.values())
        )

    async def _pass(
        self, owner: ClusterKey, runners: dict[str, Executor], unsure: frozenset[str], urgent: bool
    ) -> ReconcileResult:
        kube, scene = self._kube, await ClusterObjects.read(self._kube, owner)
        if self._watch_filter and scene.watch_filter != self._watch_filter:
            return ReconcileResult(tracked=bool(scene.bastions))
        now, lost, trouble = datetime.now(UTC), None, None
        if not scene.paused and not scene.going:
            try:
                lost = await sync_copy(kube, scene)
            except Stale:
                raise
            except BastionError as error:
                trouble = error  # Grants must end all the same.
        grants = Grants(kube, scene, now)
        passes: list[BastionPass] = []
        try:
            if not scene.paused:
                await grants.hold()
            for name in runners.keys() - set(map(name_of, scene.bastions)):
                runners[name].forget()
            for bastion in sorted(scene.bastions, key=lambda found: found is not scene.way_in):
                fresh = Executor(self._lanes, partial(self._wake, owner))
                runner = runners.setdefault(name_of(bastion), fresh)
                passes.append(
                    BastionPass(
                        kube, self._pool, scene, grants, runner, bastion, now, unsure, urgent
                    )
                )
                await passes[-1].run(lost if bastion is scene.copy else None)
            await grants.report([(p.report, p.runner.failure) for p in passes if not p.is_rival])
        except BastionError as error:
            # A rule may have gone out already, so its deadline must be set all the same.
            log.log(logging.DEBUG if isinstance(error, Stale) else logging.WARNING, "%s", error)
            trouble = error

        troubles = (_trouble(one.report, one.runner) for one in passes)
        retries = (one.runner.seconds_to_retry for one in passes)
        deadline = grants.next_deadline
        union = dig(scene.azure_cluster, "spec", "bastionSpec")
        return ReconcileResult(
            tracked=bool(scene.bastions or scene.grants or union),
            error=trouble or next(filter(None, troubles), None),
            retry_in=min((seconds for seconds in retries if seconds is not None), default=None),
            deadline_in=(deadline - datetime.now(UTC)).total_seconds() if deadline else None,
            shard=shard_of(scene.azure_cluster or {}),
            stats=ClusterStats.of(
                [one.bastion for one in passes] or scene.bastions, grants.objects
            ),
        )


def shard_of(obj: Json) -> str:
    """The subscription and identity of an AzureCluster or a Bastion, where it says them."""
    try:
        access = access_of(obj) if obj.get("kind") == "AzureCluster" else Inventory.of(obj).access
    except BastionError:
        return ""
    if access is None:
        return ""
    return f"{access.subscription_id}/{access.identity.namespace}/{access.identity.name}"


def _trouble(report: Report, runner: Executor) -> BastionError | None:
    plan = report.plan
    if report.error or plan is None or runner.active:
        return report.error
    if plan.busy:
        return Stale(Reason.BUSY, "an operation that we don't follow is under way")
    unready = plan.hosts and not plan.hosts.holds and plan.hosts.finding.reason != Reason.SUSPENDED
    return Waiting(Reason.WAITING, "steps or hosts are waiting") if plan.steps or unready else None
