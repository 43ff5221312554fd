"""A replica's host key, which outlives its VMs until a rotation is asked for."""

from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.errors import Waiting
from capz_bastion.model.capi import MachineDeployment, Secret
from capz_bastion.model.keys import HostKey
from capz_bastion.model.names import digest
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.observed import HostKeyQuery
from capz_bastion.planner.strategies.jump_vm import cloud_init, manifests
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class ReplicaKey:
    key: HostKey
    # Changes when the VM needs a new key.
    epoch: str
    # The last rotation that it has had.
    rotation: str

    @property
    def annotations(self) -> dict[str, str]:
        """For each Secret that holds the key."""
        rotation = {marks.ROTATE_HOST_KEYS: self.rotation} if self.rotation else {}
        return {marks.HOST_KEY: self.key.public, marks.HOST_KEY_EPOCH: self.epoch, **rotation}


def host_key_secret(replica: str) -> str:
    return f"{replica}-host-key"


def choose_host_key(
    builder: BastionBuilder, replica: str, deployed: MachineDeployment | None
) -> ReplicaKey:
    source = builder.find_object(Secret, host_key_secret(replica)) or Secret()
    booted = builder.our_object(Secret, deployed.revision.secret if deployed else "") or Secret()
    key = HostKey.load(source.decoded(manifests.HOST_KEY_FIELD))
    if key is None:
        # The key's Secret was deleted, but the cloud-init that the VM booted with has a copy.
        source, key = booted, cloud_init.host_key_in(booted.decoded("value"))
    epoch = source.annotations.get(marks.HOST_KEY_EPOCH, "")
    rotated = (booted.annotations | source.annotations).get(marks.ROTATE_HOST_KEYS, "")
    rotation = builder.inputs.host_key_rotation or rotated
    if key is None or rotation != rotated:
        key = HostKey.load(builder.observed.ask(HostKeyQuery(replica)) or "")
        if key is None:
            raise Waiting(Reason.WAITING_FOR_HOSTS, f"{replica} has no host key yet")
        # Not from the key: each pass draws another until one is stored, and names hold the epoch.
        epoch = digest([deployed.revision.secret, rotation]) if deployed else ""
    elif _is_new_to(booted, key, epoch):
        epoch = digest(key.public)  # The user has put a key of their own into the Secret.
    return ReplicaKey(key, epoch, rotation)


def _is_new_to(booted: Secret, key: HostKey, epoch: str) -> bool:
    """Whether the VM has another key, and the epoch doesn't say so yet."""
    has_other_key = booted.annotations.get(marks.HOST_KEY, key.public) != key.public
    return has_other_key and epoch in ("", booted.annotations.get(marks.HOST_KEY_EPOCH, ""))
