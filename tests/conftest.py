import gc
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

# Folders whose tests need root or programs that `make setup` doesn't install.
OWN_TARGET = ("e2e", "capz", "image", "boot")


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    from tests.support.lab import Lab

    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    """The worker's sandbox, with the controller running. It may log no traceback or refusal."""
    from tests.support.lab import refusals

    shared_lab.start_controller()
    start = len(shared_lab.controller_log)
    yield shared_lab
    logged = shared_lab.controller_log[start:]
    print(logged[-20_000:])
    assert "Traceback" not in logged
    assert "PRIVATE KEY" not in logged
    assert refusals(logged) == [], "add the permission to capz_bastion/install/rbac.py"


@pytest.fixture(autouse=True)
def _own_state_directory(tmp_path, monkeypatch):
    """Commands keep host keys and printed configs there, which parallel tests must not share."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg-state"))


@pytest.fixture(autouse=True)
def azure_bodies_match_the_sdk(request):
    """Fails the sandbox test during which the controller sent a body that the SDK doesn't know."""
    lab = "shared_lab" in request.fixturenames and request.getfixturevalue("shared_lab")
    yield
    if lab:
        lab.sent_bodies.check()


@pytest.fixture
def site(lab):
    from tests.support.site import Site

    return Site(lab)


@pytest.fixture
def virtual_loop(monkeypatch):
    """An event loop on which waiting takes no time. The reconciler reads its clock."""
    from tests.support.memory.clock import VirtualTimeLoop

    with closing(VirtualTimeLoop()) as loop:
        clock = SimpleNamespace(monotonic=loop.time, now=loop.now)
        monkeypatch.setattr("capz_bastion.reconcile.executor.time", clock)
        monkeypatch.setattr("capz_bastion.reconcile.reconciler.datetime", clock)
        yield loop


@pytest.fixture
def cluster(virtual_loop, caplog):
    """A cluster in memory, which the test starts. Nothing in it may log a traceback."""
    from tests.support.memory.cluster import MemoryCluster

    cluster = MemoryCluster(virtual_loop)
    yield cluster
    cluster.stop()
    assert [record for record in caplog.get_records("call") if record.exc_info] == []


@pytest.fixture
def controller(cluster):
    """The whole controller for that cluster, which the test starts in its place."""
    from tests.support.memory.controller import RunningController

    controller = RunningController(cluster)
    yield controller
    controller.stop()


def pytest_collection():
    # Importing the Azure SDK makes very many objects that live on, and each full garbage
    # collection would visit them all.
    gc.disable()


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


def pytest_collection_modifyitems(items):
    for item in items:
        if "shared_lab" in item.fixturenames:
            item.add_marker(pytest.mark.sandbox)
        if any(item.path.is_relative_to(Path(__file__).parent / own) for own in OWN_TARGET):
            item.add_marker(pytest.mark.e2e)
