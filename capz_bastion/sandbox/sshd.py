"""Real OpenSSH servers on loopback, standing in for a jump VM and for a node.

A login has the file access of whoever started the server, so list only throwaway keys. As with
any sshd, a connection that is open when the server stops lasts until its client leaves.
"""

import asyncio
import os
import pwd
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason
from capz_bastion.sandbox.binaries import Binaries
from capz_bastion.sandbox.processes import Child, free_port

_HOST_KEY = "/etc/ssh/ssh_host_ed25519_key"
_GUEST, _GUEST_ID = "capi", 65534

# Root may not log in, and the machine may have no other account with a shell. So under root, sshd
# runs unprivileged, as an account that exists only in its own user and mount namespaces.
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

    @staticmethod
    def jump_host(
        binaries: Binaries, directory: Path, cloud_init_text: str
    ) -> AbstractAsyncContextManager["Sshd"]:
        """The sshd of a VM that booted from this cloud-init. It forwards only to loopback."""
        data = yaml.safe_load(cloud_init_text)
        files = sorted(data["write_files"], key=lambda file: file["path"])
        settings = [
            line
            for file in files
            if file["path"].startswith("/etc/ssh/sshd_config")
            for line in file["content"].splitlines()
        ]
        keys = [key for user in data["users"] for key in user["ssh_authorized_keys"]]
        return _serve(binaries, directory, settings, data["ssh_keys"]["ed25519_private"], keys)

    @staticmethod
    def node(
        binaries: Binaries, directory: Path, authorized_keys: Sequence[str]
    ) -> AbstractAsyncContextManager["Sshd"]:
        """A plain machine with a new host key, which also serves scp and sftp."""
        settings = [
            f"HostKey {_HOST_KEY}",
            "AuthenticationMethods publickey",
            "LogLevel VERBOSE",
            "AllowAgentForwarding no",  # Its socket would go into the user's real home.
            f"Subsystem sftp internal-sftp -d {_pattern(directory.absolute())}",
        ]
        host_key = Ed25519PrivateKey.generate()
        return _serve(binaries, directory, settings, _private_text(host_key), authorized_keys)


def write_identity(path: Path, key: Ed25519PrivateKey) -> Path:
    """Save a private key as ssh wants it."""
    return _write_private(path, _private_text(key))


def loopback_config(directory: Path, routes: Mapping[str, Sshd], identity: Path) -> Path:
    """An ssh_config that sends each alias to its server, and any other host to a closed port."""
    lines = []
    for alias, host in routes.items():
        lines += [f"Host {alias}", "  HostName 127.0.0.1"]
        lines += [f"  Port {host.port}", f"  User {host.user}"]
    lines += [
        "Host *",
        "  HostName 127.0.0.1",
        f"  Port {free_port()}",
        f"  IdentityFile {_pattern(identity.absolute())}",
        "  IdentitiesOnly yes",
        "  IdentityAgent none",
        "  BatchMode yes",
        "Match all",
    ]
    return _write_private(directory.absolute() / "loopback.conf", _text(lines))


@asynccontextmanager
async def _serve(
    binaries: Binaries, directory: Path, settings: Sequence[str], host_key: str, keys: Sequence[str]
) -> AsyncIterator[Sshd]:
    directory, program, port = directory.absolute(), binaries.path("sshd"), free_port()
    key_file = _write_private(directory / "host_key", host_key)
    keys_file = _write_private(directory / "authorized_keys", _text(keys))
    lines = [
        *(line.replace(_HOST_KEY, _quoted(key_file)) for line in settings),
        f"ListenAddress 127.0.0.1:{port}",
        "PermitOpen 127.0.0.1:*",
        "PidFile none",
        f"AuthorizedKeysFile {_pattern(keys_file)}",
        "StrictModes no",  # It refuses any file below /tmp.
        "PermitUserRC no",  # This and HOME keep a login from running the user's own dotfiles.
        f"SetEnv {_quoted(f'HOME={directory}')}",
    ]
    config = _write_private(directory / "sshd_config", _text(lines))
    if await _has_penalties(program, config):
        # All clients share one address here, so one's failures would lock out the rest.
        _write_private(config, _text([*lines, "PerSourcePenaltyExemptList 127.0.0.1"]))

    user, wrapper = _account(directory)
    log = _write_private(directory / "sshd.log", "")

    async def listening() -> bool:
        return "Server listening" in log.read_text(errors="replace")

    child = await Child.start([*wrapper, program, "-D", "-e", "-f", config], log)
    try:
        await child.wait_until(listening)
    except BastionError:
        said = log.read_text(errors="replace").strip()
        if wrapper and ("unshare:" in said or "mount:" in said):
            cause = f"as root, sshd needs namespaces of its own: {said}"
            fix = "run this as an ordinary user, or allow user namespaces"
            raise BastionError(Reason.SANDBOX_FAILED, cause, fix) from None
        raise
    try:
        yield Sshd(port, user, log, config)
    finally:
        await child.stop()


def _account(directory: Path) -> tuple[str, list[str | Path]]:
    """The login's user name, and the command prefix that runs a program as that user."""
    if os.geteuid() != 0:
        return pwd.getpwuid(os.geteuid()).pw_name, []
    entry = f"{_GUEST}:*:{_GUEST_ID}"
    _write_private(directory / "passwd", f"{entry}:{_GUEST_ID}::{directory}:/bin/sh\n")
    _write_private(directory / "group", f"{entry}:\n")
    return _GUEST, ["unshare", "--map-root-user", "--mount", "/bin/sh", "-c", _AS_GUEST, directory]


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
