"""What the strategies that use VMs share."""

from capz_bastion.api import marks
from capz_bastion.api.meta import Reference
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model.azure import VirtualMachine
from capz_bastion.model.capi import AzureMachine, KubeadmControlPlane, capz_says
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.control_planes import HOSTED, KUBEADM, ControlPlane
from capz_bastion.model.ids import ResourceGroup
from capz_bastion.planner.nsg.rules import ANYWHERE, Rule
from capz_bastion.planner.observed import ControlPlaneQuery, Observed
from capz_bastion.reasons import Reason

# For a VM or subnet that may have other uses, so that we close only this one port.
DENY_OTHER_SSH = Rule("deny", "No other source may use SSH", ANYWHERE, access="Deny", final=True)


def power_state(observed: Observed, group: ResourceGroup, machine: AzureMachine) -> str:
    """Such as `running`, `deallocated` or `gone`. Only Azure knows it; CAPZ's status doesn't."""
    vm = observed.resource(VirtualMachine, group.virtual_machine(machine.name))
    return (vm.power_state or "unknown") if vm else "gone"


def why_unhealthy(machine: AzureMachine, otherwise: str) -> Finding:
    """For a machine that isn't ours, and so isn't ours to replace."""
    if machine.failure:
        # Deleting the last control plane machine would lose etcd, so that is not our advice.
        cluster = f"{machine.namespace}/{machine.labels.get(marks.CLUSTER_NAME, 'CLUSTER')}"
        fix = f"repair it; `capz-bastion boot-log {cluster} {machine.name}` may show the cause"
        return Finding(Reason.HOST_FAILED, f"{machine.name} failed: {machine.failure_in_full}", fix)
    return Finding(Reason.WAITING_FOR_HOSTS, otherwise + capz_says(machine.complaint))


def read_control_plane(observed: Observed, reference: Reference) -> ControlPlane:
    """Empty if there is none. Raises if it can't be read."""
    if reference.kind == KUBEADM:
        return ControlPlane(observed.object(KubeadmControlPlane, reference.name) or {})
    if not (reference.kind and reference.name) or reference.kind in HOSTED:
        return ControlPlane()
    return ControlPlane(observed.ask(ControlPlaneQuery(reference.kind, reference.name)) or {})


def is_forbidden(error: BastionError) -> bool:
    return error.reason == Reason.KUBERNETES_FORBIDDEN


def control_plane_labels(owner: ClusterKey) -> dict[str, str | None]:
    return {marks.CLUSTER_NAME: owner.cluster, marks.CONTROL_PLANE: None}
