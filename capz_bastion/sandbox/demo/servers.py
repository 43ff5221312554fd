"""Reading Kubernetes and the fake Azure with clients of our own, and waiting for changes."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from typing import Any, Self

import aiohttp

from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason
from capz_bastion.sandbox.harness import Sandbox
from capz_bastion.sandbox.standin.arm import Arm
from capz_bastion.sandbox.standin.kinds import Kind

NAMESPACE = "default"
TIMEOUT_SECONDS = 120.0

# Resources by their IDs in lower case.
Snapshot = dict[str, Json]


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise BastionError(Reason.DEMO_FAILED, otherwise)


class Servers:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.kube = sandbox.kube

    async def __aenter__(self) -> Self:
        azure = self.sandbox.azure
        self.arm = Arm(azure.endpoint, azure.ca_file, azure.token)
        trust = ssl.create_default_context(cafile=azure.ca_file)
        self._fake = aiohttp.ClientSession(
            azure.endpoint, connector=aiohttp.TCPConnector(ssl=trust), raise_for_status=True
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._fake.close()
        await self.arm.close()

    def kind(self, name: str) -> Kind:
        if name.startswith("Bastion"):
            return Kind(marks.API_VERSION, name)
        if name.startswith(("Cluster", "Machine")):
            return Kind(f"{marks.CAPI_GROUP}/{self.sandbox.capi_version}", name)
        return Kind(marks.CAPZ_API_VERSION if name.startswith("Azure") else "v1", name)

    async def objects(self, *kinds: str, having: str = "") -> list[KubeObject]:
        """The objects of these kinds. With `having`, only those that have that label."""
        found = []
        for kind in map(self.kind, kinds):
            page = await self.kube.request("GET", f"{kind.path(NAMESPACE)}?labelSelector={having}")
            found += [KubeObject(kind.manifest({}) | item) for item in page["items"]]
        return found

    async def azure(self) -> Snapshot:
        """Every resource, subnet and rule in Azure, in a form that can be compared."""
        async with self._fake.get("/_fake/resources") as response:
            resources: list[Json] = await response.json()
        nested = [
            {"type": f"{parent['type']}/{collection}"} | item
            for parent in resources
            for collection in ("subnets", "securityRules")
            for item in dig(parent, "properties", collection) or []
            if "name" in item  # An NSG's subnets are only links.
        ]
        return {resource["id"].lower(): _comparable(resource) for resource in (*nested, *resources)}

    async def until(self, goal: str, missing: Callable[[], Awaitable[list[str]]]) -> None:
        """Wait until `missing` returns an empty list. The timeout error quotes its last result."""
        loop, controller = asyncio.get_running_loop(), self.sandbox.controller
        deadline = loop.time() + TIMEOUT_SECONDS
        while left := await missing():
            if controller and controller.process.returncode is not None:
                raise controller.failure()
            require(loop.time() < deadline, f"gave up waiting for {goal}: {'; '.join(left)}")
            await asyncio.sleep(0.25)


def _comparable(value: Any) -> Any:
    """Without etags and empty values, which differ after a change has been undone."""
    if isinstance(value, dict):
        return {k: _comparable(v) for k, v in value.items() if k != "etag" and v not in ({}, [])}
    return [_comparable(item) for item in value] if isinstance(value, list) else value
