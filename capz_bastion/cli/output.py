"""Printing. Text from a cluster or a file is shown as text, never as markup or escape codes."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import typer

from capz_bastion.cli.hints import runnable
from capz_bastion.errors import Finding
from capz_bastion.text import printable

_COLOURS = {"error": "red", "warning": "yellow"}
# Where a spreadsheet would start a formula. In many countries it also ends a cell at a semicolon.
_FORMULA = re.compile(r"""(^|;)(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def is_interactive() -> bool:
    """Whether a person can see a question and answer it."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def print_json(document: Any) -> None:
    typer.echo(json.dumps(document, indent=2))


def print_notice(text: str) -> None:
    """For people, so it goes to standard error and stays out of a pipe."""
    typer.echo(printable(runnable(text)), err=True)


def print_findings(level: str, findings: Iterable[Finding], *, err: bool = True) -> None:
    for finding in findings:
        label = typer.style(f"{level}: {finding.reason}", fg=_COLOURS[level], bold=True)
        where = f"{finding.field}: " if finding.field else ""
        typer.echo(f"{label}: {printable(runnable(where + finding.cause))}", err=err)
        if finding.fix:
            typer.echo(f"  fix: {printable(runnable(finding.fix))}", err=err)


def person(name: str, *, verified: bool) -> str:
    return name if verified else f"{name} (unverified)".lstrip()


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line for each row. An apostrophe makes a spreadsheet take a formula as text."""
    text = io.StringIO()
    cells = ([_FORMULA.sub(r"\1'", printable(cell)) for cell in row] for row in (header, *rows))
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(cells)
    typer.echo(text.getvalue(), nl=False)


def scope_text(namespace: str | None, cluster: str | None) -> str:
    where = f"namespace {namespace}" if namespace else "any namespace"
    return f"for cluster {cluster} in {where}" if cluster else f"in {where}"


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "", *, err: bool = False
) -> None:
    """Columns as kubectl prints them: never wrapped, so that grep and awk work."""
    cells = [[printable(cell) or "-" for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        typer.echo(indent + "   ".join(padded).rstrip(), err=err)
