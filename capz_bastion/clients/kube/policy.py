"""Reading the admission policy for grants."""

import asyncio
from datetime import datetime

from capz_bastion.api import policy
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import POLICY, POLICY_BINDING
from capz_bastion.errors import BastionError, Transient
from capz_bastion.planner.access.verification import PolicyState
from capz_bastion.reasons import Reason


async def read_policy(kube: Kube, now: datetime) -> PolicyState:
    """Raises Transient if the API server gives no answer."""
    reads = (kube.get(kind, None, policy.NAME) for kind in (POLICY, POLICY_BINDING))
    try:
        live, binding = await asyncio.gather(*reads)
    except Transient:
        raise
    except BastionError as error:
        if error.reason == Reason.NOT_INSTALLED:
            return PolicyState.broken("admission policies need Kubernetes 1.30 or newer")
        return PolicyState.broken("we may not read the admission policy, so it may be missing")
    return PolicyState.of(live, binding, now)
