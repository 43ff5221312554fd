"""One connection: finding a route that answers, and running ssh or az over it."""

import shlex
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from capz_bastion.connect import azure_bastion
from capz_bastion.connect.az_process import NoAnswer
from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.link import Link, Renew, nothing_to_renew
from capz_bastion.connect.local_grants import LocalGrant
from capz_bastion.connect.patience import Patience
from capz_bastion.connect.processes import LOOPBACK, free_port, require, running, wait_for_port
from capz_bastion.connect.routes import Logins, as_user, routes_to, with_certificates
from capz_bastion.connect.ssh_config import (
    CertificateLogin,
    Preferences,
    SshHost,
    state_directory,
    write_config,
)
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

# Azure reports a VM as running before cloud-init has started its sshd.
_BOOT_SECONDS = 90
# For a login that can't prompt.
_UNATTENDED_CONNECT_SECONDS = 20


@dataclass(frozen=True)
class SharedHop:
    """An open connection to an endpoint, which other logins jump through."""

    alias: str
    socket: Path


class Session:
    """The constructor does every check that needs no network, before any grant is opened."""

    def __init__(
        self,
        access: ClusterAccess,
        target: Target | None,
        preferences: Preferences,
        notify: Callable[[str], None],
    ) -> None:
        self._preferences, self._notify = preferences, notify
        self._state = state_directory(access.owner)
        self._bastion = access.azure_bastion
        self._access, self._target = access, target
        self._patience = Patience(notify)
        self._renew: Renew = nothing_to_renew
        preferences.lines()  # Raises if an option is invalid.
        if self._bastion:
            azure_bastion.check_native_client(self._bastion)
            if target is None:
                fix = f"name a machine; `capz-bastion targets {access.owner}` lists them"
                cause = "an Azure Bastion host has no shell of its own"
                raise BastionError(Reason.NO_TARGET, cause, fix)
            self._az_port = free_port()
            host = SshHost.for_target(access, target)
            routes = [[replace(host, address=LOOPBACK, port=self._az_port)]]
        else:
            routes = routes_to(access, target)
        self._routes = [[*hops, as_user(last, preferences.user)] for *hops, last in routes]
        self._az = self._az_arguments(22)

    @property
    def target(self) -> Target | None:
        """The machine that ssh or az connects to. None stands for any endpoint."""
        return self._target

    @property
    def ends_on_jump_vm(self) -> bool:
        """Whether the last host is one on which a certificate gives no shell."""
        return self._routes[0][-1].has_jump_account

    def check_shell(self) -> None:
        """Raise if the last host is a jump VM that no key can get a shell on."""
        last = {route[-1].alias for route in self._routes}
        vms = [e for e in self._access.endpoints if self._access.alias(e.name) in last]
        if vms and all(vm.user_cas and not vm.key_fingerprints for vm in vms):
            cause = "a certificate gives no shell on a jump VM, and this one has no static key"
            owner = self._access.owner
            fix = f"name a machine behind it; `capz-bastion targets {owner}` lists them"
            raise BastionError(Reason.UNSUPPORTED_TARGET, cause, fix)

    def use_certificates(self, logins: Logins) -> None:
        self._routes = [with_certificates(self._access, route, logins) for route in self._routes]

    def use_grant(self, local: LocalGrant | None, renew: Renew = nothing_to_renew) -> None:
        """Log in with the grant's certificate, if it has one."""
        self._renew = renew
        if local and local.has_key:
            self.use_certificates(lambda *_: CertificateLogin(local.folder))

    def expect_boot(self) -> None:
        """The jump VMs have just woken, so wait a while for one to answer."""
        self.keep_trying(_BOOT_SECONDS, "Waiting for the jump VM's sshd.")

    def keep_trying(self, seconds: float, why: str) -> None:
        """For this long from now, wait for an endpoint that doesn't answer."""
        self._patience.extend(seconds, why)

    def run_unattended(self, hop: SharedHop | None) -> None:
        """Give up soon on a host that is down, and jump only through `hop`, if there is one."""
        routes = []
        for *hops, last in self._routes:
            if hops or self._bastion:
                last = replace(last, connect_timeout=_UNATTENDED_CONNECT_SECONDS)
            if hops and hop and hop.alias == last.jump:
                routes.append([*hops, replace(last, jump_socket=hop.socket)])
            elif not (hops and hop):
                routes.append([*hops, last])
        self._routes = routes

    @property
    def needs_hop(self) -> bool:
        return len(self._routes[0]) > 1

    def check_programs(self) -> None:
        require("az" if self._bastion else "ssh")

    async def check_connection(self, port: int = 22) -> None:
        """The last checks before a grant is opened: the programs, and that az takes the target."""
        self.check_programs()
        if self._bastion and self._target:
            await azure_bastion.check_ip_target(self._bastion, self._target, port)

    def script(self, options: Sequence[str], command: Sequence[str]) -> str:
        """The shell commands for the best route. The next call overwrites their config file."""
        ssh = self._link(self._state / "printed.conf", self._routes[0]).ssh(options, command)
        if not self._az:
            return shlex.join(ssh)
        az = shlex.join(azure_bastion.tunnel_command(self._az, self._az_port))
        return f"{az} &\n# Once the tunnel is ready:\n{shlex.join(ssh)}"

    @asynccontextmanager
    async def link(self) -> AsyncIterator[Link]:
        async with AsyncExitStack() as stack:
            config = Path(stack.enter_context(TemporaryDirectory(prefix="capz-")), "ssh.conf")
            if self._az:
                await stack.enter_async_context(self._az_tunnel(self._az, self._az_port))
            route = await self._reachable_route(config)
            await self._renew()
            yield self._link(config, route)

    @asynccontextmanager
    async def ssh(
        self, options: Sequence[str], command: Sequence[str] = ()
    ) -> AsyncIterator[Process]:
        async with self.link() as link, running(link.ssh(options, command)) as process:
            yield process

    async def silence(self) -> str | None:
        """Why no route answers to its end, or None if one may. Azure Bastion isn't probed."""
        silence = None
        with TemporaryDirectory(prefix="capz-") as folder:
            for route in () if self._bastion else self._routes:
                if (silence := await self._link(Path(folder, "ssh.conf"), route).silence()) is None:
                    break
        return silence

    @asynccontextmanager
    async def forward(self, local_port: int, address: str, port: int) -> AsyncIterator[Process]:
        """Forward a local port through this session's host to another address."""
        forward = f"-L{LOOPBACK}:{local_port}:[{address}]:{port}"
        options = ("-N", "-oExitOnForwardFailure=yes", "-oClearAllForwardings=no", forward)
        async with self.ssh(options) as ssh:
            if not await wait_for_port(ssh, local_port):
                cause = f"ssh ended with status {ssh.returncode} before the tunnel was open"
                fix = f"see above, or run {self._access.doctor_hint(self._target)}"
                raise BastionError(Reason.TUNNEL_FAILED, cause, fix)
            yield ssh

    def forward_to_host(self, local_port: int, port: int) -> AbstractAsyncContextManager[Process]:
        """Forward a local port to a port of this session's host."""
        if arguments := self._az_arguments(port):
            return self._az_tunnel(arguments, local_port)
        return self.forward(local_port, LOOPBACK, port)

    @asynccontextmanager
    async def _az_tunnel(self, arguments: list[str], local_port: int) -> AsyncIterator[Process]:
        async with AsyncExitStack() as stack:
            while True:
                try:
                    tunnel = azure_bastion.tunnel(arguments, local_port, notify=self._notify)
                    az = await stack.enter_async_context(tunnel)
                    break
                except NoAnswer as error:
                    if not await self._patience.pause(error.findings[0].cause):
                        raise
            yield az

    def _az_arguments(self, port: int) -> list[str]:
        if self._bastion and self._target:
            return azure_bastion.tunnel_arguments(self._bastion, self._target, port)
        return []

    def _link(self, config: Path, route: list[SshHost]) -> Link:
        write_config(config, route, self._preferences, self._state)
        return Link(config, route[-1], bool(self._preferences.user), self._renew)

    async def _reachable_route(self, config: Path) -> list[SshHost]:
        """Probe before connecting: a failed command can't be retried, since it may have run."""
        while self._patience.remains and not self._bastion:
            for route in self._routes:
                if (silence := await self._silence(config, route)) is None:
                    return route
            await self._patience.pause(silence or "")
        for route in self._routes[:-1]:
            if (silence := await self._silence(config, route)) is None:
                return route
            self._notify(f"{route[0].alias} doesn't answer, trying the next: {silence}")
        return self._routes[-1]

    async def _silence(self, config: Path, route: list[SshHost]) -> str | None:
        return None if route[-1].jump_socket else await self._link(config, route[:1]).silence()
