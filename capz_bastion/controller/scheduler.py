"""Turning events, drift and deadlines into passes, and the results of passes into metrics."""

import time
from functools import partial

from capz_bastion.api.grant_record import BastionGrantRecord
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube.client import Kube
from capz_bastion.controller import logs
from capz_bastion.controller.backstop import Backstop
from capz_bastion.controller.metrics import Metrics
from capz_bastion.controller.queue import Urgency, WorkQueue
from capz_bastion.controller.secrets import SecretFollower
from capz_bastion.controller.sweep import Drift, Sweeper
from capz_bastion.controller.triggers import Trigger
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reconcile.reconciler import Reconciler, ReconcileResult


class Scheduler:
    def __init__(
        self,
        kube: Kube,
        pool: ArmPool,
        metrics: Metrics,
        watch_filter: str | None,
        resync_seconds: float,
        sweep_seconds: float | None,
    ) -> None:
        self._metrics = metrics
        self.queue = WorkQueue(self._pass, resync_seconds)
        self._backstop = Backstop(self._close, self._has_closed_since, self.queue.shard_of)
        self._reconciler = Reconciler(kube, pool, self._wake, watch_filter, self._backstop.request)
        self._sweeper = Sweeper(kube, pool, sweep_seconds, self._repair) if sweep_seconds else None
        self.secrets = SecretFollower(kube, partial(self._wake, urgent=False))
        self.verifier = self._reconciler.verifier
        metrics.queue_depth = self.queue.depth

    def deliver(self, trigger: Trigger) -> None:
        if trigger.moved_grant:
            self._reconciler.note_moved(trigger.owner, trigger.moved_grant)
        if trigger.primary or trigger.owner in self.queue:
            self.queue.add(trigger.owner, trigger.urgency, trigger.shard, changed=True)
            if trigger.may_close:
                self._backstop.request(trigger.owner)

    def resume(self, record: BastionGrantRecord) -> None:
        """Have a pass look after an open record, whose grant may be gone."""
        owner = ClusterKey(record.namespace, record.cluster_name)
        if self._reconciler.resume(owner, record):
            self.queue.add(owner, Urgency.CHANGE)

    async def stop(self) -> None:
        await self.queue.stop()
        await self._backstop.stop()
        if self._sweeper:
            await self._sweeper.stop()
        await self._reconciler.stop()

    def _wake(self, owner: ClusterKey, urgent: bool) -> None:
        self.queue.add(owner, Urgency.URGENT if urgent else Urgency.CHANGE)

    def _repair(self, drift: Drift) -> None:
        self._reconciler.suggest(drift.owner, drift.security_groups)
        self.queue.add(drift.owner, Urgency.CHANGE if drift.security_groups else Urgency.RESYNC)
        if drift.security_groups:
            self._backstop.request(drift.owner)

    def _has_closed_since(self, owner: ClusterKey, moment: float) -> bool:
        return owner not in self.queue or self._reconciler.has_closed_since(owner, moment)

    async def _pass(self, owner: ClusterKey) -> ReconcileResult:
        logs.cluster.set(str(owner))
        began, outcome = time.monotonic(), "failed"
        try:
            urgent = self.queue.is_running_urgently(owner)
            result = await self._reconciler.reconcile(owner, urgent=urgent)
            outcome = "unsettled" if result.error else "ok"
        finally:
            self._metrics.passes.labels(outcome).observe(time.monotonic() - began)
        snapshot = result.snapshot if result.tracked else None
        self.secrets.follow(owner, snapshot)
        if self._sweeper:
            self._sweeper.watch(owner, snapshot)
        if not result.tracked and result.error is None:
            self._reconciler.forget(owner)
        self._count(owner, result)
        return result

    async def _close(self, owner: ClusterKey) -> None:
        logs.cluster.set(str(owner))
        self._count(owner, await self._reconciler.close(owner))

    def _count(self, owner: ClusterKey, result: ReconcileResult) -> None:
        if result.tracked:
            self._metrics.fleet[owner] = result.stats
        else:
            self._metrics.fleet.pop(owner, None)
