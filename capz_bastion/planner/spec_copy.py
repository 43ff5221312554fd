"""What the copy of an AzureCluster's `bastionSpec` should be.

The controller keeps all of its state on a Bastion and never writes to the AzureCluster, so it
copies `bastionSpec` into a Bastion. `plan` calls the same functions to predict that copy.
"""

from collections.abc import Mapping

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.crds import OUR_FIELDS
from capz_bastion.api.inventory import SourceVersion
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.spec import strategy_named_in
from capz_bastion.model.capi import AzureCluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.keys import is_private
from capz_bastion.model.names import digest


def copied_spec(owner: ClusterKey, source: AzureCluster) -> Json | None:
    """The spec that the copy should have, or None if the AzureCluster names no strategy."""
    config = source.bastion_config
    if strategy_named_in(config) is None:
        return None
    # More people may read a Bastion than an AzureCluster. The placeholder is still refused.
    keys = dig(config, "azureMachine", "sshPublicKeys") or []
    keys[:] = ["(a PRIVATE KEY, withheld)" if is_private(key) else key for key in keys]
    return {"clusterName": owner.cluster, **config}


def changes_before_removal(source: AzureCluster) -> Json:
    """The edit that removes the strategy may also set `deletionPolicy`, which must still count."""
    policy = source.bastion_config.get("deletionPolicy")
    return {"deletionPolicy": policy} if policy else {}


def new_copy(owner: ClusterKey, spec: Json, source_version: str, *, name_taken: bool) -> Json:
    """The copy is named after the cluster, with a suffix if another Bastion has that name."""
    plain, suffixed = copy_names(owner)
    metadata = {
        "namespace": owner.namespace,
        "name": suffixed if name_taken else plain,
        "labels": {marks.COPY_OF: owner.cluster},
        "annotations": {marks.SOURCE: source_version},
    }
    return {"apiVersion": marks.API_VERSION, "kind": "Bastion", "metadata": metadata, "spec": spec}


def copy_names(owner: ClusterKey) -> tuple[str, str]:
    return owner.cluster, f"{owner.cluster}-{digest(str(owner), 5)}"


def copy_marks(owner: ClusterKey) -> Json:
    """The merge patch that makes a Bastion the copy again. Its source version proves no removal."""
    annotations = {marks.SOURCE: SourceVersion(uid="", generation=0).encode()}
    return {"metadata": {"labels": {marks.COPY_OF: owner.cluster}, "annotations": annotations}}


def restored_copy(objects: ClusterObjects) -> Bastion | None:
    """The Bastion that was the copy until it lost its annotations, if the cluster has no other."""
    owner, source = objects.owner, objects.azure_cluster
    if objects.copy or source is None:
        return None
    spec = copied_spec(owner, source)
    named = [b for name in copy_names(owner) for b in objects.bastions if b.name == name]
    for bastion in named:
        # A copy with nothing to follow and nothing lost would be deleted at once.
        follows = spec is not None or bool(lost_fields(bastion.raw_spec, source))
        if follows and bastion.labels.get(marks.COPY_OF) == owner.cluster:
            return bastion
    # A backup may be older than the label.
    return next((b for b in named if b.raw_spec == spec and not _shows_an_author(b)), None)


def _shows_an_author(bastion: Bastion) -> bool:
    """Client-side apply, Helm and our first pass leave annotations; server-side apply a manager."""
    managers = dig(bastion, "metadata", "managedFields") or ()
    applied = (m for m in managers if m.get("operation") == "Apply" and not m.get("subresource"))
    return bool(bastion.annotations) or any(applied)


def our_fields_in(config: Mapping[str, object]) -> list[str]:
    """The fields that exist only because we extend CAPZ's CRD."""
    return [field for field in OUR_FIELDS if config.get(field) is not None]


def lost_fields(copy_spec: Json, source: AzureCluster) -> list[str]:
    """Those of our fields that the copy has and the source lacks, if a CRD reset can explain it."""
    config = source.bastion_config
    ours = our_fields_in(config)
    lost = [field for field in our_fields_in(copy_spec) if field not in ours]
    # A reset removes all of our fields, so one of them beside a strategy shows a complete write.
    # But an earlier release's extension brings back all of them except `access`.
    if ours and strategy_named_in(config):
        return [field for field in lost if field == "access"]
    return lost
