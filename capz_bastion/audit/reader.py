"""Reading one cluster's Azure resources in few requests, and recording what can't be read."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from capz_bastion.api.raw import Json
from capz_bastion.clients.azure.client import Arm
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import ids
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.network.reachability import LookUp
from capz_bastion.planner.observed import ResourceQuery
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.observe import Observer

T = TypeVar("T")


def problem_of(error: BastionError) -> Finding:
    if error.reason == Reason.AUTHORIZATION_FAILED:
        return replace(error.findings[0], fix="give this login the Reader role there")
    return error.findings[0]


class ListCache:
    """Reads each list once for each login, however many clusters share a resource group."""

    def __init__(self) -> None:
        self._reads: dict[tuple[Arm, str], asyncio.Future[list[Json]]] = {}

    async def read(self, arm: Arm, path: str, query: str = "") -> list[Json]:
        key = arm, path.lower() + query
        if key not in self._reads:
            self._reads[key] = asyncio.ensure_future(arm.list(path, query))
        try:
            return await self._reads[key]
        except BastionError as error:
            if error.reason == Reason.RESOURCE_GROUP_NOT_FOUND:
                return []
            raise


@dataclass
class ClusterReader:
    owner: ClusterKey
    cluster: AzureClusterInfo
    arm: Arm
    observer: Observer
    cache: ListCache
    # The reads that failed. A cluster that has any can't pass the audit.
    problems: list[Finding] = field(default_factory=list)

    @property
    def group_ids(self) -> list[str]:
        return ids.distinct([self.cluster.group.id, self.cluster.vnet_group.id])

    @contextmanager
    def recording_errors(self) -> Iterator[None]:
        try:
            yield
        except BastionError as error:
            self.record(problem_of(error))

    def record(self, problem: Finding) -> None:
        if problem not in self.problems:
            self.problems.append(problem)

    async def read_list(self, path: str, query: str = "") -> list[Json]:
        """The observer is given the results, so that it doesn't read them again by ID."""
        found = await self.cache.read(self.arm, path, query)
        self.observer.observed.answers.update({ResourceQuery(item["id"]): item for item in found})
        return found

    async def read_network(self, *collections: str) -> list[Json]:
        """The network resources of these types in the cluster's resource groups."""

        async def read(group: str, collection: str) -> list[Json]:
            with self.recording_errors():
                return await self.read_list(f"{group}/providers/Microsoft.Network/{collection}")
            return []

        reads = (read(group, collection) for group in self.group_ids for collection in collections)
        return [item for found in await asyncio.gather(*reads) for item in found]

    async def evaluate(self, function: Callable[[LookUp], T]) -> T:
        """Run a pure function, and read each resource that it looks up and no list contained."""

        def look_up(resource_id: str) -> Json | None:
            with self.recording_errors():
                return self.observer.observed.azure(resource_id)
            return None

        return await self.observer.run(lambda _: function(look_up))
