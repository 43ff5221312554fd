"""The objects that describe a cluster's nodes, from files, or from files over the live ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.node_groups import WORKER_GROUPS, NodeObjects
from capz_bastion.preview.loading.manifests import Manifests


class WrittenNodes:
    """The worker groups in some files, sorted by cluster once for a whole fleet."""

    def __init__(self, manifests: Manifests) -> None:
        self.manifests = manifests
        self.groups: dict[tuple[ClusterKey, str], list[Json]] = {}
        for kind in WORKER_GROUPS:
            for group in manifests.of_kind(kind):
                owner = ClusterKey(group.namespace, group.text("spec", "clusterName"))
                self.groups.setdefault((owner, kind), []).append(group.body)

    def of(self, owner: ClusterKey, live: NodeObjects | None = None) -> NodeObjects:
        return _ClusterNodes(self, owner, live)


@dataclass(frozen=True)
class _ClusterNodes:
    written: WrittenNodes
    owner: ClusterKey
    live: NodeObjects | None

    def get(self, kind: str, name: str) -> Json | None:
        if found := self.written.manifests.get(kind, self.owner.namespace, name):
            return found.body
        return self.live.get(kind, name) if self.live else None

    def of(self, kind: str) -> Sequence[Json]:
        live = self.live.of(kind) if self.live else ()
        written = self.written.groups.get((self.owner, kind), ())
        return list({KubeObject(obj).name: obj for obj in (*live, *written)}.values())
