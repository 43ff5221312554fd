import pytest

from tests.support.memory.fleet import MemoryFleet


@pytest.fixture
def fleet(virtual_loop):
    return MemoryFleet(virtual_loop)
