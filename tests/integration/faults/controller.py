"""The real Reconciler for one cluster, in this process, where it can die at any write."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

from capz_bastion.api import marks
from capz_bastion.clients.azure.budget import Allowance
from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import BASTION, GRANT_RECORD
from capz_bastion.errors import BastionError, Transient
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reconcile.reconciler import Reconciler, ReconcileResult
from tests.integration.faults.clock import clock_of_task
from tests.support.lab import PATIENCE
from tests.support.objects import condition_of


class Write(NamedTuple):
    verb: str
    kind: str
    name: str


class CrashPoints:
    """Says at which writes the controller dies. By default, at none."""

    def dies_before(self, write):
        return False

    def dies_after(self, write):
        return False


class Mortal:
    """A part of the controller that dies at its crash points, and then sends nothing more."""

    def __init__(self):
        self.crash_points = CrashPoints()
        # Every write that was sent.
        self.sent = []
        self._dead, self._task = False, None

    def may_send(self, write):
        if not self._dead and self.crash_points.dies_before(write):
            self._die()
        if not self._dead:
            self.sent.append(write)
        return not self._dead

    def landed(self, write):
        if self.crash_points.dies_after(write):
            self._die()

    async def restart(self):
        self._die()

    def _die(self):
        self._dead = True
        if self._task:
            self._task.cancel()

    def _fence(self):
        if self._dead:
            raise asyncio.CancelledError


class Controller(Mortal):
    """It makes a pass only when told to. Its coroutines run on the Lab's loop."""

    def __init__(self, site, checker):
        super().__init__()
        self.site, self.checker, self.clock = site, checker, checker.clock
        # Called after each write to its subscription, also after the stand-in's.
        self.on_azure_write = lambda: None
        # Whether a Bastion's record was damaged, so that only this process may know what it said.
        self.has_only_copy = False
        self._owner = ClusterKey(site.namespace, site.name)

    async def open(self):
        lab = self.site.lab
        azure = lab.sandbox.azure
        self.kube = TappedKube.connect(Path(lab.controller_env["KUBECONFIG"]))
        self.kube.controller = self
        endpoints = CloudUrls(azure.endpoint, azure.endpoint, azure.ca_file)
        self._pool = await ArmPool(endpoints, Allowance(1, 1000)).__aenter__()
        self.kube.fence = self._pool.fence = self._fence
        self._start()
        return self

    async def close(self):
        await self._reconciler.stop()
        await self._pool.__aexit__()
        await self.kube.__aexit__()

    async def resources(self):
        return deepcopy(self.checker.look())

    async def one_pass(self, *, finish=True, only_closing=False):
        """With `finish`, wait for the steps that it starts. One that dies returns None."""
        if self._dead:
            await self._reconciler.stop()
            self._start()
        if not self._has_resumed:
            # Another sequence may be restarting the API server.
            with suppress(Transient):
                await self._resume_records()
        if not self._busy():
            self.checker.widened_unseen = False
        self._task = asyncio.create_task(self._work(finish, only_closing))
        await asyncio.wait([self._task])
        if self._dead:
            await self._reconciler.stop()
        return None if self._task.cancelled() else self._task.result()

    async def settle(self):
        """Make passes until one finds nothing to do and nothing to wait for."""
        deadline, pause, result = time.monotonic() + PATIENCE, 0.05, None
        while time.monotonic() < deadline:
            before, was_busy = len(self.sent), bool(self._busy())
            result = await self.one_pass()
            if result is None or was_busy or len(self.sent) > before:
                pause = 0.05
            elif result.error or await self.is_going_idle():
                await asyncio.sleep(pause := min(pause * 2, 2))
            else:
                return
        raise AssertionError(f"it never settled: {result}, last writes {self.sent[-6:]}")

    async def is_going_idle(self):
        """That is no error: the real controller hears from a watch when the Machine is gone."""
        with suppress(Transient):
            bastions = await Kube.list(self.kube, BASTION, self.site.namespace)
            return any(condition_of(b, "HostsReady").get("reason") == "GoingIdle" for b in bastions)
        return True

    def _start(self):
        self.checker.forgot_host_subnet |= self.has_only_copy
        self._dead, self._has_resumed, self._woken = False, False, asyncio.Event()
        self._reconciler = Reconciler(self.kube, self._pool, lambda *_: self._woken.set())

    async def _resume_records(self):
        still_open = {marks.RECORD_OPEN: None}
        for record in await Kube.list(
            self.kube, GRANT_RECORD, self.site.namespace, labels=still_open
        ):
            self._reconciler.resume(self._owner, record)
        self._has_resumed = True

    def _busy(self):
        return any(r.active for r in self._reconciler._executors.get(self._owner, {}).values())

    async def _work(self, finish, only_closing):
        clock_of_task.set(self.clock)
        run = self._reconciler.close if only_closing else self._reconciler.reconcile
        try:
            result = await run(self._owner)
        except BastionError as error:
            result = ReconcileResult(error=error)
        while finish and self._busy():
            self._woken.clear()
            await self._woken.wait()
        return result


class TappedKube(Kube):
    """Tells its controller of each write, and can answer a listing with an earlier answer."""

    def __init__(self, config):
        super().__init__(config)
        self.answers = defaultdict(list)
        # Given a listing's kind and its earlier answers, returns one of them or None.
        self.stale = lambda kind, earlier: None

    async def list(self, kind, namespace=None, **selectors):
        earlier = self.answers[kind.name, repr(selectors)]
        if earlier and (answer := self.stale(kind.name, earlier)) is not None:
            return deepcopy(answer)
        answer = await super().list(kind, namespace, **selectors)
        if answer not in earlier[-1:]:
            earlier.append(deepcopy(answer))
        return answer

    async def create(self, kind, body):
        return await self._tapped("create", super().create, kind, body)

    async def replace(self, kind, body, *, status=False):
        verb = "status" if status else "replace"
        return await self._tapped(verb, super().replace, kind, body, status=status)

    async def patch(self, kind, live, changes, **options):
        return await self._tapped("patch", super().patch, kind, live, changes, **options)

    async def delete(self, kind, live):
        return await self._tapped("delete", super().delete, kind, live)

    def name_of(self, obj):
        return obj["metadata"].get("name") or obj["reason"]

    async def _tapped(self, verb, send, kind, obj, *arguments, **options):
        write = Write(verb, kind.name, self.name_of(obj))
        if not self.controller.may_send(write):
            raise asyncio.CancelledError
        try:
            with self.controller.checker.checking_object(write, obj, *arguments):
                return await send(kind, obj, *arguments, **options)
        finally:
            self.controller.landed(write)
            self.fence()
