"""The output of `exec`: lines as they come, each with its machine's name, or JSON at the end."""

import codecs
from collections.abc import Sequence

import typer

from capz_bastion.cli.options import Format
from capz_bastion.cli.output import print_json, print_notice
from capz_bastion.connect.remote import Buffer, Outcome, Sink
from capz_bastion.connect.targets import Target
from capz_bastion.text import printable, some_of

MOST_JSON_BYTES = 1 << 20
_LONGEST_LINE = 1 << 16


class Lines:
    """A sink that prints whole lines, so that those of two machines never mix."""

    def __init__(self, name: str, *, err: bool) -> None:
        self._name, self._err, self._rest = name, err, ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def __call__(self, piece: bytes) -> bool:
        *lines, self._rest = (self._rest + self._decoder.decode(piece)).split("\n")
        self._print(lines)
        if len(self._rest) > _LONGEST_LINE:
            self.flush()
        return True

    def flush(self) -> None:
        self._print([self._rest] if self._rest else [])
        self._rest = ""

    def _print(self, lines: list[str]) -> None:
        # Only tabs stay. With other control characters a node could pass for another.
        texts = ("\t".join(map(printable, line.rstrip("\r").split("\t"))) for line in lines)
        typer.echo("".join(f"{self._name}: {text}\n" for text in texts), nl=False, err=self._err)


class Report:
    def __init__(self, targets: Sequence[Target], output: Format) -> None:
        self._targets, self._as_json = targets, output is Format.JSON
        self._outcomes = dict.fromkeys(targets, Outcome(error="interrupted"))
        self._buffers = {t: (Buffer(MOST_JSON_BYTES), Buffer(MOST_JSON_BYTES)) for t in targets}
        self._lines = {t: (Lines(t.query, err=False), Lines(t.query, err=True)) for t in targets}

    def sinks(self, target: Target) -> tuple[Sink, Sink]:
        """For standard output and standard error."""
        return self._buffers[target] if self._as_json else self._lines[target]

    def add(self, target: Target, outcome: Outcome) -> None:
        self._outcomes[target] = outcome
        for lines in self._lines[target]:
            lines.flush()
        if outcome.problem and not self._as_json:
            print_notice(f"error: {target.query}: {outcome.problem}")

    @property
    def failed(self) -> list[Target]:
        return [target for target in self._targets if self._outcomes[target].problem]

    @property
    def unreached(self) -> list[Target]:
        return [target for target in self._targets if self._outcomes[target].is_ssh_failure]

    def print(self) -> None:
        if self._as_json:
            print_json({"version": 1, "results": [*map(self._result, self._targets)]})
        if names := [target.query for target in self.failed]:
            print_notice(f"Failed on {len(names)} of {len(self._targets)}: {some_of(names, 10)}")

    def _result(self, target: Target) -> dict[str, object]:
        outcome, (stdout, stderr) = self._outcomes[target], self._buffers[target]
        return {
            "name": target.query,
            "succeeded": not outcome.problem,
            "exitStatus": outcome.status,
            "error": outcome.error,
            "stdout": stdout.text,
            "stderr": stderr.text,
            "truncated": stdout.is_cut or stderr.is_cut,
        }
