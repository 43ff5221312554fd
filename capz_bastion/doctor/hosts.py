"""The hops of a host itself: whether it runs, has its address, and takes a native client."""

from capz_bastion.api.raw import Json, dig
from capz_bastion.api.status import Endpoint
from capz_bastion.doctor.commands import az
from capz_bastion.doctor.inputs import Place, Survey
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.model import ids
from capz_bastion.model.addresses import PUBLIC, AddressSet
from capz_bastion.model.azure import NetworkInterface
from capz_bastion.model.capi import AzureMachine
from capz_bastion.model.untyped import is_settled, owner_of, power_of, private_addresses, state_of
from capz_bastion.network.reachability import frontends
from capz_bastion.reasons import Reason


def check_vm(survey: Survey, hop: Hop, machine: str, vm: Json | None) -> Check:
    if vm is None and not machine:
        return hop.failed(Reason.NO_VM, "a replica has no VM", "have it rebuilt", survey.nudge)
    if vm is None:
        found = survey.world.object(AzureMachine, machine)
        commands = [survey.tools.nudge(found, survey.now)] if found else [survey.nudge]
        fix = "have CAPZ notice; a failed jump VM is then replaced, and a node needs a new Machine"
        return hop.failed(Reason.NO_VM, f"Azure has no VM {machine}", fix, *commands)
    match power_of(vm):
        case "running":
            return hop.ok(f"VM {vm['name']} is running")
        case "":
            return hop.unknown(f"Azure gives no power state for VM {vm['name']}")
        case power:
            start = az("vm start", vm["id"], name=vm["name"])
            return hop.failed(Reason.VM_STOPPED, f"VM {vm['name']} is {power}", "start it", start)


def is_private(endpoint: Endpoint, place: Place) -> bool:
    return endpoint.address in private_addresses(place.nic)


def check_address(survey: Survey, endpoint: Endpoint, place: Place) -> Check:
    hop, at = Hop.PUBLIC_IP, f"{endpoint.address} port {endpoint.port}"
    if is_private(endpoint, place):
        if survey.source and AddressSet.of([survey.source]) <= PUBLIC:
            cause = f"{endpoint.name} has only the private address {endpoint.address}"
            fix = "connect to the VPN, and give the address that you have there to --from"
            return hop.failed(Reason.PRIVATE_ONLY, cause, fix)
        return hop.ok(f"{endpoint.name} has the private address {endpoint.address}")
    if ":" in survey.source:
        cause = f"{survey.source} is an IPv6 address, and {endpoint.address} is not"
        return hop.failed(Reason.WRONG_FAMILY, cause, "give your IPv4 address to --from")
    if survey.source and not AddressSet.of([survey.source]) <= PUBLIC:
        cause = f"{survey.source} is a private address, and {endpoint.address} is not"
        return hop.failed(Reason.WRONG_FAMILY, cause, "give your public address to --from, or auto")
    ways = frontends(NetworkInterface(place.nic), 22, survey.world.azure)
    for way in ways:
        if (way.address, way.port) == (endpoint.address, endpoint.port):
            return hop.ok(f"{at} leads to {endpoint.name}, by {way.via}")
    cause = f"{at} doesn't lead to {place.nic['name']}"
    if not ways and "controlPlaneNode" in survey.bastion["spec"]:
        fix = "bind its NAT rule to it again"
        balancer = survey.cluster.api_server_lb
        config = dig(place.nic, "properties", "ipConfigurations")[0]["name"]
        names = {"nic_name": place.nic["name"], "ip_config_name": config, "lb_name": balancer}
        command = "network nic ip-config inbound-nat-rule add"
        bind = az(command, place.nic["id"], **names, inbound_nat_rule=endpoint.machine)
        return hop.failed(Reason.ADDRESS_DETACHED, cause, fix, bind)
    return hop.failed(
        Reason.ADDRESS_DETACHED, cause, "have the controller restore it", survey.nudge
    )


def check_azure_bastion(survey: Survey, endpoint: Endpoint, host: Json | None) -> Check:
    about = f"Azure Bastion host {endpoint.name}"
    if is_settled(host):
        return Hop.HOST.ok(f"{about} is provisioned")
    cause = f"{about} is in state {state_of(host)}" if host else f"{about} doesn't exist"
    fix = "have the controller look again; Azure takes about 10 minutes to build a host"
    return Hop.HOST.failed(Reason.HOST_NOT_READY, cause, fix, survey.nudge)


def check_sku(survey: Survey, host: Json) -> Check:
    sku, about = dig(host, "sku", "name"), f"Azure Bastion host {host['name']}"
    capable = sku in ("Standard", "Premium")
    if capable and dig(host, "properties", "enableTunneling"):
        return Hop.SKU.ok(f"{about} is {sku}, with tunneling")
    wanted = {"sku": sku if capable else "Standard", "enableTunneling": True}
    if not ids.same(owner_of(host), str(survey.scene.owner)):
        # CAPZ never changes a host that it has built, and a hub's isn't ours to describe.
        flags = {"name": host["name"], "location": host["location"], "sku": f"name={wanted['sku']}"}
        command = az("network bastion update", host["id"], **flags, enable_tunneling="true")
    elif wanted.items() <= (survey.bastion["spec"].get("azureBastion") or {}).items():
        command = survey.nudge
    else:
        command = survey.tools.edit_spec(survey.scene, survey.bastion, {"azureBastion": wanted})
    why = "has tunneling off" if capable else f"is {sku}"
    fix = "turn it on" if capable else "move to Standard, which costs more and can't be undone"
    cause = f"{about} {why}, so it works only from the portal"
    return Hop.SKU.failed(Reason.PORTAL_ONLY, cause, fix, command)
