"""Who reaches a port behind one or more NSGs, and whether that amounts to the world."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from capz_bastion.model.addresses import FAMILY, NOWHERE, AddressSet
from capz_bastion.model.azure import SecurityGroup
from capz_bastion.network.nsg import Flow, Verdict, distinct_targets, first_open_to_world, flows

# The priority of a flow that no rule decides.
NO_RULE = 0


@dataclass(frozen=True)
class Exposure:
    # The flows to each target address that the rules can tell apart.
    per_target: Sequence[Sequence[Flow]]

    @classmethod
    def behind(
        cls, groups: Sequence[SecurityGroup], vnet: AddressSet, targets: AddressSet, port: int
    ) -> Self:
        """`groups` are in the order in which a packet meets them. `vnet` includes its peers."""
        all_rules = SecurityGroup.of_rules(rule for nsg in groups for rule in nsg.rules)
        addresses = distinct_targets(all_rules, vnet, targets)
        return cls([flows_through(groups, vnet, address, port) for address in addresses])

    @property
    def flows(self) -> list[Flow]:
        return [flow for found in self.per_target for flow in found]

    @property
    def admitted(self) -> list[Flow]:
        """The flows that get through, or may."""
        return [flow for flow in self.flows if flow.verdict != "closed"]

    @property
    def opened_by(self) -> Flow | None:
        """The flow that opens the port to the world, if one does."""
        return self._first_open_to_world("open")

    @property
    def maybe_opened_by(self) -> Flow | None:
        """The flow that may open it to the world, if none is known to."""
        return None if self.opened_by else self._first_open_to_world("open", "unknown")

    @property
    def to_world(self) -> Verdict:
        return "open" if self.opened_by else "unknown" if self.maybe_opened_by else "closed"

    def _first_open_to_world(self, *verdicts: Verdict) -> Flow | None:
        openers = (first_open_to_world(found, *verdicts) for found in self.per_target)
        return next(filter(None, openers), None)


def merged_by_rule(found: Iterable[Flow]) -> list[Flow]:
    """One flow for each rule and verdict. Two NSGs in a row cut a rule's sources into pieces."""
    sources: dict[Flow, AddressSet] = {}
    for flow in found:
        rule = replace(flow, sources=NOWHERE)
        sources[rule] = sources.get(rule, NOWHERE) | flow.sources
    return [replace(rule, sources=addresses) for rule, addresses in sources.items()]


def flows_through(
    groups: Sequence[SecurityGroup],
    vnet: AddressSet,
    target: AddressSet,
    port: int,
    routed: AddressSet = NOWHERE,
) -> list[Flow]:
    """The flows through the subnet's NSG and then the NIC's. Without either, everything passes."""
    if not groups:
        family = next(family for family in FAMILY.values() if target & family)
        return [Flow(family, "open", "", "", NO_RULE)]
    found = flows(groups[0], vnet, target, port, routed)
    for nsg in groups[1:]:
        here = flows(nsg, vnet, target, port, routed)
        found = [after for before in found for after in _continued(before, here)]
    return found


def _continued(before: Flow, here: list[Flow]) -> Iterator[Flow]:
    if before.verdict == "closed":
        yield before
        return
    for flow in here:
        if sources := before.sources & flow.sources:
            # A deny here decides. Otherwise an unknown verdict of the earlier NSG stays unknown.
            stays_unknown = before.verdict == "unknown" and flow.verdict != "closed"
            yield replace(before if stays_unknown else flow, sources=sources)
