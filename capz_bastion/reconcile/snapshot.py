"""Fingerprints of what a pass has read, by which the controller's sweep notices drift."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from capz_bastion.api import marks
from capz_bastion.api.inventory import AzureAccess
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.model.azure import VirtualMachine
from capz_bastion.model.names import digest
from capz_bastion.planner.observed import ObjectQuery, Observed, ResourceQuery

# The user's objects that a jump VM is built from. They have no label of ours to watch by.
_UNWATCHED = ("Secret", "AzureMachineTemplate", "KubeadmControlPlane")
# The fingerprint of a resource whose read failed. No hash has this value.
UNREADABLE = -1


@dataclass(frozen=True, slots=True)
class Snapshot:
    access: AzureAccess
    # By the resource's ID in lower case. None stands for a resource that doesn't exist.
    resources: dict[str, int | None] = field(default_factory=dict)
    objects: dict[ObjectQuery, int | None] = field(default_factory=dict)
    # The IDs of those that are being written.
    left_out: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, access: AzureAccess, observed: Observed, being_written: Collection[str]) -> Self:
        """The end of a write leads to another pass without a sweep."""
        snapshot = cls(access)
        for query, answer in observed.answers.items():
            match query:
                case ResourceQuery() if ids.is_id(query.key) and ids.type_of(query.key):
                    if query.key in being_written:
                        snapshot.left_out.append(query.key)
                    elif isinstance(answer, BastionError):
                        snapshot.resources[query.key] = UNREADABLE
                    else:
                        snapshot.resources[query.key] = fingerprint(answer)
                case ObjectQuery(kind) if kind in _UNWATCHED and isinstance(answer, KubeObject):
                    if marks.OWNER_LABEL not in answer.labels:
                        snapshot.objects[query] = object_fingerprint(answer)
                case ObjectQuery("Secret") if answer is None:
                    snapshot.objects[query] = None
        return snapshot

    @property
    def readable(self) -> int:
        """How many of the resources could be read."""
        return sum(found != UNREADABLE for found in self.resources.values())

    def has_looked_at(self, resource_id: str) -> bool:
        return resource_id.lower() in self.resources or resource_id.lower() in self.left_out


def fingerprint(resource: Json | None) -> int | None:
    """The same for a resource that is read and one that is listed, until it changes."""
    if resource is None:
        return None
    view = VirtualMachine(resource)
    if ids.type_of(view.id) == "virtualmachines":
        return hash(view.power_state)
    return hash(view.etag or digest(resource))


def object_fingerprint(obj: KubeObject | None) -> int | None:
    # A Secret has no generation.
    return hash((obj.uid, obj.generation or obj["metadata"]["resourceVersion"])) if obj else None
