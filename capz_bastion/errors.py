"""Errors that a user can act on. The type says whether trying again can help."""

from collections.abc import Iterable
from dataclasses import dataclass

from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class Finding:
    """Something to tell the user: a reason for scripts, the cause, the fix and the field."""

    reason: Reason
    cause: str
    fix: str = ""
    field: str = ""

    def __str__(self) -> str:
        where = f"{self.field}: " if self.field else ""
        fix = f" Fix: {self.fix}." if self.fix else ""
        return f"{where}{self.cause.rstrip('.')}.{fix}"


class BastionError(Exception):
    """A person has to fix something. The controller reports it, and retries at a slow pace."""

    def __init__(self, reason: Reason, cause: str, fix: str = "", field: str = "") -> None:
        self.findings: tuple[Finding, ...] = (Finding(reason, cause, fix, field),)

    @property
    def reason(self) -> Reason:
        return self.findings[0].reason

    def __str__(self) -> str:
        return " ".join(map(str, self.findings))


class SpecError(BastionError):
    """The spec can't be built as written."""

    @classmethod
    def check(cls, findings: Iterable[Finding]) -> None:
        """Raise all of the findings at once, if there are any."""
        if found := tuple(dict.fromkeys(findings)):
            error = cls(found[0].reason, found[0].cause)
            error.findings = found
            raise error


class Waiting(BastionError):
    """Something else has to finish first."""


class Transient(BastionError):
    """The same request may work in a moment."""

    retry_after: float = 0.0


class Stale(Transient):
    """What we read has changed since, so read again before writing."""
