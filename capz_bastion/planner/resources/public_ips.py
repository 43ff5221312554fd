"""Public IPs, and putting them on NICs that CAPZ created."""

from copy import deepcopy
from dataclasses import replace

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import Component
from capz_bastion.api.spec import PublicIPSpec
from capz_bastion.errors import SpecError
from capz_bastion.model import ids
from capz_bastion.model.azure import children, holder_of, primary_config, tag
from capz_bastion.model.names import numbered
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.plan import Step
from capz_bastion.reasons import Reason


def dns_label(spec: PublicIPSpec) -> str:
    return (spec.dns_name or "").partition(".")[0].lower()


def hold_public_ip(
    build: BastionBuilder,
    spec: PublicIPSpec,
    default_name: str,
    part: Component,
    *,
    index: int = 0,
    holder: str = "",
) -> str:
    """Create or borrow an IP, and return its ID. Only our hosts and `holder` may have it."""
    # CAPZ looks for a VM's IP in the cluster's resource group, and fails if it is elsewhere.
    name, field = numbered(spec.name or default_name, index), f"{build.at}.publicIP.name"
    ip_id = build.cluster.group.network("publicIPAddresses", name)
    live = build.world.azure(ip_id)
    owned = build.may_own(ip_id, named=spec.name is not None, field=field)
    if live:
        _check_usable(build, live, part, holder, field)
    if owned:
        label = numbered(dns_label(spec), index, 63) if spec.dns_name else None
        changes: Json = {}
        if label != dig(live, "properties", "dnsSettings", "domainNameLabel"):
            changes["dnsSettings"] = label and {"domainNameLabel": label, "fqdn": None}
        initial = {
            "sku": {"name": "Standard"},
            "properties": {"publicIPAllocationMethod": "Static", "publicIPAddressVersion": "IPv4"},
            # In every zone, so that it can follow its VM: an IP's zones never change.
            **({"zones": list(build.cluster.zones)} if build.cluster.zones else {}),
        }
        why = "an address that outlives its host"
        build.own("PublicIP", ip_id, part, why, initial=initial, changes={"properties": changes})
    return ip_id


def _check_usable(
    build: BastionBuilder, live: Json, part: Component, holder: str, field: str
) -> None:
    name, held_by = live["name"], holder_of(live)
    is_expected = ids.same(held_by, holder) or (part == "jump" and _is_jump_nic(build, held_by))
    # Our own IP may be on its way from one of the user's machines to another.
    moving = part != "host" and (
        build.recorded(held_by, "attachment") or _is_jump_nic(build, held_by)
    )
    if held_by and not is_expected and not moving:
        cause = f"{name} is attached to {ids.last(held_by)}"
        raise SpecError(Reason.PUBLIC_IP_IN_USE, cause, "detach it, or name another", field)
    location = live.get("location", "").replace(" ", "")
    if (
        dig(live, "sku", "name") not in ("Standard", "StandardV2")
        or dig(live, "properties", "publicIPAddressVersion") == "IPv6"
        or not ids.same(location, build.cluster.location)
    ):
        cause = f"{name} is not a Standard IPv4 address in {build.cluster.location}"
        raise SpecError(Reason.UNSUITABLE_PUBLIC_IP, cause, "name another", field)


def _is_jump_nic(build: BastionBuilder, resource_id: str) -> bool:
    return ids.type_of(resource_id) == "networkinterfaces" and build.is_our_host(resource_id)


def address_of(public_ip: Json | None) -> str:
    return dig(public_ip, "properties", "ipAddress") or ""


def with_public_ip(nic: Json, ip_id: str, *, drop_pools: bool = False) -> Json:
    """The NIC's body with the IP on its primary configuration; an empty ID takes it off."""
    body = deepcopy(nic)
    body.pop("etag", None)
    properties = (primary_config(body) or {}).setdefault("properties", {})
    properties.pop("publicIPAddress", None)
    if ip_id:
        properties["publicIPAddress"] = {"id": ip_id}
    if drop_pools:
        # Azure refuses a public IP on a NIC in a pool that has an outbound rule.
        for config in children(body, "ipConfigurations"):
            config["properties"].pop("loadBalancerBackendAddressPools", None)
    return body


def released(nic: Json, keep: str = "") -> Json:
    """The NIC's body without our mark, and with no public IP other than `keep`."""
    body = with_public_ip(nic, keep)
    tags = (body.get("tags") or {}).items()
    return body | {"tags": {k: v for k, v in tags if not ids.same(k, marks.ATTACHED_TAG)}}


def attach(build: BastionBuilder, step: Step, ip_id: str, *, runs: bool) -> None:
    """Add a step that puts an IP on a NIC, once whoever has the IP has let go of it.

    We take it off a host of ours only for a VM that `runs`, so that the old way in lasts until
    the new one works. A jump VM's successor just waits: the old NIC is being deleted.
    """
    holder = holder_of(build.world.azure(ip_id))
    if holder and not ids.same(holder, step.id):
        nic = build.world.azure(holder)
        ours = tag(nic, marks.ATTACHED_TAG) == str(build.owner) or (
            step.part == "machine" and _is_jump_nic(build, holder)
        )
        if nic and ours and runs and not build.hold_off(holder, nic):
            why, guard = f"{step.name} takes over its IP", nic.get("etag", "")
            build.add(replace(step, id=holder, why=why, body=released(nic), guard=guard))
            step = replace(step, needs=step.needs | {holder.lower()})
        else:
            step = replace(step, waits=f"{ids.last(holder)} to release the IP")
    build.add(step)
