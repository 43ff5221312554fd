"""Answering the planner's queries from live Azure and Kubernetes, never from a cache."""

import asyncio
import secrets
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from capz_bastion.api import marks
from capz_bastion.api.inventory import AzureAccess, Inventory
from capz_bastion.api.raw import Json
from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.cluster_objects import read_control_plane
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.model.azure import SecurityGroup
from capz_bastion.model.capi import JUMP_VM_KINDS
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.keys import encode_host_key
from capz_bastion.planner.observed import (
    CollectionQuery,
    ControlPlaneQuery,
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

_MANY_PREFIXES, _LARGE_SPEC_CHARACTERS = 200, 8000
# Without NICs and VMs, which must be read after the AzureMachine that names them.
_NETWORK_TYPES = ("virtualnetworks", "networksecuritygroups", "loadbalancers", "publicipaddresses")
# Few, because each takes its turns at the interpreter lock away from the event loop.
_PLANNING_THREADS = ThreadPoolExecutor(2, "planner")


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
        # The pass may be cancelled while a step waits for the same login.
        return asyncio.shield(attempt)

    return login


class _ThreadLocalObserved(Observed, threading.local):
    """Rounds may run in several threads at once: each has its own unanswered queries.

    Every thread initialises it with the same arguments, so they all share the answers.
    """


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
        closing: bool = False,
    ) -> None:
        self.observed: Observed = _ThreadLocalObserved(answers={})
        self.login, self._urgent = login, urgent
        self._kube, self._pool, self._owner, self._subscription = kube, pool, owner, subscription
        self._closing, self.has_large_spec = closing, False
        self._reads: dict[Query, asyncio.Task[None]] = {}

    async def run(self, planner: Callable[[Observed], T]) -> T:
        """Run a pure function again and again, until all of its queries have been answered."""
        rounds, result = self.observed.rounds(lambda: planner(self.observed)), list[T]()

        def next_round() -> list[Query]:
            try:
                return next(rounds)
            except StopIteration as finished:
                result.append(finished.value)
                return []

        while queries := await self._compute(next_round):
            # Lists come first, because their answers make most reads by name unnecessary.
            await self._answer([q for q in queries if isinstance(q, ListQuery)] or queries)
        return result[0]

    def cancel(self) -> None:
        """Give up the reads that are still under way."""
        for read in self._reads.values():
            read.cancel()

    async def read_ahead(self, inventory: Inventory, others: Iterable[Query] = ()) -> None:
        """Read what the inventory lists and `others` at once, which saves the planner rounds."""
        in_azure = (entry.id for entry in inventory.entries if ids.is_id(entry.id))
        queries = [*(ResourceQuery(ids.top(resource_id)) for resource_id in in_azure), *others]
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

        wanted = [query for query in queries if query not in answers]
        for query in wanted:
            if query not in self._reads:
                self._reads[query] = asyncio.create_task(answer(query))
        # Another run may be waiting for the same read.
        await asyncio.gather(*(asyncio.shield(self._reads[query]) for query in wanted))

    async def _compute(self, work: Callable[[], T]) -> T:
        """Large inputs are planned in a thread, where they hold up neither the Lease nor others."""
        found = (a for a in self.observed.answers.values() if isinstance(a, dict))
        rules = (rule for nsg in found for rule in SecurityGroup(nsg).rules)
        prefixes = sum(len(rule.sources) + len(rule.destinations) for rule in rules)
        if prefixes <= _MANY_PREFIXES and not self.has_large_spec:
            return work()
        return await asyncio.get_running_loop().run_in_executor(_PLANNING_THREADS, work)

    async def _look_up(self, query: Query) -> Any:
        namespace = self._owner.namespace
        match query:
            case ResourceQuery(resource_id) if ids.is_id(resource_id):  # Any other is absent.
                return await (await self._arm()).get(resource_id)
            case CollectionQuery(path):
                return await _list(await self._arm(), path)
            case SizesQuery(location):
                return await self._pool.sizes(await self._arm(), self._subscription, location)
            case ObjectQuery(kind, name):
                return await self._kube.get(kinds.BY_NAME[kind], namespace, name)
            case ControlPlaneQuery(kind, name):
                return await read_control_plane(self._kube, namespace, kind, name)
            case ListQuery(kind, labels):
                return await self._kube.list(kinds.BY_NAME[kind], namespace, labels=dict(labels))
            case HostKeyQuery():
                return encode_host_key(secrets.token_bytes(32))

    async def _arm(self) -> Arm:
        return (await self.login()).with_priority(urgent=self._urgent, closing=self._closing)


@dataclass
class Observers:
    """One pass's Observer for each login. Nearly always there is only one."""

    kube: Kube
    pool: ArmPool
    owner: ClusterKey
    urgent: bool = False
    closing: bool = False
    specs: Sequence[object] = ()
    opened: list[tuple[AzureAccess | None, Observer]] = field(default_factory=list)

    def get(self, access: AzureAccess | None) -> Observer:
        if found := next((observer for known, observer in self.opened if known == access), None):
            return found
        login = cluster_login(self.kube, self.pool, access, self.owner.namespace)
        shared = self.kube, self.pool, login, self.owner, access.subscription_id if access else ""
        observer = Observer(*shared, urgent=self.urgent, closing=self.closing)
        observer.has_large_spec = len(str(self.specs)) > _LARGE_SPEC_CHARACTERS
        self.opened.append((access, observer))
        return observer

    @property
    def network_ids(self) -> tuple[str, ...]:
        """Of the network resources that were read."""
        queries = (query for _, observer in self.opened for query in observer.observed.answers)
        read = (query.id for query in queries if isinstance(query, ResourceQuery))
        return tuple(found for found in read if ids.type_of(found) in _NETWORK_TYPES)

    def cancel(self) -> None:
        for _, observer in self.opened:
            observer.cancel()


async def _list(arm: Arm, path: str) -> list[Json]:
    try:
        return [item async for page in arm.scan(path) for item in page]
    except BastionError as error:
        if error.reason == Reason.RESOURCE_GROUP_NOT_FOUND:
            return []
        raise
