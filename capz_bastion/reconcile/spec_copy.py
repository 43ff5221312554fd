"""Keeping the Bastion that is a copy of an AzureCluster's `bastionSpec` up to date.

An upgrade of CAPZ resets its CRD, and our fields then vanish without an event or a new
generation. So their absence removes a bastion only when it is provably the user's edit: the
generation rose while the CRD stayed exactly as it was when we last saw them. The copy's
SourceVersion annotation records what we saw.
"""

from contextlib import suppress
from copy import copy as shallow_copy

from capz_bastion.api import crds, marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.inventory import SourceVersion
from capz_bastion.api.limits import limit_errors
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, merged
from capz_bastion.clients.kube.client import Forbidden, Kube, Refused
from capz_bastion.clients.kube.kinds import AZURE_CLUSTER, AZURE_CLUSTER_TEMPLATE, BASTION, CRD
from capz_bastion.errors import BastionError, Finding, Stale
from capz_bastion.model.capi import AzureCluster, Cluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.nsg.sources import narrowed_spec
from capz_bastion.planner.spec_copy import (
    changes_before_removal,
    copied_spec,
    copy_marks,
    lost_fields,
    new_copy,
    our_fields_in,
    restored_copy,
)
from capz_bastion.reasons import Reason


async def sync_copy(kube: Kube, objects: ClusterObjects) -> tuple[ClusterObjects, Finding | None]:
    """Returns the objects as they are afterwards, and the SourceLost finding if there is one."""
    owner, cluster, source = objects.owner, objects.cluster, objects.azure_cluster
    if cluster is None or source is None or source.deleting:
        return objects, None
    objects = await _mark_copy(kube, objects)
    if (copy := objects.copy) and copy.deleting:
        return objects, None
    before = _last_version(copy)
    lost = lost_fields(copy.raw_spec, source) if copy else []
    if copy and lost and not await _removal_is_proven(kube, source, before, lost):
        return objects, _source_lost(source, copy, lost)

    if spec := copied_spec(owner, source):
        unchanged = copy is not None and copy.raw_spec == spec
        version = await _current_version(kube, cluster, source, before, unchanged=unchanged)
        if copy is None:
            return objects.with_bastion(await _create(kube, owner, cluster, spec, version)), None
        try:
            return objects.with_bastion(await _update(kube, copy, spec, version)), None
        except Refused:
            # An extension from an earlier release lets the AzureCluster outgrow its copy.
            for error in limit_errors(spec, "spec.bastionSpec", copy.raw_spec):
                # It still takes away the sources that it drops.
                narrowed = narrowed_spec(copy.raw_spec, spec)
                copy = await _update(kube, copy, narrowed, before or version)
                return objects.with_bastion(copy), _outgrown(error)
            raise
    if copy is None:
        return objects, None
    deleting = await _delete(kube, copy, changes_before_removal(source))
    return objects.with_bastion(deleting) if deleting else objects.without_bastion(copy.name), None


async def _mark_copy(kube: Kube, objects: ClusterObjects) -> ClusterObjects:
    """Give the copy whichever it lacks of its annotation and its label."""
    owner, copy = objects.owner, objects.copy
    if candidate := restored_copy(objects):
        objects = objects.with_bastion(await _with_managed_fields(kube, candidate))
    if restored := restored_copy(objects):
        return objects.with_bastion(await kube.patch(BASTION, restored, copy_marks(owner)))
    if copy and not copy.deleting and copy.labels.get(marks.COPY_OF) != owner.cluster:
        label = {"metadata": {"labels": {marks.COPY_OF: owner.cluster}}}
        return objects.with_bastion(await kube.patch(BASTION, copy, label))
    return objects


async def _with_managed_fields(kube: Kube, bastion: Bastion) -> Bastion:
    """The controller's client drops them, but they alone show that a user applied the Bastion."""
    whole = shallow_copy(kube)
    whole.lean = False
    if (found := await whole.get(BASTION, bastion.namespace, bastion.name)) is None:
        raise Stale(Reason.OBJECT_CHANGED, f"Bastion {bastion.name} was deleted while it was read")
    return found


async def _create(
    kube: Kube, owner: ClusterKey, cluster: Cluster, spec: Json, version: SourceVersion
) -> Bastion:
    other = await kube.get(BASTION, owner.namespace, owner.cluster, metadata_only=True)
    body = new_copy(owner, spec, version.encode(), name_taken=other is not None)
    body["metadata"]["ownerReferences"] = [cluster.reference]
    return await kube.create(BASTION, body)


async def _update(kube: Kube, copy: Bastion, spec: Json, version: SourceVersion) -> Bastion:
    annotated = merged(copy, {"metadata": {"annotations": {marks.SOURCE: version.encode()}}})
    wanted = annotated | {"spec": spec}
    return copy if wanted == copy else await kube.replace(BASTION, wanted)


async def _delete(kube: Kube, copy: Bastion, spec_changes: Json) -> Bastion | None:
    """Returns the copy if our finalizer still holds it."""
    if spec_changes:
        copy = await kube.patch(BASTION, copy, {"spec": spec_changes})
    await kube.delete(BASTION, copy)
    return await kube.get(BASTION, copy.namespace, copy.name)


def _last_version(copy: Bastion | None) -> SourceVersion | None:
    try:
        return copy.source_version if copy else None
    except BastionError:
        return None  # Without it no removal can be proven, and the next copy writes a new one.


def _source_lost(source: AzureCluster, copy: Bastion, lost: list[str]) -> Finding:
    return Finding(
        Reason.SOURCE_LOST,
        f"{', '.join(lost)} is missing from AzureCluster {source.name}, perhaps because its "
        "CRD was reset, so the last spec stays in effect",
        "to restore it, run `capz-bastion extend-crd` and apply the AzureCluster again; to "
        f"remove the bastion, run `kubectl delete bastion {copy.name} -n {copy.namespace}`",
        "spec.bastionSpec",
    )


def _outgrown(error: Finding) -> Finding:
    cause = f"the edit can't be copied, so the last spec stays in effect: {error.cause}"
    return Finding(Reason.SOURCE_LOST, cause, error.fix, error.field)


async def _read_crds(kube: Kube, source: AzureCluster, *, metadata_only: bool) -> list[KubeObject]:
    """The CRDs that our fields depend on, or none if we may not read them."""
    names = crds.EXTENDED if marks.TOPOLOGY_OWNED in source.labels else [crds.AZURE_CLUSTER_CRD]
    try:
        found = [await kube.get(CRD, None, name, metadata_only=metadata_only) for name in names]
    except Forbidden:
        return []
    return [crd for crd in found if crd]


def _crd_versions(found: list[KubeObject]) -> dict[str, str]:
    return {crd.name: f"{crd.uid}/{crd.generation}" for crd in found}


async def _removal_is_proven(
    kube: Kube, source: AzureCluster, before: SourceVersion | None, lost: list[str]
) -> bool:
    if not before or before.uid != source.uid or source.generation <= before.generation:
        return False
    found = await _read_crds(kube, source, metadata_only=False)
    # The API server serves the old schema for a moment after a reset. We may have recorded the
    # reset CRD's version in that moment, so also check that the CRD still has our fields.
    needed = [crd for crd in found if before.in_template or crd.name == crds.AZURE_CLUSTER_CRD]
    unchanged = bool(found) and _crd_versions(found) == before.crds
    return unchanged and all(crds.is_extended(crd, lost) for crd in needed)


async def _current_version(
    kube: Kube,
    cluster: Cluster,
    source: AzureCluster,
    before: SourceVersion | None,
    *,
    unchanged: bool,
) -> SourceVersion:
    versions = _crd_versions(await _read_crds(kube, source, metadata_only=True))
    if before and unchanged and (before.uid, before.crds) == (source.uid, versions):
        return before
    # A reset may have come between the two reads, so check that the fields are still there.
    again = await kube.get(AZURE_CLUSTER, source.namespace, source.name)
    if again is None or again.bastion_config != source.bastion_config:
        raise Stale(Reason.OBJECT_CHANGED, f"AzureCluster {source.name} changed while it was read")
    in_template = False
    if crds.AZURE_CLUSTER_TEMPLATE_CRD in versions:
        found = await _template_has_our_fields(kube, cluster, source)
        in_template = found is not False
        if before and before.in_template and not found and before.crds != versions:
            # A reset emptied the template, and the topology controller is about to pass that on.
            return before
    uid, generation = source.uid, again.generation
    return SourceVersion(uid=uid, generation=generation, crds=versions, in_template=in_template)


async def _template_has_our_fields(
    kube: Kube, cluster: Cluster, source: AzureCluster
) -> bool | None:
    """Whether the ClusterClass's AzureClusterTemplate has them. None if we can't tell."""
    namespace, template = cluster.topology.class_namespace(cluster.namespace), None
    if name := source.annotations.get(marks.CLONED_FROM):
        with suppress(Forbidden):
            template = await kube.get(AZURE_CLUSTER_TEMPLATE, namespace, name)
    return None if template is None else bool(our_fields_in(template.bastion_spec))
