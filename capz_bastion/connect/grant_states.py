"""What a grant's status means to the person who asked, and waiting until it is in force."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import GRANT
from capz_bastion.errors import BastionError, Finding, Waiting
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.backoff import polling

T = TypeVar("T")
Notify = Callable[[str], None]

TIMEOUT = 120
RUN_COMMAND_TIMEOUT = 600
CHECK_CONTROLLER = "check that the controller runs; `capz-bastion status` says what it is doing"
# The reasons for which waiting can help. With any other, the grant or the bastion has to change.
_TEMPORARY_REASONS = (
    Reason.OPENING,
    Reason.WAKING,
    Reason.WAITING,
    Reason.AWAITING_APPROVAL,
    Reason.NOT_RECORDED,
    Reason.AZURE_BUSY,
    Reason.AZURE_CHANGED,
    Reason.AZURE_THROTTLED,
    Reason.AZURE_UNAVAILABLE,
)
# The rule is in place. A host that isn't ready may still answer, and a node may trust the CA.
_WORTH_A_TRY = (Reason.NO_READY_ENDPOINT, Reason.RUN_COMMAND_FAILED)
# A shorter wait needs no explanation.
_QUIET_SECONDS = 2


def state_of(grant: BastionGrant) -> Finding:
    """The Ready condition."""
    if not (ready := grant.status.condition(ConditionType.READY)):
        return Finding(Reason.WAITING, "it has no status")
    try:
        return Finding(Reason(ready.reason), ready.message)
    except ValueError:  # From a newer controller.
        return Finding(Reason.BASTION_NOT_READY, f"{ready.reason}: {ready.message}")


def moment_of(text: str) -> datetime | None:
    """The time in a status or a record, or None if there is none that we can read."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo else None


def has_ended(grant: BastionGrant) -> bool:
    return grant.is_revoked or grant.ends_at <= datetime.now(UTC)


def is_usable(grant: BastionGrant) -> bool:
    """Whether it is in force, with a certificate that is still good if it has a key."""
    ends = moment_of(grant.status.certificate_expires_at)
    certified = bool(grant.status.certificate and ends and ends > datetime.now(UTC))
    return _is_open(grant) and not has_ended(grant) and (certified or not grant.public_key)


def is_pending(grant: BastionGrant) -> bool:
    return not has_ended(grant) and not _is_open(grant) and _may_open(grant)


def is_waking(grant: BastionGrant) -> bool:
    """Whether it waits for an on-demand bastion. Its rule may wait for the VM's address too."""
    reason, start = state_of(grant).reason, moment_of(grant.status.starts_at)
    is_before_start = start is not None and start > datetime.now(UTC)
    return reason == Reason.WAKING or (reason == Reason.OPENING and is_before_start)


def obstacle(grant: BastionGrant) -> str:
    """Why a grant that hasn't ended isn't usable."""
    return "its certificate isn't renewed" if _is_open(grant) else state_of(grant).cause


def warnings_of(grant: BastionGrant) -> list[Finding]:
    """Why a usable grant may not get its owner in."""
    return [] if grant.is_true(ConditionType.READY) else [state_of(grant)]


def _is_open(grant: BastionGrant) -> bool:
    return grant.is_true(ConditionType.READY) or state_of(grant).reason in _WORTH_A_TRY


def _may_open(grant: BastionGrant) -> bool:
    return state_of(grant).reason in _TEMPORARY_REASONS


async def retry(seconds: float, call: Callable[[], Awaitable[T]]) -> T:
    async for attempt in polling(seconds, every=0.2):
        with attempt:
            result = await call()
    return result


async def read_again(kube: Kube, grant: BastionGrant) -> BastionGrant | None:
    """This very grant, never a later one of the same name."""
    live = BastionGrant.wrap(await kube.get(GRANT, grant.namespace, grant.name))
    return live if live and live.uid == grant.uid else None


async def wait_until_usable(
    kube: Kube,
    grant: BastionGrant,
    timeout: float,
    notify: Notify,
    *,
    times_waking: bool = False,
    while_waking: Callable[[BastionGrant], Awaitable[None]] | None = None,
) -> BastionGrant:
    """The timeout doesn't run during a wait for approval, nor by default for a bastion to wake."""
    since, said, needs_approval = time.monotonic(), set[str](), False
    while not is_usable(grant):
        _require_hope(grant, unapproved=needs_approval)
        reason, waited = state_of(grant).reason, time.monotonic() - since
        if needs_approval := reason == Reason.AWAITING_APPROVAL and not grant.approved_by:
            since = time.monotonic()
            news = (
                f"Waiting until {grant.expires_at} for another person to run: "
                f"capz-bastion approve {grant.name} -n {grant.namespace}"
            )
        elif is_waking(grant) and not (times_waking and waited > timeout):
            since = since if times_waking else time.monotonic()
            news = f"Waking the bastion: {obstacle(grant)}"
            if while_waking:
                await while_waking(grant)
        elif waited > timeout:
            cause = f"the grant didn't take effect in time: {obstacle(grant)}"
            raise Waiting(Reason.TIMED_OUT, cause, CHECK_CONTROLLER)
        else:
            news = f"Waiting for grant {grant.name}: {obstacle(grant)}"
        if news not in said and (needs_approval or is_waking(grant) or waited > _QUIET_SECONDS):
            said.add(news)
            notify(news)
        await asyncio.sleep(1 if needs_approval else 0.2)
        if not (live := await retry(timeout, partial(read_again, kube, grant))):
            fix = (
                f"see by whom with `capz-bastion history {grant.cluster_name} -n {grant.namespace}`"
            )
            raise BastionError(Reason.REVOKED, f"grant {grant.name} was revoked or deleted", fix)
        grant = live
    return grant


def _require_hope(grant: BastionGrant, *, unapproved: bool) -> None:
    if grant.is_revoked:
        by = f" by {grant.revoked_by}" if grant.revoked_by else ""
        raise BastionError(Reason.REVOKED, f"grant {grant.name} was revoked{by}")
    if has_ended(grant):
        before = "anyone approved it" if unapproved else "it took effect"
        cause = f"grant {grant.name} expired before {before}"
        raise BastionError(Reason.EXPIRED, cause, "ask again")
    if not (_is_open(grant) or _may_open(grant)):
        state = state_of(grant)
        raise BastionError(state.reason, f"the grant can't take effect: {state.cause}")
