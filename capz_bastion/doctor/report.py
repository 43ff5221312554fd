"""What the doctor found: one or more checks for each hop."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Literal, Self

from capz_bastion.api.raw import Json

Mark = Literal["ok", "warning", "unknown", "failed"]


@dataclass(frozen=True)
class Check:
    hop: "Hop"
    mark: Mark
    message: str
    reason: str = ""
    fix: str = ""
    # Lines for a POSIX shell, to be run in turn.
    commands: tuple[str, ...] = ()


class Hop(StrEnum):
    """In the order of the report."""

    INSTALL = "install"
    CONTROLLER = "controller"
    IDENTITY = "identity"
    CONDITIONS = "conditions"
    HOST = "host"
    PUBLIC_IP = "public-ip"
    NSG = "nsg"
    ROUTE = "route"
    SKU = "sku"
    TARGET = "target"
    TARGET_NSG = "target-nsg"
    TARGET_ROUTE = "target-route"
    KEY = "key"
    PROBE = "probe"

    def ok(self, message: str) -> Check:
        return Check(self, "ok", message)

    def unknown(self, message: str) -> Check:
        return Check(self, "unknown", message)

    def warning(self, reason: str, cause: str, fix: str = "", *commands: str) -> Check:
        return Check(self, "warning", cause, reason, fix, commands)

    def failed(self, reason: str, cause: str, fix: str, *commands: str) -> Check:
        return Check(self, "failed", cause, reason, fix, commands)


@dataclass(frozen=True)
class Report:
    checks: tuple[Check, ...]

    @classmethod
    def of(cls, checks: Iterable[Check]) -> Self:
        order = list(Hop)
        return cls(tuple(sorted(dict.fromkeys(checks), key=lambda check: order.index(check.hop))))

    @property
    def failure(self) -> Check | None:
        return next((check for check in self.checks if check.mark == "failed"), None)

    def wire(self) -> Json:
        failure = asdict(self.failure) if self.failure else None
        return {"version": 1, "failure": failure, "checks": list(map(asdict, self.checks))}
