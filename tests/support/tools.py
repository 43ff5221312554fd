"""Programs that only tests need. Each is fetched on first use, apart from the sandbox's."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from capz_bastion.sandbox.binaries import ensure_packages

FOLDER = Path(sys.prefix, "tools")
HELMS = ("3.19.0", "4.2.0")
# The oldest and the newest that pyproject.toml names.
PYTHONS = {"3.11": "3.11.17", "3.15": "3.15.1"}


def run(*command, **options):
    """A failure quotes what the command printed."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done


@cache
def _from_conda_forge(name, *packages):
    return asyncio.run(ensure_packages(FOLDER / name, packages))


def helm(version):
    return _from_conda_forge(f"helm-{version}", f"kubernetes-helm =={version}") / "helm"


def python(series):
    return _from_conda_forge(f"python-{series}", f"python =={PYTHONS[series]}") / "python"


def installer(name):
    """uv or pipx."""
    packages = "uv ==0.12.21", "pipx ==1.10.1", f"python =={PYTHONS['3.11']}"
    return _from_conda_forge("installers", *packages) / name


def promtool():
    """The one on the PATH, or Debian's: conda-forge's Prometheus comes without it."""
    if found := shutil.which("promtool"):
        return Path(found)
    if not shutil.which("apt-get"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs promtool, or apt to fetch it")
    FOLDER.mkdir(exist_ok=True)
    program = FOLDER / "promtool"
    with (FOLDER / "promtool.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            with TemporaryDirectory(dir=FOLDER) as scratch:
                _unpack_promtool(Path(scratch)).rename(program)
    return program


def _unpack_promtool(scratch):
    """With package lists of its own, so that it needs no root and installs no service."""
    (scratch / "lists/partial").mkdir(parents=True)
    own = ["-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
    run("apt-get", *own, "update")
    # Debian 12 has it inside `prometheus`, and later releases on its own.
    is_apart = run("apt-cache", *own, "search", "-n", "^promtool$").stdout
    run("apt-get", *own, "download", "promtool" if is_apart else "prometheus", cwd=scratch)
    run("dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch / "files")
    return scratch / "files/usr/bin/promtool"
