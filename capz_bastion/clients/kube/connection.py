"""Sends requests to the API server, with the kubeconfig's TLS settings and login.

We log in ourselves, because lightkube's public interface hands out neither the TLS context nor
the token, which kopf also needs, and it refuses v1 exec plugins.
Requests go through aiohttp, which takes a fifth of the CPU of lightkube's own transport.
"""

import ssl
from base64 import b64decode
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import httpx2
from lightkube import ConfigError, SingleConfig
from yarl import URL

from capz_bastion.clients.kube.kubeconfig import load_config, unusable
from capz_bastion.clients.kube.login import CredentialKeeper
from capz_bastion.clients.kube.plugin import LOG_IN_AGAIN, Credential
from capz_bastion.clients.proxies import ProxyRouter
from capz_bastion.errors import BastionError, Transient
from capz_bastion.reasons import Reason

__all__ = ["Connection", "load_config"]


class Connection:
    def __init__(self, config: SingleConfig, *, interactive: bool = True) -> None:
        self.server, self._config, user = config.cluster.server.rstrip("/"), config, config.user
        try:
            self.trust: ssl.SSLContext | bool = _tls_context(config, may_prompt=interactive)
            has_login = user and (user.token_file or user.token or user.exec or user.password)
            if user and user.auth_provider and not has_login:
                raise ConfigError("auth-provider not supported")
        except (ConfigError, OSError, ValueError) as error:
            raise unusable(f"the kubeconfig's credentials can't be used: {error}") from None
        self.login: dict[str, str] | None = None  # The login headers, after the first request.
        self.keeper = CredentialKeeper(config, interactive=interactive)
        self._certificate: str | None = None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.trust),
            timeout=aiohttp.ClientTimeout(total=60, sock_connect=10, sock_read=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "capz-bastion"},
            middlewares=[ProxyRouter()],
        )

    async def close(self) -> None:
        try:
            await self.keeper.close()
        finally:
            await self._session.close()

    async def log_in(self) -> None:
        self._use(await self.keeper.credential())

    async def request(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]
    ) -> tuple[int, bytes]:
        """`target` is an encoded path and query. After a 401, log in again and resend once."""
        url, refused = URL(self.server + target, encoded=True), None
        if method == "DELETE":
            # It may end someone's access, so a login that failed a moment ago is tried again.
            self.keeper.stop_resting()
        for _ in range(2):
            credential = await self.keeper.credential(refused)
            sent = {**headers, **self._use(credential)}
            try:
                async with self._session.request(
                    method, url, data=body, headers=sent, ssl=self.trust
                ) as response:
                    answer = response.status, await response.read()
            except (aiohttp.ClientError, OSError) as error:
                cause = f"no answer from {self.server}: {str(error) or 'timed out'}"
                fix = "check the kubeconfig, and that the management cluster is up"
                raise Transient(Reason.KUBERNETES_UNAVAILABLE, cause, fix) from None
            if response.status != 401:
                break
            refused = credential
        return answer

    def _use(self, credential: Credential) -> dict[str, str]:
        if credential.certificate != self._certificate:
            # aiohttp pools by TLS context, so no connection with the old certificate is reused.
            try:
                self.trust = _tls_context(self._config, credential.certificate)
            except OSError:
                cause = "the login plugin's client certificate and key are not a pair in PEM"
                raise BastionError(Reason.KUBERNETES_LOGIN_FAILED, cause, LOG_IN_AGAIN) from None
            self._certificate = credential.certificate
        value = credential.authorization
        self.login = {"Authorization": value} if value else {}
        return self.login


def _tls_context(
    config: SingleConfig, from_plugin: str | None = None, *, may_prompt: bool = False
) -> ssl.SSLContext:
    cluster, user = config.cluster, config.user
    password = None if may_prompt else ""  # With None, OpenSSL asks for an encrypted key's.
    with ExitStack() as temporary_files:

        def stored(content: bytes) -> str:
            """`ssl` loads certificates from files, so inline data goes into a temporary one."""
            file = Path(temporary_files.enter_context(TemporaryDirectory()), "data.pem")
            file.write_bytes(content)
            return str(file)

        def as_file(data: str | None, path: str | None = None) -> str | None:
            if data:
                return stored(b64decode(data))
            return str(config.abs_file(path)) if path else None

        if ca := as_file(None, cluster.certificate_auth) or as_file(cluster.certificate_auth_data):
            context = ssl.create_default_context(cafile=ca)
        else:
            context = httpx2.create_ssl_context(verify=not cluster.insecure)
        if from_plugin:
            context.load_cert_chain(stored(from_plugin.encode(errors="replace")), None, password)
        elif user and (certificate := as_file(user.client_cert_data, user.client_cert)):
            key = as_file(user.client_key_data, user.client_key)
            context.load_cert_chain(certificate, key, password)
    return context
