"""A plan as a value: the controller executes it, and the `plan` command prints it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from capz_bastion.api.inventory import Component, InventoryEntry, Replacement, ResourceKind, Usage
from capz_bastion.api.raw import Json
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import ids
from capz_bastion.reasons import Reason

Verb = Literal["create", "update", "delete"]

KUBERNETES_KINDS = ("Secret", "AzureMachineTemplate", "MachineDeployment", "Machine")


def key_of(kind: ResourceKind, resource_id: str) -> str:
    """Identifies a resource among all kinds. A Kubernetes object's ID is its name."""
    return f"{kind}/{resource_id}" if kind in KUBERNETES_KINDS else resource_id.lower()


@dataclass(frozen=True)
class Step:
    """One write to Azure or Kubernetes."""

    verb: Verb
    kind: ResourceKind
    id: str
    component: Component
    # Shown by `plan`, and in the step's event.
    why: str
    # It may hold a Secret's values, so it stays out of reprs; see `shown_body`.
    body: Json | None = field(default=None, repr=False)
    # The etag that an Azure resource must still have, or the UID of an object to delete.
    precondition: str = ""
    # The keys of the steps that must succeed first.
    depends_on: frozenset[str] = frozenset()
    # What must happen first that no step brings about, in words. A blocked step is not executed.
    blocked_by: str = ""
    # Whether it opens or closes a grant.
    for_grant: bool = False
    replaces_vm: bool = False
    # Whether it only takes access away. Such a step goes first, and is retried soonest.
    closes: bool = False
    # Set for a write of a whole NSG that is made from its live state: the changes to its rules.
    rules: "tuple[Step, ...] | None" = None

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
    def lock_key(self) -> str:
        """Steps with the same key run in turn: Azure takes one write at a time to a vnet or NSG."""
        return ids.top(self.key) if self.in_azure else self.key

    @property
    def shown_body(self) -> Json | None:
        """The body without a Secret's values."""
        if self.kind != "Secret" or self.body is None:
            return self.body
        metadata = {k: v for k, v in self.body["metadata"].items() if k != "annotations"}
        data = dict.fromkeys(self.body["data"], "(hidden)")
        return self.body | {"metadata": metadata, "data": data}

    def __str__(self) -> str:
        return f"{self.verb} {self.kind} {self.name}"


@dataclass(frozen=True)
class ConditionResult:
    """Whether a condition holds, and why or why not. None means unknown."""

    holds: bool | None
    finding: Finding
    # Whether it fails only because Azure is busy. A write of a whole NSG makes all of its rules
    # busy, also those that it doesn't change, so a condition that held before still holds.
    settling: bool = False


def condition_false(reason: Reason, cause: str, fix: str = "") -> ConditionResult:
    return ConditionResult(False, Finding(reason, cause, fix))


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]
    # What the inventory must list before the first step runs.
    entries: tuple[InventoryEntry, ...]
    warnings: tuple[Finding, ...] = ()
    # The keys of Azure resources with an operation under way, and of objects being deleted.
    busy: tuple[str, ...] = ()
    # Removals that only the user can unblock.
    stuck: tuple[Finding, ...] = ()
    # The errors of NSGs that couldn't be read. Only `plan_safety` carries on without them.
    read_errors: tuple[BastionError, ...] = ()
    endpoints: tuple[Endpoint, ...] = ()
    # The HostsReady and PublicSSHClosed conditions, and each grant's Ready condition.
    hosts: ConditionResult | None = None
    public_ssh: ConditionResult | None = None
    grants: dict[str, ConditionResult] = field(default_factory=dict)
    # These two go into the inventory.
    replacements: dict[str, Replacement] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    # Set for an on-demand bastion, which stores it.
    usage: Usage | None = None
    # When time alone will change the plan: the hosts go to sleep, or a VM reaches its age.
    due_at: datetime | None = None
