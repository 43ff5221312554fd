"""Run the stand-in's controllers: turn watch events, timers and pokes into passes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Self

import aiohttp

from capz_bastion.sandbox.standin.arm import Arm, ArmError
from capz_bastion.sandbox.standin.cache import Cache, Key, Query
from capz_bastion.sandbox.standin.capi import cluster, control_plane, deployment, machine
from capz_bastion.sandbox.standin.capz import azure_cluster, azure_machine
from capz_bastion.sandbox.standin.kinds import (
    AZURE_CLUSTER,
    AZURE_MACHINE,
    AZURE_MACHINE_TEMPLATE,
    Kind,
    Kinds,
)
from capz_bastion.sandbox.standin.kube import Kube, KubeError
from capz_bastion.sandbox.standin.objects import Json
from capz_bastion.sandbox.standin.queue import WorkQueue
from capz_bastion.sandbox.standin.world import AsoObject, NotYet, World

log = logging.getLogger(__name__)

_WORKERS_PER_KIND = 24
# A pass over an AzureMachine lasts until its VM is built.
_VM_WORKERS = 256


class StandIn:
    """Runs for the length of an `async with`. `capi` and `capz` turn each set of controllers on."""

    def __init__(
        self,
        kube: Kube,
        arm: Arm,
        *,
        capi_version: str = "v1beta2",
        capi: bool = True,
        capz: bool = True,
        resync: float = 30.0,
    ) -> None:
        self._kube, self._arm, self._resync = kube, arm, resync
        self._kinds = kinds = Kinds(capi_version)
        self._controllers: dict[Kind, Callable[[World, Json], Awaitable[None]]] = {}
        if capi:
            self._controllers |= {
                kinds.cluster: cluster.reconcile,
                kinds.control_plane: control_plane.reconcile,
                kinds.deployment: deployment.reconcile,
                kinds.machine: machine.reconcile,
            }
        if capz:
            self._controllers |= {
                AZURE_CLUSTER: azure_cluster.reconcile,
                AZURE_MACHINE: azure_machine.reconcile,
                AZURE_MACHINE_TEMPLATE: azure_machine.reconcile_template,
            }
        read = {kinds.cluster, kinds.machine, AZURE_CLUSTER, AZURE_MACHINE, AZURE_MACHINE_TEMPLATE}
        self._caches = {
            kind: Cache(kube, kind, self._changed) for kind in read | self._controllers.keys()
        }
        self._queues = {kind: WorkQueue(self._reconcile) for kind in self._controllers}
        self._readers: dict[Query, set[Key]] = {}
        self._reads: dict[Key, set[Query]] = {}
        self._aso: dict[tuple[str, str, str], AsoObject] = {}

    async def __aenter__(self) -> Self:
        await asyncio.gather(*(cache.fill() for cache in self._caches.values()))
        jobs = [cache.follow for cache in self._caches.values()]
        workers = [queue.work for queue in self._queues.values()] * _WORKERS_PER_KIND
        if vms := self._queues.get(AZURE_MACHINE):
            workers += [vms.work] * (_VM_WORKERS - _WORKERS_PER_KIND)
        self._tasks = [asyncio.create_task(job()) for job in (*jobs, *workers)]
        return self

    async def __aexit__(self, *_: object) -> None:
        # A cancellation that coincides with a request's timeout can be lost, so repeat it.
        while running := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(running, timeout=1)
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for queue in self._queues.values():
            queue.close()

    def poke(self, namespace: str) -> None:
        """Resync one namespace now."""
        for kind, queue in self._queues.items():
            for obj in self._caches[kind].find(Query(kind, namespace, "namespace")):
                queue.add(Key.of(obj))

    def _changed(self, changed: Key, queries: set[Query]) -> None:
        for key in {changed}.union(*(self._readers.get(query, ()) for query in queries)):
            if queue := self._queues.get(key.kind):
                queue.add(key)

    def _subscribe(self, key: Key, query: Query) -> None:
        self._readers.setdefault(query, set()).add(key)
        self._reads.setdefault(key, set()).add(query)

    def _unsubscribe(self, key: Key) -> None:
        for query in self._reads.pop(key, ()):
            self._readers[query].remove(key)
            if not self._readers[query]:
                del self._readers[query]

    async def _reconcile(self, key: Key) -> bool:
        self._unsubscribe(key)
        if (obj := self._caches[key.kind].get(key)) is None:
            return True
        subscribe = partial(self._subscribe, key)
        world = World(
            key.namespace, self._kinds, self._kube, self._arm, self._caches, subscribe, self._aso
        )
        try:
            await self._controllers[key.kind](world, obj)
        except (NotYet, ArmError, KubeError, aiohttp.ClientError, OSError) as error:
            log.info("%s %s/%s: %r", key.kind.name, key.namespace, key.name, error)
            return False
        except Exception:
            # The small CRDs admit any spec, and one bad object must not stop the rest.
            log.exception("can't reconcile %s %s/%s", key.kind.name, key.namespace, key.name)
        self._queues[key.kind].add_after(key, self._resync)
        return True
