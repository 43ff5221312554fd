"""Finding the records that no grant leads to: those left open, and those past their retention."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from capz_bastion.api import marks
from capz_bastion.api.grant_record import BastionGrantRecord
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import GRANT_RECORD
from capz_bastion.errors import BastionError

log = logging.getLogger(__name__)

KEEP_RECORDS = timedelta(days=90)
_LONGEST_PAUSE_SECONDS, _RETRY_SECONDS = 3600, 30


class RecordKeeper:
    def __init__(
        self, kube: Kube, namespace: str | None, watch_filter: str | None, keep: timedelta
    ) -> None:
        self._kube, self._namespace, self._keep = kube, namespace, keep
        self._labels = {marks.WATCH_FILTER: watch_filter} if watch_filter else {}

    async def run(self, resume: Callable[[BastionGrantRecord], None]) -> None:
        """`resume` gets each open record."""
        while True:
            seconds = min(self._keep.total_seconds(), _LONGEST_PAUSE_SECONDS)
            try:
                for record in await self._list(marks.RECORD_OPEN):
                    resume(record)
                await self.prune(datetime.now(UTC))
            except BastionError as error:
                log.warning("looking after the records: %s", error)
                seconds = _RETRY_SECONDS
            await asyncio.sleep(seconds)

    async def prune(self, now: datetime) -> None:
        cutoff = max(int((now - self._keep).timestamp()), 0)
        for record in await self._list(f"{marks.RECORD_FINISHED}<{cutoff}"):
            await self._kube.delete(GRANT_RECORD, record)

    async def _list(self, selector: str) -> list[BastionGrantRecord]:
        labels: dict[str, str | None] = {selector: None, **self._labels}
        return await self._kube.list(GRANT_RECORD, self._namespace, labels=labels)
