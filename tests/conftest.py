from pathlib import Path

import pytest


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


def pytest_collection_modifyitems(items):
    for item in items:
        if "shared_lab" in item.fixturenames:
            item.add_marker(pytest.mark.sandbox)
        if item.path.is_relative_to(Path(__file__).parent / "e2e"):
            item.add_marker(pytest.mark.e2e)
