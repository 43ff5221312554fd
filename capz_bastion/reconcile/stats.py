"""The few facts about a cluster that the metrics count across the fleet."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.status import ConditionType


@dataclass(frozen=True, slots=True)
class ClusterStats:
    # Each Bastion's strategy, and the reason of its Ready condition.
    bastions: tuple[tuple[str, str], ...] = ()
    ssh_open: bool = False
    # When each grant that may have a rule should lose it.
    grant_ends: tuple[datetime, ...] = ()

    @classmethod
    def of(cls, bastions: list[Bastion], grants: list[BastionGrant]) -> Self:
        statuses = [bastion.status for bastion in bastions]
        closed = (status.condition(ConditionType.PUBLIC_SSH_CLOSED) for status in statuses)
        ends = (grant.deleted_at or grant.expires_at for grant in grants if grant.has_our_finalizer)
        return cls(
            tuple((s.strategy, s.reason(ConditionType.READY) or "Unknown") for s in statuses),
            any(condition and condition.status == "False" for condition in closed),
            # RFC 3339 allows a lower-case t and z, and Python doesn't.
            tuple(datetime.fromisoformat(end.upper()) for end in ends),
        )
