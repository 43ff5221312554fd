"""`plan` against the sandbox, for sets, idle bastions and cloud-init additions."""

import pytest

from capz_bastion.install import manifests
from tests.integration.test_audit import LOGIN
from tests.integration.test_live_plan import live
from tests.support.lab import eventually
from tests.support.people import Person
from tests.support.plan import PRIVATE_KEY, Result, bastion, bastion_set, dump
from tests.support.site import Site, spec_for

JUMP = spec_for("azureMachine")


class Fleet:
    """A set that sees only the site's namespace, because other tests share the API server."""

    def __init__(self, lab, site):
        self.lab, self.name = lab, site.namespace

    def written(self, template=JUMP, **spec):
        selector = {"matchLabels": {"kubernetes.io/metadata.name": self.name}}
        spec = {"namespaceSelector": selector, "clusterSelector": {}} | spec
        return bastion_set(template, self.name, **spec)

    def apply(self, *sites):
        done = self.lab.kubectl("apply", "-f", "-", stdin=dump(self.written()))
        assert done.returncode == 0, done.stderr
        for site in sites:
            name = f"{site.name}-{self.name}"
            eventually(lambda site=site, name=name: site.get("Bastion", name))
            site.ready(name)
            site.condition("PublicSSHClosed", status="True", name=name)
            site.quiet()

    def plan(self, *objects):
        words = ["--set", self.name, "--use-cluster-identity", "-o", "json"]
        done = self.lab.cli("plan", *words, *(["-"] if objects else []), input=dump(*objects))
        assert done.stderr == ""
        return Result(done.returncode, done.stdout)


@pytest.fixture
def fleet(lab, site):
    fleet = Fleet(lab, site)
    yield fleet
    lab.kubectl("delete", "bastionset", fleet.name, "--ignore-not-found")


def verbs(plan):
    return {step["action"] for step in plan["steps"]}


def test_a_set_is_planned_against_the_fleet_and_nothing_is_written(lab, site, fleet):
    other = Site(lab, "other", namespace=site.namespace, subscription=site.subscription)
    site.start()
    other.start([m for m in other.manifests() if not site.get(m["kind"], m["metadata"]["name"])])
    assert fleet.plan().error["reason"] == "NotFound"
    new = fleet.plan(fleet.written())
    assert (new.errors, new.actions()) == ([], {"demo": "create", "other": "create"})
    assert new.set["cost"]["monthly"] == 62.20

    fleet.apply(site, other)
    before = site.versions(), site.writes()
    steady = fleet.plan()
    assert steady.actions() == {"demo": "keep", "other": "keep"}
    assert [one["steps"] for one in steady.json["bastions"]] == [[], []]

    resized = fleet.written(spec_for("azureMachine", vmSize="Standard_B2s"))
    edit = fleet.plan(resized)
    assert [row["hasTurn"] for row in edit.set["clusters"]] == [True, False]
    assert [one["replaces"] for one in edit.json["bastions"]] == [
        ["demo-bastion-0"],
        ["other-bastion-0"],
    ]
    assert edit.set["cost"]["monthly"] > edit.set["cost"]["monthlyBefore"] == 62.20

    wrong = {"clusterSelector": {"matchLabels": {"env": "typo"}}}
    left = fleet.plan(fleet.written(**wrong))
    assert set(left.actions().values()) == {"leave"}
    assert [verbs(one) for one in left.json["bastions"]] == [set(), set()]
    pruned = fleet.plan(fleet.written(**wrong, prune=True))
    assert [verbs(one) for one in pruned.json["bastions"]] == [{"delete"}, {"delete"}]
    assert pruned.set["cost"]["monthly"] == 0

    lift = other.fault("resourceGroups/other/", status=403, code="AuthorizationFailed")
    partly = fleet.plan(resized)
    lift()
    assert partly.status == 1
    assert [bool(one["errors"]) for one in partly.json["bastions"]] == [False, True]
    assert partly.json["bastions"][0]["replaces"] == ["demo-bastion-0"]
    assert (site.versions(), site.writes()) == before


def test_a_plan_of_one_cluster_follows_its_set(lab, site, fleet):
    site.start()
    assert live(lab, site, fleet.written()).steps("MachineDeployment")
    fleet.apply(site)

    steady = live(lab, site)
    assert (steady.steps(), steady.bastion["set"]) == ([], fleet.name)
    resized = spec_for("azureMachine", vmSize="Standard_B2s")
    edit = live(lab, site, fleet.written(resized))
    assert (edit.bastion["replaces"], edit.set["rollout"]) == (["demo-bastion-0"], None)

    error = live(lab, site, fleet.written(spec_for("azureMachine", failureDomains=["9"]))).error
    assert error["field"].startswith("spec.template.spec.azureMachine.failureDomains")
    assert error["file"] == "<stdin>"

    undone = live(lab, site, bastion(f"demo-{fleet.name}", clusterName="demo", **resized))
    assert undone.steps() == []
    assert "would undo the edit" in undone.warnings("Conflict")[0]["message"]

    own = live(lab, site, bastion("mine", clusterName="demo", **JUMP))
    assert (own.actions(), own.bastion["set"]) == ({"demo": "handOver"}, None)
    assert (own.bastion["replaces"], verbs(own.bastion) - {"update"}) == ([], set())
    assert own.errors == []

    as_tenant = live(lab, site, env=Person(site, "alice", manifests.ON_CALL).env | LOGIN)
    assert (as_tenant.bastion["set"], as_tenant.actions()) == (fleet.name, {"demo": "keep"})


def test_a_set_takes_over_from_a_dropped_bastion_spec_without_replacing_a_vm(lab, site, fleet):
    site.start()
    site.write_bastion_spec(JUMP)
    site.ready()
    site.condition("PublicSSHClosed", status="True")
    (source,) = (obj for obj in site.manifests() if obj["kind"] == "AzureCluster")
    assert live(lab, site, fleet.written()).actions() == {"demo": "skip"}

    moved = live(lab, site, source, fleet.written())
    assert (moved.errors, moved.actions()) == ([], {"demo": "create"})
    assert {verb for one in moved.json["bastions"] for verb in verbs(one)} <= {"update"}
    assert moved.json["cost"]["monthly"] == moved.json["cost"]["monthlyBefore"] == 31.10


@pytest.mark.parametrize(("strategy", "awake"), [("azureMachine", 31.10), ("azureBastion", 215.35)])
def test_an_idle_bastion_has_no_steps_and_shows_both_costs(lab, site, strategy, awake):
    site.start()
    site.write(spec_for(strategy, onDemand={"idleAfter": "1s"}))
    site.condition("HostsReady", "Idle")
    site.condition("PublicSSHClosed", status="True")
    site.quiet()

    idle = live(lab, site)
    assert (idle.steps(), idle.warned) == ([], ["OnDemand"])
    cost, ports = idle.bastion["cost"], idle.bastion["exposure"]
    assert (cost["monthly"], cost["monthlyIdle"], cost["monthlyAwake"]) == (3.65, 3.65, awake)
    assert [port["target"] for port in ports if not port["idle"]] == ["controlPlane"]
    assert all(port["before"] == port["after"] for port in ports)


def test_packages_are_warned_of_where_the_live_network_has_no_route_out(lab, site):
    site.start()

    def planned(**fields):
        spec = spec_for("azureMachine", cloudInit={"packages": ["jq"]}, **fields)
        return live(lab, site, bastion("demo", clusterName="demo", **spec))

    private = {"publicIP": {"enabled": False}}
    assert "NoOutboundAccess" in planned(**private).warned
    for result in planned(), planned(**private, subnet={"name": "demo-node-subnet"}):
        assert (result.errors, result.warnings("NoOutboundAccess")) == ([], [])


def test_an_unchanged_file_that_holds_a_key_replaces_no_vm(lab, site):
    added = {"files": [{"path": "/etc/agent.key", "content": PRIVATE_KEY}]}
    spec = spec_for("azureMachine", cloudInit=added)
    site.start().converge(spec)
    site.condition("PublicSSHClosed", status="True")
    assert live(lab, site, bastion("demo", clusterName="demo", **spec)).steps() == []
