"""Which machines a cluster has in Azure, and their NICs."""

from collections import defaultdict
from dataclasses import dataclass, field

from capz_bastion.api import marks
from capz_bastion.api.raw import Json, dig
from capz_bastion.audit.objects import Objects
from capz_bastion.audit.reader import Survey, problem_of
from capz_bastion.clients.kube.kinds import AZURE_MACHINE, AZURE_MACHINE_POOL
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import ids
from capz_bastion.model.untyped import children, link, name_of
from capz_bastion.network.reachability import LookUp


@dataclass(frozen=True)
class Machine:
    name: str
    # The VM, the scale set's instance, or the scale set if its instances can't be listed.
    id: str
    # Without any, they couldn't be read.
    nics: list[Json] = field(default_factory=list)


async def find_machines(survey: Survey, objects: Objects) -> list[Machine]:
    """Azure is asked first, so a VM that Kubernetes has forgotten or never knew counts too."""
    path = f"{survey.cluster.group.id}/providers/Microsoft.Network/networkInterfaces"
    # One NIC of the cluster's is enough: a second, added by hand, may be the open one.
    in_group = _by_machine(await survey.listed(path))
    found = [vm for vm in in_group if any(_belongs(survey, nic) for nic in vm.nics)]
    with survey.noting():
        promised = {provider_id(m).lower(): m for m in objects.of(AZURE_MACHINE, survey.owner)}
        missing = promised.keys() - {"", *(machine.id.lower() for machine in found)}
        others = [provider_id(promised[key]) for key in missing]
        found += await survey.judge(lambda look_up: _elsewhere(others, look_up))
    with survey.noting():
        for pool in objects.of(AZURE_MACHINE_POOL, survey.owner):
            # A flexible scale set's instances are plain VMs, which the first list held.
            if dig(pool, "spec", "orchestrationMode") != "Flexible":
                found += await _instances(survey, pool)
    return sorted(found, key=lambda machine: machine.name)


def provider_id(obj: Json) -> str:
    found = str(dig(obj, "spec", "providerID") or "").removeprefix("azure://")
    return found if ids.is_id(found) else ""


def scale_set_of(survey: Survey, pool: Json) -> str:
    compute = f"{survey.cluster.group.id}/providers/Microsoft.Compute"
    return provider_id(pool) or f"{compute}/virtualMachineScaleSets/{name_of(pool)}"


def _belongs(survey: Survey, nic: Json) -> bool:
    """Clusters may share a resource group. A NIC that none has tagged goes by its vnet."""
    prefix = marks.CAPZ_OWNER_TAG_PREFIX
    tags = [key.lower() for key in nic.get("tags") or {} if key.lower().startswith(prefix)]
    if tags:
        return prefix + survey.owner.cluster in tags
    vnets = (ids.top(link(config, "subnet")) for config in children(nic, "ipConfigurations"))
    return any(ids.same(vnet, survey.cluster.vnet_id) for vnet in vnets)


def _by_machine(nics: list[Json]) -> list[Machine]:
    held: dict[str, list[Json]] = defaultdict(list)
    for nic in nics:
        held[link(nic, "virtualMachine").lower()].append(nic)
    # Nothing listens behind a NIC without a VM.
    vms = {link(own[0], "virtualMachine"): own for key, own in held.items() if key}
    return [Machine(_name(vm_id), vm_id, own) for vm_id, own in vms.items()]


def _name(vm_id: str) -> str:
    """Azure calls a scale set's instance by the set's name and its number."""
    return "_".join(vm_id.split("/")[8::2])


def _elsewhere(vm_ids: list[str], look_up: LookUp) -> list[Machine]:
    found = []
    for vm_id in vm_ids:
        if vm := look_up(vm_id):
            references = dig(vm, "properties", "networkProfile", "networkInterfaces") or []
            nics = [nic for reference in references if (nic := look_up(reference["id"]))]
            found.append(Machine(_name(vm_id), vm_id, nics))
    return found


async def _instances(survey: Survey, pool: Json) -> list[Machine]:
    scale_set = scale_set_of(survey, pool)
    try:
        return _by_machine(await survey.listed(f"{scale_set}/networkInterfaces"))
    except BastionError as error:
        problem = problem_of(error)
        survey.note(Finding(problem.reason, f"pool {name_of(pool)}: {problem.cause}", problem.fix))
        return [Machine(name_of(pool), scale_set)]
