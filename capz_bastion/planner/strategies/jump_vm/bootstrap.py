"""What a jump VM boots with: the keys that may log in, its host key and the user's additions."""

from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.meta import Reference
from capz_bastion.api.parse import indexed
from capz_bastion.api.raw import Json
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.errors import BastionError, Finding, SpecError
from capz_bastion.model.capi import (
    AzureMachine,
    AzureMachineTemplate,
    MachineDeployment,
    Secret,
)
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.control_planes import KUBEADM
from capz_bastion.model.keys import PublicKey, parse_keys
from capz_bastion.model.names import digest
from capz_bastion.planner.access.authority import planned_ca
from capz_bastion.planner.builder import BastionBuilder, PlanBuilder
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import key_of
from capz_bastion.planner.strategies.jump_vm import additions, cloud_init, manifests
from capz_bastion.planner.strategies.jump_vm.host_keys import choose_host_key, host_key_secret
from capz_bastion.planner.strategies.vms import (
    control_plane_labels,
    is_forbidden,
    read_control_plane,
)
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class Bootstrap:
    secret: str
    # Changes when the VM has to be replaced to match.
    content_hash: str


def login_keys(builder: BastionBuilder, spec: AzureMachineSpec) -> list[PublicKey]:
    """The keys for our cloud-init. There are none if the user brings their own cloud-init."""
    field, fix = f"{builder.path}.sshPublicKeys", "add your public key here"
    has_certificates = builder.inputs.spec.access.certificates
    if spec.bootstrap_data_secret_name:
        if has_certificates:
            cause = "the jump VMs boot from your Secret, so we can't make them trust the CA"
            own = f"{builder.path}.bootstrapDataSecretName"
            builder.warn(Reason.CA_NOT_TRUSTED, cause, "use a key of your own for that hop", own)
        return []
    if spec.ssh_public_keys or has_certificates:
        return parse_keys(indexed(field, spec.ssh_public_keys))
    plane = builder.cluster.control_plane_ref
    try:
        text = control_plane_key(builder.observed, builder.owner, plane)
    except BastionError as error:
        if not is_forbidden(error) or plane.kind == KUBEADM:
            raise
        cause = (
            f"no key is given, {plane.kind} {plane.name} may not be read, and it has no machine "
            "yet to borrow one from"
        )
        fix += f", wait for a machine, or allow `get` on {plane.kind.lower()}s"
        raise SpecError(Reason.NO_SSH_KEY, cause, fix, field) from None
    try:
        keys = parse_keys({field: text})
    except SpecError:
        cause = "no key is given, and the control plane's machine template has none to borrow"
        if builder.cluster.has_hosted_control_plane:
            cause = f"no key is given, and a {plane.kind} has no machines to borrow one from"
        raise SpecError(Reason.NO_SSH_KEY, cause, fix, field) from None
    cause = "the control plane's key is used; if CAPZ generated it, nobody has the private key"
    builder.warn(Reason.DEFAULT_SSH_KEY, cause, fix, field)
    return keys


def control_plane_key(observed: Observed, owner: ClusterKey, control_plane: Reference) -> str:
    """The key in the control plane's AzureMachineTemplate, or on its newest machine.

    For a provider other than kubeadm the machine comes first. That takes no further permission,
    and is where running jump VMs got their key, so a change of order would replace them.
    """
    if control_plane.kind != KUBEADM:
        if key := _newest_machines_key(observed, owner):
            return key
        observed.stop_if_incomplete()
    name = read_control_plane(observed, control_plane).machine_template.name
    if name and (template := observed.object(AzureMachineTemplate, name)) and template.vm_spec:
        return template.vm_spec.ssh_public_key
    return _newest_machines_key(observed, owner)


def _newest_machines_key(observed: Observed, owner: ClusterKey) -> str:
    machines = observed.objects(AzureMachine, control_plane_labels(owner))
    newest = max(machines, key=lambda m: (m.created_at, m.name), default=AzureMachine())
    return newest.vm_spec.ssh_public_key


def plan_bootstrap(
    builder: BastionBuilder,
    spec: AzureMachineSpec,
    keys: list[PublicKey],
    replica: str,
    deployed: MachineDeployment | None,
) -> Bootstrap:
    if name := spec.bootstrap_data_secret_name:
        return _users_secret(builder, name, f"{builder.path}.bootstrapDataSecretName")
    host = choose_host_key(builder, replica, deployed)
    data = {manifests.HOST_KEY_FIELD: host.key.private}
    secret = manifests.secret(host_key_secret(replica), data, host.annotations)
    _ensure_secret(builder, secret, "Keeps the host key when the VM is replaced")

    cas = sorted(planned_ca(builder).trusted) if builder.inputs.spec.access.certificates else []
    at = f"{builder.path}.cloudInit"
    added = (
        additions.read_additions(spec.cloud_init, builder.observed, at, builder.owner.namespace)
        if spec.cloud_init
        else {}
    )
    text = cloud_init.render(keys, host.key, cas, added)
    if (size := len(text.encode())) > cloud_init.MOST_BYTES:
        SpecError.check([additions.too_large(size, at) if added else _too_many_keys(builder.path)])
    content = [[key.bare for key in keys], host.epoch, *(ca.bare for ca in cas)]
    name = f"{replica}-{digest([*content, additions.identity_of(added)] if added else content)}"
    annotations = {
        **host.annotations,
        marks.KEY_FINGERPRINTS: " ".join(key.fingerprint for key in keys),
        **({marks.CA_FINGERPRINTS: " ".join(ca.fingerprint for ca in cas)} if cas else {}),
    }
    secret = manifests.secret(name, {"value": text, "format": "cloud-config"}, annotations)
    why = "Holds the cloud-init, with the keys and a hardened sshd"
    sources = host_key_secret(replica), builder.owner.ca_secret
    _ensure_secret(builder, secret, why, *(key_of("Secret", source) for source in sources))
    return Bootstrap(name, name)


def _users_secret(builder: PlanBuilder, name: str, field: str) -> Bootstrap:
    found = builder.observed.object(Secret, name)
    if not (found and (value := found.data.get("value"))):
        cause = f"Secret {name} has no key `value`" if found else f"there is no Secret {name}"
        create = f"kubectl create secret generic {name} -n {builder.owner.namespace}"
        fix = f"run `{create} --from-file=value=cloud-init.yaml`"
        raise SpecError(Reason.NOT_FOUND, cause, fix, field)
    if builder.our_object(Secret, name):
        cause = f"{name} is ours, and would be removed"
        raise SpecError(Reason.CONFLICT, cause, "name a copy", field)
    return Bootstrap(name, digest([name, value]))


def _too_many_keys(at: str) -> Finding:
    cause = f"the keys make the cloud-init larger than Azure's {cloud_init.MOST_BYTES} bytes"
    return Finding(Reason.TOO_MANY_KEYS, cause, "use fewer or Ed25519 keys", f"{at}.sshPublicKeys")


def _ensure_secret(builder: BastionBuilder, secret: Json, why: str, *depends_on: str) -> None:
    changes = {"metadata": secret["metadata"], "data": secret["data"]}
    builder.ensure_object("Secret", secret, why, changes=changes, depends_on=depends_on)
