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


async def test_a_cluster_gets_defaults_open_ssh_and_a_nat_port_for_each_node(scene):
    await scene.converge(scene.manifests(control_plane_replicas=3), nodes=3)

    azure_cluster = await scene.get(AZURE_CLUSTER)
    vnet = azure_cluster["spec"]["networkSpec"]["vnet"]
    assert (vnet["id"], vnet["tags"][OWNED]) == (
        scene.network("virtualNetworks/demo-vnet"),
        "owned",
    )
    assert sorted(azure_cluster["status"]["failureDomains"]) == ["1", "2", "3"]
    ssh = (await scene.rules())["allow_ssh"]
    assert (ssh["priority"], ssh["sourceAddressPrefix"]) == (2200, "*")
    nat = await scene.arm.items(scene.network("loadBalancers/demo-public-lb/inboundNatRules"))
    assert sorted(rule["properties"]["frontendPort"] for rule in nat) == [22, 2201, 2202]
    vms = [await scene.arm.get(scene.vm(rule["name"])) for rule in nat]
    assert sorted(vm["zones"] for vm in vms) == [["1"], ["2"], ["3"]]


async def test_a_converged_cluster_is_read_and_not_written(scene):
    await scene.converge(scene.manifests(workers=1), nodes=2)
    kinds = (
        AZURE_CLUSTER,
        AZURE_MACHINE,
        scene.kinds.cluster,
        scene.kinds.deployment,
        scene.kinds.machine,
    )

    async def settled():
        cluster = await scene.get(scene.kinds.cluster)
        owners = [
            *await scene.all(scene.kinds.deployment),
            *await scene.all(scene.kinds.control_plane),
        ]
        return scene.kinds.reached(cluster, "controlPlaneInitialized") and all(
            dig(owner, "status", "readyReplicas") for owner in owners
        )

    await eventually(settled)
    objects, calls = [await scene.all(kind) for kind in kinds], len(await scene.fake("requests"))

    async def calls_since():
        return (await scene.fake("requests"))[calls:]

    scene.sandbox.poke(scene.namespace)
    await eventually(calls_since)
    await asyncio.sleep(0.5)

    assert {(c["method"], c["caller"]) for c in await calls_since()} == {("GET", "stand-in")}
    assert [await scene.all(kind) for kind in kinds] == objects


async def test_allow_ssh_comes_back_and_a_foreign_rule_stays(scene):
    await scene.converge(scene.manifests())
    rules = scene.network("networkSecurityGroups/demo-controlplane-nsg/securityRules")
    foreign = (await scene.rules())["allow_ssh"] | {"priority": 100, "access": "Deny"}
    await scene.arm.put(f"{rules}/foreign", {"properties": foreign})
    await scene.arm.delete(f"{rules}/allow_ssh")

    scene.sandbox.poke(scene.namespace)

    await eventually(lambda: scene.arm.get(f"{rules}/allow_ssh"))
    assert set(await scene.rules()) == {"allow_ssh", "allow_apiserver", "foreign"}


async def test_editing_a_rules_source_reaches_azure_only_under_a_new_name(scene):
    await scene.converge(scene.manifests())
    subnets = (await scene.get(AZURE_CLUSTER))["spec"]["networkSpec"]["subnets"]
    ssh, api = subnets[0]["securityGroup"]["securityRules"]
    ssh |= {"source": "203.0.113.0/24"}
    api |= {"source": "203.0.113.0/24", "name": "renamed"}

    await scene.patch(AZURE_CLUSTER, "demo", {"spec": {"networkSpec": {"subnets": subnets}}})

    renamed = scene.network("networkSecurityGroups/demo-controlplane-nsg/securityRules/renamed")
    await eventually(lambda: scene.arm.get(renamed))
    sources = {name: rule["sourceAddressPrefix"] for name, rule in (await scene.rules()).items()}
    assert sources == {"allow_ssh": "*", "renamed": "203.0.113.0/24"}


async def test_an_azure_bastion_that_names_a_missing_nsg_holds_up_the_cluster(scene):
    subnet = {"name": "AzureBastionSubnet", "role": "bastion", "securityGroup": {"name": "absent"}}
    await scene.create(scene.manifests(bastion={"azureBastion": {"subnet": subnet}}))

    stuck = await eventually(lambda: scene.condition("SubnetsReady"))

    assert "InvalidResourceReference" in stuck["message"]
    assert (await scene.condition("ResourceGroupReady"))["status"] == "True"
    assert not dig(await scene.get(AZURE_CLUSTER), "status", "ready")
    assert await scene.arm.get(scene.network("loadBalancers/demo-public-lb")) is None


async def test_a_paused_or_externally_managed_cluster_is_defaulted_and_not_built(scene):
    cluster, azure_cluster, *_ = scene.manifests()
    cluster["spec"]["paused"] = True
    azure_cluster["metadata"]["annotations"] = {"cluster.x-k8s.io/managed-by": "terraform"}
    await scene.create([cluster, azure_cluster])

    async def defaulted():
        return dig(await scene.get(AZURE_CLUSTER), "spec", "resourceGroup")

    assert await eventually(defaulted) == "demo"
    await asyncio.sleep(0.2)
    assert "ownerReferences" not in (await scene.get(AZURE_CLUSTER))["metadata"]

    await scene.patch(scene.kinds.cluster, "demo", {"spec": {"paused": False}})

    async def adopted():
        return dig(await scene.get(AZURE_CLUSTER), "metadata", "ownerReferences")

    await eventually(adopted)
    await asyncio.sleep(0.3)
    assert await scene.fake("requests") == []


async def test_deleting_a_cluster_deletes_its_group_whole(scene):
    await scene.converge(scene.manifests(workers=1), nodes=2)

    await scene.kube.delete(await scene.get(scene.kinds.cluster))
    await scene.gone(scene.kinds.cluster)

    deletes = [call["path"] for call in await scene.fake("requests") if call["method"] == "DELETE"]
    assert [path.partition("?")[0] for path in deletes] == [scene.group()]
    assert await scene.fake("resources") == []
    assert await scene.all(AZURE_MACHINE) == []


async def test_a_vnet_of_the_users_gets_no_nsg_and_outlives_the_cluster(scene):
    subnets = [
        {"name": "masters", "properties": {"addressPrefix": "172.16.0.0/24"}},
        {"name": "nodes", "properties": {"addressPrefix": "172.16.1.0/24"}},
    ]
    vnet = {"addressSpace": {"addressPrefixes": ["172.16.0.0/16"]}, "subnets": subnets}
    await scene.arm.put(scene.group("hub"), {"location": "eastus"})
    await scene.arm.put(
        scene.network("virtualNetworks/shared", "hub"), {"location": "eastus", "properties": vnet}
    )
    before = {resource["id"] for resource in await scene.fake("resources")}
    manifests = scene.manifests()
    manifests[1]["spec"]["networkSpec"] = {
        "vnet": {"name": "shared", "resourceGroup": "hub"},
        "subnets": [
            {"name": "masters", "role": "control-plane"},
            {"name": "nodes", "role": "node"},
        ],
    }

    await scene.converge(manifests)

    network = (await scene.get(AZURE_CLUSTER))["spec"]["networkSpec"]
    assert network["vnet"]["cidrBlocks"] == ["172.16.0.0/16"]
    assert network["subnets"][0]["cidrBlocks"] == ["172.16.0.0/24"]
    assert not [r for r in await scene.fake("resources") if "networkSecurityGroups" in r["id"]]

    await scene.kube.delete(await scene.get(scene.kinds.cluster))
    await scene.gone(scene.kinds.cluster)

    assert {resource["id"] for resource in await scene.fake("resources")} == before


async def test_in_a_group_of_the_users_only_what_capz_made_is_deleted(scene):
    await scene.arm.put(scene.group(), {"location": "eastus"})
    theirs = scene.network("networkSecurityGroups/theirs")
    await scene.arm.put(theirs, {"location": "eastus", "properties": {}})
    before = {resource["id"] for resource in await scene.fake("resources")}
    await scene.converge(scene.manifests(bastion={"azureBastion": {}}))

    await scene.kube.delete(await scene.get(scene.kinds.cluster))
    await scene.gone(scene.kinds.cluster)

    assert {resource["id"] for resource in await scene.fake("resources")} == before


async def converge_flavor(scene, name, nodes=3):
    where = {"namespace": scene.namespace, "subscription_id": scene.subscription}
    await scene.converge(flavor(name, cluster="demo", **where), nodes)


async def ip_configurations(scene, role):
    name = next(name for name in map(name_of, await scene.all(AZURE_MACHINE)) if role in name)
    nic = await scene.arm.get(scene.network(f"networkInterfaces/{name}-nic"))
    return {entry["name"]: entry["properties"] for entry in nic["properties"]["ipConfigurations"]}


@needs_upstream
async def test_an_ipv6_worker_has_two_addresses_and_joins_the_outbound_pool(scene):
    await converge_flavor(scene, "ipv6")

    configurations = await ip_configurations(scene, "md-0")

    assert set(configurations) == {"pipConfig", "ipConfigv6"}
    [pool] = configurations["pipConfig"]["loadBalancerBackendAddressPools"]
    assert pool["id"].endswith("/loadBalancers/demo/backendAddressPools/demo-outboundBackendPool")


@needs_upstream
async def test_a_private_cluster_has_a_bastion_host_and_a_nat_rule_that_leads_nowhere(scene):
    await converge_flavor(scene, "private")

    assert await scene.arm.get(scene.network("bastionHosts/demo-azure-bastion"))
    assert await scene.arm.items(scene.network("loadBalancers/demo-internal-lb/inboundNatRules"))
    primary = (await ip_configurations(scene, "control-plane"))["pipConfig"]
    assert not primary.get("loadBalancerInboundNatRules")
