"""Reading one cluster's Azure side in few calls, and noting whatever can't be read."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from capz_bastion.api.raw import Json
from capz_bastion.clients.azure.client import Arm
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.network.reachability import LookUp
from capz_bastion.planner.observed import Observed, ResourceQuery
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.observe import Observer

T = TypeVar("T")


def problem_of(error: BastionError) -> Finding:
    finding = error.findings[0]
    if finding.reason == Reason.AUTHORIZATION_FAILED:
        return replace(finding, fix="give this login the Reader role there")
    return finding


class Listings:
    """Each list is read once for each login, however many clusters share a resource group."""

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
class Survey:
    owner: ClusterKey
    cluster: AzureClusterInfo
    arm: Arm
    observer: Observer
    listings: Listings
    problems: list[Finding] = field(default_factory=list)

    @property
    def groups(self) -> list[str]:
        both = self.cluster.group.id, self.cluster.vnet_group.id
        return list({group.lower(): group for group in both}.values())

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Go on after a failed read. The cluster can then no longer pass."""
        try:
            yield
        except BastionError as error:
            self.note(problem_of(error))

    def note(self, problem: Finding) -> None:
        if problem not in self.problems:
            self.problems.append(problem)

    async def listed(self, path: str, query: str = "") -> list[Json]:
        """What it lists is never read again by its ID."""
        found = await self.listings.read(self.arm, path, query)
        self.observer.observed.answers.update({ResourceQuery(item["id"]): item for item in found})
        return found

    async def network(self, *collections: str) -> list[Json]:
        """What the cluster's resource groups hold of these kinds, as far as it can be read."""

        async def read(group: str, collection: str) -> list[Json]:
            with self.noting():
                return await self.listed(f"{group}/providers/Microsoft.Network/{collection}")
            return []

        reads = (read(group, collection) for group in self.groups for collection in collections)
        return [item for found in await asyncio.gather(*reads) for item in found]

    async def judge(self, function: Callable[[LookUp], T]) -> T:
        """Run a pure function, reading whatever it looks up that no list held."""

        def run(world: Observed) -> T:
            def look_up(resource_id: str) -> Json | None:
                with self.noting():
                    return world.azure(resource_id)
                return None

            return function(look_up)

        return await self.observer.decide(run)
