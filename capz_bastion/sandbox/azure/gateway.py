"""The middleware in front of ARM: sign-in, latency, faults, throttling and the log."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from uuid import uuid4

from aiohttp import web

from .boot_logs import BLOB_PATH
from .faults import Fault, Faults
from .identity import Directory, instance_metadata, openid_configuration
from .manager import ResourceManager
from .settings import Settings
from .throttle import Throttle
from .wire import FAILURE_CAUSE, ArmError, Call, Json, Reply


@dataclass(slots=True)
class LogEntry:
    method: str
    path: str
    caller: str = ""
    status: int = 0  # stays 0 when the connection is dropped
    code: str | None = None
    time: float = 0

    @property
    def subscription(self) -> str:
        return self.path.lower().removeprefix("/subscriptions/").partition("/")[0]


async def read_json(request: web.Request) -> Json:
    try:
        body = json.loads(await request.read() or b"{}")
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise ArmError("InvalidRequestContent", "The body must be a JSON object.")
    return body


def respond(reply: Reply) -> web.Response:
    if reply.body is None:
        return web.Response(status=reply.status, headers=reply.headers)
    return web.json_response(reply.body, status=reply.status, headers=reply.headers)


async def stamp_request_id(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["x-ms-request-id"] = str(uuid4())


class Gateway:
    def __init__(self, settings: Settings, page_size: int) -> None:
        self.settings = settings
        self.directory = Directory()
        self.faults = Faults()
        self.throttle = Throttle(settings)
        self.manager = ResourceManager(settings, self.directory, self.faults, page_size)
        self.log: list[LogEntry] = []
        # Each sees every authenticated call before throttling or a fault can refuse it.
        self.observers: list[Callable[[Call], None]] = []

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/common/discovery/instance", self._instance),
            web.get("/{tenant}/v2.0/.well-known/openid-configuration", self._discovery),
            web.post("/{tenant}/oauth2/v2.0/token", self._token),
            web.get(BLOB_PATH, self._blob),
            web.route("*", "/{path:.*}", self._arm),
        ]

    async def _instance(self, request: web.Request) -> web.Response:
        endpoint = request.query.get("authorization_endpoint", "")
        return web.json_response(instance_metadata(str(request.url.origin()), endpoint))

    async def _discovery(self, request: web.Request) -> web.Response:
        origin = str(request.url.origin())
        return web.json_response(openid_configuration(origin, request.match_info["tenant"]))

    async def _token(self, request: web.Request) -> web.Response:
        form = {name: str(value) for name, value in (await request.post()).items()}
        entry = LogEntry(request.method, request.path, form.get("client_id", ""))
        tenant = request.match_info["tenant"]
        return await self._serve(request, entry, lambda: self.directory.grant(tenant, form))

    async def _blob(self, request: web.Request) -> web.Response:
        entry = LogEntry(request.method, request.path, time=time.time())
        self.log.append(entry)
        if (failure := await self._inject("before", request, entry)) is not None:
            return failure
        response = self.manager.boot_logs.serve(request)
        entry.status, entry.code = response.status, response.headers.get("x-ms-error-code")
        return response

    async def _arm(self, request: web.Request) -> web.Response:
        # SDK calls that take a scope put a second slash before it.
        entry = LogEntry(request.method, "/" + request.path.strip("/"))
        try:
            entry.caller = self.directory.authenticate(request.headers.get("Authorization", ""))
            call = Call(
                method=request.method,
                origin=f"https://{request.host}",
                path=entry.path,
                caller=entry.caller,
                query=request.query,
                headers=request.headers,
                body=await read_json(request),
            )
            for observe in self.observers:
                observe(call)
            budget = self.throttle.spend(call, entry.subscription)
            response = await self._serve(request, entry, lambda: self.manager.handle(call))
            if FAILURE_CAUSE not in response.headers:
                response.headers.update(budget)
            return response
        except ArmError as error:
            return _refuse(entry, error)
        finally:
            entry.time = time.time()
            self.log.append(entry)

    async def _serve(
        self, request: web.Request, entry: LogEntry, answer: Callable[[], Reply]
    ) -> web.Response:
        if self.settings.latency:
            await asyncio.sleep(self.settings.latency)
        if (failure := await self._inject("before", request, entry)) is not None:
            return failure
        try:
            reply = answer()
        except ArmError as error:
            return _refuse(entry, error)
        response = respond(reply)
        if (failure := await self._inject("after", request, entry)) is not None:
            return failure
        entry.status = reply.status
        return response

    async def _inject(
        self, when: str, request: web.Request, entry: LogEntry
    ) -> web.Response | None:
        if not (fault := self.faults.take(when, entry.method, entry.path, entry.caller)):
            return None
        await asyncio.sleep(fault.delay)
        return _failure(fault, request, entry)


def _refuse(entry: LogEntry, error: ArmError) -> web.Response:
    entry.status, entry.code = error.status, error.code
    return respond(error.reply())


def _failure(fault: Fault, request: web.Request, entry: LogEntry) -> web.Response | None:
    if fault.drops_connection:
        entry.code = "ConnectionDropped"
        if request.transport:
            request.transport.abort()
        return web.Response()  # nobody receives it
    if not (error := fault.error):
        return None
    if not fault.html:
        return _refuse(entry, error)
    entry.status = error.status
    return web.Response(
        status=error.status, text=fault.html, content_type="text/html", headers=error.headers
    )
