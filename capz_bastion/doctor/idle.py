"""What can be checked of an on-demand bastion's endpoint while it has no host that is ready."""

from collections.abc import Iterator
from datetime import datetime

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import LONGEST_WAKE
from capz_bastion.api.status import ConditionType, Endpoint
from capz_bastion.doctor import hosts, logins, nsgs, routing
from capz_bastion.doctor.inputs import PathInput, VnetHost
from capz_bastion.doctor.keys import Keyring
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.model.azure import BastionHost
from capz_bastion.planner.strategies.azure_bastion import SUBNET
from capz_bastion.reasons import Reason


def is_waking(bastion: Bastion) -> bool:
    return bastion.status.reason(ConditionType.HOSTS_READY) == Reason.WAKING


def is_asleep(bastion: Bastion, endpoint: Endpoint) -> bool:
    """Whether the endpoint is meant to have no host now, or not yet."""
    return bastion.is_idle or (is_waking(bastion) and not endpoint.ready)


def check_endpoint(inputs: PathInput, endpoint: Endpoint, keyring: Keyring) -> Iterator[Check]:
    yield _check_host(inputs.bastion, endpoint, inputs.now)
    if endpoint.resource_id:
        yield hosts.check_sku(inputs, _planned_host(inputs, endpoint))
        yield from _check_client(inputs, endpoint, 443, public=True)
        return
    public = not inputs.spec.is_private
    yield logins.check_jump_login(inputs, keyring, endpoint)
    kept = f"keeps the address {endpoint.address}" if public else "gets a private address to wake"
    wrong = hosts.check_family(inputs, endpoint, public=public)
    yield wrong or Hop.PUBLIC_IP.ok(f"{endpoint.name} {kept}")
    yield from _check_client(inputs, endpoint, 22, public=public)
    if subnet := _subnet_of(inputs, endpoint):
        yield routing.check_return(inputs, subnet, public=public)


def locate(inputs: PathInput, endpoint: Endpoint) -> VnetHost | None:
    """Where the host will be. None in a borrowed subnet, whose rules name a VM's own address."""
    subnet = _subnet_of(inputs, endpoint)
    if subnet is None or endpoint.resource_id:
        return subnet
    entries = inputs.bastion.readable_inventory.entries
    owned = {entry.id.lower() for entry in entries if entry.ownership == "owned"}
    return subnet if subnet.subnet.id.lower() in owned else None


def _subnet_of(inputs: PathInput, endpoint: Endpoint) -> VnetHost | None:
    jump = inputs.spec.subnet_name or f"{inputs.objects.owner.jump_vm_prefix}-subnet"
    return inputs.locate_subnet(endpoint.name, SUBNET if endpoint.resource_id else jump)


def _check_host(bastion: Bastion, endpoint: Endpoint, now: datetime) -> Check:
    ready = bastion.status.condition(ConditionType.HOSTS_READY)
    if bastion.is_idle or ready is None:
        slow = ", which takes Azure about 10 minutes" if endpoint.resource_id else ""
        return Hop.HOST.ok(f"{endpoint.name} is idle; a grant wakes it{slow}")
    since = ready.last_transition_time
    if since and now > datetime.fromisoformat(since) + LONGEST_WAKE:
        cause = f"{endpoint.name} has been waking since {since}: {ready.message}"
        return Hop.HOST.failed(Reason.HOST_NOT_READY, cause, "see what it waits for, in Azure")
    return Hop.HOST.warning(Reason.WAKING, f"{endpoint.name} is still waking", "wait for it")


def _planned_host(inputs: PathInput, endpoint: Endpoint) -> BastionHost:
    """The status tells what the host will be built with. Only a host of ours ever sleeps."""
    return BastionHost(
        id=endpoint.resource_id,
        name=endpoint.name,
        sku={"name": endpoint.sku},
        tags={marks.OWNER_TAG: str(inputs.objects.owner)},
        properties={"enableTunneling": endpoint.tunneling},
    )


def _check_client(
    inputs: PathInput, endpoint: Endpoint, port: int, *, public: bool
) -> Iterator[Check]:
    host = locate(inputs, endpoint)
    if host is None or not host.nsg_ids:
        yield Hop.NSG.unknown(f"who may reach {endpoint.name} can be told only while it runs")
        return
    for check in nsgs.check_client(inputs, host, port, public=public):
        if check.reason == Reason.RULE_MISSING and is_waking(inputs.bastion):
            yield Hop.NSG.warning(Reason.OPENING, f"no rule admits {inputs.source} yet", "wait")
        else:
            yield check
