"""The example set on fifty clusters, in a sandbox of their own so that no other test is slowed."""

import re
import uuid

import httpx2
import pytest

from capz_bastion.api import marks
from capz_bastion.sandbox.processes import free_port
from capz_bastion.sandbox.standin.kinds import Kind
from tests.generated import ROOT
from tests.support.lab import PATIENCE, Lab, eventually, refusals
from tests.support.objects import condition_of
from tests.support.site import STRANGER, Site

pytestmark = pytest.mark.sandbox

EXAMPLE = ROOT / "templates/examples/sets/production.yaml"
SET = Kind(marks.API_VERSION, "BastionSet")
# Ten percent of the fleet.
BATCH = 5


def add_cluster(lab, name, namespace, subscription):
    site = Site(lab, name, namespace=namespace, subscription=subscription)
    manifests = site.manifests(control_plane_replicas=0)
    manifests[0]["metadata"]["labels"] = {"env": "prod"}
    return site.start(manifests, wait=False)


def status_once(lab, holds):
    def look():
        found = lab.run(lab.kube.request("GET", SET.path(None, "production")))
        status = found.get("status", {})
        assert status.get("observedGeneration") == found["metadata"]["generation"], status
        assert holds(status | condition_of(found, "Ready")), status
        return status | condition_of(found, "Ready")

    return eventually(look, 6 * PATIENCE)


def set_size(lab, size):
    spec = {"template": {"spec": {"azureMachine": {"vmSize": size}}}}
    lab.run(lab.kube.request("PATCH", SET.path(None, "production"), {"spec": spec}))


def outages(requests):
    """By Azure's own log: after each request, the clusters without a VM that has its address."""
    down = set()
    for request in requests:
        found = re.search(r"/(virtualMachines|networkInterfaces)/(c\d+)-bastion", request["path"])
        if found and (request["method"], found[1]) == ("DELETE", "virtualMachines"):
            down = down | {found[2]}
        elif found and request["method"] == "PUT" and request["caller"] != "stand-in":
            down = down - {found[2]}
        yield down


def test_one_short_set_serves_a_fleet_and_paces_its_rollouts(tmp_path):
    assert len(EXAMPLE.read_text().splitlines()) < 20
    address, subscription = f"127.0.0.1:{free_port()}", str(uuid.uuid4())
    with Lab(tmp_path, controller_args=("--metrics-address", address)) as lab:

        def log_since(start):
            return lab.fake("GET", "requests", subscription=subscription)[start:]

        namespaces = [Site(lab).namespace for _ in range(5)]
        sites = [add_cluster(lab, f"c{n}", namespaces[n % 5], subscription) for n in range(50)]
        lab.start_controller()
        assert lab.kubectl("apply", "-f", EXAMPLE).returncode == 0
        status_once(lab, lambda s: (s["reason"], s["ready"]) == ("Ready", 50))
        sites.append(add_cluster(lab, "c50", namespaces[0], subscription))
        status_once(lab, lambda s: (s["reason"], s["ready"]) == ("Ready", 51))
        assert not any(site.admits(STRANGER) for site in sites)
        row = lab.kubectl("get", "bastionsets").stdout.splitlines()[1]
        assert row.split()[:6] == ["production", "51", "51", "51", "True", "Ready"]

        start = len(log_since(0))
        set_size(lab, "Standard_D2s_v5")
        status_once(lab, lambda s: s["upToDate"] > 2 * BATCH)
        lab.stop_controller(grace=0)
        lab.start_controller()
        status_once(lab, lambda s: (s["reason"], s["upToDate"]) == ("Ready", 51))
        seen = list(outages(log_since(start)))
        assert max(map(len, seen)) <= BATCH and len(set().union(*seen)) == 51

        start = len(log_since(0))
        never_boots = {"status": 400, "code": "OSProvisioningTimedOut", "when": "operation"}
        where = {"path": "virtualMachines/", "method": "PUT", "caller": "stand-in", "times": None}
        lab.fake("POST", "faults", never_boots | where)
        set_size(lab, "Standard_B2s")
        halted = status_once(lab, lambda s: s["reason"] == "RolloutHalted")
        eventually(lambda: len(set().union(*outages(log_since(start)))) == BATCH)
        lab.stop_controller(grace=0)
        lab.start_controller()
        eventually(lambda: 'state="up_to_date"} 5.0' in metrics_at(address))
        alerted = 'capz_bastion_sets{set="production",state="RolloutHalted"} 1.0'
        eventually(lambda: alerted in metrics_at(address))
        sites[0].quiet()
        status = status_once(lab, lambda s: s["upToDate"] == BATCH)
        down = set().union(*outages(log_since(start)))
        assert {note["name"] for note in status["unready"]} == down and len(down) == BATCH
        assert any(f"/{name}" in halted["message"] for name in down)
        events = lab.kubectl("events", "--for=bastionset/production", "-n", "default").stdout
        assert "RolloutHalted" in events
        assert "Traceback" not in lab.controller_log and refusals(lab.controller_log) == []


def metrics_at(address):
    try:
        return httpx2.get(f"http://{address}/metrics", trust_env=False).text
    except httpx2.TransportError:
        return ""
