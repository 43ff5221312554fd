"""Running one command on one machine with nobody at the terminal, and reading what it prints."""

import asyncio
import shlex
from asyncio.subprocess import PIPE
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from subprocess import list2cmdline

from capz_bastion.connect.link import ONLY_OUR_COMMAND, Link
from capz_bastion.connect.processes import cancel, exit_status, running
from capz_bastion.connect.targets import Target

# Takes a piece of output. By returning False it stops the command.
Sink = Callable[[bytes], bool]

SSH_FAILED = 255
# sshd doesn't signal a command that has no terminal, so it would outlive a timeout or Ctrl-C.
# This sends SIGHUP to its process group when standard input ends, which is when ssh does.
_HANG_UP_AT_END_OF_INPUT = (
    "exec 3<&0 </dev/null; (trap '' HUP; read _ <&3; kill -HUP 0{as_root}) >/dev/null 2>&1 & "
    '"${{SHELL:-sh}}" -c "$1" 3<&-; status=$?; kill $!; exit $status'
)


@dataclass(frozen=True)
class Outcome:
    # None if the command didn't run, or didn't end.
    status: int | None = None
    error: str = ""

    @property
    def is_ssh_failure(self) -> bool:
        return self.status == SSH_FAILED

    @property
    def problem(self) -> str:
        """Empty if it has succeeded."""
        return self.error or (f"exit status {self.status}" if self.status else "")


class Buffer:
    """A sink that keeps the first bytes, up to a limit."""

    def __init__(self, most_bytes: int) -> None:
        self.data, self.is_cut, self._most_bytes = bytearray(), False, most_bytes

    def __call__(self, piece: bytes) -> bool:
        room = self._most_bytes - len(self.data)
        self.data += piece[:room]
        self.is_cut |= len(piece) > room
        return True

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


class _Stopped(Exception):
    pass


def remote_line(target: Target, words: Sequence[str]) -> str:
    """A single word is a line for the remote shell. Several arrive as they are."""
    if target.os == "windows":
        return words[0] if len(words) == 1 else list2cmdline(words)
    line = words[0] if len(words) == 1 else shlex.join(words)
    # Only root may signal what sudo has started.
    as_root = "; sudo -n kill -HUP 0" if "sudo" in line else ""
    script = _HANG_UP_AT_END_OF_INPUT.format(as_root=as_root)
    return f"exec {shlex.join(['sh', '-c', script, 'sh', line])}"


async def run(link: Link, line: str, stdout: Sink, stderr: Sink, seconds: float | None) -> Outcome:
    # The notice that a host key has been saved would pass for the command's own output.
    options = ("-T", "-oBatchMode=yes", "-oLogLevel=ERROR", *ONLY_OUR_COMMAND)
    command = link.ssh(options, [line])
    await link.renew()
    async with running(command, detached=True, stdin=PIPE, stdout=PIPE, stderr=PIPE) as ssh:
        assert ssh.stdout and ssh.stderr
        streams = ((ssh.stdout, stdout), (ssh.stderr, stderr))
        readers = [asyncio.ensure_future(_drain(*stream)) for stream in streams]
        try:
            async with asyncio.timeout(seconds):
                await asyncio.gather(*readers)
                status = await exit_status(ssh)
        except TimeoutError:
            return Outcome(error=f"timed out after {seconds:g} seconds")
        except _Stopped:
            return Outcome(error="stopped, because it printed too much")
        finally:
            await cancel(readers)
    return Outcome(status, "ssh failed" if status == SSH_FAILED else "")


async def _drain(stream: asyncio.StreamReader, sink: Sink) -> None:
    while piece := await stream.read(65536):
        if not sink(piece):
            raise _Stopped
