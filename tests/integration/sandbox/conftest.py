import pytest
import pytest_asyncio

from capz_bastion.sandbox.binaries import ensure_binaries
from capz_bastion.sandbox.harness import Sandbox
from tests.integration.sandbox.people import Person
from tests.integration.sandbox.support import Tenant
from tests.support.flavors import UPSTREAM


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def sandbox(tmp_path_factory):
    """One sandbox for the package, on the real CRDs where they are at hand."""
    crds = UPSTREAM and UPSTREAM / "crds"
    async with Sandbox(tmp_path_factory.mktemp("sandbox"), crds=crds, controller=False) as running:
        yield running


@pytest_asyncio.fixture(loop_scope="session")
async def tenant(sandbox):
    async with Tenant(sandbox) as tenant:
        yield tenant


@pytest.fixture
async def binaries():
    return await ensure_binaries()


@pytest.fixture
def person(binaries, tmp_path):
    return Person(binaries, tmp_path / "home")
