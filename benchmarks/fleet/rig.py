"""A sandbox with the controller beside it, and the records of what that controller did."""

import asyncio
import json
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.fleet.controller import Controller
from benchmarks.fleet.method import Method
from benchmarks.fleet.writes import Writes
from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json
from capz_bastion.errors import BastionError
from capz_bastion.install import manifests
from capz_bastion.reasons import Reason
from capz_bastion.sandbox.azure.server import FakeAzure
from capz_bastion.sandbox.azure.wire import Call
from capz_bastion.sandbox.examples import CLIENT_ID
from capz_bastion.sandbox.harness import Sandbox
from capz_bastion.sandbox.standin.cache import Cache, Key
from capz_bastion.sandbox.standin.kinds import Kind

BASTION = Kind(marks.API_VERSION, "Bastion")
_DONE = ("Ready", "UpToDate", "PublicSSHClosed")


class Rig:
    def __init__(
        self, method: Method, sandbox: Sandbox, http: aiohttp.ClientSession, controller: Controller
    ) -> None:
        self.method, self.sandbox, self.controller = method, sandbox, controller
        self.kube, self._http = sandbox.kube, http
        # When each Bastion was first seen ready, and those that are ready now.
        self.ready_at: dict[str, float] = {}
        self.ready: set[str] = set()
        self.last_change = time.time()
        self.bastions = Cache(self.kube, BASTION, self._note)
        self._calls_read = self._audit_read = 0
        self.writes = Writes()
        sandbox.azure.observers.append(self._note_call)

    async def azure(self, method: str, path: str, body: Json | None = None) -> Any:
        """Call the fake as CAPZ's stand-in, which no rate limit counts."""
        async with self._http.request(method, path, json=body) as response:
            if not response.ok:
                raise BastionError(
                    Reason.SANDBOX_FAILED, f"{method} {path}: {await response.text()}"
                )
            return await response.json(content_type=None)

    async def slow_down(self) -> None:
        """Give the fake the method's times and limits."""
        method = self.method
        settings = {
            "latency": method.request_latency_seconds,
            "operationSeconds": {kind: method.operation(kind) for kind in method.operation_seconds},
            "rateLimits": {"timeScale": method.time_scale},
        }
        await self.azure("PATCH", "/_fake/settings", settings)

    async def begin(self) -> None:
        """Slow the fake down, empty its log, and start the controller."""
        await self.slow_down()
        await self.azure("DELETE", "/_fake/requests")
        await self.controller.start()

        async def has_settled() -> bool:
            before = self.controller.cpu_seconds
            await asyncio.sleep(1)
            idle = self.controller.cpu_seconds - before < 0.05
            return idle and bool((await self.controller.metrics())["leader"])

        await self.until("the controller to start", has_settled, 120)

    async def new_calls(self) -> list[Json]:
        """The controller's calls to Azure since this was last asked. Writes get `changes`."""
        query = f"caller={CLIENT_ID}&since={self._calls_read}"
        calls: list[Json] = await self.azure("GET", f"/_fake/requests?{query}")
        self._calls_read = calls[-1]["index"] + 1 if calls else self._calls_read
        for write in writes_in(calls):
            write["changes"] = self.writes.changed_by(write)
        return calls

    def new_kubernetes_writes(self) -> list[Json]:
        """What the controller has written to since this was last asked, besides its Lease."""
        with (self.sandbox.directory / "audit.log").open("rb") as log:
            log.seek(self._audit_read)
            lines = [line for line in log if line.endswith(b"\n")]
        self._audit_read += sum(map(len, lines))
        targets = (json.loads(line)["objectRef"] for line in lines)
        return [target for target in targets if target["resource"] != "leases"]

    async def until(
        self, what: str, holds: Callable[[], Awaitable[bool]], seconds: float, every: float = 0.2
    ) -> None:
        deadline = time.monotonic() + seconds
        while not await holds():
            self.controller.check()
            if time.monotonic() > deadline:
                raise BastionError(Reason.TIMED_OUT, f"waited {seconds:.0f} s for {what}")
            await asyncio.sleep(every)

    def _note_call(self, call: Call) -> None:
        if call.caller == CLIENT_ID and call.method != "GET":
            self.writes.received(call.path, call.body)

    def _note(self, key: Key, _: object) -> None:
        bastion, self.last_change = self.bastions.get(key), time.time()
        if bastion and all(map(KubeObject(bastion).is_true, _DONE)):
            self.ready_at.setdefault(KubeObject(bastion).name, time.time())
            self.ready.add(key.name)
        else:
            self.ready.discard(key.name)


def writes_in(calls: list[Json]) -> list[Json]:
    return [call for call in calls if call["method"] != "GET"]


@asynccontextmanager
async def rig_in(directory: Path, method: Method) -> AsyncIterator[Rig]:
    async with AsyncExitStack() as stack:
        audit_log = directory / "audit.log"
        audit_log.unlink(missing_ok=True)
        (directory / "azure").mkdir(parents=True, exist_ok=True)
        azure = FakeAzure(directory / "azure", page_size=method.page_size)
        await azure.start()
        stack.push_async_callback(azure.stop)
        sandbox = Sandbox(
            directory, controller=False, azure=azure, resync=24 * 3600, audit_log=audit_log
        )
        await stack.enter_async_context(sandbox)
        install = manifests.Install()
        for manifest in (*manifests.namespace(install), *manifests.permissions(install)):
            await sandbox.kube.create(manifest)
        kubeconfig = await sandbox.kubeconfig_for(manifests.NAMESPACE, manifests.NAME)
        env = sandbox.env | {"KUBECONFIG": str(kubeconfig)}
        controller = Controller(method, env, directory / "controller.log")
        stack.push_async_callback(controller.stop)
        await controller.precompile()

        trust = ssl.create_default_context(cafile=sandbox.azure.ca_file)
        http = aiohttp.ClientSession(
            sandbox.azure.endpoint,
            headers={"Authorization": f"Bearer {sandbox.azure.stand_in_token}"},
            connector=aiohttp.TCPConnector(ssl=trust),
        )
        rig = Rig(method, sandbox, await stack.enter_async_context(http), controller)
        await rig.bastions.fill()
        stack.callback(asyncio.create_task(rig.bastions.follow()).cancel)
        yield rig
