"""What a BastionSet does to each cluster, and at what pace."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from capz_bastion.api.raw import Json
from capz_bastion.model.cluster_key import ClusterKey

Outcome = Literal["create", "update", "keep", "skip", "leave", "handOver", "prune"]


@dataclass(frozen=True)
class Reach:
    cluster: ClusterKey
    outcome: Outcome
    why: str = ""
    # The name of the set's Bastion, if the cluster has or gets one.
    bastion: str = ""
    # The fields of the Bastion's spec that change without a turn, and those that wait for one.
    at_once: Sequence[str] = ()
    paced: Sequence[str] = ()
    # Whether the paced fields change now. None if there are none, or the fleet wasn't read.
    has_turn: bool | None = None
    # Whether the change that waits for no turn replaces jump VMs.
    replaces_at_once: bool = False

    def wire(self) -> Json:
        return {
            "namespace": self.cluster.namespace,
            "cluster": self.cluster.cluster,
            "action": self.outcome,
            "why": self.why or None,
            "bastion": self.bastion or None,
            "atOnce": list(self.at_once),
            "paced": list(self.paced),
            "hasTurn": self.has_turn,
            "replacesAtOnce": self.replaces_at_once,
        }


@dataclass(frozen=True)
class Rollout:
    # As it is written, and as a number of clusters.
    max_unavailable: str
    at_a_time: int
    # The clusters that use some of that up already.
    unavailable: Sequence[ClusterKey]

    def wire(self) -> Json:
        return {
            "maxUnavailable": self.max_unavailable,
            "atATime": self.at_a_time,
            "unavailable": [str(key) for key in self.unavailable],
        }
