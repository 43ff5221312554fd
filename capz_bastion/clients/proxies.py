"""The proxy that the environment names for a URL, and sending requests through it."""

import os
from base64 import b64encode
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def proxy_for(url: str) -> str | None:
    """Like kubectl, never use a proxy for a loopback address. Nor for a Pod's own API server:
    NO_PROXY usually covers that by a range of addresses, which Python doesn't understand."""
    address = urlsplit(url)
    if address.hostname in (*_LOOPBACK, os.environ.get("KUBERNETES_SERVICE_HOST")):
        return None
    return None if proxy_bypass(address.netloc) else getproxies().get(address.scheme)


class ProxyRouter:
    """A middleware for aiohttp, whose `trust_env` reads the environment in a thread each time."""

    def __init__(self) -> None:
        self._proxies: dict[URL, str | None] = {}

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if (origin := request.url.origin()) not in self._proxies:
            self._proxies[origin] = proxy_for(str(origin))
        if proxy := self._proxies[origin]:
            address, headers = _split(proxy)
            request.update_proxy(address, None, headers)
        return await send(request)


def _split(proxy: str) -> tuple[URL, dict[str, str]]:
    """aiohttp's errors quote the proxy's URL and end up in a status, so its login is a header."""
    # At the last @, because people leave a / or # in a password unescaped.
    start, _, place = proxy.rpartition("@")
    scheme, has_scheme, login = start.partition("://")
    if not has_scheme:
        scheme, login = "http", start
    try:
        address = URL(place if "://" in place else f"{scheme}://{place}").origin()
    except ValueError:
        address = URL()
    if address.scheme not in ("http", "https"):
        raise aiohttp.ClientConnectionError("HTTPS_PROXY is not a URL such as http://proxy:3128")
    user, _, password = login.partition(":")
    token = b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()
    return address, {"Proxy-Authorization": f"Basic {token}"} if login else {}
