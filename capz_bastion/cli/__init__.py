"""The command line: a module for each command, with its flags, a library call and its output.

A command imports what it needs when it runs, so that `--help` and `plan` start quickly.
"""

import gc
import os
import sys

from capz_bastion.errors import BastionError


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else None
    if command == "plan":
        # `plan` is short and makes few reference cycles, so garbage collection only slows it.
        gc.set_threshold(200_000)
        # Otherwise pydantic reads the metadata of every installed package.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from capz_bastion.cli.commands import build_app
    from capz_bastion.cli.output import print_findings

    try:
        build_app(command)()
    except BastionError as error:
        print_findings("error", error.findings)
        sys.exit(1)
    finally:
        gc.freeze()  # Skips the garbage collection at exit.
