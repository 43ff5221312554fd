"""A plan as a value: the controller applies it, and `plan` prints it."""

from dataclasses import dataclass, field
from typing import Literal

from capz_bastion.api.base import Json
from capz_bastion.api.inventory import Component, InventoryEntry, Replacement, ResourceKind
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import ids

Verb = Literal["create", "update", "delete"]

KUBERNETES_KINDS = ("Secret", "AzureMachineTemplate", "MachineDeployment", "Machine")


def key_of(kind: ResourceKind, resource_id: str) -> str:
    """Names a resource among all kinds. A Kubernetes object's ID is its name."""
    return f"{kind}/{resource_id}" if kind in KUBERNETES_KINDS else resource_id.lower()


@dataclass(frozen=True)
class Step:
    action: Verb
    kind: ResourceKind
    id: str
    part: Component
    why: str
    # It may hold a Secret's values, so it stays out of reprs; see `shown_body`.
    body: Json | None = field(default=None, repr=False)
    # The etag that an Azure resource must still have, or the UID of an object to delete.
    guard: str = ""
    # The keys of the steps that must succeed first.
    needs: frozenset[str] = frozenset()
    # What has to happen first that no step brings about. A later plan takes the step.
    waits: str = ""
    # Whether it opens or closes a grant.
    for_grant: bool = False
    replaces_vm: bool = False

    @property
    def key(self) -> str:
        return key_of(self.kind, self.id)

    @property
    def name(self) -> str:
        return ids.last(self.id)

    @property
    def in_azure(self) -> bool:
        return self.kind not in KUBERNETES_KINDS

    @property
    def lane(self) -> str:
        """Azure takes one write at a time to a vnet or an NSG, children included."""
        return ids.top(self.key) if self.in_azure else self.key

    @property
    def shown_body(self) -> Json | None:
        if self.kind != "Secret" or self.body is None:
            return self.body
        metadata = {k: v for k, v in self.body["metadata"].items() if k != "annotations"}
        data = dict.fromkeys(self.body["data"], "(hidden)")
        return self.body | {"metadata": metadata, "data": data}

    def __str__(self) -> str:
        return f"{self.action} {self.kind} {self.name}"


@dataclass(frozen=True)
class ConditionResult:
    """Whether something holds, and why or why not. None is "can't tell"."""

    holds: bool | None
    finding: Finding


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]
    # What the record must hold before the first step.
    claims: tuple[InventoryEntry, ...]
    warnings: tuple[Finding, ...] = ()
    # Azure resources with an operation under way, and objects that are on their way out.
    busy: tuple[str, ...] = ()
    # Removals that only the user can unblock.
    stuck: tuple[Finding, ...] = ()
    # Why parts of the world were left out. Only `plan_safety` carries on without them.
    unread: tuple[BastionError, ...] = ()
    endpoints: tuple[Endpoint, ...] = ()
    hosts: ConditionResult | None = None
    public_ssh: ConditionResult | None = None
    grants: dict[str, ConditionResult] = field(default_factory=dict)
    replacements: dict[str, Replacement] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
