import pytest

from capz_bastion.clients.azure import client, polling
from capz_bastion.reconcile import executor, reconciler
from capz_bastion.sandbox.standin import queue
from tests.integration.faults.clock import TaskDatetime

pytest.register_assert_rewrite(
    *(
        f"tests.integration.faults.{name}"
        for name in ("checks", "sequence", "demand_moves", "fleet", "set_moves", "set_sequence")
    )
)


@pytest.fixture
def rig(shared_lab, monkeypatch):
    """The worker's sandbox with no controller process. Those in this process never back off."""
    from tests.integration.faults.rig import Rig

    shared_lab.stop_controller()
    monkeypatch.setattr(executor, "pause_after", lambda error, attempts: 0)
    monkeypatch.setattr(reconciler, "datetime", TaskDatetime)
    monkeypatch.setattr(polling, "_SHORTEST", 0.01)
    monkeypatch.setattr(client, "_backoff", lambda state: 0.01)
    # Else the stand-in sleeps for seconds after a hung deletion has been let through.
    monkeypatch.setattr(queue, "_SLOWEST_RETRY", 0.5)
    with Rig(shared_lab) as rig:
        yield rig
