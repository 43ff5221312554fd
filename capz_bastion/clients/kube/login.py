"""Holds a connection's credential, and decides when to get a new one."""

import asyncio
import time
from base64 import b64encode
from pathlib import Path

from lightkube import SingleConfig
from lightkube.config.models import User, UserExec

from capz_bastion.clients.kube.plugin import LOG_IN_AGAIN, Credential, ask, failed
from capz_bastion.errors import BastionError, Transient
from capz_bastion.reasons import Reason

# How long a plugin is left alone after it failed, or after its second answer was refused too.
# A command has ended by then, unless it is a session that will need to revoke its grant.
REST_SECONDS = 30.0
LONG_RUNNING_REST_SECONDS = 1.0
# Nobody is there to interrupt a controller's plugin that hangs.
LONG_RUNNING_PATIENCE_SECONDS = 300.0

# What plugins have answered in this process, so that a second connection doesn't prompt again.
_answers: dict[str, Credential] = {}


class CredentialKeeper:
    def __init__(self, config: SingleConfig, *, interactive: bool) -> None:
        self._user = config.user or User()
        self._interactive = interactive
        # Whether a failure is Transient, so that callers try again. A command's is not.
        self.long_running = True
        self._plugin = _plugin_of(self._user)
        self._key = repr((config.cluster.server, self._plugin))
        self._current = _answers.get(self._key)
        self._asking: asyncio.Task[None] | None = None
        self._failure: BastionError | None = None
        self._resting_until = 0.0

    async def credential(self, refused: Credential | None = None) -> Credential:
        """The current one, or a new one if it has expired or is the one that was `refused`."""
        current = self._current
        if current and current is not refused and not current.has_expired:
            return current
        if self._plugin is None:
            self._current = self._without_plugin()
            return self._current
        is_resting = time.monotonic() < self._resting_until
        if is_resting and not self._failure and current and not current.has_expired:
            return current
        if not (is_resting and self._failure):
            if self._asking is None or self._asking.done():
                self._asking = asyncio.create_task(self._ask(self._plugin, bool(refused)))
            # One request's timeout must not take the prompt away from the person.
            await asyncio.shield(self._asking)
        if self._failure:
            raise self._reported(self._failure)
        assert self._current
        return self._current

    def stop_resting(self) -> None:
        self._resting_until = 0.0

    async def close(self) -> None:
        if self._asking and self._asking.cancel():
            await asyncio.wait([self._asking])

    async def _ask(self, plugin: UserExec, after_refusal: bool) -> None:
        self._current = self._failure = None
        _answers.pop(self._key, None)
        try:
            async with asyncio.timeout(
                LONG_RUNNING_PATIENCE_SECONDS if self.long_running else None
            ):
                self._current = await ask(plugin, interactive=self._interactive)
            _answers[self._key] = self._current
        except TimeoutError:
            self._failure = failed(plugin, "didn't answer")
        except BastionError as error:
            self._failure = error
        rest = LONG_RUNNING_REST_SECONDS if self.long_running else REST_SECONDS
        self._resting_until = time.monotonic() + rest if self._failure or after_refusal else 0

    def _without_plugin(self) -> Credential:
        user = self._user
        if user.token_file:
            file = Path(user.token_file)
            try:
                token = file.read_text().strip()
            except (OSError, ValueError) as error:
                why = "not found" if isinstance(error, FileNotFoundError) else "can't be read"
                cause = f"Token file {file.name} {why} in {file.parent}"
                failure = BastionError(Reason.KUBERNETES_LOGIN_FAILED, cause, LOG_IN_AGAIN)
                raise self._reported(failure) from None
            return Credential(f"Bearer {token}")
        if user.token:
            return Credential(f"Bearer {user.token}")
        if user.username and user.password:
            pair = f"{user.username}:{user.password}"
            return Credential(f"Basic {b64encode(pair.encode()).decode()}")
        return Credential()

    def _reported(self, failure: BastionError) -> BastionError:
        found, kind = failure.findings[0], Transient if self.long_running else BastionError
        return kind(found.reason, found.cause, found.fix, found.field)


def _plugin_of(user: User) -> UserExec | None:
    """As in kubectl, any other credential in the kubeconfig comes first."""
    has_certificate = user.client_cert or user.client_cert_data
    has_other = user.token_file or user.token or (user.username and user.password)
    return None if has_certificate or has_other else user.exec
