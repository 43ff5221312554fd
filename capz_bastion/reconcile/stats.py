"""The few facts about a cluster that are counted across the fleet."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.meta import condition_of, is_deleting


@dataclass(frozen=True, slots=True)
class ClusterStats:
    # Each Bastion's strategy, and the reason of its Ready condition.
    bastions: tuple[tuple[str, str], ...] = ()
    ssh_open: bool = False
    # When each grant that may have a rule should lose it.
    grant_ends: tuple[datetime, ...] = ()

    @classmethod
    def of(cls, bastions: list[Json], grants: list[Json]) -> Self:
        states = (
            (dig(b, "status", "strategy") or "", condition_of(b, "Ready").get("reason", "Unknown"))
            for b in bastions
        )
        closed = {condition_of(b, "PublicSSHClosed").get("status") for b in bastions}
        ends = (
            grant["metadata"]["deletionTimestamp"]
            if is_deleting(grant)
            else grant["spec"]["expiresAt"]
            for grant in grants
            if marks.FINALIZER in grant["metadata"].get("finalizers", ())
        )
        return cls(
            tuple(states),
            "False" in closed,
            tuple(datetime.fromisoformat(end.upper()) for end in ends),
        )
