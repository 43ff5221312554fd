"""Leader election, probes, metrics and logs, with real controller processes."""

import asyncio
import json
import re
import signal
import ssl
import sys
from pathlib import Path

import aiohttp
import httpx2
import pytest
import yaml
from aiohttp import web

from capz_bastion.controller.lease import lease_name
from capz_bastion.sandbox.processes import Child, free_port
from tests.integration.connect.test_grants import wait_for_reason, write_grant
from tests.support.lab import UNHURRIED, eventually
from tests.support.site import HOME, IN_OFFICE, STRANGER, spec_for

ALERTS = Path(__file__).parents[2] / "templates/monitoring/alerts.yaml"


class Controller:
    def __init__(self, site, log, arguments, env):
        self.lab, self.log, self.health, self.metrics = site.lab, log, free_port(), free_port()
        command = [sys.executable, "-m", "capz_bastion", "run", "-n", site.namespace, *UNHURRIED]
        command += [
            f"--health-address=127.0.0.1:{self.health}",
            f"--metrics-address=127.0.0.1:{self.metrics}",
        ]
        self.child = self.lab.run(Child.start([*command, *arguments], log, env=env))

    def get(self, port, path):
        try:
            return httpx2.get(f"http://127.0.0.1:{port}{path}", trust_env=False)
        except httpx2.TransportError as error:
            raise AssertionError(self.log.read_text()) from error

    def sample(self, series):
        lines = self.get(self.metrics, "/metrics").text.splitlines()
        return next(
            (
                float(line.split()[-1])
                for line in lines
                if line.startswith(f"capz_bastion_{series} ")
            ),
            0,
        )

    def exit_status(self):
        eventually(lambda: self.child.process.returncode is not None)
        return self.child.process.returncode


@pytest.fixture
def start(lab, site, tmp_path):
    lab.stop_controller()
    started = []

    def start(*arguments, env=lab.controller_env):
        started.append(Controller(site, tmp_path / f"{len(started)}.log", arguments, env))
        return started[-1]

    yield start
    for controller in started:
        lab.run(controller.child.stop())
        assert "Traceback" not in controller.log.read_text()


def test_one_of_two_leads_and_sigterm_hands_over_without_waiting_for_the_lease(site, start):
    # With this duration only a release can hand over before the test times out.
    election = "--leader-elect", "--lease-duration", "3600"
    first = start(*election)
    eventually(lambda: first.sample("leader"))
    second = start(*election)
    site.start().converge(spec_for("controlPlaneNode"))
    eventually(lambda: "waiting for Lease" in second.log.read_text())
    assert second.get(second.health, "/readyz").status_code == 200
    assert (second.sample("leader"), second.sample('pass_seconds_count{result="ok"}')) == (0, 0)

    first.child.process.send_signal(signal.SIGTERM)
    assert first.exit_status() == 0
    site.converge(spec_for("controlPlaneNode", allowedCIDRs=[HOME]))
    assert second.sample("leader") == 1


def test_a_leader_that_was_frozen_past_its_lease_writes_nothing_more(site, start):
    election = "--leader-elect", "--lease-duration", "6"
    first = start(*election)
    site.start().converge(spec_for("controlPlaneNode"))
    site.quiet()
    first.child.process.send_signal(signal.SIGSTOP)
    second = start(*election)
    eventually(lambda: second.sample("leader"))
    second.child.process.send_signal(signal.SIGSTOP)
    site.write(spec_for("controlPlaneNode", allowedCIDRs=[HOME]))
    writes, versions = site.writes(), site.versions()

    first.child.process.send_signal(signal.SIGCONT)
    assert first.exit_status() == 1
    assert "LeaseLost" in first.log.read_text()
    assert (site.writes(), site.versions()) == (writes, versions)


def test_each_namespace_and_watch_filter_has_its_own_lease():
    parts = [(None, None), ("a", None), (None, "a"), ("a", "a"), ("b", None)]
    assert len({lease_name(*part) for part in parts}) == len(parts)


async def test_a_watch_that_is_never_opened_again_fails_the_liveness_probe(
    lab, site, start, tmp_path
):
    """A proxy in front of the API server stops answering one watch."""
    config = yaml.safe_load(lab.sandbox.kubeconfig.read_text())
    cluster, swallowed = config["clusters"][0]["cluster"], []
    server, trust = (
        cluster["server"],
        ssl.create_default_context(cafile=cluster["certificate-authority"]),
    )

    async def forward(request):
        if "watch" in request.query and request.url.name in swallowed:
            await asyncio.Event().wait()
        headers = {k: v for k, v in request.headers.items() if k in ("Authorization", "Accept")}
        async with session.get(server + request.path_qs, headers=headers, ssl=trust) as answer:
            response = web.StreamResponse(
                status=answer.status, headers={"Content-Type": answer.content_type}
            )
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
        return response

    port, runner = (
        free_port(),
        web.ServerRunner(web.Server(forward, handler_cancellation=True), shutdown_timeout=0.1),
    )
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    cluster["server"] = f"http://127.0.0.1:{port}"
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    async with aiohttp.ClientSession() as session:
        controller = start("--watch-timeout", "2", "--kubeconfig", tmp_path / "kubeconfig")

        def health(status):
            return (
                answer := controller.get(controller.health, "/healthz")
            ).status_code == status and answer.text

        await asyncio.to_thread(eventually, lambda: controller.sample("leader"))
        await asyncio.sleep(6)
        await asyncio.to_thread(eventually, lambda: health(200))
        swallowed.append("bastiongrants")
        await asyncio.to_thread(
            eventually, lambda: health(503) == "the watch on bastiongrants is dead\n"
        )
        await runner.cleanup()


def test_metrics_and_logs_show_what_the_alerts_need(site, start):
    controller = start()
    site.start().converge(spec_for("controlPlaneNode", allowedCIDRs=None))
    eventually(lambda: controller.sample("clusters_ssh_open") == 1)
    assert controller.sample('bastions{state="Ready",strategy="controlPlaneNode"}') == 1

    too_many = {"status": 429, "code": "TooManyRequests", "retryAfter": 1}
    site.fault("networkSecurityGroups", method="PUT", **too_many)
    write_grant(site, "mine", IN_OFFICE)
    wait_for_reason(site, "mine", "InForce")
    eventually(lambda: controller.sample("clusters_ssh_open") == 0)
    assert controller.sample('grants{state="open"}') == 1
    assert controller.sample("azure_throttles_total") == 1
    throttled, retried = site.writes()[:2]
    assert retried["time"] - throttled["time"] >= 1, "Retry-After is obeyed"
    # The grant and the deny go in one write.
    assert controller.sample('azure_requests_total{code="200",method="PUT"}') == 1

    site.fault("securityRules", method="DELETE", status=409, code="ScopeLocked", times=None)
    site.delete("BastionGrant", "mine")
    eventually(lambda: "ScopeLocked" in wait_for_reason(site, "mine", "Closing")["message"])
    assert controller.sample('grants{state="overdue"}') == 1
    assert not site.admits(STRANGER)

    served = controller.get(controller.metrics, "/metrics").text
    used = set(re.findall(r"capz_bastion_\w+", ALERTS.read_text()))
    used.remove("capz_bastion_sets")  # It has a sample only with a set: see test_fleet.py.
    assert used <= set(re.findall(r"^capz_bastion_\w+", served, re.MULTILINE))
    lines = [json.loads(line) for line in controller.log.read_text().splitlines()]
    calls = [line for line in lines if ": PUT " in line["message"]]
    assert {line["cluster"] for line in calls} == {f"{site.namespace}/demo"}
    assert len({line["azureRequestID"] for line in calls}) == 2


def test_the_leader_recreates_a_deleted_lease_and_keeps_working(lab, site, start):
    leader = start("--leader-elect")
    eventually(lambda: leader.sample("leader"))
    lease = "lease", lease_name(site.namespace, None), "-n", "capz-bastion-system"
    assert lab.kubectl("delete", *lease, "--wait=false").returncode == 0
    eventually(lambda: lab.kubectl("get", *lease).returncode == 0)
    assert site.start().converge(spec_for("controlPlaneNode"))["endpoints"]
