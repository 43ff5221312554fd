"""What the controller will report once a plan's steps are done.

The planner judges the state that it finds. So it is asked again, about the state after the steps.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from capz_bastion.api.status import ConditionType
from capz_bastion.errors import Finding
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.observed import Observed, Query, ResourceQuery
from capz_bastion.planner.plan import ConditionResult, Plan
from capz_bastion.planner.planner import BuildPlan
from capz_bastion.preview.projection import Projection
from capz_bastion.reasons import Reason

# These pass once the steps are done.
_PASSING = (
    Reason.CLOSING,
    Reason.WAITING_FOR_HOSTS,
    Reason.WAKING,
    Reason.GOING_IDLE,
    Reason.SUSPENDING,
)
# A condition with one of these needs nobody's attention, or has a notice of its own.
_INTENDED = (
    Reason.ASSUMED,
    Reason.NOT_REQUESTED,
    Reason.NO_CONTROL_PLANE,
    Reason.SUSPENDED,
    Reason.IDLE,
)


@dataclass(frozen=True)
class Forecast:
    status_warnings: tuple[Finding, ...]
    # Those that can be foreseen.
    conditions: Mapping[ConditionType, ConditionResult]

    @property
    def warnings(self) -> Iterator[Finding]:
        """Those of the status, and one for each condition that someone has to see to."""
        yield from self.status_warnings
        skipped = {*_INTENDED, *_PASSING, *(found.reason for found in self.status_warnings)}
        for result in self.conditions.values():
            if not result.holds and result.finding.reason not in skipped:
                yield result.finding


def forecast(plan: Plan, inputs: PlanInput | None, observed: Observed) -> Forecast:
    """`inputs` is None if the plan removes the bastion."""
    after = _after_steps(plan, inputs, observed)
    results = {
        ConditionType.HOSTS_READY: plan.hosts,
        ConditionType.PUBLIC_SSH_CLOSED: after.public_ssh,
    }
    conditions = {
        kind: result
        for kind, result in results.items()
        if result and not (plan.steps and result.finding.reason in _PASSING)
    }
    return Forecast(after.warnings, conditions)


def downtime(plan: Plan, inputs: PlanInput | None) -> Iterator[Finding]:
    """Replicas are replaced in turn, which keeps a way in only if there are two."""
    is_only = len(plan.endpoints) == 1 and plan.endpoints[0].ready
    if inputs and is_only and any(step.replaces_vm for step in plan.steps):
        cause = "the only jump VM is replaced, so the way in is down until the new one runs"
        fix = "set replicas: 2 to keep one up, or apply this when nobody needs the bastion"
        yield Finding(Reason.WAY_IN_GOES_DOWN, cause, fix, f"{inputs.strategy_path}.replicas")


def _after_steps(plan: Plan, inputs: PlanInput | None, observed: Observed) -> Plan:
    if not (inputs and isinstance(plan, BuildPlan) and plan.steps):
        return plan
    return plan.judged_again(inputs, _AfterSteps(Projection(inputs.owner, observed, plan.steps)))


class _AfterSteps(Observed):
    """Azure as it would be. Kubernetes stays as it is, because no verdict on SSH rests on it."""

    def __init__(self, projection: Projection) -> None:
        super().__init__()
        self._projection = projection

    def ask(self, query: Query) -> Any:
        if not isinstance(query, ResourceQuery):
            return self._projection.observed.ask(query)
        if query not in self.answers:
            self.answers[query] = self._projection.azure(query.id)
        return self.answers[query]
