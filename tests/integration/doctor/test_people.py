"""The doctor for people who get in by certificate."""

import json
import uuid

import pytest

from capz_bastion.api import crds, marks, policy
from capz_bastion.install import manifests
from capz_bastion.install.azure_role import ACTIONS
from capz_bastion.model import node_trust
from capz_bastion.sandbox.examples import IDENTITY_REF, TENANT_ID
from capz_bastion.sandbox.standin.kinds import AZURE_CLUSTER_IDENTITY, CRD
from tests.integration.doctor.support import DoctorRunner
from tests.support.keys import KEY
from tests.support.lab import Lab
from tests.support.nodes import boot_from
from tests.support.people import Person, wait_for_reason
from tests.support.site import HOME, IN_OFFICE, OFFICE, Site, spec_for

NODE = "demo-control-plane"
KEYLESS = spec_for("azureMachine", sshPublicKeys=None, allowedCIDRs=None)
LOGIN = {"AZURE_TENANT_ID": TENANT_ID, "AZURE_CLIENT_ID": "me", "AZURE_CLIENT_SECRET": "x"}


def checks_for(person, doctor, *arguments):
    """The exit status, and the checks by hop, of the command with this person's own rights."""
    env = doctor.env | LOGIN | {"KUBECONFIG": person.env["KUBECONFIG"]}
    done = doctor.lab.cli("doctor", "demo", *arguments, "-o", "json", env=env)
    by_hop = {}
    for check in json.loads(done.stdout)["checks"]:
        by_hop.setdefault(check["hop"], []).append(check)
    return done.returncode, by_hop


def test_a_node_must_trust_the_ca_or_take_run_command_with_the_rights_for_it(site, tmp_path):
    doctor, lab, client = DoctorRunner(site, tmp_path), site.lab, str(uuid.uuid4())
    own = {"namespace": site.namespace, "name": "own"}
    site.create("Secret", "own", stringData={"clientSecret": "x"})
    spec = {"type": "ServicePrincipal", "tenantID": TENANT_ID, "clientID": client}
    spec |= {"clientSecret": own, "allowedNamespaces": {}}
    lab.run(lab.kube.create(AZURE_CLUSTER_IDENTITY.manifest(own, spec=spec)))
    site.start(spec={"identityRef": IDENTITY_REF | own}, ssh_public_key=KEY)
    site.converge(KEYLESS | {"access": {"certificates": True, "grantableCIDRs": [OFFICE]}})
    (machine,) = site.all("Machine", marks.CONTROL_PLANE)

    boot_from(site, machine, node_trust.patch("demo-bastion-ca"))
    with doctor.agent():
        assert {check.mark for check in doctor.diagnose(NODE).checks} == {"ok"}
    doctor.assert_fails("nsg", "DeniedByPolicy", source=HOME, mentions="grantableCIDRs")

    boot_from(site, machine, {})
    failure = doctor.assert_fails("key", "CANotTrusted", NODE, mentions="lacks the trust patch")
    assert "kubectl patch kubeadmcontrolplane" in doctor.shell(*failure.commands)
    key = doctor.private_key(1, "id_ed25519")
    key.with_suffix(".pub").write_text(KEY)
    report = doctor.diagnose(NODE)
    assert [(c.mark, c.reason) for c in report.checks if c.reason] == [("warning", "CANotTrusted")]
    key.unlink()

    lab.fake("PUT", f"principals/{client}", {"actions": list(ACTIONS)})
    assert doctor.diagnose().failure is None
    site.converge(KEYLESS | {"access": {"certificates": True, "nodeLogin": "RunCommand"}})
    doctor.assert_fixes("identity", "MissingAction", NODE, mentions="runCommand/action")


def test_the_on_call_role_sees_its_own_grants_and_is_told_what_it_cannot_read(site, tmp_path):
    doctor = DoctorRunner(site, tmp_path)
    rules = {"certificates": True, "requireApproval": True, "requireReason": True}
    site.start().converge(KEYLESS | {"access": rules})
    boot_from(site, site.all("Machine", marks.CONTROL_PLANE)[0], {})
    alice, bob = Person(site, "alice", manifests.ON_CALL), Person(site, "bob", manifests.APPROVER)

    status, checks = checks_for(alice, doctor, NODE, "--from", IN_OFFICE)
    assert status == 0, checks
    assert [check["mark"] for check in checks["key"]] == ["ok", "unknown"]
    assert "you may not list KubeadmConfigs" in checks["key"][1]["message"]

    alice.ask("a", reason="")
    wait_for_reason(site, "a", "DeniedByPolicy")
    status, checks = checks_for(alice, doctor)
    assert status == 1 and "requireReason" in checks["grant"][0]["message"]

    alice.ask("b")
    wait_for_reason(site, "b", "AwaitingApproval")
    status, checks = checks_for(alice, doctor)
    assert [check["mark"] for check in checks["grant"]] == ["warning", "failed"]
    assert checks["grant"][1]["commands"] == [f"capz-bastion approve b -n {site.namespace}"]

    bob.edit("b", approvedBy="bob")
    wait_for_reason(site, "b", "InForce")
    status, checks = checks_for(alice, doctor, "--from", HOME)
    assert (status, checks["grant"][-1]["message"]) == (0, "access is now held by alice")

    reader = "reader", "--verb=get,list", "--resource=clusters,azureclusters,machines,azuremachines"
    more = "--resource=azuremachinepools,azuremachinepoolmachines"
    site.lab.kubectl("create", "role", *reader, more, "-n", site.namespace)
    Person(site, "carol", "reader", namespaced=True)
    status, checks = checks_for(Person(site, "carol", manifests.AUDITOR), doctor)
    assert (status, checks["key"][0]["reason"]) == (1, "NoGrant")


@pytest.mark.sandbox
def test_what_an_earlier_release_installed_fails_only_where_it_matters(tmp_path):
    with Lab(tmp_path / "lab", capi=False) as lab:
        site = Site(lab).start(wait=False)
        (tmp_path / "home").mkdir()
        doctor, install = DoctorRunner(site, tmp_path / "home"), {"cluster": None}
        copy = {"annotations": {marks.SOURCE: "{}"}}
        site.create("Bastion", "demo", copy, spec={"clusterName": "demo", **KEYLESS})

        def set_access(access):
            site.patch("Bastion", "demo", {"spec": {"access": access}})

        def complaints():
            return [(c.mark, c.reason) for c in doctor.diagnose(**install).checks if c.reason]

        path = CRD.path(name=crds.AZURE_CLUSTER_CRD)
        crd = lab.run(lab.kube.request("GET", path))
        for schema in crds.config_schemas(crd):
            del schema["properties"]["access"]
        lab.run(lab.kube.request("PATCH", path, {"spec": crd["spec"]}))
        assert complaints() == []
        set_access({"requireReason": True})
        doctor.assert_fixes("install", "NotExtended", mentions="access is missing", **install)

        lab.kubectl("delete", "validatingadmissionpolicybinding", policy.NAME)
        assert complaints() == [("warning", "PolicyNotEnforced")]
        set_access({"requireApproval": True})
        doctor.assert_fixes("install", "PolicyNotEnforced", mentions="is missing", **install)

        lab.kubectl("delete", "clusterrolebinding", f"{manifests.NAMESPACE}-policy-reader")
        doctor.assert_fixes("install", "PolicyNotEnforced", mentions="may not read", **install)

        lab.kubectl("delete", "crd", f"bastiongrantrecords.{marks.GROUP}")
        doctor.assert_fixes("install", "NotInstalled", mentions="without its record", **install)
