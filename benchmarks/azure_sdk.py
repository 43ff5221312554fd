"""What the Azure SDK's operation groups, pagers and poller cost, beside raw requests and our polls.

The comments in capz_bastion/clients/azure quote these figures. The command:
python -m benchmarks.azure_sdk

The fake Azure runs on a thread of its own, so `time.thread_time` counts only the client's CPU.
"""

import asyncio
import ssl
import threading
import time
import tracemalloc
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
from azure.core.exceptions import HttpResponseError
from azure.core.rest import HttpRequest
from azure.mgmt.compute.aio import ComputeManagementClient
from azure.mgmt.compute.models import ResourceSku
from azure.mgmt.network.aio import NetworkManagementClient

from capz_bastion.api.raw import Json
from capz_bastion.clients.azure.budget import Allowance
from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.azure.polling import PollTimer
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.azure.principal import Principal
from capz_bastion.model.capi import PUBLIC_CLOUD
from capz_bastion.sandbox.azure import FakeAzure

_GROUP = "/subscriptions/bench/resourceGroups/bench"
_NSGS = f"{_GROUP}/providers/Microsoft.Network/networkSecurityGroups"
_RULE = {
    "direction": "Inbound",
    "access": "Allow",
    "protocol": "Tcp",
    "sourceAddressPrefix": "203.0.113.0/24",
    "sourcePortRange": "*",
    "destinationAddressPrefix": "*",
    "destinationPortRange": "22",
}
_RULES = [{"name": f"r{n}", "properties": _RULE | {"priority": 100 + n}} for n in range(10)]
_NSG: Any = {"location": "eastus", "properties": {"securityRules": _RULES}}
# The fake's catalogue is small, so the size of a real one is assumed.
_SIZES, _CAPABILITIES = 1000, 25
# As in the fleet benchmark, a fifth of 20 s for a write and of 30 s between the SDK's polls.
_OPERATION_SECONDS, _SDK_POLL_SECONDS = 4, 6


class Bench:
    def __init__(self, fake: FakeAzure, admin: aiohttp.ClientSession, pool: ArmPool) -> None:
        self._fake, self._admin, self._pool = fake, admin, pool
        self._arm = pool.client(Principal("secret", "tenant", "bench", b"any"), PUBLIC_CLOUD)
        self._options: Json = {
            "base_url": fake.endpoint,
            "credential_scopes": [pool.endpoints.cloud(PUBLIC_CLOUD).scope],
            "transport": pool.transport,
            # The SDK's own retries would bypass the budget and the write fence.
            "retry_total": 0,
        }
        self._network = NetworkManagementClient(self._arm.credential, "bench", **self._options)

    async def reads(self) -> None:
        await self._arm.put(_GROUP, {"location": "eastus"}, {})
        for number in range(100):
            await self._arm.put(f"{_NSGS}/n{number}", _NSG, {})
        groups = self._network.network_security_groups

        async def raw(path: str) -> object:
            request = HttpRequest("GET", f"{path}?api-version=2025-05-01")
            return (await self._network.send_request(request)).json()

        await _report_cpu("get an NSG, raw request", 200, lambda: raw(f"{_NSGS}/n0"))
        await _report_cpu("get an NSG, Arm.get", 200, lambda: self._arm.get(f"{_NSGS}/n0"))
        await _report_cpu("get an NSG, as a model", 200, lambda: groups.get("bench", "n0"))
        await _report_cpu("list 100 NSGs, raw request", 3, lambda: raw(_NSGS))
        await _report_cpu("list 100 NSGs, Arm.list", 3, lambda: self._arm.list(_NSGS))

    async def size_models(self) -> None:
        size = {
            "name": "Standard_B2als_v2",
            "resourceType": "virtualMachines",
            "locationInfo": [{"location": "eastus", "zones": ["1", "2", "3"]}],
            "capabilities": [{"name": f"c{n}", "value": "1"} for n in range(_CAPABILITIES)],
        }

        async def build() -> object:
            return [ResourceSku(size) for _ in range(_SIZES)]

        await _report_cpu(f"build the models of {_SIZES} VM sizes, as a pager does", 1, build)

    def clients(self) -> None:
        for sdk in (NetworkManagementClient, ComputeManagementClient):
            tracemalloc.start()
            clients = [sdk(self._arm.credential, str(n), **self._options) for n in range(100)]
            kib = tracemalloc.get_traced_memory()[0] / len(clients) / 1024
            tracemalloc.stop()
            began = time.thread_time()
            clients = [sdk(self._arm.credential, str(n), **self._options) for n in range(100)]
            milliseconds = (time.thread_time() - began) / len(clients) * 1000
            print(f"one {sdk.__name__}: {kib:.0f} KiB, {milliseconds:.2f} ms of CPU")

    async def polling(self) -> None:
        seconds = {"operationSeconds": {"default": _OPERATION_SECONDS}}
        await self._control("PATCH", "settings", seconds)
        self._pool.poll_timer = PollTimer()  # Forget the instant writes that `reads` made.

        async def by_sdk(name: str) -> None:
            poller = await self._network.network_security_groups.begin_create_or_update(
                "bench", name, _NSG, polling_interval=_SDK_POLL_SECONDS
            )
            await poller.result()

        async def by_us(name: str) -> None:
            await self._arm.put(f"{_NSGS}/{name}", _NSG, {})

        for who, create in (("sdk", by_sdk), ("ours", by_us)):
            for turn in ("first", "second", "third"):
                await self._control("DELETE", "requests")
                began = time.monotonic()
                await create(f"{who}-{turn}")
                took = time.monotonic() - began
                reads = len(await self._control("GET", "requests")) - 1
                print(f"{who}, {turn} {_OPERATION_SECONDS} s write: {took:.1f} s, {reads} reads")
            throttle = {"path": "/operations/", "status": 429, "retryAfter": 1}
            await self._control("POST", "faults", throttle)
            try:
                await create(f"{who}-throttled")
                print(f"{who}, one throttled poll: succeeds")
            except HttpResponseError:
                print(f"{who}, one throttled poll: raises")

    async def _control(self, method: str, page: str, body: Json | None = None) -> Any:
        url = f"{self._fake.endpoint}/_fake/{page}"
        async with self._admin.request(method, url, json=body, raise_for_status=True) as response:
            return await response.json()


async def _report_cpu(what: str, times: int, call: Callable[[], Awaitable[object]]) -> None:
    """Print the best of five rounds, which is the least disturbed by other processes."""
    rounds = []
    for _ in range(5):
        began = time.thread_time()
        for _ in range(times):
            await call()
        rounds.append((time.thread_time() - began) / times)
    print(f"{what}: {min(rounds) * 1000:.2f} ms of CPU")


@contextmanager
def _fake_azure() -> Iterator[FakeAzure]:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    with TemporaryDirectory() as directory:
        fake = FakeAzure(Path(directory), operation_seconds=0, page_size=100)
        asyncio.run_coroutine_threadsafe(fake.start(), loop).result()
        try:
            yield fake
        finally:
            asyncio.run_coroutine_threadsafe(fake.stop(), loop).result()


async def _measure(fake: FakeAzure) -> None:
    endpoints = CloudUrls(fake.endpoint, fake.endpoint, fake.ca_file)
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=fake.ca_file))
    async with (
        ArmPool(endpoints, Allowance(share=1, refill=1000)) as pool,
        aiohttp.ClientSession(connector=connector) as admin,
    ):
        bench = Bench(fake, admin, pool)
        await bench.reads()
        await bench.size_models()
        bench.clients()
        await bench.polling()


if __name__ == "__main__":
    with _fake_azure() as running:
        asyncio.run(_measure(running))
