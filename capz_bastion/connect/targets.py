"""The machines of a cluster, as the management cluster knows them. No Node is needed."""

import asyncio
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, View, many, text
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Kube
from capz_bastion.connect import sanitize
from capz_bastion.errors import BastionError
from capz_bastion.model.capi import Machine
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.ids import computer_name
from capz_bastion.reasons import Reason

_POOL_KINDS = (kinds.AZURE_MACHINE_POOL, kinds.AZURE_MACHINE_POOL_MACHINE)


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
    # Whether `name` is a Machine's, which is all that a grant can name.
    has_machine: bool = False

    @property
    def host_key_name(self) -> str:
        """Its name in known_hosts. It includes the UID, because addresses and names get reused."""
        return f"{self.name}.{self.uid[:8]}" if self.uid else self.name


class _AnyMachine(Machine):
    """A Machine, AzureMachine, AzureMachinePool or pool instance. Each has some of the fields."""

    addresses = many(View, "status", "addresses")
    node_name = text("status", "nodeRef", "name")
    instance_name = text("status", "instanceName")
    phase = text("status", "phase")
    provisioning_state = text("status", "provisioningState")
    os_type = text("spec", "osDisk", "osType")
    pool_os_type = text("spec", "template", "osDisk", "osType")


async def read_targets(kube: Kube, owner: ClusterKey) -> list[Target]:
    async def listed(kind: kinds.Kind[KubeObject]) -> Sequence[Json]:
        try:
            return await kube.list(kind, owner.namespace)
        except BastionError as error:
            if error.reason == Reason.NOT_INSTALLED and kind in _POOL_KINDS:
                return []
            raise

    wanted = (kinds.MACHINE, kinds.AZURE_MACHINE, *_POOL_KINDS)
    # Not by label: a machine that is stuck early may not have been labelled yet.
    found = await asyncio.gather(*map(listed, wanted))
    return targets_among(owner.cluster, [obj for objects in found for obj in objects])


def targets_among(cluster: str, objects: Iterable[Json]) -> list[Target]:
    index = {(obj.kind, obj.name): obj for obj in map(_AnyMachine, objects)}
    missing = _AnyMachine()

    def target(machine: _AnyMachine, azure: _AnyMachine) -> Target:
        pool = "AzureMachinePool", azure.owner_name("AzureMachinePool") or ""
        return _target(machine, azure, index.get(pool, missing))

    targets = []
    for machine in index.values():
        if machine.kind == "Machine" and machine.spec.cluster_name == cluster:
            reference = machine.spec.infrastructure_ref
            targets.append(target(machine, index.get((reference.kind, reference.name), missing)))
    # Cluster API makes a pool instance's Machine late, and old releases make none.
    with_machine = {found.machine for found in targets}
    targets += [
        target(missing, instance)
        for instance in index.values()
        if instance.kind == "AzureMachinePoolMachine"
        and instance.name not in with_machine
        and instance.labels.get(marks.CLUSTER_NAME) == cluster
    ]
    return sorted(targets, key=lambda found: found.name)


def choose_target(targets: Sequence[Target], query: str) -> Target:
    """By name or address, else by a unique prefix. An unknown IP address is a target too."""
    is_ip = sanitize.is_ip(query)
    query = sanitize.address(query) if is_ip else query
    named = [t for t in targets if query and t.name == query]
    found = named or [t for t in targets if query and query in (t.machine, t.address)]
    if is_ip and not found:
        return Target("ip-" + re.sub(r"[.:]", "-", query), query)
    found = found or [t for t in targets if query and t.name.startswith(query)]
    if len(found) == 1:
        return found[0]
    choices = ", ".join(t.name for t in found or targets)
    if found:
        cause = f"{query} could be: {choices}"
        raise BastionError(Reason.AMBIGUOUS, cause, "write more of the name")
    fix = f"give an IP address, or one of: {choices}" if choices else "give an IP address"
    raise BastionError(Reason.NO_TARGET, f"no machine's name starts with {query!r}", fix)


def _target(machine: _AnyMachine, azure: _AnyMachine, pool: _AnyMachine) -> Target:
    provider_id = azure.spec.provider_id or machine.spec.provider_id
    resource_id = _first_valid(sanitize.resource_id, [provider_id.removeprefix("azure://")])
    entries = azure.addresses + machine.addresses
    addresses = [entry.get("address") for entry in entries if entry.get("type") == "InternalIP"]
    is_instance = azure.kind == "AzureMachinePoolMachine"
    if is_instance:
        # CAPZ publishes no address for these, but the vnet's DNS knows their host names.
        addresses += [azure.node_name, machine.node_name, azure.instance_name]
        addresses.append(computer_name(resource_id))
    roles = {
        "bastion": marks.OWNER_LABEL in machine.labels,
        "control-plane": marks.CONTROL_PLANE in machine.labels,
        "pool": is_instance,
    }
    return Target(
        name=sanitize.name((machine or azure).name),
        address=_first_valid(sanitize.address, addresses),
        role=next((role for role, holds in roles.items() if holds), "worker"),
        os=(azure.os_type or pool.pool_os_type).lower(),
        zone=machine.spec.zone or azure.spec.zone,
        phase=machine.phase or azure.provisioning_state,
        machine=azure.name,
        resource_id=resource_id,
        uid=_first_valid(sanitize.name, [azure.uid, machine.uid]),
        has_machine=bool(machine),
    )


def _first_valid(check: Callable[[object], str], values: Iterable[object]) -> str:
    """Never raises, so that one machine with an invalid status doesn't hide the others."""
    for value in values:
        with suppress(BastionError):
            return check(value)
    return ""
