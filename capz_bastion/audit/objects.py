"""The Kubernetes objects that an audit needs, listed once for all clusters."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, View, dig, many, one, text, texts
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import K, Kind, kind_of
from capz_bastion.errors import BastionError
from capz_bastion.model.capi import MachineSpec, VmSpec
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason


class AzureMachinePool(KubeObject):
    provider_id = text("spec", "providerID")
    orchestration_mode = text("spec", "orchestrationMode")
    vm_spec = one(VmSpec, "spec", "template")


class MachinePool(KubeObject):
    machine_spec = one(MachineSpec, "spec", "template", "spec")


class KubeadmConfig(KubeObject):
    users = many(View, "spec", "users")
    files = many(View, "spec", "files")
    ignition = text("spec", "ignition", "containerLinuxConfig", "additionalConfig")
    boot_commands = texts("spec", "bootCommands")
    pre_commands = texts("spec", "preKubeadmCommands")
    post_commands = texts("spec", "postKubeadmCommands")


AZURE_POOL = kind_of(AzureMachinePool, marks.CAPZ_GROUP, "v1beta1")
MACHINE_POOL = kind_of(MachinePool, marks.CAPI_GROUP, None)
KUBEADM_CONFIG = kind_of(KubeadmConfig, f"bootstrap.{marks.CAPI_GROUP}", None)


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

        await asyncio.gather(*map(read_kind, kinds))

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
