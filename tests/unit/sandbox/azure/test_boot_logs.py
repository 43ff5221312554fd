"""Boot diagnostics in the fake: the signed link, and the blob behind it."""

import ssl

import aiohttp
import pytest

from tests.unit.sandbox.azure import support
from tests.unit.sandbox.azure.support import GROUP, NIC, SUBNET, VM, VNET

ENABLED = {"diagnosticsProfile": {"bootDiagnostics": {"enabled": True}}}
SCALE_SET = f"{GROUP}/providers/Microsoft.Compute/virtualMachineScaleSets/pool"
RETRIEVE = f"{VM}/retrieveBootDiagnosticsData"


@pytest.fixture
async def link(arm):
    await arm.create(VNET, support.vnet())
    await arm.create(SUBNET, support.subnet())
    await arm.create(NIC, support.nic())
    await arm.create(VM, support.located(**support.machine()["properties"], **ENABLED))
    return (await arm.ok("POST", RETRIEVE))["serialConsoleLogBlobUri"]


@pytest.fixture
async def fetch(fake):
    trust = ssl.create_default_context(cafile=fake.ca_file)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust)) as session:

        async def fetch(url, **headers):
            async with session.get(url, headers=headers) as answer:
                return answer.status, await answer.read()

        yield fetch


async def test_the_blob_is_whole_pages_and_serves_ranges(fake, link, fetch):
    assert b"vm login:" in (await fetch(link))[1]
    fake.set_boot_log(VM.upper(), b"0123456789")
    whole = 200, b"0123456789".ljust(512, b"\0")
    assert await fetch(link) == whole
    assert await fetch(link, Range="bytes=8-10") == (206, b"89\0")
    assert await fetch(link, Range="bytes=510-") == (206, b"\0\0")
    assert await fetch(link, Range="bytes=-4") == whole
    assert (await fetch(link, Range="bytes=512-600"))[0] == 416


async def test_the_blob_takes_only_its_own_signature(fake, link, fetch):
    assert (await fetch(link.partition("?")[0]))[0] == 403
    assert (await fetch(link.replace("se=2", "se=3")))[0] == 403
    assert (await fetch(link.replace(".serial", "0.serial")))[0] == 403
    assert (await fetch(link, Authorization=f"Bearer {fake.token}"))[0] == 401


async def test_a_link_needs_the_action_a_vm_and_diagnostics(arm, link, fetch):
    reader = await arm.sign_in("reader", actions=["*/read"])
    assert (await arm.send("POST", RETRIEVE, token=reader)).refusal == (403, "AuthorizationFailed")
    assert (await arm.send("POST", f"{RETRIEVE}?sasUriExpirationTimeInMinutes=0")).status == 400
    await arm.create(VM, support.machine())
    assert (await arm.send("POST", RETRIEVE)).refusal == (409, "OperationNotAllowed")
    await arm.ok("DELETE", VM)
    assert (await arm.send("POST", RETRIEVE)).refusal == (404, "ResourceNotFound")
    assert (await fetch(link))[0] == 404


async def test_a_uniform_scale_set_has_as_many_instances_as_its_capacity(arm):
    body = support.located(virtualMachineProfile=ENABLED) | {"sku": {"capacity": 2}}
    await arm.create(SCALE_SET, body)
    asked = [f"{SCALE_SET}/virtualMachines/{n}/retrieveBootDiagnosticsData" for n in range(3)]
    assert [(await arm.send("POST", path)).status for path in asked] == [200, 200, 404]
