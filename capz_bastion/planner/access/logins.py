"""Where a grant may log in: its certificate's principals, and the VMs that need its key."""

from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.parse import indexed
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model import certificates, ids
from capz_bastion.model.capi import AzureMachine, Machine
from capz_bastion.planner.observed import Observed
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class Logins:
    principals: frozenset[str]
    # The VMs on which Run Command has to install the grant's key.
    vms: tuple[str, ...]
    # Why each of the other targets is left out.
    unusable: tuple[Finding, ...]


def plan_logins(bastion: Bastion, grant: BastionGrant, observed: Observed) -> Logins:
    by_run_command = bastion.access.node_login == "RunCommand"
    hosts, unusable = set[str](), list[Finding]()
    for field, name in indexed("spec.targets", grant.targets).items():
        try:
            machine = _machine(grant, name, field, observed)
            find = _vm_name if by_run_command else _host_name
            hosts.add(find(machine, field, observed))
        except SpecError as error:
            unusable += error.findings
    # Our jump VMs have an account for this. Any other endpoint is one of the cluster's nodes.
    endpoint_nodes = (e.machine for e in bastion.status.endpoints if e.machine and not e.host_key)
    principals = {
        certificates.JUMP_USER,
        certificates.grant_principal(grant.uid),
        *(certificates.HOP_PREFIX + host for host in endpoint_nodes),
        *(certificates.NODE_PREFIX + host for host in hosts),
        *(() if grant.targets else [certificates.ANY_NODE]),
    }
    vms = tuple(sorted(hosts)) if by_run_command else ()
    return Logins(frozenset(principals), vms, tuple(unusable))


def _machine(grant: BastionGrant, name: str, field: str, observed: Observed) -> Machine:
    machine = observed.object(Machine, name)
    if machine is None or machine.spec.cluster_name != grant.cluster_name:
        cause = f"cluster {grant.cluster_name} has no Machine {name}"
        fix = f"name one that `capz-bastion targets {grant.namespace}/{grant.cluster_name}` lists"
        raise SpecError(Reason.NO_TARGET, cause, fix, field)
    if marks.OWNER_LABEL in machine.labels:
        cause = f"{name} is a jump VM, where a certificate only forwards"
        raise SpecError(Reason.UNSUPPORTED_TARGET, cause, "log in with one of sshPublicKeys", field)
    return machine


def _host_name(machine: Machine, field: str, observed: Observed) -> str:
    """CAPZ names a VM and its host after the AzureMachine. Azure names a pool's instances."""
    reference = machine.spec.infrastructure_ref
    if reference.kind == "AzureMachine":
        return reference.name
    if ids.is_id(instance := machine.spec.provider_id.removeprefix("azure://")):
        return ids.computer_name(instance).lower()
    raise SpecError(Reason.NO_TARGET, f"{machine.name} has no VM yet", "wait for it", field)


def _vm_name(machine: Machine, field: str, observed: Observed) -> str:
    reference = machine.spec.infrastructure_ref
    if reference.kind != "AzureMachine":
        cause = (
            f"{machine.name} is a machine pool instance, which CAPZ may delete if a Run Command "
            "fails on it"
        )
        owner = f"{machine.namespace}/{machine.spec.cluster_name}"
        fix = f"let the pool trust the CA (`capz-bastion trust {owner}`), and name no target"
        raise SpecError(Reason.UNSUPPORTED_TARGET, cause, fix, field)
    if (found := observed.object(AzureMachine, reference.name)) is None:
        raise SpecError(Reason.NO_TARGET, f"{machine.name} has no VM yet", "wait for it", field)
    if found.vm_spec.os_type == "Windows":
        cause = f"{machine.name} runs Windows, whose sshd may not enforce a key's expiry"
        raise SpecError(Reason.UNSUPPORTED_TARGET, cause, "log in with the node's own key", field)
    return found.name
