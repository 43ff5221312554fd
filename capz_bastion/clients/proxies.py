"""The proxy that the environment names for a URL."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(url: str) -> str | None:
    """Like kubectl, never use a proxy for a loopback address."""
    address = urlsplit(url)
    if address.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(address.netloc):
        return None
    return getproxies().get(address.scheme)
