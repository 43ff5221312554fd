"""Following a connection through Azure: to each endpoint, and from there to the target. No I/O."""

from collections.abc import Iterator

from capz_bastion.api.status import Endpoint
from capz_bastion.connect import sanitize
from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.targets import Target
from capz_bastion.doctor import hosts, idle, logins, machines, nsgs, routing
from capz_bastion.doctor.inputs import PathInput
from capz_bastion.doctor.keys import Keyring
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.model.azure import BastionHost, VirtualMachine
from capz_bastion.reasons import Reason


def endpoints_for(endpoints: ClusterAccess, target: Target | None) -> list[Endpoint]:
    """All endpoints, unless the target itself is one."""
    own = endpoints.endpoint_on(target) if target else None
    return [own] if own else endpoints.endpoints


def check_path(
    inputs: PathInput, endpoints: ClusterAccess, target: Target | None, keyring: Keyring
) -> Iterator[Check]:
    for via in endpoints_for(endpoints, target):
        if idle.is_asleep(inputs.bastion, via):
            checks = idle.check_endpoint(inputs, via, keyring)
        elif via.resource_id:
            checks = _to_azure_bastion(inputs, via)
        else:
            checks = _to_vm(inputs, via, endpoints.machine_of(via), keyring)
        yield from _until_read_fails(Hop.HOST, via.name, checks)
        if target and not endpoints.endpoint_on(target):
            checks = _to_node(inputs, via, target, keyring)
            yield from _until_read_fails(Hop.TARGET, target.name, checks)


def _until_read_fails(hop: Hop, name: str, checks: Iterator[Check]) -> Iterator[Check]:
    try:
        yield from checks
    except BastionError as error:
        yield hop.unknown(f"the rest of the path to {name} is unchecked: {error.findings[0].cause}")


def _to_vm(
    inputs: PathInput, endpoint: Endpoint, node: Target | None, keyring: Keyring
) -> Iterator[Check]:
    vm = inputs.vm(endpoint.machine)
    yield hosts.check_vm(inputs, Hop.HOST, endpoint.machine, vm, node=node)
    if "azureMachine" in inputs.spec and not inputs.spec.has_machine_ref:
        published = next(e for e in inputs.bastion.status.endpoints if e.name == endpoint.name)
        yield logins.check_jump_login(inputs, keyring, published)
    elif vm and (login := logins.check_node_login(inputs, keyring, node, vm)):
        yield login
    if host := inputs.locate_vm(endpoint.name, vm):
        public = endpoint.address not in host.nic.private_addresses
        yield hosts.check_address(inputs, endpoint, host)
        yield from nsgs.check_client(inputs, host, 22, public=public)
        yield routing.check_return(inputs, host, public=public)
    elif vm:
        yield Hop.NSG.unknown(f"the NIC or subnet of {endpoint.name} can't be found")


def _to_azure_bastion(inputs: PathInput, endpoint: Endpoint) -> Iterator[Check]:
    resource = inputs.observed.resource(BastionHost, endpoint.resource_id)
    yield hosts.check_azure_bastion(inputs, endpoint, resource)
    if resource:
        yield hosts.check_sku(inputs, resource)
    if host := inputs.locate_azure_bastion(resource):
        yield from nsgs.check_client(inputs, host, 443, public=True)


def _to_node(inputs: PathInput, via: Endpoint, target: Target, keyring: Keyring) -> Iterator[Check]:
    if ids.type_of(target.resource_id) == "virtualmachines":
        vm = inputs.observed.resource(VirtualMachine, target.resource_id)
        yield hosts.check_vm(inputs, Hop.TARGET, target.machine, vm, node=target)
        if vm and (login := logins.check_node_login(inputs, keyring, target, vm)):
            yield login
        node = inputs.locate_vm(target.name, vm)
    elif not target.address:
        fix = "wait for its VM; if that exists, give its IP address instead"
        cause = machines.with_cause(f"{target.name} has no address yet", target)
        yield Hop.TARGET.failed(Reason.NO_ADDRESS, cause, fix)
        return
    else:
        yield Hop.TARGET.unknown(f"the power state, NIC and keys of {target.name} are unchecked")
        if login := logins.check_node_login(inputs, keyring, target, None):
            yield login
        node = inputs.locate_address(target.address) if sanitize.is_ip(target.address) else None
    if asleep := idle.is_asleep(inputs.bastion, via):
        jump = idle.locate(inputs, via)
    elif via.resource_id:
        jump = inputs.locate_azure_bastion(inputs.observed.resource(BastionHost, via.resource_id))
    else:
        jump = inputs.locate_vm(via.name, inputs.vm(via.machine))
    if jump and node:
        yield from nsgs.check_target(inputs, jump, node)
        yield from routing.check_between(inputs, jump, node)
    elif asleep and node:
        yield Hop.TARGET_NSG.unknown(f"the way on from {via.name} can be told only while it runs")
    else:
        yield Hop.TARGET_NSG.unknown(f"the subnet of {via.name} or {target.name} can't be found")
