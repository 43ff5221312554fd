"""Which BastionGrants are valid, and the NSG rule for each.

Azure has no rules that expire, so each rule's description says when its grant does. That lets
anyone tell an overdue rule from Azure alone.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Self

from capz_bastion.api.grant import LONGEST_GRANT, MOST_GRANTS, WIDEST_PREFIX, BastionGrant
from capz_bastion.api.parse import indexed
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model.addresses import AddressSet, parse_range
from capz_bastion.model.azure import SecurityRule
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.names import RULE_PREFIX, clip, digest
from capz_bastion.planner.access.rules import refusal
from capz_bastion.planner.access.verification import Verification
from capz_bastion.planner.inputs import ActiveGrant
from capz_bastion.planner.nsg.rules import Rule, RuleSide
from capz_bastion.reasons import Reason
from capz_bastion.text import timestamp

GRANT_ENDED = "Its grant has ended"

_NAME = re.compile(rf"{RULE_PREFIX}\w+?_grant(?:-v6)?_([0-9a-f]{{10}})", re.IGNORECASE)
_EXPIRY = re.compile(r"expires (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)$")
_CLOCK_SKEW = timedelta(minutes=2)


@dataclass(frozen=True)
class GrantReview:
    """A cluster's grants at one moment: those that should be open, and why the others are not."""

    active: list[ActiveGrant]
    refused: dict[str, Finding]
    now: datetime
    paused: bool = False

    @classmethod
    def of(
        cls, objects: ClusterObjects, now: datetime, verification: Verification | None = None
    ) -> Self:
        staying = (grant for grant in objects.grants if not grant.moving)
        serving = objects.serving
        paused = objects.is_paused(serving) if serving else objects.paused
        doubt = (verification or Verification()).doubt

        def judge(grant: BastionGrant) -> Finding | None:
            return refusal(serving, grant, doubt(grant)) if serving else None

        review = cls(*validate_grants(staying, now, judge), now, paused)
        if paused or (serving and not serving.deleting and not objects.deleting):
            return review
        cause = f"cluster {objects.owner.cluster} has no bastion"
        why = Finding(Reason.NO_BASTION, cause, "give it one", "spec.clusterName")
        why = Finding(Reason.BASTION_NOT_READY, "the bastion is being removed") if serving else why
        unserved = {grant.name: why for grant in review.active}
        return replace(review, active=[], refused=review.refused | unserved)

    def refusing(self, name: str, why: Finding) -> Self:
        others = [grant for grant in self.active if grant.name != name]
        return replace(self, active=others, refused=self.refused | {name: why})

    def has_ended(self, rule: SecurityRule) -> bool:
        """Whether a grant's rule must be deleted."""
        if not self.paused:
            return not any(is_rule_of(rule.name, grant.name) for grant in self.active)
        # `clusterctl move` brings the grants over one by one, so a missing one may yet come. And
        # an extension opens nothing during a pause. So the rule's own expiry counts.
        expired = (expiry := expiry_of(rule)) is None or expiry <= self.now
        return expired or any(is_rule_of(rule.name, name) for name in self.refused)


def validate_grants(
    grants: Iterable[BastionGrant],
    now: datetime,
    judge: Callable[[BastionGrant], Finding | None] = lambda grant: None,
) -> tuple[list[ActiveGrant], dict[str, Finding]]:
    """The valid grants, and for each of the others why it is refused. `judge` adds rules."""
    active, refused = list[ActiveGrant](), dict[str, Finding]()
    for grant in sorted(grants, key=lambda grant: (_created(grant), grant.name)):
        try:
            valid = _validate(grant, now)
            SpecError.check(filter(None, [judge(grant)]))
            if len(active) == MOST_GRANTS:
                cause = f"the bastion already has {MOST_GRANTS} grants"
                fix = "revoke one, or wait until one expires"
                raise SpecError(Reason.TOO_MANY_GRANTS, cause, fix)
            active.append(valid)
        except SpecError as error:
            refused[grant.name] = error.findings[0]
    return active, refused


def _created(grant: BastionGrant) -> datetime:
    return datetime.fromisoformat(grant.created_at)


def _validate(grant: BastionGrant, now: datetime) -> ActiveGrant:
    spec = grant.spec
    if grant.is_revoked:
        raise SpecError(Reason.REVOKED, "the grant was revoked")
    if spec.expires_at <= now:
        raise SpecError(Reason.EXPIRED, f"the grant expired at {spec.expires_at.isoformat()}")
    # Counted from creation, or a grant that is refused today would open by itself tomorrow.
    if spec.expires_at > _created(grant) + LONGEST_GRANT + _CLOCK_SKEW:
        cause = "it lies more than 24 hours after the grant's creation"
        raise SpecError(Reason.GRANT_TOO_LONG, cause, "create a shorter grant", "spec.expiresAt")
    return ActiveGrant(grant.name, grant_sources(spec.cidrs, "spec.cidrs"), spec.expires_at)


def grant_sources(cidrs: list[str], field: str) -> AddressSet:
    ranges = {at: parse_range(text, at) for at, text in indexed(field, cidrs).items()}
    for at, network in ranges.items():
        if network.prefixlen < (widest := WIDEST_PREFIX[network.version]):
            fix = "narrow it, or add it to the bastion's allowedCIDRs"
            raise SpecError(Reason.RANGE_TOO_WIDE, f"{network} is wider than /{widest}", fix, at)
    return AddressSet.of(ranges.values())


def grant_rule(grant: ActiveGrant, port: int) -> Rule:
    description = f"Grant {clip(grant.name, 100)} expires {timestamp(grant.expires_at)}"
    label = f"grant_{_hash_of(grant.name)}"
    return Rule(label, description, RuleSide(grant.sources), (str(port),), grant=grant.name)


def grant_rules(grants: Iterable[ActiveGrant], port: int) -> tuple[Rule, ...]:
    """A grant without sources only gets a certificate."""
    return tuple(grant_rule(grant, port) for grant in grants if grant.sources)


def is_grant_rule(rule_name: str) -> bool:
    return bool(_NAME.fullmatch(rule_name))


def is_rule_of(rule_name: str, grant: str) -> bool:
    match = _NAME.fullmatch(rule_name)
    return match is not None and match[1].lower() == _hash_of(grant)


@lru_cache(maxsize=1024)
def _hash_of(grant: str) -> str:
    return digest(grant)


def expiry_of(rule: SecurityRule) -> datetime | None:
    match = _EXPIRY.search(rule.description)
    try:
        return datetime.fromisoformat(match[1]) if match else None
    except ValueError:
        return None
