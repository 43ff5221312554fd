"""Telling what happened, as a Kubernetes event and a log line."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime

from capz_bastion.api.base import Json, dig
from capz_bastion.api.meta import condition_of, name_of, reference_to
from capz_bastion.clients.kube.client import FIELD_MANAGER, Kube
from capz_bastion.clients.kube.kinds import EVENT
from capz_bastion.errors import BastionError, Finding
from capz_bastion.reasons import Reason
from capz_bastion.text import timestamp

log = logging.getLogger(__name__)

_ROUTINE = (
    Reason.PROGRESSING,
    Reason.WAITING_FOR_NETWORK,
    Reason.WAITING_FOR_HOSTS,
    Reason.REMOVING,
    Reason.SUSPENDING,
    Reason.SUSPENDED,
)


async def record_event(
    kube: Kube, obj: Json, reason: str, message: str, *, warn: bool = False
) -> None:
    # The message may hold a user's text, which must not pass for a log line of its own.
    message = "".join(char if char.isprintable() else " " for char in message)
    log.log(logging.WARNING if warn else logging.INFO, "%s: %s", reason, message)
    namespace, now = obj["metadata"]["namespace"], timestamp(datetime.now(UTC))
    event = {
        "metadata": {"namespace": namespace, "generateName": f"{name_of(obj)[:200].rstrip('.')}-"},
        "involvedObject": reference_to(obj) | {"namespace": namespace},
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
        # A namespace that is being deleted takes no new events, which is no news.
        level = logging.DEBUG if "being terminated" in str(error) else logging.WARNING
        log.log(level, "the event was not stored: %s", error)


def news(before: Json, after: Json) -> Iterator[tuple[str, str, bool]]:
    """The changes in a Bastion's status that are worth an event, and whether each is a warning."""
    for notice in dig(after, "status", "warnings") or []:
        if notice not in (dig(before, "status", "warnings") or []):
            about = notice["message"], notice.get("fix", ""), notice.get("field", "")
            yield notice["reason"], str(Finding(notice["reason"], *about)), True
    for kind in ("Ready", "SourceLost"):
        old, new = condition_of(before, kind), condition_of(after, kind)
        if new and new["reason"] not in (old.get("reason"), *_ROUTINE):
            yield new["reason"], new["message"], new["reason"] != "Ready"
