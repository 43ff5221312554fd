"""What a jump VM boots with: the keys that may log in, and a host key that outlives it."""

from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.meta import annotations_of, name_of
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.errors import SpecError, Waiting
from capz_bastion.model.keys import HostKey, PublicKey, parse_keys
from capz_bastion.model.names import digest
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.rules import indexed
from capz_bastion.planner.observed import HostKeyQuery
from capz_bastion.planner.plan import key_of
from capz_bastion.planner.strategies.jump_vm import cloud_init, manifests
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class Bootstrap:
    secret: str
    # Changes when the VM has to be replaced to match.
    revision: str


def login_keys(build: BastionBuilder, spec: AzureMachineSpec) -> list[PublicKey]:
    """The keys for our cloud-init; none if the user brings their own."""
    field = f"{build.at}.sshPublicKeys"
    if spec.bootstrap_data_secret_name:
        return []
    if spec.ssh_public_keys:
        return parse_keys(indexed(field, spec.ssh_public_keys))
    fix = "add your public key here"
    try:
        keys = parse_keys({field: control_plane_key(build)})
    except SpecError:
        cause = "no key is given, and the control plane's machine template has none to borrow"
        raise SpecError(Reason.NO_SSH_KEY, cause, fix, field) from None
    cause = "the control plane's key is used, which CAPZ may have made up, so that nobody has it"
    build.warn(Reason.DEFAULT_SSH_KEY, cause, fix, field)
    return keys


def control_plane_key(build: BastionBuilder) -> str:
    """The key in the control plane's AzureMachineTemplate, or else on its newest machine."""
    reference, machine = build.cluster.control_plane_ref, None
    if reference.get("kind") == "KubeadmControlPlane":
        plane = build.world.object("KubeadmControlPlane", reference["name"])
        template = dig(plane, "spec", "machineTemplate")
        # v1beta2 moved the reference into `spec`.
        if name := dig(dig(template, "spec") or template, "infrastructureRef", "name"):
            machine = dig(build.world.object("AzureMachineTemplate", name), "spec", "template")
    if machine is None:
        labels = {marks.CLUSTER_NAME: build.owner.cluster, marks.CONTROL_PLANE: None}
        machine = max(
            build.world.objects("AzureMachine", labels),
            key=lambda found: (found["metadata"].get("creationTimestamp", ""), name_of(found)),
            default=None,
        )
    return manifests.decode(dig(machine, "spec", "sshPublicKey"))


def plan_bootstrap(
    build: BastionBuilder,
    spec: AzureMachineSpec,
    keys: list[PublicKey],
    replica: str,
    deployed: Json | None,
) -> Bootstrap:
    if name := spec.bootstrap_data_secret_name:
        return _users_own(build, name)
    host_key, epoch = _host_key(build, replica, deployed)
    text = cloud_init.render(keys, host_key)
    if len(text.encode()) > cloud_init.MOST_BYTES:
        cause = f"the keys make the cloud-init larger than Azure's {cloud_init.MOST_BYTES} bytes"
        raise SpecError(
            Reason.TOO_MANY_KEYS, cause, "use fewer or Ed25519 keys", f"{build.at}.sshPublicKeys"
        )
    name = f"{replica}-{digest([[key.bare for key in keys], epoch])}"
    facts = {
        marks.HOST_KEY: host_key.public,
        marks.HOST_KEY_EPOCH: epoch,
        marks.KEY_FINGERPRINTS: " ".join(key.fingerprint for key in keys),
    }
    why = "cloud-init with the keys and a hardened sshd"
    needs = [key_of("Secret", f"{replica}-host-key")]
    _hold_secret(
        build, manifests.secret(name, {"value": text, "format": "cloud-config"}, facts), why, needs
    )
    return Bootstrap(name, name)


def _users_own(build: BastionBuilder, name: str) -> Bootstrap:
    field = f"{build.at}.bootstrapDataSecretName"
    found = build.world.object("Secret", name)
    if not (value := dig(found, "data", "value")):
        cause = f"Secret {name} has no key `value`" if found else f"there is no Secret {name}"
        fix = f"run `kubectl create secret generic {name} --from-file=value=cloud-init.yaml`"
        raise SpecError(Reason.NOT_FOUND, cause, fix, field)
    if build.our_object("Secret", name):
        raise SpecError(
            Reason.CONFLICT, f"{name} is ours, and would be removed", "name a copy", field
        )
    return Bootstrap(name, digest([name, value]))


def _host_key(build: BastionBuilder, replica: str, deployed: Json | None) -> tuple[HostKey, str]:
    """The replica's host key, and an epoch that changes only if a key was lost for good."""
    name = f"{replica}-host-key"
    kept = build.find_object("Secret", name)
    in_use = deployed and build.our_object(
        "Secret", manifests.Revision.of_deployment(deployed).secret
    )
    key = HostKey.load(manifests.decode(dig(kept, "data", manifests.HOST_KEY_FIELD)))
    if key is None:
        kept, key = in_use, cloud_init.host_key_in(manifests.decode(dig(in_use, "data", "value")))
    epoch = annotations_of(kept).get(marks.HOST_KEY_EPOCH, "")
    if key is None:
        key = HostKey.load(build.world.ask(HostKeyQuery(replica)) or "")
        if key is None:
            raise Waiting(Reason.WAITING_FOR_HOSTS, f"{replica} has no host key yet")
        epoch = digest(key.public) if deployed else ""
    elif in_use and annotations_of(in_use).get(marks.HOST_KEY, key.public) != key.public:
        epoch = digest(key.public)  # The user put in a key of their own.
    facts = {marks.HOST_KEY: key.public, marks.HOST_KEY_EPOCH: epoch}
    why = "a host key that outlives the VM"
    _hold_secret(
        build, manifests.secret(name, {manifests.HOST_KEY_FIELD: key.private}, facts), why, []
    )
    return key, epoch


def _hold_secret(build: BastionBuilder, secret: Json, why: str, needs: list[str]) -> None:
    changes = {"metadata": secret["metadata"], "data": secret["data"]}
    build.own_object("Secret", secret, why, changes=changes, needs=needs)
