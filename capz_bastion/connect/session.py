"""One connection: finding a route that answers, and running ssh or az over it."""

import asyncio
import re
import shlex
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from capz_bastion.connect import azure_bastion
from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.local_grants import LocalGrant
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
from capz_bastion.model.certificates import JUMP_USER
from capz_bastion.reasons import Reason

# A probe offers no key and saves no host key, so it never prompts or uses a hardware token.
_PROBE_OPTIONS = (
    "BatchMode=yes",
    "PreferredAuthentications=none",
    "StrictHostKeyChecking=yes",
    "LogLevel=ERROR",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
)
_SSHD_ANSWERED = re.compile(r"Permission denied \(|Host key verification failed")
# Azure reports a VM as running before cloud-init has started its sshd.
_BOOT_SECONDS = 90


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
        self._access, self._target, self._is_booting = access, target, False
        preferences.lines()  # Raises if an option is invalid.
        if self._bastion:
            azure_bastion.check_native_client(self._bastion)
            if target is None:
                fix = f"name a machine; `capz-bastion targets {access.owner.cluster}` lists them"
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
            cluster = self._access.owner.cluster
            fix = f"name a machine behind it; `capz-bastion targets {cluster}` lists them"
            raise BastionError(Reason.UNSUPPORTED_TARGET, cause, fix)

    def use_certificates(self, logins: Logins) -> None:
        self._routes = [with_certificates(self._access, route, logins) for route in self._routes]

    def use_grant(self, local: LocalGrant | None) -> None:
        """Log in with the grant's certificate, if it has one."""
        if local and local.has_key:
            self.use_certificates(lambda *_: CertificateLogin(local.folder))

    def expect_boot(self) -> None:
        """The jump VMs have just woken, so wait a while for one to answer."""
        self._is_booting = not self._bastion

    def check_programs(self) -> None:
        require("az" if self._bastion else "ssh")

    def script(self, options: Sequence[str], command: Sequence[str]) -> str:
        """The shell commands for the best route. The next call overwrites their config file."""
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
            ssh = self._command(config, await self._reachable_route(config), options, command)
            yield await stack.enter_async_context(running(ssh))

    @asynccontextmanager
    async def forward(self, local_port: int, address: str, port: int) -> AsyncIterator[Process]:
        """Forward a local port through this session's host to another address."""
        forward = f"-L{LOOPBACK}:{local_port}:[{address}]:{port}"
        options = ("-N", "-oExitOnForwardFailure=yes", "-oClearAllForwardings=no", forward)
        async with self.ssh(options) as ssh:
            if not await wait_for_port(ssh, local_port):
                cause = f"ssh ended with status {ssh.returncode} before the tunnel was open"
                fix = "see above, or run `capz-bastion doctor`"
                raise BastionError(Reason.TUNNEL_FAILED, cause, fix)
            yield ssh

    def forward_to_host(self, local_port: int, port: int) -> AbstractAsyncContextManager[Process]:
        """Forward a local port to a port of this session's host."""
        if arguments := self._az_arguments(port):
            return azure_bastion.tunnel(arguments, local_port)
        return self.forward(local_port, LOOPBACK, port)

    def _az_arguments(self, port: int) -> list[str]:
        if self._bastion and self._target:
            return azure_bastion.tunnel_arguments(self._bastion, self._target, port)
        return []

    def _command(
        self, config: Path, route: list[SshHost], options: Sequence[str], command: Sequence[str]
    ) -> list[str]:
        write_config(config, route, self._preferences, self._state)
        last, only_forwards = route[-1], "-N" in options
        if only_forwards and last.login and last.has_jump_account and not self._preferences.user:
            options = [*options, "-l", JUMP_USER]
        return ["ssh", "-F", str(config), *options, "--", route[-1].alias, *command]

    async def _reachable_route(self, config: Path) -> list[SshHost]:
        """Probe before connecting: a failed command can't be retried, since it may have run.

        A wrong host key counts as an answer, so that ssh fails on it and the user sees that.
        """
        deadline = time.monotonic() + _BOOT_SECONDS
        if self._is_booting:
            self._notify(f"Waiting up to {_BOOT_SECONDS} seconds for the jump VM's sshd.")
        while self._is_booting and time.monotonic() < deadline:
            for route in self._routes:
                if await self._probe(config, route) is None:
                    return route
            await asyncio.sleep(2)
        for route in self._routes[:-1]:
            if (silence := await self._probe(config, route)) is None:
                return route
            self._notify(f"{route[0].alias} doesn't answer, trying the next: {silence}")
        return self._routes[-1]

    async def _probe(self, config: Path, route: list[SshHost]) -> str | None:
        """What ssh says if the route's first hop doesn't answer."""
        probe = self._command(config, route[:1], [f"-o{o}" for o in _PROBE_OPTIONS], ["exit"])
        async with running(probe, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE) as ssh:
            stderr = (await ssh.communicate())[1].decode(errors="replace").strip()
        return None if ssh.returncode == 0 or _SSHD_ANSWERED.search(stderr) else stderr
