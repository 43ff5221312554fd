"""Ready clusters in bulk, as copies of one that the stand-in has built."""

import asyncio
import json
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from benchmarks.fleet.method import CONFIGS, Method
from benchmarks.fleet.rig import BASTION, Rig
from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.model import ids
from capz_bastion.sandbox.examples import SUBSCRIPTION_ID, cluster_manifests
from capz_bastion.sandbox.standin.kinds import AZURE_CLUSTER, AZURE_MACHINE, Kind, Kinds
from capz_bastion.text import timestamp

T = TypeVar("T")

GRANT = Kind(marks.API_VERSION, "BastionGrant")
# The label of the cluster that the others are copied from. It is no part of the fleet.
MODEL = "benchmark-model"
_MODEL = "archetype"
_KINDS = Kinds("v1beta2")
# Each may refer only to those before it.
_AZURE_ORDER = (
    "resourceGroups",
    "networkSecurityGroups",
    "routeTables",
    "publicIPAddresses",
    "natGateways",
    "virtualNetworks",
    "loadBalancers",
    "networkInterfaces",
    "virtualMachines",
)


@dataclass(frozen=True)
class Member:
    name: str
    namespace: str
    subscription: str
    strategy: str

    @property
    def control_plane_nsg(self) -> str:
        group = ids.ResourceGroup(self.subscription, self.name)
        return group.network("networkSecurityGroups", f"{self.name}-controlplane-nsg")

    def owns(self, call: Json) -> bool:
        return group_of(call) == self.name


def group_of(call: Json) -> str:
    """A cluster's resource group has its name."""
    return str(call["path"]).lower().partition("/resourcegroups/")[2].partition("/")[0]


def members(method: Method, count: int) -> list[Member]:
    return [
        Member(
            f"c{index:05}",
            f"team-{index // method.clusters_per_namespace}",
            f"00000000-0000-4000-9000-{index % method.subscriptions:012}",
            list(CONFIGS)[index % len(CONFIGS)],
        )
        for index in range(count)
    ]


def control_plane_member(method: Method) -> Member:
    """The quickest to build, and its grants share an NSG with the deny and CAPZ's rules."""
    return next(m for m in members(method, len(CONFIGS)) if m.strategy == "controlPlaneNode")


def spread(fleet: list[Member], count: int) -> list[Member]:
    """Members from all over the fleet. None comes twice before all have come."""
    size = len(fleet)
    stride = next(n for n in range(size // 7 + 1, 2**31) if math.gcd(n, size) == 1)
    return [fleet[n * stride % size] for n in range(count)]


def url(resource_id: str) -> str:
    return f"{resource_id}?api-version=2023-09-01"


async def create(rig: Rig, fleet: list[Member]) -> None:
    """Clusters with a network and a control plane VM, and no bastion yet."""
    await rig.azure("PATCH", "/_fake/settings", {"operationSeconds": {"default": 0}})
    model = json.dumps(await _build_model(rig))

    async def add_cluster(member: Member) -> None:
        text = model.replace(_MODEL, member.name).replace(SUBSCRIPTION_ID, member.subscription)
        await _copy(rig, member.namespace, *json.loads(text))

    await label(rig, Member(_MODEL, "default", SUBSCRIPTION_ID, ""), {MODEL: ""})
    await create_namespaces(rig, fleet)
    await each(fleet, add_cluster)


async def create_namespaces(rig: Rig, fleet: list[Member]) -> None:
    async def add(name: str) -> None:
        await rig.kube.create(Kind("v1", "Namespace").manifest({"name": name}))

    await each({member.namespace for member in fleet}, add)


async def label(rig: Rig, member: Member, labels: Json) -> None:
    path = _KINDS.cluster.path(member.namespace, member.name)
    await rig.kube.request("PATCH", path, {"metadata": {"labels": labels}})


async def apply_bastion(rig: Rig, member: Member, config: Json | None = None) -> None:
    config = config or CONFIGS[member.strategy]
    if member.strategy == "azureBastion":  # On an AzureCluster, CAPZ would build this one.
        metadata = {"namespace": member.namespace, "name": member.name}
        await rig.kube.create(
            BASTION.manifest(metadata, spec={"clusterName": member.name} | config)
        )
    else:
        path = AZURE_CLUSTER.path(member.namespace, member.name)
        await rig.kube.request("PATCH", path, {"spec": {"bastionSpec": config}})


async def build(rig: Rig, member: Member) -> None:
    async def is_ready() -> bool:
        return member.name in rig.ready_at

    await apply_bastion(rig, member)
    await rig.until(member.strategy, is_ready, 60 + 2 * rig.method.operation("bastionHosts"))


async def grant(
    rig: Rig,
    member: Member,
    name: str,
    number: int,
    ends: datetime | None = None,
    person: Json | None = None,
) -> float:
    """Returns when it was asked for."""
    spec = {
        "clusterName": member.name,
        "cidrs": [f"198.51.100.{number % 256}/32"],
        "expiresAt": timestamp(ends or datetime.now(UTC) + timedelta(hours=1)),
        **(person or {}),
    }
    asked = time.time()
    await rig.kube.create(GRANT.manifest({"namespace": member.namespace, "name": name}, spec=spec))
    return asked


async def is_in_force(rig: Rig, member: Member, name: str) -> bool:
    found = await rig.kube.request("GET", GRANT.path(member.namespace, name))
    return KubeObject(found).is_true("Ready")


async def grants_in_force(rig: Rig, member: Member) -> set[str]:
    found = (await rig.kube.request("GET", GRANT.path(member.namespace)))["items"]
    return {grant.name for grant in map(KubeObject, found) if grant.is_true("Ready")}


async def each(items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
    left = iter(items)

    async def worker() -> None:
        for item in left:
            await work(item)

    await asyncio.gather(*(worker() for _ in range(8)))


async def _build_model(rig: Rig) -> list[object]:
    cluster, azure_cluster, *_ = cluster_manifests(_MODEL, subscription_id=SUBSCRIPTION_ID)
    del cluster["spec"]["controlPlaneRef"]
    await rig.kube.create(cluster)
    await rig.kube.create(azure_cluster)

    async def only(kind: Kind) -> Json:
        return next(iter((await rig.kube.request("GET", kind.path("default")))["items"]), {})

    async def is_up() -> bool:
        return _KINDS.reached(await only(_KINDS.cluster), "controlPlaneInitialized")

    await rig.until("the first cluster", is_up, 120)
    resources = await rig.azure("GET", "/_fake/resources")
    resources.sort(key=lambda resource: _AZURE_ORDER.index(resource["id"].split("/")[-2]))
    kinds = _KINDS.machine, AZURE_MACHINE, _KINDS.cluster, AZURE_CLUSTER
    return [resources, *[await only(kind) for kind in kinds]]


async def _copy(rig: Rig, namespace: str, resources: list[Json], *objects: Json) -> None:
    for resource in resources:
        await rig.azure("PUT", url(resource["id"]), resource)

    async def add(obj: Json, annotations: Json, owners: list[Json], *, status: bool) -> Json:
        kept = {key: dig(obj, "metadata", key) for key in ("name", "labels", "finalizers")}
        metadata = {"namespace": namespace, "annotations": annotations, "ownerReferences": owners}
        made = await rig.kube.create(Kind.of(obj).manifest(kept | metadata, spec=obj["spec"]))
        if status:
            await rig.kube.patch(made, {"status": obj["status"]}, "status")
        return made

    # The annotations keep the stand-in from going over what is already right.
    machine, azure_machine, cluster, azure_cluster = objects
    await add(machine, {marks.PAUSED: ""}, [], status=False)
    await add(azure_machine, {marks.PAUSED: ""}, [], status=True)
    owner = KubeObject(await add(cluster, {}, [], status=True)).reference
    await add(azure_cluster, {marks.MANAGED_BY: "benchmark"}, [owner], status=True)
