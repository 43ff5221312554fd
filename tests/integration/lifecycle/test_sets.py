"""A set beside tenants, their own Bastions and their labels, with the real controller."""

import json

import pytest

from capz_bastion.api import marks
from capz_bastion.sandbox.examples import identity_manifests
from capz_bastion.sandbox.standin.kinds import Kind
from tests.support.lab import eventually
from tests.support.objects import condition_of
from tests.support.site import HOME, IN_OFFICE, STRANGER, Site, spec_for

SET, NAMESPACE = Kind(marks.API_VERSION, "BastionSet"), Kind("v1", "Namespace")


class OwnSet:
    """It selects only the namespaces that have a label of this test's."""

    def __init__(self, site):
        self.lab, self.name = site.lab, site.namespace
        self.bastion, self._path = f"demo-{self.name}", SET.path(None, self.name)

    def label(self, site, value="yes"):
        labels = {"metadata": {"labels": {self.name: value}}}
        self._request("PATCH", NAMESPACE.path(None, site.namespace), labels)

    def create(self, template, **fields):
        selectors = {
            "namespaceSelector": {"matchLabels": {self.name: "yes"}},
            "clusterSelector": {},
        }
        spec = selectors | {"template": {"spec": template}} | fields
        self.lab.run(self.lab.kube.create(SET.manifest({"name": self.name}, spec=spec)))

    def delete(self):
        done = self.lab.kubectl("delete", "bastionset", self.name, "--ignore-not-found")
        assert done.returncode == 0, done.stderr

    def status(self, reason, **listed):
        """Wait for this reason, and for these reasons in the lists of clusters."""

        def look():
            found = self._request("GET", self._path)
            assert condition_of(found, "Ready").get("reason") == reason, found.get("status")
            for field, reasons in listed.items():
                assert [note["reason"] for note in found["status"][field]] == reasons
            return found["status"]

        return eventually(look)

    def _request(self, *request):
        return self.lab.run(self.lab.kube.request(*request))


@pytest.fixture
def own_set(site):
    own_set = OwnSet(site)
    own_set.label(site)
    yield own_set
    own_set.delete()


def test_a_wrong_label_and_a_deleted_set_remove_nothing_unless_prune_asks(site, own_set):
    site.start()
    own_set.create(spec_for("azureMachine"))
    own_set.status("Ready")
    site.condition("PublicSSHClosed", status="True", name=own_set.bastion)
    site.quiet()
    writes = site.writes()

    own_set.label(site, "typo")
    own_set.status("NoMatch", unmatched=["LeftBehind"])
    own_set.delete()
    site.pass_again(own_set.bastion)
    assert site.writes() == writes and not site.admits(STRANGER)

    own_set.label(site)
    own_set.create(spec_for("azureMachine"), prune=True)
    assert own_set.status("Ready")["upToDate"] == 1 and site.writes() == writes
    own_set.delete()
    site.gone("Bastion", own_set.bastion)
    assert site.admits(STRANGER)


def test_a_clusters_own_bastion_takes_over_the_vm_and_the_deny(site, own_set):
    site.start()
    own_set.create(spec_for("azureMachine"))
    own_set.status("Ready")
    before = site.ready(own_set.bastion)["endpoints"]

    site.write(spec_for("azureMachine", allowedCIDRs=[HOME]))

    site.gone("Bastion", own_set.bastion)
    assert site.ready()["endpoints"] == before
    own_set.status("Ready", skipped=["OwnBastion"])
    assert not site.admits(IN_OFFICE, "demo-bastion-nsg")
    assert [write for write in site.writes() if write["method"] == "DELETE"] == []


def test_a_tenant_gets_no_identity_through_a_set_that_their_namespace_may_not_use(site, own_set):
    tenant = Site(site.lab)
    own_set.label(tenant)
    identity = identity_manifests()[1]["spec"] | {"allowedNamespaces": {"list": [site.namespace]}}
    site.create("AzureClusterIdentity", "theirs", spec=identity)
    reference = {"kind": "AzureClusterIdentity", "namespace": site.namespace, "name": "theirs"}
    for one in (site, tenant):
        one.start().patch("AzureCluster", "demo", {"spec": {"identityRef": reference}})

    own_set.create(spec_for("controlPlaneNode"))

    status = own_set.status("BastionsNotReady", unready=["IdentityNotAllowed"])
    assert (status["ready"], status["unready"][0]["namespace"]) == (1, tenant.namespace)
    assert site.writes() and tenant.requests() == []


def test_status_lists_the_clusters_that_have_no_bastion(site, own_set):
    def missing():
        result = site.lab.cli("status", "-A", "--missing", "-o", "json")
        assert result.returncode == 0, result.stderr
        clusters = json.loads(result.stdout)["clusters"]
        return [c["cluster"] for c in clusters if c["namespace"] == site.namespace]

    site.start()
    assert missing() == ["demo"]
    table = site.lab.cli("status", "--missing", "-n", site.namespace).stdout
    assert [line.split()[:2] for line in table.splitlines()][1:] == [[site.namespace, "demo"]]

    own_set.create(spec_for("controlPlaneNode"))
    own_set.status("Ready")
    assert missing() == []


def test_a_namespaced_controller_serves_no_set(site, own_set):
    site.lab.start_controller("--namespace", site.namespace)
    own_set.create(spec_for("controlPlaneNode"))
    site.start()

    Site(site.lab, "other", namespace=site.namespace).start().converge(spec_for("azureMachine"))

    assert [bastion["spec"]["clusterName"] for bastion in site.all("Bastion")] == ["other"]
