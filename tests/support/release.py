"""An earlier release, taken from the repository's history and run with today's dependencies."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from capz_bastion.sandbox.processes import Child
from tests.support.lab import UNHURRIED

REPOSITORY = Path(__file__).resolve().parents[2]


def unpack(commit, folder):
    """Returns the variables that make `python -m capz_bastion` run it. Skips without it."""
    command = ["git", "-C", REPOSITORY, "archive", commit, "capz_bastion"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip(f"needs git and a clone with commit {commit}; try `git fetch --unshallow`")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    # Without the second, today's package in the working directory would come first.
    return {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}


def start_controller(lab, env):
    """In place of the Lab's own, so that the Lab stops it."""
    command = [sys.executable, "-m", "capz_bastion", "run", *UNHURRIED]
    lab.controller = lab.run(Child.start(command, lab.directory / "earlier.log", env=env))
