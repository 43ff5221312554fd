"""The doctor's results. A Check's field names are also the keys of `doctor -o json`."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Literal, Self

from capz_bastion.api.raw import Json
from capz_bastion.reasons import Reason

CheckResult = Literal["ok", "warning", "unknown", "failed"]


@dataclass(frozen=True)
class Check:
    hop: "Hop"
    mark: CheckResult
    message: str
    reason: Reason | Literal[""] = ""
    fix: str = ""
    # Lines for a POSIX shell, to be run in order.
    commands: tuple[str, ...] = ()


class Hop(StrEnum):
    """Something that must work for a user to connect. The report lists hops in this order."""

    INSTALL = "install"
    CONTROLLER = "controller"
    IDENTITY = "identity"
    CONDITIONS = "conditions"
    GRANT = "grant"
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

    def warning(self, reason: Reason, cause: str, fix: str = "", *commands: str) -> Check:
        return Check(self, "warning", cause, reason, fix, commands)

    def failed(self, reason: Reason, cause: str, fix: str, *commands: str) -> Check:
        return Check(self, "failed", cause, reason, fix, commands)


@dataclass(frozen=True)
class DoctorReport:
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
