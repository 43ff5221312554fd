"""Reading what `az network bastion tunnel --verbose` logs, since nothing else tells how it fares.

A failed connection is one message at INFO, among several for each packet. Before version 1.0.1
of the extension it is a traceback, after which az ends.
"""

import asyncio
import re
from collections import deque
from collections.abc import Callable

from capz_bastion.text import printable

_LEVEL = re.compile(r"(DEBUG|INFO|WARNING|ERROR|CRITICAL): ")
_READY = re.compile(r"WARNING: Tunnel is ready, connect on port ([0-9]{1,5})")
_CONNECTED = "INFO: Websocket, connected status: True"
_FAILED = "INFO: Exception in handling client: "
_ROUTINE = ("WARNING: Opening tunnel on port", "WARNING: Ctrl + C to close")
# An error can quote a URL with a session's token in its path, or a response's headers.
_SECRETS = re.compile(
    r"(?:(?<=/api/tokens/)|(?<=/webtunnel/)|(?<=/webtunnelv2/)|(?<=Bearer ))[^\s'\"]+"
    r"|(?<=://)[^\s/@]+(?=@)|(?<=-\+-\+- )\{.*\}|\beyJ[\w.-]+|[A-Za-z0-9+]{48,}=*"
)
_LONGEST_LINE = 16 * 1024
# The lines of one message are written together, so this is ample for the rest of it to arrive.
_REST_SECONDS = 0.05


def presentable(output: str) -> str:
    """az's words on one line, without tokens or the frames of a traceback."""
    lines = (line for line in output.splitlines() if not line.startswith((" ", "Traceback")))
    return " ".join(printable(_SECRETS.sub("***", " ".join(lines))).split())[:1000]


class AzLog:
    def __init__(self) -> None:
        self.port = 0
        # How many connections az has opened or given up on, and why the last one failed, if it did.
        self.attempts, self.failure = 0, ""
        self.has_ended = False
        self._is_failing, self._is_chatter = False, False
        self._notable: deque[str] = deque(maxlen=50)
        self._changed = asyncio.Event()

    @property
    def last_words(self) -> str:
        """What az has logged above INFO, from its first error on if it has one."""
        lines = list(self._notable)
        first = next((n for n, line in enumerate(lines) if line.startswith("ERROR: ")), 0)
        return presentable("\n".join(lines[first:]))

    async def follow(self, output: asyncio.StreamReader) -> None:
        """Read to the end. az would stall on a full pipe, and its tunnel with it."""
        rest = b""
        try:
            while data := await output.read(65536):
                *lines, rest = (rest[:_LONGEST_LINE] + data).split(b"\n")
                for line in lines:
                    self._note(line[:_LONGEST_LINE].decode(errors="replace"))
            self._note(rest.decode(errors="replace"))
        finally:
            self.has_ended = True
            self._changed.set()

    async def until(self, holds: Callable[[], object]) -> None:
        """Wait until that is true, or az has ended."""
        while not (holds() or self.has_ended):
            self._changed.clear()
            await self._changed.wait()

    async def outcome_after(self, attempts: int) -> str | None:
        """Why the next connection failed, or None if az opened it."""
        await self.until(lambda: self.attempts > attempts)
        if self.attempts <= attempts:
            return f"az ended: {self.last_words or 'it gave no reason'}"
        if not self.failure:
            return None
        await asyncio.sleep(_REST_SECONDS)
        return presentable(self.failure)

    def _note(self, line: str) -> None:
        if level := _LEVEL.match(line):
            self._is_failing, self._is_chatter = False, level[1] in ("DEBUG", "INFO")
        elif line.startswith(("Exception in thread", "Traceback")) and not self._is_failing:
            self._is_chatter = False
        if line.startswith(_FAILED):
            self._is_failing = True
            self._settle(line.removeprefix(_FAILED).strip() or "it gave no reason")
        elif line.startswith(_CONNECTED):
            self._settle("")
        elif ready := _READY.match(line):
            self.port = int(ready[1])
            self._changed.set()
        elif self._is_failing:
            self.failure = f"{self.failure}\n{line}"[:_LONGEST_LINE]
        elif not (self._is_chatter or line.startswith((" ", *_ROUTINE))):
            self._notable.append(line)

    def _settle(self, failure: str) -> None:
        self.attempts, self.failure = self.attempts + 1, failure
        self._changed.set()
