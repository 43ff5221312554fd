"""Recording what happened, as a Kubernetes event and a log line."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime

from capz_bastion.api.meta import KubeObject
from capz_bastion.api.status import BastionStatus, ConditionType
from capz_bastion.clients.kube.client import FIELD_MANAGER, Kube
from capz_bastion.clients.kube.kinds import EVENT
from capz_bastion.errors import BastionError, Finding
from capz_bastion.reasons import Reason
from capz_bastion.text import printable, timestamp

log = logging.getLogger(__name__)

# Every bastion passes through these states, so they get no event.
_ROUTINE = (
    Reason.PROGRESSING,
    Reason.WAITING_FOR_NETWORK,
    Reason.WAITING_FOR_HOSTS,
    Reason.GOING_IDLE,
    Reason.REMOVING,
    Reason.SUSPENDING,
    Reason.SUSPENDED,
)
_GOOD_NEWS = (Reason.READY, Reason.IDLE, Reason.WAKING)


async def record_event(
    kube: Kube, obj: KubeObject, reason: Reason, message: str, *, warn: bool = False
) -> None:
    # The message may hold a user's text, which must not pass for a log line of its own.
    message, now = printable(message), timestamp(datetime.now(UTC))
    log.log(logging.WARNING if warn else logging.INFO, "%s: %s", reason, message)
    event = {
        "metadata": {
            # Kubernetes keeps the events of a cluster-scoped object there.
            "namespace": obj.namespace or "default",
            "generateName": f"{obj.name[:200].rstrip('.')}-",
        },
        "involvedObject": obj.reference | {"namespace": obj.namespace},
        "type": "Warning" if warn else "Normal",
        "reason": reason,
        "message": message[:1000],
        "source": {"component": FIELD_MANAGER},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await kube.create(EVENT, event)
    except BastionError as error:
        # A namespace that is being deleted refuses new events, which is expected.
        level = logging.DEBUG if "being terminated" in str(error) else logging.WARNING
        log.log(level, "the event was not stored: %s", error)


def status_events(
    before: BastionStatus, after: BastionStatus
) -> Iterator[tuple[Reason, str, bool]]:
    """For each change that deserves an event: its reason, its message, and whether it warns."""
    for notice in after.warnings:
        if notice not in before.warnings:
            finding = Finding(Reason(notice.reason), notice.message, notice.fix, notice.field)
            yield finding.reason, str(finding), True
    for kind in (ConditionType.READY, ConditionType.SOURCE_LOST):
        new = after.condition(kind)
        if new and new.reason not in (before.reason(kind), *_ROUTINE):
            yield Reason(new.reason), new.message, new.reason not in _GOOD_NEWS
