import pytest

from capz_bastion.clients.azure import polling
from capz_bastion.reconcile import executor

pytest.register_assert_rewrite("tests.faults.sequence")


@pytest.fixture
def rig(shared_lab, monkeypatch):
    """The worker's sandbox with no controller process. Those in this process never back off."""
    from tests.integration.faults.rig import Rig

    shared_lab.stop_controller()
    monkeypatch.setattr(executor, "pause_after", lambda error, attempts: 0)
    monkeypatch.setattr(polling, "_SHORTEST", 0.01)
    with Rig(shared_lab) as rig:
        yield rig
