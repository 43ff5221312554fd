"""Noticing a change to a Secret that a pass has read, and that has no label of ours to watch by.

It watches only the metadata of Secrets, so it neither receives nor keeps their values.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable

from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import SECRET
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reconcile.snapshot import Snapshot, object_fingerprint

log = logging.getLogger(__name__)

_WATCH_SECONDS = 3

# A Secret's namespace and name.
_Name = tuple[str, str]


class SecretFollower:
    def __init__(self, kube: Kube, changed: Callable[[ClusterKey], None]) -> None:
        self._kube, self._changed = kube, changed
        # For each Secret, the fingerprint that each cluster's last pass saw.
        self._readers: dict[_Name, dict[ClusterKey, int | None]] = defaultdict(dict)
        self._read_by: dict[ClusterKey, tuple[str, ...]] = {}
        # Those to compare with the live Secret.
        self._suspects: set[_Name] = set()

    def follow(self, owner: ClusterKey, snapshot: Snapshot | None) -> None:
        """Compare against this from now on. With None, leave the cluster out."""
        objects = snapshot.objects.items() if snapshot else ()
        read = {query.name: seen for query, seen in objects if query.kind == SECRET.name}
        for name in set(self._read_by.pop(owner, ())) - read.keys():
            del self._readers[owner.namespace, name][owner]
            if not self._readers[owner.namespace, name]:
                del self._readers[owner.namespace, name]
        for name, seen in read.items():
            readers = self._readers[owner.namespace, name]
            if readers.get(owner, 0) != seen:
                # It may have changed again since the pass read it, with its event already past.
                self._suspects.add((owner.namespace, name))
            readers[owner] = seen
        if read:
            self._read_by[owner] = tuple(read)

    async def run(self, namespace: str | None) -> None:
        version = ""
        while True:
            try:
                if not self._readers:
                    version = ""
                    await asyncio.sleep(_WATCH_SECONDS)
                    continue
                if not version:
                    version = await self._kube.latest_version(SECRET, namespace)
                    self._suspects |= self._readers.keys()
                await self._compare()
                for secret in await self._kube.changes(SECRET, namespace, version, _WATCH_SECONDS):
                    version = secret["metadata"]["resourceVersion"]
                    self._suspects.add((secret.namespace, secret.name))
            except BastionError as error:
                log.debug("following Secrets: %s", error)
                version = ""
                await asyncio.sleep(_WATCH_SECONDS)

    async def _compare(self) -> None:
        suspects, self._suspects = self._suspects & self._readers.keys(), set()
        for name in suspects:
            now = object_fingerprint(await self._kube.get(SECRET, *name, metadata_only=True))
            for owner, seen in list(self._readers.get(name, {}).items()):
                if seen != now:
                    self._changed(owner)
