"""The JSON schema that cloud-init ships, from Debian's package: unpacked, never installed."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

_NAME = "schema-cloud-config-v1.json"


def load_schema():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "capz-bastion"
    try:
        if not (cache / _NAME).exists():
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _unpack(Path(scratch)).replace(cache / _NAME)
    except (OSError, subprocess.SubprocessError, StopIteration) as error:
        pytest.skip(f"Debian's cloud-init package can't be downloaded: {error!r}")
    return json.loads((cache / _NAME).read_text())


def _unpack(scratch):
    def run(*command):
        subprocess.run(command, cwd=scratch, check=True, capture_output=True, timeout=120)

    try:
        run("apt-get", "download", "cloud-init")
    except subprocess.CalledProcessError:
        # The machine may have no package lists. Fetch a private copy, and leave its own alone.
        for folder in ("lists/partial", "cache/archives/partial"):
            (scratch / folder).mkdir(parents=True)
        private = ("-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}/cache")
        run("apt-get", *private, "update")
        run("apt-get", *private, "download", "cloud-init")
    # On Ubuntu the files may be in cloud-init-base, and then the test skips.
    run("dpkg-deb", "-x", next(scratch.glob("*.deb")), "unpacked")
    return next((scratch / "unpacked").rglob(_NAME))
