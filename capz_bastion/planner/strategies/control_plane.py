"""The controlPlaneNode strategy: the nodes themselves, through the API server's load balancer."""

from dataclasses import dataclass

from capz_bastion.api.inventory import Component
from capz_bastion.api.spec import ControlPlaneNodeSpec
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import BastionError, Finding, SpecError, Waiting
from capz_bastion.model.addresses import FAMILY
from capz_bastion.model.azure import LoadBalancer, PublicIP, SecurityGroup, named
from capz_bastion.model.capi import ADMIN_USER, AzureCluster, AzureMachine, Machine
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.control_planes import ON_VMS
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.rule_sets import RuleSet
from capz_bastion.planner.nsg.rules import written_rules
from capz_bastion.planner.observed import ListQuery, Observed, Query, ResourceQuery
from capz_bastion.planner.plan import ConditionResult
from capz_bastion.planner.resources.subnets import check_nsg_name
from capz_bastion.planner.strategies.base import HOSTS_READY, Strategy, StrategyResult
from capz_bastion.planner.strategies.validation import check_ssh_access
from capz_bastion.planner.strategies.vms import (
    control_plane_labels,
    is_forbidden,
    read_control_plane,
    why_unhealthy,
)
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class ControlPlaneStrategy(Strategy):
    spec: ControlPlaneNodeSpec

    def check(self, at: str) -> list[Finding]:
        return check_ssh_access(self.spec, at)

    def plan(self, builder: BastionBuilder) -> StrategyResult:
        cluster, observed, at = builder.cluster, builder.observed, builder.path
        machines = observed.objects(AzureMachine, control_plane_labels(builder.owner))
        machines.sort(key=lambda machine: machine.name)
        # This comes first, because no wait for the network would change it.
        if cluster.control_plane_subnet is None or (not machines and _is_hosted(builder)):
            cause = "the cluster's control plane doesn't run on its own VMs"
            fix = "choose another strategy, such as azureMachine"
            raise SpecError(Reason.NO_CONTROL_PLANE, cause, fix, at)
        builder.require_ready_cluster()
        if (subnet := cluster.control_plane_subnet_in(builder.vnet())) is None:
            cause = "the control plane's subnet doesn't exist yet"
            raise Waiting(Reason.WAITING_FOR_NETWORK, cause)
        nsg_id, field = subnet.security_group_id, f"{at}.securityGroup.name"
        if not nsg_id:
            cause = f"subnet {subnet.name} has no NSG to hold our rules"
            raise SpecError(Reason.NO_SECURITY_GROUP, cause, "attach one to it", at)
        check_nsg_name(self.spec.security_group.name, nsg_id, subnet, field)
        builder.check_borrowable(observed.resource(SecurityGroup, nsg_id), field)

        endpoints = [_endpoint(observed, builder.owner, cluster, machine) for machine in machines]
        rules, component = tuple(written_rules(self.spec, at)), Component.CONTROL_PLANE
        return StrategyResult(
            component,
            endpoints,
            HOSTS_READY if any(endpoint.ready for endpoint in endpoints) else _not_ready(machines),
            # The PublicSSHClosed condition already says whether this port is open to the world.
            [RuleSet(nsg_id, component, subnet.ranges, rules, warn_if_open=False)],
            has_ipv6=cluster.is_private and bool(subnet.ranges & FAMILY[6]),
        )


def _is_hosted(builder: BastionBuilder) -> bool:
    """A provider that we don't know says so in its status, if we may read that."""
    plane = builder.cluster.control_plane_ref
    if builder.cluster.has_hosted_control_plane or plane.kind in ("", *ON_VMS):
        return builder.cluster.has_hosted_control_plane
    builder.observed.stop_if_incomplete()
    try:
        return read_control_plane(builder.observed, plane).is_hosted
    except BastionError as error:
        if not is_forbidden(error):
            raise
    cause = f"{plane.kind} {plane.name} may not be read, so it is assumed to run on VMs"
    builder.warn(Reason.ASSUMED, cause, "if it doesn't, choose another strategy", builder.path)
    return False


def _not_ready(machines: list[AzureMachine]) -> ConditionResult:
    worst = max(machines, key=lambda m: (bool(m.failure), bool(m.complaint)), default=None)
    found = why_unhealthy(worst or AzureMachine(), "no control plane VM is ready yet")
    return ConditionResult(False, found)


def expected_queries(owner: ClusterKey, azure_cluster: AzureCluster) -> list[Query]:
    """What a plan will probably ask for. It would find them out one round at a time."""
    cluster, labels = AzureClusterInfo.of(azure_cluster), tuple(control_plane_labels(owner).items())
    in_azure = [cluster.vnet_id]
    if not cluster.is_private:
        names = (frontend.public_ip_name for frontend in azure_cluster.api_server_frontends[:1])
        in_azure.append(cluster.api_server_lb_id)
        in_azure += (cluster.group.network("publicIPAddresses", name) for name in names if name)
    lists = (ListQuery(kind.__name__, labels) for kind in (AzureMachine, Machine))
    return [*map(ResourceQuery, in_azure), *lists]


def _endpoint(
    observed: Observed, owner: ClusterKey, cluster: AzureClusterInfo, machine: AzureMachine
) -> Endpoint:
    address, port = machine.internal_address, 22
    if not cluster.is_private:
        address, port = _nat_address(observed, cluster, machine.name)
    return Endpoint(
        name=machine.name,
        machine=machine.name,
        address=address,
        port=port,
        user=ADMIN_USER,
        zone=machine.vm_spec.zone or _zone_of_machine(observed, owner, machine.name),
        ready=bool(address) and machine.healthy,
    )


def _zone_of_machine(observed: Observed, owner: ClusterKey, azure_machine: str) -> str:
    specs = (machine.spec for machine in observed.objects(Machine, control_plane_labels(owner)))
    return next((spec.zone for spec in specs if spec.infrastructure_ref.name == azure_machine), "")


def _nat_address(observed: Observed, cluster: AzureClusterInfo, vm: str) -> tuple[str, int]:
    """The public address and port of a VM's NAT rule. Only Azure records which port CAPZ chose."""
    balancer = observed.resource(LoadBalancer, cluster.api_server_lb_id)
    if not (balancer and (rule := named(balancer.nat_rules, vm))):
        return "", 22
    public_ip = observed.resource(PublicIP, balancer.public_ip_id_of(rule))
    return public_ip.address if public_ip else "", rule.frontend_port
