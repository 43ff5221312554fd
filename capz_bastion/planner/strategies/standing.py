"""The ways in that stand in Azure, whatever the spec says now.

An old strategy keeps serving until its replacement is ready, and so does a bastion whose spec can't
be built. Their endpoints stay in the status, and grants open them. Nothing here adds a step.
"""

from collections.abc import Iterable

from capz_bastion.api import marks
from capz_bastion.api.inventory import Component, InventoryEntry
from capz_bastion.api.spec import ControlPlaneNodeSpec
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import SpecError
from capz_bastion.model import azure, ids
from capz_bastion.model.addresses import FAMILY, AddressSet
from capz_bastion.model.capi import ADMIN_USER, AzureMachine, MachineDeployment
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.live_rules import rules_of
from capz_bastion.planner.nsg.rule_sets import RuleSet
from capz_bastion.planner.plan import condition_false
from capz_bastion.planner.strategies.azure_bastion import host_endpoint
from capz_bastion.planner.strategies.base import HOSTS_READY, StrategyResult
from capz_bastion.planner.strategies.control_plane import ControlPlaneStrategy
from capz_bastion.planner.strategies.jump_vm.replicas import Replica
from capz_bastion.planner.strategies.vms import power_state
from capz_bastion.reasons import Reason


def standing_ways(
    builder: BastionBuilder, entries: Iterable[InventoryEntry]
) -> list[StrategyResult]:
    """One for each strategy that has rules among the entries. Its rule sets hold no rules."""
    nsg_ids: dict[Component, list[str]] = {}
    for entry in entries:
        if entry.ownership == "rules":
            nsg_ids.setdefault(entry.component, []).append(entry.id)
    ways = []
    for component, groups in nsg_ids.items():
        rule_sets = [found for nsg in groups if (found := _rule_set(builder, nsg, component))]
        match component:
            case Component.CONTROL_PLANE:
                ways.append(_control_plane(builder))
            case Component.JUMP_VM:
                ways.append(_way(component, _jump_vms(builder), rule_sets))
            case Component.MACHINE_REF:
                ways.append(_way(component, _machines(builder, rule_sets), rule_sets))
            case Component.OWN_HOST:
                ways.append(_way(component, _hosts(builder), rule_sets))
    return ways


def _control_plane(builder: BastionBuilder) -> StrategyResult:
    try:
        return ControlPlaneStrategy(ControlPlaneNodeSpec()).plan(builder)
    except SpecError as error:
        if error.reason != Reason.NO_CONTROL_PLANE:
            raise
    # Rules that lead nowhere must not stand in the way of another strategy.
    return _way(Component.CONTROL_PLANE, [], [])


def _way(component: Component, endpoints: list[Endpoint], sets: list[RuleSet]) -> StrategyResult:
    unready = [endpoint.name for endpoint in endpoints if not endpoint.ready]
    cause = f"{unready[0]} is not ready" if unready else "the bastion has no host"
    hosts = condition_false(Reason.WAITING_FOR_HOSTS, cause)
    return StrategyResult(
        component, endpoints, hosts if unready or not endpoints else HOSTS_READY, sets
    )


def _rule_set(builder: BastionBuilder, nsg_id: str, component: Component) -> RuleSet | None:
    """The addresses that the component's rules protect, as its deny or its allow rule has them."""
    nsg = builder.observed.resource(azure.SecurityGroup, nsg_id)
    kind = "allow" if component is Component.OWN_HOST else "deny"
    ours = rules_of(builder.owner, nsg_id, nsg)
    rules = [rule for rule in ours if (rule.component, rule.kind) == (component, kind)]
    target = AddressSet.of(cidr for rule in rules for cidr in rule.target.cidrs())
    if target:
        return RuleSet(nsg_id, component, target, (), component.port)
    if not builder.is_ours(nsg):
        return None
    behind = (s for s in builder.vnet().subnets if ids.same(s.security_group_id, nsg_id))
    target = AddressSet.of(prefix for subnet in behind for prefix in subnet.prefixes)
    return RuleSet(nsg_id, component, target & FAMILY[4], (), component.port, exclusive=True)


def _jump_vms(builder: BastionBuilder) -> list[Endpoint]:
    endpoints = []
    for name in sorted(found.name for found in builder.our_objects(MachineDeployment)):
        nic = Replica.observe(builder, name, "").nic or azure.NetworkInterface()
        replica = Replica.observe(builder, name, nic.primary_configuration.public_ip_id)
        endpoints.append(replica.endpoint(builder))
    return endpoints


def _machines(builder: BastionBuilder, rule_sets: list[RuleSet]) -> list[Endpoint]:
    """A `machineRef` is the machine whose address our rules name."""
    observed, endpoints = builder.observed, []
    for machine in observed.objects(AzureMachine, {marks.CLUSTER_NAME: builder.owner.cluster}):
        address = machine.internal_address
        if not (address and any(AddressSet.of([address]) <= found.target for found in rule_sets)):
            continue
        nic = observed.resource(azure.NetworkInterface, builder.cluster.nic_id(machine))
        ip_id = nic.primary_configuration.public_ip_id if nic else ""
        public_ip = observed.resource(azure.PublicIP, ip_id)
        endpoint = Endpoint(
            name=machine.name,
            machine=machine.name,
            address=public_ip.address if public_ip else address,
            port=22,
            user=ADMIN_USER,
            zone=machine.vm_spec.zone,
            ready=power_state(observed, builder.cluster.group, machine) == "running",
        )
        endpoints.append(endpoint)
    return endpoints


def _hosts(builder: BastionBuilder) -> list[Endpoint]:
    host_ids = (entry.id for entry in builder.inventory.entries if entry.kind == "BastionHost")
    found = ((i, builder.observed.resource(azure.BastionHost, i)) for i in host_ids)
    return [
        host_endpoint(host_id, live) for host_id, live in found if live and builder.is_ours(live)
    ]
