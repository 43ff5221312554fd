"""Running az so that it asks nothing, and ends its sessions in Azure when we stop it."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE, STDOUT, Process
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial

from capz_bastion.connect.az_log import AzLog, presentable
from capz_bastion.connect.processes import running
from capz_bastion.errors import BastionError, Transient
from capz_bastion.reasons import Reason

# az imports a lot, and many may start at once.
START_SECONDS = 120
_CLEANUP_SECONDS = 5
_SETTINGS = {
    # Without a terminal az would install a missing extension unasked, once for each tunnel.
    "AZURE_EXTENSION_USE_DYNAMIC_INSTALL": "no",
    # With colour, the lines don't name their level.
    "AZURE_CORE_NO_COLOR": "true",
}
_NEEDS_READER = "you need Reader on the host, the VM, its NIC and its vnet"
_NETWORK_ERRORS = ("Max retries exceeded", "timed out", "Connection aborted", "Connection reset")
# By what az says. The first that fits is taken.
_FIXES = {
    "misspelled or not recognized": "run `az extension add --upgrade --name bastion`",
    "unrecognized arguments": "run `az extension add --upgrade --name bastion`",
    "az login": "run `az login`",
    "AADSTS": "run `az login`",
    "IpConnect": "name a machine that has a VM, or turn on `enableIpConnect` on the host",
    "Native Client must be enabled": "turn on `enableTunneling` on the host",
    "Authoriz": _NEEDS_READER,
    "Forbidden": _NEEDS_READER,
}


class NoAnswer(Transient):
    """az didn't reach the Azure Bastion host, as when its NSG doesn't admit us yet."""

    def __init__(self, cause: str) -> None:
        fix = "check that the host admits your address on port 443, or pass `--grant auto`"
        super().__init__(Reason.TUNNEL_FAILED, cause, fix)


def az_failure(what: str, words: str) -> BastionError:
    """The error for az's own words. It is transient if the network failed."""
    cause = f"{what}: {words or 'it gave no reason'}"
    if any(sign in words for sign in _NETWORK_ERRORS):
        return NoAnswer(cause)
    usual = f"check that the VM runs and `az login` is current; {_NEEDS_READER}"
    fix = next((fix for sign, fix in _FIXES.items() if sign in words), usual)
    return BastionError(Reason.TUNNEL_FAILED, cause, fix)


async def az_output(command: Sequence[str], what: str) -> bytes:
    """What a short command prints. `what` begins the error if it fails."""
    async with _started(command, PIPE, signal.SIGINT) as az:
        try:
            output, errors = await asyncio.wait_for(az.communicate(), START_SECONDS)
        except TimeoutError:
            raise az_failure(what, f"no answer in {START_SECONDS} seconds") from None
    if az.returncode:
        raise az_failure(what, presentable(errors.decode(errors="replace")))
    return output


@asynccontextmanager
async def az_running(command: Sequence[str]) -> AsyncIterator[tuple[Process, AzLog]]:
    log = AzLog()
    async with _started(command, STDOUT, signal.SIGKILL) as az:
        assert az.stdout
        following = asyncio.create_task(log.follow(az.stdout))
        try:
            yield az, log
        finally:
            # Only SIGINT makes az end its sessions. The script that started it may exit at once,
            # so it is the end of the log that shows when az is done.
            if not log.has_ended:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(az.pid, signal.SIGINT)
            await asyncio.wait([following], timeout=_CLEANUP_SECONDS)


def _started(
    command: Sequence[str], stderr: int, stop_signal: int
) -> AbstractAsyncContextManager[Process]:
    # A shell starts a background job with SIGINT ignored, and az would inherit that.
    is_ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    return running(
        command,
        # az is a script that starts Python, so stopping it alone would leave the tunnel open.
        detached=True,
        stop_signal=stop_signal,
        # az prompts only if this is a terminal.
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=stderr,
        env=os.environ | _SETTINGS,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL) if is_ignored else None,
    )
