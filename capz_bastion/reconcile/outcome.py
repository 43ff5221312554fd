"""What one pass over one Bastion found. Status, grants and the next retry all follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from capz_bastion.api.bastion import Bastion
from capz_bastion.errors import BastionError, Finding
from capz_bastion.planner.action import Action, Decision
from capz_bastion.planner.plan import Plan, Step


@dataclass(frozen=True)
class Outcome:
    action: Action
    # As it is stored now, after the pass's own writes.
    bastion: Bastion
    # Has no plan unless the pass got as far as saving the inventory.
    decision: Decision = field(default_factory=Decision)
    # What stopped the pass, or else the decision's error.
    error: BastionError | None = None
    # The last error of each of the plan's steps that has failed before, by the step's key.
    step_errors: Mapping[str, BastionError] = field(default_factory=dict)
    # Set while our fields are missing from the AzureCluster that this Bastion was copied from.
    source_lost: Finding | None = None
    # Whether the Bastion is being deleted and we have finished with it.
    finalized: bool = False
    # Of closing steps that fail and of the user CA, which are no part of the plan.
    warnings: tuple[Finding, ...] = ()
    # The CA's public keys, if the pass has read them.
    user_ca: str = ""

    @property
    def plan(self) -> Plan | None:
        return self.decision.plan

    def error_of(self, step: Step) -> BastionError | None:
        return self.step_errors.get(step.key)
