"""What the planner needs to know of a cluster, with the defaults that CAPZ would fill in."""

from dataclasses import dataclass
from typing import Self

from capz_bastion.api import marks
from capz_bastion.api.meta import Reference
from capz_bastion.errors import SpecError
from capz_bastion.model import ids
from capz_bastion.model.azure import Subnet, VirtualNetwork, named
from capz_bastion.model.capi import AzureCluster, AzureMachine, CapzSubnet, Cluster
from capz_bastion.model.control_planes import HOSTED
from capz_bastion.model.ids import ResourceGroup
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class ClusterSubnet:
    name: str
    role: str
    cidrs: tuple[str, ...]
    security_group: str
    # The direction and priority of each rule that CAPZ will write.
    priorities: frozenset[tuple[str, int]] = frozenset()


@dataclass(frozen=True)
class AzureClusterInfo:
    name: str
    location: str
    group: ResourceGroup
    vnet_group: ResourceGroup
    vnet_name: str
    vnet_cidrs: tuple[str, ...]
    subnets: tuple[ClusterSubnet, ...]
    # Pod and service ranges, which a subnet of ours avoids if it can.
    overlay_cidrs: tuple[str, ...]
    api_server_lb: str
    is_private: bool
    zones: tuple[str, ...]
    tags: dict[str, str]
    watch_filter: str | None
    control_plane_ref: Reference
    managed_by_capz: bool
    has_capz_bastion: bool
    ready: bool
    # Whether CAPZ has created the resource groups, which it does before the network.
    groups_ready: bool
    has_node_outbound_lb: bool = False
    # The name of the Azure edge zone that the cluster runs in, if any.
    edge_zone: str = ""
    # What CAPZ last failed to build, and why.
    failure: str = ""
    # The route table that the AzureCluster names for the subnet of CAPZ's Azure Bastion.
    capz_bastion_route_table: str = ""

    @property
    def has_hosted_control_plane(self) -> bool:
        return self.control_plane_ref.kind in HOSTED

    @property
    def has_control_plane_hosts(self) -> bool:
        """Whether any VM runs in `control_plane_subnet`.

        CAPZ defaults that subnet for a hosted control plane too. It stays empty, unless it is
        the one subnet that the workers share.
        """
        subnet = self.control_plane_subnet
        return bool(subnet and (subnet.role == "cluster" or not self.has_hosted_control_plane))

    @property
    def vnet_id(self) -> str:
        return self.vnet_group.network("virtualNetworks", self.vnet_name)

    @property
    def api_server_lb_id(self) -> str:
        return self.group.network("loadBalancers", self.api_server_lb)

    @property
    def control_plane_subnet(self) -> ClusterSubnet | None:
        by_role = {subnet.role: subnet for subnet in self.subnets}
        return by_role.get("control-plane") or by_role.get("cluster")

    def control_plane_subnet_in(self, vnet: VirtualNetwork) -> Subnet | None:
        """The live subnet. Use its NSG, not the spec's: in a user's own vnet CAPZ creates none."""
        written = self.control_plane_subnet
        return named(vnet.subnets, written.name) if written else None

    def reserved_priorities(self, nsg_id: str, direction: str) -> set[int]:
        """The priorities in the AzureCluster's spec, which CAPZ may not have written yet."""
        here = (s for s in self.subnets if ids.same(s.security_group, ids.last(nsg_id)))
        return {number for subnet in here for way, number in subnet.priorities if way == direction}

    def nic_id(self, machine: AzureMachine) -> str:
        return self.group.network("networkInterfaces", machine.nic_name)

    @classmethod
    def of(cls, azure_cluster: AzureCluster, cluster: Cluster | None = None) -> Self:
        name, cluster = azure_cluster.name, cluster or Cluster()
        group = ResourceGroup(azure_cluster.subscription_id, azure_cluster.resource_group or name)
        if not group.subscription:
            cause = "CAPZ takes the subscription from its own environment, which we can't see"
            fix = "set it on the AzureCluster"
            raise SpecError(Reason.MISSING_FIELD, cause, fix, "spec.subscriptionID")
        private = azure_cluster.api_server_lb_type == "Internal"
        default_lb = f"{name}-{'internal' if private else 'public'}-lb"
        vnet_group = azure_cluster.vnet_resource_group or group.name
        info = cls(
            name=name,
            location=azure_cluster.location,
            group=group,
            vnet_group=ResourceGroup(group.subscription, vnet_group),
            vnet_name=azure_cluster.vnet_name or f"{name}-vnet",
            vnet_cidrs=tuple(azure_cluster.vnet_cidrs or ["10.0.0.0/8"]),
            subnets=_subnets(azure_cluster),
            overlay_cidrs=(*cluster.pod_cidrs, *cluster.service_cidrs),
            api_server_lb=azure_cluster.api_server_lb_name or default_lb,
            is_private=private,
            zones=tuple(azure_cluster.zones),
            tags=azure_cluster.additional_tags,
            watch_filter=azure_cluster.labels.get(marks.WATCH_FILTER)
            or cluster.labels.get(marks.WATCH_FILTER),
            control_plane_ref=cluster.control_plane_ref,
            managed_by_capz=azure_cluster.managed_by_capz,
            has_capz_bastion=azure_cluster.managed_by_capz and azure_cluster.has_azure_bastion,
            ready=azure_cluster.ready,
            groups_ready=azure_cluster.ready or azure_cluster.is_true("ResourceGroupReady"),
            has_node_outbound_lb=azure_cluster.has_node_outbound_lb,
            edge_zone=azure_cluster.edge_zone,
            failure=azure_cluster.failure,
            capz_bastion_route_table=azure_cluster.azure_bastion_route_table,
        )
        if not (ids.is_id(info.vnet_id) and ids.is_id(group.id)):
            cause = "the subscription, a resource group or the vnet has a name that Azure refuses"
            fix = "correct the AzureCluster"
            raise SpecError(Reason.INVALID_VALUE, cause, fix, "spec.resourceGroup")
        return info


def _subnets(azure_cluster: AzureCluster) -> tuple[ClusterSubnet, ...]:
    cluster, written = azure_cluster.name, azure_cluster.subnets
    roles = {subnet.role for subnet in written}
    if not roles & {"control-plane", "cluster"} and azure_cluster.has_control_plane:
        written.append(CapzSubnet(role="control-plane"))
    if not roles & {"node", "cluster"}:
        written.append(CapzSubnet(role="node", name=f"{cluster}-node-subnet"))
    subnets, nodes = [], 0
    for subnet in written:
        nodes += subnet.role == "node"
        stem = cluster + {"control-plane": "-controlplane", "node": "-node"}.get(subnet.role, "")
        number = nodes if subnet.role == "node" else 0
        subnets.append(
            ClusterSubnet(
                name=subnet.name or f"{stem}-subnet{f'-{number}' if number else ''}",
                role=subnet.role,
                cidrs=tuple(subnet.cidrs or [f"10.{number}.0.0/16"]),
                security_group=subnet.security_group or f"{stem}-nsg",
                priorities=frozenset((r.direction or "Inbound", r.priority) for r in subnet.rules),
            )
        )
    return tuple(subnets)
