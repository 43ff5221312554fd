"""What the doctor says of a controller that never started, a failed machine and a hub's host."""

import shlex

import pytest

from capz_bastion.install import manifests
from tests.integration.doctor.support import DoctorRunner
from tests.support.lab import eventually
from tests.support.site import Site, spec_for


@pytest.fixture
def doctor(site, tmp_path):
    return DoctorRunner(site, tmp_path)


def test_a_deployment_without_a_pod_is_a_controller_that_is_down(site, doctor):
    lab = site.lab
    install = manifests.Install(namespace=site.namespace, watch_namespace=site.namespace)
    for manifest in (*manifests.permissions(install), manifests.deployment(install)):
        lab.run(lab.kube.create(manifest))
    path = f"/apis/apps/v1/namespaces/{site.namespace}/deployments/{manifests.NAME}/status"
    doctor.run_fix(doctor.assert_fails("controller", "ControllerDown", cluster=None))

    refused = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}
    lab.run(lab.kube.request("PATCH", path, {"status": {"conditions": [refused]}}))
    doctor.assert_fails("controller", "ControllerDown", cluster=None, mentions="exceeded quota")

    running = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), 1)
    lab.run(lab.kube.request("PATCH", path, {"status": running}))
    assert doctor.diagnose(cluster=None).failure is None


def test_a_failed_machine_shows_its_cause_and_a_boot_log_command_that_runs(site, doctor):
    site.start(workers=1).converge(spec_for("controlPlaneNode"))
    (machine,) = (m for m in site.all("Machine") if "md-0" in m["metadata"]["name"])
    name = machine["metadata"]["name"]

    def printed():
        words = f"{site.namespace}/demo", "md-0", "--use-cluster-identity"
        return site.lab.cli("doctor", *words, env=doctor.env).stdout

    assert "if SSH still can't reach it" in printed()

    # The stand-in would put the Machine's status back.
    site.patch("Cluster", "demo", {"spec": {"paused": True}})
    site.patch("Machine", name, {"status": {"phase": "Provisioned"}}, "/status")
    assert f"{name} hasn't joined the cluster" in printed()

    failed = {"status": {"failureMessage": "OSProvisioningTimedOut"}}
    site.patch("AzureMachine", machine["spec"]["infrastructureRef"]["name"], failed, "/status")
    text = printed()
    assert "First failure: target (HostFailed)" in text
    assert f"{name} has failed; CAPZ says: OSProvisioningTimedOut" in text
    (command,) = (line for line in text.splitlines() if "capz-bastion boot-log" in line)
    assert shlex.split(command)[2:5] == [f"{site.namespace}/demo", name, "--use-cluster-identity"]
    assert doctor.shell(command)


def test_a_premium_hub_host_gets_tunneling_turned_on_where_it_is(site, doctor):
    left_behind = spec_for("azureBastion") | {"deletionPolicy": "Orphan"}
    host_id = site.start().converge(left_behind)["endpoints"][0]["resourceID"]
    site.remove()
    host = site.azure(host_id) | {"sku": {"name": "Premium"}, "tags": {}}
    host["properties"]["enableTunneling"] = False
    site.put(host_id, host)
    site.write({"azureBastion": {"existing": {"id": host_id}}})
    eventually(lambda: site.get("Bastion").get("status", {}).get("endpoints"))

    checks = doctor.diagnose().checks
    (check,) = (check for check in checks if check.hop == "sku")
    assert check.fix.startswith("turn it on at that host")
    assert f"--subscription={site.subscription}" in check.commands[0]
    assert "Standard" not in repr(checks)
    doctor.run_fix(check)
    host = site.azure(host_id)
    assert (host["sku"]["name"], host["properties"]["enableTunneling"]) == ("Premium", True)


@pytest.mark.parametrize("command", ["doctor", "audit"])
def test_a_cluster_in_another_namespace_is_pointed_to(lab, command):
    there, here = Site(lab, f"only-{command}").start(wait=False), Site(lab)
    done = lab.cli(command, there.name, "-n", here.namespace, "--use-cluster-identity")
    assert (done.returncode, f"write {there.namespace}/{there.name}" in done.stderr) == (1, True)
