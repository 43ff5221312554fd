"""The library behind `trust`: JSON patches that add the trust patch to a cluster's configs.

A JSON patch can append to a list or set it, but not "append or create". So each is made for one
object, and one that creates a list first tests that there is still none.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.errors import BastionError, Finding, SpecError
from capz_bastion.model import node_trust
from capz_bastion.model.capi import Cluster, MachineDeployment
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.node_groups import (
    WORKER_GROUPS,
    BootstrapConfig,
    NodeGroup,
    NodeObjects,
    node_groups,
)
from capz_bastion.preview.loading.manifests import Manifests
from capz_bastion.preview.node_objects import WrittenNodes
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class ConfigPatch:
    kind: str
    group: str
    name: str
    operations: list[Json]


@dataclass
class TrustPatches:
    owner: ClusterKey
    patches: list[ConfigPatch] = field(default_factory=list)
    # For each group that needs the patch and gets none, the reason.
    skipped: list[Finding] = field(default_factory=list)


def patches_for_files(files: list[str], cluster: str, namespace: str | None) -> TrustPatches:
    manifests = Manifests.read(files, namespace or "default")
    SpecError.check(manifests.errors)
    named = (found for found in manifests.of_kind("Cluster") if found.name == cluster)
    clusters = [found for found in named if namespace in (None, found.namespace)]
    if len(clusters) != 1:
        cause = f"the files hold {len(clusters) or 'no'} Clusters named {cluster}"
        raise BastionError(Reason.CLUSTER_NOT_FOUND, cause, "check the name and -n")
    SpecError.check(clusters[0].errors)
    owner = ClusterKey(clusters[0].namespace, cluster)
    workers = (found for kind in WORKER_GROUPS for found in manifests.of_kind(kind))
    neighbours = (found.body for found in workers if found.namespace == owner.namespace)
    return _patches(owner, Cluster(clusters[0].body), WrittenNodes(manifests).of(owner), neighbours)


async def patches_for_live(
    name: str, namespace: str | None, kubeconfig: Path | None, context: str | None
) -> TrustPatches:
    # Working on files needs no client, which is slow to import.
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.clients.kube.kinds import CLUSTER
    from capz_bastion.clients.kube.object_index import NODE_KINDS, read_node_objects

    async with Kube.connect(kubeconfig, context) as kube:
        owner = ClusterKey(namespace or kube.namespace, name)
        if (cluster := await kube.get(CLUSTER, owner.namespace, name)) is None:
            cause = f"namespace {owner.namespace} has no Cluster {name}"
            raise BastionError(Reason.CLUSTER_NOT_FOUND, cause, "check the name, or pass -n")
        objects = await read_node_objects(kube, owner)
    # Without the templates a Windows group would pass for Linux, so a failed read must raise.
    listed = {name: objects.index.all(kind) for name, kind in NODE_KINDS.items()}
    return _patches(owner, cluster, objects, (g for kind in WORKER_GROUPS for g in listed[kind]))


def _patches(
    owner: ClusterKey, cluster: Cluster, objects: NodeObjects, neighbours: Iterable[Json]
) -> TrustPatches:
    if cluster.topology:
        cause = "the cluster's ClusterClass writes its bootstrap configs, and would undo a patch"
        fix = "patch the class; in ours, set the variable bastion.access.certificates"
        raise BastionError(Reason.UNSUPPORTED_CLUSTER, cause, fix, "spec.topology")
    specs = (MachineDeployment(group) for group in neighbours)
    shared = {
        (group.machine_spec.bootstrap_ref.kind, group.machine_spec.bootstrap_ref.name): other
        for group in specs
        if (other := dig(group, "spec", "clusterName")) != owner.cluster
    }
    result, done = TrustPatches(owner), set[str]()
    for group in node_groups(owner, cluster, objects):
        config = group.config
        # A Machine's own config was used up when it booted.
        if group.kind == "Machine" or group.new_nodes.state == "trusted" or str(config) in done:
            continue
        obstacle = _obstacle(group, shared.get((config.kind, config.name)) if config else None)
        if obstacle:
            cause = f"{group} gets no patch: {obstacle[0]}"
            result.skipped.append(Finding(Reason.CA_NOT_TRUSTED, cause, obstacle[1]))
        elif config:
            done.add(str(config))
            api_group = KubeObject(config.body).api_version.partition("/")[0]
            operations = list(_operations(config, owner.ca_secret))
            result.patches.append(ConfigPatch(config.kind, api_group, config.name, operations))
    return result


def _obstacle(group: NodeGroup, shared_with: str | None) -> tuple[str, str] | None:
    """The cause and the fix."""
    by_hand = f"add what `capz-bastion trust {group.cluster}` prints without -o"
    if group.is_windows:
        return "it runs Windows", "log in to it with a key"
    if group.config is None:
        return group.new_nodes.evidence, by_hand
    if group.new_nodes.state == "unknown" or group.config.ca_secret:
        return group.new_nodes.evidence, f"remove that, or {by_hand}"
    if shared_with:
        cause = f"cluster {shared_with} uses {group.config} too, and would trust this CA"
        return cause, "give each cluster a template of its own"
    return None


def _operations(config: BootstrapConfig, secret: str) -> Iterator[Json]:
    def create(path: tuple[str, ...], value: object) -> Iterator[Json]:
        # A missing field passes a test for null.
        yield {"op": "test", "path": _pointer(path), "value": None}
        yield {"op": "add", "path": _pointer(path), "value": value}

    for depth in range(1, len(config.path) + 1):
        if dig(config.body, *config.path[:depth]) is None:
            yield from create(config.path[:depth], {})
    for name, items in node_trust.patch(secret).items():
        path = *config.path, name
        if dig(config.body, *path) is None:
            yield from create(path, items)
            continue
        for index, item in enumerate(items):
            # Our command goes first, so that a node whose bootstrap fails still lets people in.
            position = "-" if name == "files" else str(index)
            yield {"op": "add", "path": _pointer((*path, position)), "value": item}


def _pointer(path: tuple[str, ...]) -> str:
    return "/" + "/".join(path)
