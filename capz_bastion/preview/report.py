"""The result of `plan`, offline or live, and its JSON form."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from capz_bastion.api.raw import Json
from capz_bastion.api.status import ConditionType
from capz_bastion.errors import Finding
from capz_bastion.model import ids
from capz_bastion.planner.plan import ConditionResult, Plan, Step
from capz_bastion.preview import cost
from capz_bastion.preview.access import PeopleAccess
from capz_bastion.preview.advisories import NOTICES
from capz_bastion.preview.effect import Effect
from capz_bastion.preview.exposure import PortAccess
from capz_bastion.preview.loading.lines import Located

if TYPE_CHECKING:
    from capz_bastion.preview.reach import Reach, Rollout

_NO_PLAN = Plan(steps=(), entries=())
_MOST_LISTED = 6


@dataclass(frozen=True)
class BastionPlan:
    """One bastion: its plan, or the errors that prevent one."""

    namespace: str
    cluster: str
    strategy: str | None
    plan: Plan = _NO_PLAN
    warnings: Sequence[Finding] = ()
    errors: Sequence[Finding] = ()
    effect: Effect | None = None
    access: PeopleAccess | None = None
    # The BastionSet that writes the Bastion.
    set_name: str = ""
    # Those that the controller will report after the steps, as far as they can be foreseen.
    conditions: Mapping[ConditionType, ConditionResult] = field(default_factory=dict, kw_only=True)

    @property
    def replaced(self) -> list[str]:
        """The replicas and Machines whose VM is replaced."""
        return [step.name for step in self.plan.steps if step.replaces_vm]

    def wire(self, report: "PlanReport") -> Json:
        return {
            "namespace": self.namespace,
            "cluster": self.cluster,
            "strategy": self.strategy,
            "steps": [_step(step) for step in self.plan.steps],
            "warnings": [_finding(w) | {"level": report.level_of(w)} for w in self.warnings],
            "errors": [_finding(error) for error in self.errors],
            "replaces": self.replaced,
            "exposure": list(_exposure(self.effect)) if self.effect else [],
            "cost": _cost(self.effect.bill, self.effect.billed_after) if self.effect else None,
            "access": self.access.wire() if self.access else None,
            "set": self.set_name or None,
            "conditions": [_condition(kind, result) for kind, result in self.conditions.items()],
        }


@dataclass(frozen=True)
class SetReport:
    """One BastionSet. The plans of its Bastions are among the report's others."""

    name: str
    clusters: Sequence["Reach"] = ()
    # None if the plan saw too little of the fleet to tell.
    rollout: "Rollout | None" = None
    warnings: Sequence[Finding] = ()
    errors: Sequence[Finding] = ()

    def wire(self, report: "PlanReport") -> Json:
        return {
            "name": self.name,
            "clusters": [reach.wire() for reach in self.clusters],
            "rollout": self.rollout and self.rollout.wire(),
            "cost": _total_cost(report.bastions_of(self)),
            "warnings": [_finding(w) | {"level": report.level_of(w)} for w in self.warnings],
            "errors": [_finding(error) for error in self.errors],
        }


@dataclass(frozen=True)
class PlanReport:
    bastions: Sequence[BastionPlan]
    # The errors that belong to no single bastion.
    errors: Sequence[Finding] = ()
    # The reasons of the warnings that `--ignore` turns into notices.
    ignored: frozenset[str] = frozenset()
    sets: Sequence[SetReport] = ()

    @property
    def _parts(self) -> list[SetReport | BastionPlan]:
        return [*self.sets, *self.bastions]

    def bastions_of(self, bastion_set: SetReport) -> list[BastionPlan]:
        return [bastion for bastion in self.bastions if bastion.set_name == bastion_set.name]

    @property
    def all_errors(self) -> list[Finding]:
        return [*self.errors, *(error for part in self._parts for error in part.errors)]

    def level_of(self, warning: Finding) -> str:
        return "notice" if warning.reason in NOTICES | self.ignored else "warning"

    def at_level(self, level: str) -> list[Finding]:
        return [w for part in self._parts for w in part.warnings if self.level_of(w) == level]

    def wire(self) -> Json:
        return {
            "version": 1,
            "errors": [_finding(error) for error in self.errors],
            "bastions": [bastion.wire(self) for bastion in self.bastions],
            "sets": [bastion_set.wire(self) for bastion_set in self.sets],
            "cost": _total_cost(self.bastions),
        }


def total_bill(bastions: Sequence[BastionPlan]) -> cost.Bill:
    return cost.Bill.sum_of([bastion.effect.bill for bastion in bastions if bastion.effect])


def resource_group(step: Step) -> str | None:
    return ids.group_of(step.id).name if step.in_azure else None


def parent(step: Step) -> str | None:
    """The name of the NSG, if the step writes a rule."""
    return ids.last(ids.top(step.id)) if step.kind == "SecurityRule" else None


def listed(words: Sequence[str]) -> str:
    more = f" and {len(words) - _MOST_LISTED} more" if len(words) > _MOST_LISTED else ""
    return ", ".join(words[:_MOST_LISTED]) + more


def _exposure(effect: Effect) -> Iterator[Json]:
    for port in effect.ports:
        yield {
            "target": port.target,
            "port": port.port,
            "publicAddress": port.target not in effect.private,
            "idle": effect.is_idle and port.target == "jumpVMs",
            "before": port.before and _access(port.before),
            "after": port.after and _access(port.after),
        }


def _access(access: PortAccess) -> Json:
    admitted = [
        {"sources": list(found.sources), "verdict": found.verdict, "rule": found.rule or None}
        for found in access.admitted
    ]
    return {"world": access.to_world, "admitted": admitted}


def _total_cost(bastions: Sequence[BastionPlan]) -> Json:
    after = [item for one in bastions if one.effect for item in one.effect.billed_after]
    unplanned = sum(bastion.effect is None and bool(bastion.errors) for bastion in bastions)
    return _cost(total_bill(bastions), after) | {"bastionsNotCounted": unplanned}


def _cost(bill: cost.Bill, after: Sequence[cost.CostItem]) -> Json:
    return {
        "currency": "USD",
        "priceRegion": cost.REGION,
        "priceDate": cost.DATE,
        "monthlyBefore": cost.total(bill.before),
        "monthly": cost.total(after),
        "monthlyAwake": cost.total(bill.awake),
        "monthlyIdle": cost.total(bill.idle),
        "items": [
            {"item": item.what, "count": count, "monthlyEach": item.monthly}
            for item, count in Counter(after).items()
        ],
    }


def _step(step: Step) -> Json:
    return {
        "action": step.verb,
        "kind": step.kind,
        "name": step.name,
        **({"parent": nsg} if (nsg := parent(step)) else {}),
        "resourceGroup": resource_group(step),
        "why": step.why,
        **({"waitsFor": step.blocked_by} if step.blocked_by else {}),
        **({"replacesVM": True} if step.replaces_vm else {}),
        "body": step.shown_body,
    }


def truth(result: ConditionResult) -> str:
    return "Unknown" if result.holds is None else str(result.holds)


def _condition(kind: ConditionType, result: ConditionResult) -> Json:
    found = result.finding
    return {"type": kind, "status": truth(result), "reason": found.reason, "message": str(found)}


def _finding(found: Finding) -> Json:
    text = {"reason": found.reason, "field": found.field, "message": found.cause, "fix": found.fix}
    return text | ({"file": found.file, "line": found.line} if isinstance(found, Located) else {})
