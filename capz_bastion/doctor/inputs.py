"""What the hops in Azure have in common: the facts at hand, and where a host sits in its vnet."""

from dataclasses import dataclass, field
from datetime import datetime

from capz_bastion.api.raw import Json, dig
from capz_bastion.doctor.commands import Tools
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.untyped import child, children, link, primary_config, ranges_of
from capz_bastion.planner.observed import Observed


@dataclass(frozen=True)
class Place:
    name: str
    # One address; for Azure Bastion, whose instances come and go, its subnet's.
    addresses: AddressSet
    vnet: Json
    subnet: Json
    nic: Json = field(default_factory=dict)

    @property
    def security_groups(self) -> list[str]:
        """In the order in which an arriving packet meets them."""
        linked = (link(holder, "networkSecurityGroup") for holder in (self.subnet, self.nic))
        return list(filter(None, linked))


@dataclass(frozen=True)
class Survey:
    world: Observed
    scene: ClusterObjects
    bastion: Json
    cluster: AzureClusterInfo
    # The client's address, if it is known.
    source: str
    tools: Tools
    now: datetime

    @property
    def nudge(self) -> str:
        return self.tools.nudge(self.bastion, self.now)

    def vm(self, machine: str) -> Json | None:
        return self.world.azure(self.cluster.group.virtual_machine(machine)) if machine else None

    def place_of_vm(self, name: str, vm: Json | None) -> Place | None:
        nics = dig(vm, "properties", "networkProfile", "networkInterfaces") or []
        primary = [nic for nic in nics if dig(nic, "properties", "primary")] or nics
        nic = self.world.azure(primary[0]["id"]) if primary else None
        config = primary_config(nic)
        vnet, subnet = self._subnet(link(config, "subnet"))
        address = dig(config, "properties", "privateIPAddress")
        if nic and vnet and subnet and address:
            return Place(name, AddressSet.of([address]), vnet, subnet, nic)
        return None

    def place_of_host(self, host: Json | None) -> Place | None:
        vnet, subnet = self._subnet(link(primary_config(host), "subnet"))
        if host and vnet and subnet:
            return Place(host["name"], ranges_of(subnet), vnet, subnet)
        return None

    def place_of_address(self, address: str) -> Place | None:
        vnet, wanted = self.world.azure(self.cluster.vnet_id) or {}, AddressSet.of([address])
        holding = (subnet for subnet in children(vnet, "subnets") if wanted <= ranges_of(subnet))
        return next((Place(address, wanted, vnet, subnet) for subnet in holding), None)

    def _subnet(self, subnet_id: str) -> tuple[Json | None, Json | None]:
        vnet = self.world.azure(ids.top(subnet_id))
        return vnet, child(vnet, "subnets", ids.last(subnet_id))
