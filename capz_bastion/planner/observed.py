"""What has been observed, as answers to the planner's questions.

The planner alone knows what it needs to see. It runs against what is known so far, and every
question without an answer is noted and reads as "absent". The caller fetches those answers and
plans again, until a run has asked nothing new; only that run counts. So no list of things to
read has to be kept in step with the planner, and nothing is read that no decision uses.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from capz_bastion.api.base import Json
from capz_bastion.errors import BastionError, Waiting
from capz_bastion.reasons import Reason

T = TypeVar("T")


@dataclass(frozen=True)
class ResourceQuery:
    """An Azure resource. The answer is its JSON, or None."""

    id: str = field(compare=False)
    key: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", self.id.lower())


@dataclass(frozen=True)
class SizesQuery:
    """A region's VM sizes. The answer maps lower-case names to SKUs, or is None if unknowable."""

    location: str


@dataclass(frozen=True)
class ObjectQuery:
    """A Kubernetes object in the Bastion's namespace. The answer is its JSON, or None."""

    kind: str
    name: str


@dataclass(frozen=True)
class ListQuery:
    """The objects in that namespace with some labels; None stands for any value."""

    kind: str
    labels: tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class HostKeyQuery:
    """A fresh private key in OpenSSH's format. Asking for it keeps randomness out of here."""

    replica: str


Query = ResourceQuery | SizesQuery | ObjectQuery | ListQuery | HostKeyQuery


@dataclass
class Observed:
    # An answer may be the error with which the read failed: asking then raises it.
    answers: dict[Query, Any] = field(default_factory=dict)
    unanswered: dict[Query, None] = field(default_factory=dict)
    _settling: bool = False

    def ask(self, question: Query) -> Any:
        if question not in self.answers:
            self.unanswered[question] = None
        answer = self.answers.get(question)
        if isinstance(answer, BastionError):
            raise answer
        return answer

    def azure(self, resource_id: str) -> Json | None:
        found: Json | None = self.ask(ResourceQuery(resource_id)) if resource_id else None
        return found

    def object(self, kind: str, name: str) -> Json | None:
        found: Json | None = self.ask(ObjectQuery(kind, name))
        return found

    def objects(self, kind: str, labels: dict[str, str | None]) -> list[Json]:
        return self.ask(ListQuery(kind, tuple(labels.items()))) or []

    def checkpoint(self) -> None:
        """End a run early that won't count anyway."""
        if self.unanswered and self._settling:
            raise Waiting(Reason.NOT_OBSERVED, "there are open questions")

    def settle(self, decide: Callable[[], T]) -> Generator[list[Query], None, T]:
        """Yield the questions that `decide` needs answered, until it needs none."""
        self._settling = True
        while True:
            self.unanswered.clear()
            try:
                decision = decide()
                if not self.unanswered:
                    return decision
            except BastionError:
                if not self.unanswered:
                    raise
            yield list(self.unanswered)
