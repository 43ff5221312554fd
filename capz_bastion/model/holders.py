"""Who holds access to a cluster now, for the commands that report it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from capz_bastion.api.grant import BastionGrant
from capz_bastion.text import timestamp


@dataclass(frozen=True)
class Holder:
    """The field names are also JSON keys of `audit` and `plan`."""

    grant: str
    # `ending`: the grant no longer counts, but its last certificate is still valid.
    state: Literal["open", "ending"]
    user: str
    verified: bool
    approved_by: str
    reason: str
    sources: tuple[str, ...]
    # Empty means every machine.
    targets: tuple[str, ...]
    expires_at: str

    @property
    def who(self) -> str:
        if not self.user:
            return "an unnamed user"
        return self.user if self.verified else f"{self.user} (unverified)"


def holders_among(
    grants: Iterable[BastionGrant], active: Collection[str], now: datetime
) -> list[Holder]:
    """`active` has the names of the grants that the bastion's rules admit."""
    holders = []
    for grant in sorted(grants, key=lambda grant: grant.name):
        is_open, last = grant.name in active, grant.status.certificate_expires_at
        if is_open or last > timestamp(now):
            holder = Holder(
                grant=grant.name,
                state="open" if is_open else "ending",
                user=grant.user,
                verified=grant.is_verified,
                approved_by=grant.approved_by,
                reason=grant.reason,
                sources=tuple(grant.cidrs),
                targets=tuple(grant.targets),
                expires_at=timestamp(grant.ends_at) if is_open else last,
            )
            holders.append(holder)
    return holders
