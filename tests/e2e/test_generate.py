"""What the real clusterctl makes of our flavors and our release."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from capz_bastion.api.raw import dig
from capz_bastion.model import node_trust
from capz_bastion.sandbox import examples
from tests.e2e import workload
from tests.support.keys import KEY
from tests.support.lab import eventually
from tests.support.objects import labels_of, name_of
from tests.support.release import REPOSITORY
from tests.support.site import OFFICE

pytestmark = pytest.mark.e2e

TEMPLATES = Path(__file__).resolve().parents[2] / "templates"
STRATEGIES = {
    "bastion-azure": "azureBastion",
    "bastion-azure-certificates": "azureBastion",
    "bastion-control-plane": "controlPlaneNode",
    "bastion-machine": "azureMachine",
    "bastion-private": "azureMachine",
    "bastion-topology": "azureMachine",
}
FLAVORS = sorted(
    path.stem.removeprefix("cluster-template-") for path in TEMPLATES.glob("cluster-template-*")
)


def documents(result):
    assert result.returncode == 0, result.stderr
    assert "${" not in result.stdout
    return list(filter(None, yaml.safe_load_all(result.stdout)))


def generate(clusterctl, site, template, **variables):
    """A template's objects, with the sandbox's credential in place of a workload identity."""
    result = clusterctl(
        *("generate", "cluster", site.name, "--from", TEMPLATES / template),
        *("--target-namespace", site.namespace, "--worker-machine-count", "0"),
        *("--kubernetes-version", examples.KUBERNETES_VERSION),
        AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY=examples.CLIENT_ID,
        AZURE_CONTROL_PLANE_MACHINE_TYPE=examples.VM_SIZE,
        AZURE_LOCATION="eastus",
        AZURE_NODE_MACHINE_TYPE=examples.VM_SIZE,
        AZURE_SUBSCRIPTION_ID=site.subscription,
        AZURE_TENANT_ID=examples.TENANT_ID,
        BASTION_ALLOWED_CIDRS=json.dumps([OFFICE]),
        CLUSTER_IDENTITY_NAME="identity",
        **variables,
    )
    objects = documents(result)
    secret = examples.identity_manifests()[-1]["spec"]["clientSecret"]
    for obj in objects:
        if obj["kind"] == "AzureClusterIdentity":
            obj["spec"] |= {"type": "ServicePrincipal", "clientSecret": secret}
    return objects


def apply(site, objects):
    result = site.lab.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(objects))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("flavor", FLAVORS)
def test_a_flavor_renders_is_admitted_and_gets_its_bastion(site, clusterctl, flavor):
    objects = generate(clusterctl, site, f"cluster-template-{flavor}.yaml")
    [cluster] = [obj for obj in objects if obj["kind"] == "Cluster"]
    if cluster_class := dig(cluster, "spec", "topology", "classRef", "name"):
        apply(site, generate(clusterctl, site, f"clusterclass-{cluster_class}.yaml"))

    apply(site, objects)

    workload.bring_up(site)
    strategy = STRATEGIES[flavor]
    if strategy == "controlPlaneNode":
        # No control-plane VM runs here, so there is no endpoint to wait for.
        site.condition("NetworkReady", status="True")
    else:
        site.ready()
    assert site.get("Bastion")["status"]["strategy"] == strategy

    if cluster_class:
        [first] = site.ours("Machine")
        variables = site.get("Cluster")["spec"]["topology"]["variables"]
        next(v for v in variables if v["name"] == "bastion")["value"]["replicas"] = 2
        site.patch("Cluster", site.name, {"spec": {"topology": {"variables": variables}}})
        eventually(lambda: len(site.ready()["endpoints"]) == 2)
        assert name_of(first) in workload.names(site.ours("Machine"))

    site.delete("Cluster")
    site.gone("Cluster")
    site.gone("Bastion")
    assert site.resources() == []


def test_a_new_class_changes_no_node_until_its_cluster_asks_for_certificates(
    site, clusterctl, tmp_path
):
    def released(name):
        command = ["git", "-C", REPOSITORY, "show", f"ade68d7:templates/{name}"]
        if (done := subprocess.run(command, capture_output=True, check=False)).returncode:
            pytest.skip("needs a clone with commit ade68d7; try `git fetch --unshallow`")
        (tmp_path / name).write_bytes(done.stdout)
        key = base64.b64encode(KEY.encode()).decode()
        return generate(clusterctl, site, tmp_path / name, AZURE_SSH_PUBLIC_KEY_B64=key)

    def listed(kinds):
        owned = "-l", "topology.cluster.x-k8s.io/owned"
        done = site.lab.kubectl("get", kinds, *owned, "-n", site.namespace, "-o", "json")
        return {
            (obj["kind"], name_of(obj)): obj["spec"] for obj in json.loads(done.stdout)["items"]
        }

    def edit_bastion(**changes):
        variables = site.get("Cluster")["spec"]["topology"]["variables"]
        next(v for v in variables if v["name"] == "bastion")["value"].update(changes)
        site.patch("Cluster", site.name, {"spec": {"topology": {"variables": variables}}})

    def class_is_reconciled():
        found = site.lab.kubectl("get", "clusterclass/bastion", "-n", site.namespace, "-o", "json")
        found = json.loads(found.stdout)
        return found["status"]["observedGeneration"] == found["metadata"]["generation"]

    def trusted_secrets():
        specs = listed("kubeadmcontrolplanes,kubeadmconfigtemplates").values()
        configs = (spec.get("kubeadmConfigSpec") or spec["template"]["spec"] for spec in specs)
        return list(map(node_trust.trusted_secret, configs))

    nodes = "kubeadmcontrolplanes,kubeadmconfigtemplates,azuremachinetemplates,machinedeployments"
    apply(site, released("clusterclass-bastion.yaml"))
    apply(site, released("cluster-template-bastion-topology.yaml"))
    workload.bring_up(site)
    site.ready()
    before = listed(nodes)

    apply(site, generate(clusterctl, site, "clusterclass-bastion.yaml"))
    eventually(class_is_reconciled)
    # Once this edit has arrived, the cluster has been through the new class.
    edit_bastion(allowedCIDRs=[])
    eventually(lambda: not site.get("Bastion")["spec"]["azureMachine"].get("allowedCIDRs"))
    assert listed(nodes) == before and len(before) == 5
    assert "access" not in site.get("Bastion")["spec"]

    edit_bastion(access={"certificates": True})
    eventually(lambda: trusted_secrets() == [f"{site.name}-bastion-ca"] * 2)
    eventually(lambda: site.get("Secret", f"{site.name}-bastion-ca"))

    site.delete("Cluster")
    site.gone("Cluster")


@pytest.mark.parametrize("image", ["", "registry.example/ops/bastion:1"], ids=["default", "own"])
def test_the_release_is_an_addon_provider(clusterctl, tmp_path, image):
    subprocess.run([sys.executable, "-m", "capz_bastion.install.release", tmp_path], check=True)
    [release] = (tmp_path / "addon-capz-bastion").iterdir()
    url = str(release / "addon-components.yaml")
    clusterctl.configure(providers=[{"name": "capz-bastion", "type": "AddonProvider", "url": url}])

    addon = ("--addon", f"capz-bastion:{release.name}", "--target-namespace", "other")
    variables = {"CAPZ_BASTION_IMAGE": image} if image else {}
    objects = documents(clusterctl("generate", "provider", *addon, **variables))

    def of_kind(kind):
        return [obj for obj in objects if obj["kind"] == kind]

    assert workload.names(of_kind("Namespace")) == ["other"]
    assert workload.names(of_kind("CustomResourceDefinition")) == [
        "bastiongrantrecords.bastion.cluster.x-k8s.io",
        "bastiongrants.bastion.cluster.x-k8s.io",
        "bastions.bastion.cluster.x-k8s.io",
        "bastionsets.bastion.cluster.x-k8s.io",
    ]
    assert {labels_of(obj)["cluster.x-k8s.io/provider"] for obj in objects} == {
        "addon-capz-bastion"
    }
    [deployment] = of_kind("Deployment")
    assert deployment["metadata"]["namespace"] == "other"
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    assert container["image"].endswith(image or f"capz-bastion:{release.name.removeprefix('v')}")
    bindings = of_kind("RoleBinding") + of_kind("ClusterRoleBinding")
    subjects = [subject for binding in bindings for subject in binding["subjects"]]
    assert {s["namespace"] for s in subjects if s["kind"] == "ServiceAccount"} == {"other"}
    assert [s["name"] for s in subjects if s["kind"] != "ServiceAccount"] == [
        "system:authenticated"
    ]
