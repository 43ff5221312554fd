"""Deciding when to run a pass over the BastionSets.

The sets are polled, so that the controller also runs where their CRD or our right to read them is
missing. Changes to clusters and Bastions arrive through the watches.
"""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count

from capz_bastion.api import marks
from capz_bastion.api.bastion_set import BastionSet
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import NAMESPACE
from capz_bastion.errors import BastionError, Stale, Transient
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.selectors import is_empty
from capz_bastion.reconcile.sets import SetPass, list_sets

log = logging.getLogger(__name__)

_POLL_SECONDS, _POLLS_PER_NAMESPACE_LISTING = 2, 5
# Until the next pass without an event: after a failure, while a set isn't ready, and otherwise.
_RETRY_SECONDS, _UNSETTLED_SECONDS, _RESYNC_SECONDS = 5, 30, 600
# A pass lists the whole fleet. It is followed by a rest of this many times its own length, or less.
_REST_FACTOR, _SHORTEST_REST, _LONGEST_REST = 4, 0.2, 15
_KINDS = ("Cluster", "AzureCluster", "Bastion")
_ANNOTATIONS = (marks.PAUSED, marks.SUSPENDED, marks.ROLLING_SINCE)


class FleetChanges:
    """Tells which watch events matter to sets. It keeps only a hash of each object."""

    def __init__(self) -> None:
        self._hashes: dict[int, int] = {}

    def matters(self, kind: str, event: str | None, obj: Json) -> bool:
        if kind not in _KINDS:
            return False
        view = KubeObject(obj)
        before = self._hashes.pop(hash(view.uid), None)
        if event == "DELETED":
            return True
        relevant = [view.generation, view.labels, view.deleting]
        relevant += [view.annotations.get(key) for key in _ANNOTATIONS]
        if kind == "Bastion":
            relevant += [(found.type, found.status, found.reason) for found in view.conditions]
            relevant.append(dig(obj, "status", "observedGeneration"))
        now = self._hashes[hash(view.uid)] = hash(json.dumps(relevant, sort_keys=True))
        return now != before


class SetController:
    def __init__(
        self, kube: Kube, watch_filter: str | None, report: Callable[[list[BastionSet]], None]
    ) -> None:
        """`report` gets the sets after each pass."""
        self._kube, self._watch_filter, self._report = kube, watch_filter, report
        self._wanted, self._edited = asyncio.Event(), asyncio.Event()
        self._has_sets, self._refused = False, set[ClusterKey]()

    def note_change(self) -> None:
        if self._has_sets:
            self._wanted.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._follow_sets())
            group.create_task(self._run_passes())

    async def _follow_sets(self) -> None:
        versions, namespaces, problem = list[object](), 0, ""
        for number in count():
            try:
                sets = await list_sets(self._kube, self._watch_filter)
                self._has_sets, problem = bool(sets), ""
                if (seen := [(s.uid, s.generation, s.deleting) for s in sets]) != versions:
                    versions = list[object](seen)
                    self._edited.set()
                    self._wanted.set()
                by_namespace = any(not is_empty(found.namespace_selector) for found in sets)
                if by_namespace and number % _POLLS_PER_NAMESPACE_LISTING == 0:
                    before, namespaces = namespaces, await self._hash_of_namespaces()
                    if namespaces != before:
                        self.note_change()
            except BastionError as error:
                if not isinstance(error, Transient) and error.reason != problem:
                    log.warning("BastionSets are not served: %s", error)
                problem = error.reason
            await asyncio.sleep(_POLL_SECONDS)

    async def _hash_of_namespaces(self) -> int:
        found = self._kube.scan(NAMESPACE, metadata_only=True)
        return hash(json.dumps([namespace.labels async for namespace in found], sort_keys=True))

    async def _run_passes(self) -> None:
        loop, seconds = asyncio.get_running_loop(), None
        while True:
            await _wait(self._wanted, seconds)
            self._wanted.clear()
            self._edited.clear()
            began = loop.time()
            seconds = await self._pass()
            # An edit of a set may end someone's access, so it cuts the rest short.
            rest = (loop.time() - began) * _REST_FACTOR
            await _wait(self._edited, min(max(rest, _SHORTEST_REST), _LONGEST_REST))

    async def _pass(self) -> float | None:
        """Returns the seconds until the next one, if no event comes."""
        now, is_outdated = datetime.now(UTC), self._edited.is_set
        one = SetPass(self._kube, self._watch_filter, now, is_outdated, self._refused)
        try:
            sets = await one.run()
        except BastionError as error:
            level = logging.DEBUG if isinstance(error, Stale) else logging.WARNING
            log.log(level, "BastionSets: %s", error)
            return _RETRY_SECONDS if self._has_sets else None
        except Exception:
            log.exception("the pass over the BastionSets failed")
            return _UNSETTLED_SECONDS
        self._report(sets)
        if one.is_unfinished:
            return _RETRY_SECONDS
        is_settled = all(found.is_true(ConditionType.UP_TO_DATE) for found in sets)
        return (_RESYNC_SECONDS if is_settled else _UNSETTLED_SECONDS) if sets else None


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
