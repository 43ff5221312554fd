"""A live cluster's objects as they would be once the files are applied and the union is copied."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import dig, merged
from capz_bastion.api.spec import strategy_named_in
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model.capi import (
    AzureCluster,
)
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.untyped import annotations_of, name_of
from capz_bastion.planner.spec_copy import changes_before_removal, copied_spec, new_copy
from capz_bastion.preview.clusters import Site, find_sites
from capz_bastion.preview.desired import find_wishes
from capz_bastion.preview.loading.manifests import Manifest, Manifests
from capz_bastion.preview.node_keys import Nodes
from capz_bastion.reasons import Reason

# After every live one, so that a new Bastion loses to them as it would in the cluster.
_LATER = "9999-01-01T00:00:00Z"
_NOT_YET_CREATED = {"metadata": {"uid": "(not yet known)", "creationTimestamp": _LATER}}


@dataclass
class Edited:
    objects: ClusterObjects
    # The AzureCluster and the written Bastions that are in the files.
    site: Site | None = None
    written: dict[str, Manifest] = field(default_factory=dict)
    warnings: list[Finding] = field(default_factory=list)

    def locator(self, bastion: Bastion) -> Callable[[Finding], Finding]:
        source = self.site if bastion.is_copy else self.written.get(name_of(bastion))
        return source.locate if source else lambda found: found


def edit(scene: ClusterObjects, manifests: Manifests | None) -> Edited:
    """Raises all the mistakes in the files at once."""
    edited = Edited(replace(scene, bastions=list(scene.bastions)))
    had_member = _has_member(scene)
    if manifests:
        _read(edited, manifests)
    if edited.site:
        _edit_azure_cluster(edited.objects, edited.site)
    for manifest in edited.written.values():
        _edit_bastion(edited.objects, manifest)
    _copy_union(edited, had_member=had_member)
    return edited


def _read(edited: Edited, manifests: Manifests) -> None:
    owner, infrastructure = edited.objects.owner, name_of(edited.objects.azure_cluster or {})
    sites, errors = find_sites(manifests)
    for site in sites:
        alone = site.cluster is None and site.source.name == infrastructure
        if site.owner == owner or (alone and site.owner.namespace == owner.namespace):
            edited.site = replace(site, owner=owner)
            errors += site.problems
            edited.warnings += Nodes(manifests).without_key(edited.site)
    edited.written = {
        found.name: found
        for found in manifests.of_kind("Bastion")
        if (found.namespace, found.text("spec", "clusterName") or owner.cluster)
        == (owner.namespace, owner.cluster)
        and not found.text("metadata", "annotations", marks.SOURCE)
    }
    for wish in find_wishes(filter(None, [edited.site]), edited.written.values()):
        # Which of two rivals holds depends on what is live.
        errors += (error for error in wish.errors if error.reason != Reason.CONFLICT)
    SpecError.check([*manifests.errors, *errors])
    if not edited.site and not edited.written:
        cause = f"the files hold neither the AzureCluster nor a Bastion of cluster {owner}"
        raise SpecError(Reason.NOT_FOUND, cause, "check the name and the namespace")


def _edit_azure_cluster(scene: ClusterObjects, site: Site) -> None:
    """The rest of the spec is CAPZ's to change, and it has filled in defaults there."""
    live, written = scene.azure_cluster or AzureCluster(), site.azure_cluster.get("spec") or {}
    union = dict(written.get("bastionSpec") or {})
    host = dig(live, "spec", "bastionSpec", "azureBastion")
    if host is not None and marks.MANAGED_BY not in annotations_of(live):
        if "azureBastion" not in union or merged(host, union["azureBastion"]) != host:
            cause = "CAPZ refuses to change or remove the azureBastion of an existing cluster"
            fix = "restore it; a Bastion of another strategy may stand beside it"
            at = "spec.bastionSpec.azureBastion"
            SpecError.check([site.locate(Finding(Reason.IMMUTABLE, cause, fix, at))])
        union["azureBastion"] = host
    changes = {"bastionSpec": union}
    if site.source.kind == "AzureCluster":
        changes["additionalTags"] = written.get("additionalTags") or {}
    scene.azure_cluster = AzureCluster(live | {"spec": live["spec"] | changes})


def _edit_bastion(scene: ClusterObjects, manifest: Manifest) -> None:
    live = next((found for found in scene.bastions if name_of(found) == manifest.name), None)
    if live and live.is_copy:
        cause = "the copy of the AzureCluster's bastionSpec has this name"
        clash = Finding(Reason.CONFLICT, cause, "choose another name", "metadata.name")
        SpecError.check([manifest.locate(clash)])
    new = {"apiVersion": marks.API_VERSION, "kind": "Bastion", "metadata": {"name": manifest.name}}
    bastion = Bastion((live or merged(new, _NOT_YET_CREATED)) | {"spec": manifest.body["spec"]})
    scene.bastions = scene.with_bastion(bastion).bastions


def _copy_union(edited: Edited, *, had_member: bool) -> None:
    objects, owner, copy = edited.objects, edited.objects.owner, edited.objects.copy
    source = objects.require_clusters()[1]
    if spec := copied_spec(owner, source):
        taken = any(found.name == owner.cluster for found in objects.bastions)
        new = merged(new_copy(owner, spec, "", name_taken=taken), _NOT_YET_CREATED)
        edited.objects = objects.with_bastion(Bastion((copy or new) | {"spec": spec}))
    elif copy and had_member:
        changes = {
            "metadata": {"deletionTimestamp": _LATER},
            "spec": changes_before_removal(source),
        }
        edited.objects = objects.with_bastion(Bastion(merged(copy, changes)))
    elif copy and not copy.deleting:
        cause = "the AzureCluster no longer asks for this bastion, so its last spec is planned"
        fix = "run `capz-bastion status` to see how to restore it or remove it"
        edited.warnings.append(Finding(Reason.SOURCE_LOST, cause, fix, "spec.bastionSpec"))


def _has_member(objects: ClusterObjects) -> bool:
    return strategy_named_in(objects.require_clusters()[1].bastion_config) is not None
