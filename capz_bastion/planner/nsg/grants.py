"""Which BastionGrants count, and the rules that stand for them.

Azure has no rules that expire, so each rule's description says when its grant does. That lets
anyone tell an overdue rule from Azure alone.
"""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from capz_bastion.api.base import Json, dig
from capz_bastion.api.grant import LONGEST_GRANT, MOST_GRANTS, WIDEST_PREFIX, GrantSpec
from capz_bastion.api.meta import is_deleting, name_of
from capz_bastion.api.parse import parse
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model.addresses import AddressSet, parse_range
from capz_bastion.model.names import RULE_PREFIX, clip, digest
from capz_bastion.planner.inputs import ActiveGrant
from capz_bastion.planner.nsg.rules import Rule, RuleSide, indexed
from capz_bastion.reasons import Reason
from capz_bastion.text import timestamp

_NAME = re.compile(rf"{RULE_PREFIX}\w+?_grant(?:-v6)?_([0-9a-f]{{10}})", re.IGNORECASE)
_EXPIRY = re.compile(r"expires (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)$")
_CLOCK_SKEW = timedelta(minutes=2)


def grant_sources(cidrs: list[str], field: str) -> AddressSet:
    ranges = {at: parse_range(text, at) for at, text in indexed(field, cidrs).items()}
    for at, network in ranges.items():
        if network.prefixlen < (widest := WIDEST_PREFIX[network.version]):
            fix = "narrow it, or add it to the bastion's allowedCIDRs"
            raise SpecError(Reason.RANGE_TOO_WIDE, f"{network} is wider than /{widest}", fix, at)
    return AddressSet.of(ranges.values())


def validate_grants(
    objects: Iterable[Json], now: datetime
) -> tuple[list[ActiveGrant], dict[str, Finding]]:
    """The grants that count, and for each of the others why it doesn't."""
    active, refused = list[ActiveGrant](), dict[str, Finding]()
    for obj in sorted(objects, key=lambda obj: (_created(obj), name_of(obj))):
        try:
            grant = _check(obj, now)
            if len(active) == MOST_GRANTS:
                cause = f"the bastion already has {MOST_GRANTS} grants"
                raise SpecError(
                    Reason.TOO_MANY_GRANTS, cause, "revoke one, or wait until one expires"
                )
            active.append(grant)
        except SpecError as error:
            refused[name_of(obj)] = error.findings[0]
    return active, refused


def _created(obj: Json) -> datetime:
    return datetime.fromisoformat(obj["metadata"]["creationTimestamp"])


def _check(obj: Json, now: datetime) -> ActiveGrant:
    spec = parse(GrantSpec, obj.get("spec"), "spec")
    if is_deleting(obj):
        raise SpecError(Reason.REVOKED, "the grant was revoked")
    if spec.expires_at <= now:
        raise SpecError(Reason.EXPIRED, f"the grant expired at {spec.expires_at.isoformat()}")
    # Counted from creation, or a grant that is refused today would open by itself tomorrow.
    if spec.expires_at > _created(obj) + LONGEST_GRANT + _CLOCK_SKEW:
        cause = "it lies more than 24 hours after the grant's creation"
        raise SpecError(Reason.GRANT_TOO_LONG, cause, "create a shorter grant", "spec.expiresAt")
    return ActiveGrant(name_of(obj), grant_sources(spec.cidrs, "spec.cidrs"), spec.expires_at)


def grant_rule(grant: ActiveGrant, port: int) -> Rule:
    description = f"Grant {clip(grant.name, 100)} expires {timestamp(grant.expires_at)}"
    label = f"grant_{digest(grant.name)}"
    return Rule(label, description, RuleSide(grant.sources), (str(port),), grant=grant.name)


def is_grant_rule(rule: Json) -> bool:
    return bool(_NAME.fullmatch(rule["name"]))


def is_rule_of(rule_name: str, grant: str) -> bool:
    match = _NAME.fullmatch(rule_name)
    return match is not None and match[1].lower() == digest(grant)


def expiry_of(rule: Json) -> datetime | None:
    match = _EXPIRY.search(dig(rule, "properties", "description") or "")
    try:
        return datetime.fromisoformat(match[1]) if match else None
    except ValueError:
        return None
