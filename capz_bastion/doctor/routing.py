"""Whether a user-defined route diverts or drops packets, in either direction."""

from collections.abc import Iterator

from capz_bastion.doctor.commands import az
from capz_bastion.doctor.inputs import PathInput, VnetHost
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY, AddressSet, is_range
from capz_bastion.model.azure import Route, RouteTable
from capz_bastion.model.names import digest
from capz_bastion.reasons import Reason


def check_return(inputs: PathInput, host: VnetHost, *, public: bool) -> Check:
    """Whether the bastion's replies get back to the client."""
    hop, client = Hop.ROUTE, inputs.source or "the internet"
    to = AddressSet.of([inputs.source]) if inputs.source else FAMILY[4]
    route = _effective_route(inputs, host, to) if public or inputs.source else None
    if route is None:
        return hop.ok(f"no route of {host.subnet.name} diverts replies to {client}")
    effect = f"{_describe(route)} sends replies to {client} to next hop {route.next_hop}"
    if route.next_hop.lower() == "internet" or not (public or route.next_hop.lower() == "none"):
        return hop.ok(effect)
    if not public:
        return _delete(hop, Reason.ROUTE_DROPS, effect, route)
    cause = f"{effect}, so they never leave by the public address"
    if not inputs.source:
        return hop.warning(Reason.RETURN_PATH_BROKEN, f"{cause}; give --from to check your address")
    if _range(route) == to:
        return _delete(hop, Reason.RETURN_PATH_BROKEN, cause, route)
    flags = {"address_prefix": to.cidrs()[0], "next_hop_type": "Internet"}
    command = _az_route("create", route, name=f"bastion-client-{digest(client, 6)}", **flags)
    fix = "route just your address straight to the internet; the route stays until you delete it"
    return hop.failed(Reason.RETURN_PATH_BROKEN, cause, fix, command)


def check_between(inputs: PathInput, bastion: VnetHost, target: VnetHost) -> Iterator[Check]:
    hop = Hop.TARGET_ROUTE
    for sender, receiver in ((bastion, target), (target, bastion)):
        route = _effective_route(inputs, sender, receiver.addresses)
        packets = f"packets from {sender.name} to {receiver.name}"
        if route is None or route.next_hop.lower() == "vnetlocal":
            yield hop.ok(f"no route diverts {packets}")
        elif route.next_hop.lower() == "none":
            yield _delete(hop, Reason.ROUTE_DROPS, f"{_describe(route)} drops {packets}", route)
        else:
            yield hop.unknown(f"{_describe(route)} sends {packets} to a {route.next_hop}")


def _effective_route(inputs: PathInput, host: VnetHost, to: AddressSet) -> Route | None:
    """The most specific route that matches, or None if one of Azure's system routes wins."""
    table = inputs.observed.resource(RouteTable, host.subnet.route_table_id) or RouteTable()
    peered = (prefix for peering in host.vnet.peerings for prefix in peering.remote_prefixes)
    system = [AddressSet.of([prefix]) for prefix in (*host.vnet.prefixes, *peered)]
    covering = (route for route in table.routes if to <= _range(route))
    matching = [r for r in covering if all(_range(r) <= local for local in system if to <= local)]
    return min(matching, key=lambda route: _range(route).size, default=None)


def _range(route: Route) -> AddressSet:
    # A route for a service tag covers only Azure's own services, so it matches none of our hosts.
    return AddressSet.of([route.prefix] if is_range(route.prefix) else [])


def _describe(route: Route) -> str:
    return f"route {route.name} of {ids.last(ids.top(route.id))}"


def _delete(hop: Hop, reason: Reason, cause: str, route: Route) -> Check:
    return hop.failed(reason, cause, "delete that route", _az_route("delete", route))


def _az_route(verb: str, route: Route, **flags: str) -> str:
    flags = {"route_table_name": ids.last(ids.top(route.id)), "name": route.name, **flags}
    return az(f"network route-table route {verb}", route.id, **flags)
