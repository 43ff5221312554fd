"""One replica as it runs now: its Machine, its VM, its NIC and its address."""

import shlex
from dataclasses import dataclass, replace
from typing import Self

from capz_bastion.api import marks
from capz_bastion.api.inventory import Component
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import Finding
from capz_bastion.model import ids
from capz_bastion.model.azure import NetworkInterface, PublicIP
from capz_bastion.model.capi import (
    ADMIN_USER,
    AzureCluster,
    AzureMachine,
    Machine,
    MachineDeployment,
    Revision,
    Secret,
    capz_says,
)
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.ids import ResourceGroup
from capz_bastion.planner.builder import BastionBuilder, PlanBuilder
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import Step
from capz_bastion.planner.resources.public_ips import attach, with_public_ip
from capz_bastion.planner.strategies.vms import power_state
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class Replica:
    name: str
    deployment: MachineDeployment | None
    machine: Machine | None
    azure_machine: AzureMachine | None
    # None until the VM is provisioned, because CAPZ is still writing to the NIC before that.
    nic: NetworkInterface | None
    # The ID of the public IP that it should have, or "" for none.
    public_ip: str
    # The VM's power state, or "" until it is provisioned.
    power: str

    @classmethod
    def observe(cls, builder: BastionBuilder, name: str, public_ip: str) -> Self:
        ours = builder.our_objects(Machine)
        machines = [found for found in ours if found.labels.get(marks.DEPLOYMENT_NAME) == name]
        machine = min(machines, key=lambda found: (found.deleting, found.name), default=Machine())
        azure_machine = builder.our_object(AzureMachine, machine.spec.infrastructure_ref.name)
        nic, power = None, ""
        if azure_machine and azure_machine.healthy and not machine.deleting:
            nic = builder.observed.resource(NetworkInterface, builder.cluster.nic_id(azure_machine))
            power = power_state(builder.observed, builder.cluster.group, azure_machine)
        deployment = builder.find_object(MachineDeployment, name)
        return cls(name, deployment, machine or None, azure_machine, nic, public_ip, power)

    @property
    def running(self) -> Revision:
        spec, azure_machine = (self.machine or Machine()).spec, self.azure_machine or AzureMachine()
        return Revision(spec.bootstrap_secret, azure_machine.template_name, spec.zone)

    @property
    def has_address(self) -> bool:
        nic = self.nic or NetworkInterface()
        return nic.succeeded and ids.same(nic.primary_configuration.public_ip_id, self.public_ip)

    @property
    def ready(self) -> bool:
        # Cluster API deletes the VM of a deployment at zero, even if it hasn't begun to yet.
        is_leaving = self.deployment is not None and not self.deployment.replicas
        return self.power == "running" and self.has_address and not is_leaving

    @property
    def failure(self) -> str:
        """Why the Machine has to be replaced, if it has to."""
        if self.azure_machine is None or (self.machine and self.machine.deleting):
            return ""
        # CAPZ notices a deleted VM only at its next resync, up to ten minutes later. A single 404
        # may be Azure lagging, so the NIC must have lost its VM too.
        deleted = self.power == "gone" and self.nic is not None and not self.nic.vm_id
        return self.azure_machine.failure or ("its VM no longer exists" if deleted else "")

    def why_not_ready(self, group: ResourceGroup) -> Finding:
        machine = self.azure_machine or AzureMachine()
        if self.failure:
            cause = machine.failure_in_full or self.failure
            return Finding(Reason.HOST_FAILED, f"{self.name} failed: {cause}")
        if self.power not in ("", "running", "gone"):
            vm = f"-g {shlex.quote(group.name)} -n {machine.name}"
            fix = f"run `az vm start {vm} --subscription {group.subscription}`"
            return Finding(Reason.HOST_STOPPED, f"the VM of {self.name} is {self.power}", fix)
        detail = capz_says(machine.complaint)
        missing = "its address" if self.nic and not self.has_address else "its VM"
        if self.machine and self.machine.deleting:
            missing = "its old VM to be deleted"
        return Finding(Reason.WAITING_FOR_HOSTS, f"{self.name} is waiting for {missing}{detail}")

    def endpoint(self, builder: PlanBuilder, *, on_demand: bool = False) -> Endpoint:
        running = self.running
        if on_demand and self.deployment and not self.machine:
            running = self.deployment.revision  # The keys that it will wake with.
        secret = builder.our_object(Secret, running.secret) or Secret()
        if self.public_ip:
            address = (builder.observed.resource(PublicIP, self.public_ip) or PublicIP()).address
        else:
            address = next(iter(self.nic.private_addresses), "") if self.nic else ""
        return Endpoint(
            name=self.name,
            machine=self.azure_machine.name if self.azure_machine else "",
            address=address,
            port=22,
            user=ADMIN_USER,
            zone=running.zone,
            host_key=secret.annotations.get(marks.HOST_KEY, ""),
            key_fingerprints=secret.annotations.get(marks.KEY_FINGERPRINTS, "").split(),
            user_cas=secret.annotations.get(marks.CA_FINGERPRINTS, "").split(),
            ready=self.ready,
        )


def read_vms(owner: ClusterKey, azure_cluster: AzureCluster, observed: Observed) -> None:
    """Ask for the VMs and NICs that a plan will ask for, without waiting for its other reads."""
    cluster = AzureClusterInfo.of(azure_cluster)
    for machine in observed.objects(AzureMachine, {marks.OWNER_LABEL: owner.cluster}):
        if machine.healthy and not machine.deleting:
            observed.azure(cluster.nic_id(machine))
            observed.azure(cluster.group.virtual_machine(machine.name))


def attach_address(builder: BastionBuilder, replica: Replica, nsg_id: str) -> None:
    """Attach the replica's public IP to its NIC, or detach one that it should no longer have."""
    nic, ip_id = replica.nic, replica.public_ip
    why = f"Attaches {ids.last(ip_id)}" if ip_id else "The spec asks for no public IP"
    depends_on = frozenset(key.lower() for key in (ip_id, nsg_id) if key)
    step = Step("update", "NetworkInterface", "", Component.JUMP_VM, why, depends_on=depends_on)
    if nic and not builder.wait_if_busy(nic.id, nic) and not replica.has_address:
        body = with_public_ip(nic, ip_id, drop_pools=bool(ip_id))
        step = replace(step, id=nic.id, body=body, precondition=nic.etag)
        attach(builder, step, ip_id, vm_runs=replica.power == "running")
    elif nic is None and ip_id:
        # This step only shows what will happen: Cluster API has yet to name the VM and its NIC.
        nic_id = builder.cluster.group.network("networkInterfaces", f"{replica.name}-*-nic")
        config = {"name": "pipConfig", "properties": {"publicIPAddress": {"id": ip_id}}}
        body = {"properties": {"ipConfigurations": [config]}}
        builder.add(replace(step, id=nic_id, body=body, blocked_by=f"the VM of {replica.name}"))
