"""Auditing many clusters at once, so that none stops or delays the rest."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from capz_bastion.api.raw import Json, dig
from capz_bastion.audit import keys
from capz_bastion.audit.exposure import doors_of
from capz_bastion.audit.leftovers import TAGGED, grants_in, leftovers_in
from capz_bastion.audit.machines import find_machines
from capz_bastion.audit.objects import Objects, owner_of_cluster
from capz_bastion.audit.reader import Listings, Survey, problem_of
from capz_bastion.audit.report import ClusterReport, Report
from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.azure.principal import CALLER
from capz_bastion.clients.kube.client import Forbidden
from capz_bastion.clients.kube.kinds import (
    AZURE_CLUSTER,
    AZURE_MACHINE,
    AZURE_MACHINE_POOL,
    CLUSTER,
)
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import ids
from capz_bastion.model.capi import (
    PUBLIC_CLOUD,
    AzureCluster,
    Cluster,
)
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.reader import LiveReader

_AT_ONCE = 8


@dataclass(frozen=True)
class Scope:
    # None is every namespace, and every cluster.
    namespace: str | None
    cluster: str | None = None
    # A fingerprint, to look for that key and nothing else.
    key: str | None = None
    # Where else to look for leftovers, as the caller.
    subscriptions: Sequence[str] = ()


class Audit:
    def __init__(self, live: LiveReader, scope: Scope) -> None:
        self._live, self._scope = live, scope
        self._objects, self._listings = Objects(), Listings()
        # Each login's subscriptions, and the resource groups of its clusters in them.
        self._visited: dict[tuple[Arm, str], set[str]] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def run(self, progress: Callable[[int, int], None]) -> Report:
        """`progress` hears how many clusters are done, and of how many."""
        clusters, report = await self._clusters(), Report([])
        kinds = AZURE_CLUSTER, AZURE_MACHINE, AZURE_MACHINE_POOL
        wanted = (*kinds, *keys.KINDS) if self._scope.key else kinds
        await self._objects.read(self._live.kube, wanted, self._scope.namespace)
        for audited in asyncio.as_completed([self._audit(cluster) for cluster in clusters]):
            report.clusters.append(await audited)
            progress(len(report.clusters), len(clusters))
        report.clusters.sort(key=lambda found: (found.owner.namespace, found.owner.cluster))
        if not self._scope.key:
            await self._find_leftovers(report)
        return report

    async def _clusters(self) -> list[Cluster]:
        scope = self._scope
        listed = await self._live.kube.list(CLUSTER, scope.namespace)
        found = [c for c in listed if scope.cluster in (None, owner_of_cluster(c).cluster)]
        if not (
            any(not _foreign_kind(c) for c in found) or (scope.subscriptions and not scope.cluster)
        ):
            where = f"namespace {scope.namespace}" if scope.namespace else "any namespace"
            which = f"Cluster {scope.cluster}" if scope.cluster else "Cluster"
            cause = f"nothing was audited: there is no {which} with an AzureCluster in {where}"
            raise BastionError(Reason.CLUSTER_NOT_FOUND, cause, "check the name, -n and --context")
        return found

    async def _audit(self, cluster: Cluster) -> ClusterReport:
        owner = owner_of_cluster(cluster)
        if kind := _foreign_kind(cluster):
            why = Finding(Reason.UNSUPPORTED_CLUSTER, f"its infrastructure is of kind {kind}")
            return ClusterReport(owner, problems=[why], unjudged="skipped")
        try:
            async with self._turns:
                return await self._judge(await self._survey(owner, cluster))
        except BastionError as error:
            return ClusterReport(owner, problems=[problem_of(error)], unjudged="unreadable")

    async def _survey(self, owner: ClusterKey, cluster: Cluster) -> Survey:
        name = dig(cluster, "spec", "infrastructureRef", "name") or ""
        scene = ClusterObjects(
            owner,
            cluster,
            AzureCluster.wrap(self._objects.get(AZURE_CLUSTER, owner.namespace, name)),
            [],
            [],
        )
        facts = AzureClusterInfo.of(scene.require_clusters()[1], cluster)
        observer = self._live.observer(scene)
        return Survey(owner, facts, await observer.login(), observer, self._listings)

    async def _judge(self, survey: Survey) -> ClusterReport:
        machines = await find_machines(survey, self._objects)
        report = ClusterReport(survey.owner, len(machines), problems=survey.problems)
        if fingerprint := self._scope.key:
            report.keys = await keys.find_holders(survey, self._objects, machines, fingerprint)
            return report
        subscription = survey.cluster.group.subscription.lower()
        self._visited.setdefault((survey.arm, subscription), set()).update(survey.groups)
        await survey.network(
            "virtualNetworks", "networkSecurityGroups", "loadBalancers", "publicIPAddresses"
        )
        report.doors = await survey.judge(
            lambda look_up: [door for machine in machines for door in doors_of(machine, look_up)]
        )
        # Not only the listed NSGs: one on a subnet may lie in any resource group.
        seen = [r for r in survey.observer.observed.answers.values() if isinstance(r, dict)]
        report.grants = list(grants_in(seen, survey.owner, datetime.now(UTC)))
        return report

    async def _find_leftovers(self, report: Report) -> None:
        asked = [
            (self._live.pool.client(CALLER, PUBLIC_CLOUD), subscription.lower())
            for subscription in self._scope.subscriptions
        ]
        for place in asked:
            self._visited.setdefault(place, set())
        searches = (
            self._search(
                *place, collection, report, whole=place in asked or not self._scope.cluster
            )
            for place in self._visited
            for collection in TAGGED
        )
        found = {r["id"].lower(): r for listed in await asyncio.gather(*searches) for r in listed}
        # Listed after Azure was, so that a cluster made meanwhile isn't taken for gone.
        kube, seen_namespace = self._live.kube, None
        try:
            clusters = await kube.list(CLUSTER)
        except Forbidden:
            seen_namespace = self._scope.namespace
            clusters = await kube.list(CLUSTER, seen_namespace)
            cause = f"you may list Clusters only in {seen_namespace}, so rules weren't judged"
            report.warnings.append(Finding(Reason.LEFTOVERS_INCOMPLETE, cause))
        owners = [owner_of_cluster(cluster) for cluster in clusters]
        resources = (found[key] for key in sorted(found))
        report.leftovers = list(leftovers_in(resources, owners, seen_namespace))
        report.warnings = sorted(set(report.warnings), key=str)

    async def _search(
        self, arm: Arm, subscription: str, collection: str, report: Report, *, whole: bool
    ) -> list[Json]:
        async def read(scope: str) -> list[Json] | None:
            try:
                async with self._turns:
                    path = f"{scope}/providers/Microsoft.Network/{collection}"
                    return await self._listings.read(arm, path)
            except BastionError as error:
                cause = f"{ids.last(scope)} couldn't be searched for leftovers ({error.reason})"
                report.warnings.append(
                    Finding(Reason.LEFTOVERS_INCOMPLETE, cause, problem_of(error).fix)
                )
                return None

        # No cluster names the resource group of one that is gone.
        if whole and (found := await read(f"/subscriptions/{subscription}")) is not None:
            return found
        groups = await asyncio.gather(*map(read, self._visited[arm, subscription]))
        return [resource for listed in groups for resource in listed or []]


def _foreign_kind(cluster: Cluster) -> str | None:
    kind: str | None = dig(cluster, "spec", "infrastructureRef", "kind")
    return None if kind == AZURE_CLUSTER.name else kind
