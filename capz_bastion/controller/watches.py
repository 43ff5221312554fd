"""kopf's watches, feeding the work queue.

Only `on.event` handlers are used: the others write annotations and finalizers to objects that
are not ours. kopf runs in a thread of its own, because on its way out it takes over the signals
and cancels every task of its loop.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

import aiohttp
import kopf
from kopf._core.engines.peering import Identity

from capz_bastion.api import crds
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import CRD
from capz_bastion.clients.proxies import proxy_for
from capz_bastion.controller.triggers import WATCHES, Trigger, Triggers, Watch
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

log = logging.getLogger(__name__)

_CRD_POLL_SECONDS = 3


class _NoDiffs(kopf.DiffBaseStorage):
    """Otherwise kopf copies every object, for change handlers that we don't have."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class Watches:
    def __init__(self, kube: Kube, namespace: str | None, seconds: int) -> None:
        """The API server ends each watch after `seconds`, and kopf opens it again."""
        self._kube, self._namespace, self._seconds = kube, namespace, seconds
        self._opened: dict[str, float] = {}
        self._triggers = Triggers()

    def problem(self) -> str:
        """A watch on objects that never change looks like a dead one, but only it is reopened."""
        overdue = time.monotonic() - self._seconds * 2.5
        dead = sorted(kind for kind, opened in self._opened.items() if opened < overdue)
        return f"the watch on {', '.join(dead)} is dead" if dead else ""

    async def run(self, deliver: Callable[[Trigger], None]) -> None:
        """Deliver triggers on this loop until cancelled. Raises if kopf stops."""
        self._loop, self._deliver = asyncio.get_running_loop(), deliver
        registry, settings, stop = kopf.OperatorRegistry(), self._settings(), threading.Event()
        kopf.on.login(id="login", registry=registry)(self._log_in)
        for watched in WATCHES:
            kind = watched.kind
            # kopf waits silently for a kind that is missing or forbidden.
            await self._kube.probe(kind, self._namespace)
            resource = kind.group, await self._kube.version_of(kind), kind.plural
            kopf.on.event(*resource, id=kind.plural, registry=registry)(self._handler(watched))
            if watched.selector:
                settings.watching.label_selectors[resource] = watched.selector
            self._opened[kind.plural] = time.monotonic()

        logging.getLogger("kopf._core.reactor.running").addFilter(
            lambda record: "not in the main thread" not in record.getMessage()
        )
        operator = kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            # Otherwise kopf asks for our user's name, and the image's UID has none.
            identity=Identity("capz-bastion"),
            clusterwide=self._namespace is None,
            namespaces=[self._namespace] if self._namespace else [],
            stop_flag=stop,
        )
        cause = "the watches have stopped"
        try:
            await asyncio.to_thread(asyncio.run, operator)
        except Exception as error:
            cause = f"{cause}: {error}"
        finally:
            stop.set()
        raise BastionError(Reason.WATCH_FAILED, cause, "check the API server and our permissions")

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.persistence.diffbase_storage = _NoDiffs()
        # Otherwise kopf watches all CRDs and namespaces, which a namespaced install may not.
        settings.scanning.disabled = True
        settings.watching.server_timeout = self._seconds
        settings.watching.client_timeout = self._seconds * 1.1 + 1
        settings.watching.connect_timeout = 10
        # Otherwise a start holds every object of the fleet in memory at once.
        settings.watching.chunk_size = 100
        # kopf keeps each object's last event for as long as its worker idles.
        settings.queueing.idle_timeout = 0.1
        return settings

    def _handler(self, watched: Watch[Any]) -> Callable[..., Any]:
        async def on_event(event: Any, **_: Any) -> None:
            if trigger := self._triggers.consider(watched, event["type"], event["object"]):
                self._loop.call_soon_threadsafe(self._deliver, trigger)

        return on_event

    async def _log_in(self, **_: Any) -> kopf.AiohttpSession:
        asked = asyncio.run_coroutine_threadsafe(self._kube.credentials(), self._loop)
        try:
            trust, headers = await asyncio.wrap_future(asked)
        except BastionError as error:
            raise kopf.TemporaryError(str(error), delay=2) from None
        server, trace = self._kube.config.cluster.server, aiohttp.TraceConfig()
        trace.on_request_end.append(self._note_opening)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0),
            headers=headers,
            proxy=proxy_for(server),
            trace_configs=[trace],
        )
        return kopf.AiohttpSession(server=server, aiohttp_session=session)

    async def _note_opening(
        self, _: object, __: object, call: aiohttp.TraceRequestEndParams
    ) -> None:
        if call.response.ok and call.url.name in self._opened and "watch" in call.url.query:
            self._opened[call.url.name] = time.monotonic()


async def follow_crds(kube: Kube, changed: Callable[[], None]) -> None:
    """A reset of CAPZ's CRDs changes what AzureClusters hold, and no watch on those notices."""
    seen = None
    while True:
        try:
            found = [await kube.get(CRD, None, name, metadata_only=True) for name in crds.EXTENDED]
        except Forbidden:
            log.info("CRDs can't be read, so only deleting a Bastion removes it")
            return
        except BastionError as error:
            log.debug("reading CAPZ's CRDs: %s", error)
        else:
            stamps = [
                crd and (crd["metadata"]["uid"], crd["metadata"]["generation"]) for crd in found
            ]
            if seen not in (None, stamps):
                await asyncio.sleep(1)  # The API server takes a moment to serve the new schema.
                changed()
            seen = stamps
        await asyncio.sleep(_CRD_POLL_SECONDS)
