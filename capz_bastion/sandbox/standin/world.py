"""The reads and writes that are available to one reconcile pass over one object.

Each read from the cache is also a subscription: when its answer changes, the object gets another
pass. So no controller has to list what it watches.
"""

import copy
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from capz_bastion.sandbox.standin.arm import Arm
from capz_bastion.sandbox.standin.cache import Cache, Query
from capz_bastion.sandbox.standin.kinds import Kind, Kinds
from capz_bastion.sandbox.standin.kube import Kube
from capz_bastion.sandbox.standin.objects import (
    Json,
    annotations,
    cluster_name,
    deleting,
    dig,
    merge_patch,
    name_of,
    owners,
)


class NotYet(Exception):
    """The pass has to be retried on a timer, because no watch event will trigger it."""


class AsoObject(NamedTuple):
    """The name and UID of the AzureCluster that owns it, and the resource that it stands for."""

    owner: str
    uid: str
    resource_id: str


@dataclass(frozen=True)
class World:
    namespace: str
    kinds: Kinds
    kube: Kube
    arm: Arm
    caches: Mapping[Kind, Cache]
    subscribe: Callable[[Query], None]
    # By namespace, kind and name. The sandbox has no CRDs for them, so they live in memory.
    aso_objects: dict[tuple[str, str, str], AsoObject] = field(default_factory=dict)

    def get(self, kind: Kind, name: str | None) -> Json | None:
        return next(iter(self._find(Query(kind, self.namespace, "name", name or ""))), None)

    def follow(self, kind: Kind, ref: Json | None) -> Json | None:
        """The object that a reference names, if it is of this kind."""
        return self.get(kind, ref["name"]) if ref and ref.get("kind") == kind.name else None

    def owner(self, kind: Kind, obj: Json) -> Json | None:
        return next(filter(None, (self.follow(kind, ref) for ref in owners(obj))), None)

    def cluster_of(self, obj: Json) -> Json | None:
        return self.get(self.kinds.cluster, cluster_name(obj))

    def in_cluster(self, kind: Kind, cluster: Json) -> list[Json]:
        return self._find(Query(kind, self.namespace, "cluster", name_of(cluster)))

    def owned_by(self, kind: Kind, owner: Json) -> list[Json]:
        return self._find(Query(kind, self.namespace, "owner", owner["metadata"]["uid"]))

    async def create(self, obj: Json) -> Json:
        return self._remember(await self.kube.create(obj))

    async def delete(self, *objects: Json) -> None:
        for obj in objects:
            if not deleting(obj) and (lingering := await self.kube.delete(obj)):
                self._remember(lingering)

    @asynccontextmanager
    async def edit(self, obj: Json) -> AsyncIterator[Json]:
        """Yield a copy to edit, and then patch any difference, even if the block raises."""
        draft = copy.deepcopy(obj)
        try:
            yield draft
        except Exception:
            await self._save(obj, draft)
            raise
        await self._save(obj, draft)

    async def admit(self, obj: Json, cluster: Json | None, finalizer: str) -> bool:
        """Handle a move, a pause and the finalizer. Returns whether the pass should go on."""
        if "clusterctl.cluster.x-k8s.io/delete-for-move" in annotations(obj):
            if deleting(obj):
                await self.release(obj, finalizer)
            return False
        if dig(cluster, "spec", "paused") or "cluster.x-k8s.io/paused" in annotations(obj):
            return False
        held = finalizer in obj["metadata"].get("finalizers", [])
        if not held and not deleting(obj):
            async with self.edit(obj) as draft:  # The write triggers the next pass.
                draft["metadata"].setdefault("finalizers", []).append(finalizer)
        return held

    async def release(self, obj: Json, finalizer: str) -> None:
        if finalizer in obj["metadata"].get("finalizers", []):
            async with self.edit(obj) as draft:
                draft["metadata"]["finalizers"].remove(finalizer)

    async def _save(self, obj: Json, draft: Json) -> None:
        patch = merge_patch(obj, draft)
        status = patch.pop("status", None)
        if patch:
            # A merge patch replaces lists whole, so it must not land on a newer object.
            patch.setdefault("metadata", {})["resourceVersion"] = obj["metadata"]["resourceVersion"]
            self._remember(await self.kube.patch(obj, patch))
        if status:
            patch = {"metadata": {"uid": obj["metadata"]["uid"]}, "status": status}
            self._remember(await self.kube.patch(obj, patch, "status"))

    def _find(self, query: Query) -> list[Json]:
        self.subscribe(query)
        return self.caches[query.kind].find(query)

    def _remember(self, obj: Json) -> Json:
        if cache := self.caches.get(Kind.of(obj)):
            cache.remember(obj)
        return obj
