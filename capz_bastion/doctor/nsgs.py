"""The NSG hops: each group between the client and the bastion, then on to the target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from capz_bastion.api.parse import indexed
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.spec import STRATEGIES
from capz_bastion.doctor.commands import az
from capz_bastion.doctor.inputs import Place, Survey
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.errors import SpecError
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.azure import SecurityGroup
from capz_bastion.model.names import digest
from capz_bastion.model.untyped import children, has, link, owner_of, priority_of, reach_of
from capz_bastion.network.nsg import Flow, flows
from capz_bastion.planner.nsg.grants import validate_grants
from capz_bastion.planner.nsg.rules import RuleSide
from capz_bastion.reasons import Reason

_FIRST_PRIORITY, _LAST_PRIORITY = 100, 4096


@dataclass(frozen=True)
class _Crossing:
    """A connection as one NSG sees it."""

    nsg: Json
    vnet: Json
    direction: Literal["Inbound", "Outbound"]
    sources: AddressSet
    target: AddressSet
    port: int

    def __str__(self) -> str:
        ends = (", ".join(e.cidrs()).replace("/32", "") for e in (self.sources, self.target))
        return f"{' to '.join(ends)} port {self.port}"

    @property
    def rules(self) -> list[Json]:
        listed = children(self.nsg, "securityRules")
        return [rule for rule in listed if has(rule, "direction", self.direction.lower())]

    @property
    def fate(self) -> Flow:
        # Within a vnet both directions have the same defaults, so one evaluator serves.
        rules = [r | {"properties": r["properties"] | {"direction": "Inbound"}} for r in self.rules]
        nsg = self.nsg | {"properties": {"securityRules": rules}}
        found = flows(SecurityGroup(nsg), reach_of(self.vnet), self.target.first(), self.port)
        met = [flow for flow in found if flow.sources & self.sources]
        if not met:
            return Flow(self.sources, "unknown", self.nsg["name"], "(other IP family)", 0)
        worst = min(met, key=lambda flow: ("closed", "unknown", "open").index(flow.verdict))
        if worst.priority > _LAST_PRIORITY and self.direction == "Outbound":
            return replace(worst, rule=worst.rule.replace("InBound", "OutBound"))
        return worst


def check_arrival(survey: Survey, place: Place, port: int, *, public: bool) -> Iterator[Check]:
    hop = Hop.NSG
    if not place.security_groups:
        if public and place.nic:
            cause = f"{place.name} has no NSG, and without one a Standard address admits nobody"
            yield hop.failed(
                Reason.NO_SECURITY_GROUP, cause, "have it attached again", survey.nudge
            )
        else:
            yield hop.ok(f"no NSG stands before {place.name}")
    elif not survey.source:
        yield hop.unknown("give --from ADDRESS, or --from auto, to check who is admitted")
    else:
        client = AddressSet.of([survey.source])
        for nsg in filter(None, map(survey.world.azure, place.security_groups)):
            crossing = _Crossing(nsg, place.vnet, "Inbound", client, place.addresses, port)
            check = _judge(survey, hop, crossing)
            if check.mark == "failed" and _is_up_to_us(survey, place, crossing):
                check = _admit(survey, check, client)
            yield check


def check_onward(survey: Survey, door: Place, target: Place) -> Iterator[Check]:
    sides: list[tuple[Place, Literal["Inbound", "Outbound"], list[str]]] = [
        (door, "Outbound", door.security_groups[::-1]),
        (target, "Inbound", target.security_groups),
    ]
    for place, direction, groups in sides:
        for nsg in filter(None, map(survey.world.azure, groups)):
            crossing = _Crossing(nsg, place.vnet, direction, door.addresses, target.addresses, 22)
            yield _judge(survey, Hop.TARGET_NSG, crossing)


def _judge(survey: Survey, hop: Hop, crossing: _Crossing) -> Check:
    fate, nsg = crossing.fate, crossing.nsg
    if fate.verdict == "open":
        return hop.ok(f"{fate} allows {crossing}")
    if fate.verdict == "unknown":
        return hop.unknown(f"{crossing} depends on {fate}, which we can't resolve")
    cause, taken = f"{fate} denies {crossing}", set(map(priority_of, crossing.rules))
    ahead = range(min(fate.priority - 1, _LAST_PRIORITY), _FIRST_PRIORITY - 1, -1)
    if free := next((priority for priority in ahead if priority not in taken), None):
        allow = az(
            "network nsg rule create",
            nsg["id"],
            nsg_name=nsg["name"],
            name=f"allow-bastion-{digest([str(crossing), crossing.direction], 6)}",
            priority=free,
            direction=crossing.direction,
            access="Allow",
            protocol="Tcp",
            source_address_prefixes=crossing.sources.cidrs()[0],
            destination_address_prefixes=crossing.target.cidrs()[0],
            destination_port_ranges=crossing.port,
        )
        fix = "allow just this connection ahead of it; the new rule stays until you delete it"
        return hop.failed(Reason.DENIED_BY_RULE, cause, fix, allow)
    if _is_ours(survey, fate.rule):
        return hop.failed(Reason.DENIED_BY_RULE, cause, "change the bastion's ingressRules")
    delete = az("network nsg rule delete", nsg["id"], nsg_name=nsg["name"], name=fate.rule)
    fix = "no priority is free ahead of it, so ask its owner to narrow it, or delete it"
    return hop.failed(Reason.DENIED_BY_RULE, cause, fix, delete)


def _is_ours(survey: Survey, rule: str) -> bool:
    return rule.lower().startswith(survey.scene.owner.rule_prefix)


def _is_up_to_us(survey: Survey, place: Place, crossing: _Crossing) -> bool:
    """Whether the client is shut out only for want of one of our own rules."""
    nsg, fate = crossing.nsg, crossing.fate
    tended = (
        ids.same(owner_of(nsg), str(survey.scene.owner))
        or any(_is_ours(survey, rule["name"]) for rule in crossing.rules)
        or (bool(place.nic) and ids.same(nsg["id"], link(place.subnet, "networkSecurityGroup")))
    )
    return tended and (fate.priority > _LAST_PRIORITY or _is_ours(survey, fate.rule))


def _admit(survey: Survey, denied: Check, client: AddressSet) -> Check:
    if client <= _promised(survey):
        cause = f"{denied.message}, although allowedCIDRs or a grant names that address"
        return Hop.NSG.failed(Reason.RULE_MISSING, cause, "have our rule put back", survey.nudge)
    owner = survey.scene.owner
    grant = survey.tools.ours(
        "grant", owner.cluster, "-n", owner.namespace, "--from", survey.source
    )
    cause = f"{survey.source} is in neither allowedCIDRs nor a grant: {denied.message}"
    fix = "open it for an hour, or add the address to allowedCIDRs"
    if survey.scene.paused:
        fix = f"unpause the cluster, then {fix}"
    return Hop.NSG.failed(Reason.SOURCE_NOT_ALLOWED, cause, fix, grant)


def _promised(survey: Survey) -> AddressSet:
    spec = survey.bastion["spec"]
    listed = [cidr for name in STRATEGIES for cidr in dig(spec, name, "allowedCIDRs") or []]
    try:
        promised = RuleSide.parse(indexed("allowedCIDRs", listed)).known
    except SpecError:
        promised = AddressSet()  # The conditions hop reports it.
    for grant in validate_grants(survey.scene.grants, survey.now)[0]:
        promised |= grant.sources
    return promised
