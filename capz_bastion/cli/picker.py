"""Choosing among the machines that a name could mean. Only a person at a terminal is asked."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from capz_bastion.cli.output import is_interactive, print_notice, print_table

if TYPE_CHECKING:
    from capz_bastion.connect.targets import Target


def pick_target(targets: Sequence["Target"], query: str) -> "Target":
    """Like `choose_target`. Call it before anything is opened: a signal ends the process here."""
    from capz_bastion.connect.targets import choose_target, matching_targets

    found = matching_targets(targets, query)
    if len(found) < 2 or not is_interactive():
        return choose_target(targets, query)
    with _default_signals():
        return _ask(found, query)


def _ask(found: Sequence["Target"], query: str) -> "Target":
    print_notice(f"{query} could be:")
    numbered = {str(number): target for number, target in enumerate(found, 1)}
    rows = ((n, t.name, t.address, t.role, t.zone, t.phase) for n, t in numbered.items())
    print_table(("#", "NAME", "ADDRESS", "ROLE", "ZONE", "PHASE"), rows, "  ", err=True)
    while True:
        typer.echo(f"Which one (1-{len(found)}, or a part of its name)? ", nl=False, err=True)
        if not (line := sys.stdin.readline()):
            raise typer.Abort
        if (answer := line.strip()) in numbered:
            return numbered[answer]
        # A mistyped number must not select the name that happens to hold it. A longer run of
        # digits is no slip of one key, and a name's random suffix can be all digits.
        is_row = answer.isdigit() and len(answer) <= len(str(len(found))) + 1
        named = [t for t in found if not is_row and answer in t.name]
        if len(named) == 1:
            return named[0]
        if is_row:
            print_notice(f"There is no row {answer}.")
        elif answer:
            print_notice(f"{len(named) or 'None'} of these names have {answer!r} in them.")


def pick_targets(targets: Sequence["Target"], queries: Sequence[str]) -> list["Target"]:
    """One machine for each name, and none twice."""
    return list(dict.fromkeys(pick_target(targets, query) for query in queries))


@contextmanager
def _default_signals() -> Iterator[None]:
    """asyncio's handlers can't run while a read blocks its loop."""
    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    handlers = {n: handler for n, handler in handlers.items() if callable(handler)}
    for number in handlers:
        signal.signal(number, signal.SIG_DFL)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
