"""The earlier classes of a reconcile pass, on top of today's. Only `table` refers to them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import Json
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube.client import Kube
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model.azure import SecurityRule
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.action import Action, Decision
from capz_bastion.planner.plan import Plan, Step
from capz_bastion.reconcile import spec_copy
from capz_bastion.reconcile.bastion import BastionReconciler
from capz_bastion.reconcile.executor import Executor
from capz_bastion.reconcile.grants import GrantReconciler
from capz_bastion.reconcile.outcome import Outcome

Failures = Callable[[Step], BastionError | None]


@dataclass
class Report:
    error: BastionError | None
    plan: Plan | None = None
    complete: bool = False
    removing: bool = False
    spec: Json | None = None
    source_lost: Finding | None = None
    unsure: bool = False

    def outcome(self, bastion: Bastion, failures: Failures) -> Outcome:
        # Status only asks whether there are inputs.
        decision = Decision(self.plan, self.error, self.spec, cast(Any, self.complete or None))
        errors = {s.key: e for s in (self.plan.steps if self.plan else ()) if (e := failures(s))}
        action = Action.REMOVE if self.removing else Action.BUILD
        return Outcome(action, bastion, decision, self.error, errors, self.source_lost)


class Grants:
    def __init__(self, kube: Kube, scene: ClusterObjects, now: datetime) -> None:
        self.kube, self.scene, self.now = kube, scene, now
        self.current = GrantReconciler(kube, scene, now)

    def has_ended(self, rule: SecurityRule) -> bool:
        return self.current.review.has_ended(rule)

    async def report(self, reports: list[tuple[Report, Failures]]) -> None:
        outcomes = [r.outcome(self.scene.serving or Bastion(), f) for r, f in reports]
        await self.current.write_statuses(outcomes, ["any" for r, _ in reports if r.unsure])


@dataclass
class BastionPass:
    kube: Kube
    pool: ArmPool
    scene: ClusterObjects
    grants: Grants
    runner: Executor
    bastion: Bastion
    now: datetime
    unsure: frozenset[str]

    def __post_init__(self) -> None:
        self.report, self.is_rival = Report(None), self.scene.is_duplicate(self.bastion)

    async def run(self, source_lost: Finding | None) -> Report:
        shared = self.kube, self.pool, self.scene, self.grants.current.review, self.now, self.unsure
        done = await BastionReconciler(*shared).reconcile(self.bastion, self.runner, source_lost)
        self.bastion, decision = done.bastion, done.decision
        kind = decision.inputs is not None, done.action.is_removal
        self.report = Report(
            done.error, done.plan, *kind, decision.spec, source_lost, bool(self.unsure)
        )
        return self.report


async def sync_copy(kube: Kube, scene: ClusterObjects) -> Finding | None:
    after, source_lost = await spec_copy.sync_copy(kube, scene)
    scene.bastions = after.bastions
    return source_lost
