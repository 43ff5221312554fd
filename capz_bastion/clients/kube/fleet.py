"""Reading what BastionSets need to know of all clusters, or of one."""

import asyncio

from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.cluster_objects import read_cluster_objects
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.sets.fleet import Fleet

# Small, so that decoding a page neither takes much memory nor holds up a grant.
_PAGE_SIZE = 50


async def read_fleet(kube: Kube, watch_filter: str | None = None) -> Fleet:
    """Raises if any listing fails, because a missing object could pass for a deleted one."""
    fleet = Fleet(watch_filter)
    async for azure_cluster in kube.scan(kinds.AZURE_CLUSTER, page_size=_PAGE_SIZE):
        fleet.add_azure_cluster(azure_cluster)
    async for cluster in kube.scan(kinds.CLUSTER, page_size=_PAGE_SIZE):
        fleet.add_cluster(cluster)
    async for bastion in kube.scan(kinds.BASTION, page_size=_PAGE_SIZE):
        fleet.add_bastion(bastion)
    async for namespace in kube.scan(kinds.NAMESPACE, metadata_only=True):
        fleet.add_namespace(namespace)
    return fleet


async def read_fleet_of_one(kube: Kube, owner: ClusterKey, watch_filter: str | None) -> Fleet:
    objects, namespace = await asyncio.gather(
        read_cluster_objects(kube, owner), kube.get(kinds.NAMESPACE, None, owner.namespace)
    )
    fleet = Fleet(watch_filter)
    fleet.add_objects(objects)
    if namespace:
        fleet.add_namespace(namespace)
    return fleet
