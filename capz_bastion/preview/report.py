"""The result of `plan`, offline or live, and its JSON form."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from capz_bastion.api.raw import Json
from capz_bastion.errors import Finding
from capz_bastion.model import ids
from capz_bastion.planner.plan import Plan, Step
from capz_bastion.preview import cost
from capz_bastion.preview.access import PeopleAccess
from capz_bastion.preview.advisories import NOTICES
from capz_bastion.preview.effect import Effect
from capz_bastion.preview.exposure import PortAccess
from capz_bastion.preview.loading.lines import Located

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
            "cost": _cost(self.effect) if self.effect else None,
            "access": self.access.wire() if self.access else None,
        }


@dataclass(frozen=True)
class PlanReport:
    bastions: Sequence[BastionPlan]
    # The errors that belong to no single bastion.
    errors: Sequence[Finding] = ()
    # The reasons of the warnings that `--ignore` turns into notices.
    ignored: frozenset[str] = frozenset()

    @property
    def all_errors(self) -> list[Finding]:
        return [*self.errors, *(error for bastion in self.bastions for error in bastion.errors)]

    def level_of(self, warning: Finding) -> str:
        return "notice" if warning.reason in NOTICES | self.ignored else "warning"

    def at_level(self, level: str) -> list[Finding]:
        return [w for b in self.bastions for w in b.warnings if self.level_of(w) == level]

    def wire(self) -> Json:
        return {
            "version": 1,
            "errors": [_finding(error) for error in self.errors],
            "bastions": [bastion.wire(self) for bastion in self.bastions],
        }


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
            "before": port.before and _access(port.before),
            "after": port.after and _access(port.after),
        }


def _access(access: PortAccess) -> Json:
    admitted = [
        {"sources": list(found.sources), "verdict": found.verdict, "rule": found.rule or None}
        for found in access.admitted
    ]
    return {"world": access.to_world, "admitted": admitted}


def _cost(effect: Effect) -> Json:
    return {
        "currency": "USD",
        "priceRegion": cost.REGION,
        "priceDate": cost.DATE,
        "monthlyBefore": cost.total(effect.billed_before),
        "monthly": cost.total(effect.billed_after),
        "items": [
            {"item": item.what, "count": count, "monthlyEach": item.monthly}
            for item, count in Counter(effect.billed_after).items()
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


def _finding(found: Finding) -> Json:
    text = {"reason": found.reason, "field": found.field, "message": found.cause, "fix": found.fix}
    return text | ({"file": found.file, "line": found.line} if isinstance(found, Located) else {})
