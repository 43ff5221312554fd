"""Grouping manifests into clusters, each around an AzureCluster or a ClusterClass's template."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pydantic import BaseModel, StrictStr

from capz_bastion.api import marks
from capz_bastion.api.raw import dig
from capz_bastion.errors import Finding
from capz_bastion.model.capi import Cluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.preview.loading import schemas
from capz_bastion.preview.loading.lines import Located
from capz_bastion.preview.loading.manifests import Manifest, Manifests
from capz_bastion.preview.views import ClusterClass, WrittenAzureCluster
from capz_bastion.reasons import Reason

_SSH_KEY_PATH = ["spec", "template", "spec", "sshPublicKey"]
# From CAPZ's webhook. It holds for the AzureCluster's name, and not for the Cluster's.
_CAPZ_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,42}[a-z0-9]")


class _Reference(BaseModel, defer_build=True):
    name: StrictStr = ""
    namespace: StrictStr = ""


@dataclass
class WrittenCluster:
    """A cluster as the files describe it."""

    owner: ClusterKey
    azure_cluster: WrittenAzureCluster
    # The AzureCluster or AzureClusterTemplate in which the spec is written.
    source: Manifest
    cluster: Manifest | None = None
    errors: list[Located] = field(default_factory=list)
    # Errors that count only if the cluster has a bastion to plan.
    errors_if_planned: list[Located] = field(default_factory=list)
    warnings: list[Located] = field(default_factory=list)
    # The control plane's machine template, if a ClusterClass names it.
    control_plane_template: Manifest | None = None
    # The kind of control plane that a ClusterClass makes.
    control_plane_kind: str = field(default="", kw_only=True)
    # Whether the identity is set elsewhere, such as by a ClusterClass's patch.
    hides_identity: bool = field(default=False, kw_only=True)
    # The paths under the AzureCluster's spec that a ClusterClass's patches may set.
    patched: list[list[str]] = field(default_factory=list, kw_only=True)

    def may_be_patched(self, at: str) -> bool:
        """Whether a patch may set this field, something around it, or move it in its list."""
        steps = re.findall(r"\w+", at)[1:] if self.patched else []
        lists = (path[:-1] if path and path[-1].isdigit() else path for path in self.patched)
        return any(path == steps[: len(path)] for path in lists)

    @property
    def capi_cluster(self) -> Cluster:
        """Empty if the files have no Cluster."""
        return Cluster(self.cluster.body if self.cluster else {})

    def locate(self, found: Finding) -> Located:
        """Add the file and line to a finding about a field of the AzureCluster."""
        if self.source.kind == "AzureClusterTemplate" and not isinstance(found, Located):
            found = replace(found, field=found.field and f"spec.template.{found.field}")
        return self.source.locate(found)


def find_clusters(manifests: Manifests) -> tuple[list[WrittenCluster], list[Located]]:
    """The clusters, and the errors of the objects that belong to none of them."""
    clusters, errors = list[WrittenCluster](), list[Located]()
    without_cluster = dict.fromkeys(manifests.of_kind("AzureCluster"))
    for cluster in manifests.of_kind("Cluster"):
        kind, name = (cluster.text("spec", "infrastructureRef", key) for key in ("kind", "name"))
        if kind not in ("", "AzureCluster"):
            continue  # AKS, or another provider.
        if source := manifests.get("AzureCluster", cluster.namespace, name or cluster.name):
            without_cluster.pop(source, None)
            clusters.append(_from_azure_cluster(source, cluster))
        elif cluster.errors or dig(cluster.body, "spec", "topology") is None:
            errors += cluster.errors
        elif written := _from_class(manifests, cluster, errors):
            clusters.append(written)
    clusters += (_from_azure_cluster(source, None) for source in without_cluster)
    for template in manifests.of_kind("AzureClusterTemplate"):
        errors += template.errors
    return clusters, errors


def _from_azure_cluster(source: Manifest, cluster: Manifest | None) -> WrittenCluster:
    owner = ClusterKey(source.namespace, cluster.name if cluster else _cluster_name(source))
    errors = [
        *source.errors,
        *_reference_errors(source, "spec"),
        *(cluster.errors if cluster else ()),
    ]
    written = WrittenCluster(owner, WrittenAzureCluster(source.body), source, cluster, errors)
    written.warnings += _name_warnings(source, source.name)
    return written


def _name_warnings(source: Manifest, name: str | None) -> Iterator[Located]:
    """`name` is the AzureCluster's, which comes from the name of `source`."""
    if name and not _CAPZ_NAME.fullmatch(name):
        cause = f"CAPZ would refuse an AzureCluster named {name}"
        fix = f"rename the {source.kind}, so that this is 2 to 44 characters from a-z, 0-9 and -"
        yield source.locate(Finding(Reason.NAME_REFUSED, cause, fix, "metadata.name"))


def _reference_errors(source: Manifest, *path: str) -> Iterator[Located]:
    """These stay out of the kind's schema, so that a ClusterClass may patch them."""
    for name in ("identityRef", "extendedLocation"):
        if (value := dig(source.body, *path, name)) is not None:
            yield from map(source.locate, schemas.check(value, _Reference, ".".join((*path, name))))


def _cluster_name(azure_cluster: Manifest) -> str:
    """An AzureCluster that was exported from a live cluster names its Cluster in its metadata."""
    owners = dig(azure_cluster.body, "metadata", "ownerReferences")
    for owner in owners if isinstance(owners, list) else ():
        if dig(owner, "kind") == "Cluster" and isinstance(name := owner.get("name"), str):
            return name
    return azure_cluster.text("metadata", "labels", marks.CLUSTER_NAME) or azure_cluster.name


def _from_class(
    files: Manifests, cluster: Manifest, errors: list[Located]
) -> WrittenCluster | None:
    """The cluster that Cluster API would create from the class. If None, `errors` may say why."""
    view, owner = Cluster(cluster.body), ClusterKey(cluster.namespace, cluster.name)
    name, namespace = view.topology.class_name, view.topology.class_namespace(cluster.namespace)
    class_file = files.get("ClusterClass", namespace, name)
    if class_file is None or class_file.errors:
        missing = cluster.locate(_missing(owner, f"ClusterClass {name}", "spec.topology"))
        errors += class_file.errors if class_file else [missing]
        return None
    cluster_class = ClusterClass(class_file.body)
    kind, name = cluster_class.infrastructure_ref.kind, cluster_class.infrastructure_ref.name
    if kind != "AzureClusterTemplate":
        return None
    if (template := files.get(kind, namespace, name)) is None:
        errors.append(class_file.locate(_missing(owner, f"{kind} {name}", "spec.infrastructure")))
        return None

    azure_cluster = WrittenAzureCluster(
        metadata={"name": view.infrastructure_ref.name or cluster.name},
        spec=dig(template.body, "spec", "template", "spec"),
    )
    written = WrittenCluster(owner, azure_cluster, template, cluster, list(template.errors))
    written.errors += _reference_errors(template, "spec", "template", "spec")
    written.control_plane_kind = cluster_class.control_plane_ref.kind.removesuffix("Template")
    made = view.infrastructure_ref.name or cluster_class.azure_cluster_name(cluster.name)
    written.warnings += _name_warnings(cluster, made)
    for at, path in cluster_class.patched_paths(kind, cluster_class.unset_variables(cluster.body)):
        written.patched.append(path[3:])
        written.hides_identity |= path[3:4] in ([], ["identityRef"])
        if schemas.reaches(schemas.BY_KIND[kind], path):
            target = ".".join(path[3:]) or "any field"
            cause = f"this patch may set {target} of the AzureCluster, so only a live plan can tell"
            found = class_file.locate(
                Finding(Reason.NEEDS_LIVE_PLAN, cause, plan_live_fix(owner), at)
            )
            may_add_bastion = path[3:4] in ([], ["bastionSpec"])
            (written.errors if may_add_bastion else written.errors_if_planned).append(found)
    if not view.infrastructure_ref.name:
        cause = (
            f"the AzureCluster is assumed to be named {cluster.name}; Cluster API adds a suffix, "
            "which then shows in the default names of its resource group, vnet and NSGs"
        )
        assumed = Finding(Reason.ASSUMED, cause, plan_live_fix(owner), "spec.topology")
        written.warnings.append(cluster.locate(assumed))
    # The template is read for its SSH key, so it is of no use if a patch may replace that.
    ref = cluster_class.machine_template_ref
    if all(path != _SSH_KEY_PATH[: len(path)] for _, path in cluster_class.patched_paths(ref.kind)):
        written.control_plane_template = files.get(ref.kind, namespace, ref.name)
    return written


def plan_live_fix(owner: ClusterKey) -> str:
    return f"plan against the live cluster: `capz-bastion plan --cluster {owner}`"


def _missing(owner: ClusterKey, what: str, at: str) -> Finding:
    cause = f"{what} isn't in the files, so only a live plan can tell whether there is a bastion"
    return Finding(Reason.NEEDS_LIVE_PLAN, cause, f"add its file, or {plan_live_fix(owner)}", at)
