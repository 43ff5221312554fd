"""The record of what a Bastion holds, and where its spec was copied from: two stored formats.

Both live in annotations, because `clusterctl move` drops status. A tenant can edit those, so
a claim says only where to look: the mark on the live resource decides what is ours.
"""

import json
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, ValidationError

from capz_bastion.api import marks
from capz_bastion.api.base import Json, Model
from capz_bastion.api.meta import annotations_of
from capz_bastion.api.spec import ObjectName
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

ResourceKind = Literal[
    "SecurityGroup",
    "SecurityRule",
    "Subnet",
    "PublicIP",
    "BastionHost",
    "NetworkInterface",
    "Secret",
    "AzureMachineTemplate",
    "MachineDeployment",
    "Machine",
]

# What a resource is for. A change of strategy is a change in the set of parts.
Component = Literal["jump", "machine", "host", "hub", "capz", "nodes", "close", "close-capz"]
DENY_COMPONENTS: tuple[Component, ...] = ("close", "close-capz")


class InventoryEntry(Model):
    """`owned`: the resource. `rules`: our rules in this NSG. `attachment`: our link on it."""

    kind: ResourceKind
    id: str
    part: Component
    holds: Literal["owned", "rules", "attachment"] = "owned"
    # What we linked to the resource. We link only into an empty field, so emptying it again
    # restores the previous value.
    linked: str = ""

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.kind, self.id.lower(), self.part, self.holds


class IdentityRef(Model):
    namespace: ObjectName
    name: ObjectName


class AzureAccess(Model):
    """How to reach the cluster's Azure resources, also once the AzureCluster is gone."""

    subscription_id: str
    environment: str
    identity: IdentityRef
    resource_groups: list[str]


class Replacement(Model):
    """How often in a row a replica's VM has failed, and the last Machine that did."""

    count: Annotated[int, Field(ge=1)]
    machine: str


class StoredFormat(Model):
    version: Literal[1] = 1

    def encode(self) -> str:
        document = {**self.wire(), "version": self.version}
        return json.dumps(document, separators=(",", ":"), sort_keys=True)


class Inventory(StoredFormat):
    spec: Json | None = None
    access: AzureAccess | None = None
    claims: list[InventoryEntry] = Field([])
    tags: list[str] = Field([])
    replacements: dict[str, Replacement] = Field({})

    @classmethod
    def of(cls, bastion: Json) -> Self:
        return _decode(cls, bastion, marks.RECORD) or cls()


class SourceVersion(StoredFormat):
    """The AzureCluster and the CRDs as they were when we last saw our fields."""

    uid: str
    generation: int
    crds: dict[str, str] = Field({})
    in_template: bool = False

    @classmethod
    def of(cls, bastion: Json) -> Self | None:
        return _decode(cls, bastion, marks.SOURCE)


S = TypeVar("S", bound=StoredFormat)


def _decode(model: type[S], bastion: Json, annotation: str) -> S | None:
    text = annotations_of(bastion).get(annotation)
    try:
        return None if text is None else model.model_validate_json(text)
    except ValidationError:
        raise BastionError(
            Reason.INVALID_RECORD,
            "the annotation is damaged, or a newer release wrote it",
            "run the release that wrote it, or restore it from a backup",
            f"metadata.annotations[{annotation}]",
        ) from None
