"""Finds the API server, logs in to it and sends requests.

lightkube parses the kubeconfig. We log in ourselves, because its public interface hands out
neither the TLS context nor the token, which kopf also needs, and it refuses v1 exec plugins.
Requests go through aiohttp, which takes a fifth of the CPU of lightkube's own transport.
"""

import json
import os
import ssl
from asyncio.subprocess import PIPE, create_subprocess_exec
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import httpx2
import yaml
from lightkube import ConfigError, KubeConfig, SingleConfig
from yarl import URL

from capz_bastion.clients.proxies import proxy_for
from capz_bastion.errors import BastionError, Transient
from capz_bastion.reasons import Reason

_EXEC_VERSIONS = [f"client.authentication.k8s.io/{v}" for v in ("v1", "v1beta1", "v1alpha1")]


def load_config(kubeconfig: Path | None = None, context: str | None = None) -> SingleConfig:
    """Find the cluster as kubectl does: the flag, KUBECONFIG, then the Pod or the home folder."""
    listed = [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    paths = [kubeconfig] if kubeconfig else [path for path in listed if path.exists()] or listed
    try:
        merged = _merge(paths) if paths else KubeConfig.from_env()
        config = merged.get(context)
    except (ConfigError, OSError, KeyError, TypeError, AttributeError, yaml.YAMLError) as error:
        # A YAML error quotes the line, which may hold a token.
        cause = "it is not valid YAML" if isinstance(error, yaml.YAMLError) else error
        raise _no_config(f"the kubeconfig can't be used: {cause}") from None
    if config is None or config.user is None:
        raise _no_config("the kubeconfig's context names no user")
    return config


def _no_config(cause: str) -> BastionError:
    fix = "point --kubeconfig or KUBECONFIG at the management cluster, and check --context"
    return BastionError(Reason.NO_KUBECONFIG, cause, fix)


def _merge(paths: list[Path]) -> KubeConfig:
    """The first file to define a name wins, as in kubectl."""
    merged, *others = (KubeConfig.from_file(path) for path in paths)
    for other in others:
        merged.clusters = other.clusters | merged.clusters
        merged.contexts = other.contexts | merged.contexts
        merged.users = other.users | merged.users
        merged.current_context = merged.current_context or other.current_context
    return merged


class Connection:
    def __init__(self, config: SingleConfig) -> None:
        self.server, self._config, user = config.cluster.server.rstrip("/"), config, config.user
        try:
            self.trust: ssl.SSLContext | bool = _tls_context(config)
            has_login = user and (user.token_file or user.token or user.exec or user.password)
            if user and user.auth_provider and not has_login:
                raise ConfigError("auth-provider not supported")
        except (ConfigError, OSError, ValueError) as error:
            raise _no_config(f"the kubeconfig's credentials can't be used: {error}") from None
        self.login: dict[str, str] | None = None  # The login headers, after the first request.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.trust),
            timeout=aiohttp.ClientTimeout(total=60, sock_connect=10, sock_read=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "capz-bastion"},
            proxy=proxy_for(self.server),
        )

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]
    ) -> tuple[int, bytes]:
        """`target` is an encoded path and query. After a 401, log in again and resend once."""
        url = URL(self.server + target, encoded=True)
        try:
            for renew in (False, True):
                if self.login is None or renew:
                    value = await _authorization(self._config)
                    self.login = {"Authorization": value} if value else {}
                sent = {**headers, **self.login}
                async with self._session.request(method, url, data=body, headers=sent) as response:
                    answer = response.status, await response.read()
                if response.status != 401:
                    break
        except (aiohttp.ClientError, ConfigError, OSError) as error:
            cause = f"no answer from {self.server}: {str(error) or 'timed out'}"
            fix = "check the kubeconfig, and that the management cluster is up"
            raise Transient(Reason.KUBERNETES_UNAVAILABLE, cause, fix) from None
        return answer


def _tls_context(config: SingleConfig) -> ssl.SSLContext:
    cluster, user = config.cluster, config.user
    with ExitStack() as temporary_files:

        def as_file(data: str | None, path: str | None = None) -> str | None:
            """`ssl` loads certificates from files, so inline data goes into a temporary one."""
            if not data:
                return str(config.abs_file(path)) if path else None
            file = Path(temporary_files.enter_context(TemporaryDirectory()), "data.pem")
            file.write_bytes(b64decode(data))
            return str(file)

        if ca := as_file(None, cluster.certificate_auth) or as_file(cluster.certificate_auth_data):
            context = ssl.create_default_context(cafile=ca)
        else:
            context = httpx2.create_ssl_context(verify=not cluster.insecure)
        if user and (certificate := as_file(user.client_cert_data, user.client_cert)):
            context.load_cert_chain(certificate, as_file(user.client_key_data, user.client_key))
    return context


async def _authorization(config: SingleConfig) -> str | None:
    """The Authorization header. Each call reads the token file, or runs the plugin, again."""
    if (user := config.user) is None:
        return None
    if user.token_file is not None:
        if not (file := Path(user.token_file)).exists():
            raise ConfigError(f"Token file {user.token_file} not found")
        return f"Bearer {file.read_text().strip()}"
    if user.token is not None:
        return f"Bearer {user.token}"
    if plugin := user.exec:
        if plugin.apiVersion not in _EXEC_VERSIONS:
            raise ConfigError(f"auth exec api version {plugin.apiVersion} not implemented")
        env = os.environ | {variable.name: variable.value for variable in plugin.env or []}
        return f"Bearer {await _run_plugin(plugin.command, plugin.args or [], env)}"
    if user.username and user.password:
        return "Basic " + b64encode(f"{user.username}:{user.password}".encode()).decode()
    return None


async def _run_plugin(command: str, args: list[str], env: Mapping[str, str]) -> str:
    process = await create_subprocess_exec(command, *args, env=env, stdout=PIPE, stderr=PIPE)
    output, errors = await process.communicate()
    if process.returncode:
        raise ConfigError(f"Exec {command} returned {process.returncode}: {errors.decode()}")
    try:
        return str(json.loads(output)["status"]["token"])
    except (ValueError, LookupError, TypeError):
        raise ConfigError(f"Exec {command} printed no token") from None
