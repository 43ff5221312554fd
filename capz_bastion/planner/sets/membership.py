"""Which set serves each cluster, and why a set that matches doesn't."""

from collections.abc import Iterable
from dataclasses import dataclass, field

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

    # Their Bastion may still have the label of the set that served them before.
    members: list[Member] = field(default_factory=list)
    # Those that need a Bastion, and the name for it.
    missing: dict[ClusterKey, str] = field(default_factory=dict)
    skipped: dict[ClusterKey, Finding] = field(default_factory=dict)
    # Those of the skipped that got a Bastion of their own after ours.
    superseded: list[Member] = field(default_factory=list)
    # Those that have this set's Bastion, and that no set matches.
    unmatched: list[Member] = field(default_factory=list)

    @property
    def matched(self) -> int:
        return len(self.members) + len(self.missing) + len(self.skipped)


def memberships(sets: Iterable[BastionSet], fleet: Fleet) -> dict[str, Membership]:
    """By the set's name. A set that is being deleted matches nothing."""
    oldest_first = sorted(sets, key=lambda found: (found.created_at, found.name))
    result = {found.name: Membership() for found in oldest_first}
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
        if matching:
            _assign(result[matching[0]], matching[0], cluster, fleet)
        for name in matching[1:]:
            cause, fix = f"the older set {matching[0]} matches too", "narrow one set's selectors"
            result[name].skipped[key] = Finding(Reason.OLDER_SET, cause, fix)
        for bastion in () if matching else fleet.bastions.get(key, ()):
            if bastion.set_name in result:
                result[bastion.set_name].unmatched.append(Member(cluster, bastion))
    return result


def _assign(to: Membership, set_name: str, cluster: ClusterSummary, fleet: Fleet) -> None:
    key, bastions = cluster.key, fleet.bastions.get(cluster.key, ())
    ours = [Member(cluster, bastion) for bastion in bastions if bastion.set_name]
    own = [bastion for bastion in bastions if not bastion.set_name]
    successor = next((bastion for bastion in own if not bastion.is_for_capz), None)
    if successor:
        to.superseded += ours
        to.skipped[key] = Finding(Reason.OWN_BASTION, f"it has its own Bastion, {successor.name}")
    elif ours:
        to.members.append(min(ours, key=lambda one: (not one.bastion.is_built, one.bastion.name)))
    elif own or cluster.has_bastion_spec:
        to.skipped[key] = Finding(Reason.OWN_BASTION, "its AzureCluster has a bastionSpec")
    elif cluster.has_bastion_spec is None:
        to.skipped[key] = Finding(Reason.WAITING_FOR_NETWORK, "it has no AzureCluster yet")
    elif cluster.paused:
        to.skipped[key] = Finding(Reason.PAUSED, "it is paused", "unpause it")
    elif name := _free_name(set_name, key, fleet):
        to.missing[key] = name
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
