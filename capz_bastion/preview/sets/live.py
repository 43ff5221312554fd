"""One set, stored or from a file, against the live fleet. Nothing here writes."""

import asyncio
from dataclasses import replace
from pathlib import Path

from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.kube.cluster_objects import read_cluster_objects
from capz_bastion.clients.kube.fleet import read_fleet
from capz_bastion.clients.kube.kinds import BASTION_SET
from capz_bastion.clients.kube.object_index import LiveNodeObjects, read_node_objects
from capz_bastion.errors import BastionError, SpecError, Stale
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.preview.edits import edit
from capz_bastion.preview.live import plan_bastions
from capz_bastion.preview.loading.manifests import Manifests
from capz_bastion.preview.reach import Reach
from capz_bastion.preview.report import BastionPlan, PlanReport
from capz_bastion.preview.sets.applied import apply_reach
from capz_bastion.preview.sets.outcomes import SetOutcome, set_outcomes
from capz_bastion.preview.sets.sources import sets_after_apply
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.reader import LiveReader, open_reader
from capz_bastion.text import some_of

_CLUSTERS_AT_ONCE = 8


async def plan_live_set(
    name: str,
    files: list[str],
    *,
    kubeconfig: Path | None,
    context: str | None,
    endpoints: CloudUrls,
    use_cluster_identity: bool,
) -> PlanReport:
    manifests = _read(files, name) if files else None
    async with open_reader(
        kubeconfig, context, endpoints, use_cluster_identity=use_cluster_identity
    ) as reader:
        # Sets compete for clusters, so all of them are planned, and one is shown.
        sources = sets_after_apply(await reader.kube.list(BASTION_SET), manifests)
        SpecError.check(error for source in sources.values() for error in source.errors)
        if name not in sources:
            fix = f"name one of {some_of(sorted(sources), 10)}" if sources else "pass its file"
            raise BastionError(Reason.NOT_FOUND, f"there is no BastionSet {name}", fix)
        outcomes = set_outcomes(sources, await read_fleet(reader.kube))
        outcome = next(found for found in outcomes if found.report.name == name)
        planner = _ClusterPlanner(reader, outcome)
        ours = (r for r in outcome.report.clusters if r.outcome not in ("skip", "handOver"))
        bastions = await asyncio.gather(*map(planner.plan, ours))
    return PlanReport(bastions, sets=[outcome.report])


def _read(files: list[str], name: str) -> Manifests:
    manifests = Manifests.read(files, "default")
    SpecError.check(manifests.errors)
    if manifests.get("BastionSet", "", name) is None:
        cause = f"the files hold no BastionSet {name}"
        raise SpecError(Reason.NOT_FOUND, cause, "check the name, or pass no file to see drift")
    return manifests


class _ClusterPlanner:
    """Plans a set's clusters, a few at a time."""

    def __init__(self, reader: LiveReader, outcome: SetOutcome) -> None:
        self._reader, self._outcome = reader, outcome
        self._slots = asyncio.Semaphore(_CLUSTERS_AT_ONCE)
        self._nodes: dict[str, asyncio.Task[LiveNodeObjects]] = {}

    async def plan(self, reach: Reach) -> BastionPlan:
        """A cluster that can't be read gets an error of its own, and hides no other."""
        async with self._slots:
            try:
                return await self._plan(reach)
            except BastionError as error:
                owner = reach.cluster
                failed = BastionPlan(owner.namespace, owner.cluster, None, errors=error.findings)
                return self._outcome.source.claim(failed)

    async def _plan(self, reach: Reach) -> BastionPlan:
        edited = edit(await read_cluster_objects(self._reader.kube, reach.cluster), None)
        apply_reach(edited, self._outcome, reach)
        bastions = [found for found in edited.objects.bastions if found.name == reach.bastion]
        if not bastions:
            cause = f"Bastion {reach.bastion} was deleted during the plan"
            raise Stale(Reason.OBJECT_CHANGED, cause, "plan again")
        nodes = await self._nodes_of(reach.cluster)
        return (await plan_bastions(self._reader, edited, bastions, nodes, None))[0]

    async def _nodes_of(self, owner: ClusterKey) -> LiveNodeObjects:
        """One listing serves all the clusters of a namespace."""
        if owner.namespace not in self._nodes:
            listing = read_node_objects(self._reader.kube, owner)
            self._nodes[owner.namespace] = asyncio.create_task(listing)
        return replace(await self._nodes[owner.namespace], owner=owner)
