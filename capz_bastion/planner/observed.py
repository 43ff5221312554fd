"""The live state of Azure and Kubernetes, as answers to the planner's queries.

Only the planner knows what it needs to read. It runs against the answers so far, and each query
without an answer is noted and reads as "absent". The caller fetches those answers and plans
again, until a run makes no new query; only that run counts. So there is no list of things to
read that has to be kept in step with the planner, and nothing is read that no decision uses.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json
from capz_bastion.errors import BastionError, Waiting
from capz_bastion.model.azure import R
from capz_bastion.reasons import Reason

T = TypeVar("T")
K = TypeVar("K", bound=KubeObject)


@dataclass(frozen=True)
class ResourceQuery:
    """An Azure resource. The answer is its JSON, or None."""

    id: str = field(compare=False)
    key: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", self.id.lower())


@dataclass(frozen=True)
class CollectionQuery:
    """The resources of one type in a resource group. The answer is a list of their JSON."""

    path: str


@dataclass(frozen=True)
class SizesQuery:
    """A region's VM sizes. The answer maps lower-case names to SKUs, or is None when offline."""

    location: str


@dataclass(frozen=True)
class ObjectQuery:
    """A Kubernetes object in the Bastion's namespace. The answer is its JSON, or None."""

    kind: str
    name: str


@dataclass(frozen=True)
class ControlPlaneQuery:
    """A control plane of any provider, in that namespace. The answer is its JSON, or None."""

    kind: str
    name: str


@dataclass(frozen=True)
class ListQuery:
    """The objects in that namespace with some labels; None stands for any value."""

    kind: str
    labels: tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class HostKeyQuery:
    """A new private key in OpenSSH's format. Asking for it keeps randomness out of the planner."""

    replica: str


Query = (
    ResourceQuery
    | CollectionQuery
    | SizesQuery
    | ObjectQuery
    | ControlPlaneQuery
    | ListQuery
    | HostKeyQuery
)


@dataclass
class Observed:
    # An answer may be the error with which the read failed: asking then raises it.
    answers: dict[Query, Any] = field(default_factory=dict)
    unanswered: dict[Query, None] = field(default_factory=dict)
    _will_rerun: bool = False  # It stays false for a subclass that answers each query at once.

    def ask(self, query: Query) -> Any:
        if query not in self.answers:
            self.unanswered[query] = None
        answer = self.answers.get(query)
        if isinstance(answer, BastionError):
            raise answer
        return answer

    def azure(self, resource_id: str) -> Json | None:
        found: Json | None = self.ask(ResourceQuery(resource_id)) if resource_id else None
        return found

    def resource(self, view: type[R], resource_id: str) -> R | None:
        return view.wrap(self.azure(resource_id))

    def object(self, kind: type[K], name: str) -> K | None:
        return kind.wrap(self.ask(ObjectQuery(kind.__name__, name)))

    def objects(self, kind: type[K], labels: dict[str, str | None]) -> list[K]:
        found = self.ask(ListQuery(kind.__name__, tuple(labels.items()))) or []
        return [obj if isinstance(obj, kind) else kind(obj) for obj in found]

    def stop_if_incomplete(self) -> None:
        """End a run that has unanswered queries, because its result would be discarded."""
        if self.unanswered and self._will_rerun:
            raise Waiting(Reason.NOT_OBSERVED, "some queries have no answer yet")

    def rounds(self, decide: Callable[[], T]) -> Generator[list[Query], None, T]:
        """Run `decide` and yield the queries to answer, until it makes no new one."""
        while True:
            self._will_rerun = True
            self.unanswered.clear()
            try:
                decision = decide()
                if not self.unanswered:
                    return decision
            except BastionError:
                if not self.unanswered:
                    raise
            yield list(self.unanswered)
