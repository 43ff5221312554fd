"""Builds the Dockerfile with buildah, and unpacks the result for crun."""

import ast
import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support import debian
from tests.support.tools import run

ROOT = Path(__file__).parents[2]
# Where the build, and only the build, sees this machine's settings for pip.
PIP_CONFIG, PIP_CA = "/etc/pip.conf", "/etc/pip-ca.pem"
_BASE, _IMAGE = "localhost/base", "localhost/built"
# What debootstrap leaves of this machine and its mirror.
_LOCAL = (
    "dev/* etc/hostname etc/resolv.conf etc/apt/sources.list "
    "var/cache/apt/archives/*.deb var/lib/apt/lists/*_* var/log/bootstrap.log"
)
_PIP_SETTINGS = ("index-url", "extra-index-url", "trusted-host", "proxy", "cert")


@dataclass(frozen=True)
class Image:
    root: Path
    # The OCI image configuration: `config` and `history`.
    metadata: dict

    @property
    def config(self):
        return self.metadata["config"]


def pip_settings():
    """How this machine's pip reaches its index. The environment wins over the files."""
    listed = run(sys.executable, "-m", "pip", "config", "list").stdout.splitlines()
    found = dict(line.split("=", 1) for line in listed)
    return {
        name: ast.literal_eval(found[key])
        for section in ("global", "install", ":env:")
        for name in _PIP_SETTINGS
        if (key := f"{section}.{name}") in found
    }


def build(directory):
    base_archive = _write_base(directory / "base.tar")
    storage = directory / "storage"
    buildah = "buildah", "--root", storage / "root", "--runroot", storage / "run"
    script = f"""
        base=$("$@" from scratch)
        "$@" add --quiet "$base" "$ARCHIVE" /
        "$@" config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin "$base"
        "$@" commit --quiet --rm "$base" {_BASE}
        "$@" build --isolation chroot --pull-never --build-arg BASE={_BASE} $VOLUMES \\
            --tag {_IMAGE} "$CONTEXT"
        "$@" inspect --type image {_IMAGE} > image.json
        cp -a "$("$@" mount "$("$@" from --pull-never {_IMAGE})")" root
    """
    inputs = f"ARCHIVE={base_archive}", f"CONTEXT={ROOT}", f"VOLUMES={_pip_volumes(directory)}"
    try:
        # One private mount namespace holds all of buildah's mounts, so none outlives the build.
        shell = "unshare", "--mount", "env", *inputs, "sh", "-euc", script, "sh"
        run(*shell, *buildah, cwd=directory)
    finally:
        shutil.rmtree(storage, ignore_errors=True)
        base_archive.unlink()
        (directory / "pip.conf").unlink()  # An index's URL may hold a password.
    return Image(directory / "root", json.loads((directory / "image.json").read_text())["OCIv1"])


def _write_base(archive):
    """Debian with Python, for machines that can't pull a base image."""
    tree = debian.tree_of("bookworm", "python3,python3-venv,ca-certificates")
    excluded = (f"--exclude=./{pattern}" for pattern in _LOCAL.split())
    run("tar", "--create", "--file", archive, "--directory", tree, *excluded, ".")
    return archive


def _pip_volumes(directory):
    """Mounts, because an ARG or an ENV would be recorded in the image."""
    settings, files = pip_settings(), {PIP_CONFIG: directory / "pip.conf"}
    if "cert" in settings:
        files[PIP_CA] = shutil.copy(settings["cert"], directory / "pip-ca.pem")
        settings["cert"] = PIP_CA
    lines = (f"{name} = {' '.join(value.split())}\n" for name, value in settings.items())
    files[PIP_CONFIG].write_text("".join(["[global]\n", *lines]))
    return " ".join(f"--volume={source}:{target}:ro" for target, source in files.items())
