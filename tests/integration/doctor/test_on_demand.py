"""The doctor and the audit for a bastion that sleeps, and for one that a set writes."""

from datetime import UTC, datetime, timedelta

import pytest

from capz_bastion.api import crds, marks
from capz_bastion.model.keys import PublicKey
from capz_bastion.sandbox.azure.wire import STAND_IN
from capz_bastion.sandbox.standin.kinds import CRD, Kind
from tests.integration.doctor.support import DoctorRunner
from tests.integration.test_audit import audit
from tests.support.keys import KEY
from tests.support.lab import Lab, eventually
from tests.support.people import in_minutes, wait_for_reason
from tests.support.site import HOME, OFFICE, Site, spec_for

WORKER, IN_VNET = "demo-md-0", "10.0.0.77"
SLEEPS = {"onDemand": {"idleAfter": "1s"}}
PRIVATE = {"publicIP": {"enabled": False}, "allowedCIDRs": ["10.0.0.0/24"]}
BORROWED = {"subnet": {"name": "theirs"}}
HOLD_CAPZ = {"status": 500, "caller": STAND_IN, "times": None}


@pytest.fixture
def doctor(site, tmp_path):
    runner = DoctorRunner(site, tmp_path)
    runner.private_key(1, "id_ed25519").with_suffix(".pub").write_text(KEY)
    return runner


def put_to_sleep(site, spec):
    site.write(spec)
    site.condition(reason="Idle")
    site.condition("PublicSSHClosed", status="True")


def complaints(report):
    return {(check.hop, check.mark, check.reason) for check in report.checks if check.reason}


def hops(report, mark):
    return {check.hop for check in report.checks if check.mark == mark}


def add_subnet(site):
    nsg = site.put(site.network("networkSecurityGroups/theirs"), {"location": "eastus"})
    (vnet,) = site.resources("virtualNetworks")
    properties = {"addressPrefix": "10.9.0.0/24", "networkSecurityGroup": {"id": nsg["id"]}}
    site.put(f"{vnet['id']}/subnets/theirs", {"properties": properties})


@pytest.mark.parametrize(
    ("strategy", "fields", "source", "unchecked"),
    [
        ("azureMachine", {}, HOME, set()),
        ("azureMachine", PRIVATE, IN_VNET, set()),
        ("azureMachine", BORROWED, HOME, {"nsg", "target-nsg"}),
        ("azureMachine", PRIVATE | BORROWED, IN_VNET, {"nsg", "target-nsg"}),
        ("azureBastion", {}, HOME, set()),
    ],
    ids=["public", "private", "borrowed", "private-borrowed", "host"],
)
def test_an_idle_bastion_is_healthy(site, doctor, strategy, fields, source, unchecked):
    site.start(workers=1, ssh_public_key=KEY)
    add_subnet(site)
    put_to_sleep(site, spec_for(strategy, **SLEEPS, **fields))

    report = doctor.diagnose(WORKER, source=source)
    assert complaints(report) == set()
    assert hops(report, "unknown") == unchecked
    assert {"nsg", "target-nsg"} - unchecked <= hops(report, "ok")
    assert all("a grant wakes it" in c.message for c in report.checks if c.hop == "host")

    found = audit(site, "demo")
    (cluster,) = found["clusters"]
    assert (found["verdict"], found["leftovers"], found["warnings"]) == ("ok", [], [])
    assert (cluster["machines"], cluster["problems"]) == (2, [])


def test_what_would_block_an_idle_bastion_once_awake_is_found(site, doctor, monkeypatch):
    monkeypatch.setattr("capz_bastion.doctor.diagnose.probe_ssh", pytest.fail)
    site.start(workers=1, ssh_public_key=KEY)
    put_to_sleep(site, spec_for("azureMachine", **SLEEPS))
    (endpoint,) = site.ready()["endpoints"]

    assert hops(doctor.diagnose(probe=True), "unknown") == {"probe"}
    doctor.assert_fails("public-ip", "WrongFamily", source=IN_VNET)
    site.add_rule("no-ssh", 300, "demo-node-nsg", access="Deny")
    doctor.assert_fixes("target-nsg", "DeniedByRule", WORKER, mentions="no-ssh")

    fingerprint = PublicKey(*KEY.split()).fingerprint
    (cluster,) = audit(site, "demo", "--key", fingerprint)["clusters"]
    assert [key["machine"] for key in cluster["keys"] if key["power"] == "idle"] == [
        endpoint["name"]
    ]
    (cluster,) = audit(site, "demo")["clusters"]
    (static,) = (key for key in cluster["staticKeys"] if key["fingerprint"] == fingerprint)
    assert endpoint["name"] in static["machines"]

    site.patch("Cluster", "demo", {"spec": {"paused": True}})
    doctor.assert_fails("conditions", "Paused", mentions="no grant wakes it")


def test_an_idle_host_that_would_take_no_native_client_is_found(site, doctor):
    site.start()
    put_to_sleep(site, spec_for("azureBastion", sku="Basic", enableTunneling=False, **SLEEPS))

    doctor.assert_fixes("sku", "PortalOnly", mentions="Basic")


def test_waking_is_under_way_until_it_takes_too_long_and_going_idle_is_healthy(site, doctor):
    site.start(ssh_public_key=KEY)
    put_to_sleep(site, spec_for("azureMachine", **SLEEPS))
    lift = site.fault("virtualMachines/demo-bastion", method="PUT", **HOLD_CAPZ)
    spec = {"clusterName": "demo", "wakeOnly": True, "expiresAt": in_minutes(120)}
    user = site.lab.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}").stdout
    site.create("BastionGrant", "wake", spec=spec | {"user": user})
    wait_for_reason(site, "wake", "Waking")
    site.condition("HostsReady", "Waking")

    under_way = {(hop, "warning", "Waking") for hop in ("conditions", "grant", "host")}
    assert complaints(doctor.diagnose()) == under_way
    later = datetime.now(UTC) + timedelta(hours=1)
    assert ("host", "failed", "HostNotReady") in complaints(doctor.diagnose(now=later))

    lift()
    wait_for_reason(site, "wake", "InForce")
    site.ready()
    assert complaints(doctor.diagnose()) == set()
    (cluster,) = audit(site, "demo")["clusters"]
    assert (cluster["verdict"], cluster["machines"], cluster["grants"]) == ("ok", 2, [])
    assert [(held["grant"], held["sources"]) for held in cluster["holders"]] == [("wake", [])]

    lift = site.fault("networkInterfaces/demo-bastion", method="DELETE", **HOLD_CAPZ)
    site.delete("BastionGrant", "wake")
    site.condition(reason="GoingIdle")
    assert complaints(doctor.diagnose()) == set()
    assert audit(site, "demo")["verdict"] == "ok"
    lift()


def test_one_mistyped_grantable_range_leaves_the_others_in_effect(site, doctor):
    site.start().converge(spec_for("controlPlaneNode", allowedCIDRs=["192.0.2.0/24"]))
    access = {"grantableCIDRs": ["198.51.100.7/24", OFFICE]}
    site.patch("Bastion", "demo", {"spec": {"access": access}})

    def at_nsg(**source):
        return {c.reason for c in doctor.diagnose(**source).checks if c.hop == "nsg"}

    assert at_nsg() == {"SourceNotAllowed"}
    assert at_nsg(source=HOME) == {"DeniedByPolicy"}


def test_a_set_says_why_it_skipped_a_cluster_and_takes_the_fixes_for_its_bastion(site, doctor):
    site.start()
    label, name = {"doctor": site.namespace}, site.namespace
    site.patch("Cluster", "demo", {"metadata": {"labels": label}, "spec": {"paused": True}})
    template = {"spec": spec_for("azureBastion", sku="Basic", enableTunneling=False)}
    spec = {"namespaceSelector": {}, "clusterSelector": {"matchLabels": label}}
    manifest = Kind(marks.API_VERSION, "BastionSet").manifest(
        {"name": name}, spec=spec | {"template": template}
    )
    site.lab.run(site.lab.kube.create(manifest))
    try:
        skipped = f"BastionSet {name} matches {name}/demo, but: it is paused"
        eventually(lambda: any(skipped in check.message for check in doctor.diagnose().checks))

        site.patch("Cluster", "demo", {"spec": {"paused": False}})
        site.ready(f"demo-{name}")
        doctor.env["KUBE_EDITOR"] = "perl -pi -e 's/Basic/Standard/; s/(Tunneling:) false/$1 true/'"
        doctor.assert_fixes("sku", "PortalOnly")
        assert audit(site, "demo")["leftovers"] == []
    finally:
        site.lab.run(site.lab.kube.delete(manifest))


@pytest.mark.sandbox
def test_the_crds_of_a_release_without_sets_and_on_demand_are_noticed(tmp_path):
    with Lab(tmp_path / "lab", capi=False) as lab:
        site = Site(lab).start(wait=False)
        (tmp_path / "home").mkdir()
        doctor = DoctorRunner(site, tmp_path / "home")

        def assert_warns_until_fixed(reason, mentions):
            (found,) = eventually(lambda: [c for c in diagnose().checks if c.reason])
            assert (found.mark, found.reason) == ("warning", reason)
            assert mentions in found.message
            doctor.run_fix(found)
            eventually(lambda: not complaints(diagnose()))

        def diagnose():
            return doctor.diagnose(cluster=None)

        def extend_as_before():
            path = CRD.path(name=crds.AZURE_CLUSTER_CRD)
            crd = lab.run(lab.kube.request("GET", path))
            for schema in crds.config_schemas(crd):
                jump_vm = schema["properties"]["azureMachine"]
                del jump_vm["properties"]["onDemand"]
                for holder in schema, jump_vm:
                    rules = holder.get("x-kubernetes-validations", [])
                    rules[:] = [rule for rule in rules if "onDemand" not in rule["rule"]]
            lab.run(lab.kube.request("PATCH", path, {"spec": crd["spec"]}))

        lab.kubectl("delete", "crd", f"bastionsets.{marks.GROUP}")
        assert_warns_until_fixed("NotInstalled", "bastionsets")

        extend_as_before()
        assert_warns_until_fixed("NotExtended", "drops azureMachine.onDemand")

        extend_as_before()
        spec = {"clusterName": "demo", **spec_for("azureMachine", **SLEEPS)}
        site.create("Bastion", "demo", {"annotations": {marks.SOURCE: "{}"}}, spec=spec)
        doctor.assert_fixes("install", "NotExtended", cluster=None)
