"""What the stand-in does with an AzureCluster."""

import asyncio

import pytest

from capz_bastion.sandbox.standin.kinds import AZURE_CLUSTER, AZURE_MACHINE
from capz_bastion.sandbox.standin.objects import dig, name_of
from tests.integration.sandbox.support import eventually
from tests.support.flavors import UPSTREAM, flavor

pytestmark = [pytest.mark.sandbox, pytest.mark.asyncio(loop_scope="session")]
needs_upstream = pytest.mark.skipif(UPSTREAM is None, reason="needs CAPZ's own templates")

OWNED = "sigs.k8s.io_cluster-api-provider-azure_cluster_demo"


async def test_a_cluster_gets_defaults_open_ssh_and_a_nat_port_for_each_node(tenant):
    await tenant.converge(tenant.manifests(control_plane_replicas=3), nodes=3)

    azure_cluster = await tenant.get(AZURE_CLUSTER)
    vnet = azure_cluster["spec"]["networkSpec"]["vnet"]
    assert (vnet["id"], vnet["tags"][OWNED]) == (
        tenant.network("virtualNetworks/demo-vnet"),
        "owned",
    )
    assert sorted(azure_cluster["status"]["failureDomains"]) == ["1", "2", "3"]
    ssh = (await tenant.rules())["allow_ssh"]
    assert (ssh["priority"], ssh["sourceAddressPrefix"]) == (2200, "*")
    nat = await tenant.arm.items(tenant.network("loadBalancers/demo-public-lb/inboundNatRules"))
    assert sorted(rule["properties"]["frontendPort"] for rule in nat) == [22, 2201, 2202]
    vms = [await tenant.arm.get(tenant.vm(rule["name"])) for rule in nat]
    assert sorted(vm["zones"] for vm in vms) == [["1"], ["2"], ["3"]]


async def test_a_converged_cluster_is_read_and_not_written(tenant):
    await tenant.converge(tenant.manifests(workers=1), nodes=2)
    kinds = (
        AZURE_CLUSTER,
        AZURE_MACHINE,
        tenant.kinds.cluster,
        tenant.kinds.deployment,
        tenant.kinds.machine,
    )

    async def settled():
        cluster = await tenant.get(tenant.kinds.cluster)
        owners = [
            *await tenant.all(tenant.kinds.deployment),
            *await tenant.all(tenant.kinds.control_plane),
        ]
        return tenant.kinds.reached(cluster, "controlPlaneInitialized") and all(
            dig(owner, "status", "readyReplicas") for owner in owners
        )

    await eventually(settled)
    objects, calls = [await tenant.all(kind) for kind in kinds], len(await tenant.fake("requests"))

    async def calls_since():
        return (await tenant.fake("requests"))[calls:]

    tenant.sandbox.poke(tenant.namespace)
    await eventually(calls_since)
    await asyncio.sleep(0.5)

    assert {(c["method"], c["caller"]) for c in await calls_since()} == {("GET", "stand-in")}
    assert [await tenant.all(kind) for kind in kinds] == objects


async def test_allow_ssh_comes_back_and_a_foreign_rule_stays(tenant):
    await tenant.converge(tenant.manifests())
    rules = tenant.network("networkSecurityGroups/demo-controlplane-nsg/securityRules")
    foreign = (await tenant.rules())["allow_ssh"] | {"priority": 100, "access": "Deny"}
    await tenant.arm.put(f"{rules}/foreign", {"properties": foreign})
    await tenant.arm.delete(f"{rules}/allow_ssh")

    tenant.sandbox.poke(tenant.namespace)

    await eventually(lambda: tenant.arm.get(f"{rules}/allow_ssh"))
    assert set(await tenant.rules()) == {"allow_ssh", "allow_apiserver", "foreign"}


async def test_editing_a_rules_source_reaches_azure_only_under_a_new_name(tenant):
    await tenant.converge(tenant.manifests())
    subnets = (await tenant.get(AZURE_CLUSTER))["spec"]["networkSpec"]["subnets"]
    ssh, api = subnets[0]["securityGroup"]["securityRules"]
    ssh |= {"source": "203.0.113.0/24"}
    api |= {"source": "203.0.113.0/24", "name": "renamed"}

    await tenant.patch(AZURE_CLUSTER, "demo", {"spec": {"networkSpec": {"subnets": subnets}}})

    renamed = tenant.network("networkSecurityGroups/demo-controlplane-nsg/securityRules/renamed")
    await eventually(lambda: tenant.arm.get(renamed))
    sources = {name: rule["sourceAddressPrefix"] for name, rule in (await tenant.rules()).items()}
    assert sources == {"allow_ssh": "*", "renamed": "203.0.113.0/24"}


async def test_an_azure_bastion_that_names_a_missing_nsg_holds_up_the_cluster(tenant):
    subnet = {"name": "AzureBastionSubnet", "role": "bastion", "securityGroup": {"name": "absent"}}
    await tenant.create(tenant.manifests(bastion={"azureBastion": {"subnet": subnet}}))

    stuck = await eventually(lambda: tenant.condition("SubnetsReady"))

    assert "InvalidResourceReference" in stuck["message"]
    assert (await tenant.condition("ResourceGroupReady"))["status"] == "True"
    assert not dig(await tenant.get(AZURE_CLUSTER), "status", "ready")
    assert await tenant.arm.get(tenant.network("loadBalancers/demo-public-lb")) is None


async def test_a_paused_or_externally_managed_cluster_is_defaulted_and_not_built(tenant):
    cluster, azure_cluster, *_ = tenant.manifests()
    cluster["spec"]["paused"] = True
    azure_cluster["metadata"]["annotations"] = {"cluster.x-k8s.io/managed-by": "terraform"}
    await tenant.create([cluster, azure_cluster])

    async def defaulted():
        return dig(await tenant.get(AZURE_CLUSTER), "spec", "resourceGroup")

    assert await eventually(defaulted) == "demo"
    await asyncio.sleep(0.2)
    assert "ownerReferences" not in (await tenant.get(AZURE_CLUSTER))["metadata"]

    await tenant.patch(tenant.kinds.cluster, "demo", {"spec": {"paused": False}})

    async def adopted():
        return dig(await tenant.get(AZURE_CLUSTER), "metadata", "ownerReferences")

    await eventually(adopted)
    await asyncio.sleep(0.3)
    assert await tenant.fake("requests") == []


async def test_deleting_a_cluster_deletes_its_group_whole(tenant):
    await tenant.converge(tenant.manifests(workers=1), nodes=2)

    await tenant.kube.delete(await tenant.get(tenant.kinds.cluster))
    await tenant.gone(tenant.kinds.cluster)

    deletes = [call["path"] for call in await tenant.fake("requests") if call["method"] == "DELETE"]
    assert [path.partition("?")[0] for path in deletes] == [tenant.group()]
    assert await tenant.fake("resources") == []
    assert await tenant.all(AZURE_MACHINE) == []


async def test_a_vnet_of_the_users_gets_no_nsg_and_outlives_the_cluster(tenant):
    subnets = [
        {"name": "masters", "properties": {"addressPrefix": "172.16.0.0/24"}},
        {"name": "nodes", "properties": {"addressPrefix": "172.16.1.0/24"}},
    ]
    vnet = {"addressSpace": {"addressPrefixes": ["172.16.0.0/16"]}, "subnets": subnets}
    await tenant.arm.put(tenant.group("hub"), {"location": "eastus"})
    await tenant.arm.put(
        tenant.network("virtualNetworks/shared", "hub"), {"location": "eastus", "properties": vnet}
    )
    before = {resource["id"] for resource in await tenant.fake("resources")}
    manifests = tenant.manifests()
    manifests[1]["spec"]["networkSpec"] = {
        "vnet": {"name": "shared", "resourceGroup": "hub"},
        "subnets": [
            {"name": "masters", "role": "control-plane"},
            {"name": "nodes", "role": "node"},
        ],
    }

    await tenant.converge(manifests)

    network = (await tenant.get(AZURE_CLUSTER))["spec"]["networkSpec"]
    assert network["vnet"]["cidrBlocks"] == ["172.16.0.0/16"]
    assert network["subnets"][0]["cidrBlocks"] == ["172.16.0.0/24"]
    assert not [r for r in await tenant.fake("resources") if "networkSecurityGroups" in r["id"]]

    await tenant.kube.delete(await tenant.get(tenant.kinds.cluster))
    await tenant.gone(tenant.kinds.cluster)

    assert {resource["id"] for resource in await tenant.fake("resources")} == before


async def test_in_a_group_of_the_users_only_what_capz_made_is_deleted(tenant):
    await tenant.arm.put(tenant.group(), {"location": "eastus"})
    theirs = tenant.network("networkSecurityGroups/theirs")
    await tenant.arm.put(theirs, {"location": "eastus", "properties": {}})
    before = {resource["id"] for resource in await tenant.fake("resources")}
    await tenant.converge(tenant.manifests(bastion={"azureBastion": {}}))

    await tenant.kube.delete(await tenant.get(tenant.kinds.cluster))
    await tenant.gone(tenant.kinds.cluster)

    assert {resource["id"] for resource in await tenant.fake("resources")} == before


async def converge_flavor(tenant, name, nodes=3):
    where = {"namespace": tenant.namespace, "subscription_id": tenant.subscription}
    await tenant.converge(flavor(name, cluster="demo", **where), nodes)


async def ip_configurations(tenant, role):
    name = next(name for name in map(name_of, await tenant.all(AZURE_MACHINE)) if role in name)
    nic = await tenant.arm.get(tenant.network(f"networkInterfaces/{name}-nic"))
    return {entry["name"]: entry["properties"] for entry in nic["properties"]["ipConfigurations"]}


@needs_upstream
async def test_an_ipv6_worker_has_two_addresses_and_joins_the_outbound_pool(tenant):
    await converge_flavor(tenant, "ipv6")

    configurations = await ip_configurations(tenant, "md-0")

    assert set(configurations) == {"pipConfig", "ipConfigv6"}
    [pool] = configurations["pipConfig"]["loadBalancerBackendAddressPools"]
    assert pool["id"].endswith("/loadBalancers/demo/backendAddressPools/demo-outboundBackendPool")


@needs_upstream
async def test_a_private_cluster_has_a_bastion_host_and_a_nat_rule_that_leads_nowhere(tenant):
    await converge_flavor(tenant, "private")

    assert await tenant.arm.get(tenant.network("bastionHosts/demo-azure-bastion"))
    assert await tenant.arm.items(tenant.network("loadBalancers/demo-internal-lb/inboundNatRules"))
    primary = (await ip_configurations(tenant, "control-plane"))["pipConfig"]
    assert not primary.get("loadBalancerInboundNatRules")
