"""The vnet, subnets and NSGs that CAPZ would build from an AzureCluster, in Azure's JSON."""

from typing import Any

from capz_bastion.api.raw import Json, dig
from capz_bastion.model import ids
from capz_bastion.model.capi import CapzRule, CapzSubnet
from capz_bastion.model.cluster_info import AzureClusterInfo, ClusterSubnet
from capz_bastion.planner.strategies.azure_bastion import CAPZ_DEFAULT_RANGE, SUBNET
from capz_bastion.preview.views import WrittenAzureCluster

NODE_ROLES = ("node", "cluster")


def assumed_network(
    cluster: AzureClusterInfo, azure_cluster: WrittenAzureCluster, hub_vnet: str, *, by_capz: bool
) -> dict[str, Json]:
    """By lower-case ID. Unless it is built `by_capz`, its NSGs are left empty."""
    groups, subnets, written = dict[str, Json](), [], azure_cluster.subnets
    # The subnets that CAPZ adds by default come after the written ones.
    for index, subnet in enumerate(cluster.subnets):
        own = written[index] if index < len(written) else CapzSubnet()
        nsg_id = cluster.vnet_group.network("networkSecurityGroups", subnet.security_group)
        rules = own.rules
        if by_capz and subnet is cluster.control_plane_subnet and azure_cluster.has_control_plane:
            rules = _with_default_rules(rules)
        nsg = groups.setdefault(nsg_id.lower(), resource(nsg_id, securityRules=[]))
        nsg["properties"]["securityRules"] += map(_rule, rules)
        links = {"addressPrefixes": list(subnet.cidrs), "networkSecurityGroup": {"id": nsg_id}}
        if isinstance(table := dig(own, "routeTable", "name"), str):
            links["routeTable"] = {"id": cluster.vnet_group.network("routeTables", table)}
        way_out = _way_out(subnet, own) if by_capz else {}
        subnets.append(resource(f"{cluster.vnet_id}/subnets/{subnet.name}", **links, **way_out))
    if cluster.has_capz_bastion:
        ranges = azure_cluster.azure_bastion_cidrs or [CAPZ_DEFAULT_RANGE]
        subnets.append(resource(f"{cluster.vnet_id}/subnets/{SUBNET}", addressPrefixes=ranges))
    peering = {"peeringState": "Connected", "remoteVirtualNetwork": {"id": hub_vnet}}
    vnet = resource(
        cluster.vnet_id,
        addressSpace={"addressPrefixes": list(cluster.vnet_cidrs)},
        subnets=subnets,
        virtualNetworkPeerings=[{"name": "hub", "properties": peering}] if hub_vnet else [],
    )
    return {found["id"].lower(): found for found in (vnet, *subnets, *groups.values())}


def _way_out(subnet: ClusterSubnet, written: Json) -> Json:
    """A new subnet has no default outbound access. CAPZ gives one for nodes a NAT gateway."""
    by_default = subnet.role in NODE_ROLES and not any(":" in cidr for cidr in subnet.cidrs)
    has_gateway = by_default or dig(written, "natGateway", "name")
    return {"natGateway": {"id": "assumed"}} if has_gateway else {"defaultOutboundAccess": False}


def resource(resource_id: str, **properties: Any) -> Json:
    return {"id": resource_id, "name": ids.last(resource_id), "properties": properties}


def _with_default_rules(written: list[CapzRule]) -> list[CapzRule]:
    """CAPZ adds each of its two rules unless one is written for exactly that port."""
    ports = {str(rule.get("destinationPorts")) for rule in written}
    return written + [
        CapzRule(name=name, priority=priority, destinationPorts=port)
        for name, priority, port in (("allow_ssh", 2200, "22"), ("allow_apiserver", 2201, "6443"))
        if port not in ports
    ]


def _rule(written: CapzRule) -> Json:
    """The NSG rule that CAPZ creates for a rule in the AzureCluster."""
    sources = [source for source in written.get("sources") or [written.get("source")] if source]
    properties = {
        "priority": written.priority,
        "direction": written.direction or "Inbound",
        "access": written.get("action") or "Allow",
        "protocol": written.get("protocol") or "Tcp",
        "sourceAddressPrefixes": sources or ["*"],
        "sourcePortRange": str(written.get("sourcePorts") or "*"),
        "destinationAddressPrefix": written.get("destination") or "*",
        "destinationPortRange": str(written.get("destinationPorts") or "*"),
    }
    return {"name": written.get("name") or "", "properties": properties}
