"""What a chat, a wiki or an editor does to YAML, and how to name it: tabs, fences, odd spaces."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

# These patterns are compiled on first use: most runs need none, and `plan` has to start quickly.
# These characters look like a space or like nothing, and YAML takes them for letters.
_ODD = "[\u00a0\u00ad\u1680\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]"
_IN_KEY = f"^{_ODD}|{_ODD}$|:{_ODD}"
# What was meant as an indent, a list's item or a field.
_IN_STRUCTURE = rf"[ -]*+(?:{_ODD}|[\w./\"'-]++:{_ODD})"
_AFTER_VALUE = rf"[\"'\]}},|>] *{_ODD}"
_AS_STRUCTURE = rf"{_ODD}++(?:$|[-#])|-{_ODD}|{_ODD}*+[\w./-]++:{_ODD}"
_FENCES = ("```", "~~~")
# Each line, as libyaml counts them.
_LINE = "([^\r\n\x85\u2028\u2029]*)(?:\r\n|[\r\n\x85\u2028\u2029]|$)"


@dataclass(frozen=True)
class Damage:
    cause: str
    fix: str
    # From 0, as the parser counts.
    line: int


def odd_space_in(text: str) -> str:
    """Such as `a no-break space (U+00A0)`, or "" if it has none."""
    if not (found := re.search(_ODD, text)):
        return ""
    name = unicodedata.name(found[0]).lower()
    return f"{'an' if name[0] in 'aeio' else 'a'} {name} (U+{ord(found[0]):04X})"


def in_scalar(text: str, line: int, *, is_key: bool) -> Damage | None:
    """For an unquoted key, or an unquoted value that starts its line. These parse, but wrongly."""
    found = re.search(_IN_KEY, text) if is_key else re.match(_AS_STRUCTURE, text)
    return _odd_space(found[0], line) if found else None


def fence_in(text: str, last_line: int) -> Damage | None:
    lines = enumerate(islice(_lines(text), last_line + 1))
    return next((_fence(number) for number, line in lines if line.startswith(_FENCES)), None)


def behind_error(text: str, problem: str, since: int, line: int, column: int) -> Damage | None:
    """The likely cause of a syntax error. The parser was still content at the line `since`."""
    odd = None
    for number, written in enumerate(islice(_lines(text), line + 1)):
        if written.startswith(_FENCES) or (number == line and written.startswith(_FENCES, column)):
            return _fence(number)
        if (
            number >= since
            and not (odd or written.isascii())
            and not written.lstrip(" ").startswith("#")
        ):
            found = re.match(_IN_STRUCTURE, written) or re.search(_AFTER_VALUE, written)
            odd = _odd_space(found[0], number) if found else None
        if number == line and ("a tab" in problem or written[column : column + 1] == "\t"):
            cause = "this line is indented with a tab, which YAML forbids"
            return Damage(cause, "indent with spaces", number)
    return odd


def _fence(line: int) -> Damage:
    fix = "remove the lines with ``` or ~~~, and any text outside them"
    return Damage("this is a Markdown code fence, not YAML", fix, line)


def _odd_space(text: str, line: int) -> Damage:
    cause = f"this line has {odd_space_in(text)}, which YAML doesn't read as a space"
    return Damage(cause, "replace each with a plain space, or delete it", line)


def _lines(text: str) -> Iterator[str]:
    return (found[1] for found in re.finditer(_LINE, text))
