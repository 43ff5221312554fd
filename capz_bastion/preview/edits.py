"""A live cluster's objects as they would be after `kubectl apply` and the copy of `bastionSpec`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import Json, merged
from capz_bastion.api.spec import strategy_named_in
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model.capi import AzureCluster
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.spec_copy import (
    changes_before_removal,
    copied_spec,
    copy_marks,
    new_copy,
    restored_copy,
)
from capz_bastion.preview.clusters import WrittenCluster, find_clusters
from capz_bastion.preview.desired import FUTURE, DesiredBastion, find_bastions, is_exported_copy
from capz_bastion.preview.loading.manifests import Manifest, Manifests
from capz_bastion.preview.report import BastionPlan
from capz_bastion.reasons import Reason

NOT_YET_CREATED = {"metadata": {"uid": "(not yet known)", "creationTimestamp": FUTURE}}


@dataclass
class EditedCluster:
    objects: ClusterObjects
    # What the files hold of this cluster: its AzureCluster, and its Bastions by name.
    cluster: WrittenCluster | None = None
    written: dict[str, Manifest] = field(default_factory=dict)
    warnings: list[Finding] = field(default_factory=list, kw_only=True)
    # For each Bastion that a set writes or keeps, by name: marks its plan as that set's.
    from_sets: dict[str, Callable[[BastionPlan], BastionPlan]] = field(
        default_factory=dict, kw_only=True
    )

    def locator(self, bastion: Bastion) -> Callable[[Finding], Finding]:
        """A function that adds the file and line to a finding, if the spec came from a file."""
        source = self.cluster if bastion.is_copy else self.written.get(bastion.name)
        return source.locate if source else lambda found: found


def edit(objects: ClusterObjects, manifests: Manifests | None) -> EditedCluster:
    """Apply the files to a copy of `objects`. Raises all of the files' errors at once."""
    edited = EditedCluster(replace(objects))
    if restored := restored_copy(objects):
        edited.objects = objects.with_bastion(Bastion(merged(restored, copy_marks(objects.owner))))
    had_strategy = strategy_named_in(objects.require_clusters()[1].bastion_config) is not None
    if manifests:
        _read(edited, manifests)
    if edited.cluster:
        _edit_azure_cluster(edited.objects, edited.cluster)
    for manifest in edited.written.values():
        edited.objects = edited.objects.with_bastion(_applied(edited.objects, manifest))
    _update_copy(edited, had_strategy=had_strategy)
    return edited


def _read(edited: EditedCluster, manifests: Manifests) -> None:
    owner, live = edited.objects.owner, edited.objects.require_clusters()[1]
    clusters, errors = find_clusters(manifests)
    for found in clusters:
        # An AzureCluster that comes without its Cluster is recognised by its own name.
        same_name = (found.owner.namespace, found.source.name) == (owner.namespace, live.name)
        if found.owner == owner or (found.cluster is None and same_name):
            edited.cluster = replace(found, owner=owner)
            errors += found.errors
    edited.written = {
        found.name: found
        for found in manifests.of_kind("Bastion")
        if found.namespace == owner.namespace
        and found.text("spec", "clusterName") in ("", owner.cluster)
        and not is_exported_copy(found)
    }
    for desired in find_bastions(filter(None, [edited.cluster]), edited.written.values()):
        # Which of two Bastions is active depends on the live ones, so that is decided later.
        errors += (error for error in desired.errors if error.reason != Reason.CONFLICT)
        errors += desired.size_errors(_stored_spec(edited.objects, desired))
    SpecError.check([*manifests.errors, *errors])
    if not (edited.cluster or edited.written or manifests.of_kind("BastionSet")):
        cause = f"the files hold neither the AzureCluster nor a Bastion of cluster {owner}"
        raise SpecError(Reason.NOT_FOUND, cause, "check the name and the namespace")


def _stored_spec(objects: ClusterObjects, desired: DesiredBastion) -> Json | None:
    if desired.copied:
        config: Json = objects.require_clusters()[1].bastion_config
        return config
    return next((live.raw_spec for live in objects.bastions if live.name == desired.name), None)


def _edit_azure_cluster(objects: ClusterObjects, cluster: WrittenCluster) -> None:
    """Take only `bastionSpec` and the tags: CAPZ has filled in defaults in the other fields."""
    live, config = objects.require_clusters()[1], dict(cluster.azure_cluster.bastion_spec or {})
    if live.has_azure_bastion and live.managed_by_capz:
        host = live.bastion_spec["azureBastion"]
        if "azureBastion" not in config or merged(host, config["azureBastion"]) != host:
            cause = "CAPZ refuses to change or remove the azureBastion of an existing cluster"
            fix = "restore it; you can add a Bastion with another strategy as well"
            at = "spec.bastionSpec.azureBastion"
            SpecError.check([cluster.locate(Finding(Reason.IMMUTABLE, cause, fix, at))])
        config["azureBastion"] = host
    changes = {"bastionSpec": config}
    if cluster.source.kind == "AzureCluster":
        changes["additionalTags"] = cluster.azure_cluster.additional_tags
    objects.azure_cluster = AzureCluster(live | {"spec": live["spec"] | changes})


def _applied(objects: ClusterObjects, manifest: Manifest) -> Bastion:
    live = next((found for found in objects.bastions if found.name == manifest.name), None)
    if live and live.is_copy:
        cause = "the copy of the AzureCluster's bastionSpec has this name"
        clash = Finding(Reason.CONFLICT, cause, "choose another name", "metadata.name")
        SpecError.check([manifest.locate(clash)])
    labels = {marks.SET: manifest.text("metadata", "labels", marks.SET) or None}
    metadata = {"namespace": manifest.namespace, "name": manifest.name, "labels": labels}
    typed = {"apiVersion": marks.API_VERSION, "kind": "Bastion", "metadata": metadata}
    return Bastion((live or merged(NOT_YET_CREATED, typed)) | {"spec": manifest.body["spec"]})


def _update_copy(edited: EditedCluster, *, had_strategy: bool) -> None:
    objects, owner, copy = edited.objects, edited.objects.owner, edited.objects.copy
    source = objects.require_clusters()[1]
    if spec := copied_spec(owner, source):
        taken = any(found.name == owner.cluster for found in objects.bastions)
        new = merged(new_copy(owner, spec, "", name_taken=taken), NOT_YET_CREATED)
        edited.objects = objects.with_bastion(Bastion((copy or new) | {"spec": spec}))
    elif copy and had_strategy:
        deleted = {
            "metadata": {"deletionTimestamp": FUTURE},
            "spec": changes_before_removal(source),
        }
        edited.objects = objects.with_bastion(Bastion(merged(copy, deleted)))
    elif copy and not copy.deleting:
        cause = "the AzureCluster no longer asks for this bastion, so its last spec is planned"
        fix = f"run `capz-bastion status {owner}` to see how to restore it or remove it"
        edited.warnings.append(Finding(Reason.SOURCE_LOST, cause, fix, "spec.bastionSpec"))
