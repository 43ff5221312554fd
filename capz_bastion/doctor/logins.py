"""Whether a host lets the user in: by a grant's certificate, or else by one of their `keys`."""

from capz_bastion.api.status import Endpoint
from capz_bastion.connect.targets import Target
from capz_bastion.doctor import keys
from capz_bastion.doctor.grants import GET_THE_ROLE
from capz_bastion.doctor.inputs import PathInput
from capz_bastion.doctor.keys import Keyring
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.model.authorized_keys import fingerprints_in
from capz_bastion.model.azure import VirtualMachine
from capz_bastion.model.node_groups import CaTrust
from capz_bastion.reasons import Reason


def check_jump_login(inputs: PathInput, keyring: Keyring, endpoint: Endpoint) -> Check:
    name, static = endpoint.name, endpoint.key_fingerprints
    signing = next(fingerprints_in([inputs.bastion.status.user_ca]), "")
    if inputs.by_certificate and signing in endpoint.user_cas:
        also = f", and these static keys: {', '.join(static)}" if static else ""
        return Hop.KEY.ok(f"{name} trusts the CA that signs your grant's certificate{also}")
    is_ours = static or endpoint.user_cas
    if not (inputs.access.certificates and is_ours) or keyring.has_any(static):
        return keys.check_jump_key(inputs, keyring, name, static)
    if not inputs.by_certificate:
        cause = f"you may not create a grant, and hold no static key that {name} trusts"
        return Hop.KEY.failed(Reason.NO_GRANT, cause, GET_THE_ROLE)
    cause = f"{name} was built without the CA that signs now, and trusts no key of yours"
    return Hop.KEY.failed(Reason.CA_NOT_TRUSTED, cause, "wait until its VM has been replaced")


def check_node_login(
    inputs: PathInput, keyring: Keyring, node: Target | None, vm: VirtualMachine | None
) -> Check | None:
    """None if there is nothing to go by. A pool's instance has no `vm`."""
    by_key = keys.check_vm_key(keyring, vm) if vm else None
    if not (inputs.by_certificate and node and node.machine):
        return by_key
    trust = _trust_of(inputs, node)
    takes_run_command = node.role != "pool" and node.os != "windows"
    if trust.state == "trusted":
        return Hop.KEY.ok(f"{node.name} trusts the CA: {trust.evidence}")
    if takes_run_command and inputs.access.node_login == "RunCommand":
        return Hop.KEY.ok(f"Run Command lets a grant in on {node.name}, if it is a target")
    has_key = vm and keyring.has_any(fingerprints_in(vm.ssh_keys))
    if trust.state == "unknown":
        cause = f"whether {node.name} trusts the CA is unknown: {trust.evidence}"
        return by_key if has_key else Hop.KEY.unknown(cause)
    cause = f"{node.name} accepts no certificate: {trust.evidence}"
    if has_key:
        return Hop.KEY.warning(Reason.CA_NOT_TRUSTED, f"{cause}; only your static key logs in")
    if node.os == "windows":
        return by_key
    owner, fix = inputs.objects.owner, "apply the patches that this prints, and replace the node"
    if takes_run_command:
        fix += "; or, for nodes that run today, set access.nodeLogin: RunCommand"
    words = "trust", owner.cluster, "-n", owner.namespace, "-o", "kubectl"
    return Hop.KEY.failed(Reason.CA_NOT_TRUSTED, cause, fix, inputs.fixes.capz_bastion(*words))


def _trust_of(inputs: PathInput, node: Target) -> CaTrust:
    found = (group.machines[node.name] for group in inputs.groups if node.name in group.machines)
    return next(found, CaTrust("unknown", "it has no Machine"))
