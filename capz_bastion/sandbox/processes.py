"""Child processes that never outlive us, and loopback ports for them."""

import asyncio
import os
import random
import signal
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

# The shell becomes the program, and leaves a watcher that kills their process group once our end
# of a pipe closes. That works when we die of SIGKILL, and, unlike prctl, on macOS too.
_TETHER = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&-'


class PortTaken(BastionError):
    """Another process bound the port between our choosing it and the child's start."""


@dataclass
class Child:
    log: Path
    process: asyncio.subprocess.Process
    _tether: BinaryIO

    @classmethod
    async def start(
        cls, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> Self:
        theirs, ours = os.pipe()
        tether = os.fdopen(ours, "wb")
        with os.fdopen(theirs, "rb") as stdin, log.open("ab") as output:
            process = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _TETHER, "sh", *command),
                stdin=stdin,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,  # Ctrl-C reaches only us, and we stop things in order.
            )
        return cls(log, process, tether)

    async def wait_until(self, ready: Callable[[], Awaitable[bool]], seconds: float = 120) -> None:
        """Return once `ready` is true. Otherwise stop the child and raise, quoting its log."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while self.process.returncode is None:
                        if await ready():
                            return
                        await asyncio.sleep(0.05)
            raise self.failure()
        except BaseException:
            await self.stop()
            raise

    def failure(self) -> BastionError:
        last_words = "\n".join(self.log.read_text(errors="replace").splitlines()[-8:])
        status = self.process.returncode
        outcome = "did not get ready" if status is None else f"exited with status {status}"
        error = PortTaken if "address already in use" in last_words else BastionError
        return error(
            reason=Reason.SANDBOX_FAILED,
            cause=f"{self.log.stem} {outcome}:\n{last_words}",
            fix=f"read {self.log}",
        )

    async def stop(self, grace: float = 0) -> None:
        """Kill the child, after giving it `grace` seconds to answer a SIGTERM."""
        try:
            if grace and self.process.returncode is None:
                with suppress(ProcessLookupError, TimeoutError):
                    self.process.send_signal(signal.SIGTERM)
                    await asyncio.wait_for(self.process.wait(), grace)
        finally:
            self._tether.close()
        await self.process.wait()


def free_port() -> int:
    """A port below the ephemeral range, so no outgoing connection takes it during a restart."""
    while True:
        port = random.SystemRandom().randrange(20000, 32000)  # Test workers may share a seed.
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
