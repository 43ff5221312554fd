"""The azureMachine strategy: a subnet, and in it jump VMs that each have a public IP."""

from dataclasses import astuple, dataclass

from capz_bastion.api.inventory import Component
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.errors import Finding
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.azure import NetworkInterface
from capz_bastion.model.capi import Machine
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.rule_sets import RuleSet
from capz_bastion.planner.nsg.rules import ANYWHERE, Rule, written_rules
from capz_bastion.planner.plan import ConditionResult, condition_false
from capz_bastion.planner.resources.public_ips import ensure_public_ip
from capz_bastion.planner.resources.subnets import (
    Placement,
    SubnetRequest,
    ensure_subnet,
    is_marked_as_ours,
)
from capz_bastion.planner.strategies.base import HOSTS_READY, Strategy, StrategyResult
from capz_bastion.planner.strategies.jump_vm.outbound import warn_if_cut_off
from capz_bastion.planner.strategies.jump_vm.renewal import renew
from capz_bastion.planner.strategies.jump_vm.replicas import Replica, attach_address
from capz_bastion.planner.strategies.jump_vm.revisions import ensure_revisions, keep_revisions
from capz_bastion.planner.strategies.jump_vm.rollout import DesiredReplica, roll_out
from capz_bastion.planner.strategies.jump_vm.sizes import check_zones
from capz_bastion.planner.strategies.jump_vm.validation import spec_errors
from capz_bastion.planner.strategies.on_demand import Demand
from capz_bastion.planner.strategies.validation import check_ssh_access
from capz_bastion.planner.strategies.vms import DENY_OTHER_SSH
from capz_bastion.reasons import Reason

# Azure's default rules admit the whole vnet and its peers.
_DENY_THE_REST = Rule(
    "deny", "Nothing else may come in", ANYWHERE, ("*",), protocol="*", access="Deny", final=True
)
# Where CAPZ would put an Azure Bastion, widened to the /26 that one needs.
_CAPZ_BASTION_RANGE = "10.255.255.192/26"


@dataclass(frozen=True)
class JumpVmStrategy(Strategy):
    spec: AzureMachineSpec

    def check(self, at: str) -> list[Finding]:
        return check_ssh_access(self.spec, at, *spec_errors(self.spec, at))

    def plan(self, builder: BastionBuilder) -> StrategyResult:
        builder.require_ready_cluster()
        spec, owner, cluster = self.spec, builder.owner, builder.cluster
        check_zones(spec.failure_domains, cluster.zones, cluster.location, builder.path)
        subnet = ensure_subnet(builder, _subnet_request(owner, spec, builder.path))
        replicas = [
            Replica.observe(builder, owner.replica_name(index), _public_ip(builder, spec, index))
            for index in range(spec.replicas)
        ]
        if builder.inputs.keeps_revisions:
            desired = keep_revisions(builder, replicas)
        else:
            desired = ensure_revisions(builder, spec, subnet, replicas)
        demand = _demand(builder, desired)
        replacements = roll_out(builder, spec.metadata, subnet.id, desired, asleep=demand.asleep)
        has_vms = not (demand.asleep or builder.inputs.suspended)
        for replica in replicas if has_vms else ():
            attach_address(builder, replica, subnet.security_group)
        warn_if_cut_off(builder, replicas, subnet.id)
        rules = written_rules(spec, builder.path)
        return StrategyResult(
            Component.JUMP_VM,
            [replica.endpoint(builder, on_demand=bool(spec.on_demand)) for replica in replicas],
            _hosts_condition(builder, desired, demand),
            [_rule_set(builder, subnet, replicas, rules, asleep=demand.asleep)],
            has_ipv6=not spec.public_ip.enabled,
            replacements=replacements,
            demand=demand,
            renews_at=renew(builder, spec.max_age, desired) if has_vms else None,
        )


def _demand(builder: BastionBuilder, desired: list[DesiredReplica]) -> Demand:
    built_from = [[*astuple(one.revision), one.replica.public_ip.lower()] for one in desired]
    return Demand.of(builder.inputs, built_from, works=all(one.done for one in desired))


def _subnet_request(owner: ClusterKey, spec: AzureMachineSpec, at: str) -> SubnetRequest:
    return SubnetRequest(
        component=Component.JUMP_VM,
        name=spec.subnet.name or f"{owner.jump_vm_prefix}-subnet",
        named=spec.subnet.name is not None,
        cidr_blocks=spec.subnet.cidr_blocks,
        # Azure reserves five addresses of each subnet, so a /28 holds the maximum of ten replicas.
        default_length=28,
        longest_length=29 if spec.replicas <= 3 else 28,
        # CAPZ gives every NIC an IPv6 address if the vnet has such a range.
        needs_ipv6=True,
        security_group=spec.security_group.name,
        default_security_group=f"{owner.jump_vm_prefix}-nsg",
        security_group_field=f"{at}.securityGroup.name",
        route_table=spec.subnet.route_table.name if spec.subnet.route_table else None,
        avoid=(_CAPZ_BASTION_RANGE,),
    )


def _public_ip(builder: BastionBuilder, spec: AzureMachineSpec, index: int) -> str:
    if not spec.public_ip.enabled:
        return ""
    default_name = f"{builder.owner.jump_vm_prefix}-pip"
    return ensure_public_ip(builder, spec.public_ip, default_name, Component.JUMP_VM, index=index)


def _rule_set(
    builder: BastionBuilder,
    subnet: Placement,
    replicas: list[Replica],
    rules: list[Rule],
    *,
    asleep: bool,
) -> RuleSet:
    nsg_id, shared = subnet.security_group, not subnet.owns_security_group
    if subnet.owned:
        target = subnet.ranges | old_subnet_ranges(builder, nsg_id)
        closed = (*rules, _DENY_THE_REST)
        return RuleSet(
            nsg_id, Component.JUMP_VM, target, closed, exclusive=not shared, strict=shared
        )
    # Other machines may be in a borrowed subnet, so the rules name our VMs' addresses.
    nic_ids = (builder.cluster.nic_id(r.azure_machine) for r in replicas if r.azure_machine)
    nics = filter(None, (builder.observed.resource(NetworkInterface, nic) for nic in nic_ids))
    target = AddressSet.of(address for nic in nics for address in nic.private_addresses)
    # A VM that goes to sleep keeps its rules until it is gone.
    is_empty = not replicas or builder.inputs.suspended or (asleep and not target)
    wanted = () if is_empty else (*rules, DENY_OTHER_SSH)
    return RuleSet(nsg_id, Component.JUMP_VM, target, wanted, strict=True)


def old_subnet_ranges(builder: BastionBuilder, nsg_id: str) -> AddressSet:
    """Our earlier jump subnets behind this NSG. They need its rules until they are deleted."""
    ranges = AddressSet()
    for subnet in builder.vnet().subnets:
        entry = builder.stored_entry(subnet.id)
        listed = entry is not None and entry.component == Component.JUMP_VM
        behind_nsg = ids.same(subnet.security_group_id, nsg_id)
        if listed and behind_nsg and is_marked_as_ours(builder, subnet):
            ranges |= subnet.ranges
    return ranges


def _hosts_condition(
    builder: BastionBuilder, desired: list[DesiredReplica], demand: Demand
) -> ConditionResult:
    machines = len(builder.our_objects(Machine))
    if not builder.inputs.suspended:
        return demand.condition(_readiness(builder, desired), remaining=machines)
    if machines:
        return condition_false(Reason.SUSPENDING, f"{machines} jump Machine(s) are being deleted")
    fix = f"run `capz-bastion resume {builder.owner}`"
    return condition_false(Reason.SUSPENDED, "the jump VMs are gone", fix)


def _readiness(builder: BastionBuilder, desired: list[DesiredReplica]) -> ConditionResult:
    if not desired:
        cause = "the bastion is scaled to zero"
        return ConditionResult(True, Finding(Reason.SCALED_TO_ZERO, cause))
    for one in desired:
        if not one.replica.ready:
            return ConditionResult(False, one.replica.why_not_ready(builder.cluster.group))
        if one.in_progress:
            cause = f"{one.replica.name} is being replaced"
            return condition_false(Reason.WAITING_FOR_HOSTS, cause)
    return HOSTS_READY
