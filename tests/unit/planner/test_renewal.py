"""Replacing jump VMs for their age or on request, and rotating keys in one step."""

from datetime import timedelta

import pytest

from capz_bastion.api import marks
from capz_bastion.model.certificates import Certificate
from capz_bastion.model.keys import HostKey, encode_host_key, parse_keys
from tests.support.memory.cluster import jump_vm
from tests.support.memory.people import ask, install_policy, status_of, with_access
from tests.support.site import HOME
from tests.unit.planner.test_rollout import pick, start, vm_writes

ONE_AT_A_TIME = (
    ["DELETE 0", "PUT 0", "DELETE 1", "PUT 1"],
    ["DELETE 1", "PUT 1", "DELETE 0", "PUT 0"],
)


def restart(cluster):
    cluster.annotate("Bastion", {marks.RESTART: ",".join(cluster.our_names("Machine"))})


def test_old_vms_are_replaced_in_turn_and_keep_address_and_host_key(cluster):
    before = start(cluster, replicas=2, maxAge="8d")

    cluster.wait(days=5, hours=23)
    assert vm_writes(cluster) == []
    cluster.wait(days=2, hours=1)

    assert vm_writes(cluster) in ONE_AT_A_TIME
    fields = "address", "hostKey", "ready"
    assert pick(cluster.endpoints(), *fields) == pick(before, *fields)


def test_setting_max_age_replaces_no_young_vm(cluster):
    start(cluster)
    cluster.converge(jump_vm(maxAge="168h"))
    assert vm_writes(cluster) == []


def test_vms_that_were_built_together_are_replaced_on_different_days(cluster):
    start(cluster, replicas=5, maxAge="28d")

    cluster.wait(days=20, hours=23)
    assert vm_writes(cluster) == []
    replaced = []
    for _ in range(8):
        cluster.wait(days=1)
        replaced.append(len(vm_writes(cluster)) // 2)

    assert sum(replaced) == 5 and max(replaced) <= 3


def test_the_controller_replaces_a_vm_without_an_event(controller):
    cluster = controller.start(jump_vm(maxAge="1h"), sweep=None)
    before = cluster.endpoints("machine")

    seconds = controller.seconds_until(lambda: cluster.endpoints("machine") != before, most=3700)

    assert seconds > timedelta(minutes=44).total_seconds()


@pytest.mark.parametrize(("replicas", "waits"), [(1, True), (2, False)])
def test_max_age_waits_for_a_grant_only_on_the_only_vm(cluster, replicas, waits):
    start(cluster, replicas=replicas, maxAge="2h")
    cluster.grant("g", HOME, hours=4)

    cluster.wait(hours=3)
    assert (vm_writes(cluster) == []) == waits and cluster.reason() == "Ready"
    cluster.wait(minutes=61)
    assert (vm_writes(cluster) == ["DELETE 0", "PUT 0"]) == waits


def test_a_restart_replaces_each_vm_once_even_under_a_grant(cluster):
    start(cluster, replicas=2)
    cluster.grant("g", HOME, hours=4)

    restart(cluster)
    cluster.converge().restart_controller()
    cluster.wait(hours=1)

    assert vm_writes(cluster) in ONE_AT_A_TIME


@pytest.mark.parametrize("is_asked", [True, False])
def test_the_last_vm_stays_while_a_new_one_does_not_start(cluster, is_asked):
    start(cluster, replicas=2, maxAge="1d")
    if is_asked:
        restart(cluster)
    else:
        cluster.loop.advance(timedelta(days=1).total_seconds())
    cluster.hold_new_vms()

    cluster.settle()
    cluster.wait(minutes=1)

    assert sorted(cluster.endpoints("ready")) == [False, True]


def test_rotating_host_keys_gives_each_vm_a_new_one_once(cluster):
    before = start(cluster, replicas=2)

    cluster.annotate("Bastion", {marks.ROTATE_HOST_KEYS: "first"})
    after = cluster.converge().endpoints()

    assert vm_writes(cluster) == ONE_AT_A_TIME[0]
    assert len({endpoint["hostKey"] for endpoint in before + after}) == 4
    assert pick(after, "address") == pick(before, "address")


@pytest.mark.parametrize("loss", ["annotation", "Secret"])
def test_a_finished_rotation_is_not_repeated_after_a_loss(cluster, loss):
    start(cluster)
    cluster.annotate("Bastion", {marks.ROTATE_HOST_KEYS: "first"})
    before = cluster.converge().endpoints()

    if loss == "Secret":
        cluster.delete("Secret", "demo-bastion-0-host-key")
    else:
        cluster.annotate("Bastion", {marks.ROTATE_HOST_KEYS: None})

    assert cluster.converge().endpoints() == before


def test_a_key_of_the_users_own_is_kept_after_a_rotation(cluster):
    start(cluster)
    cluster.annotate("Bastion", {marks.ROTATE_HOST_KEYS: "first"})
    own, name = HostKey.load(encode_host_key(b"o" * 32)), "demo-bastion-0-host-key"

    cluster.converge().delete("Secret", name)
    offered = {"annotations": {marks.ADOPT: "true"}}
    cluster.create("Secret", name, offered, stringData={"ssh-privatekey": own.private})

    assert cluster.converge().endpoints("hostKey") == [own.public]


def ca_fingerprints(cluster):
    return [key.fingerprint for key in parse_keys({"": cluster.get("Bastion")["status"]["userCA"]})]


@pytest.mark.parametrize("fields", [{"replicas": 2}, {"onDemand": {"idleAfter": "1s"}}])
def test_naming_the_ca_rotates_it_once_and_each_ready_vm_trusts_the_one_that_signs(cluster, fields):
    spec = with_access(jump_vm(**fields), certificates=True, nodeLogin="RunCommand")
    ask(install_policy(cluster.start(spec)), minutes=600)
    (old,) = ca_fingerprints(cluster.converge())

    cluster.annotate("Bastion", {marks.ROTATE_CA: old})
    for _ in range(30):
        cluster.reconcile()
        cluster.loop.advance(3)
        signer = Certificate.read(status_of(cluster)["certificate"]).ca.fingerprint
        assert all(signer in e["userCAs"] for e in cluster.endpoints() if e["ready"])

    (new,) = ca_fingerprints(cluster.converge())
    assert new != old and cluster.endpoints("userCAs")[0] == [new]
    assert cluster.get("Bastion")["status"]["warnings"] == []


def test_the_ca_of_an_idle_bastion_is_rotated_and_it_sleeps_again(cluster):
    spec = with_access(jump_vm(onDemand={}), certificates=True, nodeLogin="RunCommand")
    cluster.start(spec).wait(minutes=31)
    (old,) = ca_fingerprints(cluster)

    cluster.annotate("Bastion", {marks.ROTATE_CA: old})

    (new,) = ca_fingerprints(cluster.converge())
    assert new != old and cluster.endpoints("userCAs") == [[new]]
    assert cluster.reason() == "Idle"


def test_the_old_ca_stays_until_the_nodes_are_rolled(cluster):
    (old,) = ca_fingerprints(cluster.start(with_access(certificates=True)))

    cluster.annotate("Bastion", {marks.ROTATE_CA: old})

    assert len(ca_fingerprints(cluster.converge())) == 2
    (warning,) = cluster.get("Bastion")["status"]["warnings"]
    assert warning["reason"] == "CARotating" and "roll the nodes" in warning["fix"]
