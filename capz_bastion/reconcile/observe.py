"""Answering the planner's questions from live Azure and Kubernetes, never from a cache."""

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
from capz_bastion.model.keys import encode_host_key
from capz_bastion.model.names import ClusterKey
from capz_bastion.planner.observed import (
    HostKeyQuery,
    ListQuery,
    ObjectQuery,
    Observed,
    Query,
    ResourceQuery,
    SizesQuery,
)
from capz_bastion.planner.plan import KUBERNETES_KINDS
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.identity import principal_for

T = TypeVar("T")

Login = Callable[[], Awaitable[Arm]]


def cluster_login(kube: Kube, pool: ArmPool, access: AzureAccess | None, namespace: str) -> Login:
    """Logs in as the cluster's identity, once, when Azure is first needed."""
    attempt: asyncio.Future[Arm] | None = None

    async def log_in() -> Arm:
        if access is None:
            raise BastionError(
                Reason.IDENTITY_NOT_FOUND, "neither AzureCluster nor record names one"
            )
        principal = await principal_for(kube, access.identity, namespace)
        return pool.client(principal, access.environment)

    def login() -> Awaitable[Arm]:
        nonlocal attempt
        attempt = attempt or asyncio.ensure_future(log_in())
        return attempt

    return login


class Observer:
    """One pass's view of the world. Each thing is read once, so all its plans agree."""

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
        self._urgent = urgent
        self.world, self.login = Observed(), login
        self._kube, self._pool, self._owner, self._subscription = kube, pool, owner, subscription

    async def decide(self, planner: Callable[[Observed], T]) -> T:
        """Run a pure function until it has seen all that it asks for."""
        rounds = self.world.settle(lambda: planner(self.world))
        try:
            while True:
                questions = next(rounds)
                # Listings settle most other questions, which are then never asked.
                await self._answer([q for q in questions if isinstance(q, ListQuery)] or questions)
        except StopIteration as settled:
            decision: T = settled.value
            return decision

    async def read_ahead(self, record: Inventory) -> None:
        """Read what the record names all at once, which saves the planner several rounds."""
        claimed = (claim.id for claim in record.claims if ids.is_id(claim.id))
        questions: list[Query] = [ResourceQuery(ids.top(resource_id)) for resource_id in claimed]
        if any(claim.kind in KUBERNETES_KINDS for claim in record.claims):
            ours = ((marks.OWNER_LABEL, self._owner.cluster),)
            questions += [ListQuery(kind, ours) for kind in (*KUBERNETES_KINDS, "AzureMachine")]
        await self._answer(questions)

    async def _answer(self, questions: Iterable[Query]) -> None:
        async def answer(question: Query) -> None:
            try:
                self.world.answers[question] = await self._look_up(question)
            except BastionError as error:
                # It matters only to a plan that asks, and grants must end in any case.
                self.world.answers[question] = error

        await asyncio.gather(*map(answer, set(questions) - self.world.answers.keys()))

    async def _arm(self) -> Arm:
        return (await self.login()).with_priority(urgent=self._urgent)

    async def _look_up(self, question: Query) -> Any:
        namespace = self._owner.namespace
        match question:
            case ResourceQuery(resource_id):
                return (
                    await (await self._arm()).get(resource_id) if ids.is_id(resource_id) else None
                )
            case SizesQuery(location):
                return await self._pool.sizes(await self._arm(), self._subscription, location)
            case ObjectQuery(kind, name):
                return await self._kube.get(kinds.BY_NAME[kind], namespace, name)
            case ListQuery(kind, labels):
                return await self._kube.list(kinds.BY_NAME[kind], namespace, labels=dict(labels))
            case HostKeyQuery():
                return encode_host_key(secrets.token_bytes(32))
