"""The controller does its work from inside the container, on the ServiceAccount's token."""

import time
from pathlib import Path

from capz_bastion.api.raw import dig
from capz_bastion.install.manifests import NAMESPACE
from capz_bastion.sandbox.examples import TENANT_ID
from tests.image.pod import LEASE
from tests.image.runtime_spec import memory_of
from tests.support.site import HOME, IN_OFFICE, STRANGER, WORKING_SPECS, Site, spec_for

PROBES = ("startupProbe", "livenessProbe", "readinessProbe")


def lease(lab):
    return dig(lab.run(lab.kube.get(LEASE, NAMESPACE, "capz-bastion")), "spec") or {}


def leads(lab, pod):
    return lease(lab).get("holderIdentity", "").startswith(f"{pod.name}_")


def grace_of(pod):
    return pod.manifest["spec"]["terminationGracePeriodSeconds"]


def test_it_builds_and_removes_each_strategy_within_its_memory(start_pod, lab):
    pod = start_pod().started()
    for strategy in WORKING_SPECS:
        site = Site(lab).start()
        before = site.snapshot()
        assert site.converge(spec_for(strategy))["endpoints"]
        assert site.snapshot() != before
        assert all(map(pod.passes, PROBES))
        site.remove()
        assert site.snapshot().keys() == before.keys()

    status, metrics = pod.get("metrics", "/metrics")
    assert status == 200
    assert 'capz_bastion_azure_requests_total{code="201",method="PUT"}' in metrics
    print(f"peak memory: {pod.cgroup.peak / 2**20:.0f} MiB")
    assert pod.cgroup.peak < memory_of(pod.manifest)


def test_it_hands_its_lease_to_a_second_container_on_sigterm(start_pod, lab, site):
    first = start_pod().started()
    site.start().converge(spec_for("controlPlaneNode"))
    second = start_pod().started()
    second.wait_until(lambda: "waiting for Lease" in second.log)
    assert leads(lab, first)
    assert all(pod.passes(probe) for pod in (first, second) for probe in PROBES)
    assert "capz_bastion_leader 0.0" in second.get("metrics", "/metrics")[1]
    assert not site.admits(HOME)
    before, began = lease(lab), time.monotonic()

    first.signal("SIGTERM")

    # Sooner than an abandoned Lease could run out, even if its last renewal was a while ago.
    second.wait_until(lambda: leads(lab, second), before["leaseDurationSeconds"] * 2 / 3)
    print(f"handover: {time.monotonic() - began:.1f} s")
    assert first.wait(grace_of(first)) == 0
    assert lease(lab)["leaseTransitions"] == before["leaseTransitions"] + 1
    site.converge(spec_for("controlPlaneNode", allowedCIDRs=[HOME]))
    assert [site.admits(source) for source in (HOME, IN_OFFICE, STRANGER)] == [True, False, False]
    assert "capz_bastion_leader 1.0" in second.get("metrics", "/metrics")[1]


def test_a_deleted_pod_gives_up_its_lease(start_pod, lab):
    pod = start_pod()
    pod.wait_until(lambda: "watching every namespace" in pod.log)
    assert leads(lab, pod)
    pod.signal("SIGTERM")
    assert pod.wait(grace_of(pod)) == 0
    assert lease(lab)["holderIdentity"] == ""


def test_a_pod_that_is_deleted_while_it_starts_stops_and_never_leads(start_pod, lab):
    """PID 1 never gets a signal for which it has no handler yet."""
    pod = start_pod()
    # This library is loaded early in the seconds that `run` spends on its imports.
    pod.wait_until(lambda: "aiohttp" in Path(f"/proc/{pod.pid}/maps").read_text())
    assert not pod.passes("startupProbe")
    pod.signal("SIGTERM")
    pod.wait(grace_of(pod))
    assert lease(lab) == {}


def test_it_goes_on_when_its_token_is_replaced(start_pod, lab, site):
    pod = start_pod().started()
    site.start().converge(spec_for("controlPlaneNode"))
    mounted = Path(f"/proc/{pod.pid}/root/run/secrets/kubernetes.io/serviceaccount/token")
    old = mounted.read_text()

    def is_refused():
        # The API server remembers a good token for some seconds.
        return "Unauthorized" in lab.kubectl("--token", old, "get", "--raw", "/api").stderr

    assert not is_refused()
    pod.replace_tokens()
    pod.wait_until(is_refused)

    site.converge(spec_for("controlPlaneNode", allowedCIDRs=[HOME]))
    assert site.admits(HOME)
    renewed = lease(lab)["renewTime"]
    pod.wait_until(lambda: lease(lab)["renewTime"] != renewed)
    assert leads(lab, pod)


def test_a_workload_identity_logs_in_with_the_mounted_token(start_pod, lab, site):
    client = "00000000-0000-4000-8000-0000000000aa"
    spec = {"type": "WorkloadIdentity", "tenantID": TENANT_ID, "clientID": client}
    site.create("AzureClusterIdentity", "workload", spec=spec | {"allowedNamespaces": {}})
    identity = {"name": "workload", "namespace": site.namespace}
    site.start().patch("AzureCluster", site.name, {"spec": {"identityRef": identity}})
    start_pod().started()

    site.converge(spec_for("controlPlaneNode"))

    logins = [login for login in lab.fake("GET", "tokens") if login["clientID"] == client]
    assert {(login["grant"], login["status"]) for login in logins} == {("federated", 200)}
    assert {write["caller"] for write in site.writes()} == {client}
