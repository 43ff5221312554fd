"""A command's way in once its grant, if it has one, is in force. It makes sessions ready to use."""

import asyncio
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Kube
from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.grant_states import Notify, moment_of, read_again
from capz_bastion.connect.local_grants import LocalGrant
from capz_bastion.connect.session import Session
from capz_bastion.connect.ssh_config import Preferences
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError

# Packets can follow a new rule long after Azure has reported it. 80 seconds have been seen.
LAG = timedelta(minutes=2)
_LEAST_CERTIFICATE_LIFE = timedelta(minutes=1)


@dataclass
class Entry:
    kube: Kube
    access: ClusterAccess
    local: LocalGrant | None
    preferences: Preferences
    notify: Notify
    has_woken: bool = False
    _renewing: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    @property
    def grant(self) -> BastionGrant | None:
        return self.local.grant if self.local else None

    def session(self, target: Target | None) -> Session:
        return self.prepare(Session(self.access, target, self.preferences, self.notify))

    def prepare(self, session: Session) -> Session:
        session.use_grant(self.local, self.renew_certificate)
        if self.has_woken:
            session.expect_boot()
        if lag := self._lag_left():
            session.keep_trying(lag.total_seconds(), "Azure may still be applying the grant.")
        return session

    async def renew_certificate(self) -> None:
        """Fetch the newest certificate if ours is about to end."""
        async with self._renewing:
            if not (self.local and self.local.has_key and self.grant):
                return
            ends = moment_of(self.grant.status.certificate_expires_at)
            if ends and ends - datetime.now(UTC) > _LEAST_CERTIFICATE_LIFE:
                return
            try:
                if (live := await read_again(self.kube, self.grant)) and live.status.certificate:
                    self.local.save_certificate(live.status.certificate)
                    self.local.grant = live
            except BastionError as error:
                self.notify(f"The certificate can't be renewed: {error}")

    def _lag_left(self) -> timedelta:
        if not (self.grant and self.grant.cidrs):
            return timedelta(0)
        ready, now = self.grant.status.condition(ConditionType.READY), datetime.now(UTC)
        opened = moment_of(ready.last_transition_time if ready else "") or now
        return max(min(opened, now) + LAG - now, timedelta(0))
