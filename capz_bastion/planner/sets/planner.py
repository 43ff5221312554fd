"""From the sets and the fleet to the writes of Bastions that are due now."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.bastion_set import TEMPLATE_PATH, BastionSet
from capz_bastion.api.raw import Json, merged
from capz_bastion.errors import SpecError
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.access.rules import access_errors
from capz_bastion.planner.nsg.sources import narrowed_spec
from capz_bastion.planner.plan import Verb
from capz_bastion.planner.sets.changes import spec_before_turn
from capz_bastion.planner.sets.fleet import BastionSummary, Fleet
from capz_bastion.planner.sets.membership import Member, Membership, memberships
from capz_bastion.planner.sets.rollout import next_turns
from capz_bastion.planner.strategies.select import check_spec
from capz_bastion.text import timestamp


@dataclass(frozen=True, slots=True)
class SetStep:
    """One write of a Bastion."""

    verb: Verb
    cluster: ClusterKey
    name: str
    set_name: str
    # Shown in the set's events. Empty for a write that only changes our marks.
    why: str
    # Without `clusterName`.
    spec: Json = field(default_factory=dict)
    rolling_since: str = ""
    # The Bastion as it was read. It must not have changed by the time of the write.
    before: BastionSummary | None = None

    def body(self, live: Bastion | None = None) -> Bastion:
        """The Bastion to store. No set owns it, so it outlives its set and moves without it."""
        metadata = {
            "namespace": self.cluster.namespace,
            "name": self.name,
            "labels": {marks.SET: self.set_name},
            "annotations": {marks.ROLLING_SINCE: self.rolling_since or None},
        }
        typed = {"apiVersion": marks.API_VERSION, "kind": "Bastion", "metadata": metadata}
        spec = {"clusterName": self.cluster.cluster, **self.spec}
        return Bastion(merged(live or {}, typed) | {"spec": spec})


@dataclass(frozen=True)
class SetPlan:
    bastion_set: BastionSet
    clusters: Membership
    steps: tuple[SetStep, ...]
    # Why the template can't be used.
    error: SpecError | None = None

    @property
    def needs_finalizer(self) -> bool:
        """Only a set that prunes has anything to do when it is deleted."""
        found = self.bastion_set
        return found.prunes and not (found.deleting and not self.clusters.unmatched)


def plan_sets(
    sets: Iterable[BastionSet], fleet: Fleet, now: datetime, refused: Container[ClusterKey] = ()
) -> list[SetPlan]:
    """`refused` are the clusters whose last write was refused."""
    by_name = {found.name: found for found in sets}
    found = memberships(by_name.values(), fleet)
    return [
        _plan_set(by_name[name], clusters, timestamp(now), refused)
        for name, clusters in found.items()
    ]


def template_error(bastion_set: BastionSet) -> SpecError | None:
    """The mistakes that would show in every cluster."""
    try:
        template = bastion_set.spec.template.spec
        SpecError.check(access_errors(template.access, f"{TEMPLATE_PATH}.access"))
        check_spec(template, TEMPLATE_PATH)
    except SpecError as error:
        return error
    return None


def _plan_set(
    bastion_set: BastionSet, clusters: Membership, now: str, refused: Container[ClusterKey]
) -> SetPlan:
    name, template = bastion_set.name, dict(bastion_set.template)
    error = template_error(bastion_set)
    if error:
        steps = list(_narrowing(name, template, clusters.members))
    else:
        steps = list(_updates(bastion_set, clusters, now, refused))
        for key, bastion in clusters.missing.items():
            # Otherwise deleting a stuck Bastion would pass its turn on.
            since = now if key in clusters.lost else ""
            why = "matches, and had no bastion"
            steps.append(SetStep("create", key, bastion, name, why, template, since))
    # The cluster's own Bastion takes over the hosts and the deny from one that is being deleted.
    steps += _deletions(name, clusters.superseded, "has a Bastion of its own, which takes over")
    if bastion_set.prunes and (bastion_set.deleting or not error):
        steps += _deletions(name, clusters.unmatched, "no longer matches, and prune is true")
    return SetPlan(bastion_set, clusters, tuple(steps), error)


def _updates(
    bastion_set: BastionSet, clusters: Membership, now: str, refused: Container[ClusterKey]
) -> Iterator[SetStep]:
    template, members, lost = dict(bastion_set.template), clusters.members, len(clusters.lost)
    specs = {id(member.bastion.spec): member.bastion.spec for member in members}
    before_turn = {key: spec_before_turn(spec, template) for key, spec in specs.items()}
    waiting = [member for member in members if before_turn[id(member.bastion.spec)] != template]
    most = bastion_set.spec.most_unavailable(len(members) + lost) - lost
    turns = next_turns(members, waiting, most, refused)
    for member in members:
        bastion, update = member.bastion, partial(_update, bastion_set.name, member)
        since = bastion.rolling_since if bastion.is_rolling else ""
        if member.key in turns:
            since = now if since or (bastion.is_built and not bastion.suspended) else ""
            yield from update("has its turn in the rollout", template, since)
        else:
            why = "gets the changes that wait for no turn"
            yield from update(why, before_turn[id(bastion.spec)], since)


def _narrowing(set_name: str, template: Json, members: list[Member]) -> Iterator[SetStep]:
    """A template that can't be used still takes away the sources that it drops."""
    for member in members:
        spec, since = narrowed_spec(member.bastion.spec, template), member.bastion.rolling_since
        yield from _update(set_name, member, "loses a source that the template drops", spec, since)


def _update(set_name: str, member: Member, why: str, spec: Json, since: str) -> Iterator[SetStep]:
    bastion = member.bastion
    is_same = (spec, since, set_name) == (bastion.spec, bastion.rolling_since, bastion.set_name)
    if not (is_same or member.paused):
        why = why if spec != bastion.spec else ""
        yield SetStep("update", member.key, bastion.name, set_name, why, spec, since, bastion)


def _deletions(set_name: str, members: list[Member], why: str) -> Iterator[SetStep]:
    for member in (member for member in members if not member.paused):
        yield SetStep(
            "delete", member.key, member.bastion.name, set_name, why, before=member.bastion
        )
