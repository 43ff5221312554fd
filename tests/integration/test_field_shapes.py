"""Clusters that aren't CAPZ's default one, on the real API server, with the controller's role."""

import pytest

from capz_bastion.model.keys import parse_keys
from capz_bastion.sandbox.standin.kinds import CRD, Kind, plural
from tests.integration.test_audit import LOGIN
from tests.support.keys import OTHER_KEY
from tests.support.lab import eventually
from tests.support.memory.applied import their_network
from tests.support.plan import Result, bastion, dump
from tests.support.shapes import CONTROL_PLANE, PROVIDERS, Shape
from tests.support.site import spec_for

BORROWS_KEY = spec_for("azureMachine", sshPublicKeys=None)


def install(lab, kind, version):
    """A provider's CRD. The API group prefers kubeadm's version, which this one may lack."""
    name = f"{plural(kind)}.{CONTROL_PLANE}"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
    }
    spec = {
        "group": CONTROL_PLANE,
        "scope": "Namespaced",
        "versions": [served],
        "names": {"kind": kind, "plural": plural(kind)},
    }
    if not lab.run(lab.kube.get(CRD, "", name)):
        lab.run(lab.kube.create(CRD.manifest({"name": name}, spec=spec)))
    listing = f"--raw={Kind(f'{CONTROL_PLANE}/{version}', kind).path()}"
    eventually(lambda: lab.kubectl("get", listing).returncode == 0)


def plan_live(site, *objects):
    files = ["-"] if objects else []
    arguments = "plan", "--cluster", f"{site.namespace}/demo", "-o", "json", *files
    done = site.lab.cli(*arguments, input=dump(*objects), env=site.lab.env | LOGIN)
    return Result(done.returncode, done.stdout)


def test_an_edge_zones_ip_is_in_that_zone_and_a_key_change_warns_of_the_gap(site):
    site.start(Shape(site.manifests()).edge_zone().objects).converge(spec_for("azureMachine"))

    ip = site.azure(site.network("publicIPAddresses/demo-bastion-pip"))
    assert (ip["extendedLocation"], ip.get("zones")) == (
        {"name": "perth", "type": "EdgeZone"},
        None,
    )
    edit = bastion(
        "demo", clusterName="demo", **spec_for("azureMachine", sshPublicKeys=[OTHER_KEY])
    )
    assert "WayInGoesDown" in plan_live(site, edit).warned


def test_a_hosted_control_plane_in_a_network_of_others_is_refused(lab, site):
    install(lab, "K0smotronControlPlane", "v1beta1")
    shape = Shape(site.manifests()).hosted().managed_elsewhere(["node"])
    for resource_id, body in their_network(shape.get("AzureCluster")).items():
        site.put(resource_id, body)
    site.start(shape.objects).write(spec_for("controlPlaneNode"))

    site.condition(reason="NoControlPlane")
    assert plan_live(site).error["reason"] == "NoControlPlane"
    assert site.writes() == []


@pytest.mark.parametrize("kind", ["K0sControlPlane", "TalosControlPlane"])
def test_a_jump_vm_borrows_the_key_of_another_providers_template(lab, site, kind):
    install(lab, kind, PROVIDERS[kind][0])
    site.start(Shape(site.manifests()).provider(kind).control_plane_key(OTHER_KEY).objects)

    (endpoint,) = site.converge(BORROWS_KEY)["endpoints"]

    assert endpoint["keyFingerprints"] == [parse_keys({"key": OTHER_KEY})[0].fingerprint]
    assert plan_live(site).steps() == []


def test_a_provider_that_the_role_doesnt_cover_is_named_with_the_way_out(lab, site):
    install(lab, "NimbusControlPlane", "v1alpha1")
    shape = Shape(site.manifests()).provider("NimbusControlPlane", "v1alpha1", "infrastructureRef")
    site.start(shape.objects).write(BORROWS_KEY)
    assert "allow `get` on nimbuscontrolplanes" in site.condition(reason="NoSSHKey")["message"]

    site.write(spec_for("controlPlaneNode"))
    site.condition(reason="WaitingForHosts")
    (warning,) = site.get("Bastion")["status"]["warnings"]
    assert (warning["reason"], "may not be read" in warning["message"]) == ("Assumed", True)


def test_the_controller_warns_of_windows_nodes_without_users(site):
    site.start(Shape(site.manifests(workers=1)).windows().objects)
    (warning,) = site.converge(spec_for("controlPlaneNode"))["warnings"]
    assert warning["reason"] == "NodesWithoutKey"
    assert "NodesWithoutKey" in plan_live(site).warned
