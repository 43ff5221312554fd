"""The Azure Service Operator (ASO) objects that CAPZ makes for an AzureCluster, and their names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from capz_bastion.api.raw import Json, dig
from capz_bastion.model.capi import AzureCluster, CapzSubnet
from capz_bastion.model.cluster_info import AzureClusterInfo, ClusterSubnet
from capz_bastion.planner.strategies.azure_bastion import SUBNET
from capz_bastion.preview.assumed_network import NODE_ROLES

VNET_KIND, SUBNET_KIND = "vnet", "subnet"

_GROUP, _VNET, _SUBNETS = "spec.resourceGroup", "spec.networkSpec.vnet", "spec.networkSpec.subnets"
_HOST = "spec.bastionSpec.azureBastion"
_NAME = re.compile(r"[\w.()-]+")
_NOT_KEPT = re.compile(r"[^a-z0-9-]+")


@dataclass(frozen=True)
class Name:
    """The name of something in Azure, and the field that sets it or would."""

    text: str
    field: str


@dataclass(frozen=True)
class AsoObject:
    kind: str
    # The resource's group, then its vnet if it is a subnet, then itself. A group has only itself.
    path: tuple[Name, ...]

    @property
    def own(self) -> Name:
        return self.path[-1]

    @property
    def fields(self) -> list[str]:
        """Those that decide which resource it means, also if they aren't written."""
        moved = [f"{_VNET}.resourceGroup"] if self.kind in (VNET_KIND, SUBNET_KIND) else []
        return [*(part.field for part in self.path), *moved]

    @property
    def name(self) -> str:
        """As CAPZ's GetNormalizedKubernetesName has it. No group or subscription is in it."""
        words = "-".join(part.text for part in self.path[1:] or self.path)
        return _NOT_KEPT.sub("-", words.lower()).strip("-")


def aso_objects(azure_cluster: AzureCluster) -> Iterator[AsoObject]:
    """With CAPZ's defaults. A name that Azure would refuse, such as a variable, gives none."""
    if azure_cluster.managed_by_capz:
        found = _objects(azure_cluster)
        yield from (one for one in found if all(_NAME.fullmatch(part.text) for part in one.path))


def _objects(written: AzureCluster) -> Iterator[AsoObject]:
    group = Name(written.resource_group or written.name, _GROUP)
    vnet_group = group
    if written.vnet_resource_group:
        vnet_group = Name(written.vnet_resource_group, f"{_VNET}.resourceGroup")
    vnet = Name(written.vnet_name or f"{written.name}-vnet", f"{_VNET}.name")
    yield AsoObject("resource group", (group,))
    yield AsoObject("resource group", (vnet_group,))
    yield AsoObject(VNET_KIND, (vnet_group, vnet))

    def of_subnet(subnet: Json, name: str, at: str) -> Iterator[AsoObject]:
        yield AsoObject(SUBNET_KIND, (vnet_group, vnet, Name(name, f"{at}.name")))
        endpoints = subnet.get("privateEndpoints")
        for index, endpoint in enumerate(endpoints if isinstance(endpoints, list) else ()):
            own = Name(_text(endpoint, "name"), f"{at}.privateEndpoints[{index}].name")
            yield AsoObject("private endpoint", (group, own))

    listed, nodes = written.subnets, 0
    # The subnets that CAPZ adds by default come after the written ones.
    for index, subnet in enumerate(_subnets(written)):
        own, at = listed[index] if index < len(listed) else CapzSubnet(), f"{_SUBNETS}[{index}]"
        nodes += subnet.role == "node"
        yield from of_subnet(own, subnet.name, at)
        if subnet.role in NODE_ROLES:
            name = _text(own, "natGateway", "name") or _default_gateway(written.name, own, nodes)
            yield AsoObject("NAT gateway", (group, Name(name, f"{at}.natGateway.name")))
    if isinstance(host := dig(written.bastion_spec, "azureBastion"), dict):
        name = _text(host, "name") or f"{written.name}-azure-bastion"
        yield AsoObject("Bastion host", (group, Name(name, f"{_HOST}.name")))
        its_subnet = host.get("subnet", {})
        yield from of_subnet(its_subnet, _text(its_subnet, "name") or SUBNET, f"{_HOST}.subnet")


def _subnets(written: AzureCluster) -> tuple[ClusterSubnet, ...]:
    """Their defaults don't depend on where the cluster is, which the files need not say."""
    spec = {
        "subscriptionID": "any",
        "resourceGroup": "any",
        "controlPlaneEnabled": written.has_control_plane,
        "networkSpec": {"vnet": {"name": "any"}, "subnets": written.subnets},
    }
    return AzureClusterInfo.of(AzureCluster(metadata={"name": written.name}, spec=spec)).subnets


def _default_gateway(cluster: str, subnet: CapzSubnet, number: int) -> str:
    """Empty if the subnet gets none."""
    if not subnet:
        return f"{cluster}-node-natgw"
    if subnet.get("id"):
        return ""
    if subnet.role == "cluster":
        return f"{cluster}-natgw"
    return "" if any(":" in cidr for cidr in subnet.cidrs) else f"{cluster}-node-natgw-{number}"


def _text(value: Any, *path: str) -> str:
    """No schema checks these fields, so that a ClusterClass may patch them."""
    return found if isinstance(found := dig(value, *path), str) else ""
