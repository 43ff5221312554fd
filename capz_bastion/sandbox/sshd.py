"""Real OpenSSH servers on loopback, standing in for a jump VM and for a node.

A login has the file access of whoever started the server, so list only throwaway keys. As with
any sshd, a connection that is open when the server stops lasts until its client leaves.
"""

import asyncio
import glob
import os
import pwd
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from capz_bastion.errors import BastionError
from capz_bastion.model import node_trust
from capz_bastion.model.capi import ADMIN_USER
from capz_bastion.reasons import Reason
from capz_bastion.sandbox.binaries import Binaries
from capz_bastion.sandbox.confinement import has_namespaces, no_namespaces, run_confined
from capz_bastion.sandbox.processes import Child, free_port

_HOST_KEY = "/etc/ssh/ssh_host_ed25519_key"
_GUEST_ID = 65534

# sshd runs unprivileged, so it can serve only its own user ID. In its own user and mount
# namespaces, that ID has each of the machine's account names.
_AS_GUEST = (
    'mount --bind "$0/passwd" /etc/passwd && mount --bind "$0/group" /etc/group && '
    f'exec unshare --map-user={_GUEST_ID} --map-group={_GUEST_ID} "$@"'
)


@dataclass(frozen=True)
class Sshd:
    port: int
    user: str
    log: Path
    config: Path
    # The machine's own account names. Without namespaces it has none, and serves only our user.
    accounts: tuple[str, ...] = ()
    hostname: str = ""

    @property
    def authorized_keys(self) -> Path:
        return self.config.parent / ".ssh/authorized_keys"

    async def run_script(self, script: str) -> str:
        """Run a script as this machine's root, confined to its folder. Returns the output."""
        return await run_confined(self.config.parent, self.hostname, script)

    @staticmethod
    def jump_host(
        binaries: Binaries, directory: Path, cloud_init_text: str
    ) -> AbstractAsyncContextManager["Sshd"]:
        """The sshd of a VM that booted from this cloud-init. It forwards only to loopback."""
        data = yaml.safe_load(cloud_init_text)
        machine = _Machine(
            hostname="jump",
            host_key=data["ssh_keys"]["ed25519_private"],
            keys=[key for user in data["users"] for key in user.get("ssh_authorized_keys", [])],
            files={file["path"]: file["content"] for file in data["write_files"]},
            shells={user["name"]: user["shell"] for user in data["users"]},
        )
        return _serve(binaries, directory.absolute(), machine)

    @staticmethod
    def node(
        binaries: Binaries,
        directory: Path,
        authorized_keys: Sequence[str],
        *,
        hostname: str = "",
        trust: str | None = None,
    ) -> AbstractAsyncContextManager["Sshd"]:
        """A plain machine with a new host key, which also serves scp and sftp.

        With `trust`, the text of the CA's `ca.pub`, it has booted with the trust patch.
        """
        patch = node_trust.patch("ca") if trust is not None else {}
        machine = _Machine(
            hostname=hostname or "node",
            host_key=_private_text(Ed25519PrivateKey.generate()),
            keys=authorized_keys,
            files={file["path"]: file.get("content", trust) for file in patch.get("files", [])},
            shells={ADMIN_USER: "/bin/sh"},
            commands=patch.get("preKubeadmCommands", []),
            settings=[
                f"HostKey {_HOST_KEY}",
                "AuthenticationMethods publickey",
                "LogLevel VERBOSE",
                "AllowAgentForwarding no",  # Its socket would go into the user's real home.
                f"Subsystem sftp internal-sftp -d {_pattern(directory.absolute())}",
            ],
        )
        return _serve(binaries, directory.absolute(), machine)


@dataclass(frozen=True)
class _Machine:
    hostname: str
    host_key: str
    keys: Sequence[str]
    files: Mapping[str, str]
    shells: Mapping[str, str]  # By account.
    commands: Sequence[str] = ()
    settings: Sequence[str] = ()


def write_identity(path: Path, key: Ed25519PrivateKey) -> Path:
    """Save a private key as ssh wants it."""
    return _write_private(path, _private_text(key))


def loopback_config(directory: Path, routes: Mapping[str, Sshd], identity: Path | None) -> Path:
    """An ssh_config that sends each alias to its server, and any other host to a closed port."""
    lines = []
    for alias, host in routes.items():
        lines += [f"Host {alias}", "  HostName 127.0.0.1", f"  Port {host.port}"]
        if host.accounts:
            # Only for a client that names no account, so that a wrong choice shows.
            lines += [f"Match final originalhost {','.join(alias.split())}"]
        lines += [f"  User {host.user}"]
    lines += [
        "Host *",
        "  HostName 127.0.0.1",
        f"  Port {free_port()}",
        f"  IdentityFile {_pattern(identity.absolute()) if identity else 'none'}",
        "  IdentitiesOnly yes",
        "  IdentityAgent none",
        "  BatchMode yes",
        "Match all",
    ]
    return _write_private(directory.absolute() / "loopback.conf", _text(lines))


@asynccontextmanager
async def _serve(binaries: Binaries, directory: Path, machine: _Machine) -> AsyncIterator[Sshd]:
    program, port = binaries.path("sshd"), free_port()
    accounts, wrapper = _accounts(directory, machine.shells)
    drop_ins = await _boot(directory, machine)
    lines = [
        *(f"Include {_quoted(glob.escape(str(path)))}" for path in drop_ins),
        *(_relocated(line, directory) for line in machine.settings),
        f"ListenAddress 127.0.0.1:{port}",
        "PermitOpen 127.0.0.1:*",
        "PidFile none",
        f"AuthorizedKeysFile {_pattern(directory / '.ssh/authorized_keys')}",
        "StrictModes no",  # It refuses any file below /tmp.
        "PermitUserRC no",  # This and HOME keep a login from running the user's own dotfiles.
        # A script in its own `bin` can stand in for a program that a real machine has.
        f"SetEnv {_quoted(f'HOME={directory}')} {_quoted(f'PATH={directory}/bin:{os.defpath}')}",
    ]
    config = _write_private(directory / "sshd_config", _text(lines))
    if await _has_penalties(program, config):
        # All clients share one address here, so one's failures would lock out the rest.
        _write_private(config, _text([*lines, "PerSourcePenaltyExemptList 127.0.0.1"]))

    log = _write_private(directory / "sshd.log", "")

    async def listening() -> bool:
        return "Server listening" in log.read_text(errors="replace")

    # The zone that the machine's scripts see: UTC, unless that file exists.
    env = {**os.environ, "TZ": f":{directory / 'etc/localtime'}"}
    child = await Child.start([*wrapper, program, "-D", "-e", "-f", config], log, env)
    await child.wait_until(listening)
    user = accounts[0] if accounts else pwd.getpwuid(os.geteuid()).pw_name
    try:
        yield Sshd(port, user, log, config, accounts, machine.hostname)
    finally:
        await child.stop()


async def _boot(directory: Path, machine: _Machine) -> list[Path]:
    """Write the machine's files and run its commands. Returns the drop-ins for sshd."""
    for earlier in (directory / "etc", directory / ".ssh"):
        if earlier.is_symlink():
            earlier.unlink()
        shutil.rmtree(earlier, ignore_errors=True)
    _write_private(directory / "host_key", machine.host_key)
    _write_private(directory / ".ssh/authorized_keys", _text(machine.keys))
    drop_ins = []
    for name, content in sorted(machine.files.items()):
        if not os.path.normpath(name).startswith("/etc/ssh/"):
            continue
        path = directory / os.path.normpath(name).lstrip("/")
        if name.startswith("/etc/ssh/sshd_config"):
            lines = [_relocated(line, directory) for line in content.splitlines()]
            drop_ins.append(_write_private(path, _text(lines)))
        else:
            _write_private(path, content)
    if machine.commands:
        await run_confined(directory, machine.hostname, _text(machine.commands))
    return drop_ins


def _relocated(setting: str, directory: Path) -> str:
    """A line of sshd_config, with its path in /etc/ssh moved to the machine's folder."""
    name, found, rest = setting.partition(" /etc/ssh/")
    if not found:
        return setting
    path = directory / ("host_key" if setting.endswith(_HOST_KEY) else f"etc/ssh/{rest}")
    return f"{name} {_pattern(path) if 'Authorized' in name else _quoted(path)}"


def _accounts(
    directory: Path, shells: Mapping[str, str]
) -> tuple[tuple[str, ...], list[str | Path]]:
    """The accounts that sshd can serve, and the command prefix that gives them to it."""
    if not has_namespaces():
        if len(shells) > 1:
            raise no_namespaces("an sshd with several accounts")
        if os.geteuid() == 0:
            cause = "root may not log in, so under root sshd needs namespaces of its own"
            fix = "run this as an ordinary user, or allow user namespaces"
            raise BastionError(Reason.SANDBOX_FAILED, cause, fix)
        return (), []
    entries = [
        # Not bash, which would read the dotfiles of the system that we run on.
        f"{name}:*:{_GUEST_ID}:{_GUEST_ID}::{directory}:{shell.replace('/bash', '/sh')}"
        for name, shell in shells.items()
    ]
    _write_private(directory / "passwd", _text(entries))
    _write_private(directory / "group", f"{ADMIN_USER}:*:{_GUEST_ID}:\n")
    wrapper = ["unshare", "--map-root-user", "--mount", "/bin/sh", "-c", _AS_GUEST]
    return tuple(shells), [*wrapper, directory]


async def _has_penalties(program: Path, config: Path) -> bool:
    """OpenSSH before 9.8, which the system's PATH may supply, refuses the option."""
    probe = await asyncio.create_subprocess_exec(
        *(program, "-G", "-f", config),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    return b"persourcepenalties" in (await probe.communicate())[0].lower()


def _private_text(key: Ed25519PrivateKey) -> str:
    return key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()


def _write_private(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # A node's script may have left a link here.
    path.touch(0o600)
    path.write_text(text)
    return path


def _text(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _quoted(value: str | Path) -> str:
    return '"{}"'.format(str(value).replace("\\", "\\\\").replace('"', '\\"'))


def _pattern(path: Path) -> str:
    """A path for an option that expands % tokens."""
    return _quoted(path).replace("%", "%%")
