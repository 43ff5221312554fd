"""Azure Resource Manager over plain HTTP: each write returns when its operation has ended."""

import asyncio
import json
import ssl
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from weakref import WeakValueDictionary

import aiohttp

from capz_bastion.sandbox.standin.objects import Json, dig

_FIRST_PAUSE, _LONGEST_PAUSE = 0.03, 1.0
_BUSY_ATTEMPTS = 8


class ArmError(Exception):
    def __init__(self, status: int, body: Json) -> None:
        self.status = status
        self.code = dig(body, "error", "code") or str(status)
        super().__init__(f"{self.code}: {dig(body, 'error', 'message')}")

    @property
    def busy(self) -> bool:
        return self.code in ("AnotherOperationInProgress", "RetryableError")


class Arm:
    def __init__(self, endpoint: str, ca_file: Path, token: str) -> None:
        self._endpoint = endpoint.rstrip("/")
        self._http = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"},
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=ca_file)),
        )
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def close(self) -> None:
        await self._http.close()

    def lock(self, resource_id: str) -> asyncio.Lock:
        """A lock for passes that read and then write the same resource."""
        return self._locks.setdefault(resource_id.lower(), asyncio.Lock())

    async def get(self, resource_id: str) -> Json | None:
        try:
            return (await self._send("GET", self._url(resource_id)))[0]
        except ArmError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    async def items(self, collection: str, odata_filter: str = "") -> list[Json]:
        found: list[Json] = []
        url: str | None = self._url(collection) + (odata_filter and f"&$filter={odata_filter}")
        while url:
            page, _ = await self._send("GET", url)
            found += page["value"]
            url = page.get("nextLink")
        return found

    async def put(self, resource_id: str, body: Json, etag: str | None = None) -> Json:
        """A stale `etag` raises, and the pass that is retried reads again."""
        await self._write("PUT", resource_id, body, {"If-Match": etag} if etag else {})
        return (await self._send("GET", self._url(resource_id)))[0]

    async def ensure(self, resource_id: str, body: Json) -> Json:
        """Create what is missing, rewrite what has failed, and leave the rest as it is."""
        live = await self.get(resource_id)
        if live is None or dig(live, "properties", "provisioningState") == "Failed":
            return await self.put(resource_id, body)
        return live

    async def delete(self, resource_id: str) -> None:
        if await self.get(resource_id):
            await self._write("DELETE", resource_id, None, {})

    async def _write(
        self, method: str, resource_id: str, body: Json | None, headers: Mapping[str, str]
    ) -> None:
        for attempt in range(_BUSY_ATTEMPTS):
            try:
                _, response = await self._send(method, self._url(resource_id), body, headers)
                return await self._finish(response)
            except ArmError as error:
                if not error.busy or attempt == _BUSY_ATTEMPTS - 1:
                    raise
                await asyncio.sleep(min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE))
        return None

    async def _finish(self, accepted: aiohttp.ClientResponse) -> None:
        operation = accepted.headers.get("Azure-AsyncOperation")
        url = operation or accepted.headers.get("Location")
        pause = _FIRST_PAUSE
        while url:
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, _LONGEST_PAUSE)
            body, response = await self._send("GET", url)
            if not operation:
                if response.status != HTTPStatus.ACCEPTED:
                    return
            elif body["status"] == "Succeeded":
                return
            elif body["status"] in ("Failed", "Canceled"):
                raise ArmError(response.status, body)

    async def _send(
        self,
        method: str,
        url: str,
        body: Json | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> tuple[Json, aiohttp.ClientResponse]:
        async with self._http.request(method, url, json=body, headers=headers) as response:
            text = await response.text()
        answer = json.loads(text) if text and response.content_type == "application/json" else {}
        if not response.ok:
            raise ArmError(response.status, answer)
        return answer, response

    def _url(self, path: str) -> str:
        if "/Microsoft.Network/" in path:
            version = "2023-09-01"
        elif "/virtualMachines/" in path:
            version = "2024-03-01"
        else:
            version = "2021-07-01" if path.endswith("/skus") else "2021-04-01"
        return f"{self._endpoint}{path}?api-version={version}"
