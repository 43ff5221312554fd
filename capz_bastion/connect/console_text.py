"""Turning what a machine wrote to its serial console into plain text."""

import re

_ESCAPE = re.compile(
    # Colours and cursor moves; titles and other strings, to the line's end at most; the short ones.
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"
    r"|\x1b[]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"
    r"|\x1b[ -/]*[0-~]"
)


def console_lines(log: bytes) -> list[str]:
    """Without escape codes or control characters. A line that was drawn again is a new line."""
    text = _ESCAPE.sub("", log.decode(errors="replace")).replace("\0", "")
    lines = text.rstrip("\r\n").split("\n")
    return [_visible(part) for line in lines for part in re.split(r"\r+", line.strip("\r"))]


def _visible(line: str) -> str:
    if line.isprintable():
        return line
    return "".join(char for char in line if char.isprintable() or char == "\t")
