"""What the checks in Azure are given, and how they find a host's address, subnet and NSGs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import Attribute, View, flag, one, text, texts
from capz_bastion.api.spec import AccessSpec
from capz_bastion.connect.endpoints import access_rules
from capz_bastion.doctor.commands import FixCommands
from capz_bastion.model import azure, ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.node_groups import NodeGroup
from capz_bastion.network.reachability import vnet_of
from capz_bastion.planner.observed import Observed


class UnvalidatedSpec(View):
    """A Bastion's spec as it is stored, because the doctor must also work with an invalid one."""

    azure_bastion = one(View, "azureBastion")
    has_machine_ref = flag("azureMachine", "machineRef")
    ssh_public_keys = texts("azureMachine", "sshPublicKeys")
    subnet_name = text("azureMachine", "subnet", "name")
    is_private = Attribute(lambda on: on is False, "azureMachine", "publicIP", "enabled")
    scaled_to_zero = Attribute(lambda replicas: replicas == 0, "azureMachine", "replicas")


@dataclass(frozen=True)
class VnetHost:
    name: str
    # One address. For Azure Bastion, whose instances change, or an idle VM: the whole subnet.
    addresses: AddressSet
    vnet: azure.VirtualNetwork
    subnet: azure.Subnet
    nic: azure.NetworkInterface = field(default_factory=azure.NetworkInterface)

    @property
    def nsg_ids(self) -> list[str]:
        """In the order in which an inbound packet meets them."""
        return list(filter(None, (self.subnet.security_group_id, self.nic.security_group_id)))


@dataclass(frozen=True)
class Person:
    """Whoever runs the doctor."""

    # Empty if the API server won't say.
    name: str = ""
    # Whether they may create grants.
    may_ask: bool = False


@dataclass(frozen=True)
class PathInput:
    observed: Observed
    objects: ClusterObjects
    bastion: Bastion
    cluster: AzureClusterInfo
    # The client's address, or "" if it is unknown.
    source: str
    fixes: FixCommands
    now: datetime
    person: Person = field(default_factory=Person)
    groups: Sequence[NodeGroup] = ()

    @property
    def access(self) -> AccessSpec:
        return access_rules(self.bastion)

    @property
    def by_certificate(self) -> bool:
        """Whether the user can get a certificate for this cluster."""
        return self.access.uses_ca and self.person.may_ask

    @property
    def spec(self) -> UnvalidatedSpec:
        return UnvalidatedSpec(self.bastion.raw_spec)

    @property
    def reconcile_command(self) -> str:
        return self.fixes.reconcile(self.bastion, self.now)

    def vm(self, machine: str) -> azure.VirtualMachine | None:
        vm_id = self.cluster.group.virtual_machine(machine) if machine else ""
        return self.observed.resource(azure.VirtualMachine, vm_id)

    def nsgs(self, nsg_ids: list[str]) -> Iterator[azure.SecurityGroup]:
        return (nsg for at in nsg_ids if (nsg := self.observed.resource(azure.SecurityGroup, at)))

    def locate_vm(self, name: str, vm: azure.VirtualMachine | None) -> VnetHost | None:
        nics = vm.nics if vm else []
        primary = max(nics, key=lambda nic: nic.primary, default=azure.NicReference())
        nic = self.observed.resource(azure.NetworkInterface, primary.id) or azure.NetworkInterface()
        vnet, subnet = self._network_of(nic)
        if vnet and subnet and (address := nic.primary_configuration.private_address):
            return VnetHost(name, AddressSet.of([address]), vnet, subnet, nic)
        return None

    def locate_azure_bastion(self, host: azure.BastionHost | None) -> VnetHost | None:
        vnet, subnet = self._network_of(host or azure.BastionHost())
        return VnetHost(host.name, subnet.ranges, vnet, subnet) if host and subnet else None

    def locate_subnet(self, host: str, subnet_name: str) -> VnetHost | None:
        vnet = azure.VirtualNetwork(self.observed.azure(self.cluster.vnet_id) or {})
        subnet = azure.named(vnet.subnets, subnet_name)
        return VnetHost(host, subnet.ranges, vnet, subnet) if subnet else None

    def locate_address(self, address: str) -> VnetHost | None:
        vnet = azure.VirtualNetwork(self.observed.azure(self.cluster.vnet_id) or {})
        wanted = AddressSet.of([address])
        subnets = (subnet for subnet in vnet.subnets if wanted <= subnet.ranges)
        return next((VnetHost(address, wanted, vnet, subnet) for subnet in subnets), None)

    def _network_of(self, of: azure.Addressed) -> tuple[azure.VirtualNetwork, azure.Subnet | None]:
        vnet = vnet_of(of.primary_configuration, self.observed.azure)
        return vnet, azure.named(vnet.subnets, ids.last(of.primary_configuration.subnet_id))
