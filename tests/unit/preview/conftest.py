import pytest

from tests.support.memory.applied import AppliedCluster


@pytest.fixture
def applied(virtual_loop, caplog):
    """A cluster in memory, which the test starts from manifests. Nothing may log a traceback."""
    cluster = AppliedCluster(virtual_loop)
    yield cluster
    cluster.stop()
    assert [record for record in caplog.get_records("call") if record.exc_info] == []
