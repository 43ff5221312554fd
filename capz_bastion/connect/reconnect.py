"""Keeping a tunnel open across a dropped connection, a replaced jump VM and a new address.

It never gets more access than the user asked for: a grant that has ended stays ended, and one for
a new address ends when the first would have.
"""

import asyncio
import time
from asyncio.subprocess import Process
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import NoReturn

from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.entry import Entry
from capz_bastion.connect.grant_states import has_ended, read_again
from capz_bastion.connect.own_address import resolve_sources
from capz_bastion.connect.processes import exit_status, free_port
from capz_bastion.connect.tunnels import Tunnel
from capz_bastion.errors import BastionError, Transient
from capz_bastion.reasons import Reason

Entering = AbstractAsyncContextManager[Entry]
# Takes the sources of a grant, as `--grant` does, and the latest time at which it may end.
Enter = Callable[[list[str] | None, datetime | None], Entering]

# Long enough for a jump VM to be replaced.
PATIENCE_SECONDS = 15 * 60
_LONGEST_PAUSE = 10
# More logins that a host refuses could get the user's address banned.
_MOST_REFUSALS = 3
_ADDRESS_CHECK_SECONDS = 30


@dataclass
class HeldTunnel:
    enter: Enter
    route: Callable[[ClusterAccess], Tunnel]
    # As the user wrote them, so `auto` may be among them.
    sources: list[str] | None
    via: str | None
    local_port: int
    reconnects: bool = True
    _cidrs: list[str] = field(default_factory=list, init=False)
    _entry: Entry = field(init=False)
    _entered: AsyncExitStack = field(default_factory=AsyncExitStack, init=False)

    async def run(self, on_open: Callable[[], None]) -> NoReturn:
        async with self._entered, AsyncExitStack() as opened:
            await self._enter(await resolve_sources(self.sources or []), None)
            process = await opened.enter_async_context(self._open())
            on_open()
            while True:
                cause = f"the tunnel ended with status {await self._watch(process)}"
                await opened.aclose()
                if not self.reconnects:
                    raise BastionError(Reason.TUNNEL_CLOSED, cause, "run the command again")
                self._entry.notify(f"Reconnecting, since {cause}.")
                process = await self._reopen(opened)
                self._entry.notify("The tunnel is open again, on the same port.")

    async def _enter(self, cidrs: list[str], until: datetime | None) -> None:
        entering = self.enter((cidrs or ["none"]) if self.sources else None, until)
        self._entry, self._cidrs = await self._entered.enter_async_context(entering), cidrs

    def _open(self) -> AbstractAsyncContextManager[Process]:
        tunnel = self.route(self._entry.access)
        self._entry.prepare(tunnel.session)
        # If another program has taken the port meanwhile, it would pass for our tunnel.
        return tunnel.open(free_port(self.local_port))

    async def _watch(self, process: Process) -> int:
        """az outlives a change of address, so there we have to look for one."""
        while self.reconnects and self._entry.access.azure_bastion and process.returncode is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _ADDRESS_CHECK_SECONDS)
            if process.returncode is None and await self._new_address():
                await self._catch_up()
        return await exit_status(process)

    async def _reopen(self, opened: AsyncExitStack) -> Process:
        deadline, pause, refusals, said = time.monotonic() + PATIENCE_SECONDS, 1, 0, ""
        while True:
            await asyncio.sleep(pause)
            await self._catch_up()
            session = self._entry.prepare(self.route(self._entry.access).session)
            if (problem := await session.silence()) is None:
                try:
                    return await opened.enter_async_context(self._open())
                except BastionError as error:
                    refusals += not isinstance(error, Transient)
                    if error.reason != Reason.TUNNEL_FAILED or refusals == _MOST_REFUSALS:
                        raise
                    problem = error.findings[0].cause
            if time.monotonic() > deadline:
                cause = f"the tunnel has been down for {PATIENCE_SECONDS // 60} minutes: {problem}"
                fix = f"run {self._entry.access.doctor_hint()}"
                raise BastionError(Reason.TUNNEL_CLOSED, cause, fix)
            if problem != said:
                self._entry.notify(f"Still trying: {problem}")
            pause, said = min(pause * 2, _LONGEST_PAUSE), problem

    async def _catch_up(self) -> None:
        """Follow the grant, the endpoints and our own address."""
        entry = self._entry
        try:
            grant = await read_again(entry.kube, entry.grant) if entry.grant else None
            await self._read_endpoints()
        except BastionError as error:
            # The tunnel may well come back while the management cluster or its login is down.
            if isinstance(error, Transient) or error.reason == Reason.KUBERNETES_LOGIN_FAILED:
                return
            raise
        if entry.grant and (grant is None or has_ended(grant)):
            cause = f"the tunnel is down, and its grant {entry.grant.name} has ended"
            raise BastionError(Reason.TUNNEL_CLOSED, cause, "run the command again")
        await entry.renew_certificate()
        if grant and (cidrs := await self._new_address()):
            entry.notify("Your address has changed, so the grant is replaced.")
            await self._entered.aclose()
            await self._enter(cidrs, grant.ends_at)

    async def _read_endpoints(self) -> None:
        entry = self._entry
        try:
            access = await ClusterAccess.read(entry.kube, entry.access.owner)
            entry.access = access.only(self.via) if self.via else access
        except BastionError as error:
            # A host that is being replaced has no endpoint for a while.
            if error.reason != Reason.NO_ENDPOINT:
                raise

    async def _new_address(self) -> list[str] | None:
        try:
            cidrs = await resolve_sources(self.sources or [])
        except BastionError:
            return None
        return cidrs if cidrs != self._cidrs else None
