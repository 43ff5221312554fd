"""What `plan` has to say, wherever its input came from, and the JSON form of that."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from capz_bastion.api.raw import Json
from capz_bastion.errors import Finding
from capz_bastion.model import ids
from capz_bastion.planner.plan import Plan, Step
from capz_bastion.preview import cost
from capz_bastion.preview.advisories import NOTICES
from capz_bastion.preview.effect import Effect
from capz_bastion.preview.exposure import Access, Target

DOOR_NAMES: dict[Target, str] = {
    "controlPlane": "control plane",
    "jumpVMs": "jump VMs",
    "machine": "your machine",
    "azureBastion": "Azure Bastion",
}
_NOTHING = Plan(steps=(), entries=())
_MOST_LISTED = 6


@dataclass(frozen=True)
class Located(Finding):
    """A finding in a file. Without a line it is about the whole file."""

    file: str = ""
    line: int | None = None


@dataclass(frozen=True)
class Outcome:
    """One bastion: its plan, or the errors that stand in the way of one."""

    namespace: str
    cluster: str
    strategy: str | None
    plan: Plan = _NOTHING
    warnings: Sequence[Finding] = ()
    errors: Sequence[Finding] = ()
    effect: Effect | None = None

    @property
    def replaced(self) -> list[str]:
        """The replicas and Machines whose VM gives way to a new one."""
        return [step.name for step in self.plan.steps if step.replaces_vm]

    def wire(self, report: "Report") -> Json:
        return {
            "namespace": self.namespace,
            "cluster": self.cluster,
            "strategy": self.strategy,
            "steps": [_step(step) for step in self.plan.steps],
            "warnings": [_finding(w) | {"level": report.level_of(w)} for w in self.warnings],
            "errors": [_finding(error) for error in self.errors],
            "replaces": self.replaced,
            "exposure": _exposure(self.effect) if self.effect else [],
            "cost": _cost(self.effect) if self.effect else None,
        }


@dataclass(frozen=True)
class Report:
    bastions: Sequence[Outcome]
    # Those that belong to no one bastion.
    errors: Sequence[Finding] = ()
    # The reasons that the user has accepted.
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
    """The NSG of a rule."""
    return ids.last(ids.top(step.id)) if step.kind == "SecurityRule" else None


def listed(words: Sequence[str]) -> str:
    more = f" and {len(words) - _MOST_LISTED} more" if len(words) > _MOST_LISTED else ""
    return ", ".join(words[:_MOST_LISTED]) + more


def _exposure(effect: Effect) -> list[Json]:
    return [
        {
            "target": door.target,
            "port": door.port,
            "publicAddress": door.target not in effect.private,
            "before": door.before and _access(door.before),
            "after": door.after and _access(door.after),
        }
        for door in effect.doors
    ]


def _access(access: Access) -> Json:
    admitted = [
        {"sources": list(found.sources), "verdict": found.verdict, "rule": found.rule or None}
        for found in access.admitted
    ]
    return {"world": access.world, "admitted": admitted}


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
    place = {"file": found.file, "line": found.line} if isinstance(found, Located) else {}
    said = {"reason": found.reason, "field": found.field, "message": found.cause, "fix": found.fix}
    return said | place
