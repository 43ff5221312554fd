"""How a grant's record follows the grant. Each function takes the record and returns the next."""

from contextlib import suppress
from datetime import datetime

from capz_bastion.api import marks
from capz_bastion.api.grant import LONG_AGO, BastionGrant
from capz_bastion.api.grant_record import RecordSpec
from capz_bastion.errors import SpecError
from capz_bastion.model.certificates import LIFETIME, grant_key
from capz_bastion.model.names import clip, digest
from capz_bastion.reasons import Reason
from capz_bastion.text import timestamp

# With these states we lost sight of the grant, so we never say that it closed.
_UNCONFIRMED = (Reason.MOVED, Reason.LEFT_BEHIND)
_PENDING = ("", Reason.AWAITING_APPROVAL, Reason.WAITING)


def record_name(spec: RecordSpec) -> str:
    return f"{clip(spec.grant, 200)}-{digest(spec.grant_uid)}"


def new_record(grant: BastionGrant) -> RecordSpec:
    """What is fixed when a grant is created."""
    fingerprint = ""
    with suppress(SpecError):
        fingerprint = grant_key(grant.public_key).fingerprint
    return RecordSpec(
        cluster_name=grant.cluster_name,
        grant=grant.name,
        grant_uid=grant.uid,
        user=grant.user,
        targets=grant.targets,
        key_fingerprint=fingerprint,
        requested_at=grant.created_at,
    )


def with_edits(
    grant: BastionGrant, now: datetime, record: RecordSpec, *, verified: bool
) -> RecordSpec:
    """Take in the grant's edits, unless it has ended and they have no effect."""
    if record.opened_at and record.ended_at:
        return record
    expiry = _expiry_of(grant)
    if record.opened_at:
        # An expiry that is moved into the past doesn't undo the time that the grant was open.
        expiry = max(expiry, min(record.expires_at, timestamp(now)))
    cidrs = list(dict.fromkeys([*record.cidrs, *grant.cidrs]))
    record = _with(record, cidrs=cidrs, expires_at=expiry)
    if record.verified and not verified:
        return record  # The other fields may be forged by now.
    return _with(
        record,
        verified=verified,
        approved_by=record.approved_by or grant.approved_by,
        revoked_by=record.revoked_by or grant.revoked_by,
        reason=record.reason if record.opened_at else grant.reason,
    )


def opened(
    grant: BastionGrant, now: datetime, vms: tuple[str, ...], record: RecordSpec, *, verified: bool
) -> RecordSpec:
    """A grant that was extended after its end, or is permitted again, reopens its record."""
    record = with_edits(grant, now, _with(record, ended_at="", closed_at=""), verified=verified)
    return _with(
        record,
        state=Reason.IN_FORCE,
        opened_at=record.opened_at or timestamp(now),
        keys_on=sorted({*record.keys_on, *vms}),
    )


def covers(record: RecordSpec, grant: BastionGrant) -> bool:
    """Whether the record has all of the grant's sources and time."""
    return set(grant.cidrs) <= set(record.cidrs) and _expiry_of(grant) <= record.expires_at


def waiting(why: Reason, record: RecordSpec) -> RecordSpec:
    """The rules permit the grant, but we have yet to open it."""
    return record if record.opened_at else _with(record, state=why, ended_at="")


def not_open(why: Reason, since: datetime, record: RecordSpec) -> RecordSpec:
    """The grant is refused, or has ended. Once it has ended, its state no longer changes."""
    if record.ended_at:
        return record
    end = timestamp(since)
    if why == Reason.EXPIRED:
        end = max(min(end, record.expires_at), record.requested_at)
    has_ended = record.opened_at or why in (Reason.EXPIRED, Reason.REVOKED, *_UNCONFIRMED)
    return _with(record, state=why, ended_at=end if has_ended else "")


def deleted(now: datetime, record: RecordSpec) -> RecordSpec:
    """A grant that was refused keeps the reason for that."""
    if record.ended_at:
        return record
    state = Reason.REVOKED if record.opened_at or record.state in _PENDING else record.state
    return _with(record, state=state, ended_at=timestamp(now))


def moved(now: datetime, record: RecordSpec) -> RecordSpec:
    """clusterctl deletes what it has moved, which a pass may have taken for a revocation."""
    if record.state == Reason.REVOKED and not record.revoked_by:
        record = _with(record, ended_at="", closed_at="")
    return not_open(Reason.MOVED, now, record)


def closed(now: datetime, certificate_end: str | None, record: RecordSpec) -> RecordSpec:
    """The grant has no rule. `certificate_end` is None if the grant is no longer there to say."""
    if not awaits_closing(record):
        return record
    if certificate_end is None:
        latest = timestamp(datetime.fromisoformat(record.ended_at) + LIFETIME)
        certificate_end = latest if record.key_fingerprint else ""
    return _with(record, closed_at=max(timestamp(now), certificate_end))


def left_behind(now: datetime, record: RecordSpec) -> RecordSpec:
    """The grant went with its cluster, before we saw its rule gone."""
    if not awaits_closing(record):
        return deleted(now, record)
    return _with(deleted(now, record), state=Reason.LEFT_BEHIND)


def without_key_on(vm: str, record: RecordSpec) -> RecordSpec:
    return _with(record, keys_on=[name for name in record.keys_on if name != vm])


def awaits_closing(record: RecordSpec) -> bool:
    """Whether the grant was opened, and we have yet to see its rule gone."""
    return bool(record.opened_at and not record.closed_at and record.state not in _UNCONFIRMED)


def is_finished(record: RecordSpec) -> bool:
    """Whether nothing more is to be done or noted, so that its retention has begun."""
    return bool(record.ended_at and not awaits_closing(record) and not record.keys_on)


def record_labels(record: RecordSpec, watch_filter: str | None) -> dict[str, str | None]:
    """A merge patch. The API server selects by these, so that nobody has to list all records."""
    end = is_finished(record) and datetime.fromisoformat(record.closed_at or record.ended_at)
    return {
        marks.CLUSTER_NAME: record.cluster_name,
        marks.WATCH_FILTER: watch_filter,
        marks.RECORD_OPEN: None if end else "true",
        marks.RECORD_FINISHED: str(max(int(end.timestamp()), 0)) if end else None,
    }


def _expiry_of(grant: BastionGrant) -> str:
    """In UTC, so that times compare as text."""
    try:
        return timestamp(max(datetime.fromisoformat(grant.expires_at.upper()), LONG_AGO))
    except (ValueError, OverflowError):
        return timestamp(LONG_AGO)


def _with(record: RecordSpec, **changes: object) -> RecordSpec:
    return record.model_copy(update=changes)
