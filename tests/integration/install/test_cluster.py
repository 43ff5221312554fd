"""Installing and removing as docs/install.md says, checked by the real API server."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from capz_bastion.api import marks
from capz_bastion.install.manifests import NAME, NAMESPACE, ON_CALL
from capz_bastion.sandbox.standin.kinds import Kind
from tests.generated import ROOT
from tests.support.lab import Lab, eventually, refusals
from tests.support.people import Person, record_of, wait_for_reason
from tests.support.site import HOME, IN_OFFICE, STRANGER, Site, spec_for

pytestmark = pytest.mark.sandbox


def kubectl(lab, *arguments, **options):
    done = lab.kubectl(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def manifests(lab, *arguments):
    done = lab.cli("manifests", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def user(site, name, cluster_role):
    """The environment of someone who holds a ClusterRole in the site's namespace alone."""
    site.create("ServiceAccount", name)
    account = f"--serviceaccount={site.namespace}:{name}"
    binding = ("create", "rolebinding", name, f"--clusterrole={cluster_role}", account)
    kubectl(site.lab, "-n", site.namespace, *binding)
    return site.lab.env_of(site.namespace, name)


def grant(site):
    expiry = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    spec = {"clusterName": site.name, "cidrs": [f"{HOME}/32"], "expiresAt": expiry, "reason": "x"}
    return site.kind("BastionGrant").manifest({"name": "night"}, spec=spec)


def test_the_kustomize_base_equals_the_command_and_meets_the_restricted_pod_standard(lab):
    def by_name(text):
        return {(obj["kind"], obj["metadata"]["name"]): obj for obj in yaml.safe_load_all(text)}

    text = manifests(lab)
    assert by_name(kubectl(lab, "kustomize", ROOT / "templates/install")) == by_name(text)
    kubectl(lab, "apply", "--dry-run=server", "-f", "-", stdin=text)

    spec = by_name(text)["Deployment", NAME]["spec"]["template"]["spec"]
    pod = Kind("v1", "Pod").manifest({"namespace": NAMESPACE, "name": "manager"}, spec=spec)
    create = ("create", "--dry-run=server", "-f", "-")
    kubectl(lab, *create, stdin=json.dumps(pod))
    del spec["securityContext"]["seccompProfile"]
    assert 'violates PodSecurity "restricted' in lab.kubectl(*create, stdin=json.dumps(pod)).stderr


def test_on_call_staff_see_and_grant_but_read_no_secret_and_edit_nothing(site):
    lab, staff = site.lab, user(site, "staff", ON_CALL)
    kubectl(lab, "create", "-f", "-", stdin=json.dumps(grant(site)), env=staff)
    kubectl(lab, "get", "bastions,bastiongrants,clusters,machines,azuremachines", env=staff)
    kubectl(lab, "delete", "bastiongrant", "night", env=staff)

    def may(verb, group, resource, namespace=site.namespace):
        asked = {"verb": verb, "group": group, "resource": resource, "namespace": namespace}
        who = f"system:serviceaccount:{site.namespace}:staff"
        review = Kind("authorization.k8s.io/v1", "SubjectAccessReview").manifest(
            {}, spec={"user": who, "resourceAttributes": asked}
        )
        return lab.run(lab.kube.create(review))["status"]["allowed"]

    assert may("list", marks.CAPI_GROUP, "machinepools")
    for resource in ("azureclusters", "azuremachinepools", "azuremachinepoolmachines"):
        assert may("list", marks.CAPZ_GROUP, resource)
        assert not may("patch", marks.CAPZ_GROUP, resource)
    assert not any(may(verb, "", "secrets") for verb in ("get", "list", "watch"))
    assert not any(may(verb, marks.GROUP, "bastions") for verb in ("create", "patch", "delete"))
    assert not may("approve", marks.GROUP, "bastiongrants")
    assert not may("create", marks.GROUP, "bastiongrants", "default")


@pytest.fixture(scope="module")
def own_lab(tmp_path_factory):
    """These tests replace the controller and delete CRDs, so the removal comes last."""
    with Lab(tmp_path_factory.mktemp("install")) as lab:
        yield lab
        print(lab.controller_log[-20_000:])


def test_a_namespaced_install_works_and_keeps_a_bastion_whose_field_vanishes(own_lab, monkeypatch):
    lab, site = own_lab, Site(own_lab)
    text = manifests(lab, "--watch-namespace", site.namespace)
    kubectl(lab, "apply", "-f", "-", stdin=text, env=user(site, "owner", "cluster-admin"))
    monkeypatch.setattr(lab, "controller_env", lab.env_of(site.namespace, NAME))
    lab.start_controller("--namespace", site.namespace)

    site.create("Secret", "login", stringData={"clientSecret": "secret"})
    labels = {"kubernetes.io/metadata.name": site.namespace}
    identity = {
        "type": "ServicePrincipal",
        "tenantID": "t",
        "clientID": "own",
        "clientSecret": {"name": "login", "namespace": site.namespace},
        "allowedNamespaces": {"selector": {"matchLabels": labels}},
    }
    site.create("AzureClusterIdentity", "own", spec=identity)
    site.start(spec={"identityRef": {"name": "own"}})
    before = site.snapshot()
    site.write_bastion_spec(spec_for("azureMachine") | {"access": {"certificates": True}})
    site.ready()
    alice = Person(site, "alice", ON_CALL, namespaced=True)
    assert alice.ask("g").returncode == 0
    assert wait_for_reason(site, "g", "InForce")["certificate"]
    site.delete("BastionGrant", "g")
    eventually(lambda: record_of(site, "g").get("closedAt"))

    site.write_bastion_spec({})
    site.condition("SourceLost", status="True")
    assert site.ours("MachineDeployment") and not site.admits(STRANGER)
    site.remove()
    assert site.snapshot() == before
    assert refusals(lab.controller_log) == []

    elsewhere = {"identityRef": {"namespace": "default", "name": "sandbox"}}
    site.patch("AzureCluster", site.name, {"spec": elsewhere})
    site.write(spec_for("controlPlaneNode"))
    site.condition(reason="KubernetesForbidden")
    eventually(lambda: refusals(lab.controller_log))
    lab.stop_controller()


def test_removal_in_the_documented_order_leaves_no_finalizer(own_lab):
    lab = own_lab
    kubectl(lab, "apply", "-f", "-", stdin=manifests(lab))
    lab.start_controller()
    written, copied, kept, of_capz = sites = [Site(lab) for _ in range(4)]
    subnet = {"name": "AzureBastionSubnet", "role": "bastion", "cidrBlocks": ["10.255.255.192/26"]}
    host = {"azureBastion": {"subnet": subnet | {"securityGroup": {"name": "host-nsg"}}}}
    of_capz.start(bastion=host | {"closePublicSSH": True})
    before = [site.start().snapshot() for site in (written, copied)]
    written.write(spec_for("azureMachine"))
    copied.write_bastion_spec(spec_for("controlPlaneNode"))
    kept.start().write(spec_for("controlPlaneNode") | {"deletionPolicy": "Orphan"})
    for site in sites:
        site.condition("PublicSSHClosed", status="True")
    kubectl(lab, "-n", kept.namespace, "create", "-f", "-", stdin=json.dumps(grant(kept)))
    eventually(lambda: kept.admits(HOME))

    wait = "--timeout=90s"
    copied.write_bastion_spec({})
    kubectl(lab, "delete", "bastiongrants", "--all", "-A", wait)
    # While its CRD terminates nobody can create a Bastion, so no copy comes back.
    kubectl(lab, "delete", "crd", f"bastions.{marks.GROUP}", wait)
    lab.stop_controller()
    kubectl(lab, "delete", "--ignore-not-found", wait, "-f", "-", stdin=manifests(lab))

    assert marks.GROUP not in kubectl(lab, "get", "crds", "-o", "name")
    assert [site.snapshot() for site in (written, copied)] == before
    assert written.ours("MachineDeployment") == written.ours("Secret") == []
    assert kept.admits(IN_OFFICE) and not kept.admits(HOME) and not kept.admits(STRANGER)
    assert of_capz.resources("bastionHosts") and of_capz.our_rules("host-nsg")
    assert of_capz.admits(STRANGER)
