"""JSON values that remember their lines, and following a field's path through them."""

import re
from collections.abc import Iterator
from typing import Any

_INDEX = re.compile(r"\[(\d+)\]")
_END_OF_KEY = re.compile(r"[.\[\]]|$")


class Map(dict[str, Any]):
    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class Seq(list[Any]):
    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: list[int] = []


def follow(value: Any, field: str) -> Iterator[tuple[Any, Any]]:
    """Each container and key along a path such as `spec.subnets[0].name`, as far as it exists."""
    rest = f".{field}"
    while rest and (step := _next_step(value, rest)):
        key, rest = step
        yield value, key
        value = value[key]


def _next_step(value: Any, path: str) -> tuple[str | int, str] | None:
    if isinstance(value, list) and (index := _INDEX.match(path)) and int(index[1]) < len(value):
        return int(index[1]), path[index.end() :]
    if isinstance(value, dict):
        # A label's key may itself hold dots. None is longer than a DNS name and a word.
        for end in _END_OF_KEY.finditer(path, 1, 320):
            if (key := path[1 : end.start()]) in value:
                return key, path[end.start() :].removeprefix("]")
    return None
