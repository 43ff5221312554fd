"""One pass over all BastionSets: read the fleet, plan, write Bastions, and write each status.

Sets compete for clusters, so they are planned together.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from capz_bastion.api import marks
from capz_bastion.api.bastion_set import BastionSet, SetStatus
from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.fleet import read_fleet, read_fleet_of_one
from capz_bastion.clients.kube.kinds import BASTION, BASTION_SET
from capz_bastion.errors import BastionError, Finding, Stale, Transient
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.plan import ConditionResult
from capz_bastion.planner.sets import status
from capz_bastion.planner.sets.planner import SetPlan, SetStep, plan_sets
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.apply import EVENT_REASONS
from capz_bastion.reconcile.events import record_event
from capz_bastion.reconcile.status import as_finding, next_condition
from capz_bastion.text import some_of

log = logging.getLogger(__name__)

_WRITES_AT_ONCE = 4
_ROUTINE = (Reason.READY, Reason.NO_MATCH, Reason.ROLLING_OUT, Reason.PROGRESSING, Reason.REMOVING)


async def list_sets(kube: Kube, watch_filter: str | None) -> list[BastionSet]:
    labels = {marks.WATCH_FILTER: watch_filter} if watch_filter else None
    return await kube.list(BASTION_SET, labels=labels)


@dataclass
class SetPass:
    kube: Kube
    watch_filter: str | None
    now: datetime
    # Whether a set has been edited since the pass began. It then starts no more writes.
    is_outdated: Callable[[], bool] = lambda: False
    # The clusters whose last write was refused. The pass keeps this up to date for the next one.
    refused: set[ClusterKey] = field(default_factory=set)
    # Whether a step was left for the next pass, which no event may ask for.
    is_unfinished: bool = field(default=False, init=False)

    async def run(self) -> list[BastionSet]:
        """Returns the sets as they are stored afterwards."""
        if not (sets := await list_sets(self.kube, self.watch_filter)):
            return []
        try:
            fleet = await read_fleet(self.kube, self.watch_filter)
            self.refused.intersection_update(fleet.clusters)
            plans = plan_sets(sets, fleet, self.now, self.refused)
        except Exception as error:
            # Not even a bug of ours may leave Ready standing.
            bug = Finding(Reason.INTERNAL_ERROR, "the pass ended early", "see the log")
            why = as_finding(error) if isinstance(error, BastionError) else bug
            for bastion_set in sets:
                with suppress(BastionError):
                    await self._report_unread(bastion_set, why)
            raise
        failures: dict[str, dict[ClusterKey, Finding]] = defaultdict(dict)
        done: dict[str, list[SetStep]] = defaultdict(list)
        # Updates go first, since they may end someone's access.
        steps = sorted((s for plan in plans for s in plan.steps), key=lambda s: s.verb != "update")
        pending = iter(steps)
        await asyncio.gather(*(self._work(pending, done, failures) for _ in range(_WRITES_AT_ONCE)))
        stored = []
        for plan in plans:
            name = plan.bastion_set.name
            await self._record_events(plan.bastion_set, done[name])
            try:
                stored.append(await self._report(plan, failures[name]))
            except BastionError as error:
                _log(name, error)
                stored.append(plan.bastion_set)
                self.is_unfinished = True
        return stored

    async def _work(
        self,
        steps: Iterator[SetStep],
        done: dict[str, list[SetStep]],
        failures: dict[str, dict[ClusterKey, Finding]],
    ) -> None:
        """One cluster that refuses a write doesn't keep the others from theirs."""
        for step in steps:
            try:
                if self.is_outdated():
                    raise _changed("a set")
                await (self._update(step) if step.verb == "update" else self._add_or_remove(step))
                done[step.set_name].append(step)
                self.refused.discard(step.cluster)
            except BastionError as error:
                _log(f"{step.set_name}: {step.cluster}", error)
                if isinstance(error, Transient):
                    self.is_unfinished = True
                else:
                    self.refused.add(step.cluster)
                if not isinstance(error, Stale):
                    failures[step.set_name][step.cluster] = as_finding(error)

    # The Bastion's own pass may write its status between our read and our write.
    @retry(retry=retry_if_exception_type(Stale), stop=stop_after_attempt(3), reraise=True)
    async def _update(self, step: SetStep) -> None:
        live, before = await self.kube.get(BASTION, step.cluster.namespace, step.name), step.before
        is_as_read = (
            live
            and before
            and (live.uid, live.generation) == (before.uid, before.generation)
            and live.set_name == before.set_name
        )
        if live is None or not is_as_read or live.deleting or live.paused:
            raise _changed(f"Bastion {step.name}")
        await self.kube.replace(BASTION, step.body(live))

    async def _add_or_remove(self, step: SetStep) -> None:
        """Listing a fleet takes a while, so the step is planned again from fresh reads."""
        sets, fleet = await asyncio.gather(
            list_sets(self.kube, self.watch_filter),
            read_fleet_of_one(self.kube, step.cluster, self.watch_filter),
        )
        planned = (again for plan in plan_sets(sets, fleet, self.now) for again in plan.steps)
        if not any(_is_same(step, again) for again in planned):
            raise _changed(f"cluster {step.cluster}")
        if step.before is None:
            await self.kube.create(BASTION, step.body())
        else:
            metadata = {"namespace": step.cluster.namespace, "name": step.name}
            await self.kube.delete(BASTION, {"metadata": metadata | {"uid": step.before.uid}})

    async def _record_events(self, bastion_set: BastionSet, done: list[SetStep]) -> None:
        """One for each kind of step, because a pass may write thousands."""
        clusters: dict[tuple[Reason, str], list[str]] = defaultdict(list)
        for step in (step for step in done if step.why):
            clusters[EVENT_REASONS[step.verb], step.why].append(str(step.cluster))
        for (reason, why), names in clusters.items():
            await record_event(self.kube, bastion_set, reason, f"{some_of(names, 10)}: {why}")

    async def _report(self, plan: SetPlan, failures: dict[ClusterKey, Finding]) -> BastionSet:
        found = plan.bastion_set
        wanted = (
            found.finalizers_with_ours if plan.needs_finalizer else found.finalizers_without_ours
        )
        if wanted != found.finalizers and not (found.deleting and plan.needs_finalizer):
            found = await self.kube.patch(BASTION_SET, found, {"metadata": {"finalizers": wanted}})
        if found.deleting and not plan.needs_finalizer:
            return found
        rollout = status.up_to_date(plan, failures, self.now)
        results = {
            ConditionType.READY: status.ready(plan, rollout),
            ConditionType.UP_TO_DATE: rollout,
        }
        return await self._write_status(found, status.counts(plan, failures), results)

    async def _report_unread(self, bastion_set: BastionSet, why: Finding) -> None:
        cause = f"the fleet can't be read, so nothing is written: {why}"
        unknown = ConditionResult(None, Finding(why.reason, cause))
        results = dict.fromkeys((ConditionType.READY, ConditionType.UP_TO_DATE), unknown)
        await self._write_status(bastion_set, bastion_set.status, results)

    async def _write_status(
        self, found: BastionSet, counts: SetStatus, results: dict[ConditionType, ConditionResult]
    ) -> BastionSet:
        before, generation = found.status, found.generation
        conditions = [
            next_condition(before, *item, generation, self.now) for item in results.items()
        ]
        after = counts.model_copy(update={"conditions": conditions})
        if after == before:
            return found
        found = await self.kube.replace(
            BASTION_SET, found | {"status": after.stored()}, status=True
        )
        rollout = results[ConditionType.UP_TO_DATE].finding
        if rollout.reason != before.reason(ConditionType.UP_TO_DATE):
            warn = rollout.reason not in _ROUTINE
            await record_event(self.kube, found, rollout.reason, str(rollout), warn=warn)
        return found


def _is_same(step: SetStep, other: SetStep) -> bool:
    return (step.verb, step.set_name, step.spec) == (other.verb, other.set_name, other.spec)


def _log(what: str, error: BastionError) -> None:
    log.log(
        logging.DEBUG if isinstance(error, Stale) else logging.WARNING, "set %s: %s", what, error
    )


def _changed(what: str) -> Stale:
    return Stale(Reason.OBJECT_CHANGED, f"{what} changed during the pass")
