"""A machine's serial log, from Azure's boot diagnostics. It needs no bastion, grant or sshd."""

import re
import shlex
from contextlib import suppress

from capz_bastion.api.raw import dig
from capz_bastion.clients.azure.boot_diagnostics import serial_log_link
from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.azure.page_blob import Tail, read_tail
from capz_bastion.clients.kube.cluster_objects import read_azure_cluster
from capz_bastion.clients.kube.kinds import CLUSTER
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.model.capi import AzureCluster
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.reader import LiveReader

# By `ids.type_of`. A Flexible scale set's instances are ordinary VMs.
_TYPES = {
    "virtualmachines": "virtualMachines",
    "virtualmachinescalesets/virtualmachines": "virtualMachineScaleSets/virtualMachines",
}


async def read_boot_log(
    reader: LiveReader, owner: ClusterKey, target: Target, *, most_bytes: int
) -> bytes:
    """The end of the log as the machine wrote it, with any escape codes and secrets."""
    return (await read_boot_log_tail(reader, owner, target, most_bytes=most_bytes)).data


async def read_boot_log_tail(
    reader: LiveReader, owner: ClusterKey, target: Target, *, most_bytes: int
) -> Tail:
    """Like `read_boot_log`, but it also says how much it left out."""
    cluster = await reader.kube.get(CLUSTER, owner.namespace, owner.cluster)
    azure_cluster = await read_azure_cluster(reader.kube, cluster)
    vm_id = _vm_id(owner, target, azure_cluster)
    arm = await reader.login(ClusterObjects(owner, cluster, azure_cluster, [], []))()
    who = "the cluster's identity" if reader.use_cluster_identity else "your Azure login"
    link = await _link(arm, owner, target, vm_id, who)
    # One byte more shows whether the limit falls between two lines.
    tail = await read_tail(link, most_bytes + 1, reader.pool.endpoints.ca_file) if link else None
    if not (tail and tail.data):
        cause = f"Azure has no serial log of {target.name} yet"
        fix = "check that its VM runs, and try again: the log can lag by some minutes"
        raise BastionError(Reason.NO_BOOT_LOG, cause, fix)
    return tail if len(tail.data) <= most_bytes else _from_a_boundary(tail)


def _from_a_boundary(tail: Tail) -> Tail:
    """Drop the line, or else the word, that was cut: half a token would not be masked."""
    boundary = re.search(rb"\n(?=.)", tail.data, re.DOTALL) or re.search(rb"\s(?=\S)", tail.data)
    start = boundary.end() if boundary else len(tail.data)
    return Tail(tail.data[start:], tail.skipped + start)


def _vm_id(owner: ClusterKey, target: Target, azure_cluster: AzureCluster | None) -> str:
    if vm_id := target.resource_id:
        if ids.type_of(vm_id) not in _TYPES:
            cause = f"the provider ID of {target.name} is not that of a VM"
            raise BastionError(Reason.NO_BOOT_LOG, cause, "correct it", "spec.providerID")
        return vm_id
    if not (target.machine and azure_cluster) or target.role == "pool":
        cause = f"we know of no VM for {target.name}"
        fix = f"name a machine that has one; `capz-bastion targets {owner}` lists them"
        raise BastionError(Reason.NO_BOOT_LOG, cause, fix, "spec.providerID")
    # CAPZ sets the provider ID only once Azure has provisioned the VM, so name it as CAPZ does.
    name = target.machine
    if target.os == "windows" and len(name) > 15:
        name = f"{name[:9].removesuffix('-')}-{name[-5:]}"
    return AzureClusterInfo.of(azure_cluster).group.virtual_machine(name)


async def _link(arm: Arm, owner: ClusterKey, target: Target, vm_id: str, who: str) -> str:
    try:
        link = await serial_log_link(arm, vm_id)
    except BastionError as error:
        if error.reason == Reason.AUTHORIZATION_FAILED:
            action = f"Microsoft.Compute/{_TYPES[ids.type_of(vm_id)]}/retrieveBootDiagnosticsData"
            cause = f"{who} may not read the boot log of {target.name}"
            fix = (
                f"have it given {action}/action on resource group {ids.group_of(vm_id).name}; "
                "Virtual Machine Contributor has that, and Reader doesn't"
            )
            raise BastionError(error.reason, cause, fix) from None
        if error.reason == Reason.AZURE_REFUSED:
            await _check_enabled(arm, target, vm_id)
        raise
    if link is None:
        cause = f"resource group {ids.group_of(vm_id).name} has no VM for {target.name}"
        kind = "azuremachinepoolmachine" if target.role == "pool" else "azuremachine"
        describe = f"kubectl describe {kind} {target.machine or target.name} -n {owner.namespace}"
        fix = f"see whether it is yet to be built or was deleted, with `{describe}`"
        raise BastionError(Reason.NO_BOOT_LOG, cause, fix, "spec.providerID")
    if not link:
        await _check_enabled(arm, target, vm_id)
    return link


async def _check_enabled(arm: Arm, target: Target, vm_id: str) -> None:
    """Look at the VM, because Azure doesn't document how it refuses one without diagnostics."""
    vm = None
    with suppress(BastionError):
        vm = await arm.get(vm_id)
    if not vm or dig(vm, "properties", "diagnosticsProfile", "bootDiagnostics", "enabled"):
        return
    is_pool = target.role == "pool"
    field = f"spec.{'template.' if is_pool else ''}diagnostics.boot.storageAccountType"
    fix = f"set it to Managed in the {'AzureMachinePool' if is_pool else 'AzureMachineTemplate'}"
    if ids.type_of(vm_id) == "virtualmachines":
        enable = f"az vm boot-diagnostics enable --ids {shlex.quote(vm_id)}"
        fix += f"; for this VM, run `{enable}` and restart it"
    cause = f"boot diagnostics are off for {target.name}"
    raise BastionError(Reason.NO_BOOT_LOG, cause, fix, field)
