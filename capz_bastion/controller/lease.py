"""Leader election on a Lease, following client-go's algorithm.

Clocks on different machines are never compared: a Lease has expired once we have seen it unchanged
for its whole duration. A leader that can't renew stops after two thirds of that.
"""

import asyncio
import logging
import math
import socket
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime

from capz_bastion.api.raw import Json
from capz_bastion.clients.kube.client import Kube, NotFound
from capz_bastion.clients.kube.kinds import LEASE
from capz_bastion.errors import BastionError, Stale, Transient
from capz_bastion.model.names import digest
from capz_bastion.reasons import Reason

log = logging.getLogger(__name__)


def lease_name(namespace: str | None, watch_filter: str | None) -> str:
    """Controllers with different namespaces or watch filters use different Leases."""
    part = f"-{digest([namespace, watch_filter])}" if namespace or watch_filter else ""
    return f"capz-bastion{part}"


class Lease:
    def __init__(self, kube: Kube, namespace: str, name: str, seconds: float) -> None:
        self._kube, self._namespace, self._name, self._seconds = kube, namespace, name, seconds
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._interval = min(1, seconds / 15)
        self._held_until, self._has_read = 0.0, False
        self._seen: tuple[Json, float] = {}, 0.0

    def fence(self) -> None:
        """Call before every write: a process that was paused may have lost the Lease meanwhile."""
        if time.monotonic() >= self._held_until:
            raise Transient(Reason.LEASE_LOST, f"we no longer hold Lease {self._name}")

    async def acquire(self) -> None:
        log.info("waiting for Lease %s/%s", self._namespace, self._name)
        while not await self._try_update(acquire=True):
            await asyncio.sleep(self._interval)
        log.info("leading as %s", self._identity)

    async def keep(self) -> None:
        """Keep renewing the Lease. Raises once it is lost."""
        while (left := self._held_until - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.sleep(min(left, self._interval * 2))
                # Short, so that a stalled request leaves time for another attempt.
                async with asyncio.timeout(self._seconds / 5):
                    await self._try_update(acquire=False)
        cause = f"Lease {self._name} couldn't be renewed, so we stopped"
        raise BastionError(Reason.LEASE_LOST, cause)

    async def release(self) -> None:
        """Let the next leader start at once. Call it only when all writing has stopped."""
        self._held_until = 0
        with suppress(BastionError, TimeoutError):
            async with asyncio.timeout(3):
                live = await self._kube.get(LEASE, self._namespace, self._name)
                if live and live["spec"].get("holderIdentity") == self._identity:
                    spec = live["spec"] | {"holderIdentity": ""}
                    await self._kube.replace(LEASE, live | {"spec": spec})

    async def _try_update(self, *, acquire: bool) -> bool:
        began = time.monotonic()
        try:
            live = await self._kube.get(LEASE, self._namespace, self._name)
            self._has_read = True
            spec: Json = (live.get("spec") if live else None) or {}
            # The leader recreates a Lease that was deleted.
            ours = spec.get("holderIdentity") == self._identity or (live is None and not acquire)
            may_renew = ours and began < self._held_until
            may_write = (self._is_free(spec) or ours) if acquire else may_renew
            if not may_write:
                self._held_until = 0
                return False
            await self._write(live, spec)
        except BastionError as error:
            if not self._has_read and not isinstance(error, Transient):
                raise  # Probably a missing permission: exit, so that the rollout fails.
            lost_a_race = isinstance(error, Stale) and not isinstance(error, NotFound)
            log.log(logging.DEBUG if lost_a_race else logging.WARNING, "%s", error)
            return False
        self._held_until = began + self._seconds * 2 / 3
        return True

    def _is_free(self, spec: Json) -> bool:
        now = time.monotonic()
        if spec != self._seen[0]:
            self._seen = spec, now
        # If the Lease was deleted after we saw it, its holder may still be writing: wait.
        holder = spec.get("holderIdentity") if spec else self._seen[1]
        return not holder or now - self._seen[1] >= spec.get("leaseDurationSeconds", self._seconds)

    async def _write(self, live: Json | None, before: Json) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = before | {"renewTime": now, "leaseDurationSeconds": math.ceil(self._seconds)}
        if before.get("holderIdentity") != self._identity:
            transitions = before.get("leaseTransitions", -1) + 1
            spec |= {
                "holderIdentity": self._identity,
                "acquireTime": now,
                "leaseTransitions": transitions,
            }
        if live:
            await self._kube.replace(LEASE, live | {"spec": spec})
        else:
            metadata = {"namespace": self._namespace, "name": self._name}
            await self._kube.create(LEASE, {"metadata": metadata, "spec": spec})
