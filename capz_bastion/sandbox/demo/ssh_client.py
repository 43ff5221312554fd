"""Running our commands with a temporary home folder and key, against sshds on loopback."""

import asyncio
import os
import re
import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.status import Endpoint
from capz_bastion.model.capi import Machine, Secret
from capz_bastion.sandbox.demo import screen
from capz_bastion.sandbox.demo.servers import NAMESPACE, TIMEOUT_SECONDS, Servers, require
from capz_bastion.sandbox.harness import Sandbox
from capz_bastion.sandbox.processes import Child
from capz_bastion.sandbox.sshd import Sshd, loopback_config, write_identity

_EMPTY_CONFIG = "ssh_config"


@dataclass(frozen=True)
class SshClient:
    home: Path
    env: dict[str, str]
    jump_hosts: dict[str, Sshd]
    target: str
    node: Sshd

    async def run(self, command: str, *arguments: str) -> str:
        """Run a command, print it with its output, and return the output."""
        screen.say(f"$ capz-bastion {command} {shlex.join(arguments)}")
        # ssh ignores HOME when it looks for ~/.ssh/config, so give it an empty config.
        private = ("-F", str(self.home / _EMPTY_CONFIG)) if command == "ssh" else ()
        words = [sys.executable, "-m", "capz_bastion", command, *private, *arguments]
        log = self.home / f"{command}.log"
        log.unlink(missing_ok=True)
        child = await Child.start(words, log, self.env)
        try:
            await asyncio.wait_for(child.process.wait(), TIMEOUT_SECONDS)
        except TimeoutError:
            raise child.failure() from None
        finally:
            await child.stop()
        if child.process.returncode:
            raise child.failure()
        output = child.log.read_text(errors="replace")
        for line in output.splitlines():
            screen.say(line)
        return output

    def logins(self) -> list[tuple[str, str]]:
        """Each login at a jump VM, with the key's fingerprint, as its sshd logged it."""
        return [
            (name, fingerprint)
            for name, host in self.jump_hosts.items()
            for fingerprint in re.findall(r"Accepted publickey .* (\S+)", host.log.read_text())
        ]


@asynccontextmanager
async def ssh_client(
    servers: Servers, cluster: str, key: Ed25519PrivateKey
) -> AsyncIterator[SshClient]:
    """Start an sshd for each of the cluster's jump VMs, and one for a control plane node."""
    sandbox = servers.sandbox
    binaries, folder = sandbox.binaries, sandbox.directory / "ssh"
    path = servers.kind("Bastion").path(NAMESPACE, cluster)
    bastion = Bastion(await servers.kube.request("GET", path))
    machines = map(Machine, await servers.objects("Machine", having=marks.CONTROL_PLANE))
    target = next(machine.name for machine in machines if machine.spec.cluster_name == cluster)
    public_key = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()

    async with AsyncExitStack() as stack:
        jump_hosts = await start_jump_hosts(stack, servers, bastion, folder)
        node = await stack.enter_async_context(Sshd.node(binaries, folder / target, [public_key]))
        home = folder / "home"
        identity = write_identity(home / "id_ed25519", key)
        env = client_env(sandbox, home, cluster, {**jump_hosts, target: node}, identity)
        yield SshClient(home, env, jump_hosts, target, node)


async def start_jump_hosts(
    stack: AsyncExitStack, servers: Servers, bastion: Bastion, folder: Path
) -> dict[str, Sshd]:
    """An sshd for each jump VM, from the cloud-init in its Secret."""
    binaries = servers.sandbox.binaries
    secrets = [*map(Secret, await servers.objects("Secret", having=marks.OWNER_LABEL))]
    return {
        endpoint.name: await stack.enter_async_context(
            Sshd.jump_host(binaries, folder / endpoint.name, _cloud_init(endpoint, secrets))
        )
        for endpoint in bastion.status.endpoints
    }


def client_env(
    sandbox: Sandbox, home: Path, cluster: str, hosts: dict[str, Sshd], identity: Path | None
) -> dict[str, str]:
    """The environment in which our commands reach these sshds and no other host."""
    routes = {f"{name}.{cluster}.{NAMESPACE}.capz": host for name, host in hosts.items()}
    overrides = loopback_config(home, routes, identity)
    (home / _EMPTY_CONFIG).touch(0o600)
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "SSH_"))}
    return {
        **inherited,
        **sandbox.env,
        "HOME": str(home),
        "PATH": os.pathsep.join([str(sandbox.binaries.directory), *os.get_exec_path()]),
        "CAPZ_BASTION_SSH_OVERRIDES": str(overrides),
    }


def _cloud_init(endpoint: Endpoint, secrets: list[Secret]) -> str:
    found = [
        secret.decoded("value")
        for secret in secrets
        if "value" in secret.data and secret.annotations.get(marks.HOST_KEY) == endpoint.host_key
    ]
    require(found, f"no Secret holds the host key that the status gives for {endpoint.name}")
    return found[0]
