"""From a Bastion and its scene to what the planner takes."""

from collections.abc import Iterable
from datetime import datetime

from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import Inventory
from capz_bastion.api.meta import reference_to
from capz_bastion.api.parse import parse
from capz_bastion.api.spec import BastionSpec
from capz_bastion.errors import SpecError, Waiting
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.planner.inputs import ActiveGrant, PlanInput, spec_path
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.cluster_objects import ClusterObjects, is_copy
from capz_bastion.reconcile.suspension import is_suspended


def require_clusters(scene: ClusterObjects) -> tuple[Json, Json]:
    """The Cluster and its AzureCluster."""
    if scene.cluster is None:
        cause = f"namespace {scene.owner.namespace} has no Cluster {scene.owner.cluster}"
        raise Waiting(
            Reason.CLUSTER_NOT_FOUND, cause, "create it, or check the name", "spec.clusterName"
        )
    kind = dig(scene.cluster, "spec", "infrastructureRef", "kind")
    if kind not in (None, "AzureCluster"):
        cause = f"the cluster's infrastructure is of kind {kind}, not AzureCluster"
        raise SpecError(
            Reason.UNSUPPORTED_CLUSTER, cause, "delete this Bastion", "spec.clusterName"
        )
    if scene.azure_cluster is None:
        raise Waiting(Reason.WAITING_FOR_NETWORK, "the Cluster has no AzureCluster yet")
    return scene.cluster, scene.azure_cluster


def subject_of(
    scene: ClusterObjects,
    bastion: Json,
    spec: Json,
    record: Inventory,
    grants: Iterable[ActiveGrant],
    now: datetime,
) -> PlanInput:
    """`spec` is the Bastion's own, or the last good one."""
    cluster, azure_cluster = require_clusters(scene)
    copied = is_copy(bastion)
    return PlanInput(
        owner=scene.owner,
        spec=parse(BastionSpec, spec, spec_path(copied)),
        cluster=AzureClusterInfo.of(azure_cluster, cluster),
        now=now,
        copied=copied,
        record=record,
        grants=tuple(grants),
        suspended=is_suspended(bastion),
        # The Cluster too, so that an orphaned jump VM outlives its Bastion.
        owner_references=(reference_to(bastion), reference_to(cluster)),
        capi_version=cluster["apiVersion"].rpartition("/")[2],
    )
