"""One pass over one Bastion: choose the action, plan, save the inventory, execute, write status."""

import asyncio
import logging
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from capz_bastion.api.bastion import Bastion
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube.client import Kube
from capz_bastion.errors import BastionError, Finding, SpecError, Stale, Transient
from capz_bastion.model import ids
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.access.authority import Authority
from capz_bastion.planner.action import (
    Action,
    ActionInput,
    Decision,
    choose_action,
    decide,
)
from capz_bastion.planner.closing import Closing
from capz_bastion.planner.nsg.grants import GrantReview
from capz_bastion.planner.plan import Plan
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.apply import apply_step
from capz_bastion.reconcile.events import record_event
from capz_bastion.reconcile.executor import Executor
from capz_bastion.reconcile.identity import choose_access, is_lost_with_namespace
from capz_bastion.reconcile.metadata import (
    confirm_current,
    next_inventory,
    remove_finalizer,
    save_metadata,
)
from capz_bastion.reconcile.observe import Login, Observer, Observers
from capz_bastion.reconcile.outcome import Outcome
from capz_bastion.reconcile.status import correct_paused_status, write_status

log = logging.getLogger(__name__)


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
    # The pass's reads so far, and what its closing has found.
    observers: Observers | None = None
    closing: Closing = field(default_factory=Closing)
    # Whether an ended grant may still be open. A removal then keeps the Bastion and its login.
    has_overdue_grants: bool = False
    # Why a lost inventory couldn't be recovered. Nothing is built or removed without it.
    recovery_error: BastionError | None = None
    # The serving Bastion's user CA, if it has one.
    authority: Authority | None = None
    # About the nodes behind the bastion.
    node_warnings: tuple[Finding, ...] = field(default=(), kw_only=True)

    async def reconcile(
        self, bastion: Bastion, executor: Executor, source_lost: Finding | None = None
    ) -> Outcome:
        """Raises Stale, and writes no status, if an object has changed since it was read."""
        owner = self.objects.owner

        # 1. Choose what to do, from the Kubernetes objects alone.
        action = choose_action(self.objects, bastion)
        outcome = Outcome(action, bastion, source_lost=source_lost)
        access, identity_error = choose_access(self.objects, bastion.readable_inventory)
        urgent = self.urgent or action.is_removal
        observer = (self.observers or Observers(self.kube, self.pool, owner, urgent)).get(access)
        try:
            # 2. Plan, reading from Azure and Kubernetes whatever the planner asks for.
            if self.recovery_error and self._needs_inventory(action, bastion):
                raise self.recovery_error
            blocker = identity_error or self.recovery_error
            request = ActionInput(action, self.objects, bastion, self.grants, self.now, blocker)
            decision = await self._plan(request, observer)
            outcome = replace(outcome, decision=Decision(spec=decision.spec))

            # 3. Save the inventory before anything is created, so a crash leaves no orphan.
            if action in (Action.BUILD, Action.CONFLICT) and not self.objects.is_paused(bastion):
                inventory = next_inventory(bastion, decision, access, self.writes_in_flight)
                bastion = await save_metadata(self.kube, self.objects, bastion, inventory, decision)
            outcome = replace(outcome, bastion=bastion, decision=decision, error=decision.error)

            # 4. Start the steps. They run in the background, and wake another pass when they end.
            if decision.plan:
                await self._execute(outcome, decision.plan, executor, observer.login)

            # 5. Once a removal has nothing left to do, let Kubernetes delete the Bastion.
            if decision.plan and self._is_removed(action, bastion, decision.plan):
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

    def _needs_inventory(self, action: Action, bastion: Bastion) -> bool:
        is_lost = not bastion.has_inventory and bastion.has_our_finalizer
        return action is Action.HALT or (action is Action.REMOVE and is_lost)

    async def _plan(self, request: ActionInput, observer: Observer) -> Decision:
        if request.action is Action.BUILD:
            await observer.read_ahead(request.bastion.inventory)
        try:
            return await observer.run(partial(decide, request))
        except BastionError as error:
            if not await self._must_give_up_removal(request.action, error):
                raise
            entries = request.bastion.readable_inventory.entries
            left = ", ".join(entry.id for entry in entries if ids.is_id(entry.id))
            message = f"{error} Left: {left}"
            await record_event(self.kube, request.bastion, Reason.LEFT_BEHIND, message, warn=True)
            log.warning("left in Azure: %s", left)
            return Decision(Plan((), ()))

    async def _must_give_up_removal(self, action: Action, error: BastionError) -> bool:
        """Whether to leave Azure as it is, because we can't reach it and retrying won't help."""
        if isinstance(error, Transient) or not action.is_removal or self.has_overdue_grants:
            return False
        namespace = self.objects.owner.namespace
        return action is Action.ORPHAN or await is_lost_with_namespace(self.kube, namespace, error)

    async def _execute(
        self, outcome: Outcome, plan: Plan, executor: Executor, login: Login
    ) -> None:
        bastion, removing = outcome.bastion, outcome.action.is_removal
        if any(not step.blocked_by for step in plan.steps):
            # Steps for an old spec would create what no inventory lists, or reopen an ended grant.
            opening = {
                n for n, found in plan.grants.items() if found.finding.reason == Reason.OPENING
            }
            grants = [grant for grant in self.objects.grants if grant.name in opening]
            await asyncio.gather(*(confirm_current(self.kube, obj) for obj in (bastion, *grants)))
        execute = partial(apply_step, self.kube, login, bastion.stub(), removing=removing)
        executor.start(plan, execute, self.writes_in_flight, bastion.generation, urgent=removing)

    def _is_removed(self, action: Action, bastion: Bastion, plan: Plan) -> bool:
        if action is Action.RELEASE:
            successor = None if bastion.moving else self.objects.active
            is_handed_over = successor and successor.has_inventory and not self.recovery_error
            return bool(not successor or is_handed_over or not bastion.has_inventory)
        is_settling = action is Action.REMOVE and (self.closing.steps or self.closing.unsettled)
        pending = plan.steps or plan.busy or self.writes_in_flight
        return action.is_removal and not (pending or is_settling or self.has_overdue_grants)

    async def _finalize(self, outcome: Outcome, plan: Plan) -> Outcome:
        # The status is about to disappear, so the warnings go into events.
        for warning in plan.warnings:
            await record_event(self.kube, outcome.bastion, warning.reason, str(warning), warn=True)
        bastion = await remove_finalizer(self.kube, outcome.bastion)
        return replace(outcome, bastion=bastion, finalized=bastion.deleting)

    async def _report(self, outcome: Outcome, executor: Executor) -> Outcome:
        """The one place that writes a Bastion's status."""
        failed = ((step, executor.error_of(step)) for step in self.closing.steps)
        warnings = tuple(
            Finding(Reason.CLOSING, f"we have yet to {step}: {error}")
            for step, error in failed
            if error and not step.for_grant
        )
        is_accepted = outcome.action is Action.BUILD and not isinstance(outcome.error, SpecError)
        if is_accepted and self.objects.is_serving(outcome.bastion):
            warnings += self.node_warnings
        if self.authority and self.objects.is_serving(outcome.bastion):
            warnings += self.authority.warnings
            outcome = replace(outcome, user_ca=self.authority.ca.public_text)
        outcome = replace(outcome, step_errors=executor.errors(outcome.plan), warnings=warnings)
        if outcome.finalized:
            return outcome
        if self.objects.is_paused(outcome.bastion):
            paused = await correct_paused_status(self.kube, outcome.bastion, self.closing, self.now)
            return replace(outcome, bastion=paused)
        return replace(outcome, bastion=await write_status(self.kube, outcome, self.now))
