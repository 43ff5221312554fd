"""Whether a host is running, has its published address, and accepts native SSH clients."""

from capz_bastion.api.status import Endpoint
from capz_bastion.connect.targets import Target
from capz_bastion.doctor.commands import az
from capz_bastion.doctor.inputs import PathInput, VnetHost
from capz_bastion.doctor.machines import with_cause
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.model import ids
from capz_bastion.model.addresses import PUBLIC, AddressSet
from capz_bastion.model.azure import BastionHost, VirtualMachine
from capz_bastion.model.capi import AzureMachine
from capz_bastion.network.reachability import frontends
from capz_bastion.reasons import Reason


def check_vm(
    inputs: PathInput,
    hop: Hop,
    machine: str,
    vm: VirtualMachine | None,
    *,
    node: Target | None = None,
) -> Check:
    if vm is None and not machine:
        fix = "have the controller rebuild it"
        return hop.failed(Reason.NO_VM, "a replica has no VM", fix, inputs.reconcile_command)
    if vm is None:
        stale = inputs.observed.object(AzureMachine, machine) or inputs.bastion
        fix = "have CAPZ reconcile it; a jump VM is then replaced, and a node needs a new Machine"
        command = inputs.fixes.reconcile(stale, inputs.now)
        return hop.failed(
            Reason.NO_VM, with_cause(f"Azure has no VM {machine}", node), fix, command
        )
    if vm.power_state == "running":
        return hop.ok(f"VM {vm.name} is running")
    if not vm.power_state:
        return hop.unknown(f"Azure gives no power state for VM {vm.name}")
    start = az("vm start", vm.id, name=vm.name)
    return hop.failed(Reason.VM_STOPPED, f"VM {vm.name} is {vm.power_state}", "start it", start)


def check_family(inputs: PathInput, endpoint: Endpoint, *, public: bool) -> Check | None:
    """A failure if the client's kind of address can't reach the endpoint's."""
    hop, from_public = Hop.PUBLIC_IP, inputs.source and AddressSet.of([inputs.source]) <= PUBLIC
    if not public and from_public:
        which = f"the private address {endpoint.address}"
        cause = f"{endpoint.name} has only {which if endpoint.address else 'a private address'}"
        fix = "connect to the VPN, and give the address that you have there to --from"
        return hop.failed(Reason.PRIVATE_ONLY, cause, fix)
    if public and ":" in inputs.source:
        cause = f"{inputs.source} is an IPv6 address, and {endpoint.address} is not"
        return hop.failed(Reason.WRONG_FAMILY, cause, "give your IPv4 address to --from")
    if public and inputs.source and not from_public:
        cause = f"{inputs.source} is a private address, and {endpoint.address} is not"
        return hop.failed(Reason.WRONG_FAMILY, cause, "give your public address to --from, or auto")
    return None


def check_address(inputs: PathInput, endpoint: Endpoint, host: VnetHost) -> Check:
    hop, at, nic = Hop.PUBLIC_IP, f"{endpoint.address} port {endpoint.port}", host.nic
    public = endpoint.address not in nic.private_addresses
    if wrong := check_family(inputs, endpoint, public=public):
        return wrong
    if not public:
        return hop.ok(f"{endpoint.name} has the private address {endpoint.address}")
    found = frontends(nic, 22, inputs.observed.azure)
    for frontend in found:
        if (frontend.address, frontend.port) == (endpoint.address, endpoint.port):
            return hop.ok(f"{at} leads to {endpoint.name}, by {frontend.via}")
    fix, command = "have the controller restore it", inputs.reconcile_command
    if not found and "controlPlaneNode" in inputs.spec:
        # The NAT rule is CAPZ's, so our controller wouldn't restore it.
        fix = "bind its NAT rule to it again"
        names = {"nic_name": nic.name, "ip_config_name": nic.ip_configurations[0].name}
        names |= {"lb_name": inputs.cluster.api_server_lb, "inbound_nat_rule": endpoint.machine}
        command = az("network nic ip-config inbound-nat-rule add", nic.id, **names)
    return hop.failed(Reason.ADDRESS_DETACHED, f"{at} doesn't lead to {nic.name}", fix, command)


def check_azure_bastion(inputs: PathInput, endpoint: Endpoint, host: BastionHost | None) -> Check:
    about = f"Azure Bastion host {endpoint.name}"
    if host and host.succeeded:
        return Hop.HOST.ok(f"{about} is provisioned")
    cause = f"{about} is in state {host.provisioning_state}" if host else f"{about} doesn't exist"
    fix = "have the controller reconcile it; Azure takes about 10 minutes to build a host"
    return Hop.HOST.failed(Reason.HOST_NOT_READY, cause, fix, inputs.reconcile_command)


def check_sku(inputs: PathInput, host: BastionHost) -> Check:
    about, can_tunnel = f"Azure Bastion host {host.name}", host.sku in ("Standard", "Premium")
    if can_tunnel and host.tunneling:
        return Hop.SKU.ok(f"{about} is {host.sku}, with tunneling")
    wanted = {"sku": host.sku if can_tunnel else "Standard", "enableTunneling": True}
    if wanted["sku"] == "Premium":
        del wanted["sku"]  # A spec can't name it, and the host keeps it.
    is_ours = ids.same(host.owner_tag, str(inputs.objects.owner))
    if not is_ours:
        # Editing the spec wouldn't help: neither CAPZ nor we update a host that we didn't build.
        sku = host.sku if can_tunnel else "Standard"
        flags = {"name": host.name, "location": host.location, "sku": f"name={sku}"}
        command = az("network bastion update", host.id, **flags, enable_tunneling="true")
    elif wanted.items() <= inputs.spec.azure_bastion.items():
        command = inputs.reconcile_command
    else:
        command = inputs.fixes.edit_spec(inputs.objects, inputs.bastion, {"azureBastion": wanted})
    why = "has tunneling off" if can_tunnel else f"is {host.sku}"
    turn_on = "turn it on" if is_ours else "turn it on at that host, or ask its owner to"
    fix = turn_on if can_tunnel else "move to Standard, which costs more and can't be undone"
    cause = f"{about} {why}, so it works only from the portal"
    return Hop.SKU.failed(Reason.PORTAL_ONLY, cause, fix, command)
