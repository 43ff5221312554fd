"""Line numbers: JSON values that remember their lines, and findings that point to one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from capz_bastion.errors import Finding

_INDEX = re.compile(r"\[(\d+)\]")
_END_OF_KEY = re.compile(r"[.\[\]]|$")


@dataclass(frozen=True)
class Located(Finding):
    """A finding in a file. Without a line it is about the whole file."""

    file: str = ""
    line: int | None = None

    @property
    def position(self) -> tuple[str, int, str]:
        return self.file, self.line or 0, self.field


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
        # A label's key may contain dots, so try each possible end, up to the longest valid key.
        for end in _END_OF_KEY.finditer(path, 1, 320):
            if (key := path[1 : end.start()]) in value:
                return key, path[end.start() :].removeprefix("]")
    return None
