"""Whether each NSG allows the connection: from the client to the bastion, then to the target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from capz_bastion.api.parse import indexed
from capz_bastion.api.raw import dig, merged
from capz_bastion.api.spec import STRATEGIES
from capz_bastion.doctor.commands import az
from capz_bastion.doctor.inputs import PathInput, VnetHost
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.errors import SpecError
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.azure import SecurityGroup, SecurityRule, VirtualNetwork
from capz_bastion.model.names import digest
from capz_bastion.network.exposure import NO_RULE, Exposure
from capz_bastion.network.nsg import Flow
from capz_bastion.planner.access.rules import readable_ranges
from capz_bastion.planner.nsg import priorities
from capz_bastion.planner.nsg.grants import GrantReview
from capz_bastion.planner.nsg.rules import RuleSide
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class _Traffic:
    """A connection as one NSG sees it."""

    nsg: SecurityGroup
    vnet: VirtualNetwork
    direction: Literal["Inbound", "Outbound"]
    sources: AddressSet
    target: AddressSet
    port: int

    def __str__(self) -> str:
        ends = (", ".join(e.cidrs()).replace("/32", "") for e in (self.sources, self.target))
        return f"{' to '.join(ends)} port {self.port}"

    @property
    def rules(self) -> list[SecurityRule]:
        return [rule for rule in self.nsg.rules if ids.same(rule.direction, self.direction)]

    @property
    def flow(self) -> Flow:
        """The worst verdict for any of the sources, and the rule that decides it."""
        # `Exposure` reads only inbound rules. Within a vnet Azure's default rules are the same in
        # both directions, so outbound rules can be evaluated as if they were inbound.
        inbound = (merged(rule, {"properties": {"direction": "Inbound"}}) for rule in self.rules)
        nsg = SecurityGroup.of_rules(map(SecurityRule, inbound), self.nsg.name)
        found = Exposure.behind([nsg], self.vnet.ranges_with_peers, self.target.first(), self.port)
        matching = [flow for flow in found.flows if flow.sources & self.sources]
        if not matching:
            return Flow(self.sources, "unknown", self.nsg.name, "(other IP family)", NO_RULE)
        worst = min(matching, key=lambda flow: ("closed", "unknown", "open").index(flow.verdict))
        if worst.priority > priorities.LAST and self.direction == "Outbound":
            return replace(worst, rule=worst.rule.replace("InBound", "OutBound"))
        return worst


def check_client(inputs: PathInput, host: VnetHost, port: int, *, public: bool) -> Iterator[Check]:
    hop = Hop.NSG
    if not host.nsg_ids and public and host.nic:
        cause = f"{host.name} has no NSG, and without one a Standard public IP admits nobody"
        fix = "have the controller attach it again"
        yield hop.failed(Reason.NO_SECURITY_GROUP, cause, fix, inputs.reconcile_command)
    elif not host.nsg_ids:
        yield hop.ok(f"no NSG filters traffic to {host.name}")
    elif not inputs.source:
        yield hop.unknown("give --from ADDRESS, or --from auto, to check who is admitted")
    else:
        client = AddressSet.of([inputs.source])
        for nsg in inputs.nsgs(host.nsg_ids):
            traffic = _Traffic(nsg, host.vnet, "Inbound", client, host.addresses, port)
            check = _check(inputs, hop, traffic)
            if check.mark == "failed" and _lacks_our_rule(inputs, host, traffic):
                check = _explain_missing_rule(inputs, check, client)
            yield check


def check_target(inputs: PathInput, bastion: VnetHost, target: VnetHost) -> Iterator[Check]:
    ssh = bastion.addresses, target.addresses, 22
    for nsg in inputs.nsgs(bastion.nsg_ids[::-1]):
        yield _check(inputs, Hop.TARGET_NSG, _Traffic(nsg, bastion.vnet, "Outbound", *ssh))
    for nsg in inputs.nsgs(target.nsg_ids):
        yield _check(inputs, Hop.TARGET_NSG, _Traffic(nsg, target.vnet, "Inbound", *ssh))


def _check(inputs: PathInput, hop: Hop, traffic: _Traffic) -> Check:
    flow, nsg = traffic.flow, traffic.nsg
    if flow.verdict == "open":
        return hop.ok(f"{flow} allows {traffic}")
    if flow.verdict == "unknown":
        return hop.unknown(f"{traffic} depends on {flow}, which we can't resolve")
    cause, taken = f"{flow} denies {traffic}", {rule.priority for rule in traffic.rules}
    ahead = range(priorities.FIRST, min(flow.priority, priorities.LAST + 1))
    if free := max(set(ahead) - taken, default=None):
        allow = az(
            "network nsg rule create",
            nsg.id,
            nsg_name=nsg.name,
            name=f"allow-bastion-{digest([str(traffic), traffic.direction], 6)}",
            priority=free,
            direction=traffic.direction,
            access="Allow",
            protocol="Tcp",
            source_address_prefixes=traffic.sources.cidrs()[0],
            destination_address_prefixes=traffic.target.cidrs()[0],
            destination_port_ranges=traffic.port,
        )
        fix = "allow just this connection ahead of it; the new rule stays until you delete it"
        return hop.failed(Reason.DENIED_BY_RULE, cause, fix, allow)
    if _is_ours(inputs, flow.rule):
        return hop.failed(Reason.DENIED_BY_RULE, cause, "change the bastion's ingressRules")
    delete = az("network nsg rule delete", nsg.id, nsg_name=nsg.name, name=flow.rule)
    fix = "no priority is free ahead of it, so ask its owner to narrow it, or delete it"
    return hop.failed(Reason.DENIED_BY_RULE, cause, fix, delete)


def _is_ours(inputs: PathInput, rule: str) -> bool:
    return rule.lower().startswith(inputs.objects.owner.rule_prefix)


def _lacks_our_rule(inputs: PathInput, host: VnetHost, traffic: _Traffic) -> bool:
    """Whether we write rules into this NSG, and an allow rule of ours would let the client in."""
    flow = traffic.flow
    managed = (
        ids.same(traffic.nsg.owner_tag, str(inputs.objects.owner))
        or any(_is_ours(inputs, rule.name) for rule in traffic.rules)
        or (bool(host.nic) and ids.same(traffic.nsg.id, host.subnet.security_group_id))
    )
    return managed and (flow.priority > priorities.LAST or _is_ours(inputs, flow.rule))


def _explain_missing_rule(inputs: PathInput, denied: Check, client: AddressSet) -> Check:
    if client <= _allowed_sources(inputs):
        cause = f"{denied.message}, although allowedCIDRs or a grant names that address"
        fix = "have the controller restore its rule"
        return Hop.NSG.failed(Reason.RULE_MISSING, cause, fix, inputs.reconcile_command)
    cause = f"{inputs.source} is in neither allowedCIDRs nor a grant: {denied.message}"
    access, fix = inputs.access, "open it for an hour, or add the address to allowedCIDRs"
    grantable = access.grantable_cidrs
    if grantable is not None and not client <= readable_ranges(grantable):
        cause = f"{inputs.source} is in neither allowedCIDRs nor access.grantableCIDRs"
        fix = "connect from an address that one of them lists"
        return Hop.NSG.failed(Reason.DENIED_BY_POLICY, cause, fix)
    wakes = inputs.bastion.is_idle and inputs.person.may_ask
    if (inputs.by_certificate or wakes) and not inputs.objects.paused:
        # Their certificate or the waking takes a grant anyway, and that can name the address.
        return Hop.NSG.ok(f"{inputs.source} gets in once your grant names it, as with --grant auto")
    if access.require_reason:
        fix = f"{fix}; the grant needs a --reason"
    if inputs.objects.paused:
        fix = f"unpause the cluster, then {fix}"
    owner = inputs.objects.owner
    grant = "grant", owner.cluster, "-n", owner.namespace, "--from", inputs.source
    return Hop.NSG.failed(Reason.SOURCE_NOT_ALLOWED, cause, fix, inputs.fixes.capz_bastion(*grant))


def _allowed_sources(inputs: PathInput) -> AddressSet:
    """The sources that the spec and the valid grants ask us to admit."""
    listed = [cidr for name in STRATEGIES for cidr in dig(inputs.spec, name, "allowedCIDRs") or []]
    try:
        allowed = RuleSide.parse(indexed("sources", listed)).known  # It may list tags too.
    except SpecError:
        allowed = AddressSet()  # `check_conditions` reports the invalid spec.
    for grant in GrantReview.of(inputs.objects, inputs.now).active:
        allowed |= grant.sources
    return allowed
