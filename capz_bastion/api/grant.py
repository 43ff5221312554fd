"""The BastionGrant resource: access for a person or a few sources, until a set time."""

from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Annotated

from pydantic import AwareDatetime, Field, StrictBool

from capz_bastion.api import marks
from capz_bastion.api.base import Model
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.parse import parse
from capz_bastion.api.raw import text, texts
from capz_bastion.api.status import Condition, ConditionType, Status, StatusModel
from capz_bastion.api.values import OBJECT_NAME, ObjectName, Source
from capz_bastion.reasons import Reason

LONGEST_GRANT = timedelta(hours=24)
# The most of a wait for an on-demand bastion that doesn't count towards `maxDuration`.
LONGEST_WAKE = timedelta(minutes=30)
WIDEST_PREFIX = {4: 24, 6: 56}
MOST_GRANTS = 50
MOST_TARGETS = 50
LONG_AGO = datetime.fromtimestamp(0, UTC)
# The reasons of the Ready condition that only a grant with a record gets.
_ADMITTED = (
    Reason.OPENING,
    Reason.WAKING,
    Reason.IN_FORCE,
    Reason.NO_READY_ENDPOINT,
    Reason.BLOCKED,
    Reason.RUN_COMMAND_FAILED,
    Reason.INVALID_CA,
)

UserName = Annotated[str, Field(max_length=512)]


class GrantSpec(Model):
    cluster_name: Annotated[str, Field(max_length=63, pattern=OBJECT_NAME)] = Field(
        description="The Cluster, in the same namespace. Immutable."
    )
    cidrs: Annotated[list[Source], Field(max_length=8)] = Field(
        [],
        description="Up to 8 addresses or ranges, none wider than /24 (IPv6: /56). With a "
        "publicKey it may be empty, for an address that is already allowed.",
    )
    expires_at: AwareDatetime = Field(description="When access ends, at most 24 hours ahead.")
    reason: Annotated[str, Field(max_length=500)] = Field(
        "", description="Why access is needed. It goes into the record, events and log."
    )
    user: UserName = Field("", description="Your own Kubernetes user name. Immutable.")
    public_key: Annotated[str, Field(max_length=4096)] = Field(
        "", description="The Ed25519, ECDSA or RSA key to certify, as in a .pub file. Immutable."
    )
    targets: Annotated[list[ObjectName], Field(max_length=MOST_TARGETS)] = Field(
        [], description="The Machines to log in to. None means all that trust the CA. Immutable."
    )
    approved_by: UserName = Field(
        "", description="Another person with the verb `approve` sets it to their own name."
    )
    revoked_by: UserName = Field("", description="Set it to your own name to end the grant.")
    wake_only: StrictBool = Field(
        False,
        description="Lets a grant have neither cidrs nor a publicKey. It then only keeps an "
        "on-demand bastion awake.",
    )


class NodeKey(StatusModel):
    name: str = Field(description="The VM.")
    digest: str = Field(description="A hash of what was installed, to tell when it is outdated.")


class GrantStatus(Status):
    observed_generation: int = Field(0, description="The generation that this status is for.")
    conditions: list[Condition] = Field(
        [],
        description="Ready says that the grant is in force, or why it can't be. Overdue is "
        "there from the grant's end until its rule is seen gone.",
    )
    policy_version: str = Field(
        "", description="The admission policy that vouches for the names. Empty if none does."
    )
    certificate: str = Field("", description="The SSH certificate, renewed while in force.")
    certificate_expires_at: str = Field("", description="When the last certificate ends.")
    node_keys: list[NodeKey] = Field([], description="Where Run Command has let the grant in.")
    starts_at: str = Field(
        "",
        description="On an on-demand bastion, from when maxDuration counts: the grant's creation, "
        "or the end of its wait for the hosts. During that wait, the latest that it can be.",
    )


class BastionGrant(KubeObject):
    # These can be read also from a spec that isn't valid.
    cluster_name = text("spec", "clusterName")
    cidrs = texts("spec", "cidrs")
    expires_at = text("spec", "expiresAt")
    reason = text("spec", "reason")
    user = text("spec", "user")
    public_key = text("spec", "publicKey")
    targets = texts("spec", "targets")
    approved_by = text("spec", "approvedBy")
    revoked_by = text("spec", "revokedBy")

    @cached_property
    def spec(self) -> GrantSpec:
        """Raises SpecError."""
        return parse(GrantSpec, self.get("spec"), "spec")

    @cached_property
    def status(self) -> GrantStatus:
        return GrantStatus.model_validate(self.get("status") or {})

    @property
    def is_revoked(self) -> bool:
        return self.deleting or bool(self.revoked_by)

    @property
    def has_waited(self) -> bool:
        """Whether it has had to wait for an on-demand bastion to wake."""
        return self.status.starts_at > self.created_at

    @property
    def is_verified(self) -> bool:
        """Whether the controller has found that the admission policy covered it."""
        return bool(self.status.policy_version)

    @property
    def is_restored(self) -> bool:
        """Whether a move or a restore has created it again, in the name of its first author."""
        original = self.annotations.get(marks.ORIGINAL_UID, self.uid)
        return original != self.uid or marks.RESTORED_BY_VELERO in self.labels

    @property
    def ends_at(self) -> datetime:
        """When it was revoked, or else its expiry. One that we can't read has long passed."""
        try:
            # RFC 3339 allows a lower-case t and z, and the year 0. Python doesn't.
            return datetime.fromisoformat((self.deleted_at or self.expires_at).upper())
        except ValueError:
            return LONG_AGO

    @property
    def may_be_open(self) -> bool:
        """By our finalizer, or by its status, since anyone who edits it can drop a finalizer."""
        is_closing = any(found.reason == Reason.CLOSING for found in self.conditions)
        return self.has_our_finalizer or self.was_admitted or is_closing

    @property
    def was_admitted(self) -> bool:
        """Whether its status says that we have begun to open it, and not yet to close it."""
        ready = (found for found in self.conditions if found.type == ConditionType.READY)
        says_so = any(c.status == "Unknown" or c.reason in _ADMITTED for c in ready)
        return says_so or bool(self.status.certificate)
