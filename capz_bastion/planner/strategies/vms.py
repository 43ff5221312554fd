"""Reading a VM's state from its AzureMachine and from Azure."""

from capz_bastion.api.base import Json, dig
from capz_bastion.api.meta import is_deleting, name_of
from capz_bastion.model.azure import power_of
from capz_bastion.planner.builder import BastionBuilder


def failure_of(machine: Json | None) -> str:
    """Why CAPZ has given up on an AzureMachine, if it has."""
    status = dig(machine, "status") or {}
    failed = "the VM is in state Failed" if status.get("vmState") == "Failed" else ""
    return status.get("failureMessage") or status.get("failureReason") or failed


def is_healthy(machine: Json | None) -> bool:
    # `ready` alone can be true for a VM that failed.
    status = dig(machine, "status") or {}
    provisioned = bool(status.get("ready")) and status.get("vmState") == "Succeeded"
    return provisioned and not failure_of(machine) and not is_deleting(machine)


def internal_address(machine: Json) -> str:
    addresses = dig(machine, "status", "addresses") or []
    return next((entry["address"] for entry in addresses if entry["type"] == "InternalIP"), "")


def nic_id(build: BastionBuilder, machine: Json) -> str:
    several = len(dig(machine, "spec", "networkInterfaces") or []) > 1
    name = f"{name_of(machine)}-nic{'-0' if several else ''}"
    return build.cluster.group.network("networkInterfaces", name)


def power_state(build: BastionBuilder, machine: Json) -> str:
    """Such as `running` or `deallocated`. CAPZ's status says nothing of it."""
    vm = build.world.azure(build.cluster.group.virtual_machine(name_of(machine)))
    return power_of(vm) or ("unknown" if vm else "gone")
