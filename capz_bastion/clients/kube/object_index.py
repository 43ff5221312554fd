"""Objects of several kinds, listed once for all the clusters that a command looks at."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.clients.kube import kinds as known
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import K, Kind, plain_kind
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason

_BOOTSTRAP = f"bootstrap.{marks.CAPI_GROUP}"
# What `model.node_groups` reads.
NODE_KINDS: dict[str, Kind[KubeObject]] = {
    kind.name: kind
    for kind in (
        known.KUBEADM_CONTROL_PLANE,
        known.MACHINE_DEPLOYMENT,
        plain_kind("MachinePool", marks.CAPI_GROUP, None),
        known.MACHINE,
        plain_kind("KubeadmConfigTemplate", _BOOTSTRAP, None),
        plain_kind("KubeadmConfig", _BOOTSTRAP, None),
        known.AZURE_MACHINE_TEMPLATE,
        known.AZURE_MACHINE_POOL,
        known.AZURE_MACHINE,
    )
}


class ObjectIndex:
    """A kind that isn't installed has no objects. Asking for one that failed to list raises."""

    def __init__(self) -> None:
        self._by_name: dict[tuple[Kind[KubeObject], str, str], Json] = {}
        self._by_cluster: dict[tuple[Kind[KubeObject], ClusterKey], list[Json]] = defaultdict(list)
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

        await asyncio.gather(*map(read_kind, dict.fromkeys(kinds)))

    def add(self, kind: Kind[KubeObject], objects: Iterable[Json]) -> None:
        for obj in map(KubeObject, objects):
            cluster = dig(obj, "spec", "clusterName") or obj.labels.get(marks.CLUSTER_NAME, "")
            self._by_name[kind, obj.namespace, obj.name] = obj
            self._by_cluster[kind, ClusterKey(obj.namespace, cluster)].append(obj)

    def get(self, kind: Kind[K], namespace: str, name: str) -> K | None:
        if kind in self._errors:
            raise self._errors[kind]
        return kind.view.wrap(self._by_name.get((kind, namespace, name)))

    def of(self, kind: Kind[K], owner: ClusterKey) -> list[K]:
        if kind in self._errors:
            raise self._errors[kind]
        return [kind.view(obj) for obj in self._by_cluster.get((kind, owner), [])]

    def all(self, kind: Kind[K]) -> list[K]:
        if kind in self._errors:
            raise self._errors[kind]
        return [kind.view(obj) for key, obj in self._by_name.items() if key[0] == kind]


@dataclass(frozen=True)
class LiveNodeObjects:
    """A cluster's part of an index that has read NODE_KINDS."""

    index: ObjectIndex
    owner: ClusterKey

    def get(self, kind: str, name: str) -> Json | None:
        return self.index.get(NODE_KINDS[kind], self.owner.namespace, name)

    def of(self, kind: str) -> Sequence[Json]:
        return self.index.of(NODE_KINDS[kind], self.owner)


async def read_node_objects(kube: Kube, owner: ClusterKey) -> LiveNodeObjects:
    index = ObjectIndex()
    await index.read(kube, NODE_KINDS.values(), owner.namespace)
    return LiveNodeObjects(index, owner)
