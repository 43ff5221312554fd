"""What the planner needs to know of a cluster, with the defaults that CAPZ would fill in."""

from dataclasses import dataclass
from typing import Self

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.meta import annotations_of, condition_of, labels_of, name_of
from capz_bastion.errors import SpecError
from capz_bastion.model import ids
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
    # Pod and service ranges, which a subnet of ours had better avoid.
    overlay_cidrs: tuple[str, ...]
    api_server_lb: str
    is_private: bool
    zones: tuple[str, ...]
    tags: dict[str, str]
    watch_filter: str | None
    control_plane_ref: Json
    managed_by_capz: bool
    has_capz_bastion: bool
    ready: bool
    groups_ready: bool

    @property
    def vnet_id(self) -> str:
        return self.vnet_group.network("virtualNetworks", self.vnet_name)

    @property
    def control_plane_subnet(self) -> ClusterSubnet | None:
        by_role = {subnet.role: subnet for subnet in self.subnets}
        return by_role.get("control-plane") or by_role.get("cluster")

    @classmethod
    def of(cls, azure_cluster: Json, cluster: Json | None = None) -> Self:
        name, spec = name_of(azure_cluster), azure_cluster.get("spec") or {}
        network = spec.get("networkSpec") or {}
        group = ResourceGroup(spec.get("subscriptionID") or "", spec.get("resourceGroup") or name)
        if not group.subscription:
            cause = "CAPZ takes the subscription from its own environment, which we can't see"
            raise SpecError(
                Reason.MISSING_FIELD, cause, "set it on the AzureCluster", "spec.subscriptionID"
            )
        private = dig(network, "apiServerLB", "type") == "Internal"
        managed = marks.MANAGED_BY not in annotations_of(azure_cluster)
        overlays = (
            dig(cluster, "spec", "clusterNetwork", kind, "cidrBlocks")
            for kind in ("pods", "services")
        )
        ready = bool(dig(azure_cluster, "status", "ready"))
        found = cls(
            name=name,
            location=spec.get("location") or "",
            group=group,
            vnet_group=ResourceGroup(
                group.subscription, dig(network, "vnet", "resourceGroup") or group.name
            ),
            vnet_name=dig(network, "vnet", "name") or f"{name}-vnet",
            vnet_cidrs=tuple(dig(network, "vnet", "cidrBlocks") or ["10.0.0.0/8"]),
            subnets=_subnets(name, spec),
            overlay_cidrs=tuple(cidr for blocks in overlays for cidr in blocks or []),
            api_server_lb=dig(network, "apiServerLB", "name")
            or f"{name}-{'internal' if private else 'public'}-lb",
            is_private=private,
            zones=tuple(sorted(map(str, dig(azure_cluster, "status", "failureDomains") or {}))),
            tags=spec.get("additionalTags") or {},
            watch_filter=labels_of(azure_cluster).get(marks.WATCH_FILTER)
            or labels_of(cluster).get(marks.WATCH_FILTER),
            control_plane_ref=dig(cluster, "spec", "controlPlaneRef") or {},
            managed_by_capz=managed,
            has_capz_bastion=managed and dig(spec, "bastionSpec", "azureBastion") is not None,
            ready=ready,
            groups_ready=ready
            or condition_of(azure_cluster, "ResourceGroupReady").get("status") == "True",
        )
        if not (ids.is_id(found.vnet_id) and ids.is_id(group.id)):
            cause = "the subscription, a resource group or the vnet has a name that Azure refuses"
            raise SpecError(
                Reason.INVALID_VALUE, cause, "correct the AzureCluster", "spec.resourceGroup"
            )
        return found


def _subnets(cluster: str, spec: Json) -> tuple[ClusterSubnet, ...]:
    written: list[Json] = list(dig(spec, "networkSpec", "subnets") or [])
    roles = {subnet.get("role") for subnet in written}
    if not roles & {"control-plane", "cluster"} and spec.get("controlPlaneEnabled", True):
        written.append({"role": "control-plane"})
    if not roles & {"node", "cluster"}:
        written.append({"role": "node", "name": f"{cluster}-node-subnet"})
    subnets, nodes = [], 0
    for subnet in written:
        role = subnet.get("role") or ""
        nodes += role == "node"
        stem = cluster + {"control-plane": "-controlplane", "node": "-node"}.get(role, "")
        number = nodes if role == "node" else 0
        rules = dig(subnet, "securityGroup", "securityRules") or []
        subnets.append(
            ClusterSubnet(
                name=subnet.get("name") or f"{stem}-subnet{f'-{number}' if number else ''}",
                role=role,
                cidrs=tuple(subnet.get("cidrBlocks") or [f"10.{number}.0.0/16"]),
                security_group=dig(subnet, "securityGroup", "name") or f"{stem}-nsg",
                priorities=frozenset(
                    (rule.get("direction") or "Inbound", rule.get("priority") or 0)
                    for rule in rules
                ),
            )
        )
    return tuple(subnets)
