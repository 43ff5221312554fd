"""The rules that a Bastion's `access` sets for grants. Each refusal names its rule."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import LONGEST_GRANT, BastionGrant
from capz_bastion.api.parse import indexed
from capz_bastion.api.spec import AccessSpec, spec_path
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model.addresses import AddressSet, parse_range
from capz_bastion.model.certificates import grant_key
from capz_bastion.reasons import Reason
from capz_bastion.text import duration_of, timestamp

# A grant's expiry comes from the requester's clock, and its creation time from the API server's.
_CLOCK_SKEW = timedelta(seconds=30)


def access_errors(access: AccessSpec, at: str) -> Iterator[Finding]:
    """The mistakes in the `access` at that field."""
    if not timedelta(0) < _longest(access) <= LONGEST_GRANT:
        cause = "a grant lasts from a second to 24 hours"
        yield Finding(
            Reason.INVALID_VALUE, cause, "write a time in that range", f"{at}.maxDuration"
        )
    for field, text in indexed(f"{at}.grantableCIDRs", access.grantable_cidrs or ()).items():
        try:
            parse_range(text, field)
        except SpecError as error:
            yield from error.findings


def refusal(bastion: Bastion, grant: BastionGrant, doubt: Finding | None) -> Finding | None:
    """Why a well-formed grant may not open now. `doubt` is why its names can't be trusted."""
    try:
        access = bastion.access
        if grant.public_key:
            grant_key(grant.public_key)
    except SpecError as error:
        return error.findings[0]
    if doubt and access.needs_verified_user:
        return doubt
    return next(_broken_rules(bastion, grant), None)


def _broken_rules(bastion: Bastion, grant: BastionGrant) -> Iterator[Finding]:
    access, at = bastion.access, f"{spec_path(bastion.is_copy)}.access"

    def denied(rule: str, cause: str, fix: str, field: str) -> Finding:
        return Finding(Reason.DENIED_BY_POLICY, f"the bastion's {at}.{rule} {cause}", fix, field)

    spec = grant.spec
    wakes = spec.wake_only and bastion.is_on_demand
    if not (spec.cidrs or wakes or (spec.public_key and access.uses_ca)):
        cause = "is off, so a grant without sources opens nothing"
        yield denied("certificates", cause, "name a source", "spec.cidrs")
    if access.require_reason and not spec.reason.strip():
        yield denied("requireReason", "asks for a reason", "give one with --reason", "spec.reason")
    start = datetime.fromisoformat(grant.status.starts_at or grant.created_at)
    latest = start + _longest(access) + _CLOCK_SKEW
    if _longest(access) != LONGEST_GRANT and spec.expires_at > latest:
        since = timestamp(start) if grant.has_waited else "a grant's creation"
        cause = f"allows {access.max_duration} from {since}"
        yield denied("maxDuration", cause, "ask for a shorter time", "spec.expiresAt")
    if access.grantable_cidrs is not None:
        grantable = readable_ranges(access.grantable_cidrs)
        for field, text in indexed("spec.cidrs", spec.cidrs).items():
            if not readable_ranges([text]) <= grantable:
                fix = "connect from one of its ranges"
                yield denied("grantableCIDRs", f"doesn't include {text}", fix, field)
    if access.require_approval and not spec.approved_by:
        cause = f"the bastion's {at}.requireApproval asks for a second person"
        fix = f"have an approver run `capz-bastion approve {grant.name} -n {grant.namespace}`"
        yield Finding(Reason.AWAITING_APPROVAL, cause, fix, "spec.approvedBy")


def _longest(access: AccessSpec) -> timedelta:
    return duration_of(access.max_duration) or timedelta(0)


def readable_ranges(texts: list[str]) -> AddressSet:
    """A mistyped range allows nothing, and leaves the others in effect."""
    found = AddressSet()
    for text in texts:
        with suppress(SpecError):
            found |= AddressSet.of([parse_range(text, "")])
    return found
