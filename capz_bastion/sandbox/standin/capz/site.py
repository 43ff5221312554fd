"""Where a cluster's resources lie in Azure, and how CAPZ marks them as its own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from capz_bastion.sandbox.standin.arm import Arm
from capz_bastion.sandbox.standin.objects import Json, dig

_TAG = "sigs.k8s.io_cluster-api-provider-azure"


@dataclass(frozen=True)
class Site:
    """A view of an AzureCluster's defaulted spec. Editing what it returns edits that spec."""

    cluster_name: str
    spec: Json
    # From a resource's ID to the ID of what its ASO object stands for.
    resolve: Callable[[str], str] = str

    @property
    def network(self) -> Json:
        network: Json = self.spec["networkSpec"]
        return network

    @property
    def bastion(self) -> Json | None:
        bastion: Json | None = dig(self.spec, "bastionSpec", "azureBastion")
        return bastion

    @property
    def subscription(self) -> str:
        return f"/subscriptions/{self.spec['subscriptionID']}"

    @property
    def group(self) -> str:
        return f"{self.subscription}/resourceGroups/{self.spec['resourceGroup']}"

    @property
    def vnet_group(self) -> str:
        return f"{self.subscription}/resourceGroups/{self.network['vnet']['resourceGroup']}"

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys((self.group, self.vnet_group)))

    @property
    def vnet(self) -> str:
        return self.id("virtualNetworks", self.network["vnet"]["name"])

    @property
    def vnet_is_managed(self) -> bool:
        return self.owns(self.network["vnet"])

    @property
    def is_private(self) -> bool:
        return bool(dig(self.network, "apiServerLB", "type") == "Internal")

    def id(self, collection: str, name: str) -> str:
        with_vnet = collection in ("virtualNetworks", "networkSecurityGroups", "routeTables")
        group = self.vnet_group if with_vnet else self.group
        provider = "Compute" if collection == "virtualMachines" else "Network"
        return f"{group}/providers/Microsoft.{provider}/{collection}/{name}"

    def subnet_id(self, name: str) -> str:
        return f"{self.vnet}/subnets/{name}"

    def gets(self, resource_id: str) -> bool:
        """False if its ASO object is another cluster's and means another resource.

        CAPZ then reports success, and only what refers to the resource fails.
        """
        return self.resolve(resource_id).lower() == resource_id.lower()

    def subnets_for(self, role: str) -> list[Json]:
        """The subnets with a role, or else the one that serves the whole cluster."""
        subnets = self.network["subnets"]
        exact = [subnet for subnet in subnets if subnet["role"] == role]
        return exact or [subnet for subnet in subnets if subnet["role"] == "cluster"]

    def body(self, properties: Json, *, name: str = "", role: str = "", **fields: Any) -> Json:
        """The request that creates a resource of this cluster. `name` and `role` become tags."""
        own = {"Name": name, f"{_TAG}_role": role, self._tag: "owned"}
        tags = {**self.spec.get("additionalTags", {}), **fields.pop("tags", {})}
        tags |= {key: value for key, value in own.items() if value}
        given = {key: value for key, value in fields.items() if value}
        return {"location": self.spec["location"], "tags": tags, "properties": properties, **given}

    def body_at_the_edge(self, properties: Json, **fields: Any) -> Json:
        """For the kinds that CAPZ puts in the cluster's edge zone, if it has one."""
        return self.body(properties, extendedLocation=self.spec.get("extendedLocation"), **fields)

    def owns(self, resource: Json) -> bool:
        return bool(dig(resource, "tags", self._tag) == "owned")

    @property
    def _tag(self) -> str:
        return f"{_TAG}_cluster_{self.cluster_name}"


async def delete_owned(arm: Arm, site: Site, resource_ids: Iterable[str]) -> None:
    for resource_id in resource_ids:
        if (live := await arm.get(resource_id)) and site.owns(live):
            await arm.delete(resource_id)


async def goes_with_its_groups(arm: Arm, site: Site) -> bool:
    """Whether CAPZ made every resource group, and so deletes them whole."""
    groups = [await arm.get(group) for group in site.groups]
    return all(group is None or site.owns(group) for group in groups)


async def vm_sizes(arm: Arm, site: Site) -> list[Json]:
    skus = await arm.items(
        f"{site.subscription}/providers/Microsoft.Compute/skus",
        f"location eq '{site.spec['location']}'",
    )
    return [sku for sku in skus if sku["resourceType"] == "virtualMachines"]
