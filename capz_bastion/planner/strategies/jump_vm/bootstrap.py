"""What a jump VM boots with: the keys that may log in, and a host key that outlives the VM."""

from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.meta import Reference
from capz_bastion.api.parse import indexed
from capz_bastion.api.raw import Json
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.errors import SpecError, Waiting
from capz_bastion.model.capi import (
    AzureMachine,
    AzureMachineTemplate,
    KubeadmControlPlane,
    MachineDeployment,
    Secret,
)
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.keys import HostKey, PublicKey, parse_keys
from capz_bastion.model.names import digest
from capz_bastion.planner.access.authority import planned_ca
from capz_bastion.planner.builder import BastionBuilder, PlanBuilder
from capz_bastion.planner.observed import HostKeyQuery, Observed
from capz_bastion.planner.plan import key_of
from capz_bastion.planner.strategies.jump_vm import cloud_init, manifests
from capz_bastion.planner.strategies.vms import control_plane_labels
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
    text = control_plane_key(builder.observed, builder.owner, builder.cluster.control_plane_ref)
    try:
        keys = parse_keys({field: text})
    except SpecError:
        cause = "no key is given, and the control plane's machine template has none to borrow"
        raise SpecError(Reason.NO_SSH_KEY, cause, fix, field) from None
    cause = "the control plane's key is used; if CAPZ generated it, nobody has the private key"
    builder.warn(Reason.DEFAULT_SSH_KEY, cause, fix, field)
    return keys


def control_plane_key(observed: Observed, owner: ClusterKey, control_plane: Reference) -> str:
    """The key in the control plane's AzureMachineTemplate, or else on its newest machine."""
    if control_plane.kind == "KubeadmControlPlane":
        plane = observed.object(KubeadmControlPlane, control_plane.name)
        name = plane.infrastructure_ref.name if plane else ""
        if name and (template := observed.object(AzureMachineTemplate, name)) and template.vm_spec:
            return template.vm_spec.ssh_public_key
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
    host_key, epoch = _ensure_host_key(builder, replica, deployed)
    cas = sorted(planned_ca(builder).trusted) if builder.inputs.spec.access.certificates else []
    text = cloud_init.render(keys, host_key, cas)
    if len(text.encode()) > cloud_init.MOST_BYTES:
        cause = f"the keys make the cloud-init larger than Azure's {cloud_init.MOST_BYTES} bytes"
        field = f"{builder.path}.sshPublicKeys"
        raise SpecError(Reason.TOO_MANY_KEYS, cause, "use fewer or Ed25519 keys", field)
    name = f"{replica}-{digest([[key.bare for key in keys], epoch, *(ca.bare for ca in cas)])}"
    annotations = {
        marks.HOST_KEY: host_key.public,
        marks.HOST_KEY_EPOCH: epoch,
        marks.KEY_FINGERPRINTS: " ".join(key.fingerprint for key in keys),
        **({marks.CA_FINGERPRINTS: " ".join(ca.fingerprint for ca in cas)} if cas else {}),
    }
    secret = manifests.secret(name, {"value": text, "format": "cloud-config"}, annotations)
    why = "Holds the cloud-init, with the keys and a hardened sshd"
    sources = f"{replica}-host-key", builder.owner.ca_secret
    _ensure_secret(builder, secret, why, *(key_of("Secret", source) for source in sources))
    return Bootstrap(name, name)


def _users_secret(builder: PlanBuilder, name: str, field: str) -> Bootstrap:
    found = builder.observed.object(Secret, name)
    if not (found and (value := found.data.get("value"))):
        cause = f"Secret {name} has no key `value`" if found else f"there is no Secret {name}"
        fix = f"run `kubectl create secret generic {name} --from-file=value=cloud-init.yaml`"
        raise SpecError(Reason.NOT_FOUND, cause, fix, field)
    if builder.our_object(Secret, name):
        cause = f"{name} is ours, and would be removed"
        raise SpecError(Reason.CONFLICT, cause, "name a copy", field)
    return Bootstrap(name, digest([name, value]))


def _ensure_host_key(
    builder: BastionBuilder, replica: str, deployed: MachineDeployment | None
) -> tuple[HostKey, str]:
    """The replica's host key, and its epoch: a value that changes when the VM needs a new key."""
    name = f"{replica}-host-key"
    source = builder.find_object(Secret, name) or Secret()
    booted = builder.our_object(Secret, deployed.revision.secret if deployed else "") or Secret()
    key = HostKey.load(source.decoded(manifests.HOST_KEY_FIELD))
    if key is None:
        # The key's Secret was deleted, but the cloud-init that the VM booted with has a copy.
        source, key = booted, cloud_init.host_key_in(booted.decoded("value"))
    epoch = source.annotations.get(marks.HOST_KEY_EPOCH, "")
    if key is None:
        key = HostKey.load(builder.observed.ask(HostKeyQuery(replica)) or "")
        if key is None:
            raise Waiting(Reason.WAITING_FOR_HOSTS, f"{replica} has no host key yet")
        epoch = digest(key.public) if deployed else ""
    elif booted.annotations.get(marks.HOST_KEY, key.public) != key.public:
        epoch = digest(key.public)  # The user has put a key of their own into the Secret.
    annotations = {marks.HOST_KEY: key.public, marks.HOST_KEY_EPOCH: epoch}
    secret = manifests.secret(name, {manifests.HOST_KEY_FIELD: key.private}, annotations)
    _ensure_secret(builder, secret, "Keeps the host key when the VM is replaced")
    return key, epoch


def _ensure_secret(builder: BastionBuilder, secret: Json, why: str, *depends_on: str) -> None:
    changes = {"metadata": secret["metadata"], "data": secret["data"]}
    builder.ensure_object("Secret", secret, why, changes=changes, depends_on=depends_on)
