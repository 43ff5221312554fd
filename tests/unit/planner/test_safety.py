"""Grants end and the SSH deny stays, also when the bastion can't be built or changed."""

import pytest

from capz_bastion.api import marks
from tests.support.keys import KEY
from tests.support.memory.cluster import (
    CONTROL_PLANE_NSG,
    GROUP,
    JUMP_NSG,
    azure_bastion,
    control_plane_node,
    jump_vm,
    strategies,
)
from tests.support.site import HOME, IN_OFFICE, STRANGER


def nothing_is_wrong(cluster):
    pass


def pause_the_cluster(cluster):
    cluster.patch("Cluster", spec={"paused": True})


def pause_the_azure_cluster(cluster):
    cluster.annotate("AzureCluster", {marks.PAUSED: ""})


def pause_the_bastion(cluster):
    cluster.annotate("Bastion", {marks.PAUSED: ""})


def break_the_spec(cluster):
    cluster.apply(jump_vm(allowedCIDRs=["nonsense"]))


def break_the_last_good_spec_too(cluster):
    ip = next(found for found in cluster.azure.resources() if found["name"] == "demo-bastion-pip")
    cluster.azure.put(ip["id"], ip | {"tags": {}})


def drop_the_identity_ref(cluster):
    cluster.patch("AzureCluster", spec={"identityRef": None})


def refuse_reads_of_the_public_ip(cluster):
    cluster.azure.fault("publicIPAddresses", method="GET", status=403)


PAUSES = [pause_the_cluster, pause_the_azure_cluster, pause_the_bastion]
FAILURES = [
    break_the_spec,
    break_the_last_good_spec_too,
    drop_the_identity_ref,
    refuse_reads_of_the_public_ip,
]


@strategies
def test_a_grant_opens_until_it_is_revoked(cluster, spec, nsg, port):
    cluster.start(spec()).grant("home", HOME, hours=1)

    assert cluster.converge().admitted(nsg, port) == {IN_OFFICE, HOME}
    assert cluster.grant_reason("home") == "InForce"

    cluster.delete("BastionGrant", "home")
    assert cluster.converge().admitted(nsg, port) == {IN_OFFICE}
    assert cluster.get("BastionGrant", "home") is None


@pytest.mark.parametrize("trouble", [nothing_is_wrong, *PAUSES, *FAILURES])
def test_a_grant_lasts_until_its_expiry_and_no_longer(cluster, trouble):
    cluster.start(jump_vm()).grant("home", HOME, minutes=10)
    endpoints = cluster.converge().endpoints()
    trouble(cluster)

    cluster.wait(minutes=9)
    assert cluster.admitted(JUMP_NSG) == {IN_OFFICE, HOME}

    cluster.wait(minutes=1)
    assert cluster.admitted(JUMP_NSG) == {IN_OFFICE}
    assert cluster.grant_reason("home") == "Expired"
    assert cluster.admitted(CONTROL_PLANE_NSG) == set()
    assert cluster.endpoints() == endpoints


def test_an_expired_grant_is_deleted_an_hour_later(cluster):
    cluster.start(control_plane_node()).grant("home", HOME, minutes=10)
    assert 590 < cluster.settle().deadline_in <= 600

    assert 3580 < cluster.wait(minutes=10).deadline_in <= 3600
    assert cluster.get("BastionGrant", "home")

    cluster.wait(hours=1)
    assert cluster.get("BastionGrant", "home") is None


def test_a_grant_keeps_its_finalizer_until_its_rule_is_gone(cluster):
    cluster.start(control_plane_node()).grant("home", HOME, hours=1)
    lift = cluster.converge().azure.fault("securityRules", method="DELETE", status=403)

    cluster.delete("BastionGrant", "home")
    cluster.settle()
    assert cluster.grant_reason("home") == "Closing"

    lift()
    assert cluster.converge().get("BastionGrant", "home") is None
    assert cluster.admitted() == {IN_OFFICE}


@pytest.mark.parametrize(
    ("source", "hours", "reason"),
    [
        (HOME, 25, "GrantTooLong"),
        (HOME, -0.5, "Expired"),
        ("198.51.0.0/16", 1, "RangeTooWide"),
        ("nonsense", 1, "InvalidCIDR"),
    ],
)
def test_an_invalid_grant_opens_nothing(cluster, source, hours, reason):
    writes = cluster.start(control_plane_node()).writes()

    cluster.grant("home", source, hours=hours)

    assert cluster.converge().grant_reason("home") == reason
    assert cluster.writes() == writes


@pytest.mark.parametrize("pause", PAUSES)
def test_a_pause_holds_back_edits_new_grants_and_removal(cluster, pause):
    writes = cluster.start(control_plane_node()).writes()
    pause(cluster)

    cluster.apply(jump_vm()).grant("home", HOME, hours=1)
    cluster.settle()
    cluster.delete("Bastion")
    cluster.settle()

    assert cluster.writes() == writes
    assert cluster.our_objects() == []
    assert cluster.get("Bastion")["status"]["strategy"] == "controlPlaneNode"


def test_a_paused_cluster_keeps_the_rule_of_a_grant_that_is_being_moved(cluster):
    cluster.start(control_plane_node()).grant("home", HOME, minutes=10)
    pause_the_cluster(cluster.converge())

    cluster.patch("BastionGrant", "home", metadata={"finalizers": None})
    cluster.delete("BastionGrant", "home")
    assert HOME in cluster.converge().admitted()

    cluster.wait(minutes=10)
    assert HOME not in cluster.admitted(), "the rule's own description says when it ends"


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"allowedCIDRs": ["203.0.113.7/24"]}, "InvalidCIDR"),
        ({"allowedCidrs": [HOME]}, "UnknownField"),
        ({"sshPublicKeys": [KEY, KEY[:40]]}, "InvalidSSHKey"),
        ({"vmSize": "Standard_Nope"}, "UnknownVMSize"),
        ({"failureDomains": [4]}, "UnknownZone"),
        ({"subnet": {"name": "new", "cidrBlocks": ["10.1.0.0/24"]}}, "SubnetOverlap"),
        ({"subnet": {"name": "new", "cidrBlocks": ["192.168.0.0/24"]}}, "SubnetOutsideVnet"),
        ({"azureMachineTemplates": [{"name": "nope"}]}, "NotFound"),
    ],
)
def test_an_invalid_edit_is_reported_and_changes_nothing(cluster, edit, reason):
    cluster.start(jump_vm())
    before = cluster.writes(), cluster.our_objects(), cluster.endpoints()

    cluster.apply(jump_vm(replicas=2, **edit)).settle()

    assert cluster.reason() == reason
    assert (cluster.writes(), cluster.our_objects(), cluster.endpoints()) == before


def test_the_last_good_spec_is_still_enforced_after_an_invalid_edit(cluster):
    break_the_spec(cluster.start(jump_vm()))
    cluster.settle()

    cluster.azure.delete(cluster.our_rules(JUMP_NSG)["jump_allow"]["id"])
    cluster.settle()

    assert cluster.admitted(JUMP_NSG) == {IN_OFFICE}


@pytest.mark.parametrize("trouble", [nothing_is_wrong, *FAILURES])
def test_a_deleted_deny_is_put_back(cluster, trouble):
    trouble(cluster.start(jump_vm()))
    cluster.azure.delete(cluster.our_rules()["close_deny"]["id"])

    cluster.settle()

    assert cluster.admitted() == set()
    assert cluster.reason("PublicSSHClosed") == "Closed"


@pytest.mark.parametrize(
    "trouble", [nothing_is_wrong, break_the_spec, break_the_last_good_spec_too]
)
def test_turning_the_deny_off_works_whatever_else_is_wrong(cluster, trouble):
    trouble(cluster.start(jump_vm()))

    cluster.patch("Bastion", spec={"closePublicSSH": False})
    cluster.settle()

    assert STRANGER in cluster.admitted()
    assert cluster.reason("PublicSSHClosed") == "NotRequested"


def test_the_deny_waits_until_the_bastion_is_ready(cluster):
    release = cluster.start().hold_new_vms()

    cluster.apply(jump_vm()).settle()
    assert STRANGER in cluster.admitted()

    release()
    assert cluster.converge().admitted() == set()


def test_the_deny_waits_for_another_way_in_and_then_stays(cluster):
    cluster.start(jump_vm(allowedCIDRs=[]))
    assert cluster.reason("PublicSSHClosed") == "NoOtherWayIn"
    assert cluster.admitted(JUMP_NSG) == set()

    cluster.grant("home", HOME, minutes=10)
    assert cluster.converge().admitted() == set()

    cluster.wait(minutes=10)
    assert cluster.admitted() == cluster.admitted(JUMP_NSG) == set()


@pytest.mark.parametrize(("priority", "reason"), [(300, "Closed"), (100, "NoFreePriority")])
def test_the_deny_moves_ahead_of_a_foreign_allow_or_names_it(cluster, priority, reason):
    cluster.start(azure_bastion()).add_rule("allow-all", priority)

    cluster.converge()

    assert cluster.reason("PublicSSHClosed") == reason
    assert ("allow-all" in cluster.condition("PublicSSHClosed")["message"]) == (priority == 100)
    assert (STRANGER in cluster.admitted()) == (priority == 100)


def test_an_inventory_that_cannot_be_read_stops_all_writes(cluster):
    writes = cluster.start(control_plane_node()).writes()
    cluster.annotate("Bastion", {marks.RECORD: '{"version":2}'})

    cluster.apply(jump_vm()).settle()

    assert cluster.reason() == "InvalidRecord"
    assert cluster.writes() == writes


def test_the_deny_stays_while_capz_deletes_the_clusters_resource_group(cluster):
    cluster.start(jump_vm())
    cluster.azure.fault("", method="DELETE", caller="stand-in", status=409)

    cluster.delete("Cluster")
    cluster.settle()

    assert cluster.admitted() == set()


def test_a_grant_ends_when_a_cluster_in_a_resource_group_of_the_users_is_deleted(cluster):
    cluster.start().azure.put(GROUP, {"location": "eastus", "tags": {}})
    cluster.converge(jump_vm()).grant("home", HOME, hours=1)
    cluster.converge().azure.fault("", method="DELETE", caller="stand-in", status=409)

    cluster.delete("Cluster")
    cluster.settle()

    assert cluster.admitted(JUMP_NSG) == {IN_OFFICE}
    assert cluster.admitted(CONTROL_PLANE_NSG) == set()
