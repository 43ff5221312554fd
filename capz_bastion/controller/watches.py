"""Watches Kubernetes objects through kopf, and passes their events on to the work queue.

Only `on.event` handlers are used: the others write annotations and finalizers to objects that
are not ours. kopf runs in a thread of its own, because otherwise it takes over the signal
handlers, and on exit it cancels every task of its event loop.
"""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

import aiohttp
import kopf

from capz_bastion.api import crds
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import CRD
from capz_bastion.clients.proxies import ProxyRouter
from capz_bastion.controller.sets import FleetChanges
from capz_bastion.controller.triggers import WATCHES, Trigger, Triggers, Watch
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.access.verifier import Verifier

log = logging.getLogger(__name__)

_POLL_SECONDS = 3


class _NoDiffs(kopf.DiffBaseStorage):
    """Stops kopf from copying every object to compute diffs, which only change handlers use."""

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
        self._triggers, self._fleet = Triggers(), FleetChanges()

    def problem(self) -> str:
        """Names the dead watches, if any. A healthy watch is reopened regularly, even when idle."""
        overdue = time.monotonic() - self._seconds * 2.5
        dead = sorted(kind for kind, opened in self._opened.items() if opened < overdue)
        return f"the watch on {', '.join(dead)} is dead" if dead else ""

    async def run(
        self, deliver: Callable[[Trigger], None], fleet_changed: Callable[[], None] | None = None
    ) -> None:
        """Deliver triggers on this loop until cancelled. Raises if kopf stops."""
        self._loop, self._deliver = asyncio.get_running_loop(), deliver
        self._fleet_changed = fleet_changed
        registry, settings, stop = kopf.OperatorRegistry(), self._settings(), threading.Event()
        kopf.on.login(id="login", registry=registry)(self._log_in)
        for watched in WATCHES:
            kind = watched.kind
            # Fail now if the kind is missing or forbidden: kopf would wait without a message.
            await self._kube.probe(kind, self._namespace)
            resource = kind.group, await self._kube.version_of(kind), kind.plural
            kopf.on.event(*resource, id=kind.plural, registry=registry)(self._handler(watched))
            if watched.selector:
                settings.watching.label_selectors[resource] = watched.selector
            self._opened[kind.plural] = time.monotonic()

        # Without POD_ID, kopf looks up the user's name, and fails: the image's UID has none.
        os.environ.setdefault("POD_ID", "capz-bastion")
        operator = kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            clusterwide=self._namespace is None,
            namespaces=[self._namespace] if self._namespace else [],
            stop_flag=stop,
        )
        cause = "the watches have stopped"
        try:
            await asyncio.to_thread(run_to_a_quiet_end, operator)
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
        # List in pages, so that startup doesn't hold every object in memory at once.
        settings.watching.chunk_size = 100
        # kopf keeps each object's last event in memory until its idle worker times out.
        settings.queueing.idle_timeout = 0.1
        return settings

    def _handler(self, watched: Watch[Any]) -> Callable[..., Any]:
        async def on_event(event: Any, **_: Any) -> None:
            if trigger := self._triggers.consider(watched, event["type"], event["object"]):
                self._loop.call_soon_threadsafe(self._deliver, trigger)
            changed, kind = self._fleet_changed, watched.kind.name
            if changed and self._fleet.matters(kind, event["type"], event["object"]):
                self._loop.call_soon_threadsafe(changed)

        return on_event

    async def _log_in(self, **_: Any) -> kopf.AiohttpSession:
        asked = asyncio.run_coroutine_threadsafe(self._kube.credentials(), self._loop)
        try:
            trust, headers = await asyncio.wrap_future(asked)
        except BastionError as error:
            raise kopf.TemporaryError(str(error), delay=2) from None
        server, trace = self._kube.config.cluster.server, aiohttp.TraceConfig()
        trace.on_request_end.append(self._record_watch_opened)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0),
            headers=headers,
            middlewares=[ProxyRouter()],
            trace_configs=[trace],
        )
        return kopf.AiohttpSession(server=server, aiohttp_session=session)

    async def _record_watch_opened(
        self, _: object, __: object, call: aiohttp.TraceRequestEndParams
    ) -> None:
        if call.response.ok and call.url.name in self._opened and "watch" in call.url.query:
            self._opened[call.url.name] = time.monotonic()


def run_to_a_quiet_end(operator: Coroutine[Any, Any, None]) -> None:
    """A watch that kopf stops in the middle of an event raises as it is closed, to no effect."""

    def report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if "asyncgen" not in context:
            loop.default_exception_handler(context)

    with asyncio.Runner() as runner:
        runner.get_loop().set_exception_handler(report)
        runner.run(operator)


async def follow_crds(kube: Kube, changed: Callable[[], None]) -> None:
    """Poll CAPZ's CRDs: reapplying one hides our fields in AzureClusters, with no watch event."""
    seen = None
    while True:
        try:
            found = [await kube.get(CRD, None, name, metadata_only=True) for name in crds.EXTENDED]
        except Forbidden:
            log.info("CRDs can't be read, so a bastion is removed only by deleting its Bastion")
            return
        except BastionError as error:
            log.debug("reading CAPZ's CRDs: %s", error)
        else:
            versions = [
                crd and (crd["metadata"]["uid"], crd["metadata"]["generation"]) for crd in found
            ]
            if seen not in (None, versions):
                await asyncio.sleep(1)  # The API server takes a moment to serve the new schema.
                changed()
            seen = versions
        await asyncio.sleep(_POLL_SECONDS)


async def follow_policy(verifier: Verifier, changed: Callable[[], None]) -> None:
    """Poll the admission policy: a change to it ends the trust in the grants that exist."""
    seen = None
    while True:
        try:
            state = await verifier.read(datetime.now(UTC))
        except BastionError as error:
            log.debug("reading the admission policy: %s", error)
        else:
            if state.problem and state != seen:
                log.warning("no grant's user can be verified: %s", state.problem)
            if seen and seen.version and state.version != seen.version:
                changed()
            seen = state
        await asyncio.sleep(_POLL_SECONDS)
