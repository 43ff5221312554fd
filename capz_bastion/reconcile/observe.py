"""Answering the planner's queries from live Azure and Kubernetes, never from a cache."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from capz_bastion.api import marks
from capz_bastion.api.inventory import AzureAccess, Inventory
from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Kube
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.model.capi import JUMP_VM_KINDS
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.keys import encode_host_key
from capz_bastion.planner.observed import (
    HostKeyQuery,
    ListQuery,
    ObjectQuery,
    Observed,
    Query,
    ResourceQuery,
    SizesQuery,
)
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.identity import principal_for

T = TypeVar("T")

Login = Callable[[], Awaitable[Arm]]


def cluster_login(kube: Kube, pool: ArmPool, access: AzureAccess | None, namespace: str) -> Login:
    """Logs in as the cluster's identity, once, when Azure is first needed."""
    attempt: asyncio.Future[Arm] | None = None

    async def log_in() -> Arm:
        if access is None:
            cause = "neither the AzureCluster nor the Bastion's inventory names an identity"
            raise BastionError(Reason.IDENTITY_NOT_FOUND, cause)
        principal = await principal_for(kube, access.identity, namespace)
        return pool.client(principal, access.environment)

    def login() -> Awaitable[Arm]:
        nonlocal attempt
        attempt = attempt or asyncio.ensure_future(log_in())
        return attempt

    return login


class Observer:
    """Reads for one pass. Each thing is read once, so all plans of the pass see the same state."""

    def __init__(
        self,
        kube: Kube,
        pool: ArmPool,
        login: Login,
        owner: ClusterKey,
        subscription: str,
        *,
        urgent: bool = False,
    ) -> None:
        self.observed, self.login, self._urgent = Observed(), login, urgent
        self._kube, self._pool, self._owner, self._subscription = kube, pool, owner, subscription

    async def run(self, planner: Callable[[Observed], T]) -> T:
        """Run a pure function again and again, until all of its queries have been answered."""
        rounds = self.observed.rounds(lambda: planner(self.observed))
        try:
            while True:
                queries = next(rounds)
                # Lists come first, because their answers make most reads by name unnecessary.
                await self._answer([q for q in queries if isinstance(q, ListQuery)] or queries)
        except StopIteration as finished:
            decision: T = finished.value
            return decision

    async def read_ahead(self, inventory: Inventory) -> None:
        """Read all that the inventory lists at once, which saves the planner several rounds."""
        in_azure = (entry.id for entry in inventory.entries if ids.is_id(entry.id))
        queries: list[Query] = [ResourceQuery(ids.top(resource_id)) for resource_id in in_azure]
        if any(entry.kind in JUMP_VM_KINDS for entry in inventory.entries):
            ours = ((marks.OWNER_LABEL, self._owner.cluster),)
            queries += [ListQuery(kind, ours) for kind in JUMP_VM_KINDS]
        await self._answer(queries)

    async def _answer(self, queries: Iterable[Query]) -> None:
        answers = self.observed.answers

        async def answer(query: Query) -> None:
            try:
                answers[query] = await self._look_up(query)
            except BastionError as error:
                # Only a plan that needs this answer fails. Closing a grant may not need it.
                answers[query] = error

        await asyncio.gather(*map(answer, set(queries) - answers.keys()))

    async def _look_up(self, query: Query) -> Any:
        namespace = self._owner.namespace
        match query:
            case ResourceQuery(resource_id) if ids.is_id(resource_id):  # Any other is absent.
                return await (await self._arm()).get(resource_id)
            case SizesQuery(location):
                return await self._pool.sizes(await self._arm(), self._subscription, location)
            case ObjectQuery(kind, name):
                return await self._kube.get(kinds.BY_NAME[kind], namespace, name)
            case ListQuery(kind, labels):
                return await self._kube.list(kinds.BY_NAME[kind], namespace, labels=dict(labels))
            case HostKeyQuery():
                return encode_host_key(secrets.token_bytes(32))

    async def _arm(self) -> Arm:
        return (await self.login()).with_priority(urgent=self._urgent)
