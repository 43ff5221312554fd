"""Planning BastionSets from files."""

from pathlib import Path

import pytest

from capz_bastion.api import marks
from tests.support.keys import OTHER_KEY
from tests.support.plan import (
    KEY,
    azure_cluster,
    bastion,
    bastion_set,
    cluster,
    dump,
    jump,
    plan,
    run,
    with_metadata,
)

EXAMPLES = Path(__file__).parents[3] / "templates/examples"
MACHINE = "spec.template.spec.azureMachine"


def site(name, config=None, *, env="prod", namespace="default", **spec):
    capi = with_metadata(cluster(name, name, **spec), labels={"env": env}, namespace=namespace)
    return [capi, with_metadata(azure_cluster(config, name), namespace=namespace)]


def exported(name, spec, set_name="fleet"):
    written = bastion(f"{name}-{set_name}", clusterName=name, **spec)
    return with_metadata(written, labels={marks.SET: set_name})


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def running(count, spec):
    names = [f"c{number:02}" for number in range(count)]
    return [obj for name in names for obj in (*site(name), exported(name, spec))]


def warned(result):
    return [found["reason"] for found in result.set["warnings"]]


@pytest.mark.parametrize("folder", [EXAMPLES / "sets", EXAMPLES])
def test_the_example_passes_without_any_cluster_of_its_own(folder):
    result = run("--strict", folder)
    assert (result.status, warned(result), result.actions()) == (0, ["NoMatch"], {})


def test_a_set_reaches_the_clusters_that_match_and_says_why_it_skips_some():
    result = plan(
        bastion_set(),
        *site("new"),
        *site("dev", env="dev"),
        *site("paused", paused=True),
        *site("spec", {"controlPlaneNode": {}}),
        *site("own"),
        bastion("own", clusterName="own", controlPlaneNode={}),
    )
    rows = {row["cluster"]: (row["action"], row["why"]) for row in result.set["clusters"]}
    assert rows == {
        "new": ("create", None),
        "own": ("skip", "it has its own Bastion, own"),
        "paused": ("skip", "it is paused"),
        "spec": ("skip", "it has its own Bastion, spec"),
    }
    sets = {one["cluster"]: one["set"] for one in result.json["bastions"]}
    assert (result.status, sets) == (0, {"new": "fleet", "own": None, "spec": None})


def test_a_cluster_gets_the_steps_that_a_bastion_of_its_own_would():
    own = plan(*site("prod"), bastion(**jump())).steps()
    assert plan(*site("prod"), bastion_set()).steps() == own != []


def test_the_older_of_two_sets_wins():
    older = with_metadata(bastion_set(name="z"), creationTimestamp="2026-01-01T00:00:00Z")
    result = plan(older, bastion_set(name="a"), *site("prod"))
    assert (result.actions("z"), result.actions("a")) == ({"prod": "create"}, {"prod": "skip"})


def test_a_namespace_outside_the_files_has_only_its_name_as_a_label():
    objects = [o for name in "abc" for o in site(name, namespace=name)]
    objects += [namespace("a", tier="gold"), namespace("b")]
    by_label = plan(bastion_set(namespaceSelector={"matchLabels": {"tier": "gold"}}), *objects)
    assert by_label.actions() == {"a": "create"}
    assert "lack Namespace c," in by_label.set["warnings"][0]["message"]

    names = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["b", "c"]}
    by_name = plan(bastion_set(namespaceSelector={"matchExpressions": [names]}), *objects)
    assert by_name.actions() == {"b": "create", "c": "create"}


def test_a_cluster_without_its_azure_cluster_gets_the_default_network():
    result = plan(bastion_set(), site("prod")[0])
    assert result.steps("MachineDeployment")
    assert "AzureCluster isn't in the files" in result.warnings("Assumed")[0]["message"]


def test_an_azure_cluster_without_its_cluster_has_no_labels():
    assert warned(plan(bastion_set(), azure_cluster())) == ["NoMatch", "Assumed"]
    assert plan(bastion_set(clusterSelector={}), azure_cluster()).actions() == {"prod": "create"}


def test_an_edit_is_split_into_what_goes_at_once_and_what_is_paced():
    edited = bastion_set(jump(vmSize="Standard_B2s", allowedCIDRs=["198.51.100.0/24"]))
    objects = [edited, *running(20, jump())]
    found = plan(*objects).set
    assert {(*row["atOnce"], "|", *row["paced"]) for row in found["clusters"]} == {
        ("azureMachine.allowedCIDRs", "|", "azureMachine.vmSize")
    }
    assert [row["cluster"] for row in found["clusters"] if row["hasTurn"]] == ["c00", "c01"]
    assert found["rollout"]["atATime"] == 2
    text = plan(*objects, output="text").output
    assert "at once, in 20 clusters: azureMachine.allowedCIDRs" in text
    assert "2 at a time (maxUnavailable: 10%)" in text


@pytest.mark.parametrize(("keys", "together"), [([OTHER_KEY], True), ([KEY, OTHER_KEY], False)])
def test_only_a_dropped_key_replaces_all_vms_together(keys, together):
    objects = [bastion_set(jump(sshPublicKeys=keys)), *running(2, jump())]
    assert {row["replacesAtOnce"] for row in plan(*objects).set["clusters"]} == {together}
    assert ("replaced with no pacing" in plan(*objects, output="text").output) == together


@pytest.mark.parametrize(("prune", "action", "status"), [(False, "leave", 0), (True, "prune", 1)])
def test_a_cluster_that_stops_matching_fails_a_strict_plan_only_if_pruned(prune, action, status):
    objects = [*running(1, jump()), *site("old", env="dev"), exported("old", jump())]
    result = run("--strict", "-", stdin=dump(bastion_set(prune=prune), *objects))
    assert (result.status, result.actions()) == (status, {"c00": "keep", "old": action})
    assert result.set["cost"]["monthly"] == pytest.approx(31.10 * (1 if prune else 2))


def test_a_bastion_of_the_clusters_own_takes_over_without_a_conflict():
    own = bastion("mine", clusterName="c00", controlPlaneNode={})
    result = plan(bastion_set(), *running(1, jump()), own)
    assert (result.errors, result.actions()) == ([], {"c00": "handOver"})
    assert result.bastion["strategy"] == "controlPlaneNode"


def test_another_set_takes_over_a_cluster_that_moved():
    old = bastion_set(name="old", clusterSelector={"matchLabels": {"env": "x"}}, prune=True)
    result = plan(old, bastion_set(), *site("prod"), exported("prod", jump(), "old"))
    assert (result.actions("old"), result.actions("fleet")) == (
        {"prod": "handOver"},
        {"prod": "update"},
    )
    assert result.bastion["set"] == "fleet"


def test_fifty_clusters_take_a_row_each_and_share_their_notices_and_total():
    objects = [o for n in range(50) for o in site(f"c{n:02}", namespace=f"team-{n % 5}")]
    text = plan(bastion_set(jump(onDemand={})), *objects, output="text").output
    assert text.count("create   +") == 50
    assert text.count("notice: OnDemand") == 1
    assert "and 47 more" in text
    assert "Cost: at least $1,555.00 a month awake, $182.50 idle" in text
    assert len(text.splitlines()) < 75


def test_findings_that_differ_only_in_the_cluster_are_printed_once():
    private = jump(publicIP={"enabled": False}, cloudInit={"packages": ["jq"]}, onDemand={})
    text = plan(bastion_set(private), *site("grant"), *site("other"), output="text").output
    assert (text.count("warning: NoOutboundAccess"), text.count("notice: OnDemand")) == (1, 1)
    assert text.count("in:  default/grant, default/other") == 2


def expression(operator, *values):
    return {"matchExpressions": [{"key": "env", "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("written", "field"),
    [
        (bastion_set(jump(replica=2)), f"{MACHINE}.replica"),
        (bastion_set(jump(allowedCIDRs=["10.0.0.0/33"])), f"{MACHINE}.allowedCIDRs[0]"),
        (bastion_set(jump(failureDomains=["1" * 101])), f"{MACHINE}.failureDomains"),
        (bastion_set(jump() | {"clusterName": "a"}), "spec.template.spec.clusterName"),
        (bastion_set({}), "spec.template.spec"),
        (bastion_set("text"), "spec.template.spec"),
        (bastion_set(clusterSelector=None), "spec.clusterSelector"),
        (bastion_set(maxUnavailable=0), "spec.maxUnavailable"),
        (bastion_set(maxUnavailable="101%"), "spec.maxUnavailable"),
        (bastion_set(name="n" * 64), "metadata.name"),
        (bastion_set() | {"spec": []}, "spec"),
        (
            bastion_set(clusterSelector=expression("In")),
            "spec.clusterSelector.matchExpressions[0].values",
        ),
        (
            bastion_set(namespaceSelector=expression("Exists", "a")),
            "spec.namespaceSelector.matchExpressions[0].values",
        ),
    ],
)
@pytest.mark.parametrize("others", [[], site("prod")], ids=["alone", "with a cluster"])
def test_a_mistake_in_a_set_is_reported_once_with_its_place(written, field, others):
    error = plan(written, *others).error
    assert (error["field"], error["file"]) == (field, "<stdin>")
    assert error["fix"]


def test_a_mistake_that_shows_in_one_cluster_points_into_the_template_and_hides_no_other():
    narrow = site("narrow")
    narrow[1]["spec"]["location"] = "westus"
    text = dump(bastion_set(jump(failureDomains=["2"])), *narrow, *site("wide"))
    result = run("-", stdin=text)
    assert result.error["field"].startswith(f"{MACHINE}.failureDomains")
    assert text.splitlines()[result.error["line"] - 1].strip() in ("failureDomains:", "- '2'")
    assert [bool(one["steps"]) for one in result.json["bastions"]] == [False, True]
    assert result.set["cost"]["bastionsNotCounted"] == 1
    assert "Not counted: 1 with errors" in run("-", stdin=text, output="text").output


def test_a_set_alone_still_warns_of_an_open_source():
    assert "OpenToWorld" in warned(plan(bastion_set(jump(allowedCIDRs=["0.0.0.0/0"]))))


def test_a_label_that_is_not_text_is_an_error_only_where_a_set_reads_it():
    assert plan(bastion_set(), *site("prod", env=1)).error["field"] == "metadata.labels.env"
    assert plan(*site("prod", jump(), env=1), namespace("default", tier=1)).errors == []


@pytest.mark.parametrize("other", [["--cluster", "prod"], ["-n", "team"]])
def test_a_set_is_not_planned_for_one_cluster_or_namespace(other):
    result = run("--set", "fleet", *other)
    assert (result.status, "spans namespaces" in result.output) == (2, True)
