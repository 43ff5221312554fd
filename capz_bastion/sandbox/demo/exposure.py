"""Who gets through to each cluster, judged from the NSGs that Azure holds."""

from collections.abc import Iterator
from dataclasses import dataclass

from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.azure import SecurityGroup
from capz_bastion.model.untyped import link, ranges_of, reach_of
from capz_bastion.network.nsg import Flow, flows
from capz_bastion.sandbox.demo.servers import Snapshot

OFFICE, STRANGER = "203.0.113.0/24", "198.51.100.7"
CONTROL_PLANE, JUMP_VMS = "control plane", "jump VMs"

# How a subnet's name ends, what stands in it, and the port that clients use.
_DOORS = (
    ("-controlplane-subnet", CONTROL_PLANE, 22),
    ("-bastion-subnet", JUMP_VMS, 22),
    ("/azurebastionsubnet", "Azure Bastion", 443),
)


@dataclass(frozen=True)
class Door:
    cluster: str
    name: str
    port: int
    flows: list[Flow]

    def fate(self, source: str) -> Flow:
        """What happens to a source. Where its addresses fare differently, to the first rule's."""
        return next(flow for flow in self.flows if flow.sources & AddressSet.of([source]))


def doors(azure: Snapshot, cluster: str) -> Iterator[Door]:
    for ending, name, port in _DOORS:
        for key, subnet in azure.items():
            if key.endswith(ending) and cluster_of(key) == cluster:
                nsg = azure[link(subnet, "networkSecurityGroup").lower()]
                vnet = reach_of(azure[ids.top(key)])
                yield Door(
                    cluster,
                    name,
                    port,
                    flows(SecurityGroup(nsg), vnet, ranges_of(subnet).first(), port),
                )


def cluster_of(resource_id: str) -> str:
    """Each of the demo's clusters has a resource group of its own name."""
    return resource_id.split("/")[4]
