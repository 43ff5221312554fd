"""Sets in files, against the Clusters and Namespaces that are in the files too."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.status import ConditionType
from capz_bastion.errors import Finding
from capz_bastion.model.capi import AzureCluster, Cluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.selectors import is_empty
from capz_bastion.planner.sets.fleet import Fleet
from capz_bastion.preview.assumptions import PLACEHOLDER_SUBSCRIPTION
from capz_bastion.preview.clusters import WrittenCluster
from capz_bastion.preview.cost import REGION
from capz_bastion.preview.desired import DesiredBastion
from capz_bastion.preview.loading import schemas
from capz_bastion.preview.loading.lines import Located
from capz_bastion.preview.loading.manifests import Manifest, Manifests
from capz_bastion.preview.report import SetReport
from capz_bastion.preview.sets.outcomes import SetOutcome, set_outcomes
from capz_bastion.preview.sets.sources import TemplateManifest, sets_after_apply
from capz_bastion.preview.views import WrittenAzureCluster, labelled_namespace
from capz_bastion.reasons import Reason
from capz_bastion.text import some_of

_HEALTHY = [
    {"type": condition, "status": "True", "reason": Reason.READY}
    for condition in (ConditionType.READY, ConditionType.HOSTS_READY)
]


def apply_sets(
    manifests: Manifests,
    clusters: list[WrittenCluster],
    desired: list[DesiredBastion],
    errors: list[Located],
) -> tuple[list[DesiredBastion], list[SetReport]]:
    """The bastions once the sets have had their way. Adds the mistakes in labels to `errors`."""
    clusters = [*clusters, *_without_azure_cluster(manifests, clusters)]
    fleet = _fleet(manifests, clusters, desired, errors)
    by_owner, reports = {cluster.owner: cluster for cluster in clusters}, []
    own = {(one.owner, one.name): one for one in desired if not one.copied}
    taken, written = set[tuple[ClusterKey, str]](), list[DesiredBastion]()
    for outcome in set_outcomes(sets_after_apply((), manifests), fleet):
        report = outcome.report
        taken |= {(r.cluster, r.bastion) for r in report.clusters if r.outcome != "leave"}
        for reach in (reach for reach in report.clusters if reach.outcome == "leave"):
            own[reach.cluster, reach.bastion].set_name = report.name
        written += (_from_template(outcome, by_owner[key]) for key in outcome.specs)
        assumed = () if report.errors else _assumed(outcome, manifests, clusters)
        reports.append(replace(report, warnings=[*report.warnings, *assumed]))
    kept = [one for one in desired if one.copied or (one.owner, one.name) not in taken]
    # A Bastion that takes over from a set's is no duplicate of it.
    remaining = Counter(one.owner for one in kept)
    for one in kept:
        if len(fleet.bastions.get(one.owner, ())) > 1 and remaining[one.owner] == 1:
            one.errors = [error for error in one.errors if error.reason != Reason.CONFLICT]
    return sorted((*kept, *written), key=lambda d: (d.owner.namespace, d.owner.cluster)), reports


def _without_azure_cluster(
    manifests: Manifests, clusters: list[WrittenCluster]
) -> Iterator[WrittenCluster]:
    """A set selects by the Cluster alone, so CAPZ's defaults can stand in for the rest."""
    known = {cluster.owner for cluster in clusters}
    for manifest in manifests.of_kind("Cluster"):
        owner, view = ClusterKey(manifest.namespace, manifest.name), Cluster(manifest.body)
        if owner in known or manifest.errors or dig(view, "spec", "topology") is not None:
            continue
        if view.infrastructure_ref.kind == "AzureCluster":
            metadata = {"name": view.infrastructure_ref.name or manifest.name}
            spec = {"location": REGION, "subscriptionID": PLACEHOLDER_SUBSCRIPTION}
            cause = "the AzureCluster isn't in the files, so CAPZ's default network is assumed"
            fix, at = "add its file to have it checked", "spec.infrastructureRef"
            assumed = manifest.locate(Finding(Reason.ASSUMED, cause, fix, at))
            stand_in = WrittenAzureCluster(metadata=metadata, spec=spec)
            yield WrittenCluster(
                owner, stand_in, manifest, manifest, warnings=[assumed], hides_identity=True
            )


def _fleet(
    manifests: Manifests,
    clusters: list[WrittenCluster],
    desired: list[DesiredBastion],
    errors: list[Located],
) -> Fleet:
    """An object with errors is left out, because the fleet trusts the types of what it reads."""

    def is_valid(manifest: Manifest | None) -> bool:
        found = _label_errors(manifest) if manifest else []
        errors.extend(found)
        return not found

    fleet = Fleet()
    for cluster in clusters:
        if not cluster.errors and is_valid(cluster.cluster):
            _add_cluster(fleet, cluster)
    for one in desired:
        if one.owner in fleet.clusters:
            fleet.add_bastion(_as_stored(one))
    for name in {key.namespace for key in fleet.clusters}:
        if is_valid(manifest := manifests.get("Namespace", "", name)):
            labels = KubeObject(manifest.body).labels if manifest else {}
            fleet.add_namespace(labelled_namespace(name, labels))
    return fleet


def _label_errors(manifest: Manifest) -> list[Located]:
    return manifest.errors or [*map(manifest.locate, schemas.check(manifest.body, schemas.LABELS))]


def _add_cluster(fleet: Fleet, written: WrittenCluster) -> None:
    """Files may leave out the namespace, and a ClusterClass leaves the reference to Cluster API."""
    view, azure = written.capi_cluster, written.azure_cluster
    identity = {"namespace": written.owner.namespace, "name": written.owner.cluster}
    metadata = identity | {"annotations": azure.annotations}
    fleet.add_azure_cluster(AzureCluster(metadata=metadata, spec=azure.get("spec")))
    reference = {"kind": "AzureCluster", "name": written.owner.cluster}
    spec = view.get("spec", {}) | {"infrastructureRef": reference}
    fleet.add_cluster(Cluster(metadata=view.get("metadata", {}) | identity, spec=spec))


def _as_stored(desired: DesiredBastion) -> Bastion:
    """A Bastion in the files is taken to be built and ready."""
    manifest = desired.bastion
    set_name = manifest.text("metadata", "labels", marks.SET) if manifest else ""
    metadata: Json = {
        "namespace": desired.owner.namespace,
        "name": desired.name,
        "labels": {marks.SET: set_name},
        "annotations": {marks.SOURCE: ""} if desired.copied else {},
        "finalizers": [marks.FINALIZER],
    }
    spec = (desired.raw if desired.spec else {}) | {"clusterName": desired.owner.cluster}
    return Bastion(metadata=metadata, spec=spec, status={"conditions": _HEALTHY})


def _from_template(outcome: SetOutcome, cluster: WrittenCluster) -> DesiredBastion:
    manifest, bastion_set = outcome.source.manifest, outcome.source.bastion_set
    assert manifest is not None
    return DesiredBastion(
        cluster.owner,
        cluster,
        outcome.specs[cluster.owner],
        copied=False,
        bastion=TemplateManifest(**vars(manifest)),
        spec=bastion_set.spec.template.spec,
        set_name=bastion_set.name,
    )


def _assumed(
    outcome: SetOutcome, manifests: Manifests, clusters: list[WrittenCluster]
) -> Iterator[Finding]:
    """For the labels that a selector reads, and that the files don't show."""
    bastion_set, locate = outcome.source.bastion_set, outcome.source.locate
    namespaces = sorted({cluster.owner.namespace for cluster in clusters})
    absent = [name for name in namespaces if not manifests.get("Namespace", "", name)]
    if absent and not is_empty(bastion_set.namespace_selector):
        cause = (
            f"the files lack Namespace {some_of(absent)}, so each is assumed to have no label "
            "but its name"
        )
        fix = "add its file, or plan against the live fleet with --set"
        yield locate(Finding(Reason.ASSUMED, cause, fix, "spec.namespaceSelector"))
    bare = [str(cluster.owner) for cluster in clusters if cluster.cluster is None]
    if bare and not is_empty(bastion_set.cluster_selector):
        cause = f"the files lack Cluster {some_of(bare)}, so each is assumed to have no labels"
        yield locate(Finding(Reason.ASSUMED, cause, "add its file", "spec.clusterSelector"))
