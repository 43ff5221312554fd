"""What a strategy tells the planner."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from capz_bastion.api.inventory import Component, Replacement
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import Finding
from capz_bastion.model.addresses import FAMILY, AddressSet
from capz_bastion.planner.inputs import ActiveGrant
from capz_bastion.planner.nsg.rule_sets import RuleSet
from capz_bastion.planner.plan import ConditionResult
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class StrategyResult:
    part: Component
    endpoints: Sequence[Endpoint]
    hosts: ConditionResult
    # The rules in front of the endpoints. Grants are added to each of these.
    gates: Sequence[RuleSet] = ()
    # Whether the endpoints can be reached over IPv6.
    has_ipv6: bool = False
    replacements: dict[str, Replacement] = field(default_factory=dict)

    def can_serve(self, sources: AddressSet) -> bool:
        return bool(sources if self.has_ipv6 else sources & FAMILY[4])

    def lets_anyone_in(self, grants: Sequence[ActiveGrant]) -> bool:
        ssh_gates = [gate for gate in self.gates if gate.port == 22]
        if not ssh_gates:
            return bool(self.endpoints)  # An Azure Bastion asks for a login instead.
        allowed = [rule.source for gate in ssh_gates for rule in gate.rules if rule.admits(22)]
        ranges = [*(source.addresses for source in allowed), *(grant.sources for grant in grants)]
        return any(source.tags for source in allowed) or any(map(self.can_serve, ranges))


HOSTS_READY = ConditionResult(True, Finding(Reason.READY, "every host runs and has its address"))


def not_yet(reason: Reason, cause: str, fix: str = "") -> ConditionResult:
    return ConditionResult(False, Finding(reason, cause, fix))
