"""Writes Kubernetes objects as Helm templates. It knows nothing of our objects or values."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import indent

import yaml

# Made by `inside`. No manifest has a NUL of its own.
_INSIDE = re.compile("\0(.*?)\0")


@dataclass(frozen=True)
class Value:
    """A template expression. It is written as JSON, so text stays text whatever it holds."""

    expression: str


@dataclass(frozen=True)
class When:
    """A field or an item that is there only if the condition holds."""

    condition: str
    then: object


@dataclass(frozen=True)
class Each:
    """In a list, all the items of a template expression."""

    expression: str


def inside(expression: str) -> str:
    """Stands for a text value, in a string that other code may build on."""
    return f"\0{expression}\0"


def if_set(expression: str) -> When:
    return When(expression, Value(expression))


def documents(*objects: object) -> str:
    """A `When` among them holds a list of further objects."""
    return "".join(
        _only_if(obj.condition, documents(*obj.then))
        if isinstance(obj, When) and isinstance(obj.then, list)
        else f"---\n{_block(obj)}"
        for obj in objects
    )


def _only_if(condition: str, text: str) -> str:
    return f"{{{{- if {condition} }}}}\n{text}{{{{- end }}}}\n"


def _block(node: object) -> str:
    if isinstance(node, dict):
        return "".join(_entry(key, value) for key, value in node.items())
    assert isinstance(node, list)
    return "".join(_entry(None, item) for item in node)


def _entry(key: str | None, value: object) -> str:
    """A field, or without a key an item of a list."""
    if isinstance(value, When):
        return _only_if(value.condition, _entry(key, value.then))
    if isinstance(value, Each):
        return f"{{{{- range {value.expression} }}}}\n{_entry(None, Value('.'))}{{{{- end }}}}\n"
    if not any(map(_is_dynamic, _leaves(value))):
        plain = json.loads(json.dumps({key: value} if key else [value]))  # Without YAML aliases.
        # Alerts have templates of their own, which are for Prometheus.
        return yaml.safe_dump(plain, sort_keys=False, width=100).replace("{{", '{{ "{{" }}')
    lead = f"{key}:" if key else "-"
    if isinstance(value, Value):
        return f"{lead} {{{{ {value.expression} | toJson }}}}\n"
    if isinstance(value, str):
        return _entry(key, _joined(value))
    body = indent(_block(value), "  ")
    return f"{lead}\n{body}" if key or body.startswith("  {{") else f"-{body[1:]}"


def _joined(text: str) -> Value:
    pieces = enumerate(_INSIDE.split(text))
    words = [piece if at % 2 else json.dumps(piece) for at, piece in pieces if piece]
    return Value(" ".join(["print", *words]) if len(words) > 1 else words[0])


def _is_dynamic(leaf: object) -> bool:
    return isinstance(leaf, Value | When | Each) or (isinstance(leaf, str) and "\0" in leaf)


def _leaves(node: object) -> Iterator[object]:
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _leaves(child)
    else:
        yield node
