"""Public IPs, and attaching them to NICs that CAPZ created."""

from copy import deepcopy
from dataclasses import replace

from capz_bastion.api import marks
from capz_bastion.api.inventory import Component
from capz_bastion.api.raw import Json
from capz_bastion.api.spec import PublicIPSpec
from capz_bastion.errors import SpecError
from capz_bastion.model import ids
from capz_bastion.model.azure import NetworkInterface, PublicIP
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.names import numbered
from capz_bastion.planner.builder import BastionBuilder, PlanBuilder
from capz_bastion.planner.plan import Step
from capz_bastion.reasons import Reason


def dns_label(spec: PublicIPSpec) -> str:
    return (spec.dns_name or "").partition(".")[0].lower()


def ensure_public_ip(
    builder: BastionBuilder,
    spec: PublicIPSpec,
    default_name: str,
    component: Component,
    *,
    index: int = 0,
    host_id: str = "",
    movable: bool = True,
) -> str:
    """Create or borrow a public IP, and return its ID.

    It may be attached to `host_id` already. If it is `movable` it may also be on a NIC to which we
    attached it earlier, and from which `attach` will take it.
    """
    name, field = numbered(spec.name or default_name, index), f"{builder.path}.publicIP.name"
    # CAPZ looks for a VM's IP in the cluster's resource group, and fails if it is elsewhere.
    ip_id = builder.cluster.group.network("publicIPAddresses", name)
    live = builder.observed.resource(PublicIP, ip_id) or PublicIP()
    owned = builder.may_own(ip_id, named=spec.name is not None, field=field)
    elsewhere = (user := live.attached_to) and not ids.same(user, host_id)
    if elsewhere and not (movable and _attached_by_us(builder, user)):
        cause = f"{live.name} is attached to {ids.last(user)}"
        raise SpecError(Reason.PUBLIC_IP_IN_USE, cause, "detach it, or name another", field)
    # As with CAPZ's own, only the address of an Azure Bastion host stays in the region.
    edge_zone = "" if component == Component.OWN_HOST else builder.cluster.edge_zone
    if live:
        _check_suitable(live, builder.cluster.location, field)
        if edge_zone and not user and not ids.same(live.edge_zone, edge_zone):
            cause = f"{live.name} is not in the cluster's edge zone {edge_zone}, and can't move"
            fix = "delete it in Azure, and we create one there" if owned else "name another"
            builder.warn(Reason.UNSUITABLE_PUBLIC_IP, cause, fix, field)
    if owned:
        label = numbered(dns_label(spec), index, 63) if spec.dns_name else ""
        dns = {"dnsSettings": {"domainNameLabel": label, "fqdn": None} if label else None}
        initial = {
            "sku": {"name": "Standard"},
            "properties": {"publicIPAllocationMethod": "Static", "publicIPAddressVersion": "IPv4"},
            **_placement(builder.cluster, edge_zone),
        }
        changes = {"properties": dns if label != live.dns_label else {}}
        why = "Keeps the bastion's address when a host is replaced"
        builder.ensure_resource("PublicIP", ip_id, component, why, initial=initial, changes=changes)
    return ip_id


def _placement(cluster: AzureClusterInfo, edge_zone: str) -> Json:
    """Only for a new IP: Azure never moves one."""
    if edge_zone:
        return {"extendedLocation": {"name": edge_zone, "type": "EdgeZone"}}
    # It is in all zones, so that it can follow its VM to any.
    return {"zones": list(cluster.zones)} if cluster.zones else {}


def _check_suitable(live: PublicIP, location: str, field: str) -> None:
    if live.sku == "StandardV2":
        cause = f"{live.name} is a StandardV2 address, which works only on a NAT gateway"
        raise SpecError(Reason.UNSUITABLE_PUBLIC_IP, cause, "name a Standard one", field)
    if (
        live.sku != "Standard"
        or live.ip_version == "IPv6"
        or not ids.same(live.location.replace(" ", ""), location)
    ):
        cause = f"{live.name} is not a Standard IPv4 address in {location}"
        raise SpecError(Reason.UNSUITABLE_PUBLIC_IP, cause, "name another", field)


def _attached_by_us(builder: PlanBuilder, user: str) -> bool:
    """Whether an IP's user is a jump VM's NIC, or one that the inventory and our tag both name."""
    if ids.type_of(user) != "networkinterfaces":
        return False
    if builder.stored_entry(user, "attachment"):
        nic = builder.observed.resource(NetworkInterface, user)
        if nic is None or nic.tag(marks.ATTACHED_TAG) == str(builder.owner):
            return True
    return builder.is_our_host(user)


def with_public_ip(nic: NetworkInterface, ip_id: str, *, drop_pools: bool = False) -> Json:
    """The NIC's body with the IP on its primary configuration. An empty ID detaches the IP."""
    body = NetworkInterface(deepcopy({key: value for key, value in nic.items() if key != "etag"}))
    # The views of the configurations share their `properties` with `body`.
    primary = body.primary_configuration.get("properties", {})
    primary.pop("publicIPAddress", None)
    if ip_id:
        primary["publicIPAddress"] = {"id": ip_id}
    if drop_pools:
        # Azure refuses a public IP on a NIC in a pool that has an outbound rule.
        for config in body.ip_configurations:
            config["properties"].pop("loadBalancerBackendAddressPools", None)
    return dict(body)


def without_our_ip(nic: NetworkInterface, keep: str = "") -> Json:
    """The NIC's body without our tag, and with no public IP other than `keep`."""
    tags = {key: value for key, value in nic.tags.items() if not ids.same(key, marks.ATTACHED_TAG)}
    return with_public_ip(nic, keep) | {"tags": tags}


def attach(
    builder: PlanBuilder, step: Step, ip_id: str, *, vm_runs: bool, from_jump_vm: bool = False
) -> None:
    """Add `step`, which attaches an IP to a NIC. If another NIC has the IP, it must let go first.

    We detach it from a user's NIC that has our tag, and with `from_jump_vm` from a jump VM's. We do
    so only once the new `vm_runs`, so that the old host stays reachable until then.
    """
    user = (builder.observed.resource(PublicIP, ip_id) or PublicIP()).attached_to
    if user and not ids.same(user, step.id):
        nic = builder.observed.resource(NetworkInterface, user) or NetworkInterface()
        tagged = nic.tag(marks.ATTACHED_TAG) == str(builder.owner)
        may_detach = tagged or (from_jump_vm and builder.is_nic_of_our_machine(user))
        if nic and may_detach and vm_runs and not builder.wait_if_busy(user, nic):
            why, body = f"{step.name} takes over its public IP", without_our_ip(nic)
            builder.add(replace(step, id=user, why=why, body=body, precondition=nic.etag))
            step = replace(step, depends_on=step.depends_on | {user.lower()})
        else:
            step = replace(step, blocked_by=f"{ids.last(user)} to release the IP")
    builder.add(step)
