"""What the planner asks of a strategy, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from capz_bastion.api.inventory import Component, Replacement
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import Finding
from capz_bastion.model.addresses import FAMILY, AddressSet
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.inputs import ActiveGrant
from capz_bastion.planner.nsg.rule_sets import RuleSet
from capz_bastion.planner.plan import ConditionResult
from capz_bastion.planner.strategies.on_demand import Demand
from capz_bastion.reasons import Reason

HOSTS_READY = ConditionResult(True, Finding(Reason.READY, "every host runs and has its address"))


@dataclass(frozen=True)
class StrategyResult:
    component: Component
    endpoints: Sequence[Endpoint]
    # The HostsReady condition.
    hosts: ConditionResult
    # The rules in front of the endpoints. The planner adds the grants to each set.
    rule_sets: Sequence[RuleSet] = ()
    # Whether the endpoints can be reached over IPv6.
    has_ipv6: bool = False
    replacements: dict[str, Replacement] = field(default_factory=dict)
    demand: Demand = field(default_factory=Demand)
    # When the next VM reaches its age.
    renews_at: datetime | None = None

    @property
    def has_ready_host(self) -> bool:
        return any(endpoint.ready for endpoint in self.endpoints) or bool(self.hosts.holds)

    def can_serve(self, sources: AddressSet) -> bool:
        return bool(sources if self.has_ipv6 else sources & FAMILY[4])

    def offers_access(self, grants: Sequence[ActiveGrant]) -> bool:
        """Whether anybody can get in through this bastion, once its hosts are ready."""
        scaled_to_zero = self.hosts.holds and not self.endpoints
        return not scaled_to_zero and self.admits_anyone(grants)

    def admits_anyone(self, grants: Sequence[ActiveGrant]) -> bool:
        ssh = [rule_set for rule_set in self.rule_sets if rule_set.port == 22]
        if not ssh:
            return bool(self.endpoints)  # Azure Bastion admits whoever has an Azure login.
        allowed = [rule.source for rule_set in ssh for rule in rule_set.rules if rule.admits(22)]
        ranges = [*(source.addresses for source in allowed), *(grant.sources for grant in grants)]
        return any(source.tags for source in allowed) or any(map(self.can_serve, ranges))


class Strategy(Protocol):
    """One way to provide a bastion. An instance holds its part of the spec."""

    @property
    def closes_public_ssh(self) -> bool:
        """The default of `closePublicSSH`."""
        return True

    def check(self, at: str) -> list[Finding]:
        """Raise every mistake that shows in the spec alone, or return the warnings.

        `at` is the field of the strategy, such as `spec.azureMachine`.
        """

    def plan(self, builder: BastionBuilder) -> StrategyResult:
        """Add the steps for the hosts and whatever they need, apart from NSG rules."""
