"""JSON as Kubernetes and Azure send it, and typed views of it.

A write replaces the whole object, so it must carry every field that we read, also those that we
don't know. A view therefore is the JSON object itself, with typed attributes for the fields that
we use. An absent field reads as the empty value of its type.
"""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

Json = dict[str, Any]

T = TypeVar("T")
V = TypeVar("V", bound="View")


def dig(value: Any, *path: str) -> Any:
    """The value at a path of keys, or None. For JSON that has no view, such as a user's file."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def merged(live: Json, changes: Json) -> Json:
    """Apply a JSON merge patch: mappings merge, None removes, and anything else replaces."""
    result = dict(live)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            below = merged(live.get(key) or {}, value)
            if below or key in live:
                result[key] = below
        else:
            result[key] = value
    return result


class View(dict[str, Any]):
    """Treat a view as read-only. To change an object, build a new body with `merged`."""

    @classmethod
    def wrap(cls, raw: Json | None) -> Self | None:
        return raw if raw is None or isinstance(raw, cls) else cls(raw)


class Attribute(Generic[T]):
    """A typed attribute of a view, read from a path of keys."""

    def __init__(self, convert: Callable[[Any], T], *path: str) -> None:
        self._convert, self._path = convert, path

    def __get__(self, view: View | None, owner: type | None = None) -> T:
        return self._convert(dig(view, *self._path))


def text(*path: str) -> Attribute[str]:
    return Attribute(lambda value: "" if value is None else str(value), *path)


def texts(*path: str) -> Attribute[list[str]]:
    return Attribute(lambda value: value or [], *path)


def text_map(*path: str) -> Attribute[dict[str, str]]:
    return Attribute(lambda value: value or {}, *path)


def number(*path: str) -> Attribute[int]:
    return Attribute(lambda value: int(value or 0), *path)


def flag(*path: str) -> Attribute[bool]:
    return Attribute(bool, *path)


def present(*path: str) -> Attribute[bool]:
    """True if the field is set, even to an empty value."""
    return Attribute(lambda value: value is not None, *path)


def one(view: type[V], *path: str) -> Attribute[V]:
    return Attribute(lambda value: view(value if isinstance(value, dict) else {}), *path)


def many(view: type[V], *path: str) -> Attribute[list[V]]:
    return Attribute(lambda value: [view(item) for item in value or ()], *path)
