"""What the controller reports on a Bastion or a BastionGrant."""

from enum import StrEnum
from typing import TYPE_CHECKING, Literal

from pydantic import ConfigDict, Field

from capz_bastion.api.base import Model
from capz_bastion.api.raw import Json
from capz_bastion.reasons import Reason

Truth = Literal["True", "False", "Unknown"]
# An on-demand bastion is healthy in these states, though no host is ready.
IDLE_REASONS = (Reason.IDLE, Reason.GOING_IDLE)


class ConditionType(StrEnum):
    READY = "Ready"
    NETWORK_READY = "NetworkReady"
    HOSTS_READY = "HostsReady"
    UP_TO_DATE = "UpToDate"
    PUBLIC_SSH_CLOSED = "PublicSSHClosed"
    SOURCE_LOST = "SourceLost"
    OVERDUE = "Overdue"


class StatusModel(Model):
    # A newer controller may have written fields that this release doesn't know.
    model_config = ConfigDict(extra="ignore")


class Condition(StatusModel):
    type: str = Field(description="What the condition is about.")
    status: Truth = Field(description="Whether it holds.")
    reason: str = Field(description="A stable word for scripts.")
    message: str = Field("", description="The field, the cause and the fix.")
    observed_generation: int = Field(0, description="The generation that it was judged for.")
    last_transition_time: str = Field("", description="When the status last changed.")


class Endpoint(StatusModel):
    name: str = Field(description="The replica, machine or Azure Bastion host.")
    address: str = Field("", description="Where to connect.")
    port: int = Field(description="The port at that address.")
    user: str = Field("", description="The SSH user.")
    zone: str = Field("", description="The availability zone, if any.")
    host_key: str = Field("", description="The public host key, where we generated it.")
    key_fingerprints: list[str] = Field([], description="The keys that the running VM trusts.")
    ready: bool = Field(description="Whether the host runs and has its address.")
    machine: str = Field("", description="The AzureMachine that serves the endpoint now.")
    resource_id: str = Field("", description="An Azure Bastion host's resource ID.")
    sku: str = Field("", description="An Azure Bastion host's SKU.")
    tunneling: bool = Field(False, description="Whether that host lets native clients in.")
    user_cas: list[str] = Field(
        [], description="The fingerprints of the CAs that the running jump VM trusts."
    )


class StatusWarning(StatusModel):
    reason: str = Field(description="A stable word for scripts.")
    field: str = Field("", description="The field that it is about.")
    message: str = Field(description="What deserves a look.")
    fix: str = Field("", description="What to do about it.")


class Status(StatusModel):
    if TYPE_CHECKING:
        # Each subclass declares the field, to give it a description and a place of its own.
        @property
        def conditions(self) -> list[Condition]: ...

    def condition(self, kind: ConditionType) -> Condition | None:
        return next((found for found in self.conditions if found.type == kind), None)

    def reason(self, kind: ConditionType) -> str:
        """The condition's reason, or "" if there is no such condition."""
        return found.reason if (found := self.condition(kind)) else ""

    def stored(self) -> Json:
        """The JSON to write. Its top level also has the empty fields, for scripts to rely on."""
        return self.model_dump(mode="json", by_alias=True) | self.wire()


class BastionStatus(Status):
    observed_generation: int = Field(0, description="The generation that this status is for.")
    strategy: str = Field("", description="The strategy that is in effect.")
    endpoints: list[Endpoint] = Field([], description="The hosts that users connect to.")
    conditions: list[Condition] = Field(
        [],
        description="Ready, NetworkReady, HostsReady, UpToDate and PublicSSHClosed; and "
        "SourceLost while the AzureCluster's field is missing without proof of an edit.",
    )
    warnings: list[StatusWarning] = Field([], description="What works, but deserves a look.")
    user_ca: str = Field(
        "", description="The public key of the user CA. During a rotation, two lines."
    )
