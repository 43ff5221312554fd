"""Writing one cluster's BastionGrantRecords, and a log line for each change to one.

A pass hands over changes, which are written in the background and retried until they are stored.
Only the opening of a grant waits for that. If the controller stops first, the next one finds the
record by its label, and closes it with a later time.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial, reduce
from itertools import count

from capz_bastion.api import marks
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.grant_record import BastionGrantRecord, RecordSpec
from capz_bastion.api.raw import merged
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import GRANT_RECORD
from capz_bastion.errors import BastionError, Stale, Transient
from capz_bastion.planner.access.records import (
    is_finished,
    moved,
    new_record,
    record_labels,
    record_name,
)
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.backoff import pause_after

log = logging.getLogger(__name__)

Change = Callable[[RecordSpec], RecordSpec]

_WRITE_SECONDS = 5


@dataclass
class _Entry:
    # The record as it was last read or written, or else a new one.
    base: RecordSpec
    # None until it has been read, and again after a failed write.
    stored: BastionGrantRecord | None = None
    changes: list[Change] = field(default_factory=list)
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)
    task: asyncio.Task[None] | None = None
    logged: RecordSpec | None = None
    has_moved: bool = False

    @property
    def current(self) -> RecordSpec:
        return reduce(lambda record, change: change(record), self.changes, self.base)


class Ledger:
    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace
        self.watch_filter: str | None = None
        # By the grant's UID.
        self._entries: dict[str, _Entry] = {}

    def __getitem__(self, uid: str) -> RecordSpec:
        """The record as we last saw it stored. It lists nothing if we haven't."""
        return self._entries[uid].base

    @property
    def is_open(self) -> bool:
        """Whether any record has yet to be finished or stored."""
        return any(e.changes or not is_finished(e.base) for e in self._entries.values())

    @property
    def records(self) -> list[RecordSpec]:
        """With the changes that have yet to be stored."""
        return [entry.current for entry in self._entries.values()]

    def adopt(self, record: BastionGrantRecord) -> bool:
        """Take up an open record. True if it needs a pass: it is new to us, or lists keys."""
        entry = self._entries.setdefault(record.spec.grant_uid, _Entry(record.spec, record))
        if entry.stored is None and not entry.base.state:
            entry.base = record.spec
        return entry.stored is record or bool(record.spec.keys_on)

    def track(self, grants: Iterable[BastionGrant]) -> None:
        """Give all of the cluster's grants. Those that are gone and done with are forgotten."""
        live = {grant.uid: grant for grant in grants}
        for uid in live.keys() - self._entries.keys():
            self._entries[uid] = _Entry(new_record(live[uid]))
        for uid, entry in list(self._entries.items()):
            if uid not in live and not entry.changes and is_finished(entry.base):
                del self._entries[uid]

    def note(self, uid: str, *changes: Change) -> None:
        """Returns at once."""
        entry = self._entries[uid]
        before, pending = entry.current, len(entry.changes)
        entry.changes += changes
        if entry.current == before and (entry.stored or pending):
            del entry.changes[pending:]
        elif entry.task is None:
            entry.task = asyncio.create_task(self._keep_trying(entry))

    def note_moved(self, uid: str, now: datetime) -> None:
        if entry := self._entries.get(uid):
            entry.has_moved = True
            self.note(uid, partial(moved, now))

    def has_moved(self, uid: str) -> bool:
        return self._entries[uid].has_moved

    async def store(self, uid: str, *changes: Change) -> None:
        """Returns once the changes are stored. If it raises, they are dropped."""
        entry = self._entries[uid]
        try:
            await self._write(entry, changes)
        except Stale:
            await self._write(entry, changes)

    async def stop(self) -> None:
        tasks = [entry.task for entry in self._entries.values() if entry.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_trying(self, entry: _Entry) -> None:
        try:
            for attempts in count(1):
                try:
                    while entry.changes:
                        await self._write(entry)
                    return
                except BastionError as error:
                    if "being terminated" in str(error):
                        # The namespace is about to take its records with it.
                        entry.base, entry.changes = entry.current, []
                    elif not isinstance(error, Stale):
                        log.warning("the record of %s is not stored: %s", entry.base.grant, error)
                    self._log(entry, entry.current)
                    await asyncio.sleep(pause_after(error, attempts))
        finally:
            entry.task = None

    async def _write(self, entry: _Entry, more: Iterable[Change] = ()) -> None:
        try:
            async with asyncio.timeout(_WRITE_SECONDS), entry.writing:
                # Unless this write is seen to succeed, the next one has to read first.
                live, entry.stored = entry.stored, None
                name = record_name(entry.base)
                if live := live or await self._kube.get(GRANT_RECORD, self._namespace, name):
                    entry.base = live.spec
                done = len(entry.changes)
                wanted = reduce(lambda record, change: change(record), more, entry.current)
                if live is None or wanted != live.spec:
                    live = await self._put(live, wanted)
                    self._log(entry, wanted)
                entry.base, entry.stored = wanted, live
                del entry.changes[:done]
        except TimeoutError:
            raise Transient(Reason.KUBERNETES_UNAVAILABLE, "writing it timed out") from None

    async def _put(self, live: BastionGrantRecord | None, spec: RecordSpec) -> BastionGrantRecord:
        labels = record_labels(spec, self.watch_filter)
        metadata = {"namespace": self._namespace, "name": record_name(spec), "labels": labels}
        typed = {"apiVersion": marks.API_VERSION, "kind": GRANT_RECORD.name, "metadata": metadata}
        body = merged(live or {}, typed) | {"spec": spec.wire()}
        return await (self._kube.replace if live else self._kube.create)(GRANT_RECORD, body)

    def _log(self, entry: _Entry, spec: RecordSpec) -> None:
        """Also for a change that can't be stored, so that at least the log has it."""
        if spec != entry.logged:
            entry.logged = spec
            record = {"namespace": self._namespace, **spec.model_dump(by_alias=True)}
            log.info("grant %s: %s", spec.grant, spec.state, extra={"grantRecord": record})
