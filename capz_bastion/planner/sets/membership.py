"""Which set serves each cluster, and why a set that matches doesn't."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from capz_bastion.api import marks
from capz_bastion.api.bastion_set import BastionSet
from capz_bastion.errors import Finding
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.names import clip, digest
from capz_bastion.model.selectors import selects
from capz_bastion.planner.sets.fleet import BastionSummary, ClusterSummary, Fleet
from capz_bastion.reasons import Reason


@dataclass(frozen=True, slots=True)
class Member:
    """A cluster with a Bastion that a set wrote."""

    cluster: ClusterSummary
    bastion: BastionSummary

    @property
    def key(self) -> ClusterKey:
        return self.cluster.key

    @property
    def paused(self) -> bool:
        """Then we write nothing: `clusterctl move` may be taking it away, or bringing it."""
        return self.cluster.paused or self.bastion.paused


@dataclass
class Membership:
    """One set's clusters."""

    # Their Bastion may still have the label of a set that has given them up.
    members: list[Member] = field(default_factory=list)
    # Those that need a Bastion, and the name for it.
    missing: dict[ClusterKey, str] = field(default_factory=dict)
    # Those of them that are losing their hosts, because someone has deleted their Bastion.
    lost: set[ClusterKey] = field(default_factory=set)
    skipped: dict[ClusterKey, Finding] = field(default_factory=dict)
    # Those of the skipped that got a Bastion of their own after ours.
    superseded: list[Member] = field(default_factory=list)
    # Those that have this set's Bastion and no longer match, unless another set takes over.
    unmatched: list[Member] = field(default_factory=list)

    @property
    def matched(self) -> int:
        return len(self.members) + len(self.missing) + len(self.skipped)


def memberships(sets: Iterable[BastionSet], fleet: Fleet) -> dict[str, Membership]:
    """By the set's name. A set that is being deleted matches nothing."""
    oldest_first = sorted(sets, key=lambda found: (found.created_at, found.name))
    result = {found.name: Membership() for found in oldest_first}
    pruning = {found.name for found in oldest_first if found.prunes}
    selectors = [
        (found.name, found.namespace_selector, found.cluster_selector)
        for found in oldest_first
        if not found.deleting
    ]
    for key in sorted(fleet.clusters, key=str):
        cluster, namespace = fleet.clusters[key], fleet.namespaces.get(key.namespace)
        if namespace is None:
            continue  # Without its labels we can't tell that it doesn't match.
        matching = [
            name
            for name, namespaces, clusters in selectors
            if selects(namespaces, namespace) and selects(clusters, cluster.labels)
        ]
        ours = [Member(cluster, found) for found in fleet.bastions.get(key, ()) if found.set_name]
        ours.sort(key=lambda member: member.bastion.seniority)
        writer = ours[0].bastion.set_name if ours else ""
        # Otherwise one wrong label would hand a cluster to a set that may admit far more.
        is_kept = bool(ours) and writer not in matching and writer not in pruning
        if matching and is_kept:
            cause = f"it keeps the Bastion that set {writer} wrote"
            fix = f"to hand it over, label Bastion {ours[0].bastion.name} {marks.SET}={matching[0]}"
            result[matching[0]].skipped[key] = Finding(Reason.LEFT_BEHIND, cause, fix)
        elif matching:
            _assign(result[matching[0]], matching[0], cluster, ours, fleet)
        for name in matching[1:]:
            cause, fix = f"the older set {matching[0]} matches too", "narrow one set's selectors"
            result[name].skipped[key] = Finding(Reason.OLDER_SET, cause, fix)
        if writer in result and (is_kept or not matching):
            result[writer].unmatched.append(ours[0])
    return result


def _assign(
    to: Membership, set_name: str, cluster: ClusterSummary, ours: list[Member], fleet: Fleet
) -> None:
    key = cluster.key
    own = [bastion for bastion in fleet.bastions.get(key, ()) if not bastion.set_name]
    successor = next((bastion for bastion in own if not bastion.is_for_capz), None)
    if successor:
        to.superseded += ours
        to.skipped[key] = Finding(Reason.OWN_BASTION, f"it has its own Bastion, {successor.name}")
    elif ours:
        to.members.append(ours[0])
    elif own or cluster.has_bastion_spec:
        to.skipped[key] = Finding(Reason.OWN_BASTION, "its AzureCluster has a bastionSpec")
    elif cluster.has_bastion_spec is None:
        to.skipped[key] = Finding(Reason.WAITING_FOR_NETWORK, "it has no AzureCluster yet")
    elif cluster.paused:
        to.skipped[key] = Finding(Reason.PAUSED, "it is paused", "unpause it")
    elif name := _free_name(set_name, key, fleet):
        to.missing[key] = name
        to.lost |= {key} & fleet.being_removed
    else:
        cause, fix = "other Bastions have the names that we would use", "wait, or rename one"
        to.skipped[key] = Finding(Reason.CONFLICT, cause, fix)


def bastion_names(set_name: str, key: ClusterKey) -> tuple[str, str]:
    """Never the cluster's plain name, which its owner is likely to give a Bastion of their own.

    The second lets a new Bastion take over from one that is still being deleted.
    """
    plain = clip(f"{key.cluster}-{set_name}", 100)
    return plain, f"{plain}-{digest([key.cluster, set_name], 5)}"


def _free_name(set_name: str, key: ClusterKey, fleet: Fleet) -> str:
    names = bastion_names(set_name, key)
    return next((name for name in names if (key.namespace, name) not in fleet.taken_names), "")
