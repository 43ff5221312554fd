"""Which machines trust which SSH keys, going by the keys that they were created with."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.audit.machines import AuditedMachine, resource_id_of, scale_set_of
from capz_bastion.audit.objects import AZURE_POOL, KUBEADM_CONFIG, MACHINE_POOL
from capz_bastion.audit.reader import ClusterReader
from capz_bastion.audit.report import KeyHolder, StaticKey
from capz_bastion.clients.kube.kinds import AZURE_MACHINE, BASTION, MACHINE
from capz_bastion.clients.kube.object_index import ObjectIndex
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.model.authorized_keys import KEY
from capz_bastion.model.authorized_keys import fingerprints_in as fingerprints_in  # Released.
from capz_bastion.model.azure import VirtualMachine
from capz_bastion.model.capi import Machine, MachineSpec
from capz_bastion.text import decode_base64

KINDS = (MACHINE, MACHINE_POOL, KUBEADM_CONFIG, BASTION)

# Where a machine gets keys from, and their fingerprints. Or why they are unknown, and None.
KeySource = tuple[str, Iterable[str] | None]


def static_keys(
    reader: ClusterReader, objects: ObjectIndex, machines: list[AuditedMachine]
) -> list[StaticKey]:
    """Each key that the Kubernetes objects give to machines. It takes no call to Azure."""
    found: dict[tuple[bool, str], dict[str, str]] = {}
    for machine in machines:
        sources = _read_all(_written_sources(reader, objects, machine, VirtualMachine()))
        for source, keys in sources:
            for key in [""] if keys is None else keys:
                found.setdefault((not key, key), {}).setdefault(machine.name, source)
    for name, source, key in _idle_keys(reader, objects):
        found.setdefault((False, key), {}).setdefault(name, source)
    return [
        StaticKey(key, tuple(on), next(iter(on.values()))) for (_, key), on in sorted(found.items())
    ]


def _read_all(sources: Iterator[KeySource]) -> list[KeySource]:
    read: list[KeySource] = []
    try:
        read.extend(sources)
    except BastionError as error:
        read.append((error.findings[0].cause, None))
    return read


async def find_holders(
    reader: ClusterReader, objects: ObjectIndex, machines: list[AuditedMachine], fingerprint: str
) -> list[KeyHolder]:
    vms, holders = await _read_vms(reader, machines), []
    for machine in machines:
        vm = vms.get(machine.id.lower(), VirtualMachine())
        sources = _read_all(_key_sources(reader, objects, machine, vm))
        found = ", ".join(source for source, keys in sources if fingerprint in (keys or ()))
        if evidence := found or "; ".join(why for why, keys in sources if keys is None):
            power = await _power_state(reader, machine, vm)
            holder = KeyHolder(machine.name, "trusted" if found else "unknown", power, evidence)
            holders.append(holder)
    idle = (found for found in _idle_keys(reader, objects) if found[2] == fingerprint)
    return holders + [KeyHolder(name, "trusted", "idle", source) for name, source, _ in idle]


def _idle_keys(reader: ClusterReader, objects: ObjectIndex) -> Iterator[tuple[str, str, str]]:
    """Each jump VM that doesn't exist now, its Bastion, and a key that it will wake with."""
    with suppress(BastionError):  # The audit needs nothing of ours installed.
        for bastion in objects.of(BASTION, reader.owner):
            for endpoint in bastion.status.endpoints if bastion.is_on_demand else ():
                for key in () if endpoint.machine else endpoint.key_fingerprints:
                    yield endpoint.name, f"Bastion {bastion.name}", key


async def _read_vms(
    reader: ClusterReader, machines: list[AuditedMachine]
) -> dict[str, VirtualMachine]:
    vms: dict[str, VirtualMachine] = {}
    for path in sorted({machine.id.rpartition("/")[0] for machine in machines if machine.nics}):
        # Azure includes power states only when it lists a scale set's instances.
        query = "&$expand=instanceView" if ids.top(path) != path else ""
        with reader.recording_errors():
            vms |= {
                vm.id.lower(): vm for vm in map(VirtualMachine, await reader.read_list(path, query))
            }
    return vms


async def _power_state(reader: ClusterReader, machine: AuditedMachine, vm: VirtualMachine) -> str:
    if vm and not vm.has_instance_view:
        with reader.recording_errors():
            vm = VirtualMachine(await reader.arm.get(machine.id) or {})
    return vm.power_state or "unknown"


def _key_sources(
    reader: ClusterReader, objects: ObjectIndex, machine: AuditedMachine, vm: VirtualMachine
) -> Iterator[KeySource]:
    in_profile = fingerprints_in(vm.ssh_keys)
    yield ("VM profile", in_profile) if vm else ("the VM can't be read", None)
    yield from _written_sources(reader, objects, machine, vm)


def _written_sources(
    reader: ClusterReader, objects: ObjectIndex, machine: AuditedMachine, vm: VirtualMachine
) -> Iterator[KeySource]:
    owner, group = reader.owner, reader.cluster.group
    for node in objects.of(AZURE_MACHINE, owner):
        vm_id = resource_id_of(node.vm_spec.provider_id) or group.virtual_machine(node.name)
        if ids.same(vm_id, machine.id):
            yield "AzureMachine", fingerprints_in([node.vm_spec.ssh_public_key])
            machines = objects.of(MACHINE, owner)
            parents = (m for m in machines if m.spec.infrastructure_ref.name == node.name)
            parent = next(parents, Machine())
            if marks.OWNER_LABEL in node.labels | parent.labels:
                yield _in_status(objects.of(BASTION, owner), node.name)
            else:
                yield from _in_bootstrap(objects, owner.namespace, parent.spec)
            return
    for pool in objects.of(AZURE_POOL, owner):
        if ids.same(scale_set_of(reader, pool), vm.scale_set_id or ids.top(machine.id)):
            yield "AzureMachinePool", fingerprints_in([pool.vm_spec.ssh_public_key])
            specs = (found.machine_spec for found in objects.of(MACHINE_POOL, owner))
            spec = next((s for s in specs if s.infrastructure_ref.name == pool.name), MachineSpec())
            yield from _in_bootstrap(objects, owner.namespace, spec)
            if vm.has_old_model:
                yield "it was built from an earlier model of its pool", None
            return
    yield "no AzureMachine or pool describes it", None


def _in_status(bastions: list[Bastion], machine: str) -> KeySource:
    for bastion in bastions:
        for endpoint in bastion.status.endpoints:
            if endpoint.machine == machine and (endpoint.key_fingerprints or endpoint.user_cas):
                return f"Bastion {bastion.name}", endpoint.key_fingerprints
    return "no Bastion's status lists its keys", None


def _in_bootstrap(objects: ObjectIndex, namespace: str, spec: MachineSpec) -> Iterator[KeySource]:
    if spec.bootstrap_ref.kind != KUBEADM_CONFIG.name:
        yield "its bootstrap data doesn't come from a KubeadmConfig", None
        return
    source = f"KubeadmConfig {spec.bootstrap_ref.name}"
    if (config := objects.get(KUBEADM_CONFIG, namespace, spec.bootstrap_ref.name)) is None:
        yield f"{source} is missing", None
        return
    texts = [key for user in config.users for key in user.get("sshAuthorizedKeys") or []]
    commands = (*config.boot_commands, *config.pre_commands, *config.post_commands)
    for command in (command for command in commands if "authorized_keys" in command):
        texts.append(command)
        if not KEY.search(command):
            yield f"{source} has a command that touches authorized_keys", None
    for file in (file for file in config.files if "authorized_keys" in file["path"]):
        content, encoding = file.get("content") or "", file.get("encoding")
        if file.get("contentFrom") or encoding not in (None, "", "base64"):
            yield f"{source} fills {file['path']} from a Secret or an archive", None
        else:
            texts.append(decode_base64(content) if encoding else content)
    yield source, fingerprints_in([*texts, config.ignition])
