"""The Kubernetes objects that belong to one cluster, and what they say about it."""

import asyncio
from dataclasses import dataclass
from typing import Self

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import Inventory
from capz_bastion.api.meta import annotations_of, is_deleting, labels_of, name_of
from capz_bastion.clients.kube.client import Kube, Refused
from capz_bastion.clients.kube.kinds import AZURE_CLUSTER, BASTION, CLUSTER, GRANT, Kind
from capz_bastion.errors import BastionError
from capz_bastion.model.names import ClusterKey

# What a Bastion holds when CAPZ builds its host and nothing of another strategy is left.
_BESIDE_CAPZ = {"capz", "close", "close-capz"}


@dataclass
class ClusterObjects:
    owner: ClusterKey
    cluster: Json | None
    azure_cluster: Json | None
    bastions: list[Json]
    grants: list[Json]

    @classmethod
    async def read(cls, kube: Kube, owner: ClusterKey) -> Self:
        cluster, bastions, grants = await asyncio.gather(
            kube.get(CLUSTER, owner.namespace, owner.cluster),
            of_cluster(kube, BASTION, owner),
            of_cluster(kube, GRANT, owner),
        )
        reference, azure_cluster = dig(cluster, "spec", "infrastructureRef") or {}, None
        if reference.get("kind") == AZURE_CLUSTER.name:
            azure_cluster = await kube.get(AZURE_CLUSTER, owner.namespace, reference["name"])
        return cls(owner, cluster, azure_cluster, bastions, grants)

    @property
    def paused(self) -> bool:
        annotated = any(is_paused(obj) for obj in (self.cluster, self.azure_cluster))
        return annotated or bool(dig(self.cluster, "spec", "paused"))

    @property
    def going(self) -> bool:
        return is_deleting(self.cluster)

    @property
    def watch_filter(self) -> str | None:
        """A Bastion carries a copy, for when it has outlived the other two."""
        holders = [self.azure_cluster, self.cluster] if self.cluster else self.bastions
        return next(filter(None, (labels_of(obj).get(marks.WATCH_FILTER) for obj in holders)), None)

    @property
    def copy(self) -> Json | None:
        return next(filter(is_copy, self.bastions), None)

    @property
    def holder(self) -> Json | None:
        """The one Bastion that may build: the one with a record, then the older, then by name."""

        def rank(bastion: Json) -> tuple[bool, str, str]:
            recorded = marks.RECORD in annotations_of(bastion)
            return not recorded, bastion["metadata"]["creationTimestamp"], name_of(bastion)

        rivals = [bastion for bastion in self.bastions if not self.stands_aside(bastion)]
        return min(rivals, key=rank, default=None)

    @property
    def way_in(self) -> Json | None:
        """The Bastion that users get in through, and that grants open."""
        return self.holder or self.copy

    def stands_aside(self, bastion: Json) -> bool:
        """CAPZ's Azure Bastion can never be removed, so another strategy may stand beside it."""
        managed = marks.MANAGED_BY not in annotations_of(self.azure_cluster)
        if not (managed and is_copy(bastion) and "azureBastion" in bastion["spec"]):
            return False
        try:
            return all(claim.part in _BESIDE_CAPZ for claim in Inventory.of(bastion).claims)
        except BastionError:
            return True


def is_copy(bastion: Json) -> bool:
    return marks.SOURCE in annotations_of(bastion)


def is_moving(obj: Json | None) -> bool:
    """Whether `clusterctl move` is deleting the object, having created it elsewhere."""
    return marks.DELETE_FOR_MOVE in annotations_of(obj)


def is_paused(obj: Json | None) -> bool:
    return is_moving(obj) or marks.PAUSED in annotations_of(obj)


async def of_cluster(kube: Kube, kind: Kind, owner: ClusterKey) -> list[Json]:
    try:
        return await kube.list(kind, owner.namespace, fields={"spec.clusterName": owner.cluster})
    except Refused:
        # Before Kubernetes 1.31 a custom resource can't be selected by a field.
        listed = await kube.list(kind, owner.namespace)
        return [obj for obj in listed if dig(obj, "spec", "clusterName") == owner.cluster]
