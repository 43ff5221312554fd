"""Formatting values for output, logs and stored text."""

import base64
from datetime import UTC, datetime


def printable(text: object) -> str:
    """The text with a space for each control character, so that it can't fake a line or colour."""
    return "".join(char if char.isprintable() else " " for char in str(text))


def timestamp(moment: datetime) -> str:
    """RFC 3339 in UTC and whole seconds, as Kubernetes writes it."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def decode_base64(value: str | None) -> str:
    """The text, or "" if the value is absent or doesn't hold text."""
    try:
        return base64.b64decode(value or "").decode()
    except ValueError:
        return ""
