"""The sources that a spec admits, read without the rest of that spec, and narrowing to them.

A spec that can't be built still takes away the sources that it drops. So these functions accept
raw JSON, and need only its `allowedCIDRs` and ingress rules to be valid.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Self

from capz_bastion.api.parse import parse
from capz_bastion.api.raw import Json, dig, merged
from capz_bastion.api.spec import STRATEGIES, SshAccess, StrategyName
from capz_bastion.errors import SpecError
from capz_bastion.model.addresses import FAMILY, NOWHERE, PRIVATE, PUBLIC, AddressSet
from capz_bastion.planner.nsg.rules import (
    ANYWHERE,
    Rule,
    RuleSide,
    allowed_cidrs_rule,
    ingress_rule,
    written_rules,
)

# Azure Bastion's NSG must admit some public address. This one is reserved for documentation.
NOBODY = AddressSet.of(["192.0.2.0/32"])
_EVERYONE = Rule("allow", "", ANYWHERE, ("*",), protocol="*")


@dataclass(frozen=True)
class Sources:
    """A spec's inbound allow rules. An Azure Bastion's clients count as sources for port 22."""

    strategy: StrategyName
    rules: tuple[Rule, ...]
    # What they admit together, by ports and protocol.
    _admitted: dict[object, RuleSide] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, spec: Json | None) -> Self | None:
        """None if the spec's sources are invalid in themselves."""
        named = [name for name in STRATEGIES if dig(spec, name) is not None]
        if len(named) != 1 or not isinstance(fields := dig(spec, named[0]), dict):
            return None
        try:
            rules = written_rules(_access(fields), "")
        except SpecError:
            return None
        if named == ["azureBastion"] and not rules:
            return cls(named[0], (_EVERYONE,))
        return cls(named[0], tuple(filter(_is_inbound_allow, rules)))

    def narrow(
        self, source: RuleSide, ports: Iterable[str] = ("22",), protocol: str = "Tcp"
    ) -> RuleSide:
        """The part of `source` that the spec admits to all of these ports."""
        key = tuple(map(_span, ports)), protocol.lower()
        if key not in self._admitted:
            sides = [rule.source for rule in self.rules if _covers(rule, *key)]
            addresses = reduce(or_, (side.addresses for side in sides), NOWHERE)
            self._admitted[key] = RuleSide(addresses, frozenset().union(*(s.tags for s in sides)))
        return within(source, self._admitted[key])

    def narrow_clients(self, source: RuleSide) -> RuleSide:
        """Like `narrow` for an Azure Bastion host, whose rule for clients Azure won't let go."""
        narrowed, public = self.narrow(source), PUBLIC & FAMILY[4]
        if source.known & public and not narrowed.known & public:
            return RuleSide(narrowed.addresses | NOBODY, narrowed.tags)
        return narrowed


def within(source: RuleSide, permitted: RuleSide) -> RuleSide:
    """The part of `source` that `permitted` includes."""
    if "*" in permitted.tags:
        return source
    if "*" in source.tags:
        return permitted
    # A gateway can add any private range to the VirtualNetwork tag.
    may_include = permitted.known | (PRIVATE if "VirtualNetwork" in permitted.tags else NOWHERE)
    tags = {tag for tag in source.tags if tag.lower() in map(str.lower, permitted.tags)}
    from_tags = RuleSide(tags=source.tags - tags).known & permitted.addresses
    return RuleSide((source.addresses & may_include) | from_tags, frozenset(tags))


def narrowed_spec(last_good: Json, spec: Json) -> Json:
    """The last good spec, without the sources that `spec` has dropped."""
    before, now = Sources.of(last_good), Sources.of(spec)
    if before is None or now is None or dig(last_good, "azureBastion", "existing"):
        return last_good
    fields, changes = last_good[before.strategy], Json()
    access = _access(fields)
    listed = allowed_cidrs_rule(access.allowed_cidrs, "").source
    if before.strategy != "azureBastion":
        narrowed = now.narrow(listed)
    elif listed or now.strategy == "azureBastion":
        narrowed = now.narrow_clients(listed := listed or RuleSide.tag("Internet"))
    else:
        return last_good  # The host's default has no listed source to drop.
    if narrowed != listed:
        changes["allowedCIDRs"] = _texts(narrowed)

    stored, kept = dig(fields, "securityGroup", "ingressRules") or [], []
    for raw, written in zip(stored, access.security_group.ingress_rules, strict=True):
        rule = ingress_rule(written, "")
        narrowed = now.narrow(rule.source, rule.ports, rule.protocol)
        if not _is_inbound_allow(rule) or narrowed == rule.source:
            kept.append(raw)
        elif narrowed:
            kept.append(merged(raw, {"source": None, "sources": _texts(narrowed)}))
    if kept != stored:
        changes["securityGroup"] = {"ingressRules": kept}
    return merged(last_good, {before.strategy: changes})


def _access(fields: Json) -> SshAccess:
    rules = {"ingressRules": dig(fields, "securityGroup", "ingressRules")}
    return parse(
        SshAccess, {"allowedCIDRs": fields.get("allowedCIDRs"), "securityGroup": rules}, ""
    )


def _is_inbound_allow(rule: Rule) -> bool:
    return (rule.direction, rule.access) == ("Inbound", "Allow")


def _covers(rule: Rule, spans: Iterable[tuple[int, int]], protocol: str) -> bool:
    low, high = _span(rule.ports[0])
    has_ports = all(low <= first and last <= high for first, last in spans)
    return has_ports and rule.protocol.lower() in ("*", protocol)


def _span(ports: str) -> tuple[int, int]:
    low, _, high = ports.strip().replace("*", "0-65535").partition("-")
    return int(low), int(high or low)


def _texts(side: RuleSide) -> list[str]:
    return [*sorted(side.tags), *side.addresses.cidrs()]
