"""What the stand-in does with Machines."""

import base64
import re

import pytest
import pytest_asyncio

from capz_bastion.sandbox.standin.kinds import AZURE_MACHINE, AZURE_MACHINE_TEMPLATE, SECRET
from capz_bastion.sandbox.standin.objects import annotations, dig, labels, name_of, owners
from tests.integration.sandbox.support import eventually

pytestmark = [pytest.mark.sandbox, pytest.mark.asyncio(loop_scope="session")]


@pytest_asyncio.fixture(loop_scope="session", autouse=True)
async def cluster(tenant):
    """A Cluster and an AzureCluster alone, which get one control-plane Machine."""
    cluster, azure_cluster, *_ = tenant.manifests()
    del cluster["spec"]["controlPlaneRef"]
    await tenant.converge([cluster, azure_cluster])


def failure(machine):
    return dig(machine, "status", "failureReason")


async def test_a_machine_with_its_own_bootstrap_data_gets_a_vm_and_no_node(tenant):
    await tenant.add_jump_host()
    host = await tenant.jump_host()

    async def provisioned():
        machine = await tenant.get(tenant.kinds.machine, name_of(host))
        return machine["status"]["phase"] == "Provisioned" and machine

    assert "nodeRef" not in (await eventually(provisioned))["status"]
    assert (await tenant.arm.get(tenant.vm(name_of(host))))["zones"] == ["2"]
    assert host["status"]["vmState"] == "Succeeded"
    assert re.fullmatch(r"jump-\w{5}-\w{5}", name_of(host))

    async def running():
        deployment = await tenant.get(tenant.kinds.deployment, "jump")
        return dig(deployment, "status", "phase") == "Running" and deployment

    selector = (await eventually(running))["spec"]["selector"]["matchLabels"]
    assert (
        selector["cluster.x-k8s.io/cluster-name"] == labels(host)["cluster.x-k8s.io/cluster-name"]
    )
    assert annotations(host)["cluster.x-k8s.io/cloned-from-name"] == "jump"
    assert [owner["kind"] for owner in owners(host)] == ["Machine"]
    template = await tenant.get(AZURE_MACHINE_TEMPLATE, "jump")
    assert [owner["kind"] for owner in owners(template)] == ["Cluster"]
    made_up = template["spec"]["template"]["spec"]["sshPublicKey"]
    assert base64.b64decode(made_up).startswith(b"ssh-")


async def test_labels_change_in_place_and_a_new_zone_replaces_the_vm_without_overlap(tenant):
    await tenant.add_jump_host()
    first = name_of(await tenant.jump_host())

    relabel = {"metadata": {"labels": {"team": None, "tier": "gold"}}}
    await tenant.patch(tenant.kinds.deployment, "jump", {"spec": {"template": relabel}})
    relabelled = await tenant.jump_host(lambda machine: "tier" in labels(machine))
    assert name_of(relabelled) == first
    assert "team" not in labels(relabelled)

    move = {"spec": {"failureDomain": "3"}}
    await tenant.patch(tenant.kinds.deployment, "jump", {"spec": {"template": move}})
    await tenant.jump_host(lambda machine: name_of(machine) != first)
    assert await tenant.arm.get(tenant.vm(first)) is None


async def test_capz_gives_up_on_a_deleted_vm_and_a_deleted_machine_is_replaced(tenant):
    await tenant.add_jump_host()
    first = name_of(await tenant.jump_host())

    await tenant.arm.delete(tenant.vm(first))
    tenant.sandbox.poke(tenant.namespace)
    assert failure(await tenant.jump_host(failure)) == "UpdateError"

    await tenant.kube.delete(await tenant.get(tenant.kinds.machine, first))
    second = name_of(await tenant.jump_host())
    assert second != first

    await tenant.kube.delete(await tenant.get(tenant.kinds.deployment, "jump"))
    await tenant.gone(tenant.kinds.deployment, "jump")
    assert not [r for r in await tenant.fake("resources") if "/jump-" in r["id"]]


async def test_an_unknown_size_fails_for_good(tenant):
    await tenant.add_jump_host(size="Standard_Imaginary")

    host = await tenant.jump_host(failure)

    assert "Standard_Imaginary" in host["status"]["failureMessage"]
    assert await tenant.arm.get(tenant.vm(name_of(host))) is None


async def test_a_vm_waits_for_the_value_of_its_bootstrap_secret(tenant):
    await tenant.add_jump_host(secret=False)
    host = await tenant.jump_host(lambda m: "no key named value" in str(m.get("status")))
    assert await tenant.arm.get(tenant.vm(name_of(host))) is None

    await tenant.patch(SECRET, "jump", {"stringData": {"value": "#cloud-config"}})

    assert name_of(await tenant.jump_host()) == name_of(host)


async def test_deleting_for_a_move_leaves_azure_alone(tenant):
    [machine] = await tenant.all(AZURE_MACHINE)
    mark = {"annotations": {"clusterctl.cluster.x-k8s.io/delete-for-move": ""}}

    await tenant.kube.delete(await tenant.kube.patch(machine, {"metadata": mark}))
    await tenant.gone(AZURE_MACHINE, name_of(machine))

    assert await tenant.arm.get(tenant.vm(name_of(machine)))
