"""Which clusters get a set's Bastion, and that only `prune` ever takes one away."""

import pytest

from capz_bastion.api import marks
from capz_bastion.errors import BastionError
from tests.support.memory.cluster import control_plane_node, jump_vm
from tests.support.memory.fleet import PROD
from tests.support.site import HOME

VM, NODES = jump_vm(), control_plane_node()
NOBODY = {"matchLabels": {"env": "typo"}}


def serving(fleet, **fields):
    fleet.add_clusters("a", "b")
    return fleet.apply(VM, **fields).converge()


def test_each_matching_cluster_gets_a_bastion_also_one_that_comes_later(fleet):
    fleet.add_clusters("dev", labels={"env": "dev"})
    aks = {"infrastructureRef": {"kind": "AzureManagedCluster", "name": "aks"}}
    fleet.create("Cluster", "aks", metadata={"labels": PROD}, spec=aks)
    serving(fleet).add_clusters("later")

    assert fleet.converge().specs() == {"a": VM, "b": VM, "later": VM}
    status = fleet.set()["status"]
    assert (status["matched"], status["ready"], status["upToDate"]) == (3, 3, 3)
    assert fleet.reason() == "Ready"
    assert "ownerReferences" not in fleet.bastion("a")["metadata"]


def test_the_steady_state_writes_nothing(fleet):
    serving(fleet).kube.writes.clear()
    fleet.loop.advance(3600)
    fleet.run()
    assert fleet.kube.writes == []


def test_both_selectors_must_match(fleet):
    for name, tier in (("gold", "gold"), ("tin", "tin")):
        fleet.create("Namespace", name, None, {"labels": {"tier": tier}})
        fleet.add_clusters(f"in-{name}", namespace=name)
    fleet.add_clusters("dev", namespace="gold", labels={})
    selector = {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["gold"]}]}

    assert list(fleet.apply(VM, namespaceSelector=selector).settle().specs()) == ["in-gold"]


def test_a_controller_with_a_watch_filter_serves_only_its_own_sets_and_clusters(fleet):
    ours = {marks.WATCH_FILTER: "ours"}
    fleet.watch_filter = "ours"
    fleet.add_clusters("theirs")
    fleet.add_clusters("ours", labels=PROD | ours)

    fleet.apply(NODES, "theirs").apply(VM, metadata={"labels": ours}).settle()

    assert fleet.specs() == {"ours": VM} and "status" not in fleet.set("theirs")


def test_a_clusters_own_bastion_or_spec_wins_and_the_status_says_so(fleet):
    fleet.add_clusters("direct", "paused", "early")
    fleet.add_clusters("copied", bastionSpec={"azureBastion": {}})
    fleet.add_clusters("defaulted", bastionSpec={})
    fleet.create("Bastion", "mine", spec={"clusterName": "direct", **NODES})
    fleet.patch("Cluster", "paused", spec={"paused": True})
    fleet.api.delete(fleet.api.get("AzureCluster", "early"))

    assert list(fleet.apply(VM).converge().specs()) == ["defaulted"]
    assert fleet.listed("skipped") == {
        "copied": "OwnBastion",
        "direct": "OwnBastion",
        "early": "WaitingForNetwork",
        "paused": "Paused",
    }


def test_a_bastion_of_its_own_that_comes_later_replaces_ours_unless_it_is_for_capzs_host(fleet):
    serving(fleet).create("Bastion", "a", spec={"clusterName": "a", **NODES})
    copy = {"annotations": {marks.SOURCE: "{}"}}
    fleet.create("Bastion", "b", metadata=copy, spec={"clusterName": "b", "azureBastion": {}})

    assert fleet.settle().names() == ["a", "b", "b-set"]


def test_of_two_sets_the_older_wins(fleet):
    serving(fleet, name="zebra").apply(NODES, "aardvark").converge()

    assert fleet.specs() == {"a": VM, "b": VM}
    assert fleet.listed("skipped", "aardvark") == {"a": "OlderSet", "b": "OlderSet"}


def test_a_cluster_that_changes_sets_keeps_its_bastion_even_with_prune(fleet):
    serving(fleet, prune=True).apply(NODES, "dev", clusterSelector={"matchLabels": {"env": "dev"}})
    uid = fleet.bastion("a")["metadata"]["uid"]

    fleet.patch("Cluster", "a", metadata={"labels": {"env": "dev"}})

    assert fleet.converge().specs() == {"a": NODES, "b": VM}
    metadata = fleet.bastion("a")["metadata"]
    assert (metadata["uid"], metadata["labels"][marks.SET]) == (uid, "dev")


@pytest.mark.parametrize("mistake", ["selector", "deletion"])
def test_a_laxer_set_gets_no_bastion_through_a_mistake_until_it_is_handed_over(fleet, mistake):
    lax = control_plane_node(allowedCIDRs=["*"]) | {"closePublicSSH": False}
    before = serving(fleet).apply(lax, "rest", clusterSelector={}).settle().api.list("Bastion")

    if mistake == "selector":
        assert list(fleet.apply(VM, clusterSelector=NOBODY).settle().listed("unmatched")) == [
            "a",
            "b",
        ]
    else:
        fleet.api.delete(fleet.set())

    assert fleet.settle().api.list("Bastion") == before
    assert fleet.listed("skipped", "rest") == {"a": "LeftBehind", "b": "LeftBehind"}
    fleet.patch("Bastion", "a-set", metadata={"labels": {marks.SET: "rest"}})
    assert fleet.converge().specs() == {"a": lax, "b": VM}


def test_edits_go_to_the_active_bastion_and_not_to_a_later_copy_of_it(fleet):
    original = serving(fleet).bastion("a")
    marked = {key: original["metadata"][key] for key in ("labels", "annotations")}
    fleet.loop.advance(1)
    fleet.create("Bastion", "a-copy", metadata=marked, spec=original["spec"])

    fleet.apply(jump_vm(allowedCIDRs=[HOME])).settle()

    assert fleet.api.get("Bastion", "a-set")["spec"]["azureMachine"]["allowedCIDRs"] == [HOME]


def test_an_edit_is_put_back_and_others_marks_stay(fleet):
    edit = {"azureMachine": {"allowedCIDRs": ["*"], "replicas": 3}}
    serving(fleet).patch("Bastion", "a-set", spec=edit, metadata={"annotations": {"theirs": "1"}})

    assert fleet.converge().specs()["a"] == VM
    assert fleet.bastion("a")["metadata"]["annotations"]["theirs"] == "1"


def test_a_deleted_bastion_gets_its_successor_while_it_is_still_being_removed(fleet):
    serving(fleet).patch("Bastion", "a-set", metadata={"finalizers": [marks.FINALIZER]})
    fleet.api.delete(fleet.bastion("a"))

    assert fleet.settle().specs()["a"] == VM and len(fleet.names()) == 3


def test_a_wrong_selector_leaves_the_bastions_and_the_status_names_them(fleet):
    before = serving(fleet).api.list("Bastion")

    fleet.apply(NODES, clusterSelector=NOBODY).settle()

    assert fleet.api.list("Bastion") == before
    assert (fleet.reason(), list(fleet.listed("unmatched"))) == ("NoMatch", ["a", "b"])


def test_a_deleted_set_leaves_the_bastions_for_one_of_the_same_name(fleet):
    before = serving(fleet).api.list("Bastion")

    fleet.api.delete(fleet.set())
    assert fleet.set() is None
    fleet.settle().apply(VM).settle()

    assert fleet.api.list("Bastion") == before and fleet.reason() == "Ready"


def test_prune_deletes_only_what_no_longer_matches(fleet):
    serving(fleet, prune=True).patch("Cluster", "a", metadata={"labels": {"env": "dev"}})
    assert fleet.settle().names() == ["b-set"]


def test_a_set_that_prunes_goes_only_after_its_bastions_and_waits_for_a_paused_cluster(fleet):
    serving(fleet, prune=True).patch("Cluster", "a", spec={"paused": True})

    fleet.api.delete(fleet.set())
    assert (fleet.settle().names(), fleet.reason()) == (["a-set"], "Removing")

    fleet.patch("Cluster", "a", spec={"paused": False})
    assert (fleet.settle().names(), fleet.set()) == ([], None)


def test_turning_prune_off_lets_the_set_go_alone(fleet):
    serving(fleet, prune=True).apply(VM).settle().api.delete(fleet.set())
    assert (fleet.set(), fleet.settle().names()) == (None, ["a-set", "b-set"])


@pytest.mark.parametrize("plural", ["clusters", "azureclusters", "bastions", "namespaces"])
def test_a_failed_list_writes_no_bastion_even_with_prune(fleet, plural):
    before = serving(fleet, prune=True).api.list("Bastion")
    fleet.api.refuses = rf"GET .*/{plural}\?"

    with pytest.raises(BastionError):
        fleet.apply(NODES, prune=True, clusterSelector=NOBODY).run()

    assert fleet.api.list("Bastion") == before and "can't be read" in fleet.message()


@pytest.mark.parametrize(
    "mend",
    [
        lambda fleet: fleet.patch("Cluster", "a", metadata={"labels": PROD}),
        lambda fleet: fleet.patch("Cluster", "a", spec={"paused": True}),
        lambda fleet: fleet.patch("BastionSet", "set", None, spec={"prune": False}),
    ],
)
def test_what_changes_while_the_fleet_is_listed_is_not_pruned(fleet, mend):
    serving(fleet, prune=True).patch("Cluster", "a", metadata={"labels": {"env": "typo"}})
    fleet.api.holds = r"GET /api/v1/namespaces\?"

    def mend_and_go_on():
        mend(fleet)
        fleet.api.holds = None

    fleet.loop.call_later(1, mend_and_go_on)
    fleet.run()

    assert fleet.names() == ["a-set", "b-set"]


def test_a_bastion_that_a_move_has_taken_away_is_not_written_again(fleet):
    serving(fleet, prune=True).patch("Cluster", "a", spec={"paused": True})
    fleet.api.delete(fleet.bastion("a"))
    assert fleet.settle().names() == ["b-set"]


def test_an_invalid_template_only_takes_away_the_sources_that_it_drops(fleet):
    serving(fleet, prune=True).add_clusters("later")
    fleet.patch("Cluster", "b", metadata={"labels": {"env": "dev"}})

    invalid = jump_vm(allowedCIDRs=["203.0.113.0/25", HOME], sshPublicKeys=["typo"])
    fleet.apply(invalid, prune=True).settle()

    assert fleet.specs() == {"a": jump_vm(allowedCIDRs=["203.0.113.0/25"]), "b": VM}
    assert fleet.reason() == "InvalidSSHKey"
    assert fleet.message().startswith("spec.template.spec.azureMachine.sshPublicKeys[0]: ")


def test_a_namespace_that_refuses_its_bastion_holds_up_no_other(fleet):
    fleet.create("Namespace", "strict", None)
    fleet.add_clusters("refused", namespace="strict")
    fleet.api.refuses = "POST .*/namespaces/strict/bastions"

    assert list(serving(fleet).specs()) == ["a", "b"]
    assert fleet.listed("unready") == {"refused": "KubernetesRefused"}
    assert "strict/refused" in fleet.message()


def test_many_writes_make_one_event(fleet):
    fleet.add_clusters(*(f"c{number:02}" for number in range(30)))
    fleet.apply(VM).settle()

    (created,) = (e for e in fleet.api.list("Event") if e["reason"] == "Created")
    assert "default/c09 and 20 more" in created["message"]
