"""When the hosts of an on-demand bastion may sleep.

They run while a grant is in force and for `idleAfter` after it. They also run until they have been
seen to work as they are now specified, so that a bad edit shows today and not in an incident.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from capz_bastion.api.inventory import Usage
from capz_bastion.api.spec import OnDemand
from capz_bastion.errors import Finding
from capz_bastion.model.names import digest
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.plan import ConditionResult
from capz_bastion.reasons import Reason
from capz_bastion.text import days_or_duration_of


@dataclass(frozen=True)
class Demand:
    """The default is that of a bastion that is always on."""

    # What the Bastion must store.
    usage: Usage | None = None
    asleep: bool = False
    sleeps_at: datetime | None = None
    # Whether it runs for a grant, as opposed to only proving that it works.
    in_use: bool = False

    @classmethod
    def of(cls, inputs: PlanInput, built_from: object, *, works: bool) -> Self:
        """`built_from` is JSON that tells hosts apart. `works` says that such hosts are ready."""
        if (on_demand := inputs.spec.on_demand) is None:
            return cls()
        before, now, revision = inputs.usage, inputs.now, digest(built_from)
        if inputs.grants:
            used_until: datetime | None = max(grant.expires_at for grant in inputs.grants)
        elif before.used_until:
            used_until = min(before.used_until, now)  # The last grant may have been revoked.
        else:
            used_until = now if works else None
        usage = Usage(used_until=used_until, proven=revision if works else before.proven)
        if inputs.grants or used_until is None or usage.proven != revision:
            return cls(usage, in_use=bool(inputs.grants))
        if (sleeps_at := used_until + _idle_after(on_demand)) <= now:
            return cls(usage, asleep=True)
        return cls(usage, sleeps_at=sleeps_at, in_use=True)

    def condition(self, hosts: ConditionResult, *, remaining: int) -> ConditionResult:
        """HostsReady, from what it would be if always on, and the number of hosts that exist."""
        if self.asleep and remaining:
            cause = f"the bastion is unused, so {remaining} host(s) are being deleted"
            return ConditionResult(True, Finding(Reason.GOING_IDLE, cause))
        if self.asleep:
            cause = "the bastion is unused and has no host; a grant wakes it"
            return ConditionResult(True, Finding(Reason.IDLE, cause))
        if self.in_use and hosts.finding.reason == Reason.WAITING_FOR_HOSTS:
            return replace(hosts, finding=replace(hosts.finding, reason=Reason.WAKING))
        return hosts


def on_demand_errors(on_demand: OnDemand | None, at: str) -> Iterator[Finding]:
    if on_demand and not _idle_after(on_demand):
        cause, fix = "the hosts would go before anyone could use them", "write 1s or more"
        yield Finding(Reason.INVALID_VALUE, cause, fix, f"{at}.onDemand.idleAfter")


def _idle_after(on_demand: OnDemand) -> timedelta:
    return days_or_duration_of(on_demand.idle_after) or timedelta(0)
