"""The product beside the real Cluster API, CAPZ and Azure Service Operator. See docs/testing.md."""

import os
import socket
from pathlib import Path

import pytest

from tests.capz.provider import azure_provider
from tests.e2e.conftest import binaries, clusterctl  # noqa: F401
from tests.support.site import Site

NEEDED = ("capz", "aso", "config/crd/bases", "config/webhook/manifests.yaml")


@pytest.fixture(scope="session")
def capz_binaries():
    if not (folder := os.environ.get("CAPZ_BINARIES")):
        pytest.skip("set CAPZ_BINARIES to a folder with CAPZ and ASO, see docs/testing.md")
    if missing := [name for name in NEEDED if not Path(folder, name).exists()]:
        pytest.skip(f"{folder} lacks {', '.join(missing)}, see docs/testing.md")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs a network namespace with only loopback, as `make e2e-capz` makes")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def provider(capz_binaries, binaries, tmp_path_factory):  # noqa: F811
    with azure_provider(tmp_path_factory.mktemp("capz"), binaries, capz_binaries) as provider:
        yield provider


@pytest.fixture(scope="session")
def shared_lab(provider):
    """What `lab` and `site` stand on in this folder."""
    return provider.lab


@pytest.fixture
def site(lab, provider):
    yield Site(lab)
    assert provider.proxy.asked <= provider.proxy.routes.keys()
