"""Choosing what a pass does with a Bastion, and getting the plan for that.

The controller and the `plan` command both call these functions, so they can't disagree.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from functools import cached_property

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.inventory import Inventory
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.spec import spec_path
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.nsg.grants import GrantReview
from capz_bastion.planner.nsg.sources import narrowed_spec
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import Plan
from capz_bastion.planner.planner import plan_bastion, plan_removal, plan_safety
from capz_bastion.planner.strategies.jump_vm.dropped_keys import still_trusted_keys
from capz_bastion.reasons import Reason


class Action(Enum):
    # Create and repair what the spec asks for.
    BUILD = auto()
    # Delete everything in the inventory, then remove our finalizer.
    REMOVE = auto()
    # Close all grants, then remove our finalizer and leave the rest in place.
    ORPHAN = auto()
    # Only remove our finalizer: the resources belong to another Bastion, here or after a move.
    RELEASE = auto()
    # Only close the grants that have ended.
    PAUSE = auto()
    # Only report that another Bastion is active.
    CONFLICT = auto()
    # Only report that the inventory can't be read, and couldn't be recovered.
    HALT = auto()

    @property
    def is_removal(self) -> bool:
        return self in (Action.REMOVE, Action.ORPHAN, Action.RELEASE)


def choose_action(objects: ClusterObjects, bastion: Bastion) -> Action:
    action = action_when_unpaused(objects, bastion)
    writes_to_azure = action in (Action.BUILD, Action.REMOVE, Action.ORPHAN)
    return Action.PAUSE if objects.is_paused(bastion) and writes_to_azure else action


def action_when_unpaused(objects: ClusterObjects, bastion: Bastion) -> Action:
    duplicate, orphans = objects.is_duplicate(bastion), bastion.deletion_policy == "Orphan"
    if bastion.deleting and (duplicate or bastion.moving):
        return Action.RELEASE
    if duplicate:
        return Action.CONFLICT
    # Orphaning is the user's way out of a damaged inventory.
    if bastion.inventory_error and not (bastion.deleting and orphans):
        return Action.HALT
    if bastion.deleting or objects.deleting:
        return Action.ORPHAN if orphans else Action.REMOVE
    return Action.BUILD


def inventory_or_empty(bastion: Bastion) -> Inventory:
    return bastion.readable_inventory


@dataclass(frozen=True)
class ActionInput:
    """An action on one Bastion, and everything that is known before Azure is read."""

    action: Action
    objects: ClusterObjects
    bastion: Bastion
    grants: GrantReview
    now: datetime
    # Why the AzureCluster's identity can't be used. Nothing is built until that is fixed.
    identity_error: BastionError | None = None

    @cached_property
    def own_inputs(self) -> PlanInput:
        """For the Bastion's own spec. Cached, because the planner runs several times in a pass."""
        return self.inputs_for(self.bastion.raw_spec)

    @cached_property
    def last_good_spec(self) -> Json | None:
        """Without the sources that the Bastion's own spec has dropped."""
        stored = self.bastion.inventory.spec
        return stored and narrowed_spec(stored, self.bastion.raw_spec)

    def inputs_for(self, spec: Json) -> PlanInput:
        objects, bastion = self.objects, self.bastion
        grants = self.grants.active if objects.is_serving(bastion) else ()
        return PlanInput.of(objects, bastion, spec, bastion.inventory, grants, self.now)


@dataclass(frozen=True)
class Decision:
    # None if nothing could be planned.
    plan: Plan | None = None
    # Why the Bastion's own spec is not the one in effect, or why there is no plan.
    error: BastionError | None = None
    # The spec in effect: the Bastion's own, or else the last good one.
    spec: Json | None = None
    # None if the plan only removes, closes grants or keeps the SSH deny.
    inputs: PlanInput | None = None


def decide(request: ActionInput, observed: Observed) -> Decision:
    """Raises if a removal can't be planned."""
    objects, bastion = request.objects, request.bastion
    owner, inventory = objects.owner, inventory_or_empty(bastion)
    match request.action:
        case Action.BUILD:
            return _build(request, observed)
        case Action.REMOVE:
            plan = plan_removal(owner, inventory, observed, cluster_deleting=objects.deleting)
            return Decision(plan)
        case Action.ORPHAN:
            # Every grant is closed now, because no controller would close it later.
            plan = plan_safety(owner, inventory, observed, has_ended=lambda rule: True)
            if plan.read_errors and not plan.steps:
                raise plan.read_errors[0]
            return Decision(plan)
        case Action.RELEASE:
            return Decision(Plan((), ()))
        case Action.PAUSE:
            plan = plan_safety(owner, inventory, observed, has_ended=request.grants.has_ended)
            return Decision(plan, error=next(iter(plan.read_errors), None))
        case Action.CONFLICT:
            cause = f"Bastion {(objects.active or bastion).name} already serves this cluster"
            fix, field = "delete one of the two", "spec.clusterName"
            return Decision(error=BastionError(Reason.CONFLICT, cause, fix, field))
        case Action.HALT:
            return Decision(error=bastion.inventory_error)


def _build(request: ActionInput, observed: Observed) -> Decision:
    spec: Json = dict(request.bastion.raw_spec)
    try:
        return _plan_spec(request, spec, request.own_inputs, observed)
    except BastionError as error:
        observed.stop_if_incomplete()
        decision = replace(_fall_back(request, observed), error=error)
    plan, bastion = decision.plan or Plan((), ()), request.bastion
    endpoints = plan.endpoints if plan.hosts else bastion.status.endpoints
    path, last_good = spec_path(bastion.is_copy), bastion.inventory.spec
    trusted = still_trusted_keys(spec, endpoints, path, last_good=last_good)
    return replace(decision, plan=replace(plan, warnings=(*plan.warnings, *trusted)))


def _fall_back(request: ActionInput, observed: Observed) -> Decision:
    """An edit that can't be built builds nothing: the last good spec stays in effect.

    The edit still takes away the sources that it drops. If the last good spec can't be built
    either, what stands is kept closed, and open to grants.
    """
    objects, spec, inventory = request.objects, request.bastion.raw_spec, request.bastion.inventory
    last_good = request.last_good_spec
    # Turning the SSH deny off is the emergency way in, so it works even in an invalid spec.
    reopen = spec.get("closePublicSSH") is False
    if last_good and reopen:
        last_good = last_good | {"closePublicSSH": False}
    # A grant must wake an idle jump VM even if a Secret or template that it came from is gone.
    can_wake = dig(last_good, "azureMachine", "onDemand") is not None
    for keeps_revisions, is_worth_trying in ((False, last_good != spec), (True, can_wake)):
        if last_good and is_worth_trying:
            try:
                earlier = replace(request.inputs_for(last_good), keeps_revisions=keeps_revisions)
                return _plan_spec(request, last_good, earlier, observed)
            except BastionError:
                observed.stop_if_incomplete()

    inputs = None
    with suppress(BastionError):
        # Only the deny's setting counts here, so any strategy will do.
        stand_in = {"clusterName": objects.owner.cluster, "controlPlaneNode": {}}
        inputs = request.inputs_for(stand_in | {"closePublicSSH": dig(last_good, "closePublicSSH")})
        inputs = replace(inputs, grants=()) if request.identity_error else inputs
    has_ended = request.grants.has_ended
    plan = plan_safety(
        objects.owner, inventory, observed, has_ended=has_ended, reopen=reopen, inputs=inputs
    )
    return Decision(plan, spec=request.last_good_spec)


def _plan_spec(request: ActionInput, spec: Json, inputs: PlanInput, observed: Observed) -> Decision:
    if request.identity_error:
        raise request.identity_error
    return Decision(plan_bastion(inputs, observed), spec=spec, inputs=inputs)
