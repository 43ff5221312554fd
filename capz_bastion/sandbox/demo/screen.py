"""The demo's output. Colour goes only to a terminal."""

import textwrap
from collections.abc import Iterable, Sequence

import typer
import yaml

from capz_bastion.api.raw import Json
from capz_bastion.text import printable

_INDENT = "  "
_WIDTH = 96
_COLOURS = {"open": "green", "closed": "blue", "OPEN": "red", "unknown": "yellow"}


def heading(number: int, total: int, title: str) -> None:
    line = f"[{number}/{total}] {title} ".ljust(_WIDTH, "-")
    typer.secho(f"\n{line}", fg="cyan", bold=True)


def say(text: str, indent: str = _INDENT) -> None:
    typer.echo(indent + printable(text))


def done(text: str) -> None:
    typer.echo(f"{_INDENT}{typer.style('ok', fg='green', bold=True)}  {printable(text)}")


def close(text: str) -> None:
    typer.secho(f"\n{text}", fg="green", bold=True)


def snippet(title: str, document: Json) -> None:
    text = yaml.safe_dump(document, default_flow_style=None, sort_keys=False, width=1000)
    typer.secho(f"{_INDENT}# {printable(title)}", dim=True)
    typer.echo(textwrap.indent(text, _INDENT))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns, with verdicts in colour and the first cell left out where it repeats."""
    cells = [[printable(cell) or "-" for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    widths[-1] = 0
    typer.secho(_INDENT + "   ".join(map(str.ljust, header, widths)), bold=True)
    above = None
    for first, *rest in cells:
        shown = zip(["" if first == above else first, *rest], widths, strict=True)
        typer.echo(_INDENT + "   ".join(_paint(cell, width) for cell, width in shown))
        above = first
    typer.echo()


def _paint(cell: str, width: int) -> str:
    return typer.style(cell.ljust(width), fg=_COLOURS.get(cell))
