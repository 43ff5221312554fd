"""Runs a login plugin's process: who sees its prompts, and that it never outlives the wait."""

import asyncio
import os
import signal
import sys
import termios
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_MOST_BYTES = 1 << 20
_GRACE_SECONDS = 1


@dataclass(frozen=True)
class Ended:
    status: int
    output: bytes
    # The last line of its standard error, unless that went straight to a terminal.
    last_words: str


class _Listener(asyncio.SubprocessProtocol):
    def __init__(self, *, silent: bool) -> None:
        self.exited, self.drained = asyncio.Event(), asyncio.Event()
        self.output, self.errors, self._silent = b"", b"", silent

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == _STDOUT:
            self.output += data[: _MOST_BYTES - len(self.output)]
            return
        self.errors = (self.errors + data)[-500:]
        if not self._silent:
            with suppress(OSError):
                print(data.decode(errors="replace"), end="", file=sys.stderr, flush=True)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


def has_terminal() -> bool:
    return os.isatty(_STDIN)


async def run(
    command: Sequence[str], env: Mapping[str, str], *, with_stdin: bool, silent: bool
) -> Ended:
    """There is no timeout, since it may wait for a person. Cancelling stops it and its children."""
    with _terminal_restored(with_stdin):
        process, listener = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Listener(silent=silent),
            *command,
            env=env,
            stdin=None if with_stdin else DEVNULL,
            stdout=PIPE,
            stderr=None if os.isatty(_STDERR) and not silent else PIPE,
            # In a session of its own it can't prompt on /dev/tty either.
            start_new_session=silent,
        )
        try:
            await listener.exited.wait()
            # A browser that it has opened may hold its pipes for good.
            await _briefly(listener.drained)
        finally:
            try:
                if process.get_returncode() is None:
                    await _stop(process.get_pid(), listener.exited, is_group=silent)
            finally:
                process.close()
    lines = listener.errors.decode(errors="replace").strip().splitlines()
    return Ended(process.get_returncode() or 0, listener.output, lines[-1] if lines else "")


async def _briefly(event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_GRACE_SECONDS):
            await event.wait()


async def _stop(pid: int, exited: asyncio.Event, *, is_group: bool) -> None:
    family = [-pid] if is_group else _family_of(pid)

    def send(number: int) -> None:
        for member in family:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(member, number)

    send(signal.SIGTERM)
    try:
        await _briefly(exited)
    finally:
        send(signal.SIGKILL)
    await _briefly(exited)


def _family_of(pid: int) -> list[int]:
    """A plugin is often a script around the real one. It shares our process group, to use the
    terminal, so its children have to be looked up. Without /proc, only Ctrl-C reaches them."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            parents[int(stat.parent.name)] = int(stat.read_bytes().rpartition(b")")[2].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family


@contextmanager
def _terminal_restored(is_lent: bool) -> Iterator[None]:
    """A plugin that is stopped at a password prompt leaves the echo off."""
    before = termios.tcgetattr(_STDIN) if is_lent else None
    try:
        yield
    except asyncio.CancelledError:
        with suppress(termios.error):
            if before and termios.tcgetattr(_STDIN) != before:
                termios.tcsetattr(_STDIN, termios.TCSANOW, before)
        raise
