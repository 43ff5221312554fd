"""What a user meets through kubectl, `extend-crd` and `status`, on a real API server."""

import json
from copy import deepcopy

import pytest

from capz_bastion.api import crds
from capz_bastion.install import manifests
from capz_bastion.sandbox.standin.kinds import CRD
from capz_bastion.sandbox.standin.kube import KubeError
from tests.generated import ROOT
from tests.support.keys import KEY
from tests.support.site import OFFICE, spec_for


def jump(**fields):
    return {"azureMachine": fields}


def rule(**fields):
    return {"controlPlaneNode": {"securityGroup": {"ingressRules": [{"name": "a", **fields}]}}}


# Each with a part of the API server's refusal.
MISTAKES = [
    ({"azureMachine": {}, "controlPlaneNode": {}}, "one of azureBastion, azureMachine"),
    ({"azureMachine": {}, "azureBastion": {}}, "one of azureBastion, azureMachine"),
    ({"controlPlaneNode": {}, "azureBastion": {}}, "one of azureBastion, azureMachine"),
    (jump(replicas=11), "less than or equal to 10"),
    (jump(replicas=-1), "greater than or equal to 0"),
    (jump(replicas="two"), "must be of type integer"),
    (jump(sshPublicKeys=[KEY], bootstrapDataSecretName="mine"), "excludes sshPublicKeys"),
    (jump(machineRef={"name": "mine"}, replicas=2), "names a VM that you run"),
    (jump(image={}), "exactly one of id, marketplace, computeGallery"),
    (jump(subnet={"name": "has space"}), "should match"),
    (rule(), "exactly one of source, sources"),
    (rule(source=OFFICE, sources=[OFFICE]), "exactly one of source, sources"),
    (rule(source=OFFICE, priority=99), "greater than or equal to 100"),
    (rule(source=OFFICE, protocol="ssh"), "Unsupported value"),
    (jump() | {"deletionPolicy": "Keep"}, "Unsupported value"),
    (jump(onDemand={"idleAfter": "soon"}), "should match"),
    (jump(onDemand={"idleAfter": "0s"}), "at least 1s"),
    (jump(onDemand={}, replicas=0), "at least one replica"),
    (jump(onDemand={}, machineRef={"name": "mine"}), "names a VM that you run"),
    (jump(maxAge="59m"), "at least 1h"),
    (jump(maxAge="0d"), "at least 1h"),
    (jump(cloudInit={}, bootstrapDataSecretName="mine"), "excludes bootstrapDataSecretName"),
    (jump(cloudInit={"packages": ["jq; reboot"]}), "should match"),
    (jump(cloudInit={"commands": ["x" * 40_000] * 2}), "65,535 bytes"),
    (jump(cloudInit={"files": [{"path": "/a"}]}), "exactly one of content, contentFrom"),
    (jump(cloudInit={"files": [{"path": "/etc/ssh/a", "content": ""}]}), "no path starts with"),
    (jump(cloudInit={"files": [{"path": "/a/../b", "content": ""}]}), "should match"),
]
MISTAKES_IN_A_BASTION = [
    ({}, "exactly one of azureBastion"),
    ({"azureBastion": {"sku": "Basic", "enableTunneling": True}}, "needs sku Standard"),
    ({"azureBastion": {"existing": {"id": "x"}, "sku": "Basic"}}, "someone else runs"),
    ({"azureBastion": {"subnet": {"name": "mine"}}}, "AzureBastionSubnet"),
    ({"azureBastion": {"existing": {"id": "x"}, "onDemand": {}}}, "someone else runs"),
    ({"azureBastion": {"onDemand": {"idleAfter": "0m"}}}, "at least 1s"),
]
LOOKED_AFTER = jump(
    onDemand={"idleAfter": "1h30m"},
    maxAge="30d",
    cloudInit={"packages": ["jq"], "files": [{"path": "/etc/.a.d/b", "content": ""}]},
)
EVERYWHERE = {"namespaceSelector": {}, "clusterSelector": {}}


def try_out(site, kind, fields):
    cluster = {"location": "eastus", "bastionSpec": fields}
    spec = {
        "Bastion": {"clusterName": "demo", **fields},
        "BastionSet": EVERYWHERE | {"template": {"spec": fields}},
        "AzureCluster": cluster,
        "AzureClusterTemplate": {"template": {"spec": cluster}},
    }[kind]
    return dry_run(site, kind, spec)


def dry_run(site, kind, spec, name="demo"):
    manifest = site.kind(kind).manifest({"name": name}, spec=spec)
    where = site.kind(kind).path(None if kind == "BastionSet" else site.namespace)
    path = f"{where}?dryRun=All&fieldValidation=Strict"
    return site.lab.run(site.lab.kube.request("POST", path, manifest))


@pytest.mark.parametrize("kind", ["Bastion", "BastionSet", "AzureCluster", "AzureClusterTemplate"])
def test_the_api_server_refuses_plain_mistakes(site, kind):
    for good in (spec_for("azureMachine"), rule(source=OFFICE), {"azureBastion": {}}, LOOKED_AFTER):
        assert try_out(site, kind, good)["kind"] == kind

    for mistake, refusal in MISTAKES + (MISTAKES_IN_A_BASTION if "Bastion" in kind else []):
        with pytest.raises(KubeError, match=f"^422.*{refusal}"):
            try_out(site, kind, mistake)


def test_the_api_server_refuses_a_sets_own_mistakes(site):
    good = EVERYWHERE | {"template": {"spec": jump()}}
    for most in (1, "3", "100%"):
        assert dry_run(site, "BastionSet", good | {"maxUnavailable": most})

    def selector(**term):
        return {"clusterSelector": {"matchExpressions": [{"key": "env", **term}]}}

    for mistake, refusal in (
        ({"clusterSelector": None}, "clusterSelector: Required"),
        ({"namespaceSelector": None}, "namespaceSelector: Required"),
        *(({"maxUnavailable": most}, "from 1% to 100%") for most in (0, "0%", "101%", "some")),
        (selector(operator="In"), "need values"),
        (selector(operator="Exists", values=["prod"]), "take none"),
        (selector(operator="Equals", values=["prod"]), "Unsupported value"),
        ({"template": {"spec": jump() | {"clusterName": "demo"}}}, "unknown field"),
    ):
        with pytest.raises(KubeError, match=refusal):
            dry_run(site, "BastionSet", good | mistake)
    with pytest.raises(KubeError, match="at most 63 characters"):
        dry_run(site, "BastionSet", good, "a" * 64)


def test_cluster_name_is_immutable(site):
    site.write(spec_for("controlPlaneNode"))
    grant = {"clusterName": "demo", "cidrs": [OFFICE], "expiresAt": "2020-01-01T00:00:00Z"}
    site.lab.stop_controller()  # It might clear the expired grant away.
    site.create("BastionGrant", "demo", spec=grant)

    for kind in ("Bastion", "BastionGrant"):
        with pytest.raises(KubeError, match="clusterName is immutable"):
            site.patch(kind, "demo", {"spec": {"clusterName": "other"}})


def test_kubectl_takes_the_crds_folder_and_the_examples(lab):
    installed = lab.kubectl("apply", "--dry-run=server", "-o", "name", "-f", ROOT / "crds")
    examples = lab.kubectl("apply", "--dry-run=server", "-f", ROOT / "templates/examples")

    assert installed.returncode == 0, installed.stderr
    names = {line.split("/")[1] for line in installed.stdout.split()}
    assert names == {obj["metadata"]["name"] for obj in manifests.definitions()}
    assert examples.returncode == 0, examples.stderr


def test_kubectl_and_status_show_a_bastion(lab, site):
    [endpoint] = site.start().converge(spec_for("controlPlaneNode"))["endpoints"]
    address, here = endpoint["address"], ("-n", site.namespace)
    site.create("Bastion", "stray", spec={"clusterName": "absent", **spec_for("controlPlaneNode")})
    why = site.condition(status="False", name="stray")

    header, row = map(str.split, lab.kubectl("get", "bastions", "demo", *here).stdout.splitlines())
    assert header == ["NAME", "CLUSTER", "STRATEGY", "READY", "ADDRESS", "AGE"]
    assert row[:5] == ["demo", "demo", "controlPlaneNode", "True", address]
    assert row[5][0].isdigit()

    text = lab.cli("status", "-A").stdout
    cells = [site.namespace, "demo", "controlPlaneNode", "True", "closed", f"{address}:22"]
    assert cells in map(str.split, text.splitlines())
    assert f"{site.namespace}/stray\n  Ready=False ({why['reason']}): {why['message']}" in text

    in_full = lab.cli("status", "demo", *here).stdout
    assert "PublicSSHClosed=True" in in_full
    assert endpoint["name"] in in_full
    assert "stray" not in in_full

    listed = json.loads(lab.cli("status", "-o", "json", *here).stdout)["bastions"]
    assert [(b["cluster"], b["ready"]) for b in listed] == [("demo", True), ("absent", False)]
    assert listed[0]["endpoints"] == [endpoint]

    unknown = lab.cli("status", "nobody", *here)
    assert (unknown.returncode, unknown.stdout) == (1, "")
    assert "NoBastion" in unknown.stderr


@pytest.mark.parametrize("command", ["status", "extend-crd"])
def test_a_missing_kubeconfig_is_named(lab, command, tmp_path):
    done = lab.cli(command, "--kubeconfig", tmp_path / "absent")

    assert done.returncode == 1
    assert str(tmp_path / "absent") in done.stderr
    assert "Traceback" not in done.stderr


def without_our_fields(crd):
    crd, ours = deepcopy(crd), crds.extension()["x-kubernetes-validations"]
    for schema in crds.config_schemas(crd):
        for name in crds.OUR_FIELDS:
            del schema["properties"][name]
        rules = schema["x-kubernetes-validations"]
        rules[:] = [found for found in rules if found not in ours]
    return crd


def test_extend_crd_adds_only_our_fields_and_only_once(lab):
    def read():
        return [lab.run(lab.kube.get(CRD, "", name)) for name in crds.EXTENDED]

    def replace(crd):
        path = CRD.path("", crd["metadata"]["name"])
        live = lab.run(lab.kube.request("GET", path))
        return lab.run(lab.kube.request("PUT", path, live | {"spec": crd["spec"]}))

    lab.stop_controller()  # Other tests' Bastions would all lose their source.
    original, stock = read(), []
    try:
        for crd in map(without_our_fields, original):
            for schema in crds.config_schemas(crd):
                schema["x-kubernetes-validations"].append({"rule": "true", "message": "theirs"})
            stock.append(replace(crd))

        first, once = lab.cli("extend-crd"), read()
        second, twice = lab.cli("extend-crd"), read()
    finally:
        for crd in original:
            replace(crd)

    assert first.stdout.splitlines() == [f"{name} extended" for name in crds.EXTENDED]
    assert second.stdout.splitlines() == [f"{name} unchanged" for name in crds.EXTENDED]
    assert twice == once
    for before, after in zip(stock, once, strict=True):
        assert crds.is_extended(after)
        assert without_our_fields(after)["spec"] == before["spec"]
        for key in ("uid", "labels", "annotations"):
            assert after["metadata"].get(key) == before["metadata"].get(key)
