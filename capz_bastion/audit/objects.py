"""The Kubernetes objects of an audit, listed once for the whole fleet."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import Kind
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.untyped import labels_of, name_of
from capz_bastion.reasons import Reason

MACHINE_POOL = Kind[KubeObject]("MachinePool", marks.CAPI_GROUP, None, "machinepools")
KUBEADM_CONFIG = Kind[KubeObject](
    "KubeadmConfig", f"bootstrap.{marks.CAPI_GROUP}", None, "kubeadmconfigs"
)


def owner_of_cluster(cluster: Json) -> ClusterKey:
    return ClusterKey(cluster["metadata"]["namespace"], name_of(cluster))


class Objects:
    """A kind that isn't installed has no objects. One that can't be listed raises when asked."""

    def __init__(self) -> None:
        self._named: dict[tuple[Kind[KubeObject], str, str], Json] = {}
        self._owned: dict[tuple[Kind[KubeObject], ClusterKey], list[Json]] = defaultdict(list)
        self._errors: dict[Kind[KubeObject], BastionError] = {}

    async def read(
        self, kube: Kube, kinds: Iterable[Kind[KubeObject]], namespace: str | None
    ) -> None:
        async def read_kind(kind: Kind[KubeObject]) -> None:
            try:
                self.add(kind, await kube.list(kind, namespace))
            except BastionError as error:
                if error.reason != Reason.NOT_INSTALLED:
                    self._errors[kind] = error

        await asyncio.gather(*map(read_kind, kinds))

    def add(self, kind: Kind[KubeObject], objects: Iterable[Json]) -> None:
        for obj in objects:
            namespace = obj["metadata"]["namespace"]
            cluster = dig(obj, "spec", "clusterName") or labels_of(obj).get(marks.CLUSTER_NAME, "")
            self._named[kind, namespace, name_of(obj)] = obj
            self._owned[kind, ClusterKey(namespace, cluster)].append(obj)

    def get(self, kind: Kind[KubeObject], namespace: str, name: str) -> Json | None:
        self._check(kind)
        return self._named.get((kind, namespace, name))

    def of(self, kind: Kind[KubeObject], owner: ClusterKey) -> list[Json]:
        self._check(kind)
        return self._owned.get((kind, owner), [])

    def _check(self, kind: Kind[KubeObject]) -> None:
        if kind in self._errors:
            raise self._errors[kind]
