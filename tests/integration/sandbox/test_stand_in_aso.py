"""Two clusters in a namespace that need one ASO object: the first keeps it, as with CAPZ."""

import pytest

from capz_bastion.sandbox.standin.kinds import AZURE_CLUSTER, AZURE_MACHINE
from capz_bastion.sandbox.standin.objects import dig
from tests.integration.sandbox.support import Tenant, eventually

pytestmark = [pytest.mark.sandbox, pytest.mark.asyncio(loop_scope="session")]


def gateway(name):
    return {
        "networkSpec": {
            "subnets": [{"name": "nodes", "role": "node", "natGateway": {"name": name}}]
        }
    }


async def start(tenant, name, spec, *, machines=False):
    manifests = tenant.manifests(name)
    manifests[1]["spec"] |= spec
    await tenant.create(manifests if machines else manifests[:2])


async def ready(tenant, name):
    async def look():
        return dig(await tenant.get(AZURE_CLUSTER, name), "status", "ready")

    await eventually(look)


async def failure(tenant, name, condition):
    found = await eventually(lambda: tenant.condition(condition, name))
    assert (found["status"], found.get("reason")) == ("False", "Failed")
    assert not dig(await tenant.get(AZURE_CLUSTER, name), "status", "ready")
    return found["message"]


async def test_the_second_gateway_of_a_name_and_its_subnet_wait_until_the_first_is_gone(tenant):
    await start(tenant, "first", gateway("way-out"))
    await ready(tenant, "first")
    nodes = tenant.network("virtualNetworks/demo-vnet/subnets/nodes")

    await start(tenant, "demo", gateway("Way_Out"))

    assert "natGateways/Way_Out" in await failure(tenant, "demo", "SubnetsReady")
    assert await tenant.arm.get(tenant.network("natGateways/Way_Out")) is None
    assert await tenant.arm.get(nodes) is None

    await tenant.kube.delete(await tenant.get(tenant.kinds.cluster, "first"))

    await ready(tenant, "demo")
    assert await tenant.arm.get(nodes)


async def test_another_namespace_may_use_the_name(tenant):
    async with Tenant(tenant.sandbox) as other:
        for each in (tenant, other):
            await start(each, "demo", gateway("way-out"))
            await ready(each, "demo")
            assert await each.arm.get(each.network("natGateways/way-out"))


async def test_the_second_vnet_of_a_name_is_mistaken_for_the_first(tenant):
    subnets = [{"name": role, "role": role} for role in ("control-plane", "node")]
    spec = {"networkSpec": {"vnet": {"name": "net"}, "subnets": subnets}}
    await start(tenant, "first", spec)
    await ready(tenant, "first")

    await start(tenant, "demo", spec, machines=True)

    async def complaint():
        found = (dig(m, "status", "conditions") or [] for m in await tenant.all(AZURE_MACHINE))
        return any(missing in c.get("message", "") for each in found for c in each)

    missing = tenant.network("virtualNetworks/net/subnets/control-plane")
    await eventually(complaint)
    vnet = (await tenant.get(AZURE_CLUSTER))["spec"]["networkSpec"]["vnet"]
    assert vnet["id"] == tenant.network("virtualNetworks/net", "first")
    assert await tenant.arm.get(tenant.network("virtualNetworks/net")) is None


async def test_the_second_group_of_a_name_is_never_made(tenant):
    await start(tenant, "first", {"resourceGroup": "a.b"})
    await ready(tenant, "first")

    await start(tenant, "demo", {"resourceGroup": "a_b"})

    assert "ResourceGroupNotFound" in await failure(tenant, "demo", "VNetReady")


async def test_the_second_host_of_a_name_is_never_built_and_nothing_says_so(tenant):
    for name in ("first", "demo"):
        await start(tenant, name, {"bastionSpec": {"azureBastion": {"name": "door"}}})
        await ready(tenant, name)

    hosts = [r["id"] for r in await tenant.fake("resources") if r["id"].endswith("/door")]
    assert hosts == [tenant.network("bastionHosts/door", "first")]


async def test_clusters_share_a_group_that_both_mean(tenant):
    for name in ("first", "demo"):
        await start(tenant, name, {"resourceGroup": "shared"})
        await ready(tenant, name)
        assert await tenant.arm.get(tenant.network(f"virtualNetworks/{name}-vnet", "shared"))
