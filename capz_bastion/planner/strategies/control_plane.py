"""The controlPlaneNode strategy: the nodes themselves, through the API server's load balancer."""

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.meta import name_of
from capz_bastion.api.spec import ControlPlaneNodeSpec
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import SpecError, Waiting
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY
from capz_bastion.model.azure import child, link, ranges_of
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.rule_sets import RuleSet
from capz_bastion.planner.nsg.rules import written_rules
from capz_bastion.planner.resources.public_ips import address_of
from capz_bastion.planner.resources.subnets import check_group_name
from capz_bastion.planner.strategies.base import HOSTS_READY, StrategyResult, not_yet
from capz_bastion.planner.strategies.jump_vm.cloud_init import USER
from capz_bastion.planner.strategies.vms import internal_address, is_healthy
from capz_bastion.reasons import Reason


def control_plane_subnet(build: BastionBuilder) -> Json | None:
    """The live subnet. Its NSG counts, not the spec's: in the user's vnet CAPZ creates none."""
    written = build.cluster.control_plane_subnet
    return child(build.vnet(), "subnets", written.name) if written else None


def plan_control_plane(build: BastionBuilder, spec: ControlPlaneNodeSpec) -> StrategyResult:
    if build.cluster.control_plane_subnet is None:
        cause = "the cluster's control plane doesn't run on its own VMs"
        raise SpecError(Reason.NO_CONTROL_PLANE, cause, "choose another strategy", build.at)
    if (subnet := control_plane_subnet(build)) is None:
        raise Waiting(Reason.WAITING_FOR_NETWORK, "the control plane's subnet doesn't exist yet")
    nsg_id, field = link(subnet, "networkSecurityGroup"), f"{build.at}.securityGroup.name"
    if not nsg_id:
        cause = f"subnet {subnet['name']} has no NSG to hold our rules"
        raise SpecError(Reason.NO_SECURITY_GROUP, cause, "attach one to it", build.at)
    check_group_name(spec.security_group.name, nsg_id, subnet, field)
    build.check_borrowable(build.world.azure(nsg_id), field)

    labels = {marks.CLUSTER_NAME: build.owner.cluster, marks.CONTROL_PLANE: None}
    machines = sorted(build.world.objects("AzureMachine", labels), key=name_of)
    endpoints = [_endpoint(build, machine) for machine in machines]
    ready = any(endpoint.ready for endpoint in endpoints)
    rules = written_rules(spec, build.at)
    return StrategyResult(
        "nodes",
        endpoints,
        HOSTS_READY
        if ready
        else not_yet(Reason.WAITING_FOR_HOSTS, "no control plane VM is ready yet"),
        [RuleSet(nsg_id, "nodes", ranges_of(subnet), tuple(rules))],
        has_ipv6=build.cluster.is_private and bool(ranges_of(subnet) & FAMILY[6]),
    )


def _endpoint(build: BastionBuilder, machine: Json) -> Endpoint:
    name = name_of(machine)
    address, port = (
        (internal_address(machine), 22) if build.cluster.is_private else _nat(build, name)
    )
    return Endpoint(
        name=name,
        machine=name,
        address=address,
        port=port,
        user=USER,
        zone=dig(machine, "spec", "failureDomain") or _zone(build, name),
        ready=bool(address) and is_healthy(machine),
    )


def _zone(build: BastionBuilder, name: str) -> str:
    labels = {marks.CLUSTER_NAME: build.owner.cluster, marks.CONTROL_PLANE: None}
    for machine in build.world.objects("Machine", labels):
        if dig(machine, "spec", "infrastructureRef", "name") == name:
            return dig(machine, "spec", "failureDomain") or ""
    return ""


def _nat(build: BastionBuilder, vm: str) -> tuple[str, int]:
    """Only Azure records which port CAPZ gave a VM."""
    balancer_id = build.cluster.group.network("loadBalancers", build.cluster.api_server_lb)
    balancer = build.world.azure(balancer_id)
    if (rule := child(balancer, "inboundNatRules", vm)) is None:
        return "", 22
    frontend_name = ids.last(link(rule, "frontendIPConfiguration"))
    frontend = child(balancer, "frontendIPConfigurations", frontend_name)
    public_ip = build.world.azure(link(frontend, "publicIPAddress"))
    return address_of(public_ip), int(rule["properties"]["frontendPort"])
