"""Reads the end of a page blob through a signed URL.

The URL is a secret, and the HTTP client's errors quote it, so none of their text is passed on.
The session is our own, so that Resource Manager's token can't reach the storage account.
"""

import asyncio
import re
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

import aiohttp
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from capz_bastion.clients.proxies import ProxyRouter
from capz_bastion.errors import BastionError, Transient
from capz_bastion.reasons import Reason

T = TypeVar("T")

# So many NULs in a row are taken for padding. A serial line produces a few by itself.
_PROBE_BYTES = 64 * 1024
_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=30)
_backoff = wait_exponential(multiplier=0.2)


class Tail(NamedTuple):
    data: bytes
    # How many bytes come before `data`.
    skipped: int


async def read_tail(url: str, most_bytes: int, ca_file: Path | None) -> Tail:
    """The last bytes before the NULs that pad the blob. A missing blob counts as empty."""
    try:
        parts = urlsplit(url)
        host = parts.hostname if parts.scheme == "https" else None
    except ValueError:
        host = None
    if not host:
        cause = "Azure's link to the blob is not an https URL, so we don't follow it"
        raise BastionError(Reason.AZURE_REFUSED, cause, "read the log in the Azure portal")
    trust = ssl.create_default_context()
    if ca_file:
        trust.load_verify_locations(ca_file)
    connector = aiohttp.TCPConnector(ssl=trust)
    async with aiohttp.ClientSession(
        connector=connector, timeout=_TIMEOUT, auto_decompress=False
    ) as session:
        blob = _Blob(session, url, host)
        end = await _end_of_data(blob, await _with_retries(blob.size))
        start = max(0, end - most_bytes)
        return Tail(await blob.read(start, end) if start < end else b"", start)


@dataclass(frozen=True, repr=False)
class _Blob:
    session: aiohttp.ClientSession
    url: str
    host: str

    async def size(self) -> int:
        return (await self._request("HEAD", {}, 0))[0]

    async def read(self, start: int, end: int) -> bytes:
        headers = {"Range": f"bytes={start}-{end - 1}"}
        return (await _with_retries(lambda: self._request("GET", headers, end - start)))[1]

    async def _request(
        self, method: str, headers: dict[str, str], wanted: int
    ) -> tuple[int, bytes]:
        """The answer's length, and so many bytes of its body."""
        try:
            async with self.session.request(
                method,
                self.url,
                headers=headers,
                middlewares=[ProxyRouter()],
                allow_redirects=False,
            ) as response:
                if response.status == 404 and method == "HEAD":
                    return 0, b""
                if response.status != (206 if wanted else 200):
                    raise self._refusal(response)
                body = await response.content.readexactly(wanted) if wanted else b""
                return response.content_length or 0, body
        except aiohttp.ClientSSLError:
            cause = f"the certificate of {self.host} can't be verified"
            fix = "name its CA in --azure-ca-file or SSL_CERT_FILE"
            raise BastionError(Reason.AZURE_UNAVAILABLE, cause, fix) from None
        except (aiohttp.ClientError, OSError, asyncio.IncompleteReadError) as error:
            cause = f"reading from {self.host} failed: {type(error).__name__}"
            fix = "check that your network, or the proxy in HTTPS_PROXY, lets you reach it"
            raise Transient(Reason.AZURE_UNAVAILABLE, cause, fix) from None

    def _refusal(self, response: aiohttp.ClientResponse) -> BastionError:
        code = re.match(r"[A-Za-z]{0,64}", response.headers.get("x-ms-error-code", ""))
        cause = f"{self.host} answered HTTP {response.status} {code[0] if code else ''}".rstrip()
        if response.status >= 500 or response.status in (404, 408, 416, 429):
            return Transient(Reason.AZURE_UNAVAILABLE, cause, "try again")
        fix = "read the log in the Azure portal"
        if response.status == 403:
            fix = "if that storage account is yours, admit your address and allow shared key access"
        return BastionError(Reason.AZURE_REFUSED, cause, fix)


async def _end_of_data(blob: _Blob, size: int) -> int:
    """Where the padding begins. That is usually in the last page, or else found by halving."""
    low, high, start = 0, size, max(0, size - _PROBE_BYTES)
    while low < high:
        end = min(high, start + _PROBE_BYTES)
        if length := len((await blob.read(start, end)).rstrip(b"\0")):
            low = start + length
            high = low if end == high else high
        else:
            high = start
        start = max(low, (low + high - _PROBE_BYTES) // 2)
    return low


async def _with_retries(request: Callable[[], Awaitable[T]]) -> T:
    async for attempt in AsyncRetrying(
        retry=retry_if_exception_type(Transient),
        wait=_backoff,
        stop=stop_after_attempt(3),
        reraise=True,
    ):
        with attempt:
            result = await request()
    return result
