"""Errors, warnings and notices as text."""

from collections.abc import Iterable, Iterator

import typer

from capz_bastion.errors import Finding
from capz_bastion.preview.loading.lines import Located
from capz_bastion.text import printable

_COLOURS = {"error": "red", "warning": "yellow", "notice": "cyan"}


def finding_lines(level: str, findings: Iterable[Finding]) -> Iterator[str]:
    for found in findings:
        label = typer.style(f"{level}: {found.reason}", fg=_COLOURS[level], bold=True)
        yield f"{label}: {printable(found.cause)}"
        place = found.file if isinstance(found, Located) else ""
        if isinstance(found, Located) and found.line:
            place = f"{place}:{found.line}"
        if where := ": ".join(filter(None, (place, found.field))):
            yield f"  at:  {printable(where)}"
        if found.fix:
            yield f"  fix: {printable(found.fix)}"
