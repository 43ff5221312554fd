"""Real ssh against the sshd that our cloud-init describes, and a node behind it."""

import os
import re
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from capz_bastion.model.keys import HostKey, PublicKey
from capz_bastion.planner.strategies.jump_vm import cloud_init
from capz_bastion.sandbox.binaries import Binaries, ensure_binaries
from capz_bastion.sandbox.processes import Child
from capz_bastion.sandbox.sshd import Sshd, loopback_config, write_identity

pytestmark = pytest.mark.sandbox


def new_key(path):
    key = Ed25519PrivateKey.generate()
    write_identity(path, key)
    line = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    return PublicKey(*line.split())


@dataclass
class Hosts:
    binaries: Binaries
    folder: Path
    key: PublicKey
    jump: Sshd
    node: Sshd

    def run(self, program, *arguments, identity="id", **env):
        """A client that pins the cloud-init's host key, and reads no file of the user's."""
        routes = {"jump": self.jump, "node": self.node}
        config = loopback_config(self.folder, routes, self.folder / identity)
        with config.open("a") as more:
            more.write(
                f'UserKnownHostsFile "{self.folder}/known_hosts"\nGlobalKnownHostsFile none\n'
                "Host jump\nHostKeyAlias jump\nStrictHostKeyChecking yes\n"
                "Host node\nProxyJump jump\nStrictHostKeyChecking accept-new\n"
            )
        return subprocess.run(
            [self.binaries.path(program), "-F", config, *arguments],
            env={"PATH": os.environ["PATH"], "HOME": str(self.folder), **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def ssh(self, *arguments, **options):
        return self.run("ssh", *arguments, **options)


@pytest.fixture
def folder():
    """Short enough for a socket's path, or no agent could be forwarded whatever the config."""
    with tempfile.TemporaryDirectory() as path:
        yield Path(path)


@pytest.fixture
async def hosts(folder):
    binaries, key = await ensure_binaries(), new_key(folder / "id")
    new_key(folder / "host")
    host_key = HostKey.load((folder / "host").read_text())
    (folder / "known_hosts").write_text(f"jump {host_key.public}\n")
    async with (
        Sshd.jump_host(binaries, folder / "jump", cloud_init.render([key], host_key)) as jump,
        Sshd.node(binaries, folder / "a node", [key.line]) as node,
    ):
        yield Hosts(binaries, folder, key, jump, node)


def test_a_listed_key_logs_in_and_its_fingerprint_is_logged(hosts):
    result = hosts.ssh("jump", "id -un; exit 7")

    assert (result.returncode, result.stdout.strip()) == (7, hosts.jump.user), result.stderr
    accepted = re.findall(r"Accepted publickey .* (SHA256:\S+)", hosts.jump.log.read_text())
    assert accepted == [hosts.key.fingerprint]


def test_an_unlisted_key_is_refused_and_only_keys_are_offered(hosts):
    stranger = new_key(hosts.folder / "stranger")

    result = hosts.ssh("-v", "jump", "true", identity="stranger")

    assert result.returncode == 255
    assert set(re.findall(r"can continue: (\S+)", result.stderr)) == {"publickey"}
    assert "Permission denied (publickey)" in result.stderr
    assert stranger.fingerprint in hosts.jump.log.read_text()


def test_refusals_do_not_lock_out_the_next_client(hosts):
    new_key(hosts.folder / "stranger")
    for _ in range(5):
        assert "Permission denied" in hosts.ssh("jump", "true", identity="stranger").stderr

    assert hosts.ssh("jump", "true").returncode == 0


def test_the_effective_config_is_hardened_and_on_loopback(hosts):
    # -G prints what -T does, without the privilege separation folder that -T wants of root.
    command = [hosts.binaries.path("sshd"), "-G", "-f", hosts.jump.config]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    def values(name):
        return [line.partition(" ")[2] for line in lines if line.lower().startswith(f"{name} ")]

    for name in ("permitrootlogin", "passwordauthentication", "x11forwarding"):
        assert values(name) == ["no"]
    assert values("hostkey") == [str(hosts.folder / "jump/host_key")]
    assert values("listenaddress") == [f"127.0.0.1:{hosts.jump.port}"]
    assert values("permitopen") == ["127.0.0.1:*"]


async def test_an_agent_is_not_forwarded(hosts):
    path = hosts.folder / "agent"
    command = [hosts.binaries.path("ssh-agent"), "-D", "-a", path]
    agent = await Child.start(command, hosts.folder / "agent.log")

    async def listening():
        return path.exists()

    await agent.wait_until(listening)
    try:
        result = hosts.ssh("-vA", f"-oIdentityAgent={path}", "jump", 'echo "[$SSH_AUTH_SOCK]"')
    finally:
        await agent.stop()

    assert re.search("Requesting (authentication )?agent forwarding", result.stderr)
    assert result.stdout == "[]\n"


def test_x11_is_not_forwarded(hosts):
    display = str(hosts.folder / "display:0")

    result = hosts.ssh("-vY", "-oXAuthLocation=none", "jump", 'echo "[$DISPLAY]"', DISPLAY=display)

    assert "X11 forwarding request failed" in result.stderr
    assert "Remote: No xauth" not in result.stderr, "it was refused, but not by our config"
    assert result.stdout == "[]\n"


def test_a_command_and_a_file_reach_the_node_through_the_jump_host(hosts):
    (hosts.folder / "note").write_text("hello")

    copied = hosts.run("scp", hosts.folder / "note", "node:copy")
    result = hosts.ssh("node", 'cat "$HOME/copy"; echo " $SSH_CONNECTION"')

    assert copied.returncode == 0, copied.stderr
    words = result.stdout.split()
    assert (words[0], words[-1]) == ("hello", str(hosts.node.port))
    assert hosts.jump.log.read_text().count("Accepted publickey") == 2


def test_the_jump_host_forwards_only_to_the_one_address(hosts):
    # The same node under another name, so that nothing else is dialled if the guard fails.
    result = hosts.ssh("-W", f"localhost:{hosts.node.port}", "jump")

    assert "administratively prohibited" in result.stderr


def test_a_host_without_a_route_goes_to_a_closed_loopback_port(hosts):
    lines = hosts.ssh("-G", "elsewhere.capz").stdout.lower().splitlines()
    port = next(int(line.split()[1]) for line in lines if line.startswith("port "))

    assert {"hostname 127.0.0.1", "identityagent none", "batchmode yes"} <= set(lines)
    assert port not in (22, hosts.jump.port, hosts.node.port)


async def test_a_server_stops_at_the_end_of_its_with_block(tmp_path):
    async with Sshd.node(await ensure_binaries(), tmp_path, []) as node:
        with socket.create_connection(("127.0.0.1", node.port)) as client:
            assert client.recv(8) == b"SSH-2.0-"

    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", node.port))
