"""The product beside the real Cluster API controller and clusterctl. See docs/testing.md."""

import os
from pathlib import Path

import pytest

from tests.e2e.cluster_api import Clusterctl, management_cluster

NEEDED = ("manager", "clusterctl", "config/crd/bases", "config/webhook/manifests.yaml")


@pytest.fixture(scope="session")
def binaries():
    if not (folder := os.environ.get("CAPI_BINARIES")):
        pytest.skip("set CAPI_BINARIES to a folder with Cluster API, see docs/testing.md")
    if missing := [name for name in NEEDED if not Path(folder, name).exists()]:
        pytest.skip(f"{folder} lacks {', '.join(missing)}, see docs/testing.md")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def shared_lab(binaries, tmp_path_factory):
    """What `lab` and `site` stand on in this folder."""
    with management_cluster(tmp_path_factory.mktemp("management"), binaries) as lab:
        yield lab


@pytest.fixture
def clusterctl(binaries, tmp_path):
    return Clusterctl(binaries, tmp_path / "home")
