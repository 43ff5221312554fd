"""Writing OpenSSH configuration.

ssh uses the first value that it reads for a setting. So our security settings come first, then the
user's explicit overrides, then the certificate and the route, and last the user's config, whose
`Host *` can't win.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from capz_bastion.api.status import Endpoint
from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.local_grants import CERTIFICATE_FILE, KEY_FILE, state_path
from capz_bastion.connect.processes import LOOPBACK
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.model.capi import ADMIN_USER
from capz_bastion.model.certificates import JUMP_USER
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason

_ENFORCED = {
    "ForwardAgent": "no",
    "ForwardX11": "no",
    "GlobalKnownHostsFile": os.devnull,
    "NoHostAuthenticationForLocalhost": "no",
    "VerifyHostKeyDNS": "no",
    "UpdateHostKeys": "no",
    "CheckHostIP": "no",
    "CanonicalizeHostname": "no",
    # Every cluster has a 10.0.0.4, and a shared connection would lead to the wrong one.
    "ControlPath": "none",
}
_PER_HOST = ("HostKeyAlias", "StrictHostKeyChecking", "UserKnownHostsFile", "KnownHostsCommand")
# What --ssh-option may not set.
_RESERVED = {key.lower() for key in (*_ENFORCED, *_PER_HOST, "Host", "Match", "Include")}
# Azure drops a connection that is idle for four minutes.
_DEFAULTS = {"ServerAliveInterval": "30"}
# ssh tries these only while no IdentityFile is set, and a certificate needs one.
_DEFAULT_KEYS = ("id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk")


@dataclass(frozen=True)
class Preferences:
    """The user's ssh-related flags."""

    config: Path | None = None
    overrides: Path | None = None
    options: Sequence[str] = ()
    identities: Sequence[Path] = ()
    user: str | None = None

    def lines(self) -> list[str]:
        lines = [_option(text) for text in self.options]
        lines += [f"IdentityFile {_quoted(path)}" for path in self.identities]
        # ssh refuses to include /dev/null, because anyone may write to it.
        if self.overrides and self.overrides.is_file():
            lines.append(f"Include {_quoted(self.overrides)}")
        return lines


@dataclass(frozen=True)
class CertificateLogin:
    """Where ssh finds a grant's key and certificate."""

    folder: Path
    # If set, ssh runs this first, and uses the certificate only if it succeeds.
    refresh: Sequence[str] = ()


@dataclass(frozen=True)
class SshHost:
    alias: str
    # The name of its key in known_hosts.
    host_key_alias: str
    address: str
    port: int = 22
    user: str = ADMIN_USER
    key: str = ""
    jump: str = ""
    proxy: Sequence[str] = ()
    login: CertificateLogin | None = None
    # Whether a certificate opens only the account that forwards, as on our jump VMs.
    has_jump_account: bool = False
    # The control socket of an open connection to `jump`, to use in place of a new login.
    jump_socket: Path | None = None
    # In seconds. None leaves time for a person to type a passphrase.
    connect_timeout: int | None = None

    @classmethod
    def for_endpoint(cls, access: ClusterAccess, endpoint: Endpoint) -> Self:
        alias, key = access.alias(endpoint.name), endpoint.host_key
        key_alias = alias if key else access.alias(access.host_key_name(endpoint))
        host = cls(alias, key_alias, endpoint.address, endpoint.port, endpoint.user, key)
        return replace(host, has_jump_account=bool(endpoint.user_cas))

    @classmethod
    def for_target(cls, access: ClusterAccess, target: Target, jump: str = "") -> Self:
        names = access.alias(target.name), access.alias(target.host_key_name)
        return cls(*names, target.address or target.name, jump=jump)


def state_directory(owner: ClusterKey) -> Path:
    path = state_path(owner)
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        fix = "point XDG_STATE_HOME at a folder that you can write to"
        raise BastionError(Reason.UNWRITABLE, f"can't store host keys: {error}", fix) from None
    return path


def include_file(hosts: list[SshHost], preferences: Preferences, state: Path) -> str:
    """Configuration that needs no other file, because it holds the pinned host keys."""
    return _render(hosts, preferences, state, None)


def write_config(path: Path, hosts: list[SshHost], preferences: Preferences, state: Path) -> None:
    """A file for `ssh -F`. Host keys go in a second file: KnownHostsCommand needs OpenSSH 8.5."""
    text = _render(hosts, preferences, state, path)
    path.write_bytes(os.fsencode(text) + _user_config(preferences.config))
    pinned = "".join(f"{host.host_key_alias} {host.key}\n" for host in hosts if host.key)
    path.with_suffix(".keys").write_text(pinned)


def _user_config(named: Path | None) -> bytes:
    if named:
        # Copied, because Include refuses owners and modes that -F accepts, such as /dev/null's.
        return named.read_bytes()
    # -F keeps ssh from reading these two by itself.
    usual = [Path.home() / ".ssh/config", Path("/etc/ssh/ssh_config")]
    return os.fsencode("".join(f"Include {_quoted(f)}\n" for f in usual if f.exists()))


def _render(hosts: list[SshHost], preferences: Preferences, state: Path, path: Path | None) -> str:
    blocks = [_block(f"Host {h.alias}", _lines(_host_key_settings(h, state, path))) for h in hosts]
    shared = [*_lines(_ENFORCED), *preferences.lines(), *_lines(_DEFAULTS)]
    blocks.append(_block("Host " + " ".join(host.alias for host in hosts), shared))
    jump_vms = {host.alias for host in hosts if host.has_jump_account}
    for host in hosts:
        if host.login:
            lines = _certificate_lines(host.login, preferences)
            if host.jump in jump_vms:
                lines += _lines(_jump_settings(f"{JUMP_USER}@{host.jump}", path, host.jump_socket))
            blocks.append(_block(_certificate_match(host, host.login), lines))
    blocks += [_block(f"Host {host.alias}", _lines(_route_settings(host, path))) for host in hosts]
    # `Match all` ends our last Host block, so that any text after ours applies to every host.
    return "\n".join([*blocks, "Match all\n"])


def _host_key_settings(host: SshHost, state: Path, path: Path | None) -> dict[str, str]:
    settings = {"HostKeyAlias": host.host_key_alias, "StrictHostKeyChecking": "yes"}
    if not host.key:
        saved = _quoted(state / "known_hosts")
        return settings | {"StrictHostKeyChecking": "accept-new", "UserKnownHostsFile": saved}
    if path:
        return settings | {"UserKnownHostsFile": _quoted(path.with_suffix(".keys"))}
    echo = f"/bin/echo {host.host_key_alias} {host.key}"
    return settings | {"UserKnownHostsFile": os.devnull, "KnownHostsCommand": echo}


def _certificate_match(host: SshHost, login: CertificateLogin) -> str:
    """A jump VM's own name still leads to capi, so that static keys get a shell there."""
    match = f"Match originalhost {host.alias}"
    if host.has_jump_account:
        match += f" user {JUMP_USER}"
    if not login.refresh:
        return match
    for word in login.refresh:
        # How to escape these inside ssh's quotes differs from release to release.
        if not word.isprintable() or re.search(r"""["'\\]""", word):
            fix = "use a kubeconfig, a context and folders without quotes or backslashes"
            raise BastionError(Reason.INVALID_VALUE, f"ssh would misread {word!r}", fix)
    return f'{match} exec "{shlex.join(login.refresh).replace("%", "%%")}"'


def _certificate_lines(login: CertificateLogin, preferences: Preferences) -> list[str]:
    usual = [] if preferences.identities else [Path.home() / ".ssh" / n for n in _DEFAULT_KEYS]
    keys = [login.folder / KEY_FILE, *filter(Path.exists, usual)]
    certificate = f"CertificateFile {_quoted(login.folder / CERTIFICATE_FILE)}"
    return [certificate, *(f"IdentityFile {_quoted(key)}" for key in keys)]


def _route_settings(host: SshHost, path: Path | None) -> dict[str, str]:
    route = {"HostName": host.address, "Port": str(host.port), "User": host.user}
    # The timeout includes the time in which the previous hop asks for a passphrase, or az starts.
    indirect = host.jump or host.proxy or host.address == LOOPBACK
    route["ConnectTimeout"] = str(host.connect_timeout or (120 if indirect else 10))
    if host.proxy:
        return route | {"ProxyCommand": shlex.join(host.proxy).replace("%", "%%")}
    if not host.jump:
        # This also disables a user's ProxyJump. In OpenSSH 10, the reverse doesn't hold.
        return route | {"ProxyCommand": "none"}
    return route | _jump_settings(host.jump, path, host.jump_socket)


def _jump_settings(jump: str, path: Path | None, socket: Path | None) -> dict[str, str]:
    # ProxyJump takes no socket, and hands the path of -F to a shell without quoting it.
    if path and (socket or shlex.quote(str(path)) != str(path)):
        shared = ("-S", str(socket)) if socket else ()
        command = ("ssh", "-F", str(path), *shared, "-W", "[%h]:%p", jump)
        return {"ProxyCommand": shlex.join(command)}
    return {"ProxyJump": jump}


def _lines(settings: Mapping[str, str]) -> list[str]:
    return [f"{key} {value}" for key, value in settings.items()]


def _block(head: str, lines: Sequence[str]) -> str:
    return "\n  ".join([head, *lines]) + "\n"


def _option(text: str) -> str:
    if not (text.isprintable() and (match := re.fullmatch(r"([A-Za-z0-9]+)=(.+)", text))):
        fix = "write it like ConnectTimeout=30"
        raise BastionError(Reason.INVALID_VALUE, f"{text!r} is not KEY=VALUE", fix, "--ssh-option")
    if match[1].lower() in _RESERVED:
        cause = f"{match[1]} could weaken host key checking or expose your ssh agent"
        raise BastionError(Reason.INVALID_VALUE, cause, "leave it out", "--ssh-option")
    return f"{match[1]} {match[2]}"


def _quoted(path: Path) -> str:
    text = str(path.absolute())
    # Which of these ssh expands, and how to escape them, differs from release to release.
    if not text.isprintable() or re.search(r'["\\%$*?\[]', text):
        fix = 'use a path without any of " \\ % $ * ? ['
        raise BastionError(Reason.INVALID_VALUE, f"ssh would misread the path {text!r}", fix)
    return f'"{text}"'
