"""Running ssh and az as child processes, and stopping them whenever we exit."""

import asyncio
import os
import shutil
import signal
import socket
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

LOOPBACK = "127.0.0.1"
_HOW_TO_INSTALL = {
    "ssh": "install the OpenSSH client",
    "scp": "install the OpenSSH client",
    "az": "install the Azure CLI, then run `az login` and `az extension add --name bastion`",
}


def require(program: str) -> None:
    if not shutil.which(program):
        cause = f"{program} is not on the PATH"
        raise BastionError(Reason.PROGRAM_MISSING, cause, _HOW_TO_INSTALL[program])


def run_until_signalled(work: Coroutine[Any, Any, int]) -> int:
    """The exit status of `work`. A signal cancels it, so that it can close what it opened."""
    received: list[int] = []

    async def main() -> int:
        task = asyncio.ensure_future(work)

        def stop(number: int) -> None:
            # A closing terminal may send SIGHUP twice, so only Ctrl-C interrupts the cleanup.
            if not received or number == signal.SIGINT:
                task.cancel()
            received.append(number)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup SIGHUP is ignored, and has to stay so.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        try:
            return await task
        except asyncio.CancelledError:
            return 128 + received[0]

    return asyncio.run(main())


@asynccontextmanager
async def running(
    command: Sequence[str],
    *,
    detached: bool = False,
    stop_signal: int = signal.SIGTERM,
    **streams: Any,
) -> AsyncIterator[Process]:
    """A detached process can't use the terminal, and its children are stopped with it."""
    require(command[0])
    process = await asyncio.create_subprocess_exec(*command, start_new_session=detached, **streams)

    def send(number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if detached:
                os.killpg(process.pid, number)
            elif process.returncode is None:
                os.kill(process.pid, number)

    try:
        yield process
    finally:
        send(stop_signal)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(_ended(process), 5)
        finally:
            send(signal.SIGKILL)
            await _ended(process)


async def _ended(process: Process) -> None:
    """`wait` also waits for the pipes to close, and one that is full never does."""
    for stream in (process.stdout, process.stderr):
        with suppress(RuntimeError):  # Another task is reading it.
            while stream and await stream.read(65536):
                pass
    await process.wait()


async def cancel(tasks: Sequence["asyncio.Future[Any]"]) -> None:
    """Cancel the tasks, and wait for them to end."""
    for task in tasks:
        # A second cancellation would interrupt the task while it stops its processes.
        if not (isinstance(task, asyncio.Task) and task.cancelling()):
            task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def exit_status(process: Process) -> int:
    """Wait for the process. As in a shell, a signal gives 128 plus its number."""
    code = await process.wait()
    return code if code >= 0 else 128 - code


def free_port(wanted: int = 0) -> int:
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((LOOPBACK, wanted))
        except OSError as error:
            cause = f"can't listen on {LOOPBACK}:{wanted}: {error.strerror}"
            fix = "choose another port, or leave it out"
            raise BastionError(Reason.PORT_TAKEN, cause, fix, "--local-port") from None
        return int(listener.getsockname()[1])


async def wait_for_port(process: Process, port: int) -> bool:
    """False if the process ends first. There is no timeout: it may be asking for a passphrase."""
    while process.returncode is None:
        with suppress(OSError):
            _, writer = await asyncio.open_connection(LOOPBACK, port)
            writer.close()
            return True
        await asyncio.sleep(0.1)
    return False
