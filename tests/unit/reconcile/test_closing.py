"""Access ends whatever else is wrong, and nothing says so before Azure does."""

import json
from ipaddress import ip_address

import pytest

from capz_bastion.api import marks
from capz_bastion.api.grant import LONG_AGO
from capz_bastion.model.keys import parse_keys
from tests.support.keys import KEY, OTHER_KEY
from tests.support.memory.cluster import (
    CONTROL_PLANE_NSG,
    JUMP_NSG,
    azure_bastion,
    control_plane_node,
    jump_vm,
    network_id,
    strategies,
)
from tests.support.objects import condition_of
from tests.support.site import HOME, IN_OFFICE, OFFICE, STRANGER

ORPHAN = {"deletionPolicy": "Orphan"}
NO_SUCH_SIZE = {"vmSize": "Standard_Nope"}


def with_open_grant(cluster, spec):
    cluster.start(spec).grant("home", HOME, minutes=10)
    assert cluster.converge().grant_reason("home") == "InForce"
    return cluster


def grant_condition(cluster, kind="Ready"):
    return condition_of(cluster.get("BastionGrant", "home"), kind)


def warnings(cluster):
    return {w["reason"]: w["message"] for w in cluster.get("Bastion")["status"]["warnings"]}


def assert_overdue(cluster, result, cause):
    assert cluster.grant_reason("home") == "Closing"
    overdue = grant_condition(cluster, "Overdue")
    assert (overdue["status"], overdue["reason"]) == ("True", "GrantOverdue")
    assert cause in overdue["message"]
    assert (len(cluster.events("GrantOverdue")), cluster.events("GrantClosed")) == (1, [])
    assert result.stats.grant_ends == (LONG_AGO,)


def test_a_grant_ends_while_azure_refuses_to_delete_the_clusters_vm_and_group(cluster):
    with_open_grant(cluster, jump_vm())
    cluster.azure.fault("", method="DELETE", caller="stand-in", status=409)

    cluster.delete("Cluster")
    cluster.wait(minutes=10)

    assert cluster.admitted(JUMP_NSG) == {IN_OFFICE}
    assert len(cluster.events("GrantClosed")) == 1


@pytest.mark.parametrize("refused", ["", "GET", "DELETE"])
def test_a_grant_of_an_orphaned_bastion_is_overdue_until_azure_lets_it_close(cluster, refused):
    with_open_grant(cluster, jump_vm() | ORPHAN)
    lift = cluster.azure.fault("", method=refused, status=403)

    cluster.delete("Bastion")
    assert_overdue(cluster, cluster.wait(minutes=10), "AuthorizationFailed")
    assert HOME in cluster.admitted(JUMP_NSG)

    lift()
    assert cluster.converge().admitted(JUMP_NSG) == {IN_OFFICE}
    assert (cluster.get("Bastion"), len(cluster.events("GrantClosed"))) == (None, 1)
    assert not grant_condition(cluster, "Overdue")


def test_an_orphaned_bastion_without_grants_goes_even_if_azure_cannot_be_read(cluster):
    cluster.start(jump_vm() | ORPHAN).azure.fault("", status=403)

    cluster.remove()

    assert JUMP_NSG in cluster.events("LeftBehind")[0]


@strategies
@pytest.mark.parametrize("restart", [False, True])
def test_a_grant_closes_when_its_bastion_is_removed_by_force(cluster, spec, nsg, port, restart):
    with_open_grant(cluster, spec())
    cluster.patch("Bastion", metadata={"finalizers": None})
    cluster.delete("Bastion")
    if restart:
        cluster.restart_controller()

    assert cluster.converge().admitted(nsg, port) == {IN_OFFICE}
    assert cluster.grant_reason("home") == "NoBastion"


def test_a_rule_goes_when_its_grant_and_its_bastion_are_removed_by_force(cluster):
    with_open_grant(cluster, jump_vm())
    for kind, name in (("Bastion", "demo"), ("BastionGrant", "home")):
        cluster.patch(kind, name, metadata={"finalizers": None})
        cluster.delete(kind, name)

    assert cluster.reconcile().stats.grant_ends == (LONG_AGO,)
    assert cluster.converge().admitted(JUMP_NSG) == {IN_OFFICE}


@pytest.mark.parametrize("status", [403, 500])
def test_an_nsg_that_cannot_be_searched_is_no_proof_that_a_rule_is_gone(cluster, status):
    with_open_grant(cluster, jump_vm()).patch("Bastion", metadata={"finalizers": None})
    cluster.delete("Bastion")
    cluster.restart_controller()
    lift = cluster.azure.fault("networkSecurityGroups", status=status)

    assert_overdue(
        cluster, cluster.wait(minutes=10), "networkSecurityGroups" if status == 500 else "Auth"
    )

    lift()
    assert cluster.converge().admitted(JUMP_NSG) == {IN_OFFICE}


def test_a_grant_that_lost_its_finalizer_is_not_called_closed_early(cluster):
    with_open_grant(cluster, jump_vm()).azure.fault("securityRules", method="DELETE", status=403)
    cluster.patch("BastionGrant", "home", metadata={"finalizers": None})

    assert_overdue(cluster, cluster.wait(minutes=10), "AuthorizationFailed")
    assert cluster.get("BastionGrant", "home")["metadata"]["finalizers"] == [marks.FINALIZER]


def test_a_grant_is_not_closed_by_a_write_of_the_whole_nsg_that_failed(cluster):
    with_open_grant(cluster, control_plane_node()).grant("other", STRANGER, minutes=5)
    lift = cluster.converge().azure.fault(CONTROL_PLANE_NSG, method="PUT", when="operation")

    cluster.loop.advance(600)
    for _ in range(3):
        cluster.reconcile()
        cluster.loop.advance(11)
    assert HOME not in cluster.admitted(), "the NSG no longer lists the rule"
    allow = cluster.azure.fault(CONTROL_PLANE_NSG, method="PUT", status=403)
    cluster.wait(seconds=11)
    cluster.wait(seconds=11)
    allow()
    assert (cluster.grant_reason("home"), cluster.events("GrantClosed")) == ("Closing", [])

    lift()
    assert cluster.converge().grant_reason("home") == "Expired"
    assert "'Failed'" not in repr(cluster.azure.resources())


def test_a_failed_nsg_is_not_written_just_because_the_inventory_names_it(cluster):
    theirs = network_id("networkSecurityGroups/theirs")
    cluster.start(jump_vm()).azure.fault("theirs", when="operation", caller="admin")
    assert (
        cluster.azure.put(theirs, {"location": "eastus"})["properties"]["provisioningState"]
        == "Failed"
    )
    record = json.loads(cluster.get("Bastion")["metadata"]["annotations"][marks.RECORD])
    record["claims"].append(
        {"kind": "SecurityRule", "id": theirs, "part": "jump", "holds": "rules"}
    )

    cluster.annotate("Bastion", {marks.RECORD: json.dumps(record)})
    cluster.converge()

    assert "theirs" not in [write.name for write in cluster.writes()]


@pytest.mark.parametrize("name", ["Cluster_Identity", "no-such-identity"])
def test_a_typo_in_the_identity_ref_keeps_no_grant_open(cluster, name):
    record = with_open_grant(cluster, jump_vm()).get("Bastion")["metadata"]["annotations"]

    cluster.patch("AzureCluster", spec={"identityRef": {"name": name}})
    cluster.settle()
    cluster.restart_controller()
    cluster.wait(minutes=10)
    assert cluster.reason() == "IdentityNotFound"
    assert (cluster.admitted(JUMP_NSG), cluster.grant_reason("home")) == ({IN_OFFICE}, "Expired")
    assert cluster.get("Bastion")["metadata"]["annotations"] == record

    cluster.patch("AzureCluster", spec={"identityRef": {"name": "sandbox"}})
    assert cluster.converge().reason() == "Ready"


def test_a_spec_too_large_for_the_inventory_works_and_grants_still_end(cluster):
    with_open_grant(cluster, jump_vm())
    addresses = (f"{ip_address('2001:db8::1') + 2 * n:s}/128" for n in range(18 * 190))
    rules = [{"name": f"r{n}", "sources": [next(addresses) for _ in range(190)]} for n in range(18)]
    spec = jump_vm(securityGroup={"ingressRules": rules})
    applied = json.dumps(spec).ljust(200_000)

    cluster.annotate("Bastion", {"kubectl.kubernetes.io/last-applied-configuration": applied})
    cluster.converge(spec).wait(minutes=10)

    annotations = cluster.get("Bastion")["metadata"]["annotations"]
    assert sum(map(len, (*annotations, *annotations.values()))) <= 256 * 1024
    assert json.loads(annotations[marks.RECORD])["claims"]
    assert (len(cluster.our_rules(JUMP_NSG)), cluster.admitted(JUMP_NSG)) == (20, {IN_OFFICE})


def test_closing_goes_on_when_the_bastion_cannot_be_written(cluster):
    cluster.start(jump_vm(allowedCIDRs=[OFFICE, STRANGER])).grant("home", HOME, minutes=10)
    cluster.converge().api.refuses = "(PUT|PATCH) .*/bastions/"

    cluster.apply(jump_vm()).wait(minutes=10)

    assert (cluster.admitted(JUMP_NSG), cluster.grant_reason("home")) == ({IN_OFFICE}, "Expired")


def test_an_inventory_of_a_newer_release_is_kept_and_holds_up_no_closing(cluster):
    with_open_grant(cluster, jump_vm()).annotate("Bastion", {marks.RECORD: '{"version":2}'})
    cluster.restart_controller()

    cluster.wait(minutes=10)

    assert cluster.admitted(JUMP_NSG) == {IN_OFFICE}
    assert cluster.get("Bastion")["metadata"]["annotations"][marks.RECORD] == '{"version":2}'


def widen(cluster, name, nsg=JUMP_NSG, **changes):
    rule = cluster.our_rules(nsg)[name]
    changes = changes or {"sourceAddressPrefix": "*", "sourceAddressPrefixes": []}
    cluster.azure.put(rule["id"], {"properties": rule["properties"] | changes})


def without_bootstrap_secret(cluster, **fields):
    cluster.start().create("Secret", "mine", stringData={"value": "#cloud-config\n"})
    cluster.converge(jump_vm(sshPublicKeys=None, bootstrapDataSecretName="mine", **fields))
    cluster.delete("Secret", "mine")
    return cluster


def test_without_the_bootstrap_secret_rules_are_still_kept_right(cluster):
    without_bootstrap_secret(cluster, allowedCIDRs=[OFFICE, STRANGER])

    cluster.apply(jump_vm(sshPublicKeys=None, bootstrapDataSecretName="mine"))
    cluster.grant("home", HOME, hours=1)
    widen(cluster, "jump_allow")
    cluster.settle()

    assert (cluster.admitted(JUMP_NSG), cluster.grant_reason("home")) == (
        {IN_OFFICE, HOME},
        "InForce",
    )
    bastion = cluster.get("Bastion")
    assert {c["type"]: c["reason"] for c in bastion["status"]["conditions"]} == {
        "Ready": "NotFound",
        "UpToDate": "NotFound",
        "NetworkReady": "NotObserved",
        "HostsReady": "Ready",
        "PublicSSHClosed": "Closed",
    }
    generations = {c["observedGeneration"] for c in bastion["status"]["conditions"]}
    assert generations == {bastion["metadata"]["generation"]}


@pytest.mark.parametrize(
    ("rule", "changes"),
    [
        ("jump_allow", {"destinationPortRange": "*", "protocol": "*"}),
        ("jump_deny", {"access": "Allow"}),
    ],
)
def test_any_widening_is_undone_without_a_spec_that_builds(cluster, rule, changes):
    before = without_bootstrap_secret(cluster).azure.snapshot()

    widen(cluster, rule, **changes)
    cluster.settle()

    assert cluster.azure.snapshot() == before


@pytest.mark.parametrize(
    "change", [{"priority": 4000}, {"destinationAddressPrefix": "10.99.0.0/24"}]
)
def test_a_deny_that_was_made_useless_is_repaired_without_a_spec_that_builds(cluster, change):
    widen(without_bootstrap_secret(cluster), "close_deny", CONTROL_PLANE_NSG, **change)

    cluster.settle()

    assert cluster.reason("PublicSSHClosed") == "Closed"
    assert not change.items() <= cluster.our_rules()["close_deny"]["properties"].items()


def test_half_of_a_dual_stack_deny_is_restored_by_closing_alone(cluster):
    subnets = [
        {"name": role, "role": role, "cidrBlocks": [f"10.{n}.0.0/16", f"2001:db8:0:{n}::/64"]}
        for n, role in enumerate(("control-plane", "node"))
    ]
    network = {"vnet": {"cidrBlocks": ["10.0.0.0/8", "2001:db8::/56"]}, "subnets": subnets}
    before = cluster.start(jump_vm(), spec={"networkSpec": network}).our_rules().keys()
    assert len(before) == 2

    cluster.azure.delete(cluster.our_rules()["close_deny"]["id"])
    cluster.close()

    assert cluster.our_rules().keys() == before


def test_a_paused_bastion_stops_saying_closed_once_the_deny_is_gone(cluster):
    cluster.start(jump_vm()).patch("Cluster", spec={"paused": True})

    cluster.azure.delete(cluster.our_rules()["close_deny"]["id"])
    cluster.settle()

    assert (cluster.our_rules(), cluster.condition("PublicSSHClosed")["status"]) == ({}, "Unknown")


def test_a_grant_that_cannot_get_our_finalizer_is_not_opened_and_says_why(cluster):
    cluster.start(jump_vm()).api.refuses = r"PATCH .*/bastiongrants/"

    cluster.grant("home", HOME, hours=1)
    cluster.settle()

    assert (cluster.admitted(JUMP_NSG), cluster.grant_reason("home")) == (
        {IN_OFFICE},
        "KubernetesRefused",
    )


def test_the_deny_is_restored_while_only_its_nsg_can_be_read(cluster):
    cluster.start(jump_vm()).azure.fault(f"(?<!{CONTROL_PLANE_NSG})$", method="GET", status=403)
    cluster.azure.delete(cluster.our_rules()["close_deny"]["id"])

    cluster.settle()

    assert cluster.admitted() == set()


@pytest.mark.parametrize(
    ("sources", "admitted"),
    [
        pytest.param([OFFICE], {IN_OFFICE}, id="one is dropped"),
        pytest.param([STRANGER], set(), id="the new one is not opened"),
        pytest.param([], set(), id="all are dropped"),
        pytest.param(["203.0.113.128/25", HOME], {HOME}, id="a range shrinks"),
        pytest.param([OFFICE, "nonsense"], {IN_OFFICE, HOME}, id="the list is invalid itself"),
    ],
)
@pytest.mark.parametrize(
    ("spec", "invalid", "nsg", "port"),
    [
        (jump_vm, NO_SUCH_SIZE, JUMP_NSG, 22),
        (control_plane_node, {"securityGroup": {"name": "other"}}, CONTROL_PLANE_NSG, 22),
        (azure_bastion, {"sku": "Basic"}, "demo-azure-bastion-nsg", 443),
    ],
    ids=["jump VM", "control plane node", "Azure Bastion"],
)
def test_an_invalid_edit_takes_away_the_sources_that_it_drops(
    cluster, spec, invalid, nsg, port, sources, admitted
):
    if spec is azure_bastion and not sources:
        admitted = {IN_OFFICE, HOME}  # For a host, no list means the internet.
    cluster.start(spec(allowedCIDRs=[OFFICE, HOME]))

    cluster.apply(spec(allowedCIDRs=sources, **invalid)).settle()
    assert (cluster.admitted(nsg, port), cluster.condition()["status"]) == (admitted, "False")

    cluster.apply(spec(allowedCIDRs=["nonsense"])).settle()
    assert cluster.admitted(nsg, port) == admitted, "a later edit brings no source back"
    assert all(write.accepted for write in cluster.writes())


@pytest.mark.parametrize("paused", [True, False])
def test_a_grant_ends_when_its_rule_is_the_last_for_an_azure_bastions_clients(cluster, paused):
    nsg = "demo-azure-bastion-nsg"
    with_open_grant(cluster, azure_bastion())
    cluster.patch("Cluster", spec={"paused": paused})
    (allow,) = (rule for name, rule in cluster.rules(nsg).items() if name.endswith("host_allow"))
    cluster.azure.delete(allow["id"])

    cluster.delete("BastionGrant", "home")
    cluster.settle()
    assert cluster.admitted(nsg, 443) == (set() if paused else {IN_OFFICE})
    assert cluster.get("BastionGrant", "home") is None

    cluster.patch("Cluster", spec={"paused": False})
    cluster.converge()
    assert cluster.admitted(nsg, 443) == {IN_OFFICE}


def test_an_invalid_edit_narrows_ingress_rules_and_keeps_a_source_that_only_moved(cluster):
    rule = {"name": "team", "sources": [OFFICE, HOME]}
    cluster.start(jump_vm(allowedCIDRs=[], securityGroup={"ingressRules": [rule]}))

    cluster.apply(jump_vm(allowedCIDRs=[HOME], **NO_SUCH_SIZE)).settle()

    assert cluster.admitted(JUMP_NSG) == {HOME}


def test_a_grant_that_drops_a_range_loses_it_during_a_pause(cluster):
    with_open_grant(cluster, jump_vm()).patch("Cluster", spec={"paused": True})

    cluster.patch("BastionGrant", "home", spec={"cidrs": [STRANGER]})
    cluster.settle()

    assert cluster.admitted(JUMP_NSG) == {IN_OFFICE}
    assert cluster.grant_reason("home") == "Paused"


def test_an_invalid_edit_names_the_dropped_key_that_is_still_trusted(cluster):
    cluster.start(jump_vm(sshPublicKeys=[KEY, OTHER_KEY]))

    cluster.apply(jump_vm(sshPublicKeys=[KEY, KEY[:40]])).settle()
    (dropped,) = parse_keys({"key": OTHER_KEY})
    assert dropped.fingerprint in warnings(cluster)["KeyStillTrusted"]

    assert warnings(cluster.converge(jump_vm(sshPublicKeys=[KEY]))) == {}


@pytest.mark.parametrize("spec", [jump_vm, control_plane_node])
def test_only_ipv6_sources_on_an_ipv4_bastion_let_nobody_in_and_say_so(cluster, spec):
    cluster.start(spec()).converge(spec(allowedCIDRs=["2001:db8::/64"]))

    assert "nobody can get in" in warnings(cluster)["NoOtherWayIn"]
    assert "NoIPv6" in warnings(cluster)

    assert warnings(cluster.converge(spec(allowedCIDRs=["2001:db8::/64", HOME]))).keys() == {
        "NoIPv6"
    }


@pytest.mark.parametrize(("kind", "name"), [("Cluster", "demo"), ("Bastion", "demo")])
def test_an_extension_during_a_pause_is_not_reported_as_in_force(cluster, kind, name):
    until = grant_condition(with_open_grant(cluster, jump_vm()))["message"]
    cluster.annotate(kind, {marks.PAUSED: ""}, name)

    cluster.extend("home", hours=2)
    assert 0 < cluster.settle().deadline_in <= 600
    assert grant_condition(cluster)["message"] == until

    cluster.wait(minutes=10)
    assert (cluster.admitted(JUMP_NSG), cluster.grant_reason("home")) == ({IN_OFFICE}, "Paused")

    cluster.annotate(kind, {marks.PAUSED: None}, name)
    assert HOME in cluster.converge().admitted(JUMP_NSG)


@pytest.mark.parametrize(
    "expiry", ["0000-01-01T00:00:00Z", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"]
)
def test_an_expiry_at_the_end_of_the_calendar_closes_the_grant(cluster, expiry):
    with_open_grant(cluster, jump_vm()).patch("BastionGrant", "home", spec={"expiresAt": expiry})

    assert cluster.reconcile().stats.grant_ends == (LONG_AGO,)

    assert cluster.converge().admitted(JUMP_NSG) == {IN_OFFICE}
    assert len(cluster.events("GrantClosed")) == 1


def test_a_grant_in_a_namespace_that_has_lost_its_identity_is_left_behind_not_closed(cluster):
    with_open_grant(cluster, jump_vm())
    cluster.api.delete(
        cluster.create("Namespace", "default", {"namespace": None, "finalizers": ["x"]})
    )
    cluster.delete("AzureClusterIdentity", "sandbox")

    cluster.delete("BastionGrant", "home")
    cluster.delete("Bastion")
    cluster.converge()

    assert (cluster.get("Bastion"), cluster.get("BastionGrant", "home")) == (None, None)
    assert "grant home" in cluster.events("LeftBehind")[0]
    assert cluster.events("GrantClosed") == []
