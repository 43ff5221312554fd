"""Closing: ending grants, narrowing sources and restoring the SSH deny, in one NSG.

It judges each live rule that has our prefix, so it needs no spec that builds, no inventory and no
Bastion. Its steps only take access away. Whatever opens access is left to `planner`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.inventory import DENY_COMPONENTS, Component, InventoryEntry
from capz_bastion.api.raw import Json, dig
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.model.azure import SecurityGroup, SecurityRule
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.nsg.grants import GRANT_ENDED, GrantReview, is_grant_rule, is_rule_of
from capz_bastion.planner.nsg.live_rules import OurRule, rules_of
from capz_bastion.planner.nsg.priorities import LAST, last_free
from capz_bastion.planner.nsg.public_ssh import replacement_deny
from capz_bastion.planner.nsg.rules import ANYWHERE, Rule, RuleSide
from capz_bastion.planner.nsg.sources import NOBODY, Sources, within
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import Step
from capz_bastion.planner.strategies.azure_bastion import DEFAULT_CLIENTS

_DROPPED = "It admits a source that the spec doesn't"


@dataclass(frozen=True)
class Closing:
    """What must close in some NSGs, and what was seen there."""

    steps: tuple[Step, ...] = ()
    rules: tuple[OurRule, ...] = ()
    # The NSGs whose last operation is under way or has failed. A rule that one of them no longer
    # lists may still be in force.
    unsettled: tuple[str, ...] = ()
    # Why an NSG couldn't be read, and why we couldn't look for NSGs that no inventory lists.
    read_errors: tuple[BastionError, ...] = ()
    search_error: BastionError | None = None

    def __add__(self, other: Self) -> "Closing":
        return Closing(
            self.steps + other.steps,
            self.rules + other.rules,
            self.unsettled + other.unsettled,
            self.read_errors + other.read_errors,
            self.search_error or other.search_error,
        )

    @property
    def error(self) -> BastionError | None:
        return next(iter(self.read_errors), self.search_error)

    @property
    def is_conclusive(self) -> bool:
        """Whether a rule that isn't among `rules` is known to be gone."""
        return not (self.unsettled or self.error)

    @property
    def entries(self) -> list[InventoryEntry]:
        """The inventory entries that our live rules call for."""
        return list({rule.entry.key: rule.entry for rule in self.rules}.values())

    def rules_of_grant(self, name: str) -> list[SecurityRule]:
        return [rule.live for rule in self.rules if is_rule_of(rule.live.name, name)]


@dataclass(frozen=True)
class ClosingInput:
    objects: ClusterObjects
    grants: GrantReview
    # Whether Kubernetes knows of an ended grant that may be open.
    has_overdue_grants: bool = False
    # The NSGs that had a rule of ours a moment ago, by their ID in lower case.
    marked: frozenset[str] = frozenset()

    @cached_property
    def sources(self) -> Sources | None:
        """What the active Bastion admits. None if there is nothing to judge our allow rules by."""
        bastion = self.objects.active
        if bastion is None or self.objects.is_paused(bastion):
            return None
        return Sources.of(bastion.raw_spec) or Sources.of(bastion.readable_inventory.spec)

    def keeps_deny(self, bastion: Bastion) -> bool:
        objects = self.objects
        idle = objects.is_paused(bastion) or objects.is_duplicate(bastion)
        lifting = bastion.deleting or objects.deleting
        specs = bastion.raw_spec, bastion.readable_inventory.spec
        return not (idle or lifting or any(dig(spec, "closePublicSSH") is False for spec in specs))


def plan_closing(inputs: ClosingInput, nsg_id: str, observed: Observed) -> Closing:
    try:
        nsg = observed.resource(SecurityGroup, nsg_id)
    except BastionError as error:
        return Closing(read_errors=(error,))
    if nsg is None:
        return Closing()
    ours = rules_of(inputs.objects.owner, nsg_id, nsg)
    steps = list(_restored_denies(inputs, nsg_id, ours, observed))
    steps += _rule_for_nobody(inputs, nsg, ours)
    steps += filter(None, (_judge(inputs, rule) for rule in ours if not rule.live.busy))
    # Writing an NSG again is how Azure leaves the state Failed. It changes no rule.
    is_marked = bool(ours) or nsg_id.lower() in inputs.marked
    is_our_concern = inputs.has_overdue_grants or (is_marked and not inputs.grants.paused)
    if has_failed := not (nsg.succeeded or nsg.busy) and is_our_concern:
        why = "Its last operation failed"
        steps.append(Step("update", "SecurityGroup", nsg_id, Component.SSH_DENY, why, rules=()))
    steps = list({step.key: replace(step, closes=True) for step in reversed(steps)}.values())
    return Closing(tuple(reversed(steps)), tuple(ours), (nsg_id,) if nsg.busy or has_failed else ())


def _restored_denies(
    inputs: ClosingInput, nsg_id: str, ours: list[OurRule], observed: Observed
) -> Iterable[Step]:
    """A deny that an inventory lists stays, whatever happens to the spec."""
    for bastion in filter(inputs.keeps_deny, inputs.objects.bastions):
        for entry in bastion.readable_inventory.entries:
            if entry.component in DENY_COMPONENTS and ids.same(entry.id, nsg_id):
                live = [rule for rule in ours if rule.component == entry.component]
                yield from replacement_deny(inputs.objects, entry, live, observed)


def _rule_for_nobody(
    inputs: ClosingInput, nsg: SecurityGroup, ours: list[OurRule]
) -> Iterable[Step]:
    """Azure won't delete an Azure Bastion host's last rule for clients, even if it is a grant's."""
    on_host = [rule for rule in ours if rule.component is Component.OWN_HOST]
    grants = [rule for rule in on_host if rule.kind == "grant"]
    ended = next((rule for rule in grants if inputs.grants.has_ended(rule.live)), None)
    if ended is None or not nsg.subnet_ids or any(rule.kind == "allow" for rule in on_host):
        return
    taken = {rule.priority for rule in nsg.rules if ids.same(rule.direction, "Inbound")}
    if priority := last_free(taken, ended.live.priority) or last_free(taken, LAST):
        rule = Rule("allow", "Azure Bastion requires a source", RuleSide(NOBODY), ("443",))
        ((label, properties),) = rule.bodies()
        name = inputs.objects.owner.rule_name(ended.component, label)
        body = {"properties": properties | {"priority": priority}}
        rule_id = f"{ended.security_group}/securityRules/{name}"
        yield Step("create", "SecurityRule", rule_id, ended.component, rule.description, body)


def _judge(inputs: ClosingInput, rule: OurRule) -> Step | None:
    """The step that takes from a rule whatever it admits without a reason."""
    live, sources = rule.live, inputs.sources
    if is_grant_rule(live.name):
        if inputs.grants.has_ended(live):
            return rule.deletion(GRANT_ENDED)
        grant = next((g for g in inputs.grants.active if is_rule_of(live.name, g.name)), None)
        permitted = RuleSide(grant.sources) if grant else ANYWHERE
        why = "It admits a source that its grant doesn't"
        return _narrow(rule, within(rule.source, permitted), why, reset_port=True)
    if sources is None or not (live.allows and ids.same(live.direction, "Inbound")):
        return None
    if rule.kind == "deny":
        source = RuleSide.tag("Internet") if rule.component in DENY_COMPONENTS else ANYWHERE
        return rule.update("It has to deny, not allow", source, {"access": "Deny"})
    if rule.kind == "rule":
        narrowed = sources.narrow(rule.source, live.destination_ports, live.protocol)
        return _narrow(rule, narrowed, _DROPPED, reset_port=False)
    if rule.component is Component.OWN_HOST:
        # Its other rules are those that Azure requires, and its default lists no source to drop.
        by_default = live.description == DEFAULT_CLIENTS and sources.strategy != "azureBastion"
        if rule.kind != "allow" or by_default:
            return None
        return _narrow(rule, sources.narrow_clients(rule.source), _DROPPED, reset_port=True)
    if rule.component is Component.CAPZ_HOST:
        return None
    return _narrow(rule, sources.narrow(rule.source), _DROPPED, reset_port=True)


def _narrow(rule: OurRule, source: RuleSide, why: str, *, reset_port: bool) -> Step | None:
    """With `reset_port`, the rule may be for no other port than the bastion's."""
    changes: Json = {}
    port = str(rule.component.port)
    if reset_port and (rule.live.destination_ports, rule.live.protocol.lower()) != ([port], "tcp"):
        changes = {"protocol": "Tcp", "destinationPortRange": port, "destinationPortRanges": None}
    if source == rule.source and source and not changes:
        return None
    return rule.update(why, source, changes) or rule.deletion(why)
