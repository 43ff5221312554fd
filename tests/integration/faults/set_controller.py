"""The real pass over BastionSets, in this process, where it can die at any write."""

import asyncio
import re
from datetime import UTC, datetime
from pathlib import Path

from capz_bastion.errors import BastionError
from capz_bastion.reconcile.sets import SetPass
from tests.integration.faults.controller import Mortal, TappedKube

LISTED = ("bastionsets", "azureclusters", "clusters", "bastions", "namespaces")


class SetController(Mortal):
    """It makes a pass only when told to. The watch filter keeps it from other tests' sets."""

    def __init__(self, lab, watch_filter, checker):
        super().__init__()
        self.lab, self.checker, self._watch_filter = lab, checker, watch_filter
        # The kind that the API server can't list across namespaces, if any.
        self.unlistable = None

    async def open(self):
        self.kube = _SetKube.connect(Path(self.lab.controller_env["KUBECONFIG"]))
        self.kube.controller, self.kube.fence = self, self._fence
        connection = self.kube._connection
        self._request, connection.request = connection.request, self._unless_unlistable
        return self

    async def close(self):
        await self.kube.__aexit__()

    async def one_pass(self):
        """Whether it got through, and had nothing to write."""
        self._dead, before = False, len(self.sent)
        one = SetPass(self.kube, self._watch_filter, datetime.now(UTC))
        self._task = asyncio.create_task(one.run())
        await asyncio.wait([self._task])
        if self._task.cancelled() or isinstance(self._task.exception(), BastionError):
            return False
        self._task.result()
        return not one.is_unfinished and len(self.sent) == before

    async def _unless_unlistable(self, method, target, *arguments):
        if method == "GET" and re.search(rf"/v1\w*/{self.unlistable}\?", target):
            self.checker.failed_lists += 1
            return 503, ""
        return await self._request(method, target, *arguments)


class _SetKube(TappedKube):
    def name_of(self, obj):
        """A set gives the Bastions of all its clusters the same name."""
        name = super().name_of(obj)
        return f"{obj['metadata']['namespace']}/{name}" if name.startswith("demo-") else name
