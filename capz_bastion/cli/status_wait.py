"""`status --wait`: reading again until every bastion is ready, and saying what holds it up."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from capz_bastion.cli.output import print_notice
from capz_bastion.doctor.standing import Standing
from capz_bastion.errors import BastionError, Transient, Waiting
from capz_bastion.reasons import Reason

_REMINDER_SECONDS = 30
# The last read starts when the time is up.
_LEAST_READ_SECONDS = 5


async def wait_until_ready(
    read: Callable[[], Awaitable[list[Standing]]], seconds: int, cluster: str = ""
) -> tuple[list[Standing], BastionError | None]:
    """What was read last, and the error if the time ran out."""
    began, said, said_at = time.monotonic(), "", 0.0
    standings, name = list[Standing](), cluster
    while True:
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout(max(began + seconds - asked_at, _LEAST_READ_SECONDS)):
                standings = await read()
        except TimeoutError:
            cause = "the API server doesn't answer"
        except BastionError as error:
            # A Bastion that a set or an AzureCluster asks for appears a moment after the edit.
            if not (isinstance(error, Transient) or error.reason == Reason.NO_BASTION):
                raise
            standings, cause = standings if isinstance(error, Transient) else [], str(error)
        else:
            unready = [found for found in standings if found.obstacle]
            if standings and not unready:
                return standings, None
            cause, name = _cause(unready)
        now = time.monotonic()
        if (left := began + seconds - now) <= 0:
            fix = f"run `capz-bastion doctor{name and ' '}{name}`, or raise --timeout"
            return standings, Waiting(
                Reason.TIMED_OUT, f"not ready after {seconds} s: {cause}", fix
            )
        if cause != said or now - said_at > _REMINDER_SECONDS:
            print_notice(f"Waiting ({now - began:.0f} of {seconds} s): {cause}")
            said, said_at = cause, now
        # A large fleet takes long to list, so it is listed less often.
        await asyncio.sleep(min(left, max(1, 4 * (now - asked_at)), _REMINDER_SECONDS))


def _cause(unready: list[Standing]) -> tuple[str, str]:
    """What holds up the first of them, and its cluster."""
    if not unready:
        return "there is no bastion yet", ""
    first = unready[0].bastion
    name = f"{first.namespace}/{first.cluster_name}"
    more = f" (and {len(unready) - 1} more)" if len(unready) > 1 else ""
    return f"{name}{more}: {unready[0].obstacle}", name
