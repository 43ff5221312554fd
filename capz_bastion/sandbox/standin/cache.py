"""A live copy of every object of one kind, indexed so that no lookup depends on fleet size."""

import asyncio
import logging
from collections.abc import Callable
from typing import Literal, NamedTuple, NoReturn

import aiohttp

from capz_bastion.sandbox.standin.kinds import Kind
from capz_bastion.sandbox.standin.kube import Kube, KubeError
from capz_bastion.sandbox.standin.objects import Json, cluster_name, name_of, owners

log = logging.getLogger(__name__)


class Key(NamedTuple):
    kind: Kind
    namespace: str
    name: str

    @staticmethod
    def of(obj: Json) -> "Key":
        return Key(Kind.of(obj), obj["metadata"]["namespace"], name_of(obj))


class Query(NamedTuple):
    kind: Kind
    namespace: str
    by: Literal["namespace", "name", "cluster", "owner"]
    value: str = ""


class Cache:
    """Calls `changed` with each object that changes, and the queries that it affects."""

    def __init__(self, kube: Kube, kind: Kind, changed: Callable[[Key, set[Query]], None]) -> None:
        self._kube = kube
        self._kind = kind
        self._changed = changed
        self._objects: dict[Key, Json] = {}
        self._answers: dict[Query, set[Key]] = {}
        self._watched_to = 0

    def get(self, key: Key) -> Json | None:
        return self._objects.get(key)

    def find(self, query: Query) -> list[Json]:
        found = (self._objects[key] for key in self._answers.get(query, ()))
        return sorted(found, key=name_of)

    def remember(self, obj: Json) -> None:
        """Store the result of our own write, so that the next pass doesn't repeat it."""
        if _version(obj) > self._watched_to:
            self._store(Key.of(obj), obj, _version(obj))

    async def fill(self) -> None:
        listing = await self._kube.request("GET", self._kind.path())
        self._watched_to = _version(listing)
        live = {Key.of(obj): obj for obj in listing["items"]}
        for key in self._objects.keys() | live.keys():
            self._store(key, live.get(key), self._watched_to)

    async def follow(self) -> NoReturn:
        stale = False
        while True:
            try:
                if stale:
                    await self.fill()
                    stale = False
                async for event, obj in self._kube.watch(self._kind, self._watched_to):
                    self._watched_to = _version(obj)
                    if event != "BOOKMARK":
                        self._store(Key.of(obj), None if event == "DELETED" else obj, _version(obj))
            except (KubeError, aiohttp.ClientError, OSError) as error:
                log.debug("the watch of %s broke: %r", self._kind.name, error)
                stale = True
                await asyncio.sleep(0.2)

    def _store(self, key: Key, new: Json | None, as_of: int) -> None:
        old = self._objects.get(key)
        if old == new or (old is not None and _version(old) > as_of):
            return
        before, after = _queries(old), _queries(new)
        for query in before - after:
            self._answers[query].remove(key)
            if not self._answers[query]:
                del self._answers[query]
        for query in after - before:
            self._answers.setdefault(query, set()).add(key)
        if new is None:
            del self._objects[key]
        else:
            self._objects[key] = new
        self._changed(key, before | after)


def _version(obj: Json) -> int:
    return int(obj["metadata"]["resourceVersion"])


def _queries(obj: Json | None) -> set[Query]:
    if obj is None:
        return set()
    kind, namespace, name = Key.of(obj)
    return {
        Query(kind, namespace, "namespace"),
        Query(kind, namespace, "name", name),
        Query(kind, namespace, "cluster", cluster_name(obj) or ""),
        *(Query(kind, namespace, "owner", owner["uid"]) for owner in owners(obj)),
    }
