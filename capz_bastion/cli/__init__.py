"""The command line: a module for each command, with its flags, a library call and its output.

A command imports what it needs when it runs, so that `--help` and `plan` start quickly.
"""

import gc
import os
import sys

from capz_bastion.errors import BastionError

_CONNECTION_FLAGS = ("--kubeconfig", "--context", "--namespace", "-n")


def _command_first(words: list[str]) -> list[str]:
    """kubectl takes these flags before the command too, and people's aliases put them there."""
    at = 0
    while at < len(words) and words[at].startswith(_CONNECTION_FLAGS):
        at += 2 if words[at] in _CONNECTION_FLAGS else 1
    return [*words[at : at + 1], *words[:at], *words[at + 1 :]]


def main() -> None:
    words = _command_first(sys.argv[1:])
    command = words[0] if words else None
    if command == "plan":
        # `plan` is short and makes few reference cycles, so garbage collection only slows it.
        gc.set_threshold(200_000)
        # Otherwise pydantic reads the metadata of every installed package.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from capz_bastion.cli.commands import build_app
    from capz_bastion.cli.output import print_findings

    try:
        build_app(command)(words)
    except BastionError as error:
        print_findings("error", error.findings)
        sys.exit(1)
    finally:
        gc.freeze()  # Skips the garbage collection at exit.
