"""The machines of a cluster, as the management cluster knows them. No Node is needed."""

import asyncio
import re
import string
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Kube
from capz_bastion.connect import sanitize
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.untyped import labels_of, name_of, owner_name
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class Target:
    name: str
    # An IP address, a name that the vnet's DNS resolves, or nothing yet.
    address: str
    role: str = ""
    os: str = ""
    zone: str = ""
    phase: str = ""
    # Its AzureMachine or AzureMachinePoolMachine.
    machine: str = ""
    resource_id: str = ""
    uid: str = ""

    @property
    def identity(self) -> str:
        """What its host key is filed under. Addresses get reused, and so do some names."""
        return f"{self.name}.{self.uid[:8]}" if self.uid else self.name


async def read_targets(kube: Kube, owner: ClusterKey) -> list[Target]:
    async def listed(kind: kinds.Kind[KubeObject]) -> Sequence[Json]:
        try:
            return await kube.list(kind, owner.namespace)
        except BastionError as error:
            if error.reason == Reason.NOT_INSTALLED and "Pool" in kind.name:
                return []
            raise

    wanted = (
        kinds.MACHINE,
        kinds.AZURE_MACHINE,
        kinds.AZURE_MACHINE_POOL,
        kinds.AZURE_MACHINE_POOL_MACHINE,
    )
    # Not by label: a machine that is stuck early may not have been labelled yet.
    found = await asyncio.gather(*map(listed, wanted))
    return targets_among(owner.cluster, [obj for objects in found for obj in objects])


def targets_among(cluster: str, objects: Iterable[Json]) -> list[Target]:
    index = {(obj["kind"], name_of(obj)): obj for obj in objects}

    def target(machine: Json, azure: Json) -> Target:
        pool = index.get(("AzureMachinePool", owner_name(azure, "AzureMachinePool") or ""), {})
        return _target(machine, azure, pool)

    targets = []
    for (kind, _), machine in index.items():
        if kind == "Machine" and dig(machine, "spec", "clusterName") == cluster:
            reference = dig(machine, "spec", "infrastructureRef") or {}
            azure = index.get((reference.get("kind", ""), reference.get("name", "")), {})
            targets.append(target(machine, azure))
    # Cluster API makes a pool instance's Machine late, and old releases make none.
    claimed = {found.machine for found in targets}
    targets += [
        target({}, instance)
        for (kind, name), instance in index.items()
        if kind == "AzureMachinePoolMachine"
        and name not in claimed
        and labels_of(instance).get(marks.CLUSTER_NAME) == cluster
    ]
    return sorted(targets, key=lambda found: found.name)


def choose(targets: Sequence[Target], text: str) -> Target:
    """By name or address, else by a unique prefix. An unknown IP address is a target too."""
    is_ip = sanitize.is_ip(text)
    text = sanitize.address(text) if is_ip else text
    named = [t for t in targets if text and t.name == text]
    found = named or [t for t in targets if text and text in (t.machine, t.address)]
    if is_ip and not found:
        return Target("ip-" + re.sub(r"[.:]", "-", text), text)
    found = found or [t for t in targets if text and t.name.startswith(text)]
    if len(found) == 1:
        return found[0]
    choices = ", ".join(t.name for t in found or targets)
    if found:
        raise BastionError(
            Reason.AMBIGUOUS, f"{text} could be: {choices}", "write more of the name"
        )
    fix = f"give an IP address, or one of: {choices}" if choices else "give an IP address"
    raise BastionError(Reason.NO_TARGET, f"no machine's name starts with {text!r}", fix)


def _target(machine: Json, azure: Json, pool: Json) -> Target:
    both = (azure, machine)
    provider = next(filter(None, (dig(obj, "spec", "providerID") for obj in both)), "")
    resource_id = _first(sanitize.resource_id, [str(provider).removeprefix("azure://")])
    addresses = [
        entry.get("address")
        for obj in both
        for entry in dig(obj, "status", "addresses") or []
        if entry.get("type") == "InternalIP"
    ]
    is_instance = azure.get("kind") == "AzureMachinePoolMachine"
    if is_instance:
        # CAPZ publishes no address for these, but the vnet's DNS knows their host names.
        addresses += [dig(obj, "status", "nodeRef", "name") for obj in both]
        addresses += [dig(azure, "status", "instanceName"), _computer_name(resource_id)]
    labels = labels_of(machine)
    roles = {
        "bastion": marks.OWNER_LABEL in labels,
        "control-plane": marks.CONTROL_PLANE in labels,
        "pool": is_instance,
    }
    disk = dig(azure, "spec", "osDisk") or dig(pool, "spec", "template", "osDisk")
    return Target(
        name=sanitize.name(name_of(machine or azure)),
        address=_first(sanitize.address, addresses),
        role=next((role for role, holds in roles.items() if holds), "worker"),
        os=str(dig(disk, "osType") or "").lower(),
        zone=dig(machine, "spec", "failureDomain") or dig(azure, "spec", "failureDomain") or "",
        phase=dig(machine, "status", "phase") or dig(azure, "status", "provisioningState") or "",
        machine=name_of(azure),
        resource_id=resource_id,
        uid=_first(sanitize.name, [dig(obj, "metadata", "uid") for obj in both]),
    )


def _computer_name(resource_id: str) -> str:
    """Azure names a scale set's VM by the set and its number, in six digits of base 36."""
    instance = re.search(r"(?i)ScaleSets/([^/]+)/virtualMachines/([0-9]{1,9})$", resource_id)
    if instance:
        digits, number = string.digits + string.ascii_lowercase, int(instance[2])
        return instance[1] + "".join(digits[number // 36**n % 36] for n in range(5, -1, -1))
    return resource_id.rpartition("/")[2].replace("_", "-")


def _first(check: Callable[[object], str], values: Iterable[object]) -> str:
    """One machine with nonsense in its status must not bar the way to the others."""
    for value in values:
        with suppress(BastionError):
            return check(value)
    return ""
