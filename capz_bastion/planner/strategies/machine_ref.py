"""The azureMachine strategy on a VM that the user runs: it gets an address and rules."""

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import InventoryEntry
from capz_bastion.api.meta import labels_of
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import SpecError, Waiting
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.azure import (
    child,
    children,
    link,
    merged,
    primary_config,
    private_addresses,
    tag,
)
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.rule_sets import RuleSet
from capz_bastion.planner.nsg.rules import ANYWHERE, Rule, written_rules
from capz_bastion.planner.plan import Step
from capz_bastion.planner.resources.public_ips import (
    address_of,
    attach,
    hold_public_ip,
    with_public_ip,
)
from capz_bastion.planner.resources.subnets import check_group_name
from capz_bastion.planner.strategies.base import HOSTS_READY, StrategyResult, not_yet
from capz_bastion.planner.strategies.jump_vm.cloud_init import USER
from capz_bastion.planner.strategies.vms import is_healthy, nic_id, power_state
from capz_bastion.reasons import Reason

# The VM may have other jobs, so of all its ports we close only this one.
DENY_OTHER_SSH = Rule("deny", "No other source may use SSH", ANYWHERE, access="Deny", final=True)


def plan_machine_ref(build: BastionBuilder, spec: AzureMachineSpec, name: str) -> StrategyResult:
    field = f"{build.at}.machineRef.name"
    machine = _machine(build, name, field)
    nic = build.world.azure(interface := nic_id(build, machine))
    if nic is None or not private_addresses(nic):
        raise Waiting(Reason.WAITING_FOR_HOSTS, f"AzureMachine {name} has no NIC yet")
    rules = written_rules(spec, build.at)
    target = AddressSet.of(private_addresses(nic))
    gates = [
        RuleSet(nsg_id, "machine", target, (*rules, DENY_OTHER_SSH), strict=True)
        for nsg_id in _security_groups(build, spec, nic, field)
    ]
    state = power_state(build, machine) if is_healthy(machine) else "not ready"
    address, attached = private_addresses(nic)[0], True
    if spec.public_ip.enabled:
        default = f"{build.owner.jump}-pip"
        ip_id = hold_public_ip(build, spec.public_ip, default, "machine", holder=interface)
        attached = _attach(build, interface, nic, ip_id, gates, runs=state == "running")
        address = address_of(build.world.azure(ip_id))

    ready = attached and state == "running"
    zone = dig(machine, "spec", "failureDomain") or ""
    endpoint = Endpoint(
        name=name, machine=name, address=address, port=22, user=USER, zone=zone, ready=ready
    )
    waiting = not_yet(
        Reason.WAITING_FOR_HOSTS, f"{name} is {state if attached else 'without its IP'}"
    )
    return StrategyResult(
        "machine",
        [endpoint],
        HOSTS_READY if ready else waiting,
        gates,
        has_ipv6=not spec.public_ip.enabled,
    )


def _machine(build: BastionBuilder, name: str, field: str) -> Json:
    machine = build.world.object("AzureMachine", name)
    labels, fix = labels_of(machine), "name a worker of this cluster"
    if machine is None:
        raise SpecError(Reason.NOT_FOUND, f"there is no AzureMachine {name}", fix, field)
    for refused, cause in (
        (labels.get(marks.CLUSTER_NAME) != build.owner.cluster, "is not part of this cluster"),
        (marks.CONTROL_PLANE in labels, "is part of the control plane; use controlPlaneNode"),
        (marks.OWNER_LABEL in labels, "is one of our jump VMs, which would then be removed"),
    ):
        if refused:
            raise SpecError(Reason.INVALID_MACHINE_REF, f"{name} {cause}", fix, field)
    return machine


def _security_groups(
    build: BastionBuilder, spec: AzureMachineSpec, nic: Json, field: str
) -> list[str]:
    """Traffic has to pass the subnet's NSG and the NIC's."""
    subnet_name = ids.last(link(primary_config(nic), "subnet"))
    subnet = child(build.vnet(), "subnets", subnet_name) or {"name": subnet_name}
    linked = (link(holder, "networkSecurityGroup") for holder in (subnet, nic))
    groups = list({nsg_id.lower(): nsg_id for nsg_id in linked if nsg_id}.values())
    if not groups:
        cause = f"neither {nic['name']} nor its subnet has an NSG to hold our rules"
        raise SpecError(Reason.NO_SECURITY_GROUP, cause, "attach one to either", field)
    if not any(ids.same(spec.security_group.name, ids.last(nsg_id)) for nsg_id in groups):
        at = f"{build.at}.securityGroup.name"
        check_group_name(spec.security_group.name, groups[0], subnet, at)
    for nsg_id in groups:
        build.check_borrowable(build.world.azure(nsg_id), field)
    return groups


def _attach(
    build: BastionBuilder,
    interface: str,
    nic: Json,
    ip_id: str,
    gates: list[RuleSet],
    *,
    runs: bool,
) -> bool:
    """Put the IP on the NIC, and say whether it is there already."""
    field = f"{build.at}.machineRef.name"
    current, before = (
        link(primary_config(nic), "publicIPAddress"),
        build.recorded(interface, "attachment"),
    )
    # Our mark may have stayed on a NIC whose owner has since put an IP of their own there.
    marked = tag(nic, marks.ATTACHED_TAG) == str(build.owner) and (
        ids.same(current, before.linked if before else "")
        or build.is_ours(build.world.azure(current))
    )
    if current and not marked and not ids.same(current, ip_id):
        cause = f"{nic['name']} already has the public IP {ids.last(current)}"
        raise SpecError(Reason.PUBLIC_IP_IN_USE, cause, "name that one in publicIP.name", field)
    if not current or marked or before:
        build.claim(
            InventoryEntry(
                kind="NetworkInterface",
                id=interface,
                part="machine",
                holds="attachment",
                linked=current or ip_id,
            )
        )
    if ids.same(current, ip_id):
        return True
    _refuse_outbound_pools(build, nic, field)
    if not build.hold_off(interface, nic):
        # The record proves nothing, so the NIC itself says that the attachment is ours to undo.
        body = merged(with_public_ip(nic, ip_id), {"tags": {marks.ATTACHED_TAG: str(build.owner)}})
        needs = frozenset(need.lower() for need in (ip_id, *(g.security_group for g in gates)))
        why, guard = f"attach {ids.last(ip_id)}", nic.get("etag", "")
        step = Step("update", "NetworkInterface", interface, "machine", why, body, guard, needs)
        attach(build, step, ip_id, runs=runs)
    return False


def _refuse_outbound_pools(build: BastionBuilder, nic: Json, field: str) -> None:
    for config in children(nic, "ipConfigurations"):
        for pool in children(config, "loadBalancerBackendAddressPools"):
            rules = children(build.world.azure(ids.top(pool["id"])), "outboundRules")
            if any(ids.same(link(rule, "backendAddressPool"), pool["id"]) for rule in rules):
                raise SpecError(
                    Reason.OUTBOUND_POOL,
                    f"{nic['name']} is in the outbound pool {ids.last(pool['id'])}, so Azure "
                    "refuses it a public IP",
                    "set publicIP.enabled: false, or remove machineRef to get a jump VM",
                    field,
                )
