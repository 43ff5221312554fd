"""Ending grants: we name the revoker, delete the grant, and wait for the controller."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from capz_bastion.api.grant import BastionGrant
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import GRANT
from capz_bastion.connect.grant_states import (
    CHECK_CONTROLLER,
    has_ended,
    read_again,
    retry,
    state_of,
)
from capz_bastion.connect.local_grants import LocalGrant
from capz_bastion.errors import BastionError, Waiting
from capz_bastion.reasons import Reason

# How long the revoker's name may hold up the deletion.
_NAMING_SECONDS = 3


@dataclass
class Revocation:
    # As it was last seen.
    grant: BastionGrant
    error: BastionError | None = None
    # When its last certificate ends, if it had one.
    certified_until: str = ""
    # Whether the API server has taken the revocation, so that no certificate follows.
    is_stored: bool = False

    def saw(self, live: BastionGrant) -> None:
        self.grant = live
        self.is_stored = self.is_stored or live.is_revoked
        self.certified_until = max(self.certified_until, live.status.certificate_expires_at)


async def revoke_each(
    kube: Kube, grants: Sequence[BastionGrant], timeout: float
) -> list[Revocation]:
    """End the grants at the same time. One that fails doesn't keep the others open."""

    async def end(grant: BastionGrant) -> Revocation:
        revocation = Revocation(grant)
        revocation.saw(grant)
        try:
            await _end(kube, revocation, timeout)
        except BastionError as error:
            revocation.error = error
        return revocation

    return await asyncio.gather(*map(end, grants))


async def delete(kube: Kube, grant: BastionGrant, timeout: float) -> None:
    """Delete the grant, and its key if that is on this machine."""
    LocalGrant.of(grant).remove()
    try:
        await retry(timeout, lambda: kube.delete(GRANT, grant))
    except BastionError as error:
        cause = f"grant {grant.name} stays until {grant.expires_at}: {error}"
        fix = f"run `capz-bastion revoke {grant.cluster_name} {grant.name} -n {grant.namespace}`"
        raise BastionError(error.reason, cause, fix) from None


async def _end(kube: Kube, revocation: Revocation, timeout: float) -> None:
    # An older role or CRD doesn't allow the name, and ending the grant matters more.
    with suppress(BastionError, TimeoutError):
        await _name_revoker(kube, revocation)
    grant = revocation.grant
    await delete(kube, grant, timeout)
    revocation.is_stored = True
    if grant.may_be_open and not grant.has_our_finalizer:
        cause = f"grant {grant.name} is revoked, but had lost the finalizer that confirms it"
        fix = f"check with `capz-bastion audit {grant.cluster_name} -n {grant.namespace}`"
        raise BastionError(Reason.GRANT_OVERDUE, cause, fix)

    async def require_gone() -> None:
        if live := await read_again(kube, grant):
            revocation.saw(live)
            why = state_of(live).cause
            cause = f"grant {grant.name} is revoked, but its rule may still be there: {why}"
            raise Waiting(Reason.TIMED_OUT, cause, CHECK_CONTROLLER)

    await retry(timeout, require_gone)


async def _name_revoker(kube: Kube, revocation: Revocation) -> None:
    grant = revocation.grant
    if has_ended(grant) or not (me := await kube.user_name()):
        return
    changes = {"metadata": {"uid": grant.uid}, "spec": {"revokedBy": me}}
    live: BastionGrant | None = await kube.patch(GRANT, grant, changes, guard=False)
    # Without a finalizer the grant would be gone before the controller has read the name.
    async with asyncio.timeout(_NAMING_SECONDS):
        while live:
            revocation.saw(live)
            is_read = live.status.observed_generation >= live.generation
            if is_read or live.has_our_finalizer or not live.revoked_by:
                return
            await asyncio.sleep(0.1)
            live = await read_again(kube, live)
