"""Giving a grant back the time that it spends waiting for an on-demand bastion."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import LONGEST_GRANT, LONGEST_WAKE, BastionGrant
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import GRANT
from capz_bastion.connect.endpoints import access_rules
from capz_bastion.connect.grant_states import has_ended, moment_of, read_again
from capz_bastion.errors import BastionError, Stale
from capz_bastion.text import duration_of, timestamp

# A new expiry rewrites the grant's rule, which a smaller difference isn't worth.
_TOLERANCE = timedelta(seconds=1)


def wake_notice(bastion: Bastion) -> str:
    if "azureBastion" in bastion.raw_spec:
        return "The bastion is idle. Azure takes about ten minutes to build its host."
    return "The bastion is idle. Starting its VM takes a few minutes."


@dataclass(frozen=True)
class GrantTime:
    """How long a grant is to last from the moment that it can be used."""

    duration: timedelta
    # An approved grant can't be extended, so it asks for this much more, and gives it back.
    reserve: timedelta = timedelta(0)

    @classmethod
    def on(cls, bastion: Bastion, duration: timedelta) -> Self:
        rules = access_rules(bastion)
        if not (bastion.is_idle and rules.require_approval):
            return cls(duration)
        room = (duration_of(rules.max_duration) or duration) - duration
        return cls(duration, max(min(LONGEST_WAKE, room), timedelta(0)))

    async def keep_alive(self, kube: Kube, grant: BastionGrant) -> None:
        """Extend a grant that could expire before the bastion is awake."""
        if not grant.approved_by and grant.ends_at - datetime.now(UTC) < self.duration / 2:
            await _set_end(kube, grant, self._end_of(grant))

    async def start(
        self, kube: Kube, grant: BastionGrant, notify: Callable[[str], None]
    ) -> BastionGrant:
        """Call this once the grant is usable. Returns it with the end that it has then."""
        if not (grant.has_waited or self.reserve):
            return grant
        end = self._end_of(grant)
        grant = await _set_end(kube, grant, min(end, grant.ends_at) if grant.approved_by else end)
        if grant.ends_at < end - _TOLERANCE:
            notify(f"The time of the wait can't be added: the grant ends at {grant.expires_at}.")
        return grant

    def _end_of(self, grant: BastionGrant) -> datetime:
        now = datetime.now(UTC)
        start = min(moment_of(grant.status.starts_at) or now, now) if grant.has_waited else now
        ceiling = datetime.fromisoformat(grant.created_at) + LONGEST_GRANT
        return min(start + self.duration, ceiling)


async def _set_end(kube: Kube, grant: BastionGrant, end: datetime) -> BastionGrant:
    """Returns the grant as it was if that fails, since it is still good until its old end."""
    if abs(end - grant.ends_at) <= _TOLERANCE:
        return grant
    live: BastionGrant | None = grant
    # Only a write to the status is worth another attempt. An edit may be meant to end the grant.
    while live and live["spec"] == grant["spec"] and not has_ended(live):
        try:
            try:
                return await kube.patch(GRANT, live, {"spec": {"expiresAt": timestamp(end)}})
            except Stale:
                live = await read_again(kube, grant)
        except BastionError:
            break
    return grant
