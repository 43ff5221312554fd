"""Installing, upgrading and uninstalling with the real helm, as docs/install.md says.

No kubelet runs the Pods, so the controller is a process with the release's ServiceAccount.
"""

import json
import shutil
import time

import pytest
import yaml

from capz_bastion.api import marks, policy
from capz_bastion.install import manifests
from capz_bastion.install.manifests import NAME, NAMESPACE, ON_CALL
from capz_bastion.planner.access.verification import SETTLING
from capz_bastion.sandbox.standin.kinds import Kind
from tests.support import tools
from tests.support.helm import CHART, Helm, pod_of
from tests.support.lab import Lab, eventually, refusals
from tests.support.people import Person, record_of, wait_for_reason
from tests.support.site import HOME, Site, spec_for

pytestmark = [pytest.mark.sandbox, pytest.mark.xdist_group("helm")]

EVERYTHING = manifests.as_yaml(manifests.all_objects(manifests.Install()))
DEFINITIONS = manifests.as_yaml(manifests.definitions())
INSTALL = ("upgrade", "--install", NAME, CHART, "-n", NAMESPACE, "--create-namespace")
UNINSTALL = ("uninstall", NAME, "-n", NAMESPACE)
# Helm 3 patches an object, and Helm 4 applies it on the server.
with_each_helm = pytest.mark.parametrize("helm", tools.HELMS, indirect=True)


@pytest.fixture(scope="module")
def own_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("helm")) as lab:
        yield lab
        print(lab.controller_log[-20_000:])


@pytest.fixture
def helm(request, own_lab, tmp_path):
    """On a cluster that has nothing of ours."""
    own_lab.stop_controller()
    version = getattr(request, "param", tools.HELMS[-1])
    helm = Helm(tmp_path, version, own_lab.sandbox.kubeconfig)
    for release in json.loads(helm("list", "-A", "-o", "json")):
        helm("uninstall", release["name"], "-n", release["namespace"])
    ours = (o for o in manifests.all_objects(manifests.Install()) if o["kind"] != "Namespace")
    delete = "delete", "--ignore-not-found", "--timeout=90s", "-f", "-"
    kubectl(own_lab, *delete, stdin=manifests.as_yaml(ours))
    return helm


def kubectl(lab, *arguments, **options):
    done = lab.kubectl(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def live(lab, text):
    """Those of the manifests' objects that exist."""
    found = kubectl(lab, "get", "--ignore-not-found", "-o", "json", "-f", "-", stdin=text)
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in json.loads(found)["items"]}


def versions(lab, text=DEFINITIONS):
    found = live(lab, text).items()
    return {key: (o["metadata"]["uid"], o["metadata"].get("generation")) for key, o in found}


def deployment(lab, namespace=NAMESPACE):
    return json.loads(kubectl(lab, "get", "deployment", NAME, "-n", namespace, "-o", "json"))


def start_controller(lab):
    lab.controller_env = lab.env_of(NAMESPACE, NAME)
    lab.start_controller()


def earlier_chart(folder):
    """Its Bastion lacks a field, and its policy doesn't refuse when it fails."""
    shutil.copytree(CHART, folder)
    path = folder / "templates/definitions.yaml"
    text = path.read_text().replace("failurePolicy: Fail", "failurePolicy: Ignore")
    path.write_text(text.replace("hostKey:", "oldHostKey:"))
    return folder


@with_each_helm
def test_an_upgrade_brings_the_crds_and_the_policy_up_to_date(own_lab, helm, tmp_path):
    def state():
        found = live(own_lab, DEFINITIONS)
        crd = found["CustomResourceDefinition", f"bastions.{marks.GROUP}"]
        spec = found["ValidatingAdmissionPolicy", policy.NAME]["spec"]
        return '"hostKey"' in json.dumps(crd["spec"]), spec == policy.SPEC

    helm("install", NAME, earlier_chart(tmp_path / "earlier"), "-n", NAMESPACE)
    assert state() == (False, False)
    helm(*INSTALL)
    assert state() == (True, True)

    before = versions(own_lab)
    helm(*INSTALL, values={"crds": False})
    assert versions(own_lab) == before


def test_a_bastion_and_its_grant_outlast_an_upgrade_an_uninstall_and_a_reinstall(own_lab, helm):
    lab, site = own_lab, Site(own_lab)
    helm(*INSTALL)
    settled = time.monotonic() + SETTLING.total_seconds() + 1
    start_controller(lab)
    site.start().converge(spec_for("azureMachine") | {"access": {"certificates": True}})
    alice = Person(site, "alice", ON_CALL)
    time.sleep(max(0, settled - time.monotonic()))
    assert alice.ask("night").returncode == 0
    assert wait_for_reason(site, "night", "InForce")["certificate"]
    site.quiet()
    definitions, bastion, azure = versions(lab), site.get("Bastion")["metadata"], site.snapshot()

    helm(*INSTALL, values={"replicas": 3})
    assert deployment(lab)["spec"]["replicas"] == 3
    assert refusals(lab.controller_log) == []

    lab.stop_controller()
    helm(*UNINSTALL)
    assert live(lab, EVERYTHING).keys() == {*definitions, ("Namespace", NAMESPACE)}
    assert site.get("Bastion")["metadata"] == bastion
    grant = site.get("BastionGrant", "night")
    forged = json.dumps(grant | {"metadata": {"name": "forged", "namespace": site.namespace}})
    assert "must be your own user name" in lab.kubectl("create", "-f", "-", stdin=forged).stderr

    helm(*INSTALL)
    start_controller(lab)
    site.pass_again()
    assert versions(lab) == definitions
    assert wait_for_reason(site, "night", "InForce")["certificate"]
    assert site.snapshot() == azure

    assert opens_for(site, HOME)
    assert alice.kubectl("delete", "bastiongrant", "night").returncode == 0
    eventually(lambda: record_of(site, "night").get("closedAt"))
    assert not opens_for(site, HOME)
    site.remove()
    assert refusals(lab.controller_log) == []


def opens_for(site, address):
    return address in json.dumps(site.resources("networkSecurityGroups"))


@with_each_helm
def test_an_install_made_with_kubectl_is_adopted_in_place(own_lab, helm):
    kubectl(own_lab, "apply", "-f", "-", stdin=EVERYTHING)
    definitions, uid = versions(own_lab), deployment(own_lab)["metadata"]["uid"]
    assert "ownership" in helm.attempt(*INSTALL).stderr

    flags = "--take-ownership", *(["--force-conflicts"] if helm.major > 3 else [])
    helm(*INSTALL, *flags, values={"image": "example.com/new:2"})

    adopted = deployment(own_lab)
    assert adopted["metadata"]["uid"] == uid
    assert pod_of([adopted])["containers"][0]["image"] == "example.com/new:2"
    helm(*INSTALL, values={"image": "example.com/new:3", "crds": False})
    helm(*UNINSTALL)
    assert versions(own_lab) == definitions


def test_the_parts_of_a_fleet_install_side_by_side(own_lab, helm):
    helm(*INSTALL, values={"watchFilter": "blue"})
    second = {"watchFilter": "green", "crds": False, "rolesForPeople": False}
    for namespace, values in (("green", second), ("team-a", {"watchNamespace": "team-a"})):
        helm("install", NAME, CHART, "-n", namespace, "--create-namespace", values=values)
    first = versions(own_lab, EVERYTHING)

    def may_list_secrets(home, namespace):
        account = f"--as=system:serviceaccount:{home}:{NAME}"
        asked = own_lab.kubectl("auth", "can-i", "list", "secrets", "-n", namespace, account)
        return asked.stdout.strip() == "yes"

    assert may_list_secrets("green", "default") and may_list_secrets("team-a", "team-a")
    assert not may_list_secrets("team-a", "default")
    for namespace in ("green", "team-a"):
        helm("uninstall", NAME, "-n", namespace)
    assert versions(own_lab, EVERYTHING) == first


def test_with_everything_on_it_installs_and_meets_the_restricted_pod_standard(own_lab, helm):
    for kind in ("PodMonitor", "PrometheusRule"):
        kubectl(own_lab, "apply", "-f", "-", stdin=yaml.safe_dump(crd_without_a_schema(kind)))
    kubectl(own_lab, "wait", "--for=condition=Established", "crd", "--all")
    values = {
        "resources": {"limits": {"memory": "1Gi"}},
        "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
        "proxy": {"secret": "proxy", "noProxy": [".example.com"]},
        "ca": {"configMap": "trusted"},
        "podMonitor": {"enabled": True},
        "alerts": {"enabled": True},
    }
    helm(*INSTALL, values=values)

    listed = kubectl(own_lab, "get", "podmonitors,prometheusrules", "-n", NAMESPACE, "-o", "name")
    assert len(listed.split()) == 2
    spec = pod_of([deployment(own_lab)])
    pod = Kind("v1", "Pod").manifest({"namespace": NAMESPACE, "name": "manager"}, spec=spec)
    create = "create", "--dry-run=server", "-f", "-"
    kubectl(own_lab, *create, stdin=json.dumps(pod))
    del spec["securityContext"]["seccompProfile"]
    assert "violates PodSecurity" in own_lab.kubectl(*create, stdin=json.dumps(pod)).stderr


def crd_without_a_schema(kind):
    group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    v1 = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": anything}}
    names = {"kind": kind, "plural": plural}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [v1]}
    crd = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    return crd.manifest({"name": f"{plural}.{group}"}, spec=spec)
