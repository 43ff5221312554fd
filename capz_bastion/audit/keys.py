"""Which machines trust an SSH key, by what they were given when they were built."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from capz_bastion.api import marks
from capz_bastion.api.raw import Json, dig
from capz_bastion.audit.machines import Machine, provider_id, scale_set_of
from capz_bastion.audit.objects import KUBEADM_CONFIG, MACHINE_POOL, Objects
from capz_bastion.audit.reader import Survey
from capz_bastion.audit.report import KeyHolder
from capz_bastion.clients.kube.kinds import AZURE_MACHINE, AZURE_MACHINE_POOL, BASTION, MACHINE
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.model.keys import PublicKey
from capz_bastion.model.untyped import labels_of, link, name_of, power_of
from capz_bastion.text import decode_base64

KINDS = (MACHINE, MACHINE_POOL, KUBEADM_CONFIG, BASTION)

# Lenient on purpose: sshd also trusts a weak key, or one with options before it.
_KEY = re.compile(r"(?:ssh|ecdsa|sk)-[\w@.-]+\s+(AAAA[A-Za-z0-9+/]+=*)")

# A place that gives a machine keys, and their fingerprints. None if they can't be told.
Source = tuple[str, Iterable[str] | None]


def fingerprints_in(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        for blob in _KEY.findall(text):
            with suppress(ValueError):
                yield PublicKey("", blob).fingerprint


async def find_holders(
    survey: Survey, objects: Objects, machines: list[Machine], fingerprint: str
) -> list[KeyHolder]:
    vms, holders = await _read_vms(survey, machines), []
    for machine in machines:
        vm = vms.get(machine.id.lower())
        sources = [_in_azure(vm)]
        try:
            sources.extend(_in_kubernetes(survey, objects, machine, vm))
        except BastionError as error:
            sources.append((error.findings[0].cause, None))
        if found := [place for place, keys in sources if fingerprint in (keys or ())]:
            power = await _power(survey, machine, vm)
            holders.append(KeyHolder(machine.name, "trusted", power, ", ".join(found)))
        elif unread := [place for place, keys in sources if keys is None]:
            power = await _power(survey, machine, vm)
            holders.append(KeyHolder(machine.name, "unknown", power, "; ".join(unread)))
    return holders


async def _read_vms(survey: Survey, machines: list[Machine]) -> dict[str, Json]:
    vms: dict[str, Json] = {}
    with_vm = (machine.id for machine in machines if machine.nics)
    for path in sorted({vm_id.rpartition("/")[0] for vm_id in with_vm}):
        # Only a scale set's list can come with power states.
        query = "&$expand=instanceView" if ids.top(path) != path else ""
        with survey.noting():
            vms |= {vm["id"].lower(): vm for vm in await survey.listed(path, query)}
    return vms


async def _power(survey: Survey, machine: Machine, vm: Json | None) -> str:
    if vm and not dig(vm, "properties", "instanceView"):
        with survey.noting():
            vm = await survey.arm.get(machine.id)
    return power_of(vm) or "unknown"


def _in_azure(vm: Json | None) -> Source:
    if vm is None:
        return "the VM can't be read", None
    keys = dig(vm, "properties", "osProfile", "linuxConfiguration", "ssh", "publicKeys") or []
    return "VM profile", fingerprints_in(key.get("keyData") or "" for key in keys)


def _in_kubernetes(
    survey: Survey, objects: Objects, machine: Machine, vm: Json | None
) -> Iterator[Source]:
    owner, scale_set = survey.owner, link(vm, "virtualMachineScaleSet") or ids.top(machine.id)
    for node in objects.of(AZURE_MACHINE, owner):
        if ids.same(
            provider_id(node) or survey.cluster.group.virtual_machine(name_of(node)), machine.id
        ):
            yield (
                "AzureMachine",
                fingerprints_in([decode_base64(dig(node, "spec", "sshPublicKey"))]),
            )
            parent = _parent(objects.of(MACHINE, owner), node, "spec")
            if marks.OWNER_LABEL in labels_of(node) | labels_of(parent):
                yield _in_status(objects.of(BASTION, owner), name_of(node))
            else:
                yield from _in_bootstrap(objects, owner.namespace, dig(parent, "spec"))
            return
    for pool in objects.of(AZURE_MACHINE_POOL, owner):
        if ids.same(scale_set_of(survey, pool), scale_set):
            key = decode_base64(dig(pool, "spec", "template", "sshPublicKey"))
            yield "AzureMachinePool", fingerprints_in([key])
            parent = _parent(objects.of(MACHINE_POOL, owner), pool, "spec", "template", "spec")
            spec = dig(parent, "spec", "template", "spec")
            yield from _in_bootstrap(objects, owner.namespace, spec)
            if dig(vm, "properties", "latestModelApplied") is False:
                yield "it was built from an earlier model of its pool", None
            return
    yield "no AzureMachine or pool describes it", None


def _parent(candidates: list[Json], infrastructure: Json, *spec: str) -> Json | None:
    name = name_of(infrastructure)
    return next((c for c in candidates if dig(c, *spec, "infrastructureRef", "name") == name), None)


def _in_status(bastions: list[Json], machine: str) -> Source:
    for bastion in bastions:
        for endpoint in dig(bastion, "status", "endpoints") or []:
            if endpoint.get("machine") == machine and endpoint.get("keyFingerprints"):
                return f"Bastion {name_of(bastion)}", endpoint["keyFingerprints"]
    return "no Bastion's status lists its keys", None


def _in_bootstrap(objects: Objects, namespace: str, machine_spec: Json | None) -> list[Source]:
    reference = dig(machine_spec, "bootstrap", "configRef") or {}
    if reference.get("kind") != KUBEADM_CONFIG.name:
        return [("its bootstrap data comes from no KubeadmConfig", None)]
    place = f"KubeadmConfig {reference['name']}"
    if (config := objects.get(KUBEADM_CONFIG, namespace, reference["name"])) is None:
        return [(f"{place} is missing", None)]
    return list(_in_kubeadm(place, config.get("spec") or {}))


def _in_kubeadm(place: str, spec: Json) -> Iterator[Source]:
    texts = [key for user in spec.get("users") or [] for key in user.get("sshAuthorizedKeys") or []]
    texts.append(dig(spec, "ignition", "containerLinuxConfig", "additionalConfig") or "")
    for field in ("bootCommands", "preKubeadmCommands", "postKubeadmCommands"):
        for command in (line for line in spec.get(field) or [] if "authorized_keys" in line):
            texts.append(command)
            if not _KEY.search(command):
                yield f"{place} has a command that touches authorized_keys", None
    for file in (file for file in spec.get("files") or [] if "authorized_keys" in file["path"]):
        content, encoding = file.get("content") or "", file.get("encoding")
        if file.get("contentFrom") or encoding not in (None, "", "base64"):
            yield f"{place} fills {file['path']} from a Secret or an archive", None
        else:
            texts.append(decode_base64(content) if encoding else content)
    yield place, fingerprints_in(texts)
