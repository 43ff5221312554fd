"""Which sources reach each cluster's subnets, according to the NSGs in the fake Azure."""

from collections.abc import Iterator
from dataclasses import dataclass

from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.azure import SecurityGroup, Subnet, VirtualNetwork
from capz_bastion.network.exposure import Exposure
from capz_bastion.network.nsg import Flow
from capz_bastion.sandbox.demo.servers import Snapshot

# The source that the bastions allow, and one that they don't.
OFFICE, STRANGER = "203.0.113.0/24", "198.51.100.7"
CONTROL_PLANE, JUMP_VMS = "control plane", "jump VMs"

# How a subnet's ID ends, what runs in it, and the port that clients use.
_SUBNETS = (
    ("-controlplane-subnet", CONTROL_PLANE, 22),
    ("-bastion-subnet", JUMP_VMS, 22),
    ("/azurebastionsubnet", "Azure Bastion", 443),
)


@dataclass(frozen=True)
class SubnetPort:
    cluster: str
    name: str
    port: int
    flows: list[Flow]

    def flow_from(self, source: str) -> Flow:
        """The first flow that includes an address of the source."""
        return next(flow for flow in self.flows if flow.sources & AddressSet.of([source]))


def subnet_ports(azure: Snapshot, cluster: str) -> Iterator[SubnetPort]:
    for ending, name, port in _SUBNETS:
        for key in azure:
            if key.endswith(ending) and cluster_of(key) == cluster:
                subnet, vnet = Subnet(azure[key]), VirtualNetwork(azure[ids.top(key)])
                nsg = SecurityGroup(azure[subnet.security_group_id.lower()])
                exposure = Exposure.behind([nsg], vnet.ranges_with_peers, subnet.ranges, port)
                # Admitted flows go first, so "closed" means closed for the whole subnet.
                flows = sorted(exposure.flows, key=lambda flow: flow.verdict == "closed")
                yield SubnetPort(cluster, name, port, flows)


def cluster_of(resource_id: str) -> str:
    """Each of the demo's clusters has a resource group with the same name."""
    return resource_id.split("/")[4]
