"""client-go's protocol for `exec` login plugins: what one is told, and what it answers."""

import json
import os
from dataclasses import dataclass, field
from datetime import UTC, datetime

from lightkube.config.models import UserExec

from capz_bastion.api.raw import Json
from capz_bastion.clients.kube import plugin_process
from capz_bastion.clients.kube.kubeconfig import Plugin
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

LOG_IN_AGAIN = "log in again; `kubectl auth whoami` with the same kubeconfig and context tests it"
_VERSIONS = [f"client.authentication.k8s.io/{v}" for v in ("v1", "v1beta1", "v1alpha1")]


@dataclass(frozen=True, eq=False)
class Credential:
    authorization: str | None = field(default=None, repr=False)
    # A client certificate and its key, in PEM.
    certificate: str | None = field(default=None, repr=False)
    expires_at: datetime | None = None

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)


async def ask(plugin: UserExec, *, interactive: bool) -> Credential:
    """Run the plugin once. Unless `interactive`, it can neither prompt nor print."""
    if plugin.apiVersion not in _VERSIONS:
        cause = f"auth exec api version {plugin.apiVersion} not implemented"
        raise BastionError(Reason.NO_KUBECONFIG, cause, f"use {_VERSIONS[0]}", "exec.apiVersion")
    with_stdin = _gets_stdin(plugin, interactive and plugin_process.has_terminal())
    spec: Json = {"interactive": with_stdin}
    if isinstance(plugin, Plugin) and plugin.cluster:
        spec["cluster"] = plugin.cluster
    info = {"kind": "ExecCredential", "apiVersion": plugin.apiVersion, "spec": spec}
    env = os.environ | {variable.name: variable.value for variable in plugin.env or []}
    env["KUBERNETES_EXEC_INFO"] = json.dumps(info, default=str)
    command = [plugin.command, *(plugin.args or [])]
    try:
        ended = await plugin_process.run(
            command, env, with_stdin=with_stdin, silent=not interactive
        )
    except (OSError, ValueError) as error:
        raise _cannot_start(plugin, error) from None
    if ended.status:
        how = f"returned {ended.status}" if ended.status > 0 else f"got signal {-ended.status}"
        raise failed(plugin, f"{how}: {ended.last_words}" if ended.last_words else how)
    return _credential(plugin, ended.output)


def failed(plugin: UserExec, what: str, fix: str = LOG_IN_AGAIN) -> BastionError:
    cause = f"the kubeconfig's login plugin {plugin.command} {what}"
    return BastionError(Reason.KUBERNETES_LOGIN_FAILED, cause, fix)


def _gets_stdin(plugin: UserExec, is_available: bool) -> bool:
    mode = (isinstance(plugin, Plugin) and plugin.interactive_mode) or "IfAvailable"
    if mode not in ("Never", "IfAvailable", "Always"):
        fix = "use Never, IfAvailable or Always"
        cause = f"the kubeconfig's login plugin has the unknown mode {mode!r}"
        raise BastionError(Reason.NO_KUBECONFIG, cause, fix, "exec.interactiveMode")
    if mode == "Always" and not is_available:
        fix = "log in again from a terminal, with nothing piped in"
        raise failed(plugin, "has `interactiveMode: Always`, and there is no terminal for it", fix)
    return is_available and mode != "Never"


def _cannot_start(plugin: UserExec, error: Exception) -> BastionError:
    why = "is not installed"
    if not isinstance(error, FileNotFoundError):
        why = f"can't be run: {getattr(error, 'strerror', error)}"
    hint = " ".join((plugin.installHint or "").split()).rstrip(".")
    fix = f"install it: {hint}" if hint else "install it, or correct the kubeconfig's exec.command"
    cause = f"the kubeconfig's login plugin {plugin.command} {why}"
    return BastionError(Reason.PROGRAM_MISSING, cause, fix)


def _credential(plugin: UserExec, output: bytes) -> Credential:
    """No message quotes the output, which may hold a secret."""
    names = ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
    try:
        answer = json.loads(output)
        token, certificate, key, expiry = (str(answer["status"].get(n) or "") for n in names)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise failed(plugin, "printed no token: its output is not an ExecCredential") from None
    if answer.get("apiVersion", plugin.apiVersion) != plugin.apiVersion:
        fix = "set the kubeconfig's exec.apiVersion to the plugin's, and log in again"
        raise failed(plugin, f"didn't answer in {plugin.apiVersion}", fix)
    if bool(certificate) != bool(key):
        raise failed(plugin, "printed only one of a client certificate and its key")
    if not (token := token.strip()) and not certificate:
        raise failed(plugin, "printed no token and no client certificate")
    if not token.isprintable():
        raise failed(plugin, "printed a token with a control character in it")
    try:
        ends = datetime.fromisoformat(expiry).astimezone(UTC) if expiry else None
    except (ValueError, OverflowError):
        raise failed(plugin, "printed an expirationTimestamp that is not a time") from None
    return Credential(
        f"Bearer {token}" if token else None,
        f"{certificate}\n{key}" if certificate else None,
        # If our clock is ahead, each request would prompt again. A 401 still renews it.
        ends if ends and ends > datetime.now(UTC) else None,
    )
