"""Matching the manifests up into clusters: an AzureCluster, or a ClusterClass's template."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from capz_bastion.api import marks
from capz_bastion.api.raw import Json, dig
from capz_bastion.errors import Finding
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.preview.loading import schemas
from capz_bastion.preview.loading.manifests import Manifest, Manifests
from capz_bastion.preview.report import Located
from capz_bastion.reasons import Reason

_LIVE = "plan what is live: `capz-bastion plan --cluster NAME`"


@dataclass
class Site:
    """A cluster that a bastion may stand in."""

    owner: ClusterKey
    azure_cluster: Json
    # Where the AzureCluster's spec is written.
    source: Manifest
    cluster: Manifest | None = None
    problems: list[Located] = field(default_factory=list)
    # What only matters if there is a bastion to plan.
    obstacles: list[Located] = field(default_factory=list)
    warnings: list[Located] = field(default_factory=list)
    # The control plane's machine template, where a ClusterClass names it.
    control_plane_template: Manifest | None = None

    def locate(self, found: Finding) -> Located:
        """Place a finding about a field of the AzureCluster."""
        if self.source.kind == "AzureClusterTemplate" and not isinstance(found, Located):
            found = replace(found, field=found.field and f"spec.template.{found.field}")
        return self.source.locate(found)


def find_sites(manifests: Manifests) -> tuple[list[Site], list[Located]]:
    """The clusters, and the mistakes in those objects that make up no cluster."""
    sites, errors = list[Site](), list[Located]()
    unclaimed = dict.fromkeys(manifests.of_kind("AzureCluster"))
    for cluster in manifests.of_kind("Cluster"):
        kind, name = (cluster.text("spec", "infrastructureRef", key) for key in ("kind", "name"))
        if kind not in ("", "AzureCluster"):
            continue  # AKS, or another provider.
        found = manifests.get("AzureCluster", cluster.namespace, name or cluster.name)
        if found:
            unclaimed.pop(found, None)
            problems = [*found.problems, *cluster.problems]
            sites.append(Site(_owner(cluster), found.body, found, cluster, problems))
        elif cluster.problems or dig(cluster.body, "spec", "topology") is None:
            errors += cluster.problems
        elif site := _from_class(manifests, cluster, errors):
            sites.append(site)
    for found in unclaimed:
        owner = ClusterKey(found.namespace, _cluster_name(found))
        sites.append(Site(owner, found.body, found, problems=found.problems))
    for template in manifests.of_kind("AzureClusterTemplate"):
        errors += template.problems
    return sites, errors


def _owner(cluster: Manifest) -> ClusterKey:
    return ClusterKey(cluster.namespace, cluster.name)


def _cluster_name(azure_cluster: Manifest) -> str:
    """Without the Cluster, an AzureCluster that was once live still says whose it is."""
    owners = dig(azure_cluster.body, "metadata", "ownerReferences")
    for owner in owners if isinstance(owners, list) else ():
        if dig(owner, "kind") == "Cluster" and isinstance(name := owner.get("name"), str):
            return name
    return azure_cluster.text("metadata", "labels", marks.CLUSTER_NAME) or azure_cluster.name


def _from_class(manifests: Manifests, cluster: Manifest, errors: list[Located]) -> Site | None:
    topology = cluster.body["spec"]["topology"]
    name = dig(topology, "classRef", "name") or topology.get("class") or ""
    namespace = dig(topology, "classRef", "namespace") or topology.get("classNamespace")
    blueprint = manifests.get("ClusterClass", namespace or cluster.namespace, name)
    if blueprint is None or blueprint.problems:
        lacking = _lacking(cluster, f"ClusterClass {name}", "spec.topology")
        errors += blueprint.problems if blueprint else [lacking]
        return None
    kind, name = _reference(blueprint, "infrastructure")
    if kind != "AzureClusterTemplate":
        return None
    if (template := manifests.get(kind, blueprint.namespace, name)) is None:
        errors.append(_lacking(blueprint, f"{kind} {name}", "spec.infrastructure"))
        return None

    body = {
        "metadata": {"name": cluster.text("spec", "infrastructureRef", "name") or cluster.name},
        "spec": dig(template.body, "spec", "template", "spec"),
    }
    site = Site(_owner(cluster), body, template, cluster, list(template.problems))
    for at, path in _patched(blueprint, kind):
        if schemas.reaches({"spec": {"template": {"spec": schemas.AZURE_CLUSTER_SPEC}}}, path):
            target = ".".join(path[3:]) or "any field"
            cause = f"this patch may set {target} of the AzureCluster, so only a live plan can tell"
            found = blueprint.locate(Finding(Reason.NEEDS_LIVE_PLAN, cause, _LIVE, at))
            may_add_bastion = path[3:4] in ([], ["bastionSpec"])
            (site.problems if may_add_bastion else site.obstacles).append(found)
    if not cluster.text("spec", "infrastructureRef", "name"):
        cause = (
            f"the AzureCluster is taken to be named {cluster.name}; Cluster API adds a suffix, "
            "which then shows in the default names of its resource group, vnet and NSGs"
        )
        site.warnings.append(cluster.locate(Finding(Reason.ASSUMED, cause, _LIVE, "spec.topology")))
    kind, name = _reference(blueprint, "controlPlane", "machineInfrastructure")
    key: schemas.Shape = {"spec": {"template": {"spec": {"sshPublicKey": {}}}}}
    if not any(schemas.reaches(key, path) for _, path in _patched(blueprint, kind)):
        site.control_plane_template = manifests.get(kind, blueprint.namespace, name)
    return site


def _lacking(referrer: Manifest, what: str, at: str) -> Located:
    cause = f"{what} isn't in the files, so only a live plan can tell whether there is a bastion"
    return referrer.locate(Finding(Reason.NEEDS_LIVE_PLAN, cause, f"add its file, or {_LIVE}", at))


def _reference(blueprint: Manifest, *path: str) -> tuple[str, str]:
    holder = dig(blueprint.body, "spec", *path)
    # v1beta2 renamed it.
    reference = dig(holder, "templateRef") or dig(holder, "ref") or {}
    return reference.get("kind", ""), reference.get("name", "")


def _patched(blueprint: Manifest, kind: str) -> Iterator[tuple[str, list[str]]]:
    """Each patch that may apply to a template of this kind, and the path that it changes."""
    for number, patch in enumerate(dig(blueprint.body, "spec", "patches") or []):
        at = f"spec.patches[{number}]"
        external = patch.get("external") or {}
        if external.get("generateExtension") or external.get("generatePatchesExtension"):
            yield f"{at}.external", []
        for index, definition in enumerate(patch.get("definitions") or []):
            if dig(definition, "selector", "kind") == kind:
                for place, change in enumerate(definition.get("jsonPatches") or []):
                    path = change.get("path", "").split("/")[1:]
                    yield f"{at}.definitions[{index}].jsonPatches[{place}].path", path
