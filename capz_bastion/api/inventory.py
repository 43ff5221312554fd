"""The formats that we store on a Bastion: its inventory, its source's version, and its last use.

All live in annotations, because `clusterctl move` drops status. A tenant can edit annotations,
so the inventory says only where to look. The tag, label or name of the live resource decides
whether it is ours.
"""

import json
from enum import StrEnum
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AwareDatetime, Field, ValidationError

from capz_bastion.api import marks
from capz_bastion.api.base import Model
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.values import ObjectName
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


class Component(StrEnum):
    """What a resource is for. A change of strategy replaces one component with another."""

    JUMP_VM = "jump"
    MACHINE_REF = "machine"
    CONTROL_PLANE = "nodes"
    # An Azure Bastion host that we build, one that someone else runs, and one that CAPZ builds.
    OWN_HOST = "host"
    HUB_HOST = "hub"
    CAPZ_HOST = "capz"
    # The rule that closes the control plane's port 22. A cluster with CAPZ's host can have a
    # second Bastion, so each of the two needs a rule of its own.
    SSH_DENY = "close"
    CAPZ_SSH_DENY = "close-capz"

    @property
    def is_permanent(self) -> bool:
        """CAPZ never removes a host that it built, so we must leave what that host needs."""
        return self is Component.CAPZ_HOST

    @property
    def port(self) -> int:
        """The port that clients connect to."""
        return 443 if self in (Component.OWN_HOST, Component.HUB_HOST, Component.CAPZ_HOST) else 22


DENY_COMPONENTS = (Component.SSH_DENY, Component.CAPZ_SSH_DENY)


class InventoryEntry(Model):
    kind: ResourceKind
    id: str
    component: Component = Field(alias="part")
    # What is ours: the resource itself, some rules in this NSG, or something attached to it.
    ownership: Literal["owned", "rules", "attachment"] = Field("owned", alias="holds")
    # What we attached. We attach only to an empty field, so emptying it again undoes that.
    linked: str = ""

    @classmethod
    def for_rules(cls, nsg_id: str, component: Component) -> Self:
        return cls(kind="SecurityRule", id=nsg_id, component=component, ownership="rules")

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.kind, self.id.lower(), self.component, self.ownership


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
    """Everything that a Bastion must remove when it goes, and how to log in for that."""

    # The last spec that could be built.
    spec: Json | None = None
    access: AzureAccess | None = None
    entries: list[InventoryEntry] = Field([], alias="claims")
    # The names of the additional tags that we set.
    tags: list[str] = Field([])
    replacements: dict[str, Replacement] = Field({})

    @classmethod
    def of(cls, bastion: KubeObject) -> Self:
        return _decode(cls, bastion, marks.RECORD) or cls()


class SourceVersion(StoredFormat):
    """The AzureCluster and the CRDs as they were when we last saw our fields."""

    uid: str
    generation: int
    crds: dict[str, str] = Field({})
    in_template: bool = False

    @classmethod
    def of(cls, bastion: KubeObject) -> Self | None:
        return _decode(cls, bastion, marks.SOURCE)


class Usage(StoredFormat):
    """What decides whether an on-demand bastion may sleep."""

    # The end of the last grant, or when a new bastion first worked. `idleAfter` counts from it.
    used_until: AwareDatetime | None = None
    # A hash of what the hosts were built from when they were last seen to work.
    proven: str = ""

    @classmethod
    def of(cls, bastion: KubeObject) -> Self:
        """Empty if it is damaged, which only wakes the bastion once."""
        try:
            return _decode(cls, bastion, marks.USAGE) or cls()
        except BastionError:
            return cls()


def is_from_newer_release(bastion: KubeObject) -> bool:
    """Whether the inventory is whole, but of a version that we don't know and must not replace."""
    try:
        version = dig(json.loads(bastion.annotations.get(marks.RECORD, "")), "version")
    except (ValueError, RecursionError):
        return False
    return type(version) is int and version > 1


S = TypeVar("S", bound=StoredFormat)


def _decode(model: type[S], bastion: KubeObject, annotation: str) -> S | None:
    text = bastion.annotations.get(annotation)
    try:
        return None if text is None else model.model_validate_json(text)
    except ValidationError:
        raise BastionError(
            Reason.INVALID_RECORD,
            "the annotation is damaged, or a newer release wrote it",
            "run the release that wrote it, or restore it from a backup",
            f"metadata.annotations[{annotation}]",
        ) from None
