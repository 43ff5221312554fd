"""`plan` against the sandbox: offline it names what the controller creates, live it shows drift."""

from copy import deepcopy
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import pytest

from capz_bastion.api import marks
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Kube
from capz_bastion.install import manifests
from capz_bastion.model import node_trust
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.preview.live import _read_objects
from tests.integration.test_audit import LOGIN
from tests.support.flavors import UPSTREAM, flavor
from tests.support.keys import OTHER_KEY
from tests.support.lab import eventually
from tests.support.nodes import boot_from
from tests.support.people import Person, wait_for_reason
from tests.support.plan import INTERNET, Result, bastion, dump, plan
from tests.support.site import JUMP_VM_KINDS, OFFICE, WORKING_SPECS, spec_for

FLAVORS = ["default", "private", "ipv6", "dual-stack", "machinepool", "azure-bastion"]
KINDS = {
    "networksecuritygroups": "SecurityGroup",
    "securityrules": "SecurityRule",
    "subnets": "Subnet",
    "publicipaddresses": "PublicIP",
    "bastionhosts": "BastionHost",
    "networkinterfaces": "NetworkInterface",
}


def rules_by_nsg(site):
    return {nsg["name"]: site.rules(nsg["name"]) for nsg in site.resources("networkSecurityGroups")}


def written_since(site, start, rules_before):
    """What the controller wrote to Azure, from the fake's log, and its Kubernetes objects."""
    found = {
        (kind, None, None, obj["metadata"]["name"])
        for kind in JUMP_VM_KINDS
        for obj in site.ours(kind)
    }
    for request in site.writes()[start:]:
        parts = request["path"].partition("?")[0].split("/")
        kind = KINDS[parts[-2].lower()]
        assert request["method"] == "PUT", request
        if kind == "SecurityGroup" and parts[-1] in rules_before:
            # Several rules went in one write.
            old, new = rules_before[parts[-1]], site.rules(parts[-1])
            changed = (name for name in old | new if old.get(name) != new.get(name))
            found |= {("SecurityRule", parts[4], parts[-1], name) for name in changed}
        else:
            found.add((kind, parts[4], parts[-3] if kind == "SecurityRule" else None, parts[-1]))
    return found


@pytest.mark.skipif(UPSTREAM is None, reason="CAPZ's templates are not beside the repository")
@pytest.mark.parametrize("name", FLAVORS)
def test_the_offline_plan_names_exactly_what_the_controller_creates(site, name):
    objects = flavor(
        name, cluster="demo", namespace=site.namespace, subscription_id=site.subscription
    )
    site.start(deepcopy(objects))
    has_host = name in ("private", "azure-bastion")
    if has_host:
        site.ready()
        assert (plan(*objects).steps(), site.writes()) == ([], [])
    for strategy in WORKING_SPECS:
        written = bastion("written", clusterName="demo", **spec_for(strategy))
        written["metadata"]["namespace"] = site.namespace
        result, start = plan(*objects, written), len(site.writes())
        if has_host and strategy == "azureBastion":
            assert result.error["reason"] == "Conflict"
            continue
        steps, rules = result.json["bastions"][-1]["steps"], rules_by_nsg(site)

        site.write(spec_for(strategy), "written")
        site.ready("written")
        site.condition("PublicSSHClosed", status="True", name="written")

        planned = {(s["kind"], s["resourceGroup"], s.get("parent"), s["name"]) for s in steps}
        patterns = [found[3] for found in planned if found[0] == "NetworkInterface"]
        made = {
            (*where, next((p for p in patterns if fnmatch(made_name, p)), made_name))
            for *where, made_name in written_since(site, start, rules)
        }
        assert made == planned != set()
        for step in (step for step in steps if step["kind"] == "SecurityGroup"):
            inline = {rule["name"] for rule in step["body"]["properties"]["securityRules"]}
            assert set(site.rules(step["name"])) == inline
        site.remove("written")


def live(lab, site, *objects, env=None):
    words = ["--cluster", "demo", "-n", site.namespace, "-o", "json"]
    words += [*([] if env else ["--use-cluster-identity"]), *(["-"] if objects else [])]
    done = lab.cli("plan", *words, input=dump(*objects), env=env or lab.env)
    assert done.stderr == ""
    return Result(done.returncode, done.stdout)


def test_a_live_plan_shows_drift_and_edits_and_writes_nothing(lab, site):
    (source,) = (obj for obj in site.manifests() if obj["kind"] == "AzureCluster")

    def edited(spec):
        return source | {"spec": source["spec"] | {"bastionSpec": spec}}

    site.start()
    stock = live(lab, site)
    assert (stock.bastion["strategy"], stock.steps()) == (None, [])
    assert stock.access("controlPlane", "after")[0] == "open"

    site.write_bastion_spec(spec_for("azureMachine"))
    site.ready()
    site.condition("PublicSSHClosed", status="True")
    granted = "198.51.100.0/24"
    assert (
        lab.cli(
            "grant", "demo", "-n", site.namespace, "--from", granted, "--reason", "r"
        ).returncode
        == 0
    )
    eventually(lambda: site.admits("198.51.100.7", "demo-bastion-nsg", to="10.255.255.244"))
    site.quiet()
    lab.stop_controller()
    deny = site.our_rules()["close_deny"]["name"]
    site.destroy(site.rule_id(deny))
    before = site.versions(), site.writes()

    drift = live(lab, site)
    assert [(step["action"], step["name"]) for step in drift.steps()] == [("create", deny)]
    assert INTERNET in drift.access("controlPlane", "before")[1]
    assert drift.access("controlPlane", "after")[0] == "closed"
    assert drift.access("jumpVMs", "after") == ("closed", {OFFICE, granted})

    rekeyed = live(lab, site, edited(spec_for("azureMachine", sshPublicKeys=[OTHER_KEY])))
    assert rekeyed.bastion["replaces"] == ["demo-bastion-0"]
    secrets = [step["body"]["data"] for step in rekeyed.steps("Secret") if step["body"]]
    assert {value for data in secrets for value in data.values()} == {"(hidden)"}

    dropped = live(lab, site, edited({}))
    assert {step["action"] for step in dropped.steps()} == {"delete"}
    assert dropped.steps("MachineDeployment") and dropped.access("jumpVMs", "after") is None
    assert dropped.bastion["cost"]["monthlyBefore"] > dropped.bastion["cost"]["monthly"] == 0

    wrong = live(lab, site, edited(spec_for("azureMachine", replica=2))).error
    assert (wrong["reason"], wrong["file"]) == ("UnknownField", "<stdin>")
    assert (site.versions(), site.writes()) == before


def test_a_live_plan_shows_the_ca_its_nodes_and_who_holds_access(lab, site):
    objects = site.manifests()
    (plane,) = (obj for obj in objects if obj["kind"] == "KubeadmControlPlane")
    plane["spec"]["kubeadmConfigSpec"] = node_trust.patch("demo-bastion-ca")
    site.start(objects)
    boot_from(site, site.all("Machine", marks.CONTROL_PLANE)[0], {})
    assert "demo-bastion-ca" in live(lab, site).warnings("NotFound")[0]["message"]

    spec = spec_for("controlPlaneNode") | {"access": {"certificates": True}}
    planned = live(lab, site, bastion("demo", clusterName="demo", **spec))
    assert [set(step["body"]["data"].values()) for step in planned.steps("Secret")] == [
        {"(hidden)"}
    ]
    assert planned.warned == ["CANotTrusted"]
    assert "booted without the CA" in planned.warnings("CANotTrusted")[0]["message"]
    assert site.get("Secret", "demo-bastion-ca") is None

    site.converge(spec)
    alice = Person(site, "alice", manifests.ON_CALL)
    alice.ask("a")
    wait_for_reason(site, "a", "InForce")
    for result in live(lab, site), live(lab, site, env=alice.env | LOGIN):
        assert result.steps("Secret") == []
        assert [holder["user"] for holder in result.bastion["access"]["holders"]] == ["alice"]
    assert {group["newNodes"] for group in result.bastion["access"]["nodeGroups"]} == {"unknown"}
    assert result.warned == ["Assumed"]

    jump_vms = bastion(
        "demo", clusterName="demo", **spec_for("azureMachine"), access=spec["access"]
    )
    refused = live(lab, site, jump_vms, env=alice.env | LOGIN)
    assert refused.error["reason"] == "KubernetesForbidden"
    assert refused.bastion["access"]["holders"]

    site.remove()
    assert live(lab, site).warned == [], "the CA outlives the bastion"


def test_a_cluster_is_read_without_our_crds(lab, site, monkeypatch):
    site.start(wait=False)
    # The shared API server has our CRDs, so ask it for a group that it really lacks.
    missing = replace(kinds.BASTION, group="absent.example.com")
    monkeypatch.setattr("capz_bastion.clients.kube.cluster_objects.BASTION", missing)

    async def read():
        async with Kube.connect(Path(lab.env["KUBECONFIG"]), None) as kube:
            return await _read_objects(kube, ClusterKey(site.namespace, "demo"))

    objects, installed = lab.run(read())
    assert not installed
    assert objects.azure_cluster["spec"]["subscriptionID"] == site.subscription
