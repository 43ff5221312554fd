"""The first part of every pass, and a job of its own when a pass is slow: taking access away.

It needs a login and the live NSGs. The inventories only say which NSGs to read first. `planner.
closing` decides the steps, and each NSG's are handed to the executor as soon as it has been read.
"""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial

from capz_bastion.api.inventory import AzureAccess, Inventory
from capz_bastion.clients.kube.client import Kube
from capz_bastion.errors import BastionError, Stale, Transient
from capz_bastion.model import ids
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.closing import Closing, ClosingInput, plan_closing
from capz_bastion.planner.recovery import find_security_groups, is_worth_searching
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.apply import apply_step
from capz_bastion.reconcile.executor import Executor
from capz_bastion.reconcile.grants import GrantReconciler
from capz_bastion.reconcile.hints import Hints, security_groups_in
from capz_bastion.reconcile.identity import choose_access
from capz_bastion.reconcile.metadata import confirm_current
from capz_bastion.reconcile.observe import Observer, Observers

# Past these, what hasn't answered counts as unreadable, so that the grants can say so.
_READ_SECONDS, _SEARCH_SECONDS = 20, 10


@dataclass
class Closer:
    """For one cluster and one pass."""

    kube: Kube
    observers: Observers
    grants: GrantReconciler
    hints: Hints
    executor: Executor
    writes_in_flight: Collection[str]
    # Whether a grant that is gone may have left its rule.
    has_lost_grants: bool = False

    @property
    def objects(self) -> ClusterObjects:
        return self.grants.objects

    async def run(self) -> Closing:
        """Hand the closing steps to the executor, and return what was seen."""
        hints, refusals = self.hints, []
        in_flight = tuple(key for key in self.writes_in_flight if ids.is_security_group(key))
        hints.add_security_groups(in_flight)
        hints.marked |= set(in_flight)
        before = list(hints.security_groups)
        for access in self._logins():
            closing = await self._run_as(access)
            if closing.rules or closing.error is None or isinstance(closing.error, Transient):
                break
            refusals.append(closing)
        else:
            closing = refusals[0]
        if closing.is_conclusive and not in_flight:
            hints.marked = frozenset()
            for key in before:
                del hints.security_groups[key]
        if not closing.read_errors and not in_flight:
            self.executor.forget_closing({step.key for step in closing.steps})
        seen = {rule.security_group for rule in closing.rules}
        hints.add_security_groups(seen)
        hints.marked |= set(map(str.lower, seen))
        return replace(closing, unsettled=(*closing.unsettled, *in_flight))

    @cached_property
    def _inputs(self) -> ClosingInput:
        return ClosingInput(
            self.objects, self.grants.review, self.grants.may_be_overdue, self.hints.marked
        )

    @cached_property
    def _inventories(self) -> list[Inventory]:
        return list(filter(None, map(self.hints.inventory_of, self.objects.bastions)))

    def _logins(self) -> list[AzureAccess | None]:
        """The AzureCluster's identity. If an edit has broken that, the one that worked before."""
        found = [
            choose_access(self.objects, Inventory())[0],
            *(i.access for i in self._inventories),
            self.hints.access,
        ]
        return [a for at, a in enumerate(found) if a and a not in found[:at]] or [None]

    async def _run_as(self, access: AzureAccess | None) -> Closing:
        observer = self.observers.get(access)
        listed = (nsg_id for one in self._inventories for nsg_id in security_groups_in(one))
        known = ids.distinct((*self.hints.security_groups.values(), *listed))
        closing = await self._close_in(known, observer)
        if not self._must_search():
            return closing
        try:
            found = await self._search(access, observer)
        except BastionError as error:
            # Where we may not search, the inventory will do: it lists each NSG that we write to.
            is_listed = self.objects.serving and self.objects.serving.has_inventory
            will_do = is_listed and not isinstance(error, Transient)
            return closing if will_do else replace(closing, search_error=error)
        self.hints.add_security_groups(found)
        self.hints.searched = True
        others = [nsg for nsg in found if not any(ids.same(nsg, other) for other in known)]
        return closing + await self._close_in(others, observer)

    def _must_search(self) -> bool:
        """Anyone can edit an inventory, and only a plan that builds puts back what it lacks.

        So look beyond it unless the Bastion is ready, and before a grant is called closed.
        """
        serving = self.objects.serving
        is_doubtful = (
            serving
            and not (serving.has_inventory and serving.is_ready and not serving.deleting)
            and is_worth_searching(self.objects, serving)
        )
        may_be_open = self.grants.may_be_overdue or self.has_lost_grants
        return not self.hints.searched and bool(is_doubtful or may_be_open)

    async def _search(self, access: AzureAccess | None, observer: Observer) -> list[str]:
        await observer.login()
        assert access, "there is no login without it"
        azure_cluster = self.objects.azure_cluster
        vnet_id = AzureClusterInfo.of(azure_cluster).vnet_id if azure_cluster else ""
        try:
            async with asyncio.timeout(_SEARCH_SECONDS):
                owner = self.objects.owner
                return await observer.run(partial(find_security_groups, owner, access, vnet_id))
        except TimeoutError:
            raise Transient(Reason.AZURE_UNAVAILABLE, "listing the NSGs timed out") from None

    async def _close_in(self, nsg_ids: list[str], observer: Observer) -> Closing:
        found = await asyncio.gather(*(self._close_one(nsg_id, observer) for nsg_id in nsg_ids))
        return sum(found, Closing())

    async def _close_one(self, nsg_id: str, observer: Observer) -> Closing:
        try:
            async with asyncio.timeout(_READ_SECONDS):
                closing = await observer.run(partial(plan_closing, self._inputs, nsg_id))
        except TimeoutError:
            error = Transient(Reason.AZURE_UNAVAILABLE, f"reading {ids.last(nsg_id)} timed out")
            return Closing(read_errors=(error,))
        steps = closing.steps
        if any(not step.for_grant for step in steps) and not await self._is_current():
            steps = tuple(step for step in steps if step.for_grant)
        subject = self.objects.serving or self.objects.cluster or next(iter(self.grants.grants))
        execute = partial(apply_step, self.kube, observer.login, subject.stub(), removing=True)
        self.executor.close(steps, execute, self.writes_in_flight)
        return replace(closing, steps=steps)

    async def _is_current(self) -> bool:
        """Whether the Bastions are as we read them. If we can't tell, closing goes ahead."""
        checks = (confirm_current(self.kube, bastion) for bastion in self.objects.bastions)
        results = await asyncio.gather(*checks, return_exceptions=True)
        return not any(isinstance(result, Stale) for result in results)
