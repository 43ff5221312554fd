"""Injected failures: which requests they hit, and what the caller then sees."""

import re
from dataclasses import dataclass
from itertools import count

from .wire import (
    STAND_IN,
    ArmError,
    Json,
    choose,
    malformed,
    non_negative,
    read,
    read_list,
    refuse_unknown_keys,
)

_MATCH_KEYS = ("method", "path", "caller", "times", "skip", "when")
_EFFECT_KEYS = ("status", "code", "message", "details", "retryAfter", "delay", "html")
_USUAL_CODES = {
    403: "AuthorizationFailed",
    404: "ResourceNotFound",
    409: "Conflict",
    412: "PreconditionFailed",
    429: "TooManyRequests",
    502: "BadGateway",
    503: "ServiceUnavailable",
    504: "GatewayTimeout",
}


@dataclass
class Fault:
    given: Json
    when: str
    method: str
    path: re.Pattern[str]
    caller: str
    times: int | None
    skip: int
    delay: float
    error: ArmError | None  # with none, the fault only delays, or drops the connection
    html: str
    hits: int = 0
    skipped: int = 0

    @classmethod
    def from_json(cls, body: Json) -> "Fault":
        refuse_unknown_keys(body, _MATCH_KEYS + _EFFECT_KEYS)
        when = choose(body, "when", ("before", "after", "operation"), "before")
        try:
            path = re.compile(read(body, "path", ""), re.IGNORECASE)
        except re.error as error:
            raise malformed(f"'path' is not a regular expression: {error}.") from None
        if isinstance(body.get("html"), bool):
            body["html"] = "<html><h1>Bad gateway</h1></html>" if body["html"] else ""
        times = body.get("times", 1)
        return cls(
            given=body,
            when=when,
            method=read(body, "method", "").upper(),
            path=path,
            caller=read(body, "caller", ""),
            times=None if times is None else int(non_negative(times, "times")),
            skip=int(non_negative(read(body, "skip", 0), "skip")),
            delay=non_negative(body.get("delay") or 0, "delay"),
            error=_error(body, when),
            html=read(body, "html", ""),
        )

    @property
    def drops_connection(self) -> bool:
        return not self.error and (self.when == "after" or not self.delay)

    def matches(self, method: str, path: str, caller: str) -> bool:
        return (
            (self.times is None or self.hits < self.times)
            and self.method in ("", method)
            and (caller.lower() == self.caller.lower() if self.caller else caller != STAND_IN)
            and self.path.search(path) is not None
            # Signing in is not part of ARM, so a fault must ask for it by name.
            and ("/oauth2/" not in path or "oauth2" in self.path.pattern)
        )


def _error(body: Json, when: str) -> ArmError | None:
    status, code = read(body, "status", 0), read(body, "code", "")
    message = read(body, "message", "This failure was injected.")
    details = read_list(body, "details", str)
    headers = {}
    if body.get("retryAfter") is not None:
        headers["Retry-After"] = f"{non_negative(body['retryAfter'], 'retryAfter'):g}"
    if status and not 400 <= status <= 599:
        raise malformed("'status' must be from 400 to 599.")
    if not status and body.get("html"):
        status = 502
    if not status and (when == "operation" or (code and when == "before")):
        status = 500
    if not status:
        return None
    if code == "Canceled" and not details:
        details = ["CanceledAndSupersededDueToAnotherOperation"]
    usual = _USUAL_CODES.get(status, "BadRequest" if status < 500 else "InternalServerError")
    return ArmError(code or usual, message, status, details=details, headers=headers)


class Faults:
    def __init__(self) -> None:
        self._faults: dict[str, Fault] = {}
        self._ids = count(1)

    def add(self, fault: Fault) -> str:
        id = str(next(self._ids))
        self._faults[id] = fault
        return id

    def remove(self, id: str) -> None:
        self._faults.pop(id, None)

    def clear(self) -> None:
        self._faults.clear()

    def take(self, when: str, method: str, path: str, caller: str) -> Fault | None:
        """Return the oldest fault that is due at this point of the request, and count the hit."""
        for fault in self._faults.values():
            if fault.when != when or not fault.matches(method, path, caller):
                continue
            if fault.skipped < fault.skip:
                fault.skipped += 1
                continue
            fault.hits += 1
            return fault
        return None

    def to_json(self) -> list[Json]:
        return [{**f.given, "id": id, "hits": f.hits} for id, f in self._faults.items()]
