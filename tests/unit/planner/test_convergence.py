"""Each strategy reaches its spec, then plans nothing, and repairs what others change."""

import pytest

from capz_bastion.api import marks
from tests.support.keys import OTHER_KEY
from tests.support.memory.cluster import (
    JUMP_NSG,
    azure_bastion,
    control_plane_node,
    jump_vm,
    network_id,
    strategies,
    subnet_id,
)
from tests.support.site import HOME, IN_OFFICE, STRANGER


def assert_another_pass_writes_nothing(cluster):
    before = cluster.writes(), list(cluster.kube.writes)
    cluster.restart_controller()
    cluster.converge()
    assert (cluster.writes(), cluster.kube.writes) == before


@strategies
def test_a_strategy_converges_and_then_plans_nothing(cluster, spec, nsg, port):
    assert STRANGER in cluster.start().admitted(), "CAPZ opens SSH to the world"

    cluster.converge(spec())

    conditions = cluster.get("Bastion")["status"]["conditions"]
    assert [condition["status"] for condition in conditions] == ["True"] * 5
    assert cluster.endpoints("ready") == [True] and all(cluster.endpoints("address"))
    assert cluster.admitted(nsg, port) == {IN_OFFICE}
    assert STRANGER not in cluster.admitted()
    written = [write.id for write in cluster.writes()]
    assert len(written) == len(set(written)), "each resource is right at the first attempt"
    assert_another_pass_writes_nothing(cluster)


@strategies
def test_a_replaced_source_loses_access_in_one_pass(cluster, spec, nsg, port):
    endpoints = cluster.start(spec()).endpoints()

    cluster.apply(spec(allowedCIDRs=[HOME])).reconcile()
    cluster.loop.advance(1)

    assert cluster.admitted(nsg, port) == {HOME}
    assert cluster.converge().endpoints() == endpoints


@pytest.mark.parametrize(
    ("options", "spec", "field", "expected"),
    [
        pytest.param({}, jump_vm(replicas=3), "zone", ["1", "2", "3"], id="three replicas"),
        pytest.param({}, jump_vm(failureDomains=[2]), "zone", ["2"], id="a chosen zone"),
        pytest.param({"location": "westcentralus"}, jump_vm(), "zone", [None], id="no zones"),
        pytest.param({"capi_version": "v1beta1"}, jump_vm(), "ready", [True], id="CAPI v1beta1"),
        pytest.param({}, jump_vm(replicas=0), "ready", [], id="no replicas"),
        pytest.param(
            {},
            jump_vm(publicIP={"enabled": False}, subnet={"cidrBlocks": ["10.9.0.0/28"]}),
            "address",
            ["10.9.0.4"],
            id="no public IP",
        ),
        pytest.param({}, azure_bastion(sku="Basic"), "sku", ["Basic"], id="Basic SKU"),
        pytest.param(
            {"control_plane_replicas": 3},
            control_plane_node(),
            "ready",
            [True] * 3,
            id="three control plane nodes",
        ),
    ],
)
def test_a_variant_converges_and_then_plans_nothing(cluster, options, spec, field, expected):
    assert cluster.start(**options).converge(spec).endpoints(field) == expected
    assert cluster.reason() == "Ready"
    assert_another_pass_writes_nothing(cluster)


def test_a_machine_of_the_users_gets_our_address_and_no_vm_is_built(cluster):
    cluster.start(workers=1).converge(cluster.on_worker())

    ip = cluster.azure.get(network_id("publicIPAddresses/demo-bastion-pip"))["properties"]
    assert cluster.endpoints("address") == [ip["ipAddress"]]
    assert f"/{cluster.endpoints('name')[0]}-nic/" in ip["ipConfiguration"]["id"]
    assert cluster.admitted("demo-node-nsg") == {IN_OFFICE}
    assert cluster.our_objects() == []
    assert_another_pass_writes_nothing(cluster)


def test_for_a_host_that_capz_builds_we_write_only_its_nsg(cluster):
    subnet = {"cidrBlocks": ["10.255.255.192/26"], "securityGroup": {"name": "host-nsg"}}
    cluster.start(bastion={"azureBastion": {"sku": "Standard", "subnet": subnet}}).converge()

    assert [write.name for write in cluster.writes()] == ["host-nsg"]
    assert cluster.endpoints("name") == ["demo-azure-bastion"]
    assert STRANGER in cluster.admitted(), "installing us must not change who reaches a cluster"


def test_without_keys_the_control_planes_key_is_used_with_a_warning(cluster):
    cluster.start(ssh_public_key=OTHER_KEY).converge(jump_vm(sshPublicKeys=None))
    borrowed = cluster.endpoints()

    assert len(cluster.events("DefaultSSHKey")) == 1
    assert cluster.converge(jump_vm(sshPublicKeys=[OTHER_KEY])).endpoints() == borrowed


def test_a_spec_on_the_azure_cluster_is_copied_and_followed(cluster):
    cluster.start(bastion=control_plane_node()).converge()
    assert marks.SOURCE in cluster.get("Bastion")["metadata"]["annotations"]
    assert cluster.admitted() == {IN_OFFICE}

    cluster.patch("AzureCluster", spec={"bastionSpec": control_plane_node(allowedCIDRs=[HOME])})

    assert cluster.converge().admitted() == {HOME}
    assert_another_pass_writes_nothing(cluster)


def test_an_empty_spec_on_the_azure_cluster_builds_nothing(cluster):
    cluster.start(bastion={}).converge()

    assert cluster.writes() == cluster.kube.writes == []


def widen_our_rule(cluster):
    rule = cluster.our_rules(JUMP_NSG)["jump_allow"]
    rule["properties"]["sourceAddressPrefix"] = "*"
    cluster.azure.put(rule["id"], rule)


def delete_our_rule(cluster):
    cluster.azure.delete(cluster.our_rules(JUMP_NSG)["jump_allow"]["id"])


def detach_our_nsg(cluster):
    subnet = cluster.azure.get(subnet_id("demo-bastion-subnet"))
    del subnet["properties"]["networkSecurityGroup"]
    cluster.azure.put(subnet["id"], subnet)


def detach_our_ip(cluster):
    nic = cluster.azure.get(network_id(f"networkInterfaces/{cluster.endpoints('machine')[0]}-nic"))
    del nic["properties"]["ipConfigurations"][0]["properties"]["publicIPAddress"]
    cluster.azure.put(nic["id"], nic)


def delete_the_host_key(cluster):
    cluster.delete("Secret", "demo-bastion-0-host-key")


def delete_the_template(cluster):
    cluster.delete("AzureMachineTemplate", *cluster.our_names("AzureMachineTemplate"))


@pytest.mark.parametrize(
    "drift",
    [
        widen_our_rule,
        delete_our_rule,
        detach_our_nsg,
        detach_our_ip,
        delete_the_host_key,
        delete_the_template,
    ],
)
def test_drift_is_repaired_without_a_new_vm(cluster, drift):
    def state():
        return cluster.azure.snapshot(), cluster.our_objects(), cluster.endpoints()

    cluster.start(jump_vm())
    converged = state()

    drift(cluster)
    assert state() != converged
    cluster.converge()

    assert state() == converged


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param({"method": "PUT", "status": 500}, id="a write fails"),
        pytest.param({"method": "PUT", "when": "operation"}, id="an operation fails"),
        pytest.param(
            {"method": "PUT", "when": "operation", "delay": 1, "code": "Canceled"},
            id="an operation is cancelled",
        ),
        pytest.param({"method": "GET", "status": 503}, id="a read fails"),
    ],
)
def test_errors_that_pass_by_themselves_only_delay_convergence(cluster, fault):
    cluster.start().azure.fault("Microsoft.Network", times=2, **fault)

    cluster.converge(jump_vm())

    assert cluster.reason() == "Ready"
    assert cluster.admitted(JUMP_NSG) == {IN_OFFICE}


def test_a_refusal_is_reported_with_its_fix_and_retried(cluster):
    refusal = {"method": "PUT", "status": 403, "code": "RequestDisallowedByPolicy"}
    lift = cluster.start().azure.fault("publicIPAddresses", **refusal)

    assert cluster.apply(jump_vm()).settle().error
    assert cluster.reason() == "RequestDisallowedByPolicy"
    assert "additionalTags" in cluster.condition()["message"]

    lift()
    assert cluster.converge().reason() == "Ready"
