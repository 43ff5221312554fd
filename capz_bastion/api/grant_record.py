"""The BastionGrantRecord resource: who asked for a grant, and what became of it.

It has no owner, so it outlives the grant, the Bastion and the Cluster. It has no status either,
because a backup may drop that.
"""

from functools import cached_property

from pydantic import Field

from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import text
from capz_bastion.api.status import StatusModel


class RecordSpec(StatusModel):
    cluster_name: str = Field(max_length=63, description="The Cluster, in the same namespace.")
    grant: str = Field("", description="The BastionGrant's name.")
    grant_uid: str = Field("", alias="grantUID", description="The BastionGrant's UID.")
    user: str = Field("", description="Who asked.")
    verified: bool = Field(
        False, description="Whether the admission policy vouched for the names in this record."
    )
    approved_by: str = Field("", description="Who approved.")
    revoked_by: str = Field("", description="Who revoked. Empty if the grant was only deleted.")
    reason: str = Field("", description="Why access was needed.")
    cidrs: list[str] = Field([], description="Every source that the grant has listed.")
    targets: list[str] = Field([], description="The Machines that were named. None means all.")
    key_fingerprint: str = Field("", description="The key, as sshd logs it.")
    state: str = Field("", description="InForce, or the reason why the grant ended or was refused.")
    requested_at: str = Field("", description="When the grant was created.")
    expires_at: str = Field("", description="When it was last set to expire.")
    opened_at: str = Field("", description="When we began to open it. Empty if we never did.")
    ended_at: str = Field("", description="When it expired, was revoked or lost its permission.")
    closed_at: str = Field(
        "",
        description="From when nothing new could be started: its rule was seen gone, and its "
        "last certificate has ended. That can be up to 5 minutes ahead.",
    )
    keys_on: list[str] = Field(
        [], description="The VMs from which Run Command has yet to remove the grant's key."
    )


class BastionGrantRecord(KubeObject):
    cluster_name = text("spec", "clusterName")

    @cached_property
    def spec(self) -> RecordSpec:
        return RecordSpec.model_validate(self.get("spec") or {})
