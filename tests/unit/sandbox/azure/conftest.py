from collections.abc import AsyncIterator

import pytest
from azure.identity.aio import ClientSecretCredential
from azure.mgmt.compute.aio import ComputeManagementClient
from azure.mgmt.network.aio import NetworkManagementClient

from capz_bastion.sandbox.azure import FakeAzure
from tests.unit.sandbox.azure.support import (
    SUBSCRIPTION,
    Arm,
    admin_client,
    credential_options,
    running_fake,
)


@pytest.fixture
async def fake(tmp_path) -> AsyncIterator[FakeAzure]:
    async with running_fake(tmp_path) as fake:
        yield fake


@pytest.fixture
async def arm(fake) -> AsyncIterator[Arm]:
    async with admin_client(fake) as arm:
        yield arm


@pytest.fixture
async def client_options(fake, arm):
    async with ClientSecretCredential("tenant", "app", "s3cret", **credential_options(fake)) as app:
        yield {
            "credential": app,
            "subscription_id": SUBSCRIPTION,
            "base_url": fake.endpoint,
            "credential_scopes": [f"{fake.endpoint}/.default"],
            "connection_verify": str(fake.ca_file),
            "use_env_settings": False,
            "polling_interval": 0.01,
            "retry_total": 0,
        }


@pytest.fixture
async def network(client_options) -> AsyncIterator[NetworkManagementClient]:
    async with NetworkManagementClient(**client_options) as client:
        yield client


@pytest.fixture
async def compute(client_options) -> AsyncIterator[ComputeManagementClient]:
    async with ComputeManagementClient(**client_options) as client:
        yield client
