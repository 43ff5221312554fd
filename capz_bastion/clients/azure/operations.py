"""Turns a resource ID or a collection's path into a call to one of the SDK's operation groups.

Other paths are sent raw: the two SDKs have no group for resource groups or permissions, and a
user's resource may link to any type. VM sizes are also listed raw, because a pager always builds
models, and 1,000 of them would block the event loop for 0.5 s (benchmarks/azure_sdk.py).
"""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple
from urllib.parse import quote

from azure.core.credentials_async import AsyncTokenCredential
from azure.core.exceptions import AzureError, IncompleteReadError, ServiceResponseError
from azure.core.pipeline import AsyncPipeline, PipelineResponse, policies
from azure.core.rest import AsyncHttpResponse, HttpRequest
from azure.mgmt.compute.aio import ComputeManagementClient as Compute
from azure.mgmt.core.policies import AsyncARMChallengeAuthenticationPolicy
from azure.mgmt.network import __version__ as sdk_version
from azure.mgmt.network.aio import NetworkManagementClient as Network

from capz_bastion.api.raw import Json
from capz_bastion.clients.azure.clouds import Cloud
from capz_bastion.clients.azure.errors import json_body

_Call = Callable[..., Any]
_PATH = re.compile(
    r"/subscriptions/(?P<subscription>[^/]+)(?:/resourceGroups/(?P<group>[^/]+))?"
    r"/providers/Microsoft\.(?P<provider>\w+)/(?P<rest>[^/]+(?:/[^/]+)*)",
    re.IGNORECASE,
)
# The operation group for each resource type. Types are in lower case, without "microsoft.".
_GROUPS = {
    "network/bastionhosts": "bastion_hosts",
    "network/loadbalancers": "load_balancers",
    "network/networkinterfaces": "network_interfaces",
    "network/networksecuritygroups": "network_security_groups",
    "network/networksecuritygroups/securityrules": "security_rules",
    "network/publicipaddresses": "public_ip_addresses",
    "network/routetables": "route_tables",
    "network/virtualnetworks": "virtual_networks",
    "network/virtualnetworks/subnets": "subnets",
    "compute/virtualmachines": "virtual_machines",
    "compute/virtualmachinescalesets/virtualmachines": "virtual_machine_scale_set_vms",
}
# Operations that don't have the usual name, by resource type and usual name.
_IRREGULAR = {
    ("network/bastionhosts", "list"): "bastion_hosts.list_by_resource_group",
    ("network/bastionhosts", "list_all"): "bastion_hosts.list",
    ("compute/virtualmachinescalesets/networkinterfaces", "list"): (
        "network_interfaces.list_virtual_machine_scale_set_network_interfaces"
    ),
}


class SdkRequest(NamedTuple):
    """An SDK call that makes one HTTP request. `call` takes the pipeline's options."""

    method: str
    url: str
    call: _Call
    # Whether `send` parses the body, and so raises for broken JSON.
    parse: bool = True

    async def send(self) -> AsyncHttpResponse:
        """The raw response, whatever its status. The SDK's own result is not used."""
        seen: list[PipelineResponse[HttpRequest, AsyncHttpResponse]] = []
        try:
            return await self._send(seen)
        finally:
            # The response refers to this list through its hook. That cycle would keep each body
            # in memory until the garbage collector finds it.
            seen.clear()

    async def _send(
        self, seen: list[PipelineResponse[HttpRequest, AsyncHttpResponse]]
    ) -> AsyncHttpResponse:
        try:
            await self.call(raw_response_hook=seen.append)
        except (IncompleteReadError, ServiceResponseError):
            raise
        except (AzureError, ValueError) as error:
            # The caller translates error statuses. The SDK also rejects some successful writes:
            # a PUT that gets 202, or a Retry-After that is not an integer.
            if not seen or (self.method == "GET" and seen[0].http_response.status_code < 400):
                raise
            error.__traceback__ = None  # Another cycle: the frame that raised it refers to it.
        response, decoder = seen[0].http_response, policies.ContentDecodePolicy
        if not response.is_closed:
            await response.read()
        if not self.parse:
            return response
        # The pipeline doesn't decode a stream. A response keeps its JSON, so it is parsed once.
        if decoder.CONTEXT_NAME not in seen[0].context and not json_body(response, lenient=True):
            decoder.deserialize_from_http_generics(response)  # Raises for broken JSON.
        return response


class Operations:
    def __init__(self, credential: AsyncTokenCredential, cloud: Cloud, transport: Any) -> None:
        # Not the default pipeline, whose retries and provider registration would bypass the budget.
        chain: list[Any] = [
            policies.CustomHookPolicy(),
            policies.RequestIdPolicy(),
            policies.UserAgentPolicy(sdk_moniker=f"mgmt-network/{sdk_version}"),
            policies.ContentDecodePolicy(),
            policies.AsyncRedirectPolicy(),
            AsyncARMChallengeAuthenticationPolicy(credential, cloud.scope),
            policies.SensitiveHeaderCleanupPolicy(),
        ]
        self._cloud, self._pipeline = cloud, AsyncPipeline[Any, Any](transport, chain)
        # An SDK client serves one subscription and takes 59 KiB. All share the pipeline's token.
        shared = {"base_url": cloud.endpoint, "pipeline": self._pipeline, "policies": []}
        self._client = lru_cache(maxsize=64)(lambda sdk, sub: sdk(credential, sub, **shared))

    def get(self, resource_id: str, query: str) -> SdkRequest:
        # Streaming skips the model: an NSG takes 1.1 ms of CPU, not 2.5 (benchmarks/azure_sdk.py).
        call = self._find(resource_id, "get", query, stream=True)
        return self.request("GET", self._url(resource_id, query), call)

    def put(self, resource_id: str, body: Json, headers: dict[str, str]) -> SdkRequest:
        call = self._find(resource_id, "begin_create_or_update", headers=headers, polling=False)
        url = self._url(resource_id)
        return self.request("PUT", url, call and partial(call, body), json=body, headers=headers)

    def delete(self, resource_id: str) -> SdkRequest:
        call = self._find(resource_id, "begin_delete", polling=False)
        return self.request("DELETE", self._url(resource_id), call)

    def run_command(self, vm_id: str, body: Json) -> SdkRequest:
        call = self._find(vm_id, "begin_run_command", polling=False)
        url = self._url(f"{vm_id}/runCommand")
        return self.request("POST", url, call and partial(call, body), json=body)

    def boot_diagnostics(self, vm_id: str, minutes: int) -> SdkRequest:
        """Asks for signed links to a VM's boot diagnostics, which work for so many minutes."""
        verb, query = "retrieve_boot_diagnostics_data", f"&sasUriExpirationTimeInMinutes={minutes}"
        call = self._find(vm_id, verb, sas_uri_expiration_time_in_minutes=minutes)
        return self.request("POST", self._url(f"{vm_id}/retrieveBootDiagnosticsData", query), call)

    async def pages(self, path: str, query: str, send: _Call) -> AsyncIterator[Json]:
        """Each page as JSON. `send` may retry a page, so every attempt gets a new pager."""
        call, url, link = self._find(path, "list", query), self._url(path, query), None

        async def read_page(listing: _Call, **options: Any) -> None:
            with suppress(TypeError):  # The SDK can't iterate over `"value": null`.
                await anext(listing(**options).by_page(link))

        while url:
            request = self.request("GET", url, call and partial(read_page, call))
            yield (page := json_body(await send(request)))
            url = link = page.get("nextLink", "")

    def raw_page(self, path: str, query: str, link: str = "") -> SdkRequest:
        """The first page of a listing, or the one at `link`. The caller parses the body."""
        url = link or self._url(path, query)

        def stream(**options: Any) -> Awaitable[object]:
            return self._pipeline.run(HttpRequest("GET", url), stream=True, **options)

        return SdkRequest("GET", url, stream, parse=False)

    def request(
        self, method: str, url: str, call: _Call | None = None, **content: Any
    ) -> SdkRequest:
        """Without an operation group's `call`, a raw request with this `content`."""

        def raw(**options: Any) -> Awaitable[object]:
            return self._pipeline.run(HttpRequest(method, url, **content), stream=False, **options)

        return SdkRequest(method, url, call or raw)

    def _find(self, path: str, verb: str, query: str = "", **options: Any) -> _Call | None:
        """The operation group's method for the path, with its arguments filled in."""
        if not (match := _PATH.fullmatch(path)):
            return None
        segments = match["rest"].split("/")
        resource_type = "/".join([match["provider"], *segments[::2]]).lower()
        names = [match["group"], *segments[1::2]] if match["group"] else []
        is_collection = len(segments) % 2 == 1
        if is_collection != (verb == "list") or (not names and len(segments) > 1):
            return None
        verb, group = verb if names else "list_all", _GROUPS.get(resource_type)
        if not (name := _IRREGULAR.get((resource_type, verb), group and f"{group}.{verb}")):
            return None
        sdk = Compute if name.startswith("virtual_machine") else Network
        method = attrgetter(name)(self._client(sdk, match["subscription"]))
        params = dict(pair.partition("=")[::2] for pair in query.split("&") if pair)
        return partial(method, *names, api_version=self._version(path), params=params, **options)

    def _url(self, path: str, query: str = "") -> str:
        return f"{self._cloud.endpoint}{quote(path)}?api-version={self._version(path)}{query}"

    def _version(self, path: str) -> str:
        if "/providers/microsoft.network/" in (path := path.lower()):
            return self._cloud.network_api
        if "/virtualmachinescalesets/" in path and "/networkinterfaces" in path:
            return "2018-10-01"  # Microsoft.Network serves these, at this one version.
        if "/providers/microsoft.compute/" in path:
            # Pinned: the SDK's default for VMs is 2026-04-01, and regions and clouds can lag.
            return "2021-07-01" if path.endswith("/skus") else "2024-07-01"
        return "2022-04-01" if "/microsoft.authorization/" in path else "2021-04-01"
