"""Shares connections, tokens, budgets and the catalogue of VM sizes among all clusters."""

import asyncio
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import aiohttp
from azure.core.pipeline.transport import AioHttpTransport

from capz_bastion.api.raw import Json
from capz_bastion.clients.azure.budget import Allowance, Budget
from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.azure.credentials import credential_for
from capz_bastion.clients.azure.polling import PollTimer
from capz_bastion.clients.azure.principal import Principal
from capz_bastion.clients.proxies import ProxyRouter

_SIZES_SECONDS = 3600
_SIZE_FIELDS = ("name", "restrictions", "locationInfo")
_CAPABILITIES = ("vCPUs", "MemoryGB", "CpuArchitectureType", "HyperVGenerations")


@dataclass(frozen=True)
class _Catalogue:
    sizes: dict[str, Json]
    expires: float


class ArmPool:
    def __init__(
        self,
        endpoints: CloudUrls,
        allowance: Allowance | None = None,
        count: Callable[[str, int, bool], None] = lambda method, status, throttled: None,
    ) -> None:
        self.endpoints, self.count, self.poll_timer = endpoints, count, PollTimer()
        self.fence: Callable[[], None] = lambda: None
        self._allowance = allowance or Allowance()
        self._budgets: dict[tuple[str, str], Budget] = {}
        self._clients: dict[tuple[str, str], tuple[Principal, Arm]] = {}
        self._catalogues: dict[tuple[str, str], _Catalogue] = {}
        self._fetching: dict[tuple[str, str], asyncio.Lock] = {}

    async def __aenter__(self) -> Self:
        trust = ssl.create_default_context(cafile=self.endpoints.ca_file)
        self._session = aiohttp.ClientSession(
            # No shared limit: a subscription that hangs would use up the others' connections.
            connector=aiohttp.TCPConnector(ssl=trust, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            middlewares=[ProxyRouter()],
        )
        self.transport = AioHttpTransport(
            session=self._session, session_owner=False, connection_timeout=10, read_timeout=30
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        for _principal, arm in self._clients.values():
            await arm.credential.close()
        await self._session.close()

    def budget(self, subscription: str, client_id: str, *, hourly: bool = False) -> Budget:
        if (key := (subscription, client_id.lower())) not in self._budgets:
            self._budgets[key] = Budget(self._allowance, hourly=hourly)
        return self._budgets[key]

    def client(self, principal: Principal, environment: str) -> Arm:
        """One client for each identity and cloud. A rotated secret replaces it."""
        key = principal.origin, environment
        if key not in self._clients or self._clients[key][0] != principal:
            cloud = self.endpoints.cloud(environment)
            credential = credential_for(principal, cloud, self.transport)
            arm = Arm(credential, cloud, self, principal.origin, principal.client_id)
            self._clients[key] = principal, arm
        return self._clients[key][1]

    async def sizes(self, arm: Arm, subscription: str, location: str) -> dict[str, Json]:
        key = subscription.lower(), location.lower()
        async with self._fetching.setdefault(key, asyncio.Lock()):
            if key not in self._catalogues or self._catalogues[key].expires < time.monotonic():
                found = await arm.sizes(subscription, location)
                kept = {name: _essentials(sku) for name, sku in found.items()}
                self._catalogues[key] = _Catalogue(kept, time.monotonic() + _SIZES_SECONDS)
        return self._catalogues[key].sizes


def _essentials(sku: Json) -> Json:
    """Keep only the fields that the planner reads: a region's full catalogue takes megabytes."""
    wanted = [entry for entry in sku.get("capabilities") or [] if entry["name"] in _CAPABILITIES]
    return {field: sku.get(field) for field in _SIZE_FIELDS} | {"capabilities": wanted}
