"""The hops that lie in Azure, from the client to each endpoint and on to the target. Pure."""

from collections.abc import Iterator

from capz_bastion.api.raw import dig
from capz_bastion.api.status import Endpoint
from capz_bastion.connect import sanitize
from capz_bastion.connect.endpoints import ClusterEndpoints
from capz_bastion.connect.targets import Target
from capz_bastion.doctor import hosts, keys, nsgs, routing
from capz_bastion.doctor.inputs import Place, Survey
from capz_bastion.doctor.keys import Keyring
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.reasons import Reason


def doors_to(entrance: ClusterEndpoints, target: Target | None) -> list[Endpoint]:
    own = entrance.endpoint_on(target) if target else None
    return [own] if own else entrance.endpoints


def check_path(
    survey: Survey, entrance: ClusterEndpoints, target: Target | None, ring: Keyring
) -> Iterator[Check]:
    for door in doors_to(entrance, target):
        at = _at_azure_bastion(survey, door) if door.resource_id else _at_vm(survey, door, ring)
        yield from _as_far_as_readable(Hop.HOST, door.name, at)
        if target and not entrance.endpoint_on(target):
            beyond = _beyond(survey, door, target, ring)
            yield from _as_far_as_readable(Hop.TARGET, target.name, beyond)


def _as_far_as_readable(hop: Hop, name: str, checks: Iterator[Check]) -> Iterator[Check]:
    try:
        yield from checks
    except BastionError as error:
        yield hop.unknown(f"the rest of the way to {name} is unchecked: {error.findings[0].cause}")


def _at_vm(survey: Survey, door: Endpoint, ring: Keyring) -> Iterator[Check]:
    vm = survey.vm(door.machine)
    yield hosts.check_vm(survey, Hop.HOST, door.machine, vm)
    member = survey.bastion["spec"].get("azureMachine")
    if member is not None and not member.get("machineRef"):
        published = dig(survey.bastion, "status", "endpoints")
        trusted = next(e.get("keyFingerprints") for e in published if e["name"] == door.name)
        yield keys.check_jump_key(survey, ring, door.name, trusted or [])
    elif vm:
        yield keys.check_vm_key(ring, vm)
    if place := survey.place_of_vm(door.name, vm):
        public = not hosts.is_private(door, place)
        yield hosts.check_address(survey, door, place)
        yield from nsgs.check_arrival(survey, place, 22, public=public)
        yield routing.check_return(survey, place, public=public)
    elif vm:
        yield Hop.NSG.unknown(f"the NIC or subnet of {door.name} can't be found")


def _at_azure_bastion(survey: Survey, door: Endpoint) -> Iterator[Check]:
    host = survey.world.azure(door.resource_id)
    yield hosts.check_azure_bastion(survey, door, host)
    if host:
        yield hosts.check_sku(survey, host)
    if place := survey.place_of_host(host):
        yield from nsgs.check_arrival(survey, place, 443, public=True)


def _beyond(survey: Survey, door: Endpoint, target: Target, ring: Keyring) -> Iterator[Check]:
    there: Place | None = None
    if ids.type_of(target.resource_id) == "virtualmachines":
        vm = survey.world.azure(target.resource_id)
        yield hosts.check_vm(survey, Hop.TARGET, target.machine, vm)
        if vm:
            yield keys.check_vm_key(ring, vm)
        there = survey.place_of_vm(target.name, vm)
    elif not target.address:
        fix = "wait for its VM; if that exists, give its IP address instead"
        yield Hop.TARGET.failed(Reason.NO_ADDRESS, f"{target.name} has no address yet", fix)
        return
    else:
        yield Hop.TARGET.unknown(f"the power state, NIC and keys of {target.name} are unchecked")
        there = survey.place_of_address(target.address) if sanitize.is_ip(target.address) else None
    if door.resource_id:
        here = survey.place_of_host(survey.world.azure(door.resource_id))
    else:
        here = survey.place_of_vm(door.name, survey.vm(door.machine))
    if here and there:
        yield from nsgs.check_onward(survey, here, there)
        yield from routing.check_between(survey, here, there)
    else:
        yield Hop.TARGET_NSG.unknown(f"no subnets are known between {door.name} and {target.name}")
