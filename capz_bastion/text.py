"""Formatting values for output, logs and stored text."""

import base64
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

_DURATION = re.compile(r"(?:([0-9]{1,6})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,6})s)?")


def printable(text: object) -> str:
    """The text with a space for each control character, so that it can't fake a line or colour."""
    if (whole := str(text)).isprintable():
        return whole
    return "".join(char if char.isprintable() else " " for char in whole)


def timestamp(moment: datetime) -> str:
    """RFC 3339 in UTC and whole seconds, as Kubernetes writes it."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def duration_of(text: str) -> timedelta | None:
    """A text such as 30m or 1h30m as a duration, or None if it is not one."""
    if not text or not (match := _DURATION.fullmatch(text)):
        return None
    hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def days_or_duration_of(text: str) -> timedelta | None:
    """Like `duration_of`, but it also reads whole days, such as 90d."""
    days = re.fullmatch(r"([0-9]{1,5})d", text)
    return timedelta(days=int(days[1])) if days else duration_of(text)


def some_of(names: Sequence[str], most: int = 3) -> str:
    """Such as `a, b, c and 7 more`."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def decode_base64(value: str | None) -> str:
    """The text, or "" if the value is absent or doesn't hold text."""
    try:
        return base64.b64decode(value or "").decode()
    except ValueError:
        return ""
