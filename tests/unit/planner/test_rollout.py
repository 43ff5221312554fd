"""Which edits replace jump VMs, in what order, and what happens when a new VM doesn't work."""

import pytest

from capz_bastion.api import marks
from tests.support.keys import KEY, OTHER_KEY
from tests.support.memory.cluster import jump_vm, vm_id
from tests.support.objects import labels_of
from tests.support.site import HOME

DEBIAN = {"publisher": "Debian", "offer": "debian-13", "sku": "13", "version": "latest"}
NEW_SIZE = {"vmSize": "Standard_D2s_v5"}


def vm_writes(cluster):
    """The creations and deletions of jump VMs since the last call, such as `PUT 0`."""
    writes = [w for w in cluster.azure.writes if w.accepted and w.method != "POST"]
    writes = [w for w in writes if w.id.startswith(vm_id("demo-bastion-"))]
    cluster.azure.writes.clear()
    return [f"{write.method} {write.name.split('-')[2]}" for write in writes]


def start(cluster, **fields):
    """Converge on jump VMs, and return their endpoints."""
    cluster.start(jump_vm(**fields))
    vm_writes(cluster)
    return cluster.endpoints()


def pick(endpoints, *fields):
    return [[endpoint[field] for field in fields] for endpoint in endpoints]


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param({"sshPublicKeys": [OTHER_KEY]}, id="keys"),
        pytest.param(NEW_SIZE, id="size"),
        pytest.param({"image": {"marketplace": DEBIAN}}, id="image"),
        pytest.param({"subnet": {"name": "another"}}, id="subnet"),
        pytest.param({"failureDomains": [3]}, id="zone"),
    ],
)
def test_an_edit_replaces_each_vm_once_in_turn_and_keeps_address_and_host_key(cluster, edit):
    before = start(cluster, replicas=2)

    after = cluster.converge(jump_vm(replicas=2, **edit)).endpoints()

    assert vm_writes(cluster) == ["DELETE 0", "PUT 0", "DELETE 1", "PUT 1"]
    assert pick(after, "address", "hostKey", "ready") == pick(before, "address", "hostKey", "ready")
    assert len(cluster.our_names("AzureMachineTemplate")) == 2, "the old templates are pruned"
    assert len(cluster.our_names("Secret")) == 4, "each replica has one host key and one cloud-init"


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param({"allowedCIDRs": [HOME]}, id="sources"),
        pytest.param({"sshPublicKeys": [OTHER_KEY, KEY, KEY]}, id="order and repeats of keys"),
        pytest.param({"sshPublicKeys": [f"{KEY} laptop", OTHER_KEY]}, id="a key's comment"),
        pytest.param({"failureDomains": [3, 1]}, id="zones that include its own"),
        pytest.param({"publicIP": {"name": "another"}}, id="another public IP"),
        pytest.param({"publicIP": {"dnsName": "way-in"}}, id="a DNS name"),
        pytest.param({"publicIP": {"enabled": False}}, id="no public IP"),
        pytest.param({"securityGroup": {"name": "another"}}, id="another NSG"),
    ],
)
def test_an_edit_replaces_no_vm(cluster, edit):
    keys = {"sshPublicKeys": [KEY, OTHER_KEY]}
    before = start(cluster, **keys)

    after = cluster.converge(jump_vm(**keys | edit)).endpoints()

    assert vm_writes(cluster) == []
    assert pick(after, "machine", "ready") == pick(before, "machine", "ready")


def test_labels_come_and_go_on_the_running_machine(cluster):
    (endpoint,) = start(cluster, metadata={"labels": {"team": "a"}})

    cluster.converge(jump_vm(metadata={"labels": {"cost": "b"}}))

    labels = labels_of(cluster.get("Machine", endpoint["machine"]))
    assert (labels.get("team"), labels.get("cost")) == (None, "b")


def test_a_change_to_the_users_cloud_init_replaces_the_vm(cluster):
    cluster.start().create("Secret", "mine", stringData={"value": "#cloud-config\n"})
    cluster.converge(jump_vm(sshPublicKeys=None, bootstrapDataSecretName="mine"))
    vm_writes(cluster)

    cluster.patch("Secret", "mine", data={"value": "IyBuZXcK"})
    cluster.converge()

    assert vm_writes(cluster) == ["DELETE 0", "PUT 0"]


@pytest.mark.parametrize("trouble", ["stays pending", "fails"])
def test_the_other_replica_is_kept_until_the_new_vm_is_ready(cluster, trouble):
    before = start(cluster, replicas=2)
    needed_by_the_old_vm = {name for name in cluster.our_objects() if "bastion-1" in name}
    release = cluster.hold_new_vms()

    cluster.apply(jump_vm(replicas=2, sshPublicKeys=[OTHER_KEY])).settle()
    if trouble == "fails":
        cluster.fail_vm(cluster.endpoints("machine")[0])
        cluster.settle()

    assert cluster.endpoints("ready") == [False, True]
    assert cluster.endpoints()[1] == before[1]
    assert needed_by_the_old_vm <= set(cluster.our_objects())
    assert cluster.reason() == "WaitingForHosts"
    assert "out of cores" in cluster.condition()["message"]

    release()
    after = cluster.converge().endpoints()
    assert (
        after[0]["keyFingerprints"] == after[1]["keyFingerprints"] != before[1]["keyFingerprints"]
    )


def test_undoing_a_bad_edit_never_touches_the_other_replica(cluster):
    before = start(cluster, replicas=2)
    release = cluster.hold_new_vms()
    cluster.apply(jump_vm(replicas=2, **NEW_SIZE)).settle()

    cluster.apply(jump_vm(replicas=2)).settle()
    release()

    assert cluster.converge().endpoints()[1] == before[1]
    assert vm_writes(cluster) == ["DELETE 0", "PUT 0"]


def test_a_replica_that_is_down_is_replaced_first(cluster):
    before = start(cluster, replicas=2)
    cluster.azure.post(f"{vm_id(before[1]['machine'])}/deallocate")

    cluster.converge(jump_vm(replicas=2, **NEW_SIZE))

    assert vm_writes(cluster) == ["DELETE 1", "PUT 1", "DELETE 0", "PUT 0"]


@pytest.mark.parametrize("failure", ["CAPZ gave up", "the VM was deleted"])
def test_a_failed_vm_is_replaced_with_the_same_address_and_host_key(cluster, failure):
    (old,) = start(cluster)
    if failure == "CAPZ gave up":
        cluster.fail_vm(old["machine"])
    else:
        cluster.azure.delete(vm_id(old["machine"]))

    (new,) = cluster.converge().endpoints()

    assert new["machine"] != old["machine"]
    assert new == old | {"machine": new["machine"]}


def test_a_vm_that_fails_again_is_replaced_only_after_a_pause(cluster):
    (first,) = start(cluster)
    cluster.hold_new_vms()
    cluster.fail_vm(first["machine"])
    cluster.settle()
    (second,) = cluster.endpoints("machine")

    cluster.fail_vm(second)
    cluster.settle()
    assert cluster.our_names("Machine") == [second] != [first["machine"]]
    assert cluster.reason() == "HostFailed"

    cluster.wait(seconds=30)
    assert cluster.our_names("Machine") != [second]


def test_a_404_for_a_vm_whose_nic_still_has_it_replaces_nothing(cluster):
    before = start(cluster)
    cluster.azure.fault("virtualMachines", method="GET", status=404, times=1)

    assert cluster.converge().endpoints() == before


def test_a_stopped_vm_is_reported_and_not_replaced(cluster):
    (endpoint,) = start(cluster)
    cluster.azure.post(f"{vm_id(endpoint['machine'])}/deallocate")

    cluster.settle()

    assert cluster.reason() == "HostStopped"
    assert cluster.endpoints() == [endpoint | {"ready": False}]


def test_a_host_key_that_is_lost_for_good_brings_a_new_vm(cluster):
    (old,) = start(cluster)
    for secret in cluster.our_names("Secret"):
        cluster.delete("Secret", secret)

    (new,) = cluster.converge().endpoints()

    assert vm_writes(cluster) == ["DELETE 0", "PUT 0"]
    assert new["hostKey"] != old["hostKey"]


@pytest.mark.parametrize(
    ("before", "after", "writes"),
    [(1, 3, ["PUT 1", "PUT 2"]), (3, 1, ["DELETE 1", "DELETE 2"]), (1, 0, ["DELETE 0"])],
)
def test_scaling_touches_only_the_replicas_that_come_or_go(cluster, before, after, writes):
    staying = start(cluster, replicas=before)[:after]

    endpoints = cluster.converge(jump_vm(replicas=after)).endpoints()

    assert sorted(vm_writes(cluster)) == writes
    assert endpoints[: len(staying)] == staying
    assert len({endpoint["hostKey"] for endpoint in endpoints}) == after
    assert len([name for name in cluster.names("publicIPAddresses") if "bastion" in name]) == after
    assert len(cluster.our_objects()) == 5 * after


def test_suspending_deletes_the_vm_and_resuming_restores_address_and_host_key(cluster):
    before = start(cluster)

    cluster.annotate("Bastion", {marks.SUSPENDED: "true"})
    assert cluster.converge().reason() == "Suspended"
    assert vm_writes(cluster) == ["DELETE 0"]

    cluster.annotate("Bastion", {marks.SUSPENDED: None})
    after = cluster.converge().endpoints()
    assert pick(after, "address", "hostKey", "ready") == pick(before, "address", "hostKey", "ready")


@pytest.mark.parametrize(
    ("fields", "template"),
    [
        ({}, "4e84dd35ab"),
        (
            NEW_SIZE | {"image": {"marketplace": DEBIAN}, "subnet": {"name": "another"}},
            "b090669740",
        ),
    ],
)
def test_an_upgrade_replaces_no_vm(cluster, fields, template):
    """These are the names that the first release gave. A VM is replaced if either changes."""
    start(cluster, **fields)

    assert cluster.our_names("AzureMachineTemplate") == [f"demo-bastion-0-{template}"]
    assert "demo-bastion-0-d87b3b41db" in cluster.our_names("Secret")
