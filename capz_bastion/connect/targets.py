"""The machines of a cluster, as the management cluster knows them. No Node is needed."""

import asyncio
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.meta import ConditionView, KubeObject
from capz_bastion.api.raw import Json, View, dig, many, text
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Kube, Refused
from capz_bastion.connect import sanitize
from capz_bastion.connect.lookup import not_found
from capz_bastion.errors import BastionError
from capz_bastion.model.capi import Machine, most_specific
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
    # Why CAPZ or Cluster API says that it has failed, if they do.
    failure: str = ""

    @property
    def query(self) -> str:
        """What to type for it. A bare address has only a name that we made up."""
        return self.name if self.has_machine or self.machine else self.address or self.name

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
    failure_message = text("status", "failureMessage")
    failure_reason = text("status", "failureReason")

    @property
    def failure(self) -> str:
        """CAPZ reports an error that it will retry, such as a full quota, only in a condition."""
        told = most_specific(c for c in self.conditions if c.status == "False" and _is_error(c))
        failed = "Failed" in (self.provisioning_state, dig(self, "status", "vmState"))
        state = "the VM is in state Failed" if failed else ""
        return self.failure_message or told or self.failure_reason or state


def _is_error(condition: ConditionView) -> bool:
    return condition.get("severity") == "Error" or "Failed" in condition.reason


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


async def require_targets(kube: Kube, owner: ClusterKey) -> list[Target]:
    """Like `read_targets`, but it raises if there is no such cluster."""
    found = await read_targets(kube, owner)
    if not found and not await kube.get(kinds.CLUSTER, owner.namespace, owner.cluster):
        raise await not_found(kube, owner)
    return found


async def select_targets(
    kube: Kube, owner: ClusterKey, targets: Sequence[Target], selector: str
) -> list[Target]:
    """By the labels of the Machine, or else of the pool instance. The API server parses them."""

    async def selected(kind: kinds.Kind[KubeObject]) -> set[str]:
        try:
            return {o.name for o in await kube.list(kind, owner.namespace, labels={selector: None})}
        except Refused as error:
            cause, fix = error.findings[0].cause, "write it as for kubectl, such as a=b,c!=d"
            raise BastionError(Reason.INVALID_VALUE, cause, fix, "--selector") from None

    machines, instances = await selected(kinds.MACHINE), set[str]()
    if not all(target.has_machine for target in targets):
        instances = await selected(kinds.AZURE_MACHINE_POOL_MACHINE)
    return [t for t in targets if t.name in (machines if t.has_machine else instances)]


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


def matching_targets(targets: Sequence[Target], query: str) -> list[Target]:
    """By name or address, else by prefix, else by any part. An unknown IP address is one too."""
    is_ip = sanitize.is_ip(query)
    query = sanitize.address(query) if is_ip else query
    named = [t for t in targets if query and t.name == query]
    found = named or [t for t in targets if query and query in (t.machine, t.address)]
    if is_ip and not found:
        return [Target("ip-" + re.sub(r"[.:]", "-", query), query)]
    found = found or [t for t in targets if query and t.name.startswith(query)]
    return found or [t for t in targets if query and query in t.name]


def choose_target(targets: Sequence[Target], query: str) -> Target:
    """Raises unless exactly one matches."""
    if len(found := matching_targets(targets, query)) == 1:
        return found[0]
    choices = ", ".join(t.name for t in found or targets)
    if found:
        cause = f"{query} could be: {choices}"
        raise BastionError(Reason.AMBIGUOUS, cause, "write more of the name")
    fix = f"give an IP address, or one of: {choices}" if choices else "give an IP address"
    raise BastionError(Reason.NO_TARGET, f"no machine's name has {query!r} in it", fix)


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
        failure=azure.failure or machine.failure,
    )


def _first_valid(check: Callable[[object], str], values: Iterable[object]) -> str:
    """Never raises, so that one machine with an invalid status doesn't hide the others."""
    for value in values:
        with suppress(BastionError):
            return check(value)
    return ""
