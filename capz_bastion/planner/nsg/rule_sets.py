"""Bringing our rules about in NSGs that others write to as well.

Every rule is written on its own, never the whole NSG, so no other writer's rule can be lost.
A rule moves by one write to its priority, which leaves no moment without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from capz_bastion.api.base import Json
from capz_bastion.api.inventory import Component, InventoryEntry
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet, is_world
from capz_bastion.model.azure import children, is_settled, merged, reach_of
from capz_bastion.network.nsg import (
    Flow,
    distinct_targets,
    first_open_to_world,
    flows,
    has,
    priority_of,
)
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.grants import is_grant_rule
from capz_bastion.planner.nsg.priorities import LAST, Slot, assign, band_below
from capz_bastion.planner.nsg.rules import Rule, meaning
from capz_bastion.planner.plan import Step, Verb
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class RuleSet:
    """The rules of one part in one NSG, and the addresses and port that they guard."""

    security_group: str
    part: Component
    target: AddressSet
    rules: tuple[Rule, ...]
    port: int = 22
    # Whether the NSG serves only the target, so that rules need not name it.
    exclusive: bool = False
    # Whether our deny must come before others' narrow allow rules too, not just open ones.
    strict: bool = False
    # A deny that isn't in force yet, and would close a way in that people use. It is claimed
    # only when it is written, because from then on it stays.
    shuts_others_out: bool = False


@dataclass(frozen=True)
class _Wanted:
    name: str
    gate: RuleSet
    rule: Rule
    properties: Json


@dataclass
class RulePlanner:
    build: BastionBuilder
    gates: list[RuleSet] = field(default_factory=list)
    _judged: dict[tuple[str, AddressSet, int], list[list[Flow]]] = field(default_factory=dict)

    def write(self) -> None:
        """Add the steps for all gates. Those in one NSG share its priorities."""
        by_group: dict[str, list[RuleSet]] = {}
        for gate in self.gates:
            by_group.setdefault(gate.security_group.lower(), []).append(gate)
        for gates in by_group.values():
            self._write_group(gates[0].security_group, gates)

    def flows(self, gate: RuleSet) -> list[list[Flow]]:
        """Who passes the gate's NSG now, for each address that its rules tell apart."""
        key = gate.security_group.lower(), gate.target, gate.port
        if key not in self._judged:
            nsg = self.build.world.azure(gate.security_group) or {}
            self._judged[key] = list(self._flows(nsg, gate))
        return self._judged[key]

    def _flows(self, nsg: Json, gate: RuleSet) -> Iterator[list[Flow]]:
        vnet = reach_of(self.build.vnet())
        return (flows(nsg, vnet, to, gate.port) for to in distinct_targets(nsg, vnet, gate.target))

    def _write_group(self, nsg_id: str, gates: list[RuleSet]) -> None:
        build = self.build
        nsg = build.world.azure(nsg_id)
        live = {rule["name"].lower(): rule for rule in children(nsg, "securityRules")}
        wanted = {item.name.lower(): item for gate in gates for item in self._expand(gate)}
        priorities = self._priorities(nsg_id, gates, wanted, live)
        for gate in gates:
            for step in self._stale(nsg_id, gate, live, wanted):
                build.add(step)

        creation = build.steps.get(nsg_id.lower()) if nsg is None else None
        inline, earlier, deferred = [], set[str](), set[Component]()
        for key, item in sorted(wanted.items(), key=lambda pair: priorities[pair[0]]):
            body = {"properties": item.properties | {"priority": priorities[key]}}
            rule_id, found = f"{nsg_id}/securityRules/{item.name}", live.get(key)
            waits = item.rule.waits or self._allows_pending(item.gate)
            if waits and item.gate.shuts_others_out:
                deferred.add(item.gate.part)
            if creation and not waits:
                inline.append({"name": item.name, **body})
            elif rule_id.lower() in build.steps:
                continue  # It goes first, because its address has.
            elif not build.hold_off(rule_id, found) and not _matches(found, body):
                needs = {nsg_id.lower()} if nsg is None else set()
                # A deny that overtook our allow rules would shut out those whom they admit.
                needs |= earlier if item.rule.final and found else set()
                step = _write_step(rule_id, item, body, found)
                build.add(replace(step, needs=frozenset(needs), waits=waits))
            if not item.rule.final and not item.rule.grant:
                earlier.add(rule_id.lower())
        if creation and creation.body:
            body = merged(creation.body, {"properties": {"securityRules": inline}})
            build.add(replace(creation, body=body))
        for part in {gate.part for gate in gates} - deferred:
            build.claim(InventoryEntry(kind="SecurityRule", id=nsg_id, part=part, holds="rules"))

    def _allows_pending(self, gate: RuleSet) -> str:
        """What a gate that shuts others out waits for: the rules that open the other way in."""
        writes = (step.body or {} for step in self.build.steps.values())
        pending = self.build.busy or any(has(body, "access", "allow") for body in writes)
        return "our allow rules" if gate.shuts_others_out and pending else ""

    def _expand(self, gate: RuleSet) -> Iterator[_Wanted]:
        for rule in gate.rules:
            if not gate.exclusive and not gate.target:
                rule = replace(rule, waits=rule.waits or "the VM to get its address")
            elif not gate.exclusive:
                rule = rule.confined_to(gate.target)
            for label, properties in rule.bodies():
                yield _Wanted(self.build.owner.rule(gate.part, label), gate, rule, properties)

    def _stale(
        self, nsg_id: str, gate: RuleSet, live: dict[str, Json], wanted: dict[str, _Wanted]
    ) -> Iterator[Step]:
        prefix = self.build.owner.rule(gate.part)
        for key, rule in live.items():
            rule_id = f"{nsg_id}/securityRules/{rule['name']}"
            # A rule that waits for an address must not stay on one that someone else may get.
            unwanted = key not in wanted or not (gate.exclusive or gate.target)
            if key.startswith(prefix) and unwanted and not self.build.hold_off(rule_id, rule):
                grant = is_grant_rule(rule)
                why = "its grant has ended" if grant else "the spec no longer asks for it"
                yield Step("delete", "SecurityRule", rule_id, gate.part, why, for_grant=grant)

    def _priorities(
        self, nsg_id: str, gates: list[RuleSet], wanted: dict[str, _Wanted], live: dict[str, Json]
    ) -> dict[str, int]:
        prefixes = tuple(self.build.owner.rule(gate.part) for gate in gates)
        chosen: dict[str, int] = {}
        for direction in ("Inbound", "Outbound"):
            here = {k: r for k, r in live.items() if has(r, "direction", direction.lower())}
            held = {k: priority_of(rule) for k, rule in here.items() if k.startswith(prefixes)}
            foreign = [rule for key, rule in here.items() if key not in held]
            taken = {*map(priority_of, foreign), *self._reserved(nsg_id, direction)}
            items = {k: item for k, item in wanted.items() if item.rule.direction == direction}
            # The rules of a strategy that we are leaving must work until they are removed.
            rivals = [
                rule
                for rule in (foreign if direction == "Inbound" else ())
                if not rule["name"].lower().startswith(self.build.owner.rule_prefix)
            ]
            for ceiling in self._ceilings(gates, rivals, max(held.values(), default=0)):
                found = assign(_tiers(items, held, ceiling), taken, held.values(), ceiling)
                if found is not None:
                    chosen |= found
                    break
            else:
                cause = f"{ids.last(nsg_id)} has no free priority"
                raise BastionError(
                    Reason.NO_FREE_PRIORITY, cause, "delete rules that it doesn't need"
                )
        return chosen

    def _reserved(self, nsg_id: str, direction: str) -> Iterator[int]:
        """The priorities in the AzureCluster's spec, which CAPZ may not have written yet."""
        for subnet in self.build.cluster.subnets:
            if ids.same(subnet.security_group, ids.last(nsg_id)):
                yield from (priority for way, priority in subnet.priorities if way == direction)

    def _ceilings(self, gates: list[RuleSet], foreign: list[Json], our_last: int) -> Iterator[int]:
        """The priorities to get ahead of, best first. Without room we settle for the next."""
        while True:
            nsg = {"properties": {"securityRules": foreign}}
            barriers = (
                flow.priority
                for gate in (gates if foreign else ())
                for found in self._flows(nsg, gate)
                for flow in _barriers(gate, found, our_last)
            )
            ceiling = min([*barriers, LAST + 1])
            yield ceiling
            if ceiling > LAST:
                return
            foreign = [rule for rule in foreign if priority_of(rule) != ceiling]


def _barriers(gate: RuleSet, found: list[Flow], our_last: int) -> Iterator[Flow]:
    if any(rule.final for rule in gate.rules) and (opener := first_open_to_world(found, "open")):
        yield opener
    # A rule that someone put ahead of ours is deliberate, so only those behind ours count.
    for flow in (flow for flow in found if flow.priority > our_last):
        if is_world(flow.sources) if flow.verdict == "closed" else gate.strict:
            yield flow


def _tiers(items: dict[str, _Wanted], held: dict[str, int], ceiling: int) -> list[list[Slot]]:
    """Runs of rules among which order doesn't matter."""

    def position(pair: tuple[str, _Wanted]) -> tuple[bool, int, bool, str]:
        rule = pair[1].rule
        default = band_below(ceiling) if rule.access == "Allow" else 0
        return rule.final, rule.wish or default, bool(rule.grant), pair[0]

    runs = groupby(
        sorted(items.items(), key=position), lambda pair: (pair[1].rule.final, pair[1].rule.access)
    )
    return [
        [Slot(key, held.get(key), item.rule.wish, item.rule.final) for key, item in run]
        for _, run in runs
    ]


def _matches(live: Json | None, body: Json) -> bool:
    return live is not None and is_settled(live) and meaning(live) == meaning(body)


def _write_step(rule_id: str, item: _Wanted, body: Json, live: Json | None) -> Step:
    action: Verb = "update" if live else "create"
    why = item.rule.description or "an ingress rule of the spec"
    if live and priority_of(live) != priority_of(body):
        why = f"it has to move from priority {priority_of(live)}"
    elif live:
        why = "it differs from the spec"
    part, for_grant = item.gate.part, bool(item.rule.grant)
    return Step(action, "SecurityRule", rule_id, part, why, body, for_grant=for_grant)
