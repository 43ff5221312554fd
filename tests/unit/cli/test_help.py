"""Every command explains itself, and the shell can complete it."""

import os
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from capz_bastion.cli.commands import build_app


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name)


@pytest.mark.parametrize("path", list(commands(get_command(build_app()))), ids=" ".join)
def test_help_has_an_example_of_the_command(path):
    result = CliRunner().invoke(build_app(), [*path, "--help"])
    example = " ".join(result.output.partition("Example:")[2].split())
    assert f"capz-bastion {' '.join(path)}" in example


def test_the_shell_completes_commands():
    words = {"COMP_WORDS": "capz-bastion re", "COMP_CWORD": "1"}
    env = os.environ | words | {"_CAPZ_BASTION_COMPLETE": "complete_bash"}
    program = f"{sys.prefix}/bin/capz-bastion"
    completed = subprocess.run([program], env=env, capture_output=True, text=True, check=True)
    assert sorted(completed.stdout.split()) == ["restart", "resume", "revoke"]
