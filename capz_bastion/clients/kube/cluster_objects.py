"""Reading the Kubernetes objects of one cluster."""

import asyncio
from typing import TypeVar

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant
from capz_bastion.clients.kube.client import Kube, Refused
from capz_bastion.clients.kube.kinds import AZURE_CLUSTER, BASTION, CLUSTER, GRANT, Kind
from capz_bastion.errors import BastionError
from capz_bastion.model import control_planes
from capz_bastion.model.capi import AzureCluster, Cluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.control_planes import ControlPlane
from capz_bastion.reasons import Reason

Ours = TypeVar("Ours", Bastion, BastionGrant)

# Providers share one API group, so the group's preferred version needn't be one that a kind has.
_CONTROL_PLANE_VERSIONS = ("v1beta2", "v1beta1", "v1alpha3", "v1alpha2", "v1alpha1", "v1")


async def read_cluster_objects(kube: Kube, owner: ClusterKey) -> ClusterObjects:
    cluster, bastions, grants = await asyncio.gather(
        kube.get(CLUSTER, owner.namespace, owner.cluster),
        list_for_cluster(kube, BASTION, owner),
        list_for_cluster(kube, GRANT, owner),
    )
    return ClusterObjects(owner, cluster, await read_azure_cluster(kube, cluster), bastions, grants)


async def read_azure_cluster(kube: Kube, cluster: Cluster | None) -> AzureCluster | None:
    if cluster is None or cluster.infrastructure_ref.kind != AZURE_CLUSTER.name:
        return None
    return await kube.get(AZURE_CLUSTER, cluster.namespace, cluster.infrastructure_ref.name)


async def read_control_plane(
    kube: Kube, namespace: str, kind: str, name: str
) -> ControlPlane | None:
    """Of any provider. None if it doesn't exist, or its kind isn't installed."""
    for version in _CONTROL_PLANE_VERSIONS:
        served = Kind(kind, control_planes.GROUP, version, f"{kind.lower()}s", ControlPlane)
        try:
            return await kube.get(served, namespace, name)
        except BastionError as error:
            if error.reason != Reason.NOT_INSTALLED:
                raise
    return None


async def list_for_cluster(kube: Kube, kind: Kind[Ours], owner: ClusterKey) -> list[Ours]:
    try:
        return await kube.list(kind, owner.namespace, fields={"spec.clusterName": owner.cluster})
    except Refused:
        # Before Kubernetes 1.31 a custom resource can't be selected by a field.
        listed = await kube.list(kind, owner.namespace)
        return [obj for obj in listed if obj.cluster_name == owner.cluster]
