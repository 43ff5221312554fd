"""One visit: finding a route that answers, and running ssh or az over it."""

import re
import shlex
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from capz_bastion.connect import azure_bastion
from capz_bastion.connect.endpoints import ClusterEndpoints
from capz_bastion.connect.processes import LOOPBACK, free_port, listens, require, running
from capz_bastion.connect.routes import as_user, routes_to
from capz_bastion.connect.ssh_config import Host, Preferences, state_directory, write_config
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

# Offers no key and learns none, so it costs no prompt and no touch of a token.
_KNOCK = (
    "BatchMode=yes",
    "PreferredAuthentications=none",
    "StrictHostKeyChecking=yes",
    "LogLevel=ERROR",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
)
_ANSWERED = re.compile(r"Permission denied \(|Host key verification failed")


class Session:
    """Making one checks all that can be checked offline, so no grant is opened in vain."""

    def __init__(
        self,
        entrance: ClusterEndpoints,
        target: Target | None,
        preferences: Preferences,
        say: Callable[[str], None],
    ) -> None:
        self._preferences, self._say = preferences, say
        self._state = state_directory(entrance.owner)
        self._bastion = entrance.azure_bastion
        self._target = target
        preferences.lines()
        if self._bastion:
            azure_bastion.check_native_client(self._bastion)
            if target is None:
                fix = f"name a machine; `capz-bastion targets {entrance.owner.cluster}` lists them"
                raise BastionError(
                    Reason.NO_TARGET, "an Azure Bastion host has no shell of its own", fix
                )
            self._az_port = free_port()
            routes = [[replace(Host.of(entrance, target), address=LOOPBACK, port=self._az_port)]]
        else:
            routes = routes_to(entrance, target)
        self._routes = [[*hops, as_user(last, preferences.user)] for *hops, last in routes]
        self._az = self._az_arguments(22)

    def check_programs(self) -> None:
        require("az" if self._bastion else "ssh")

    def script(self, options: Sequence[str], command: Sequence[str]) -> str:
        """The shell commands for the best route. Their config stays until the next call."""
        ssh = self._command(self._state / "printed.conf", self._routes[0], options, command)
        if not self._az:
            return shlex.join(ssh)
        az = shlex.join(azure_bastion.tunnel_command(self._az, self._az_port))
        return f"{az} &\n# Once the tunnel is ready:\n{shlex.join(ssh)}"

    @asynccontextmanager
    async def ssh(
        self, options: Sequence[str], command: Sequence[str] = ()
    ) -> AsyncIterator[Process]:
        async with AsyncExitStack() as stack:
            config = Path(stack.enter_context(TemporaryDirectory(prefix="capz-")), "ssh.conf")
            if self._az:
                await stack.enter_async_context(azure_bastion.tunnel(self._az, self._az_port))
            ssh = self._command(config, await self._answering(config), options, command)
            yield await stack.enter_async_context(running(ssh))

    @asynccontextmanager
    async def forward(self, local_port: int, address: str, port: int) -> AsyncIterator[Process]:
        """Listen on loopback for an address as this session's host sees it."""
        forward = f"-L{LOOPBACK}:{local_port}:[{address}]:{port}"
        options = ("-N", "-oExitOnForwardFailure=yes", "-oClearAllForwardings=no", forward)
        async with self.ssh(options) as ssh:
            if not await listens(ssh, local_port):
                cause = f"ssh ended with status {ssh.returncode} before the tunnel was open"
                raise BastionError(
                    Reason.TUNNEL_FAILED, cause, "see above, or run `capz-bastion doctor`"
                )
            yield ssh

    @asynccontextmanager
    async def forward_to_host(self, local_port: int, port: int) -> AsyncIterator[Process]:
        """Listen on loopback for a port of this session's host."""
        arguments = self._az_arguments(port)
        async with (
            azure_bastion.tunnel(arguments, local_port)
            if arguments
            else self.forward(local_port, LOOPBACK, port)
        ) as process:
            yield process

    def _az_arguments(self, port: int) -> list[str]:
        if self._bastion and self._target:
            return azure_bastion.tunnel_arguments(self._bastion, self._target, port)
        return []

    def _command(
        self, config: Path, route: Sequence[Host], options: Sequence[str], command: Sequence[str]
    ) -> list[str]:
        write_config(config, route, self._preferences, self._state)
        return ["ssh", "-F", str(config), *options, "--", route[-1].alias, *command]

    async def _answering(self, config: Path) -> list[Host]:
        """Knock first: after a real attempt, nobody could say whether the command had run.

        A wrong host key counts as an answer, so that it stops the visit and isn't passed over.
        """
        for route in self._routes[:-1]:
            knock = self._command(config, route[:1], [f"-o{o}" for o in _KNOCK], ["exit"])
            async with running(knock, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE) as ssh:
                said = (await ssh.communicate())[1].decode(errors="replace").strip()
            if ssh.returncode == 0 or _ANSWERED.search(said):
                return route
            self._say(f"{route[0].alias} doesn't answer, trying the next: {said}")
        return self._routes[-1]
