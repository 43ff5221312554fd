"""Writing OpenSSH configuration.

ssh keeps the first value that it reads, so the order is the policy: security, the user's explicit
overrides, the route, and last the user's own config, where a broad `Host *` can break nothing.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from capz_bastion.api.status import Endpoint
from capz_bastion.connect import sanitize
from capz_bastion.connect.endpoints import ClusterEndpoints
from capz_bastion.connect.processes import LOOPBACK
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.model.capi import ADMIN_USER
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason

_PINS = {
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
_HOST_PINS = ("HostKeyAlias", "StrictHostKeyChecking", "UserKnownHostsFile", "KnownHostsCommand")
_RESERVED = {key.lower() for key in (*_PINS, *_HOST_PINS, "Host", "Match", "Include")}
# Azure drops a connection that is idle for four minutes.
_DEFAULTS = {"ServerAliveInterval": "30"}


@dataclass(frozen=True)
class Preferences:
    """What the user asked of ssh."""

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
class Host:
    alias: str
    # What its key is filed under.
    identity: str
    address: str
    port: int = 22
    user: str = ADMIN_USER
    key: str = ""
    jump: str = ""
    proxy: Sequence[str] = ()

    @classmethod
    def at(cls, entrance: ClusterEndpoints, endpoint: Endpoint) -> Self:
        alias = entrance.alias(endpoint.name)
        identity = alias if endpoint.host_key else entrance.alias(entrance.identity_of(endpoint))
        return cls(
            alias, identity, endpoint.address, endpoint.port, endpoint.user, endpoint.host_key
        )

    @classmethod
    def of(cls, entrance: ClusterEndpoints, target: Target, jump: str = "") -> Self:
        names = entrance.alias(target.name), entrance.alias(target.identity)
        return cls(*names, target.address or target.name, jump=jump)


def state_directory(owner: ClusterKey) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    path = Path(home, "capz-bastion", sanitize.name(owner.namespace), sanitize.name(owner.cluster))
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        fix = "point XDG_STATE_HOME at a folder that you can write to"
        raise BastionError(Reason.UNWRITABLE, f"host keys can't be kept: {error}", fix) from None
    return path.absolute()


def include_file(hosts: Sequence[Host], preferences: Preferences, state: Path) -> str:
    """Configuration that stands alone: the pinned keys are in the text itself."""
    return _render(hosts, preferences, state, None)


def write_config(path: Path, hosts: Sequence[Host], preferences: Preferences, state: Path) -> None:
    """A file for `ssh -F`. Its keys lie beside it, which also an OpenSSH before 8.5 can read."""
    text = _render(hosts, preferences, state, path)
    path.write_bytes(os.fsencode(text) + _their_config(preferences.config))
    pinned = "".join(f"{host.identity} {host.key}\n" for host in hosts if host.key)
    path.with_suffix(".keys").write_text(pinned)


def _their_config(named: Path | None) -> bytes:
    if named:
        # Copied, because Include refuses owners and modes that -F accepts, such as /dev/null's.
        return named.read_bytes()
    # -F keeps ssh from reading these two by itself.
    usual = [Path.home() / ".ssh/config", Path("/etc/ssh/ssh_config")]
    return os.fsencode("".join(f"Include {_quoted(f)}\n" for f in usual if f.exists()))


def _render(hosts: Sequence[Host], preferences: Preferences, state: Path, path: Path | None) -> str:
    everyone = "Host " + " ".join(host.alias for host in hosts)
    blocks = [_block(f"Host {host.alias}", _lines(_trust(host, state, path))) for host in hosts]
    blocks.append(_block(everyone, [*_lines(_PINS), *preferences.lines(), *_lines(_DEFAULTS)]))
    blocks += [_block(f"Host {host.alias}", _lines(_route(host, path))) for host in hosts]
    # Whatever follows must not fall under our last host.
    return "\n".join([*blocks, "Match all\n"])


def _trust(host: Host, state: Path, path: Path | None) -> dict[str, str]:
    trust = {"HostKeyAlias": host.identity, "StrictHostKeyChecking": "yes"}
    if not host.key:
        learnt = _quoted(state / "known_hosts")
        return trust | {"StrictHostKeyChecking": "accept-new", "UserKnownHostsFile": learnt}
    if path:
        return trust | {"UserKnownHostsFile": _quoted(path.with_suffix(".keys"))}
    echo = f"/bin/echo {host.identity} {host.key}"
    return trust | {"UserKnownHostsFile": os.devnull, "KnownHostsCommand": echo}


def _route(host: Host, path: Path | None) -> dict[str, str]:
    route = {"HostName": host.address, "Port": str(host.port), "User": host.user}
    # The clock also runs while the hop before asks for a passphrase, or while az starts.
    indirect = host.jump or host.proxy or host.address == LOOPBACK
    route["ConnectTimeout"] = "120" if indirect else "10"
    if host.proxy:
        return route | {"ProxyCommand": shlex.join(host.proxy).replace("%", "%%")}
    if not host.jump:
        # This shuts out both kinds of proxy. In OpenSSH 10, `ProxyJump none` lets the other in.
        return route | {"ProxyCommand": "none"}
    if path and shlex.quote(str(path)) != str(path):
        # ProxyJump hands the path of -F to a shell without quoting it.
        jump = ("ssh", "-F", str(path), "-W", "[%h]:%p", host.jump)
        return route | {"ProxyCommand": shlex.join(jump)}
    return route | {"ProxyJump": host.jump}


def _lines(settings: Mapping[str, str]) -> list[str]:
    return [f"{key} {value}" for key, value in settings.items()]


def _block(head: str, lines: Sequence[str]) -> str:
    return "\n  ".join([head, *lines]) + "\n"


def _option(text: str) -> str:
    if not (text.isprintable() and (match := re.fullmatch(r"([A-Za-z0-9]+)=(.+)", text))):
        fix = "write it like ConnectTimeout=30"
        raise BastionError(Reason.INVALID_VALUE, f"{text!r} is not KEY=VALUE", fix, "--ssh-option")
    if match[1].lower() in _RESERVED:
        cause = f"{match[1]} could weaken host key checking or lend out your agent"
        raise BastionError(Reason.INVALID_VALUE, cause, "leave it out", "--ssh-option")
    return f"{match[1]} {match[2]}"


def _quoted(path: Path) -> str:
    text = str(path.absolute())
    # Which of these ssh expands, and how to escape them, differs from release to release.
    if not text.isprintable() or re.search(r'["\\%$*?\[]', text):
        fix = 'use a path without any of " \\ % $ * ? ['
        raise BastionError(Reason.INVALID_VALUE, f"ssh would misread the path {text!r}", fix)
    return f'"{text}"'
