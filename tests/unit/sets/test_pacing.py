"""A change that replaces hosts goes a few clusters at a time. One that ends access never waits."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capz_bastion.api import marks
from capz_bastion.api.parse import parse
from capz_bastion.api.spec import TemplateSpec
from capz_bastion.planner.sets.changes import spec_before_turn
from tests.support.keys import KEY, OTHER_KEY
from tests.support.memory.cluster import azure_bastion, control_plane_node, jump_vm
from tests.support.memory.people import with_access
from tests.support.site import HOME, OFFICE
from tests.unit.planner.support import seeded

CLUSTERS = list("abcdefghij")
BOTH = {"sshPublicKeys": [KEY, OTHER_KEY], "allowedCIDRs": [OFFICE, HOME]}
OLD, NEW = jump_vm(**BOTH), jump_vm(vmSize="Standard_D2s_v5", **BOTH)
PRIVATE = {"publicIP": {"enabled": False}}
KEYLESS = with_access(jump_vm(sshPublicKeys=None), certificates=True)


@pytest.fixture
def fleet(fleet):
    fleet.add_clusters(*CLUSTERS)
    return fleet.apply(OLD).converge()


@pytest.mark.parametrize(("most", "batch"), [(3, 3), ("25%", 2), ("1%", 1), ("100%", 10), (99, 10)])
def test_a_new_size_goes_out_as_clusters_come_back(fleet, most, batch):
    assert fleet.apply(NEW, maxUnavailable=most).settle().having(NEW) == CLUSTERS[:batch]
    assert fleet.reason() == "RollingOut"

    fleet.report("a")
    assert fleet.settle().having(NEW) == CLUSTERS[: batch + 1]

    assert fleet.converge().having(NEW) == CLUSTERS and fleet.reason() == "Ready"
    assert not any(
        marks.ROLLING_SINCE in b["metadata"]["annotations"] for b in fleet.api.list("Bastion")
    )


@pytest.mark.parametrize(
    ("reason", "way_in", "minutes"),
    [("HostFailed", False, 0), ("UnknownVMSize", True, 0), ("WaitingForHosts", False, 21)],
)
def test_it_halts_where_clusters_do_not_come_back_and_a_revert_reaches_them(
    fleet, reason, way_in, minutes
):
    fleet.apply(NEW, maxUnavailable=2).settle().report("a", "b", reason=reason, way_in=way_in)
    fleet.loop.advance(minutes * 60)

    assert fleet.settle().having(NEW) == ["a", "b"] and fleet.reason() == "RolloutHalted"
    assert "default/a, default/b" in fleet.message() and f"it is {reason}" in fleet.message()
    assert fleet.listed("unready") == {"a": reason, "b": reason}
    assert [e["type"] for e in fleet.api.list("Event") if e["reason"] == "RolloutHalted"] == [
        "Warning"
    ]

    assert fleet.apply(OLD, maxUnavailable=2).settle().having(OLD) == CLUSTERS


def test_deleting_a_stuck_bastion_passes_its_turn_to_nobody(fleet):
    fleet.apply(NEW, maxUnavailable=1).settle().report("a", reason="HostFailed")
    fleet.patch("Bastion", "a-set", metadata={"finalizers": [marks.FINALIZER]})

    fleet.api.delete(fleet.bastion("a"))

    assert fleet.settle().having(NEW) == ["a"]


def test_a_cluster_that_refuses_its_turn_goes_last_and_hides_no_halt(fleet):
    fleet.api.refuses = "PUT .*/bastions/a-set"
    fleet.apply(NEW, maxUnavailable=1).settle().report("b", reason="HostFailed")
    assert fleet.settle().reason() == "RolloutHalted"

    assert fleet.converge().having(NEW) == CLUSTERS[1:]
    assert fleet.reason() == "KubernetesRefused" and "default/a" in fleet.message()


def test_a_second_edit_reaches_no_further_cluster_while_the_first_is_out(fleet):
    newer = jump_vm(vmSize="Standard_B2s", **BOTH | {"allowedCIDRs": [HOME]})
    fleet.report("a", reason="AzureUnavailable", way_in=True)
    first = fleet.apply(NEW, maxUnavailable=2).settle().having(NEW)

    assert fleet.apply(newer, maxUnavailable=2).settle().having(newer) == first == ["b", "c"]


def test_a_halted_rollout_holds_back_no_dropped_key_or_source_and_lets_no_size_through(fleet):
    fleet.apply(NEW, maxUnavailable=1).settle().report("a", reason="HostFailed")
    tighter = with_access(jump_vm(vmSize="Standard_D2s_v5"), requireApproval=True)

    fleet.apply(tighter, maxUnavailable=1).settle()

    assert fleet.having(tighter) == ["a"]
    assert fleet.having(with_access(jump_vm(), requireApproval=True)) == CLUSTERS[1:]


def test_clusters_that_are_down_for_another_reason_count_and_go_first(fleet):
    fleet.report("i", "j", reason="HostStopped")
    assert fleet.apply(NEW, maxUnavailable=3).settle().having(NEW) == ["a", "i", "j"]


def test_an_outage_of_all_clusters_does_not_let_a_change_reach_them_all(fleet):
    fleet.report(*CLUSTERS, reason="WaitingForHosts")
    assert fleet.apply(NEW, maxUnavailable=3).settle().having(NEW) == ["a", "b", "c"]


def test_a_paused_cluster_that_is_down_halts_it_and_is_named(fleet):
    fleet.report("j", reason="HostStopped")
    fleet.patch("Cluster", "j", spec={"paused": True})

    assert fleet.apply(NEW, maxUnavailable=1).settle().having(NEW) == []
    assert fleet.reason() == "RolloutHalted" and "default/j" in fleet.message()


def test_idle_waking_suspended_and_unbuilt_bastions_hold_up_nothing(fleet):
    fleet.report("h", reason="Idle")
    fleet.report("i", reason="Waking")
    fleet.report("j", reason="Suspended")
    fleet.patch("Bastion", "j-set", metadata={"annotations": {marks.SUSPENDED: "true"}})
    assert (fleet.settle().reason(), fleet.set()["status"]["ready"]) == ("Ready", 10)
    fleet.add_clusters("new")
    fleet.settle()

    assert fleet.apply(NEW, maxUnavailable=1).settle().having(NEW) == ["a", "new"]


@pytest.mark.parametrize(
    ("current", "template"),
    [
        (OLD, jump_vm()),
        (jump_vm(), jump_vm(sshPublicKeys=[OTHER_KEY])),
        (jump_vm(), jump_vm(sshPublicKeys=None)),
        (jump_vm(), jump_vm(allowedCIDRs=None, metadata={"labels": {"a": "b"}})),
        (jump_vm(securityGroup={"ingressRules": [{"name": "a", "source": HOME}]}), jump_vm()),
        (jump_vm(onDemand={}), jump_vm(onDemand={"idleAfter": "2h"}) | {"closePublicSSH": True}),
        (jump_vm(), jump_vm(allowedCIDRs=["*"], **PRIVATE)),
        (jump_vm(replicas=2), jump_vm()),
        (jump_vm(onDemand={}), jump_vm(replicas=0)),
        (with_access(certificates=True), KEYLESS),
        (with_access(certificates=True), jump_vm()),
        (KEYLESS, jump_vm()),
        (with_access(control_plane_node(), certificates=True), control_plane_node()),
        (azure_bastion(), azure_bastion(allowedCIDRs=[HOME])),
    ],
)
def test_these_changes_wait_for_no_turn(current, template):
    assert spec_before_turn(current, template) == template


@pytest.mark.parametrize(
    ("current", "template"),
    [
        (OLD, NEW),
        (jump_vm(), jump_vm(sshPublicKeys=[KEY, OTHER_KEY])),
        (jump_vm(), jump_vm(cloudInit={"packages": ["jq"]}, maxAge="7d", onDemand={})),
        (jump_vm(), with_access(certificates=True)),
        (jump_vm(), KEYLESS),
        (jump_vm(), jump_vm(sshPublicKeys=None, bootstrapDataSecretName="own")),
        (jump_vm(), azure_bastion()),
        (jump_vm(), jump_vm(replicas=2)),
        (jump_vm(), control_plane_node(allowedCIDRs=["*"]) | {"closePublicSSH": False}),
        (jump_vm(allowedCIDRs=["10.9.0.0/16"], **PRIVATE), azure_bastion()),
        (jump_vm(allowedCIDRs=["10.9.0.0/16"], **PRIVATE), jump_vm()),
        (azure_bastion(), jump_vm(allowedCIDRs=[HOME])),
        (KEYLESS, azure_bastion()),
        (azure_bastion(), azure_bastion(sku="Standard")),
    ],
)
def test_these_changes_wait_whole(current, template):
    assert spec_before_turn(current, template) == current


def test_a_change_of_strategy_still_takes_away_a_source_at_once():
    waiting = spec_before_turn(OLD, azure_bastion())
    assert waiting == jump_vm(sshPublicKeys=[KEY, OTHER_KEY])


HOSTS = [
    OLD,
    NEW,
    jump_vm(allowedCIDRs=[HOME], replicas=0, **PRIVATE) | {"closePublicSSH": True},
    jump_vm(sshPublicKeys=None, allowedCIDRs=None),
    jump_vm(sshPublicKeys=[OTHER_KEY], onDemand={}, metadata={"labels": {"a": "b"}}),
    jump_vm(sshPublicKeys=None, bootstrapDataSecretName="own"),
    jump_vm(sshPublicKeys=None, machineRef={"name": "worker"}),
    azure_bastion(onDemand={"idleAfter": "1h"}),
    {"azureBastion": {"existing": {"id": "hub"}}},
    control_plane_node(securityGroup={"name": "theirs"}),
]
ACCESS = [
    {},
    {"access": {}},
    {"access": {"certificates": True}},
    {"access": {"certificates": False}},
]
specs = st.builds(dict.__or__, st.sampled_from(HOSTS), st.sampled_from(ACCESS))


@settings(seeded, max_examples=400)
@given(specs, specs)
def test_a_spec_that_waits_is_valid_and_is_written_only_once(current, template):
    waiting = spec_before_turn(current, template)

    parse(TemplateSpec, waiting, "spec")
    assert spec_before_turn(waiting, template) == waiting
