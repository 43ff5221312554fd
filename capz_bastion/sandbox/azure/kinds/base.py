"""What a resource type declares, and the pending write that its checks look at."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ..ids import ResourceId, within
from ..settings import Settings
from ..store import Claim, Resource, Store
from ..wire import ArmError, Call, Json, read_list


@dataclass(frozen=True)
class Link:
    """A property that refers to other resources."""

    path: str
    type: str
    many: bool = False
    action: str = "join"  # what the caller must be allowed to do to the target
    loose: bool = False  # the target may be in another region, and may vanish
    keeps: tuple[str, ...] = ()  # members of the reference that are stored besides its ID


@dataclass(frozen=True)
class BackReference:
    """A read-only property that shows what refers to this resource."""

    name: str
    types: tuple[str, ...]
    many: bool = True
    shouted: bool = False


@dataclass
class Write:
    """A change to one top-level resource that has not been stored yet."""

    call: Call
    store: Store
    settings: Settings
    root: Resource  # as it will be after the write
    written: list[Resource]  # the target first, then its children
    dropped: list[Resource]  # the stored parts that they replace
    _claims: dict[Claim, ResourceId] = field(default_factory=dict)

    def before(self, resource: Resource) -> Resource | None:
        return self.store.get(resource.id)

    def find(self, id: ResourceId) -> Resource | None:
        """Look a resource up as it will be after this write."""
        return self.root.part(id) if id.root.key == self.root.id.key else self.store.get(id)

    def linked(self, resource: Resource, type: str) -> list[Resource]:
        return [found for id in resource.links if id.type == type and (found := self.find(id))]

    def replaces(self, id: ResourceId) -> bool:
        return bool(self.dropped) and within(id.key, self.dropped[0].id.key)

    def is_free(self, claim: Claim) -> bool:
        return claim not in self._claims and not self.store.claimant(claim)

    def claim(self, resource: Resource, claim: Claim, code: str, what: str) -> None:
        """Reserve something that only one resource can have, or refuse with `code`."""
        holder = self.store.claimant(claim)
        if not holder or self.replaces(holder):
            holder = self._claims.get(claim)
        if holder:
            raise ArmError(code, f"{what} is in use by {holder}.")
        self._claims[claim] = resource.id
        resource.claims.append(claim)


class Kind:
    """The rules of one resource type. The defaults accept and keep whatever is sent."""

    type: str
    collections: tuple[str, ...] = ()  # the properties that hold child resources
    detached: tuple[str, ...] = ()  # collections that the parent's body neither shows nor sets
    links: tuple[Link, ...] = ()
    back_references: tuple[BackReference, ...] = ()
    computed: tuple[str, ...] = ()  # further properties that a PUT can't set
    in_use_code: str | None = None  # refuses deletion while anything refers to it
    when_busy: Literal["supersede", "conflict", "retry"] = "supersede"
    writable = True  # false for a child that is written only through its parent
    tracked = False  # true for a child with a location and tags of its own
    longest_name = 80

    @cached_property
    def read_only(self) -> frozenset[str]:
        names = (reference.name for reference in self.back_references)
        return frozenset({"provisioningState", "resourceGuid", *self.computed, *names})

    def keeps(self, collection: str, api_version: str) -> bool:
        """Whether children survive a PUT that leaves out their whole collection."""
        return False

    def admit(self, write: Write, resource: Resource) -> None:
        """Check a resource whose links are resolved, and fill in what Azure assigns."""

    def check_whole(self, write: Write) -> None:
        """Check a top-level resource together with all its children."""

    def busy_state(self, write: Write) -> str:
        return "Updating"

    def derive(self, store: Store, resource: Resource) -> Json:
        """Properties that are worked out on each read."""
        return {}


def check_zones(write: Write, resource: Resource) -> list[str]:
    zones = read_list(resource.envelope, "zones", str)
    old = write.before(resource)
    if old and set(old.envelope.get("zones", ())) != set(zones):
        message = f"The zones of {resource.id} are fixed at creation."
        raise ArmError("ResourceAvailabilityZonesCannotBeModified", message)
    offered = write.settings.zones_in(resource.location)
    if not old and (missing := sorted(set(zones) - set(offered))):
        code = "InvalidAvailabilityZone" if offered else "LocationNotSupportAvailabilityZones"
        raise ArmError(code, f"{resource.location} has no zone {missing[0]}.")
    return zones
