"""The container image holds the package without its sandbox."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def cli(tmp_path_factory):
    """Runs a copy of the package, without the folders that .dockerignore takes out of it."""
    folder = tmp_path_factory.mktemp("image")
    shutil.copytree(ROOT / "capz_bastion", folder / "capz_bastion")
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("capz_bastion/"):
            shutil.rmtree(folder / line)
    assert not (folder / "capz_bastion/sandbox").exists()

    def run(*words):
        command = [sys.executable, "-m", "capz_bastion", *words]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.parametrize("command", ["demo", "sandbox install", "sandbox up --dir sandbox"])
def test_a_command_that_needs_the_sandbox_says_where_to_get_it(cli, command):
    done = cli(*command.split())
    assert done.returncode == 1
    error, fix = done.stderr.splitlines()
    assert error.startswith("error: SandboxExtraMissing: ")
    assert "outside the image" in fix


def test_help_still_lists_the_commands(cli):
    done = cli("--help")
    assert done.returncode == 0, done.stderr
    assert "manifests" in done.stdout
