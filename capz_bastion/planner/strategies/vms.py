"""What the strategies that use VMs share."""

from capz_bastion.api import marks
from capz_bastion.model.azure import VirtualMachine
from capz_bastion.model.capi import AzureMachine
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.ids import ResourceGroup
from capz_bastion.planner.nsg.rules import ANYWHERE, Rule
from capz_bastion.planner.observed import Observed

# For a VM or subnet that may have other uses, so that we close only this one port.
DENY_OTHER_SSH = Rule("deny", "No other source may use SSH", ANYWHERE, access="Deny", final=True)


def power_state(observed: Observed, group: ResourceGroup, machine: AzureMachine) -> str:
    """Such as `running`, `deallocated` or `gone`. Only Azure knows it; CAPZ's status doesn't."""
    vm = observed.resource(VirtualMachine, group.virtual_machine(machine.name))
    return (vm.power_state or "unknown") if vm else "gone"


def control_plane_labels(owner: ClusterKey) -> dict[str, str | None]:
    return {marks.CLUSTER_NAME: owner.cluster, marks.CONTROL_PLANE: None}
