"""One replica as it runs now: its Machine, its VM, its NIC and its address."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import Replacement
from capz_bastion.api.meta import annotations_of, is_deleting, labels_of, name_of
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import Finding
from capz_bastion.model import ids
from capz_bastion.model.azure import is_settled, link, primary_config, private_addresses
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.plan import Step
from capz_bastion.planner.resources.public_ips import address_of, attach, with_public_ip
from capz_bastion.planner.strategies.jump_vm.cloud_init import USER
from capz_bastion.planner.strategies.jump_vm.manifests import Revision
from capz_bastion.planner.strategies.vms import failure_of, is_healthy, nic_id, power_state
from capz_bastion.reasons import Reason
from capz_bastion.text import timestamp

_FIRST_BACKOFF = timedelta(seconds=30)
_LONGEST_BACKOFF = timedelta(minutes=30)


@dataclass(frozen=True)
class Replica:
    name: str
    deployment: Json | None
    machine: Json | None
    azure_machine: Json | None
    nic: Json | None
    # Empty if it is to have no public IP.
    public_ip: str
    power: str

    @classmethod
    def observe(cls, build: BastionBuilder, name: str, public_ip: str) -> "Replica":
        machines = [
            machine
            for machine in build.our_objects("Machine")
            if labels_of(machine).get(marks.DEPLOYMENT_NAME) == name
        ]
        machine = min(machines, key=lambda m: (is_deleting(m), name_of(m)), default=None)
        infrastructure = dig(machine, "spec", "infrastructureRef", "name") or ""
        azure_machine = build.our_object("AzureMachine", infrastructure)
        nic, power = None, ""
        # Until the VM is there, CAPZ is still writing to the NIC.
        if azure_machine and is_healthy(azure_machine) and not is_deleting(machine):
            nic = build.world.azure(nic_id(build, azure_machine))
            power = power_state(build, azure_machine)
        deployment = build.find_object("MachineDeployment", name)
        return cls(name, deployment, machine, azure_machine, nic, public_ip, power)

    @property
    def running(self) -> Revision:
        template = annotations_of(self.azure_machine).get(marks.CLONED_FROM)
        return Revision.of(dig(self.machine, "spec"), template)

    @property
    def has_address(self) -> bool:
        attached = link(primary_config(self.nic), "publicIPAddress")
        return is_settled(self.nic) and ids.same(attached, self.public_ip)

    @property
    def ready(self) -> bool:
        return self.power == "running" and self.has_address

    @property
    def failure(self) -> str:
        # CAPZ notices a deleted VM only at its next resync, up to ten minutes later.
        # A single 404 may be Azure lagging, so the NIC has to agree.
        abandoned = self.nic is not None and not link(self.nic, "virtualMachine")
        gone = "its VM no longer exists" if self.power == "gone" and abandoned else ""
        return "" if is_deleting(self.machine) else failure_of(self.azure_machine) or gone

    def trouble(self, build: BastionBuilder) -> Finding:
        """Why it isn't ready."""
        if self.failure:
            return Finding(Reason.HOST_FAILED, f"{self.name} failed: {self.failure}")
        if self.power not in ("", "running", "gone") and self.azure_machine:
            vm = name_of(self.azure_machine)
            fix = f"run `az vm start -g {build.cluster.group.name} -n {vm}`"
            return Finding(Reason.HOST_STOPPED, f"the VM of {self.name} is {self.power}", fix)
        waiting = "its address" if self.nic else "its VM"
        # Azure's own refusals, such as a quota, show only in CAPZ's conditions.
        conditions = dig(self.azure_machine, "status", "conditions") or []
        said = next((c.get("message") for c in conditions if c.get("status") == "False"), "")
        detail = f" (CAPZ says: {said[:500]})" if said else ""
        return Finding(Reason.WAITING_FOR_HOSTS, f"{self.name} is waiting for {waiting}{detail}")

    def endpoint(self, build: BastionBuilder) -> Endpoint:
        facts = annotations_of(build.our_object("Secret", self.running.secret))
        private = next(iter(private_addresses(self.nic)), "")
        return Endpoint(
            name=self.name,
            machine=name_of(self.azure_machine or {}),
            address=address_of(build.world.azure(self.public_ip)) if self.public_ip else private,
            port=22,
            user=USER,
            zone=self.running.zone,
            host_key=facts.get(marks.HOST_KEY, ""),
            key_fingerprints=facts.get(marks.KEY_FINGERPRINTS, "").split(),
            ready=self.ready,
        )


def attach_address(build: BastionBuilder, replica: Replica, nsg_id: str) -> None:
    """Put the replica's IP on its NIC, or take off one that it no longer has."""
    nic, ip_id = replica.nic, replica.public_ip
    needs = frozenset(need.lower() for need in (ip_id, nsg_id) if need)
    why = f"attach {ids.last(ip_id)}" if ip_id else "it is to have no public IP"
    if nic is None:
        if ip_id and not build.subject.suspended:
            # Cluster API picks the VM's name, and with it the NIC's.
            unborn = build.cluster.group.network("networkInterfaces", f"{replica.name}-*-nic")
            config = {"name": "pipConfig", "properties": {"publicIPAddress": {"id": ip_id}}}
            body = {"properties": {"ipConfigurations": [config]}}
            waits = f"the VM of {replica.name}"
            build.add(
                Step("update", "NetworkInterface", unborn, "jump", why, body, "", needs, waits)
            )
    elif not build.hold_off(nic["id"], nic) and not replica.has_address:
        body, guard = with_public_ip(nic, ip_id, drop_pools=bool(ip_id)), nic.get("etag", "")
        step = Step("update", "NetworkInterface", nic["id"], "jump", why, body, guard, needs)
        attach(build, step, ip_id, runs=replica.power == "running")


def replace_if_failed(build: BastionBuilder, replica: Replica) -> Replacement | None:
    """Delete a Machine that CAPZ has given up on, more slowly each time. Returns the tally."""
    before = build.record.replacements.get(replica.name)
    if not replica.failure or replica.machine is None:
        return None if replica.ready else before
    name, metadata = name_of(replica.machine), replica.machine["metadata"]
    count = before.count + (before.machine != name) if before else 1
    due = build.subject.now
    if count > 1:
        backoff = min(_FIRST_BACKOFF * 2 ** min(count - 2, 10), _LONGEST_BACKOFF)
        due = datetime.fromisoformat(metadata["creationTimestamp"]) + backoff
    waits = f"{timestamp(due)}, after {count} failures in a row" if due > build.subject.now else ""
    why = f"it failed: {replica.failure}"
    build.add(
        Step(
            "delete",
            "Machine",
            name,
            "jump",
            why,
            guard=metadata["uid"],
            waits=waits,
            replaces_vm=True,
        )
    )
    return Replacement(count=count, machine=name)
