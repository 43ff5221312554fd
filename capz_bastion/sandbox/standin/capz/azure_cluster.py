"""The AzureCluster controller: build the network in CAPZ's order, and stop at the first error."""

import hashlib
from collections.abc import Awaitable
from functools import partial

from capz_bastion.sandbox.standin.arm import ArmError
from capz_bastion.sandbox.standin.capz import aso, load_balancers, network, security_groups
from capz_bastion.sandbox.standin.capz.defaults import default_cluster
from capz_bastion.sandbox.standin.capz.site import (
    Site,
    delete_owned,
    goes_with_its_groups,
    vm_sizes,
)
from capz_bastion.sandbox.standin.objects import (
    Json,
    annotations,
    deleting,
    dig,
    name_of,
    set_condition,
)
from capz_bastion.sandbox.standin.world import World

FINALIZER = "azurecluster.infrastructure.cluster.x-k8s.io"


async def reconcile(world: World, azure_cluster: Json) -> None:
    async with world.edit(azure_cluster) as draft:
        default_cluster(name_of(draft), draft["spec"])
    if draft != azure_cluster or "cluster.x-k8s.io/managed-by" in annotations(azure_cluster):
        return

    cluster = world.owner(world.kinds.cluster, azure_cluster)
    if cluster is None:
        if deleting(azure_cluster):
            await world.release(azure_cluster, FINALIZER)
        return
    if not await world.admit(azure_cluster, cluster, FINALIZER):
        return

    if deleting(azure_cluster):
        site = Site(name_of(cluster), azure_cluster["spec"])
        if not (deleting(cluster) and await goes_with_its_groups(world.arm, site)):
            await network.delete_piecemeal(world.arm, site, azure_cluster)
        await delete_owned(world.arm, site, site.groups)
        await world.release(azure_cluster, FINALIZER)
    else:
        async with world.edit(azure_cluster) as draft:
            await _build(world, cluster, draft)


async def _build(world: World, cluster: Json, azure_cluster: Json) -> None:
    site = Site(name_of(cluster), azure_cluster["spec"], partial(aso.resolve, world, azure_cluster))
    arm, status = world.arm, azure_cluster.setdefault("status", {})

    async def step(condition: str, work: Awaitable[None]) -> None:
        try:
            await work
        except ArmError as error:
            for kind in (condition, "NetworkInfrastructureReady", "Ready"):
                set_condition(azure_cluster, kind, "Failed", str(error))
            raise
        set_condition(azure_cluster, condition)

    zones = [] if site.spec.get("extendedLocation") else _zones(await vm_sizes(arm, site))
    if zones:
        status["failureDomains"] = {zone: {"controlPlane": True} for zone in zones}
    api_port = dig(cluster, "spec", "clusterNetwork", "apiServerPort") or 6443
    has_control_plane = site.spec.get("controlPlaneEnabled", True)
    if has_control_plane:
        security_groups.add_control_plane_rules(site, api_port)
        host = _name_api_server(site)

    await step("ResourceGroupReady", network.ensure_groups(arm, site))
    await step("VNetReady", network.ensure_vnet(arm, site))
    if site.vnet_is_managed:
        await step("SecurityGroupsReady", security_groups.ensure(arm, site, azure_cluster))
        await step("RouteTablesReady", network.ensure_route_tables(arm, site))
    await step("PublicIPsReady", network.ensure_public_ips(arm, site, zones))
    if site.vnet_is_managed:
        await step("NATGatewaysReady", network.ensure_nat_gateways(arm, site))
    await step("SubnetsReady", network.ensure_subnets(arm, site, azure_cluster))
    await step("LoadBalancersReady", load_balancers.ensure(arm, site, api_port))
    if site.is_private:
        await step("PrivateDNSZoneReady", network.ensure_private_dns(arm, site))
        for condition in ("PrivateDNSLinkReady", "PrivateDNSRecordReady"):
            set_condition(azure_cluster, condition)
    if site.bastion:
        await step("BastionHostReady", network.ensure_bastion(arm, site, site.bastion))

    if has_control_plane:
        site.spec.setdefault("controlPlaneEndpoint", {"host": host, "port": api_port})
    # CAPZ reports the first two also for a cluster that has neither.
    for kind in ("BastionHost", "PrivateEndpoints", "NetworkInfrastructure", ""):
        set_condition(azure_cluster, f"{kind}Ready")
    status["ready"] = True


def _zones(sizes: list[Json]) -> list[str]:
    zones: set[str] = set()
    for size in sizes:
        offered = {zone for at in size.get("locationInfo", []) for zone in at.get("zones", [])}
        for restriction in size.get("restrictions", []):
            offered -= set(dig(restriction, "restrictionInfo", "zones") or offered)
        zones |= offered
    return sorted(zones)


def _name_api_server(site: Site) -> str:
    """The API server's host name, which a public one also gets as its address's DNS name."""
    address = site.network["apiServerLB"]["frontendIPs"][0].get("publicIP")
    if address is None:
        return f"apiserver.{site.cluster_name}.capz.io"
    digest = hashlib.sha256(site.group.encode()).hexdigest()[:8]
    label = f"{site.cluster_name[:54].replace('.', '-')}-{digest}"
    return str(address.setdefault("dnsName", f"{label}.{site.spec['location']}.cloudapp.azure.com"))
