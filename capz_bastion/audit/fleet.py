"""Auditing many clusters concurrently, so that one that fails or hangs doesn't hold up the rest."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from capz_bastion.api.raw import Json
from capz_bastion.audit import keys, people
from capz_bastion.audit.exposure import access_paths
from capz_bastion.audit.grants import grants_in
from capz_bastion.audit.leftovers import TAGGED, leftovers_in
from capz_bastion.audit.machines import find_machines
from capz_bastion.audit.objects import AZURE_POOL
from capz_bastion.audit.reader import ClusterReader, ListCache, problem_of
from capz_bastion.audit.report import AuditReport, ClusterAudit
from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.azure.principal import CALLER
from capz_bastion.clients.kube.client import Forbidden
from capz_bastion.clients.kube.kinds import AZURE_CLUSTER, AZURE_MACHINE, CLUSTER
from capz_bastion.clients.kube.object_index import ObjectIndex
from capz_bastion.connect.lookup import not_found
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import ids
from capz_bastion.model.azure import AzureResource, SecurityGroup
from capz_bastion.model.capi import PUBLIC_CLOUD, Cluster
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.reader import LiveReader

_CONCURRENCY = 8
_SUPPORTED_KINDS = ("", AZURE_CLUSTER.name)
_NETWORK_TYPES = ("virtualNetworks", "networkSecurityGroups", "loadBalancers", "publicIPAddresses")


@dataclass(frozen=True)
class AuditScope:
    # For these two, None means all.
    namespace: str | None
    cluster: str | None = None
    # A key's fingerprint. If it is set, the audit looks for that key and nothing else.
    key: str | None = None
    # More subscriptions to search for leftovers, with the caller's own login.
    subscriptions: Sequence[str] = ()


class Audit:
    def __init__(self, live: LiveReader, scope: AuditScope) -> None:
        self._live, self._scope = live, scope
        self._objects, self._cache = ObjectIndex(), ListCache()
        # The resource groups of the audited clusters, by login and subscription.
        self._groups: dict[tuple[Arm, str], set[str]] = {}
        self._limit = asyncio.Semaphore(_CONCURRENCY)

    async def run(self, progress: Callable[[int, int], None]) -> AuditReport:
        """`progress` is called with the number of clusters that are done, and the total."""
        clusters, report = await self._list_clusters(), AuditReport([])
        more = keys.KINDS if self._scope.key else people.KINDS
        kinds = AZURE_CLUSTER, AZURE_MACHINE, AZURE_POOL, *more
        await self._objects.read(self._live.kube, kinds, self._scope.namespace)
        for audited in asyncio.as_completed([self._try_audit(cluster) for cluster in clusters]):
            report.clusters.append(await audited)
            progress(len(report.clusters), len(clusters))
        report.clusters.sort(key=lambda found: (found.owner.namespace, found.owner.cluster))
        if not self._scope.key:
            await self._find_leftovers(report)
        return report

    async def _list_clusters(self) -> list[Cluster]:
        scope = self._scope
        listed = await self._live.kube.list(CLUSTER, scope.namespace)
        found = [cluster for cluster in listed if scope.cluster in (None, cluster.name)]
        supported = any(cluster.infrastructure_ref.kind in _SUPPORTED_KINDS for cluster in found)
        if supported or (scope.subscriptions and not scope.cluster):
            return found
        where = f"namespace {scope.namespace}" if scope.namespace else "any namespace"
        which = f"Cluster {scope.cluster}" if scope.cluster else "Cluster"
        cause = f"nothing was audited: there is no {which} with an AzureCluster in {where}"
        fix = "check the name, -n and --context"
        if scope.namespace and scope.cluster and not found:
            missing = await not_found(self._live.kube, ClusterKey(scope.namespace, scope.cluster))
            fix = missing.findings[0].fix
        raise BastionError(Reason.CLUSTER_NOT_FOUND, cause, fix)

    async def _try_audit(self, cluster: Cluster) -> ClusterAudit:
        owner, kind = ClusterKey(cluster.namespace, cluster.name), cluster.infrastructure_ref.kind
        if kind not in _SUPPORTED_KINDS:
            why = Finding(Reason.UNSUPPORTED_CLUSTER, f"its infrastructure is of kind {kind}")
            return ClusterAudit(owner, problems=[why], not_audited="skipped")
        try:
            async with self._limit:
                return await self._audit(owner, cluster)
        except BastionError as error:
            return ClusterAudit(owner, problems=[problem_of(error)], not_audited="unreadable")

    async def _audit(self, owner: ClusterKey, cluster: Cluster) -> ClusterAudit:
        found = self._objects.get(AZURE_CLUSTER, owner.namespace, cluster.infrastructure_ref.name)
        objects = ClusterObjects(owner, cluster, found, [], [])
        info = AzureClusterInfo.of(objects.require_clusters()[1], cluster)
        observer = self._live.observer(objects)
        reader = ClusterReader(owner, info, await observer.login(), observer, self._cache)
        machines = await find_machines(reader, self._objects)
        result = ClusterAudit(owner, len(machines), problems=reader.problems)
        if fingerprint := self._scope.key:
            result.keys = await keys.find_holders(reader, self._objects, machines, fingerprint)
            return result
        subscription = info.group.subscription.lower()
        self._groups.setdefault((reader.arm, subscription), set()).update(reader.group_ids)
        await reader.read_network(*_NETWORK_TYPES)
        result.paths = await reader.evaluate(
            lambda look_up: [path for vm in machines for path in access_paths(vm, look_up)]
        )
        # Take all that was read, not only the lists: a subnet's NSG may be in any resource group.
        read = (r for r in observer.observed.answers.values() if isinstance(r, dict))
        now = datetime.now(UTC)
        result.grants = list(grants_in(map(SecurityGroup, read), owner, now))
        result.people = people.audit_people(reader, self._objects, objects, machines, now)
        return result

    async def _find_leftovers(self, report: AuditReport) -> None:
        scope, pool = self._scope, self._live.pool
        extra = [(pool.client(CALLER, PUBLIC_CLOUD), name.lower()) for name in scope.subscriptions]
        searches = (
            self._search(*target, collection, report, whole=target in extra or not scope.cluster)
            for target in dict.fromkeys([*self._groups, *extra])
            for collection in TAGGED
        )
        found = {r["id"].lower(): r for listed in await asyncio.gather(*searches) for r in listed}
        # List the Clusters after Azure, or the resources of a new one would look like leftovers.
        namespace = None
        try:
            clusters = await self._live.kube.list(CLUSTER)
        except Forbidden:
            namespace = scope.namespace
            clusters = await self._live.kube.list(CLUSTER, namespace)
            cause = f"you may list Clusters only in {namespace}, so NSG rules weren't searched"
            report.warnings.append(Finding(Reason.LEFTOVERS_INCOMPLETE, cause))
        owners = [ClusterKey(cluster.namespace, cluster.name) for cluster in clusters]
        resources = (AzureResource(found[key]) for key in sorted(found))
        report.leftovers = list(leftovers_in(resources, owners, namespace))
        report.warnings = sorted(set(report.warnings), key=str)

    async def _search(
        self, arm: Arm, subscription: str, collection: str, report: AuditReport, *, whole: bool
    ) -> list[Json]:
        async def read(scope: str) -> list[Json] | None:
            try:
                async with self._limit:
                    path = f"{scope}/providers/Microsoft.Network/{collection}"
                    return await self._cache.read(arm, path)
            except BastionError as error:
                cause = f"{ids.last(scope)} couldn't be searched for leftovers ({error.reason})"
                fix = problem_of(error).fix
                report.warnings.append(Finding(Reason.LEFTOVERS_INCOMPLETE, cause, fix))
                return None

        # Prefer the whole subscription: we don't know the resource group of a deleted cluster.
        if whole and (found := await read(f"/subscriptions/{subscription}")) is not None:
            return found
        groups = await asyncio.gather(*map(read, self._groups.get((arm, subscription), ())))
        return [resource for listed in groups for resource in listed or []]
