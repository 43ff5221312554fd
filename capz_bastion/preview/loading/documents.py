"""From YAML or JSON text to documents, read as kubectl reads them.

We build values from libyaml's events ourselves. PyYAML's composer recurses in C until the
process dies, keeps no lines, lets a duplicate key win, and quotes the input in its errors.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from capz_bastion.model.keys import is_private
from capz_bastion.preview.loading.files import Text
from capz_bastion.preview.loading.lines import Map, Seq
from capz_bastion.preview.report import Located
from capz_bastion.reasons import Reason

DEEPEST = 100
# Aliases may add this many characters to the input, and this multiple of what is written.
_ALIAS_ALLOWANCE, _ALIAS_FACTOR = 1 << 20, 20
_NODE_WEIGHT = 8

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def _spellings(*words: str) -> Iterator[str]:
    return (form for word in words for form in (word, word.capitalize(), word.upper()))


_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(_spellings("", "~", "null")),
    **dict.fromkeys(_spellings("true", "yes", "y", "on"), True),
    **dict.fromkeys(_spellings("false", "no", "n", "off"), False),
}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<octal>0[0-7]{1,21})|(?P<whole>0|[1-9]\d{0,18}|0x[\da-fA-F]{1,16}|0o[0-7]{1,21})"
    r"|(?:\d{1,20}\.\d{0,20}|\.\d{1,20})(?:[eE][-+]?\d\d?)?)",
    re.ASCII,
)
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_BLANK = re.compile(r"\s*")
_ESCAPE = re.compile(r"\\\\|(\\u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2})")
_INNER_MARK = re.compile("^\ufeff", re.MULTILINE)


@dataclass(frozen=True)
class Document:
    file: str
    line: int
    value: Any


@dataclass(slots=True)
class _Node:
    value: Any
    line: int
    anchor: str | None = None
    # Its size and depth with every alias written out.
    weight: int = _NODE_WEIGHT
    height: int = 0
    # For a scalar, as written. For a mapping being read, the key that awaits its value.
    text: str | None = None
    key: "_Node | None" = None
    is_merge: bool = False
    merges: tuple[Map, ...] = ()


class _Refused(Exception):
    """The rest of the text can't be read."""


class Reader:
    """Reads texts against one allowance for aliases, and notes their mistakes in `errors`."""

    def __init__(self, errors: list[Located]) -> None:
        self._errors = errors
        self._allowance = _ALIAS_ALLOWANCE
        self._file = ""
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}

    def documents(self, text: Text) -> Iterator[Document]:
        """The documents that aren't empty and have no mistake."""
        self._file = text.file
        # Files that were joined with `cat` have a byte order mark at each seam.
        for first_line, piece in _pieces(_INNER_MARK.sub("", text.content)):
            self._open = []
            try:
                yield from self._parse(piece, first_line)
            except yaml.MarkedYAMLError as error:
                line = first_line + (error.problem_mark.line if error.problem_mark else 0)
                if "nesting depth" in str(error.problem):  # libyaml looks ahead of its events.
                    self._note_depth(line)
                    return
                cause = f"this is not valid YAML or JSON: {error.problem}"
                self._note(Reason.INVALID_YAML, cause, "check its indentation and quotes", line)
            except yaml.reader.ReaderError as error:
                line = first_line + piece.encode()[: error.position].count(b"\n")
                self._note(Reason.INVALID_YAML, "this holds a control character", "remove it", line)
            except _Refused:
                return

    def _parse(self, text: str, first_line: int) -> Iterator[Document]:
        known_errors = len(self._errors)
        events: Iterator[Any] = yaml.parse(text, _Parser)
        for event in events:
            line = first_line + event.start_mark.line
            match event:
                case yaml.ScalarEvent():
                    node = self._scalar(event, line)
                case yaml.CollectionStartEvent():
                    self._check_depth(1, line)
                    value = Map() if isinstance(event, yaml.MappingStartEvent) else Seq()
                    self._open.append(_Node(value, line, event.anchor, height=1))
                    continue
                case yaml.CollectionEndEvent():
                    node = _merged(self._open.pop())
                case yaml.AliasEvent():
                    node = self._alias(event.anchor or "", line)
                case _:
                    self._anchors, known_errors = {}, len(self._errors)
                    continue
            if node.anchor:
                self._anchors[node.anchor] = node
            if self._open:
                self._add(self._open[-1], node)
            elif node.value is not None and len(self._errors) == known_errors:
                yield Document(self._file, node.line, node.value)

    def _scalar(self, event: Any, line: int) -> _Node:
        text, weight = event.value, _NODE_WEIGHT + len(event.value)
        self._allowance += _ALIAS_FACTOR * weight
        bare = event.tag in _TYPED or (event.tag is None and not event.style)
        value = _resolve(text) if bare else text
        return _Node(value, line, event.anchor, weight, text=text, is_merge=bare and text == "<<")

    def _alias(self, name: str, line: int) -> _Node:
        if (node := self._anchors.get(name)) is None:
            cause = "this alias names no anchor that is complete before it"
            self._note(
                Reason.INVALID_YAML, cause, "define the anchor first, or quote the text", line
            )
            raise _Refused
        self._check_depth(node.height, line)
        if node.weight > self._allowance:
            cause = "aliases multiply the input beyond what any manifest needs"
            self._note(Reason.INPUT_TOO_LARGE, cause, "use fewer aliases within aliases", line)
            raise _Refused
        self._allowance -= node.weight
        return _Node(node.value, line, None, node.weight, node.height, node.text)

    def _check_depth(self, height: int, line: int) -> None:
        if len(self._open) + height > DEEPEST:
            self._note_depth(line)
            raise _Refused

    def _note_depth(self, line: int) -> None:
        cause, fix = f"this is nested more than {DEEPEST} deep", "check its brackets and indents"
        self._errors.append(Located(Reason.INPUT_TOO_LARGE, cause, fix, "", self._file, line))

    def _add(self, parent: _Node, node: _Node) -> None:
        parent.weight += node.weight
        parent.height = max(parent.height, node.height + 1)
        if isinstance(parent.value, Seq):
            parent.value.append(node.value)
            parent.value.lines.append(node.line)
        elif parent.key is None:
            parent.key = node
        else:
            self._set(parent, parent.key, node.value)
            parent.key = None

    def _set(self, parent: _Node, key: _Node, value: Any) -> None:
        if key.is_merge:
            sources = value if isinstance(value, Seq) else [value]
            if all(isinstance(source, Map) for source in sources) and not parent.merges:
                parent.merges = tuple(sources)
            else:
                cause = "a mapping takes one <<, which merges only mappings"
                self._note(Reason.INVALID_YAML, cause, "write <<: [*first, *second]", key.line)
        elif (name := _name(key)) is None:
            fix = "quote it, or render the template that it is part of"
            self._note(Reason.INVALID_YAML, "this key is not a name", fix, key.line)
        elif name in parent.value:
            cause = f"this key is already set on line {parent.value.lines[name]}"
            self._note(
                Reason.DUPLICATE_KEY, cause, "keep one, or put --- between two objects", key.line
            )
        else:
            parent.value[name], parent.value.lines[name] = value, key.line

    def _note(self, reason: Reason, cause: str, fix: str, line: int) -> None:
        field = "".join(map(_segment, self._open)).removeprefix(".")
        # What a broken Secret's data shows as a key may be part of a value.
        field = re.sub(r"(\b(?:data|stringData)\b).*", r"\1", field, flags=re.DOTALL)
        self._errors.append(Located(reason, cause, fix, field, self._file, line))


def _name(key: _Node | None) -> str | None:
    return None if key is None or key.text is None or is_private(key.text) else key.text


def _segment(node: _Node) -> str:
    if isinstance(node.value, Seq):
        return f"[{len(node.value)}]"
    return f".{name[:80]}" if (name := _name(node.key)) else ""


def _merged(node: _Node) -> _Node:
    for source in node.merges:
        for name, value in source.items():
            if name not in node.value:
                node.value[name], node.value.lines[name] = value, source.lines[name]
    return node


def _resolve(text: str) -> Any:
    """Unlike PyYAML, kubectl has no dates, and no base 60 to misread an IPv6 address in."""
    if number := _NUMBER.fullmatch(text):
        if number["octal"] or number["whole"]:
            return int(text, 8 if number["octal"] else 0)
        return int(real) if (real := float(text)).is_integer() else real
    return _WORDS.get(text, text)


def _pieces(text: str) -> list[tuple[int, str]]:
    """The text as YAML, with first lines. YAML lacks JSON's streams and its surrogate pairs."""
    pieces, start, line = [], 0, 1
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: None)
    while (blank := _BLANK.match(text, start)) and blank.end() < len(text):
        line += blank[0].count("\n")
        try:
            _, start = decoder.raw_decode(text, blank.end())
        except (ValueError, RecursionError):
            return [(1, text)]
        piece = text[blank.end() : start]
        pieces.append((line, _ESCAPE.sub(_joined, piece)))
        line += piece.count("\n")
    return pieces


def _joined(escape: re.Match[str]) -> str:
    return str(json.loads(f'"{escape[1]}"')) if escape[1] else escape[0]
