"""`status`: grants, a pause against a dead controller for each kind of user, and `--wait`."""

import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from capz_bastion.clients.kube.client import Kube
from capz_bastion.connect.endpoints import list_bastions
from capz_bastion.doctor.standing import read_standings
from capz_bastion.install import manifests
from capz_bastion.sandbox.standin.kinds import Kind
from tests.support.people import Person, wait_for_reason
from tests.support.site import HOME, spec_for
from tests.support.terminal import Terminal

LEASE = Kind("coordination.k8s.io/v1", "Lease")


def status(site, *words, env=None):
    where = f"{site.namespace}/demo", f"--controller-namespace={site.namespace}"
    return site.lab.cli("status", *where, *words, env=env or site.lab.env)


def listed(site, env=None):
    return json.loads(status(site, "-o", "json", env=env).stdout)["bastions"][0]


def controller_in(site, env, **later):
    async def read():
        async with Kube.connect(Path(env["KUBECONFIG"])) as kube:
            bastions = await list_bastions(kube, site.namespace, "demo")
            now = datetime.now(UTC) + timedelta(**later)
            return await read_standings(kube, bastions, site.namespace, site.namespace, now)

    return site.lab.run(read())[0].controller


def test_it_shows_grants_and_tells_a_pause_from_a_dead_controller(site):
    lab = site.lab
    site.start().converge(spec_for("controlPlaneNode"))
    on_call, auditor = Person(site, "ann", manifests.ON_CALL), Person(site, "al", manifests.AUDITOR)
    assert on_call.ask("night", publicKey="").returncode == 0
    wait_for_reason(site, "night", "InForce")
    (grant,) = listed(site, on_call.env)["grants"]
    assert (grant["grant"], grant["user"], grant["cidrs"]) == ("night", "ann", [HOME])
    assert [site.namespace, "demo", "night", "ann"] in (
        line.split()[:4] for line in status(site).stdout.splitlines()
    )

    held = {"holderIdentity": "pod-1", "leaseDurationSeconds": 600}
    held["renewTime"] = datetime.now(UTC).isoformat(timespec="microseconds")
    named = {"namespace": site.namespace, "name": manifests.NAME}
    lab.run(lab.kube.create(LEASE.manifest(named, spec=held)))
    lab.stop_controller()
    site.patch("Cluster", "demo", {"spec": {"paused": True}})
    site.write(spec_for("controlPlaneNode", allowedCIDRs=[HOME]))
    text = status(site).stdout
    assert "Cluster demo is paused" in text
    assert "The controller runs: pod-1 holds the Lease" in text
    text = status(site, env=on_call.env).stdout
    assert "Cluster demo is paused" in text
    assert "can't be told: you may not read Leases" in text
    assert controller_in(site, on_call.env, minutes=5).state == "unknown"
    assert controller_in(site, lab.env, minutes=11).state == "unknown"
    assert controller_in(site, lab.env, minutes=13).state == "down"

    site.patch("Cluster", "demo", {"spec": {"paused": False}})
    assert (listed(site, on_call.env)["paused"], listed(site, auditor.env)["paused"]) == (
        False,
        None,
    )
    overdue = controller_in(site, on_call.env, minutes=5)
    assert (overdue.state, "isn't reconciled" in overdue.message) == ("down", True)
    assert controller_in(site, auditor.env, minutes=5).state == "unknown"

    released = {"spec": {"holderIdentity": ""}}
    lab.run(lab.kube.request("PATCH", LEASE.path(site.namespace, manifests.NAME), released))
    text = status(site).stdout
    assert "Nothing is paused" in text
    assert "The controller is down: nobody renews Lease" in text


def test_wait_ends_when_the_latest_spec_is_ready_or_says_why_not(site):
    lab = site.lab
    site.start().lab.stop_controller()
    site.patch("AzureCluster", "demo", {"spec": {"bastionSpec": spec_for("controlPlaneNode")}})
    command = [sys.executable, "-m", "capz_bastion", "status", f"{site.namespace}/demo", "--wait"]
    with Terminal(command, lab.env) as terminal:
        terminal.expect(r"Waiting \(\d+ of 900 s\): .* has no bastion")
        lab.start_controller()
        terminal.expect("controlPlaneNode +True")
        assert terminal.wait() == 0

    # The copy is still ready, but with the spec before this one.
    site.patch("Cluster", "demo", {"spec": {"paused": True}})
    edited = spec_for("controlPlaneNode", allowedCIDRs=[HOME])
    site.patch("AzureCluster", "demo", {"spec": {"bastionSpec": edited}})
    late = status(site, "--wait", "--timeout=1", "-o", "json")
    assert (late.returncode, json.loads(late.stdout)["bastions"][0]["paused"]) == (1, True)
    assert "TimedOut" in late.stderr
    assert "hasn't seen this spec yet; Cluster demo is paused" in late.stderr

    site.patch("Cluster", "demo", {"spec": {"paused": False}})
    assert status(site, "--wait").returncode == 0
    assert site.admits(HOME)


def test_wait_takes_an_idle_bastion_for_ready(site):
    site.start().write(spec_for("azureMachine", onDemand={"idleAfter": "1s"}))
    site.condition("HostsReady", "Idle")
    done = status(site, "--wait", "--timeout=30", "-o", "json")
    assert (done.returncode, json.loads(done.stdout)["bastions"][0]["idle"]) == (0, True)
