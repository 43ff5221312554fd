"""The stored resources, indexed so that no request has to scan them. It validates nothing."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from uuid import uuid4

from .ids import ResourceId
from .wire import Json

# Something only one resource can have, such as ("dns", region, label).
Claim = tuple[str, ...]


def new_etag() -> str:
    return f'W/"{uuid4()}"'


@dataclass(slots=True)
class Resource:
    id: ResourceId
    envelope: Json  # location, tags, sku, zones
    properties: Json  # without children and back references
    children: dict[str, dict[str, "Resource"]] = field(default_factory=dict)
    links: list[ResourceId] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    hidden: Json = field(default_factory=dict)  # survives a PUT, and is never returned
    state: str = "Updating"
    busy: bool = False
    etag: str = ""  # children share their parent's

    @property
    def location(self) -> str:
        return str(self.envelope["location"])

    @property
    def provisioning_state(self) -> str:
        """A parent is Updating while one of its children is written."""
        return "Updating" if self.busy and self.state == "Succeeded" else self.state

    def members(self, collection: str) -> Iterable["Resource"]:
        return self.children.get(collection.lower(), {}).values()

    def tree(self) -> Iterator["Resource"]:
        yield self
        for collection in self.children.values():
            yield from collection.values()

    def part(self, id: ResourceId) -> "Resource | None":
        if not id.is_child:
            return self
        if len(id.path) != 4:
            return None
        return self.children.get(id.path[2].lower(), {}).get(id.name.lower())


class Store:
    def __init__(self) -> None:
        self.roots: dict[str, Resource] = {}
        self._sorted_keys: dict[str, dict[str, list[str]]] = {}  # by scope, then by type
        self._referrers: dict[str, dict[str, ResourceId]] = {}
        self._claims: dict[Claim, ResourceId] = {}
        self._counts: Counter[tuple[str, str, str]] = Counter()

    def get(self, id: ResourceId) -> Resource | None:
        root = self.roots.get(id.root.key)
        return root.part(id) if root else None

    def keys(self, scope: ResourceId, type: str) -> Sequence[str]:
        return self._sorted_keys.get(scope.key, {}).get(type, ())

    def inside(self, scope: ResourceId) -> list[Resource]:
        by_type = self._sorted_keys.get(scope.key, {})
        return [self.roots[key] for keys in by_type.values() for key in keys]

    def referrers(self, id: ResourceId, *types: str) -> list[ResourceId]:
        found = self._referrers.get(id.key, {}).values()
        return [referrer for referrer in found if not types or referrer.type in types]

    def claimant(self, claim: Claim) -> ResourceId | None:
        return self._claims.get(claim)

    def count_like(self, root: Resource) -> int:
        """How many resources of this type its subscription has in its region."""
        return self._counts[_quota_key(root)]

    def commit(
        self, root: Resource, written: Iterable[Resource], dropped: Iterable[Resource] = ()
    ) -> None:
        """Make `root` current. `dropped` are the parts that it replaces or no longer has."""
        for resource in dropped:
            self._unlink(resource)
        for resource in written:
            for link in resource.links:
                self._referrers.setdefault(link.key, {})[resource.id.key] = resource.id
            self._claims.update(dict.fromkeys(resource.claims, resource.id))
        if root.id.key not in self.roots:
            self._counts[_quota_key(root)] += 1
            for keys in self._listings(root.id):
                insort(keys, root.id.key)
        root.etag = new_etag()
        self.roots[root.id.key] = root

    def remove(self, id: ResourceId) -> None:
        if not (resource := self.get(id)):
            return
        for part in resource.tree():
            self._unlink(part)
        if id.is_child:
            del self.roots[id.root.key].children[id.path[2].lower()][id.name.lower()]
            return
        del self.roots[id.key]
        self._counts[_quota_key(resource)] -= 1
        for keys in self._listings(resource.id):
            del keys[bisect_left(keys, id.key)]
        self._sorted_keys.pop(id.key, None)

    def _listings(self, id: ResourceId) -> Iterator[list[str]]:
        scopes = [ResourceId(id.subscription), *([id.scope] if id.path else [])]
        for scope in scopes:
            yield self._sorted_keys.setdefault(scope.key, {}).setdefault(id.type, [])

    def _unlink(self, resource: Resource) -> None:
        for key in {link.key for link in resource.links}:
            del self._referrers[key][resource.id.key]
            if not self._referrers[key]:
                del self._referrers[key]
        for claim in resource.claims:
            del self._claims[claim]


def _quota_key(root: Resource) -> tuple[str, str, str]:
    return root.id.subscription.lower(), root.location, root.id.type
