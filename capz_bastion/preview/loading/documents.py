"""Parsing YAML or JSON text into documents, the way kubectl does.

We build the values from libyaml's events ourselves. PyYAML's loader crashes on deep nesting, drops
line numbers, accepts duplicate keys, and quotes the input, which may be secret, in its errors.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from capz_bastion.api import marks
from capz_bastion.api.parse import MOST_ERRORS
from capz_bastion.api.raw import dig
from capz_bastion.model.keys import is_private
from capz_bastion.preview.loading import pasting
from capz_bastion.preview.loading.files import FileText
from capz_bastion.preview.loading.lines import Located, Map, Seq
from capz_bastion.reasons import Reason

DEEPEST = 100
# Expanded aliases may add this many characters, plus this multiple of the text read so far.
_ALIAS_ALLOWANCE, _ALIAS_FACTOR = 1 << 20, 20
_NODE_SIZE = 8
# No object that fits in etcd has a longer list or mapping.
MOST_ENTRIES = 200_000
# Bounds the memory of all files together. A list or a mapping takes as much as several scalars.
MOST_VALUES, _COLLECTION_VALUES = 4_000_000, 3
# For a document's start, and for its end, so that empty ones count too.
_DOCUMENT_EDGE_VALUES = 10

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def _spellings(*words: str) -> Iterator[str]:
    return (form for word in words for form in (word, word.capitalize(), word.upper()))


_KEYWORDS: dict[str, bool | None] = {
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
_BYTE_ORDER_MARK = re.compile("^\ufeff", re.MULTILINE)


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
    # The size and the nesting depth, with all aliases expanded.
    size: int = _NODE_SIZE
    depth: int = 0
    # A scalar as it is written.
    text: str | None = None
    # What it counts towards `MOST_VALUES`.
    values: int = 1
    # In a mapping that is being read, the key whose value comes next.
    key: "_Node | None" = None
    is_merge: bool = False
    merges: tuple[Map, ...] = ()


class _Unreadable(Exception):
    """The rest of the text can't be read."""


class DocumentReader:
    """Parses files and adds their errors to `errors`. All files share the limits."""

    def __init__(self, errors: list[Located]) -> None:
        self._errors = errors
        self._allowance = _ALIAS_ALLOWANCE
        self._values_left = MOST_VALUES
        self._file = ""
        # The line of the piece on which the parser's last event ended.
        self._parsed_to = 0
        self._may_be_fenced = True
        # An odd space in the document that is being read. It counts only if we use that document.
        self._damage: pasting.Damage | None = None
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}

    def documents(self, text: FileText) -> Iterator[Document]:
        """The documents that aren't empty and have no error."""
        self._file = text.file
        # Files that were joined with `cat` may each have brought a byte order mark.
        content = text.content if text.content.isascii() else _BYTE_ORDER_MARK.sub("", text.content)
        for first_line, piece in _yaml_pieces(content):
            if self._values_left < 0 or len(self._errors) > MOST_ERRORS:
                return
            self._open, self._parsed_to, self._may_be_fenced = [], 0, True
            self._damage = None
            try:
                yield from self._parse(piece, first_line)
            except yaml.MarkedYAMLError as error:
                self._report_syntax(error, piece, first_line)
            except yaml.reader.ReaderError as error:
                line = first_line + piece.encode()[: error.position].count(b"\n")
                self._report(Reason.INVALID_YAML, "found a control character", "remove it", line)
            except _Unreadable:
                return

    def _report_syntax(self, error: yaml.MarkedYAMLError, text: str, first_line: int) -> None:
        mark, problem = error.problem_mark, str(error.problem)
        line, column = (mark.line, mark.column) if mark else (0, 0)
        if "nesting depth" in problem:  # libyaml's limit can precede ours.
            self._report_depth(first_line + line)
        elif self._damage:
            self._report_damage(self._damage, 0)
        elif damage := pasting.behind_error(text, problem, self._parsed_to, line, column):
            self._report_damage(damage, first_line)
        else:
            cause, fix = (
                f"this is not valid YAML or JSON: {problem}",
                "check its indentation and quotes",
            )
            self._report(Reason.INVALID_YAML, cause, fix, first_line + line)

    def _report_damage(self, damage: pasting.Damage, first_line: int) -> None:
        place = "", self._file, first_line + damage.line
        self._errors.append(Located(Reason.INVALID_YAML, damage.cause, damage.fix, *place))

    def _parse(self, text: str, first_line: int) -> Iterator[Document]:
        known_errors = len(self._errors)
        events: Iterator[Any] = yaml.parse(text, _Parser)
        for event in events:
            line = first_line + event.start_mark.line
            self._parsed_to = event.end_mark.line
            if len(self._errors) > MOST_ERRORS:
                raise _Unreadable
            match event:
                case yaml.ScalarEvent():
                    if not (event.style or event.value.isascii()):
                        self._check_spaces(event.value, line)
                    if not (self._open or event.style):
                        self._check_fence(text, self._parsed_to, first_line)
                    self._count(1, line)
                    node = self._scalar(event, line)
                case yaml.CollectionStartEvent():
                    self._check_depth(1, line)
                    value = Map() if isinstance(event, yaml.MappingStartEvent) else Seq()
                    self._count(_COLLECTION_VALUES, line)
                    self._open.append(
                        _Node(value, line, event.anchor, depth=1, values=_COLLECTION_VALUES)
                    )
                    continue
                case yaml.CollectionEndEvent():
                    node = _merged(self._open.pop())
                case yaml.AliasEvent():
                    node = self._alias(event.anchor or "", line)
                case _:
                    self._count(_DOCUMENT_EDGE_VALUES, line)
                    self._anchors, self._damage, known_errors = {}, None, len(self._errors)
                    continue
            if node.anchor:
                self._anchors[node.anchor] = node
            if self._open:
                self._add(self._open[-1], node)
            elif self._damage and (len(self._errors) > known_errors or _may_be_ours(node.value)):
                del self._errors[known_errors:]  # They most likely follow from it.
                self._report_damage(self._damage, 0)
                raise _Unreadable
            elif node.value is not None and len(self._errors) == known_errors:
                yield Document(self._file, node.line, node.value)

    def _scalar(self, event: Any, line: int) -> _Node:
        text, size = event.value, _NODE_SIZE + len(event.value)
        self._allowance += _ALIAS_FACTOR * size
        bare = event.tag in _TYPED or (event.tag is None and not event.style)
        value = _resolve(text) if bare else text
        return _Node(value, line, event.anchor, size, text=text, is_merge=bare and text == "<<")

    def _alias(self, name: str, line: int) -> _Node:
        if (node := self._anchors.get(name)) is None:
            cause = "this alias refers to an anchor that is not fully defined before it"
            fix = "define the anchor first, or quote the text"
            self._report(Reason.INVALID_YAML, cause, fix, line)
            raise _Unreadable
        self._check_depth(node.depth, line)
        if node.size > self._allowance:
            cause = "the aliases expand to far more text than a manifest needs"
            self._report(Reason.INPUT_TOO_LARGE, cause, "use fewer aliases within aliases", line)
            raise _Unreadable
        self._allowance -= node.size
        self._count(node.values, line)
        return _Node(node.value, line, None, node.size, node.depth, node.text, node.values)

    def _check_fence(self, text: str, last_line: int, first_line: int) -> None:
        """Prose and the fence after it parse as a document of text. Look only once in a piece."""
        if self._may_be_fenced and (damage := pasting.fence_in(text, last_line)):
            self._report_damage(damage, first_line)
            raise _Unreadable
        self._may_be_fenced = False

    def _check_spaces(self, text: str, line: int) -> None:
        parent = self._open[-1] if self._open else None
        if parent and parent.key and parent.key.line == line:
            return  # A field's text may hold any character.
        is_key = parent is not None and isinstance(parent.value, Map) and parent.key is None
        self._damage = self._damage or pasting.in_scalar(text, line, is_key=is_key)

    def _count(self, values: int, line: int) -> None:
        self._values_left -= values
        if self._values_left < 0:
            cause, fix = "the input holds millions of values", "plan fewer objects at once"
        elif self._open and len(self._open[-1].value) >= MOST_ENTRIES:
            cause = f"this list or mapping has more than {MOST_ENTRIES:,} entries"
            fix = "pass only the manifests of clusters"
        else:
            return
        self._errors.append(Located(Reason.INPUT_TOO_LARGE, cause, fix, "", self._file, line))
        raise _Unreadable

    def _check_depth(self, depth: int, line: int) -> None:
        if len(self._open) + depth > DEEPEST:
            self._report_depth(line)
            raise _Unreadable

    def _report_depth(self, line: int) -> None:
        cause, fix = f"this is nested more than {DEEPEST} deep", "check its brackets and indents"
        self._errors.append(Located(Reason.INPUT_TOO_LARGE, cause, fix, "", self._file, line))

    def _add(self, parent: _Node, node: _Node) -> None:
        parent.size += node.size
        parent.values += node.values
        parent.depth = max(parent.depth, node.depth + 1)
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
                cause = "a mapping may have only one <<, and that can merge only mappings"
                self._report(Reason.INVALID_YAML, cause, "write <<: [*first, *second]", key.line)
        elif (name := _name(key)) is None:
            fix = "quote it, or render the template that it is part of"
            self._report(Reason.INVALID_YAML, "this key is not a field name", fix, key.line)
        elif name in parent.value:
            cause = f"this key is already set on line {parent.value.lines[name]}"
            fix = "keep one, or put --- between two objects"
            self._report(Reason.DUPLICATE_KEY, cause, fix, key.line)
        else:
            parent.value[name], parent.value.lines[name] = value, key.line

    def _report(self, reason: Reason, cause: str, fix: str, line: int) -> None:
        field = "".join(map(_segment, self._open)).removeprefix(".")
        # In a malformed Secret, part of a value can be parsed as a key, so hide the keys.
        field = re.sub(r"(\b(?:data|stringData)\b).*", r"\1", field, flags=re.DOTALL)
        self._errors.append(Located(reason, cause, fix, field, self._file, line))


def _may_be_ours(document: Any) -> bool:
    """False for an object of another project, such as a ConfigMap, which may hold any text."""
    kind, version = dig(document, "kind"), dig(document, "apiVersion")
    if not (isinstance(kind, str) and isinstance(version, str)):
        return True
    return marks.CAPI_GROUP in version or kind.endswith(("List", "Secret", "Namespace"))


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
    """An unquoted scalar. Unlike PyYAML, kubectl reads no dates and no base 60, such as 1:2:3."""
    if number := _NUMBER.fullmatch(text):
        if number["octal"] or number["whole"]:
            return int(text, 8 if number["octal"] else 0)
        return int(real) if (real := float(text)).is_integer() else real
    return _KEYWORDS.get(text, text)


def _yaml_pieces(text: str) -> list[tuple[int, str]]:
    """Each piece with its first line. YAML can't read a JSON stream or escaped surrogate pairs."""
    if sum(map(text.count, "[{,")) > MOST_VALUES:
        return [(1, text)]  # `json` would build them all, where our own parser stops early.
    pieces, start, line = list[tuple[int, str]](), 0, 1
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: None)
    while (blank := _BLANK.match(text, start)) and blank.end() < len(text):
        if len(pieces) == MOST_ENTRIES:
            return [(1, text)]
        line += blank[0].count("\n")
        try:
            _, start = decoder.raw_decode(text, blank.end())
        except (ValueError, RecursionError):
            return [(1, text)]
        piece = text[blank.end() : start]
        pieces.append((line, _ESCAPE.sub(_decode_surrogates, piece)))
        line += piece.count("\n")
    return pieces


def _decode_surrogates(escape: re.Match[str]) -> str:
    return str(json.loads(f'"{escape[1]}"')) if escape[1] else escape[0]
