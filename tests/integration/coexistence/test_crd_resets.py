"""An upgrade of CAPZ resets its CRDs. None of what follows may remove a bastion or reopen SSH."""

import json

import pytest
import yaml

from capz_bastion.api import crds, marks
from capz_bastion.api.raw import dig
from capz_bastion.sandbox.crds import stock_crds
from capz_bastion.sandbox.standin.kinds import CRD
from tests.support.flavors import UPSTREAM
from tests.support.lab import Lab, eventually
from tests.support.objects import condition_of
from tests.support.site import HOME, STRANGER, Site, spec_for

pytestmark = [pytest.mark.sandbox, pytest.mark.xdist_group("crd-resets")]

NODES = spec_for("controlPlaneNode")
STOCK = [
    crd
    for crd in stock_crds("v1beta2", UPSTREAM and UPSTREAM / "crds")
    if crd["metadata"]["name"] in crds.EXTENDED
]


@pytest.fixture(scope="module")
def own_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("resets")) as lab:
        yield lab


@pytest.fixture
def site(own_lab):
    own_lab.start_controller()
    site = Site(own_lab)
    extend(site)
    yield site
    assert "Traceback" not in own_lab.controller_log


def offer(site, kind="AzureCluster", validate="strict"):
    """Ask the API server what it would store for an object with our fields."""
    spec = {"location": "eastus", "bastionSpec": NODES}
    spec = spec if kind == "AzureCluster" else {"template": {"spec": spec}}
    manifest = site.kind(kind).manifest({"name": "probe", "namespace": site.namespace}, spec=spec)
    flags = "--dry-run=server", f"--validate={validate}", "-o", "json"
    return site.lab.kubectl("create", *flags, "-f", "-", stdin=json.dumps(manifest))


def reset(site, kind="AzureCluster"):
    (stock,) = (crd for crd in STOCK if crd["spec"]["names"]["kind"] == kind)
    site.lab.run(site.lab.kube.patch(stock, stock))
    eventually(lambda: offer(site, kind).returncode != 0)


def extend(site):
    assert site.lab.cli("extend-crd").returncode == 0
    eventually(
        lambda: not any(offer(site, crd["spec"]["names"]["kind"]).returncode for crd in STOCK)
    )


def stored(site):
    return dig(site.get("AzureCluster"), "spec", "bastionSpec")


def look_again(site):
    site.lab.start_controller()
    site.pass_again()


def assert_standing(site, snapshot, *, lost):
    eventually(lambda: bool(condition_of(site.get("Bastion"), "SourceLost")) == lost)
    site.ready()
    assert site.snapshot() == snapshot
    assert not site.admits(STRANGER)


def test_a_stock_crd_refuses_our_fields_or_drops_them_with_a_warning(site):
    reset(site)
    assert "unknown field" in offer(site).stderr
    lenient = offer(site, validate="warn")
    assert "unknown field" in lenient.stderr
    assert json.loads(lenient.stdout)["spec"]["bastionSpec"] == {}

    site.start().converge(NODES)
    assert not site.admits(STRANGER), "a written Bastion needs no extension"


@pytest.mark.parametrize("controller", ["up", "down"])
def test_no_reset_removes_a_bastion(site, controller):
    def interlude():
        if controller == "down":
            site.lab.stop_controller()

    site.start(bastion=NODES).ready()
    snapshot, writes = site.snapshot(), site.writes()
    metadata = site.get("AzureCluster")["metadata"]

    interlude()
    reset(site)
    assert stored(site) == {}
    assert site.get("AzureCluster")["metadata"]["generation"] == metadata["generation"]
    site.lab.start_controller()
    assert_standing(site, snapshot, lost=True)
    message = condition_of(site.get("Bastion"), "SourceLost")["message"]
    assert "extend-crd" in message
    assert "kubectl delete bastion demo" in message

    extend(site)
    assert stored(site) == NODES
    assert_standing(site, snapshot, lost=False)

    # A write under the stock CRD loses the field for good. This one raises the generation too.
    interlude()
    reset(site)
    site.patch("AzureCluster", "demo", {"metadata": {"labels": {"touched": "yes"}}})
    site.patch(
        "AzureCluster", "demo", {"spec": {"cloudProviderConfigOverrides": {"rateLimits": []}}}
    )
    extend(site)
    assert stored(site) == {}
    assert site.get("AzureCluster")["metadata"]["generation"] > metadata["generation"]
    look_again(site)
    assert_standing(site, snapshot, lost=True)
    # Setting only another field of ours doesn't prove that the strategy was removed either.
    site.patch("AzureCluster", "demo", {"spec": {"bastionSpec": {"closePublicSSH": True}}})
    site.pass_again()
    assert_standing(site, snapshot, lost=True)
    assert site.writes() == writes

    site.write_bastion_spec(spec_for("controlPlaneNode", allowedCIDRs=[HOME]))
    eventually(lambda: site.admits(HOME))
    site.write_bastion_spec({})
    site.gone("Bastion")


@pytest.mark.parametrize("namespace", ["own", "other"])
def test_a_reset_of_the_template_crd_is_not_taken_for_an_edit(site, namespace):
    home = site if namespace == "own" else Site(site.lab)
    template = {"template": {"spec": {"location": "eastus", "bastionSpec": NODES}}}
    home.create("AzureClusterTemplate", "class", spec=template)
    manifests = site.manifests(bastion=NODES)
    marks_of_topology = {
        "labels": {marks.TOPOLOGY_OWNED: ""},
        "annotations": {marks.CLONED_FROM: "class"},
    }
    manifests[1]["metadata"] |= marks_of_topology
    reference = {"name": "class", "namespace": home.namespace}
    manifests[0]["spec"]["topology"] = {"classRef": reference, "version": "v1.34.3"}
    site.start(manifests).ready()
    snapshot = site.snapshot()

    reset(site, "AzureClusterTemplate")
    home.patch("AzureClusterTemplate", "class", {"metadata": {"labels": {"touched": "yes"}}})
    extend(site)
    site.pass_again()
    # What the topology controller does next, having found the template empty.
    site.write_bastion_spec({})
    assert_standing(site, snapshot, lost=True)


def test_the_printed_component_gives_what_extend_crd_gives(site, tmp_path):
    (tmp_path / "bastion").mkdir()
    (tmp_path / "bastion/kustomization.yaml").write_text(
        site.lab.cli("extend-crd", "--print").stdout
    )
    (tmp_path / "capz.yaml").write_text("---\n".join(json.dumps(crd) + "\n" for crd in STOCK))
    (tmp_path / "kustomization.yaml").write_text("resources: [capz.yaml]\ncomponents: [bastion]\n")
    built = site.lab.kubectl("kustomize", tmp_path)
    assert built.returncode == 0, built.stderr
    by_name = {crd["metadata"]["name"]: crd for crd in yaml.safe_load_all(built.stdout)}
    for crd in STOCK:
        assert crds.config_schemas(by_name[crd["metadata"]["name"]]) == crds.config_schemas(
            crds.extended(crd)
        )


def test_an_earlier_extension_does_not_take_the_rules_for_grants_away(site):
    access = {"access": {"requireApproval": True}}
    site.start().write_bastion_spec(NODES | access)
    site.ready()
    before = site.snapshot()

    crd = site.lab.run(site.lab.kube.get(CRD, "", crds.AZURE_CLUSTER_CRD))
    for schema in crds.config_schemas(crd):
        del schema["properties"]["access"]
    site.lab.run(site.lab.kube.patch(crd, {"spec": crd["spec"]}))
    eventually(lambda: stored(site) == NODES)
    look_again(site)
    assert_standing(site, before, lost=True)
    assert site.get("Bastion")["spec"]["access"] == access["access"]

    extend(site)
    eventually(lambda: stored(site) == NODES | access)
    look_again(site)
    assert_standing(site, before, lost=False)
    site.write_bastion_spec(NODES)
    assert "access" not in site.get("Bastion")["spec"]
