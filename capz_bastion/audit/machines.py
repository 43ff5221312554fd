"""Which machines a cluster has in Azure, and their NICs."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from capz_bastion.api import marks
from capz_bastion.api.raw import Json
from capz_bastion.audit.objects import AZURE_POOL, AzureMachinePool
from capz_bastion.audit.reader import ClusterReader, problem_of
from capz_bastion.clients.kube.kinds import AZURE_MACHINE
from capz_bastion.clients.kube.object_index import ObjectIndex
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.model.azure import NetworkInterface, VirtualMachine
from capz_bastion.network.reachability import LookUp


@dataclass(frozen=True)
class AuditedMachine:
    name: str
    # The VM, the scale set's instance, or the scale set if its instances can't be listed.
    id: str
    # Empty if they can't be read.
    nics: list[NetworkInterface] = field(default_factory=list)


async def find_machines(reader: ClusterReader, objects: ObjectIndex) -> list[AuditedMachine]:
    """Start from the NICs in Azure, so that a VM without a Kubernetes object is audited too."""
    path = f"{reader.cluster.group.id}/providers/Microsoft.Network/networkInterfaces"
    in_group = _machines_of(await reader.read_list(path))
    # If one NIC is the cluster's, audit them all: a second, added by hand, may be the open one.
    found = [vm for vm in in_group if any(_is_in_cluster(reader, nic) for nic in vm.nics)]
    with reader.recording_errors():
        nodes = objects.of(AZURE_MACHINE, reader.owner)
        expected = ids.distinct(resource_id_of(node.vm_spec.provider_id) for node in nodes)
        known = {"", *(machine.id.lower() for machine in found)}
        missing = [vm_id for vm_id in expected if vm_id.lower() not in known]
        found += await reader.evaluate(lambda look_up: _machines_by_id(missing, look_up))
    with reader.recording_errors():
        for pool in objects.of(AZURE_POOL, reader.owner):
            # A flexible scale set's instances are plain VMs, which were found above.
            if pool.orchestration_mode != "Flexible":
                found += await _instances(reader, pool)
    return sorted(found, key=lambda machine: machine.name)


def resource_id_of(provider_id: str) -> str:
    return found if ids.is_id(found := provider_id.removeprefix("azure://")) else ""


def scale_set_of(reader: ClusterReader, pool: AzureMachinePool) -> str:
    compute = f"{reader.cluster.group.id}/providers/Microsoft.Compute"
    return resource_id_of(pool.provider_id) or f"{compute}/virtualMachineScaleSets/{pool.name}"


def _is_in_cluster(reader: ClusterReader, nic: NetworkInterface) -> bool:
    """Clusters may share a resource group. CAPZ's tag decides, or without one the NIC's vnet."""
    if any(key.lower().startswith(marks.CAPZ_OWNER_TAG_PREFIX) for key in nic.tags):
        return marks.CAPZ_OWNER_TAG_PREFIX + reader.owner.cluster in map(str.lower, nic.tags)
    vnet_ids = (ids.top(config.subnet_id) for config in nic.ip_configurations)
    return any(ids.same(vnet_id, reader.cluster.vnet_id) for vnet_id in vnet_ids)


def _machines_of(nics: list[Json]) -> list[AuditedMachine]:
    by_vm: dict[str, list[NetworkInterface]] = defaultdict(list)
    for nic in map(NetworkInterface, nics):
        if nic.vm_id:
            by_vm[nic.vm_id.lower()].append(nic)
    return [_machine(attached[0].vm_id, attached) for attached in by_vm.values()]


def _machine(vm_id: str, nics: list[NetworkInterface]) -> AuditedMachine:
    # Azure names a scale set's instance <scale set>_<number>.
    return AuditedMachine("_".join(vm_id.split("/")[8::2]), vm_id, nics)


def _machines_by_id(vm_ids: list[str], look_up: LookUp) -> list[AuditedMachine]:
    return [
        _machine(vm_id, [NetworkInterface(nic) for ref in vm.nics if (nic := look_up(ref.id))])
        for vm_id in vm_ids
        if (vm := VirtualMachine.wrap(look_up(vm_id)))
    ]


async def _instances(reader: ClusterReader, pool: AzureMachinePool) -> list[AuditedMachine]:
    scale_set = scale_set_of(reader, pool)
    try:
        return _machines_of(await reader.read_list(f"{scale_set}/networkInterfaces"))
    except BastionError as error:
        problem = problem_of(error)
        reader.record(replace(problem, cause=f"pool {pool.name}: {problem.cause}"))
        return [AuditedMachine(pool.name, scale_set)]
