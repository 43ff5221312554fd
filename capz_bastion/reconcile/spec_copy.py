"""Copying the union from the AzureCluster into a Bastion.

An upgrade of CAPZ resets its CRD, and our fields then vanish without an event or a new
generation. So their absence removes a bastion only when it is provably the user's edit: the
generation rose while the CRD stayed exactly as it was when we last saw them.
"""

from contextlib import suppress
from typing import Any

from capz_bastion.api import crds, marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import SourceVersion
from capz_bastion.api.meta import annotations_of, is_deleting, labels_of, name_of, reference_to
from capz_bastion.api.parse import union_of
from capz_bastion.api.spec import STRATEGIES
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import AZURE_CLUSTER, AZURE_CLUSTER_TEMPLATE, BASTION, CRD
from capz_bastion.errors import BastionError, Finding, Stale
from capz_bastion.model.keys import is_private
from capz_bastion.model.names import digest
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.cluster_objects import ClusterObjects


async def sync_copy(kube: Kube, scene: ClusterObjects) -> Finding | None:
    """Bring the copy in line, in Kubernetes and in `scene`, or say why its source is lost."""
    source, copy = scene.azure_cluster, scene.copy
    if scene.cluster is None or source is None or is_deleting(source) or is_deleting(copy):
        return None
    union = _without_private_keys(union_of(source))
    before = _last_sighting(copy)
    lost = _lost_fields(copy["spec"], union) if copy else []
    if lost and not await _removal_is_proven(kube, source, before):
        return _source_lost(source, copy or {}, lost)

    written = None
    if any(member in union for member in STRATEGIES):
        spec = {"clusterName": scene.owner.cluster, **union}
        sighting = await _sight(kube, scene, before, unchanged=dig(copy, "spec") == spec)
        written = await _write(kube, scene, spec, sighting)
    elif copy:
        if policy := union.get("deletionPolicy"):
            # It may have come in the very edit that took the member away.
            copy = await kube.patch(BASTION, copy, {"spec": {"deletionPolicy": policy}})
        await kube.delete(BASTION, copy)
        written = await kube.get(BASTION, scene.owner.namespace, name_of(copy))
    others = [bastion for bastion in scene.bastions if bastion is not scene.copy]
    scene.bastions = [*others, written] if written else others
    return None


def _ours_in(union: Any) -> list[str]:
    return [field for field in crds.OUR_FIELDS if dig(union, field) is not None]


def _lost_fields(before: Json, union: Json) -> list[str]:
    """Those of our fields that are missing in a way that a reset would explain."""
    ours = _ours_in(union)
    # A reset takes all of our fields. So beside a member, one of them shows a complete write.
    if ours and any(member in union for member in STRATEGIES):
        return []
    return [field for field in _ours_in(before) if field not in ours]


def _without_private_keys(union: Json) -> Json:
    """More people may read a Bastion than an AzureCluster. What is left is still refused."""
    keys = dig(union, "azureMachine", "sshPublicKeys") or []
    keys[:] = ["(a PRIVATE KEY, withheld)" if is_private(key) else key for key in keys]
    return union


def _last_sighting(copy: Json | None) -> SourceVersion | None:
    try:
        return SourceVersion.of(copy) if copy else None
    except BastionError:
        return None  # It only ever proves a removal, and the next sighting replaces it.


def _source_lost(source: Json, copy: Json, lost: list[str]) -> Finding:
    return Finding(
        Reason.SOURCE_LOST,
        f"{', '.join(lost)} is missing from AzureCluster {name_of(source)}, perhaps because its "
        "CRD was reset, so the last spec stays in effect",
        "to restore it, run `capz-bastion extend-crd` and apply the AzureCluster again; to "
        f"remove the bastion, run `kubectl delete bastion {name_of(copy)}`",
        "spec.bastionSpec",
    )


async def _read_crds(kube: Kube, source: Json, *, whole: bool) -> list[Json]:
    """The CRDs that our fields depend on; none if we may not read them, which proves nothing."""
    topology = marks.TOPOLOGY_OWNED in labels_of(source)
    names = crds.EXTENDED if topology else [crds.AZURE_CLUSTER_CRD]
    try:
        found = [await kube.get(CRD, None, name, metadata_only=not whole) for name in names]
    except Forbidden:
        return []
    return [crd for crd in found if crd]


def _stamps(found: list[Json]) -> dict[str, str]:
    return {name_of(c): f"{c['metadata']['uid']}/{c['metadata']['generation']}" for c in found}


async def _removal_is_proven(kube: Kube, source: Json, before: SourceVersion | None) -> bool:
    metadata = source["metadata"]
    if not before or before.uid != metadata["uid"] or metadata["generation"] <= before.generation:
        return False
    found = await _read_crds(kube, source, whole=True)
    # The API server goes on serving the old schema for a moment after a reset, so a sighting
    # can bear the stamp of a CRD that no longer has our fields.
    needed = [c for c in found if before.in_template or name_of(c) == crds.AZURE_CLUSTER_CRD]
    return bool(found) and _stamps(found) == before.crds and all(map(crds.is_extended, needed))


async def _template_has_ours(kube: Kube, scene: ClusterObjects) -> bool | None:
    """Whether the ClusterClass's template holds our fields. None if we can't tell."""
    topology = dig(scene.cluster, "spec", "topology") or {}
    namespace = dig(topology, "classRef", "namespace") or topology.get("classNamespace")
    template, name = None, annotations_of(scene.azure_cluster).get(marks.CLONED_FROM)
    with suppress(Forbidden):
        if name:
            template = await kube.get(
                AZURE_CLUSTER_TEMPLATE, namespace or scene.owner.namespace, name
            )
    if template is None:
        return None
    return bool(_ours_in(dig(template, "spec", "template", "spec", "bastionSpec")))


async def _sight(
    kube: Kube, scene: ClusterObjects, before: SourceVersion | None, *, unchanged: bool
) -> SourceVersion:
    source = scene.azure_cluster or {}
    metadata = source["metadata"]
    stamps = _stamps(await _read_crds(kube, source, whole=False))
    if before and unchanged and (before.uid, before.crds) == (metadata["uid"], stamps):
        return before
    # The fields count as seen under these CRDs only if they are still there after reading those.
    again = await kube.get(AZURE_CLUSTER, metadata["namespace"], metadata["name"])
    if again is None or union_of(again) != union_of(source):
        raise Stale(
            Reason.OBJECT_CHANGED, f"AzureCluster {name_of(source)} changed while it was read"
        )
    in_template = False
    if crds.AZURE_CLUSTER_TEMPLATE_CRD in stamps:
        found = await _template_has_ours(kube, scene)
        in_template = found is not False
        if before and before.in_template and not found and before.crds != stamps:
            # A reset emptied the template, and the topology controller is about to pass that on.
            return before
    generation = again["metadata"]["generation"]
    return SourceVersion(
        uid=metadata["uid"], generation=generation, crds=stamps, in_template=in_template
    )


async def _write(kube: Kube, scene: ClusterObjects, spec: Json, sighting: SourceVersion) -> Json:
    mark = {marks.SOURCE: sighting.encode()}
    if copy := scene.copy:
        if copy["spec"] == spec and mark.items() <= annotations_of(copy).items():
            return copy
        metadata = copy["metadata"] | {"annotations": annotations_of(copy) | mark}
        return await kube.replace(BASTION, copy | {"metadata": metadata, "spec": spec})
    namespace, name = scene.owner.namespace, scene.owner.cluster
    if await kube.get(BASTION, namespace, name, metadata_only=True):
        name = f"{name}-{digest(str(scene.owner), 5)}"
    metadata = {
        "namespace": namespace,
        "name": name,
        "annotations": mark,
        "ownerReferences": [reference_to(scene.cluster or {})],
    }
    body = {"apiVersion": marks.API_VERSION, "kind": BASTION.name, "metadata": metadata}
    return await kube.create(BASTION, body | {"spec": spec})
