"""Starts and stops the controller: probes, metrics, leader election, watches and the queue."""

import asyncio
import gc
import logging
import signal
from asyncio.sslproto import SSLProtocol
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from capz_bastion.clients.azure.budget import Allowance
from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube.client import Kube
from capz_bastion.controller.health import probe, serving
from capz_bastion.controller.lease import Lease, lease_name
from capz_bastion.controller.metrics import Metrics
from capz_bastion.controller.records import KEEP_RECORDS, RecordKeeper
from capz_bastion.controller.scheduler import Scheduler
from capz_bastion.controller.sets import SetController
from capz_bastion.controller.watches import Watches, follow_crds, follow_policy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    endpoints: CloudUrls
    allowance: Allowance
    namespace: str | None
    watch_filter: str | None
    resync_seconds: float
    watch_seconds: int
    health_address: str | None
    metrics_address: str | None
    # None for no leader election.
    lease_namespace: str | None
    lease_seconds: float
    # None to find drift only by the resync.
    sweep_seconds: float | None = None
    keep_records: timedelta = KEEP_RECORDS


class Manager:
    def __init__(self, kube: Kube, settings: Settings) -> None:
        self._kube, self._settings = kube, settings
        kube.lean = True
        self._metrics = Metrics()
        self._watches = Watches(kube, settings.namespace, settings.watch_seconds)

    async def serve(self) -> None:
        """Run until SIGINT or SIGTERM. Raises if the Lease is lost or the watches stop."""
        # Keep the SDK's classes out of garbage collection: a full collection takes 100 ms.
        gc.freeze()
        gc.set_threshold(10_000)
        # Each TLS connection has a buffer of this size, 256 KiB by default. A fleet has hundreds.
        SSLProtocol.max_size = 64 * 1024
        settings, alive = self._settings, probe(self._watches.problem)
        health, metrics = {"/healthz": alive, "/readyz": alive}, {"/metrics": self._metrics.page}
        async with (
            serving(settings.health_address, health, "--health-address"),
            serving(settings.metrics_address, metrics, "--metrics-address"),
        ):
            running = asyncio.create_task(self._lead())
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(signal_number, running.cancel)
            with suppress(asyncio.CancelledError):
                await running

    async def _lead(self) -> None:
        settings = self._settings
        async with AsyncExitStack() as stack:
            pool = ArmPool(settings.endpoints, settings.allowance, self._metrics.count_request)
            await stack.enter_async_context(pool)
            tasks = []
            if settings.lease_namespace:
                # A separate client, so that renewals never queue behind other requests.
                kube = await stack.enter_async_context(Kube(self._kube.config))
                name = lease_name(settings.namespace, settings.watch_filter)
                lease = Lease(kube, settings.lease_namespace, name, settings.lease_seconds)
                stack.push_async_callback(lease.release)
                await lease.acquire()
                self._kube.fence = pool.fence = lease.fence
                tasks.append(lease.keep())
            self._metrics.leader.set(1)
            await _run_together(self._work(pool), *tasks)

    async def _work(self, pool: ArmPool) -> None:
        settings = self._settings
        timing = settings.resync_seconds, settings.sweep_seconds
        scheduler = Scheduler(self._kube, pool, self._metrics, settings.watch_filter, *timing)
        log.info("watching %s", settings.namespace or "every namespace")
        scope = settings.namespace, settings.watch_filter
        # Sets are cluster-scoped, so a namespaced install doesn't serve them.
        sets = SetController(self._kube, settings.watch_filter, self._metrics.count_sets)
        try:
            await _run_together(
                self._watches.run(scheduler.deliver, sets.note_change),
                *(() if settings.namespace else [sets.run()]),
                scheduler.secrets.run(settings.namespace),
                follow_crds(self._kube, scheduler.queue.add_all),
                follow_policy(scheduler.verifier, scheduler.queue.add_all),
                RecordKeeper(self._kube, *scope, settings.keep_records).run(scheduler.resume),
            )
        finally:
            await scheduler.stop()


async def _run_together(*tasks: Coroutine[Any, Any, None]) -> None:
    """Like a TaskGroup, but raises the first error instead of an ExceptionGroup."""
    try:
        async with asyncio.TaskGroup() as group:
            for task in tasks:
                group.create_task(task)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
