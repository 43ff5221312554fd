"""`--from auto`: asking an outside service which address our requests come from."""

import os
from ipaddress import ip_address
from socket import AF_INET
from urllib.parse import urlsplit

import aiohttp

from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

URL_VARIABLE = "CAPZ_BASTION_ECHO_URL"
DEFAULT_URL = "https://api.ipify.org"


async def resolve_sources(texts: list[str]) -> list[str]:
    """Split at commas, drop `none`, and replace `auto` with our address, which takes a request."""
    sources = [source.strip() for text in texts for source in text.split(",")]
    sources = [source for source in sources if source != "none"]
    if "auto" not in sources:
        return sources
    address = await _own_address(os.environ.get(URL_VARIABLE) or DEFAULT_URL)
    return [address if source == "auto" else source for source in sources]


async def _own_address(url: str) -> str:
    fix = f"give your address in place of auto, or name another service in {URL_VARIABLE}"
    try:
        parts = urlsplit(url)
        # Require TLS: whoever could forge the answer would get the grant for their address.
        if parts.scheme != "https" and parts.hostname not in ("127.0.0.1", "localhost"):
            raise BastionError(Reason.ECHO_FAILED, f"{url} is not an HTTPS URL", fix, URL_VARIABLE)
        # No proxy, and IPv4: we need the address that ssh will come from.
        async with (
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(family=AF_INET)) as session,
            session.get(
                url, timeout=aiohttp.ClientTimeout(total=10), allow_redirects=False
            ) as answer,
        ):
            answer.raise_for_status()
            return str(ip_address((await answer.content.read(64)).decode().strip()))
    except (aiohttp.ClientError, OSError) as error:
        raise BastionError(Reason.ECHO_FAILED, f"{url}: {str(error) or 'timed out'}", fix) from None
    except ValueError:
        cause = f"{url} didn't answer with an address"
        raise BastionError(Reason.ECHO_FAILED, cause, fix) from None
