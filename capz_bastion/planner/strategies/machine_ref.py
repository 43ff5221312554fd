"""The azureMachine strategy with `machineRef`: a VM that the user runs gets an IP and rules."""

from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.inventory import Component
from capz_bastion.api.raw import merged
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import Finding, SpecError, Waiting
from capz_bastion.model import azure, ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.capi import ADMIN_USER, AzureMachine
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.builder import BastionBuilder, PlanBuilder
from capz_bastion.planner.nsg.rule_sets import RuleSet
from capz_bastion.planner.nsg.rules import written_rules
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import ConditionResult, Step
from capz_bastion.planner.resources.public_ips import attach, ensure_public_ip, with_public_ip
from capz_bastion.planner.resources.subnets import check_nsg_name
from capz_bastion.planner.strategies.base import HOSTS_READY, Strategy, StrategyResult
from capz_bastion.planner.strategies.validation import check_ssh_access, public_ip_errors
from capz_bastion.planner.strategies.vms import DENY_OTHER_SSH, power_state, why_unhealthy
from capz_bastion.reasons import Reason

_COMPONENT = Component.MACHINE_REF


@dataclass(frozen=True)
class MachineRefStrategy(Strategy):
    spec: AzureMachineSpec
    # Of the AzureMachine.
    name: str

    def check(self, at: str) -> list[Finding]:
        return check_ssh_access(self.spec, at, *public_ip_errors(self.spec.public_ip, at))

    def plan(self, builder: BastionBuilder) -> StrategyResult:
        builder.require_ready_cluster()
        spec, name, observed = self.spec, self.name, builder.observed
        field = f"{builder.path}.machineRef.name"
        machine = _find_machine(observed, builder.owner, name, field)
        nic = observed.resource(azure.NetworkInterface, nic_id := builder.cluster.nic_id(machine))
        if nic is None or not nic.private_addresses:
            why = why_unhealthy(machine, f"AzureMachine {name} has no NIC yet")
            raise Waiting(why.reason, why.cause, why.fix)
        rules = (*written_rules(spec, builder.path), DENY_OTHER_SSH)
        nsg_ids = _security_groups(builder, spec.security_group.name, nic, field)
        target = AddressSet.of(nic.private_addresses)

        group = builder.cluster.group
        state = power_state(observed, group, machine) if machine.healthy else "not ready"
        address, attached = nic.private_addresses[0], True
        if spec.public_ip.enabled:
            default = f"{builder.owner.jump_vm_prefix}-pip"
            ip_id = ensure_public_ip(builder, spec.public_ip, default, _COMPONENT, host_id=nic_id)
            _track_attachment(builder, nic_id, nic, ip_id, field)
            if not (attached := ids.same(nic.primary_configuration.public_ip_id, ip_id)):
                _refuse_outbound_pools(observed, nic, field)
                _attach(builder, nic_id, nic, ip_id, nsg_ids, vm_runs=state == "running")
            address = (observed.resource(azure.PublicIP, ip_id) or azure.PublicIP()).address

        ready, zone = attached and state == "running", machine.vm_spec.zone
        endpoint = Endpoint(
            name=name,
            machine=name,
            address=address,
            port=22,
            user=ADMIN_USER,
            zone=zone,
            ready=ready,
        )
        cause = f"{name} is {state if attached else 'without its IP'}"
        return StrategyResult(
            _COMPONENT,
            [endpoint],
            HOSTS_READY if ready else ConditionResult(False, why_unhealthy(machine, cause)),
            [RuleSet(nsg_id, _COMPONENT, target, rules, strict=True) for nsg_id in nsg_ids],
            has_ipv6=not spec.public_ip.enabled,
        )


def _find_machine(observed: Observed, owner: ClusterKey, name: str, field: str) -> AzureMachine:
    fix = "name a worker of this cluster"
    if (machine := observed.object(AzureMachine, name)) is None:
        raise SpecError(Reason.NOT_FOUND, f"there is no AzureMachine {name}", fix, field)
    labels = machine.labels
    for refused, cause in (
        (labels.get(marks.CLUSTER_NAME) != owner.cluster, "is not part of this cluster"),
        (marks.CONTROL_PLANE in labels, "is part of the control plane; use controlPlaneNode"),
        (marks.OWNER_LABEL in labels, "is one of our jump VMs, which would then be removed"),
    ):
        if refused:
            raise SpecError(Reason.INVALID_MACHINE_REF, f"{name} {cause}", fix, field)
    return machine


def _security_groups(
    builder: BastionBuilder, written: str | None, nic: azure.NetworkInterface, field: str
) -> list[str]:
    """The IDs of the subnet's NSG and the NIC's. Traffic has to pass both."""
    subnet_name = ids.last(nic.primary_configuration.subnet_id)
    subnet = azure.named(builder.vnet().subnets, subnet_name) or azure.Subnet(name=subnet_name)
    nsg_ids = ids.distinct(filter(None, (subnet.security_group_id, nic.security_group_id)))
    if not nsg_ids:
        cause = f"neither {nic.name} nor its subnet has an NSG to hold our rules"
        raise SpecError(Reason.NO_SECURITY_GROUP, cause, "attach one to either", field)
    if not any(ids.same(written, ids.last(nsg_id)) for nsg_id in nsg_ids):
        check_nsg_name(written, nsg_ids[0], subnet, f"{builder.path}.securityGroup.name")
    for nsg_id in nsg_ids:
        builder.check_borrowable(builder.observed.resource(azure.SecurityGroup, nsg_id), field)
    return nsg_ids


def _track_attachment(
    builder: PlanBuilder, nic_id: str, nic: azure.NetworkInterface, ip_id: str, field: str
) -> None:
    """List the attachment in the inventory, unless the user attached this IP themselves."""
    current = nic.primary_configuration.public_ip_id
    before = builder.stored_entry(nic_id, "attachment")
    # Our tag may have stayed on a NIC whose owner has since attached an IP of their own.
    attached_by_us = nic.tag(marks.ATTACHED_TAG) == str(builder.owner) and (
        ids.same(current, before.linked if before else "")
        or builder.is_ours(builder.observed.resource(azure.PublicIP, current))
    )
    if current and not attached_by_us and not ids.same(current, ip_id):
        cause = f"{nic.name} already has the public IP {ids.last(current)}"
        raise SpecError(Reason.PUBLIC_IP_IN_USE, cause, "name that one in publicIP.name", field)
    if not current or attached_by_us or before:
        builder.track_attachment("NetworkInterface", nic_id, _COMPONENT, current or ip_id)


def _attach(
    builder: PlanBuilder,
    nic_id: str,
    nic: azure.NetworkInterface,
    ip_id: str,
    nsg_ids: list[str],
    *,
    vm_runs: bool,
) -> None:
    if builder.wait_if_busy(nic_id, nic):
        return
    # The inventory proves nothing, so a tag on the NIC says that we may detach the IP again.
    body = merged(with_public_ip(nic, ip_id), {"tags": {marks.ATTACHED_TAG: str(builder.owner)}})
    why, depends_on = f"Attaches {ids.last(ip_id)}", frozenset(map(str.lower, (ip_id, *nsg_ids)))
    step = Step("update", "NetworkInterface", nic_id, _COMPONENT, why, body, nic.etag, depends_on)
    attach(builder, step, ip_id, vm_runs=vm_runs, from_jump_vm=True)


def _refuse_outbound_pools(observed: Observed, nic: azure.NetworkInterface, field: str) -> None:
    for pool_id in (pool_id for config in nic.ip_configurations for pool_id in config.pool_ids):
        balancer = observed.resource(azure.LoadBalancer, ids.top(pool_id))
        if balancer and any(ids.same(rule.pool_id, pool_id) for rule in balancer.outbound_rules):
            pool = ids.last(pool_id)
            cause = f"{nic.name} is in the outbound pool {pool}, so Azure refuses it a public IP"
            fix = "set publicIP.enabled: false, or remove machineRef to get a jump VM"
            raise SpecError(Reason.OUTBOUND_POOL, cause, fix, field)
