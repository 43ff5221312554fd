"""Debian trees from debootstrap, built once and kept in the user's cache."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest


def mirror():
    """The one that this machine's apt uses, unless DEBIAN_MIRROR names another. Else None."""
    if named := os.environ.get("DEBIAN_MIRROR"):
        return named
    if not shutil.which("apt-get"):
        return None
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return next(iter(subprocess.check_output(command, text=True).split()), None)


def skip_without(packages):
    """Root, a mirror, and these programs. `packages` names the one that has each."""
    if os.geteuid() != 0:
        pytest.skip("needs root")
    packages = {"debootstrap": "debootstrap", **packages}
    if missing := [package for name, package in packages.items() if not shutil.which(name)]:
        pytest.skip(f"needs `apt-get install {' '.join(missing)}`")
    if not mirror():
        pytest.skip("apt knows no Debian mirror: run `apt-get update`, or set DEBIAN_MIRROR")


def tree_of(suite, packages):
    """Don't write to it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    version = hashlib.sha256(packages.encode()).hexdigest()[:8]
    tree = cache / f"capz-bastion/debian/{suite}-{version}"
    if not tree.exists():
        draft = tree.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        # With mounts of its own, an interrupted run leaves no /proc in the draft.
        command = ["unshare", "-m", "debootstrap", "--variant=minbase", f"--include={packages}"]
        subprocess.run([*command, suite, draft, mirror()], check=True)
        draft.rename(tree)
    return tree
