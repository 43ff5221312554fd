"""Living beside Cluster API: suspension, labels, adoption, filters and API versions."""

import base64
import json

import pytest

from capz_bastion.api import marks
from capz_bastion.api.raw import dig
from capz_bastion.model.keys import HostKey, encode_host_key
from tests.support.flavors import UPSTREAM
from tests.support.keys import OTHER_KEY
from tests.support.lab import Lab, eventually
from tests.support.objects import annotations_of, labels_of
from tests.support.site import JUMP_VM_KINDS, STRANGER, Site, spec_for


def jump(**fields):
    return spec_for("azureMachine", **fields)


def lasting(status):
    return [(e["address"], e["hostKey"], e["zone"]) for e in status["endpoints"]]


def test_suspend_and_resume_keep_addresses_keys_and_rules(lab, site):
    first = site.start().converge(jump(replicas=2))
    rules, writes = (site.rules(), site.rules("demo-bastion-nsg")), site.writes()
    assert (
        lab.cli("suspend", "-n", site.namespace, "--wait").stdout
        == f"{site.namespace}/demo suspended\n"
    )
    assert site.ours("Machine") == []
    site.condition(reason="Suspended")
    assert (site.rules(), site.rules("demo-bastion-nsg")) == rules
    assert site.writes() == writes

    assert lab.cli("resume", "demo", "-n", site.namespace, "--wait").returncode == 0
    status = site.get("Bastion")["status"]
    assert lasting(status) == lasting(first)
    assert all(endpoint["ready"] for endpoint in status["endpoints"])

    site.patch("Cluster", "demo", {"spec": {"paused": True}})
    stuck = lab.cli("suspend", "-n", site.namespace, "--wait", "--timeout", "1")
    assert stuck.returncode == 1
    assert "still has jump VMs" in stuck.stderr


def test_labels_and_annotations_come_and_go_in_place(site):
    site.start().patch("AzureCluster", "demo", {"metadata": {"labels": {"theirs": "x"}}})
    labels = {"plain": "a", "node-role.kubernetes.io/bastion": "", "cluster.x-k8s.io/tier": "b"}
    annotations = {"example.com/note": 'quotes " and\nnewlines', "plain": "c"}
    first = site.converge(jump(metadata={"labels": labels, "annotations": annotations}))

    def on_machines(read, among):
        found = [*site.ours("Machine"), *site.ours("AzureMachine")]
        return [{k: v for k, v in read(obj).items() if k in among} for obj in found]

    assert on_machines(labels_of, [*labels, "theirs"]) == [labels] * 2
    assert on_machines(annotations_of, annotations) == [annotations] * 2
    status = site.converge(jump(metadata={"labels": {"plain": "changed"}}))
    eventually(lambda: on_machines(labels_of, labels) == [{"plain": "changed"}] * 2)
    assert on_machines(annotations_of, annotations) == [{}] * 2
    assert status["endpoints"] == first["endpoints"]

    (machine,) = site.ours("Machine")
    assert not dig(machine, "status", "nodeRef")
    assert "identity" not in site.azure(site.vm(status["endpoints"][0]["machine"]))
    secret = site.get("Secret", machine["spec"]["bootstrap"]["dataSecretName"])
    config = json.loads(base64.b64decode(secret["data"]["value"]).partition(b"\n")[2])
    assert not config.keys() & {"runcmd", "bootcmd", "packages"}
    assert [file["path"] for file in config["write_files"]] == [
        "/etc/ssh/sshd_config.d/00-capz-bastion.conf"
    ]

    site.write(jump(metadata={"labels": {marks.CONTROL_PLANE: ""}}))
    site.condition(reason="ReservedLabel")


def test_a_controller_with_a_watch_filter_serves_only_its_clusters(lab, site):
    lab.start_controller("--watch-filter", "blue", "--namespace", site.namespace)
    green = Site(lab, "green", namespace=site.namespace)
    for each, colour in ((green, "green"), (site, "blue")):
        manifests = each.manifests(bastion=jump())
        manifests[1]["metadata"]["labels"] = {marks.WATCH_FILTER: colour}
        each.start(manifests)
    site.ready()
    assert green.get("Bastion") is None
    made = [obj for kind in (*JUMP_VM_KINDS, "Machine", "AzureMachine") for obj in site.ours(kind)]
    assert {labels_of(obj).get(marks.WATCH_FILTER) for obj in made} == {"blue"}


def test_objects_are_adopted_only_with_consent_and_keep_their_owners(site):
    site.start()
    other = site.create("ConfigMap", "other")["metadata"]
    owners = [{"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": other["uid"]}]
    key = encode_host_key(b"k" * 32)
    site.create(
        "Secret",
        "demo-bastion-0-host-key",
        {"ownerReferences": owners},
        stringData={"ssh-privatekey": key},
    )
    reference = {
        "apiGroup": marks.CAPZ_GROUP,
        "kind": "AzureMachineTemplate",
        "name": "demo-control-plane",
    }
    machine = {
        "clusterName": "demo",
        "bootstrap": {"dataSecretName": "old"},
        "infrastructureRef": reference,
    }
    theirs = {"role": "jump"}
    spec = {
        "clusterName": "demo",
        "replicas": 0,
        "selector": {"matchLabels": theirs},
        "template": {"metadata": {"labels": theirs}, "spec": machine},
    }
    site.create("MachineDeployment", "demo-bastion-0", {"ownerReferences": owners}, spec=spec)

    site.write(jump())
    offered = [("MachineDeployment", "demo-bastion-0"), ("Secret", "demo-bastion-0-host-key")]
    for kind, name in offered:
        eventually(
            lambda what=f"{kind} {name} ": what in site.condition(reason="NotOwned")["message"]
        )
        assert site.writes() == []
        site.patch(kind, name, {"metadata": {"annotations": {marks.ADOPT: "true"}}})
        site.nudge()
    assert site.ready()["endpoints"][0]["hostKey"] == HostKey.load(key).public
    for kind, name in offered:
        kinds = {owner["kind"] for owner in site.get(kind, name)["metadata"]["ownerReferences"]}
        assert kinds == {"ConfigMap", "Cluster", "Bastion"}
    assert site.get(*offered[0])["spec"]["selector"]["matchLabels"].items() >= theirs.items()


def test_an_aks_cluster_is_ignored(site):
    reference = {"apiGroup": marks.CAPZ_GROUP, "kind": "AzureManagedCluster", "name": "demo"}
    site.create("Cluster", "demo", spec={"infrastructureRef": reference})
    site.write(jump())
    site.condition(reason="UnsupportedCluster")
    site.remove()
    assert site.requests() == []


@pytest.mark.sandbox
def test_a_server_that_prefers_v1beta1_gets_v1beta1(lab, tmp_path):
    with Lab(tmp_path, crds=None, capi_version="v1beta1") as old:
        old.start_controller()
        site = Site(old).start(ssh_public_key=OTHER_KEY)
        before = site.snapshot()
        first = site.converge(jump(sshPublicKeys=None))
        assert lasting(site.converge(jump())) == lasting(first)
        assert not site.admits(STRANGER)
        (deployment,) = site.ours("MachineDeployment")
        site.remove()
        assert site.snapshot() == before

    assert deployment["apiVersion"] == f"{marks.CAPI_GROUP}/v1beta1"
    assert deployment["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0
    if UPSTREAM:
        # The real CRD still describes v1beta1, so it can vouch for every field.
        manifest = deployment | {
            "metadata": {"name": "probe", "namespace": "default"},
            "status": {},
        }
        checked = lab.kubectl("create", "--dry-run=server", "-f", "-", stdin=json.dumps(manifest))
        assert checked.returncode == 0, checked.stderr
