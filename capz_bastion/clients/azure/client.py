"""Reads and writes Azure resources by ID, as plain JSON, so that an update keeps every field."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from copy import copy
from functools import partial
from json import JSONDecodeError
from typing import Protocol, Self, TypeVar
from urllib.parse import quote

from azure.core.credentials_async import AsyncTokenCredential
from azure.core.exceptions import AzureError, ClientAuthenticationError
from azure.core.pipeline.transport import AioHttpTransport
from azure.core.rest import AsyncHttpResponse
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_exponential_jitter

from capz_bastion.api.raw import Json
from capz_bastion.clients.azure import errors
from capz_bastion.clients.azure.budget import LONGEST_PAUSE, Budget
from capz_bastion.clients.azure.clouds import Cloud
from capz_bastion.clients.azure.operations import Operations, SdkRequest
from capz_bastion.clients.azure.polling import PollTimer, requested_wait, wait_for_operation
from capz_bastion.errors import BastionError, Transient
from capz_bastion.model import ids
from capz_bastion.reasons import Reason

log = logging.getLogger(__name__)

T = TypeVar("T")

_NEW_HOST = "201", "bastionhosts"
_backoff = wait_exponential_jitter(multiplier=0.2, max=LONGEST_PAUSE, jitter=0.1)


class Shared(Protocol):
    """What the clients of all principals have in common."""

    transport: AioHttpTransport
    poll_timer: PollTimer
    # Called before every write. It raises once this process is no longer the leader.
    fence: Callable[[], None]
    # Called with each request's method and status, and whether it was throttled.
    count: Callable[[str, int, bool], None]

    def budget(self, subscription: str, client_id: str, *, hourly: bool = False) -> Budget: ...


class Arm:
    """Azure Resource Manager in one cloud, as one principal, in any subscription."""

    def __init__(
        self,
        credential: AsyncTokenCredential,
        cloud: Cloud,
        shared: Shared,
        who: str,
        client_id: str = "",
    ) -> None:
        self.credential, self._cloud, self._shared = credential, cloud, shared
        self._who, self._client_id, self._urgent = who, client_id, False
        self._closing = False
        self._operations = Operations(credential, cloud, shared.transport)

    def with_priority(self, *, urgent: bool, closing: bool = False) -> Self:
        """The same client. Urgent requests, for grants and removals, may overdraw the budget.

        Closing requests, which end access, are urgent too and have connections of their own.
        Their operations are polled without regard to Azure's hints (see polling.py).
        """
        client = copy(self)
        client._urgent, client._closing = urgent or closing, closing
        return client

    async def get(self, resource_id: str) -> Json | None:
        """The resource, or None. A VM comes with its power state."""
        query = "&$expand=instanceView" if ids.type_of(resource_id) == "virtualmachines" else ""
        request = self._operations.get(resource_id, query)
        response = await self._retry(request, f"reading {ids.last(resource_id)}", absent_ok=True)
        return None if response.status_code == 404 else errors.json_body(response)

    async def scan(self, path: str, query: str = "") -> AsyncIterator[list[Json]]:
        """A listing, page by page. It builds no SDK models, so it suits a whole subscription."""

        async def read(request: SdkRequest) -> Json:
            response = await self._send(request, f"listing {ids.last(path)}")
            return await errors.large_json_body(response)

        link = ""
        while True:
            request = self._operations.raw_page(path, query, link)
            page = await _with_retries(request, read)
            yield page.get("value") or []
            if not (link := page.get("nextLink") or ""):
                return

    async def list(self, path: str, query: str = "") -> list[Json]:
        send = partial(self._retry, about=f"listing {ids.last(path)}")
        pages = self._operations.pages(path, query, send)
        return [item async for page in pages for item in page.get("value") or []]

    async def sizes(self, subscription: str, location: str) -> dict[str, Json]:
        path = f"/subscriptions/{subscription}/providers/Microsoft.Compute/skus"
        skus = await self.list(path, "&$filter=" + quote(f"location eq '{location}'"))
        return {s["name"].lower(): s for s in skus if s.get("resourceType") == "virtualMachines"}

    async def put(self, resource_id: str, body: Json, headers: dict[str, str]) -> None:
        """Returns when Azure's operation has succeeded."""
        about = f"writing {ids.last(resource_id)}"
        response = await self._retry(self._operations.put(resource_id, body, headers), about)
        # The status tells a create from an update, which take different times.
        await self._wait(response, str(response.status_code), resource_id, about)

    async def delete(self, resource_id: str) -> None:
        about = f"deleting {ids.last(resource_id)}"
        response = await self._retry(self._operations.delete(resource_id), about, absent_ok=True)
        await self._wait(response, "delete", resource_id, about)

    async def run_command(self, vm_id: str, script: str) -> str:
        """Run a shell script as root, and return the end of its output, even if it failed."""
        about = f"running a command on {ids.last(vm_id)}"
        body = {"commandId": "RunShellScript", "script": script.split("\n")}
        response = await self._retry(self._operations.run_command(vm_id, body), about)
        await self._wait(response, "run", vm_id, about)
        if result := response.headers.get("Location"):
            response = await self._retry(self._operations.request("GET", result), about)
        statuses = errors.json_body(response, lenient=True).get("value") or []
        return "\n".join(status.get("message") or "" for status in statuses)

    async def _wait(
        self, accepted: AsyncHttpResponse, verb: str, resource_id: str, about: str
    ) -> None:
        what = ids.type_of(resource_id)
        # An NSG takes one write at a time, and the next may be one that ends access.
        prompt = self._closing or what.startswith("networksecuritygroups")
        client = self.with_priority(urgent=self._urgent or prompt, closing=self._closing)

        async def poll(url: str) -> AsyncHttpResponse:
            return await client._send(self._operations.request("GET", url), about)

        kind, lengthy = f"{_subscription(resource_id)} {verb} {what}", (verb, what) == _NEW_HOST
        timer = self._shared.poll_timer
        await wait_for_operation(accepted, poll, timer, kind, about, prompt=prompt, lengthy=lengthy)

    async def _retry(
        self, request: SdkRequest, about: str, *, absent_ok: bool = False
    ) -> AsyncHttpResponse:
        return await _with_retries(request, partial(self._send, about=about, absent_ok=absent_ok))

    async def _send(
        self, request: SdkRequest, about: str, *, absent_ok: bool = False
    ) -> AsyncHttpResponse:
        """One attempt, within the budget and behind the write fence. Raises on an error status."""
        self._check_host(request.url, about)
        budget, method = self._budget(_subscription(request.url)), request.method
        charged = "PUT" if method == "POST" else method  # Azure counts both as writes.
        await budget.spend(charged, urgent=self._urgent, closing=self._closing)
        async with budget.connection(urgent=self._urgent, closing=self._closing):
            # A 429 may have come while this request waited for a connection.
            await budget.wait_out_hold(charged)
            status, throttled = 0, False
            try:
                if method != "GET":
                    self._shared.fence()
                response = await self._exchange(request, about)
                status = response.status_code
                if error := errors.error_in(response, method, about, absent_ok):
                    if throttled := error.reason == Reason.AZURE_THROTTLED:
                        budget.hold(charged, errors.retry_after_of(response))
                    raise error
                return response
            finally:
                self._shared.count(method, status, throttled)

    def _budget(self, subscription: str) -> Budget:
        if self._cloud.hourly_limits:
            return self._shared.budget(subscription, self._client_id, hourly=True)
        return self._shared.budget(subscription, self._client_id)

    async def _exchange(self, request: SdkRequest, about: str) -> AsyncHttpResponse:
        try:
            response = await request.send()
        except ClientAuthenticationError as error:
            raise errors.translate_login_error(str(error.message), self._who) from None
        except FileNotFoundError as error:
            cause = f"{self._who} needs the token file {error.filename}"
            fix = "set up workload identity for the controller"
            raise BastionError(Reason.LOGIN_FAILED, cause, fix) from None
        except (AzureError, OSError, JSONDecodeError) as error:
            cause = f"{about}: {str(error) or 'timed out'}"
            raise Transient(Reason.AZURE_UNAVAILABLE, cause) from None
        method, status = request.method, response.status_code
        level = logging.DEBUG if method == "GET" and status in (200, 202, 404) else logging.INFO
        extra = {"azureRequestID": response.headers.get("x-ms-request-id", "")}
        log.log(level, "%s: %s %s", about, method, status, extra=extra)
        return response

    def _check_host(self, url: str, about: str) -> None:
        """Requests carry our token, so follow a link only to Resource Manager or its subdomains."""
        if not self._cloud.is_home_of(url):
            host = url.partition("//")[2].partition("/")[0].partition("?")[0]
            raise BastionError(Reason.AZURE_REFUSED, f"{about}: Azure pointed us to {host}")


def _subscription(url: str) -> str:
    return url.lower().partition("/subscriptions/")[2].partition("/")[0]


async def _with_retries(request: SdkRequest, send: Callable[[SdkRequest], Awaitable[T]]) -> T:
    def may_resend(error: BaseException) -> bool:
        # After any other error a write may have taken effect, so the next pass reads first.
        resendable = Transient if request.method == "GET" else errors.NotAttempted
        return isinstance(error, resendable) and error.retry_after <= LONGEST_PAUSE

    # Not called with `send`: it would keep the result in a reference cycle.
    async for attempt in AsyncRetrying(
        retry=retry_if_exception(may_resend),
        wait=lambda state: max(_backoff(state), requested_wait(state)),
        stop=stop_after_attempt(4),
        reraise=True,
    ):
        with attempt:
            result = await send(request)
    return result
