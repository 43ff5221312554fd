"""Finding the API server and logging in to it.

lightkube reads the kubeconfig and knows every way to log in. Requests go through aiohttp, which
takes a fifth of the CPU of lightkube's own transport.
"""

import os
import ssl
from collections.abc import Mapping
from contextlib import aclosing, suppress
from pathlib import Path

import aiohttp
import httpx2
import yaml
from lightkube import ConfigError, KubeConfig
from lightkube.config import client_adapter
from lightkube.config.kubeconfig import SingleConfig
from yarl import URL

from capz_bastion.clients.proxies import proxy_for
from capz_bastion.errors import BastionError, Transient
from capz_bastion.reasons import Reason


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
    if (plugin := config.user.exec) and plugin.apiVersion.endswith("/v1"):
        # lightkube refuses v1, although a plugin's answer is the same in both.
        plugin.apiVersion += "beta1"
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
        self.server = config.cluster.server.rstrip("/")
        try:
            options = client_adapter.ConnectionParams().httpx_params(config)
        except (ConfigError, OSError, ValueError) as error:
            raise _no_config(f"the kubeconfig's credentials can't be used: {error}") from None
        self.trust: ssl.SSLContext | bool = options["verify"]
        self.login: dict[str, str] | None = None
        self._auth: httpx2.Auth | None = options["auth"]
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
        """`target` is an encoded path and query. An expired token is renewed once."""
        url = URL(self.server + target, encoded=True)
        try:
            for renew in (False, True):
                if self.login is None or renew:
                    self.login = await self._log_in(renew)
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

    async def _log_in(self, renew: bool) -> dict[str, str]:
        if self._auth is None:
            return {}
        async with aclosing(self._auth.async_auth_flow(httpx2.Request("GET", self.server))) as flow:
            request = await anext(flow)
            if renew:
                # A refusal is what makes lightkube read the token file or run the plugin again.
                with suppress(StopAsyncIteration):
                    request = await flow.asend(httpx2.Response(401))
        token = request.headers.get("Authorization")
        return {"Authorization": token} if token else {}
