"""Finding out whose names the admission policy vouches for."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from capz_bastion.api import policy
from capz_bastion.api.grant import BastionGrant
from capz_bastion.clients.kube.client import Forbidden, Kube, Refused
from capz_bastion.clients.kube.kinds import GRANT
from capz_bastion.clients.kube.policy import read_policy
from capz_bastion.errors import Finding, Transient
from capz_bastion.planner.access.verification import (
    NOT_ENFORCED,
    PolicyState,
    Verification,
    awaits_verification,
    unverified,
)


class Verifier:
    def __init__(self, kube: Kube) -> None:
        self._kube, self._last = kube, PolicyState()

    async def read(self, now: datetime) -> PolicyState:
        """Remembers when an edited policy was first seen. Raises Transient."""
        state = await read_policy(self._kube, now)
        if state.version and state.version == self._last.version:
            state = replace(state, since=self._last.since)
        self._last = state if state.version else self._last
        return state

    async def verify(self, grants: Sequence[BastionGrant], now: datetime) -> Verification:
        """Call this after the grants were read, so that the policy is known to cover that read."""
        named = [grant for grant in grants if grant.user]
        if not named:
            return Verification()
        try:
            state = await self.read(now)
            doubts = await asyncio.gather(*(self._doubt(state, grant) for grant in named))
        except Transient as error:
            return Verification(error=error)
        return Verification(state.version, dict(zip((g.name for g in named), doubts, strict=True)))

    async def _doubt(self, state: PolicyState, grant: BastionGrant) -> Finding | None:
        is_edited = grant.generation != grant.status.observed_generation
        if (doubt := state.doubt(grant)) or (grant.is_verified and not is_edited):
            return doubt
        if not (grant.is_verified or awaits_verification(grant)):
            return Verification().doubt(grant)
        # An API server can store a policy without enforcing it, so try an edit that it forbids.
        try:
            await self._kube.try_patch(GRANT, grant, {"spec": {"user": None}})
        except (Refused, Forbidden) as error:
            if f"ValidatingAdmissionPolicy '{policy.NAME}'" in str(error):
                return None
            why = f"something else answered our test of the admission policy: {error}"
            return unverified(why, "let the controller patch grants")
        return unverified(NOT_ENFORCED.cause, NOT_ENFORCED.fix)
