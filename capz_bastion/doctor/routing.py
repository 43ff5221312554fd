"""The route hops: whether answers find their way back, and packets their way to the target."""

from collections.abc import Iterator

from capz_bastion.api.raw import Json, dig
from capz_bastion.doctor.commands import az
from capz_bastion.doctor.inputs import Place, Survey
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY, AddressSet
from capz_bastion.model.names import digest
from capz_bastion.model.untyped import children, link
from capz_bastion.reasons import Reason


def check_return(survey: Survey, place: Place, *, public: bool) -> Check:
    hop, client = Hop.ROUTE, survey.source or "the internet"
    to = AddressSet.of([survey.source]) if survey.source else FAMILY[4]
    route = _route(survey, place, to) if public or survey.source else None
    if route is None:
        return hop.ok(f"no route of {place.subnet['name']} diverts answers to {client}")
    said = f"{_describe(route)} sends answers to {client} to next hop {_next_hop(route)}"
    if _next_hop(route).lower() == "internet" or not (public or _drops(route)):
        return hop.ok(said)
    if not public:
        return hop.failed(Reason.ROUTE_DROPS, said, "delete that route", _change("delete", route))
    cause = f"{said}, so they never leave by the public address"
    if not survey.source:
        return hop.warning(Reason.RETURN_PATH_BROKEN, f"{cause}; give --from to check your address")
    if _range(route) == to:
        command = _change("delete", route)
        return hop.failed(Reason.RETURN_PATH_BROKEN, cause, "delete that route", command)
    flags = {"address_prefix": to.cidrs()[0], "next_hop_type": "Internet"}
    command = _change("create", route, name=f"bastion-client-{digest(client, 6)}", **flags)
    fix = "route just your address straight to the internet; the route stays until you delete it"
    return hop.failed(Reason.RETURN_PATH_BROKEN, cause, fix, command)


def check_between(survey: Survey, door: Place, target: Place) -> Iterator[Check]:
    hop = Hop.TARGET_ROUTE
    for here, there in ((door, target), (target, door)):
        route, way = _route(survey, here, there.addresses), f"from {here.name} to {there.name}"
        if route is None or _next_hop(route).lower() == "vnetlocal":
            yield hop.ok(f"no route diverts packets {way}")
        elif _drops(route):
            cause = f"{_describe(route)} drops packets {way}"
            yield hop.failed(
                Reason.ROUTE_DROPS, cause, "delete that route", _change("delete", route)
            )
        else:
            yield hop.unknown(f"{_describe(route)} sends packets {way} to a {_next_hop(route)}")


def _route(survey: Survey, place: Place, to: AddressSet) -> Json | None:
    """The user's route that wins. Azure's own for the vnet beats any that is less specific."""
    table = survey.world.azure(link(place.subnet, "routeTable"))
    spaces = [dig(place.vnet, "properties", "addressSpace")]
    peerings = children(place.vnet, "virtualNetworkPeerings")
    spaces += [dig(peering, "properties", "remoteAddressSpace") for peering in peerings]
    local = [AddressSet.of([c]) for space in spaces for c in dig(space, "addressPrefixes") or []]
    matching = [
        route
        for route in children(table, "routes")
        if to <= _range(route) and all(_range(route) <= own for own in local if to <= own)
    ]
    return min(matching, key=lambda route: _range(route).size, default=None)


def _range(route: Json) -> AddressSet:
    try:
        return AddressSet.of([dig(route, "properties", "addressPrefix") or ""])
    except ValueError:
        return AddressSet()  # A service tag, which names Azure's own services.


def _next_hop(route: Json) -> str:
    return str(dig(route, "properties", "nextHopType"))


def _drops(route: Json) -> bool:
    return _next_hop(route).lower() == "none"


def _describe(route: Json) -> str:
    return f"route {route['name']} of {ids.last(ids.top(route['id']))}"


def _change(verb: str, route: Json, **flags: str) -> str:
    flags = {"route_table_name": ids.last(ids.top(route["id"])), "name": route["name"], **flags}
    return az(f"network route-table route {verb}", route["id"], **flags)
