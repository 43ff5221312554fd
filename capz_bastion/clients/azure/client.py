"""Reads and writes through the Azure SDK's clients, on plain JSON.

The SDK's models cost twice the CPU, its own retries are off in favour of tenacity's, and its
pollers give up at the first throttled poll. So we send through its pipelines and poll here.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from copy import copy
from typing import Any, Protocol, Self
from urllib.parse import quote, urlsplit

from azure.core.credentials_async import AsyncTokenCredential
from azure.core.exceptions import AzureError, ClientAuthenticationError
from azure.core.pipeline.transport import AioHttpTransport
from azure.core.rest import AsyncHttpResponse, HttpRequest
from azure.mgmt.compute.aio import ComputeManagementClient
from azure.mgmt.network.aio import NetworkManagementClient
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    retry_if_exception_type,
    retry_if_result,
    stop_after_attempt,
    stop_after_delay,
    wait_exponential_jitter,
)

from capz_bastion.api.raw import Json, dig
from capz_bastion.clients.azure.budget import LONGEST_PAUSE, Budget
from capz_bastion.clients.azure.clouds import Cloud
from capz_bastion.clients.azure.errors import Busy, login_refusal, refusal
from capz_bastion.clients.azure.polling import Pace
from capz_bastion.errors import BastionError, Stale, Transient
from capz_bastion.model import ids
from capz_bastion.reasons import Reason

log = logging.getLogger(__name__)

_COMPUTE_API, _SKUS_API, _RESOURCES_API = "2024-07-01", "2021-07-01", "2021-04-01"
_LONGEST_OPERATION = 3600
_ENDS = ("Succeeded", "Failed", "Canceled")
_backoff = wait_exponential_jitter(multiplier=0.2, max=LONGEST_PAUSE, jitter=0.1)


class Shared(Protocol):
    """What the clients of all principals have in common."""

    transport: AioHttpTransport
    pace: Pace
    # Called before every write. It raises when we may no longer write.
    fence: Callable[[], None]
    # Called with each request's method and status, and whether it was throttled.
    count: Callable[[str, int, bool], None]

    def budget(self, subscription: str, client_id: str) -> Budget: ...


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
        self._who, self._client_id = who, client_id
        self._urgent = False
        options: dict[str, Any] = {
            # Each request names its subscription.
            "subscription_id": "",
            "base_url": cloud.endpoint,
            "credential_scopes": [cloud.scope],
            "transport": shared.transport,
            "retry_total": 0,
        }
        self._network = NetworkManagementClient(credential, **options)
        self._compute = ComputeManagementClient(credential, **options)

    def with_priority(self, *, urgent: bool) -> Self:
        """The same client. Urgent requests, for grants and removals, may overdraw the budget."""
        client = copy(self)
        client._urgent = urgent
        return client

    async def get(self, resource_id: str) -> Json | None:
        """The resource, or None. A VM comes with its power state."""
        is_vm = ids.type_of(resource_id) == "virtualmachines"
        url = self._url(resource_id) + ("&$expand=instanceView" if is_vm else "")
        response = await self._call("GET", url, f"reading {ids.last(resource_id)}", absent_ok=True)
        return None if response.status_code == 404 else _body(response)

    async def list(self, path: str, query: str = "") -> list[Json]:
        items: list[Json] = []
        url: str | None = self._url(path) + query
        while url:
            page = _body(await self._call("GET", url, f"listing {ids.last(path)}"))
            items += page.get("value") or []
            url = page.get("nextLink")
        return items

    async def sizes(self, subscription: str, location: str) -> dict[str, Json]:
        path = f"/subscriptions/{subscription}/providers/Microsoft.Compute/skus"
        skus = await self.list(path, "&$filter=" + quote(f"location eq '{location}'"))
        return {s["name"].lower(): s for s in skus if s.get("resourceType") == "virtualMachines"}

    async def put(self, resource_id: str, body: Json, headers: dict[str, str]) -> None:
        """Returns when Azure's operation has succeeded."""
        about = f"writing {ids.last(resource_id)}"
        url = self._url(resource_id)
        response = await self._call("PUT", url, about, json=body, headers=headers)
        # Creating something takes a different time from changing it.
        await self._follow(response, about, f"{response.status_code} {ids.type_of(resource_id)}")

    async def delete(self, resource_id: str) -> None:
        about = f"deleting {ids.last(resource_id)}"
        response = await self._call("DELETE", self._url(resource_id), about, absent_ok=True)
        await self._follow(response, about, f"delete {ids.type_of(resource_id)}")

    def _url(self, path: str) -> str:
        if "/providers/microsoft.network/" in path.lower():
            version = self._cloud.network_api
        elif "/virtualmachinescalesets/" in path.lower() and "/networkinterfaces" in path.lower():
            version = "2018-10-01"  # Microsoft.Network serves these, at this one version.
        elif "/providers/microsoft.compute/" in path.lower():
            version = _SKUS_API if path.endswith("/skus") else _COMPUTE_API
        else:
            version = "2022-04-01" if "Microsoft.Authorization" in path else _RESOURCES_API
        return f"{self._cloud.endpoint}{quote(path)}?api-version={version}"

    async def _follow(self, accepted: AsyncHttpResponse, about: str, kind: str) -> None:
        status_url = accepted.headers.get("Azure-AsyncOperation")
        location = accepted.headers.get("Location") if accepted.status_code == 202 else None
        if not (url := status_url or location):
            return

        began, pace = time.monotonic(), self._shared.pace
        first_poll, under_way_at = _retry_after(accepted) or pace.first_poll(kind), None

        def unfinished(response: AsyncHttpResponse) -> bool:
            nonlocal under_way_at
            ended = (
                _body(response).get("status") in _ENDS
                if status_url
                else response.status_code != 202
            )
            under_way_at = under_way_at if ended else time.monotonic() - began
            return not ended

        await asyncio.sleep(first_poll)
        polls = AsyncRetrying(
            retry=retry_if_result(unfinished) | retry_if_exception_type(Transient),
            wait=lambda state: (
                _asked_pause(state) or pace.next_poll(kind, time.monotonic() - began)
            ),
            stop=stop_after_delay(_LONGEST_OPERATION),
            retry_error_callback=lambda _: None,
        )
        final: AsyncHttpResponse | None = await polls(self._send, "GET", url, about)
        if final is None:
            raise Transient(Reason.AZURE_UNAVAILABLE, f"{about}: the operation never finished")
        pace.learn(kind, first_poll, under_way_at)
        if status_url and (state := _body(final).get("status")) != "Succeeded":
            error = _body(final).get("error") or {}
            raise refusal(200, error | ({"code": state} if state == "Canceled" else {}), about)

    async def _call(self, method: str, url: str, about: str, **options: Any) -> AsyncHttpResponse:
        def may_resend(error: BaseException) -> bool:
            # Any other write may have landed, so the next pass reads before it writes again.
            resendable = Transient if method == "GET" else Busy
            return isinstance(error, resendable) and error.retry_after <= LONGEST_PAUSE

        attempts = AsyncRetrying(
            retry=retry_if_exception(may_resend),
            wait=lambda state: max(_backoff(state), _asked_pause(state)),
            stop=stop_after_attempt(4),
            reraise=True,
        )
        response: AsyncHttpResponse = await attempts(self._send, method, url, about, **options)
        return response

    async def _send(
        self, method: str, url: str, about: str, *, absent_ok: bool = False, **options: Any
    ) -> AsyncHttpResponse:
        self._check_host(url, about)
        subscription = url.lower().partition("/subscriptions/")[2].partition("/")[0]
        budget = self._shared.budget(subscription, self._client_id)
        await budget.spend(method, urgent=self._urgent)
        status, throttled = 0, False
        try:
            async with budget.connection(urgent=self._urgent):
                if method != "GET":
                    self._shared.fence()
                response = await self._exchange(method, url, about, options)
            status = response.status_code
            if error := _error_in(response, method, about, absent_ok):
                if throttled := isinstance(error, Busy) and error.reason == Reason.AZURE_THROTTLED:
                    budget.hold(method, _retry_after(response))
                raise error
            return response
        finally:
            self._shared.count(method, status, throttled)

    async def _exchange(
        self, method: str, url: str, about: str, options: Json
    ) -> AsyncHttpResponse:
        client = self._compute if "/microsoft.compute/" in url.lower() else self._network
        try:
            response = await client.send_request(HttpRequest(method, url, **options))
        except ClientAuthenticationError as error:
            raise login_refusal(str(error.message), self._who) from None
        except FileNotFoundError as error:
            cause = f"{self._who} needs the token file {error.filename}"
            raise BastionError(
                Reason.LOGIN_FAILED, cause, "set up workload identity for us"
            ) from None
        except (AzureError, OSError) as error:
            raise Transient(
                Reason.AZURE_UNAVAILABLE, f"{about}: {str(error) or 'timed out'}"
            ) from None
        status, request_id = response.status_code, response.headers.get("x-ms-request-id", "")
        level = logging.DEBUG if method == "GET" and status in (200, 202, 404) else logging.INFO
        log.log(level, "%s: %s %s", about, method, status, extra={"azureRequestID": request_id})
        return response

    def _check_host(self, url: str, about: str) -> None:
        """Our token goes along, so a link in a response must stay with Resource Manager."""
        home, link = urlsplit(self._cloud.endpoint).netloc, urlsplit(url)
        if link.scheme != "https" or not f".{link.netloc.removesuffix(':443')}".endswith(
            f".{home}"
        ):
            raise BastionError(Reason.AZURE_REFUSED, f"{about}: Azure pointed us to {link.netloc}")


def _error_in(
    response: AsyncHttpResponse, method: str, about: str, absent_ok: bool
) -> BastionError | None:
    if (status := response.status_code) < 400:
        return None
    found = dig(_body(response, lenient=True), "error")
    error: Json = found if isinstance(found, dict) else {}
    # A 404 from a proxy, or for the whole subscription, doesn't say that a resource is gone.
    if status == 404 and absent_ok and error.get("code") not in (None, "SubscriptionNotFound"):
        return None
    if status == 404 and method == "PUT" and error.get("code") != Reason.RESOURCE_GROUP_NOT_FOUND:
        return Stale(Reason.AZURE_CHANGED, f"{about}: its parent is gone")
    return refusal(status, error, about, _retry_after(response))


def _asked_pause(state: RetryCallState) -> float:
    if state.outcome is None:
        return 0
    if state.outcome.failed:
        return float(getattr(state.outcome.exception(), "retry_after", 0))
    return _retry_after(state.outcome.result())


def _retry_after(response: AsyncHttpResponse) -> float:
    value = response.headers.get("Retry-After", "")
    return float(value) if value.replace(".", "", 1).isdecimal() else 0


def _body(response: AsyncHttpResponse, *, lenient: bool = False) -> Json:
    try:
        if isinstance(body := response.json(), dict):
            return body
    except ValueError:
        pass
    if lenient:
        return {}
    raise Transient(Reason.AZURE_UNAVAILABLE, "Azure's answer is not JSON")
