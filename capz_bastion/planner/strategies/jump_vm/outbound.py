"""Whether a jump VM without a public IP can reach the internet, which it needs for updates."""

from collections.abc import Sequence
from contextlib import suppress

from capz_bastion.api.raw import Attribute
from capz_bastion.errors import BastionError
from capz_bastion.model import azure, ids
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.strategies.jump_vm.replicas import Replica
from capz_bastion.reasons import Reason


class _Subnet(azure.Subnet):
    nat_gateway_id = azure.link("natGateway")
    # A subnet of an older vnet lacks the property, and has default outbound access.
    is_private = Attribute(lambda on: on is False, "properties", "defaultOutboundAccess")


def warn_if_cut_off(
    builder: BastionBuilder, replicas: Sequence[Replica], subnet_id: str = ""
) -> None:
    """Judged from the live NICs: CAPZ may put one in its outbound pool, and we may take it out.

    Packages are worth a warning before there is a NIC, judged from the subnet as it is planned.
    """
    machine = builder.inputs.spec.azure_machine
    has_packages = bool(machine and machine.cloud_init and machine.cloud_init.packages)
    cut_off = []
    for replica in (replica for replica in replicas if not replica.public_ip):
        # A read that fails leaves the question open, and is no reason to stop building.
        with suppress(BastionError):
            if replica.nic:
                cut_off += [replica.name] if _is_cut_off(builder, replica.nic) else []
            elif has_packages and _will_be_cut_off(builder, subnet_id):
                cut_off.append(replica.name)
    if cut_off:
        needs = "install its packages" if has_packages else "fetch updates"
        builder.warn(
            Reason.NO_OUTBOUND_ACCESS,
            f"{', '.join(cut_off)} can't {needs}: there is no public IP, NAT gateway or "
            "outbound rule, and the subnet has no default outbound access",
            "attach a NAT gateway to the subnet, set subnet.routeTable to a table that leads "
            "through a firewall, or enable the public IP",
            f"{builder.path}.{'cloudInit.packages' if has_packages else 'publicIP.enabled'}",
        )


def _is_cut_off(builder: BastionBuilder, nic: azure.NetworkInterface) -> bool:
    config, observed = nic.primary_configuration, builder.observed
    subnet = _Subnet(azure.named(builder.vnet().subnets, ids.last(config.subnet_id)) or {})
    in_pool = (_has_outbound_rule(observed, pool_id) for pool_id in config.pool_ids)
    return subnet.is_private and not _has_route_out(observed, subnet) and not any(in_pool)


def _will_be_cut_off(builder: BastionBuilder, subnet_id: str) -> bool:
    live = _Subnet(azure.named(builder.vnet().subnets, ids.last(subnet_id)) or {})
    step = builder.steps.get(subnet_id.lower())
    subnet = _Subnet(step.body) if step and step.body else live
    # A subnet that has yet to be created is private, except in an older vnet.
    is_private = live.is_private or not live
    in_pool = builder.cluster.has_node_outbound_lb
    return is_private and not in_pool and not _has_route_out(builder.observed, subnet)


def _has_route_out(observed: Observed, subnet: _Subnet) -> bool:
    return bool(subnet.nat_gateway_id) or _leads_through_a_firewall(observed, subnet.route_table_id)


def _has_outbound_rule(observed: Observed, pool_id: str) -> bool:
    balancer = observed.resource(azure.LoadBalancer, ids.top(pool_id)) or azure.LoadBalancer()
    return any(ids.same(rule.pool_id, pool_id) for rule in balancer.outbound_rules)


def _leads_through_a_firewall(observed: Observed, table_id: str) -> bool:
    table = observed.resource(azure.RouteTable, table_id) or azure.RouteTable()
    hops = (route.next_hop.lower() for route in table.routes if route.prefix == "0.0.0.0/0")
    return any(hop in ("virtualappliance", "virtualnetworkgateway") for hop in hops)
