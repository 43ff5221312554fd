"""One pass over one Bastion: choose the action, plan, save the inventory, execute, write status."""

import logging
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.meta import KubeObject
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import BASTION, NAMESPACE
from capz_bastion.errors import BastionError, Finding, Stale, Transient
from capz_bastion.model import ids
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.action import (
    Action,
    ActionInput,
    Decision,
    choose_action,
    decide,
    inventory_or_empty,
)
from capz_bastion.planner.nsg.grants import GrantReview
from capz_bastion.planner.plan import Plan
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.apply import apply_step
from capz_bastion.reconcile.events import record_event
from capz_bastion.reconcile.executor import Executor
from capz_bastion.reconcile.identity import choose_access
from capz_bastion.reconcile.metadata import next_inventory, remove_finalizer, save_metadata
from capz_bastion.reconcile.observe import Login, Observer, cluster_login
from capz_bastion.reconcile.outcome import Outcome
from capz_bastion.reconcile.status import write_status

log = logging.getLogger(__name__)

_NO_IDENTITY = (Reason.IDENTITY_NOT_FOUND, Reason.IDENTITY_NOT_ALLOWED)


@dataclass(frozen=True)
class BastionReconciler:
    """What the Bastions of one cluster share during one pass."""

    kube: Kube
    pool: ArmPool
    objects: ClusterObjects
    grants: GrantReview
    now: datetime
    # The lock keys of earlier passes' writes that were still running when this pass began.
    # What we read of those resources may already be out of date.
    writes_in_flight: frozenset[str] = frozenset()
    # Whether the pass's reads may overdraw the budget of Azure requests.
    urgent: bool = False

    async def reconcile(
        self, bastion: Bastion, executor: Executor, source_lost: Finding | None = None
    ) -> Outcome:
        """Raises Stale, and writes no status, if an object has changed since it was read."""
        owner = self.objects.owner

        # 1. Choose what to do, from the Kubernetes objects alone.
        action = choose_action(self.objects, bastion)
        outcome = Outcome(action, bastion, source_lost=source_lost)
        access, identity_error = choose_access(self.objects, inventory_or_empty(bastion))
        login = cluster_login(self.kube, self.pool, access, owner.namespace)
        try:
            # 2. Plan, reading from Azure and Kubernetes whatever the planner asks for.
            subscription = access.subscription_id if access else ""
            urgent = self.urgent or action.is_removal
            observer = Observer(self.kube, self.pool, login, owner, subscription, urgent=urgent)
            request = ActionInput(
                action, self.objects, bastion, self.grants, self.now, identity_error
            )
            decision = await self._plan(request, observer)
            outcome = replace(outcome, decision=Decision(spec=decision.spec))

            # 3. Save the inventory before anything is created, so a crash leaves no orphan.
            if action in (Action.BUILD, Action.CONFLICT) and not self.objects.is_paused(bastion):
                inventory = next_inventory(bastion, decision, access, self.writes_in_flight)
                bastion = await save_metadata(self.kube, self.objects, bastion, inventory)
            outcome = replace(outcome, bastion=bastion, decision=decision, error=decision.error)

            # 4. Start the steps. They run in the background, and wake another pass when they end.
            if decision.plan:
                await self._execute(outcome, decision.plan, executor, login)

            # 5. Once a removal has nothing left to do, let Kubernetes delete the Bastion.
            if decision.plan and self._is_removed(action, decision.plan):
                outcome = await self._finalize(outcome, decision.plan)
        except Stale:
            raise
        except BastionError as error:
            outcome = replace(outcome, error=error)
        except Exception:
            # A bug of ours must not leave Ready standing.
            bug = Transient(Reason.INTERNAL_ERROR, "the pass ended early", "see the log")
            await self._report(replace(outcome, error=bug), executor)
            raise

        # 6. Write status.
        return await self._report(outcome, executor)

    async def _plan(self, request: ActionInput, observer: Observer) -> Decision:
        if request.action is Action.BUILD:
            await observer.read_ahead(request.bastion.inventory)
        try:
            return await observer.run(partial(decide, request))
        except BastionError as error:
            if not await self._must_give_up_removal(request.action, error):
                raise
            entries = inventory_or_empty(request.bastion).entries
            left = ", ".join(entry.id for entry in entries if ids.is_id(entry.id))
            message = f"{error} Left: {left}"
            await record_event(self.kube, request.bastion, Reason.LEFT_BEHIND, message, warn=True)
            log.warning("left in Azure: %s", left)
            return Decision(Plan((), ()))

    async def _must_give_up_removal(self, action: Action, error: BastionError) -> bool:
        """Whether to leave Azure as it is, because we can't reach it and retrying won't help."""
        if isinstance(error, Transient) or not action.is_removal:
            return False
        if action is Action.ORPHAN or error.reason not in _NO_IDENTITY:
            return action is Action.ORPHAN
        # The identity may have been deleted with the namespace, which our finalizer would block.
        try:
            namespace = await self.kube.get(NAMESPACE, None, self.objects.owner.namespace)
        except Forbidden:
            return False
        return namespace is not None and namespace.deleting

    async def _execute(
        self, outcome: Outcome, plan: Plan, executor: Executor, login: Login
    ) -> None:
        bastion, removing = outcome.bastion, outcome.action.is_removal
        if any(not step.blocked_by for step in plan.steps):
            await self._confirm_current(bastion)
        # A step may wait minutes for Azure, so it keeps only enough of the Bastion for an event.
        metadata = {"namespace": bastion.namespace, "name": bastion.name, "uid": bastion.uid}
        stub = KubeObject(apiVersion=marks.API_VERSION, kind=BASTION.name, metadata=metadata)
        execute = partial(apply_step, self.kube, login, stub, removing=removing)
        executor.start(plan, execute, self.writes_in_flight, bastion.generation, urgent=removing)

    async def _confirm_current(self, bastion: Bastion) -> None:
        """A listing may lag, and steps for an old spec would create what no inventory lists."""

        def version(obj: Bastion) -> tuple[str, int, str | None]:
            return obj.uid, obj.generation, obj.annotations.get(marks.RECORD)

        live = await self.kube.get(BASTION, bastion.namespace, bastion.name, metadata_only=True)
        if live is None or version(live) != version(bastion):
            raise Stale(Reason.OBJECT_CHANGED, f"Bastion {bastion.name} changed during the pass")

    def _is_removed(self, action: Action, plan: Plan) -> bool:
        pending = plan.steps or plan.busy or self.writes_in_flight
        return action is Action.RELEASE or (action.is_removal and not pending)

    async def _finalize(self, outcome: Outcome, plan: Plan) -> Outcome:
        # The status is about to disappear, so the warnings go into events.
        for warning in plan.warnings:
            await record_event(self.kube, outcome.bastion, warning.reason, str(warning), warn=True)
        bastion = await remove_finalizer(self.kube, outcome.bastion)
        return replace(outcome, bastion=bastion, finalized=bastion.deleting)

    async def _report(self, outcome: Outcome, executor: Executor) -> Outcome:
        """The one place that writes a Bastion's status."""
        outcome = replace(outcome, step_errors=executor.errors(outcome.plan))
        if outcome.finalized or self.objects.is_paused(outcome.bastion):
            return outcome
        return replace(outcome, bastion=await write_status(self.kube, outcome, self.now))
