"""Formatting values for output, logs and stored text."""

from datetime import UTC, datetime


def printable(text: object) -> str:
    """The text with a space for each control character, so that it can't fake a line or colour."""
    return "".join(char if char.isprintable() else " " for char in str(text))


def timestamp(moment: datetime) -> str:
    """RFC 3339 in UTC and whole seconds, as Kubernetes writes it."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
