"""The on-call role wakes an idle bastion, and gets all the time that it asked for."""

import json
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest

from capz_bastion.install.manifests import APPROVER
from tests.integration.connect.support import WHERE, OnCallUser, by_role, reached, refusal
from tests.integration.connect.test_people import succeeds
from tests.support.lab import eventually
from tests.support.objects import condition_of
from tests.support.site import HOME, spec_for

JUMP = "demo-bastion-0"
ON_DEMAND = {"onDemand": {"idleAfter": "1s"}}


@pytest.fixture
def on_call(site, tmp_path):
    with OnCallUser(site.start(workers=1), tmp_path) as user:
        yield user


def sleeps(site):
    site.condition(reason="Idle")
    kinds = ("virtualMachines", "disks", "networkInterfaces", "bastionHosts")
    assert [r["name"] for k in kinds for r in site.resources(k) if "bastion" in r["name"]] == []


def hold_new_vms(site):
    refused = {"status": 409, "code": "OperationNotAllowed", "method": "PUT", "times": None}
    return site.fault("virtualMachines/demo-bastion", caller="stand-in", **refused)


def waking_grant(site):
    def look():
        grants = site.all("BastionGrant")
        return next((g for g in grants if condition_of(g, "Ready").get("reason") == "Waking"), None)

    return eventually(look)


def start(person, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(person.command(*arguments, "-o", "json"), env=person.env, **pipes)


def time_from_start(process):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    grant = json.loads(output)
    times = grant["spec"]["expiresAt"], grant["status"]["startsAt"]
    end, begin = map(datetime.fromisoformat, times)
    return end - begin


@pytest.mark.parametrize("public", [True, False], ids=["public", "private"])
def test_ssh_and_tunnel_wake_a_jump_vm_which_sleeps_again(site, on_call, public):
    address = {"publicIP": {"enabled": public}}
    site.write(spec_for("azureMachine", sshPublicKeys=[on_call.key], **address, **ON_DEMAND))
    sleeps(site)
    worker, node = by_role(on_call)["worker"]["name"], on_call.node("node")
    on_call.route({JUMP: on_call.jump_host("jump", JUMP), worker: node})
    status = on_call.cli("status").stdout
    assert status.splitlines()[1].split()[3:] == ["True", "closed", "idle"]
    assert "idle" in on_call.cli("ssh-config").stderr

    result = on_call.cli("ssh", worker, *WHERE)

    assert reached(result) == "node"
    assert "The bastion is idle" in result.stderr and "Waking the bastion" in result.stderr
    sleeps(site)
    with on_call.background("tunnel", worker, "--grant", HOME) as (_, local):
        assert local.startswith("127.0.0.1:") and site.ready()["endpoints"][0]["ready"]
    sleeps(site)


def test_ssh_waits_for_an_sshd_that_starts_after_its_vm(site, on_call):
    site.write(spec_for("azureMachine", sshPublicKeys=[on_call.key], **ON_DEMAND))
    sleeps(site)
    jump, booted = on_call.jump_host("jump", JUMP), on_call.home / "booted"
    on_call.route({JUMP: jump})
    # The real ssh, except that the first two connections find no sshd.
    refuse = f'echo >>{booted}; [ "$(wc -l <{booted})" -gt 2 ] || exit 255'
    wrapper, ssh = on_call.home / "bin/ssh", site.lab.sandbox.binaries.path("ssh")
    wrapper.write_text(f'#!/bin/sh\n{refuse}\nexec {ssh} "$@"\n')
    wrapper.chmod(0o700)

    assert reached(on_call.cli("ssh", *WHERE)) == "jump"


@pytest.mark.parametrize("obstacle", ["a pause", "no controller"])
def test_a_static_key_gets_in_to_one_that_is_awake_if_no_grant_can_be_had(site, on_call, obstacle):
    site.converge(spec_for("azureMachine", sshPublicKeys=[on_call.key], onDemand={}))
    on_call.route({JUMP: on_call.jump_host("jump", JUMP)})
    if obstacle == "a pause":
        site.patch("Cluster", "demo", {"spec": {"paused": True}})
    else:
        site.lab.stop_controller()

    result = on_call.cli("ssh", *WHERE)

    assert reached(result) == "jump" and "You hold no grant" in result.stderr
    assert not any("deletionTimestamp" not in g["metadata"] for g in site.all("BastionGrant"))


def test_ssh_wakes_an_azure_bastion_and_says_first_how_long_that_takes(site, on_call):
    site.write(spec_for("azureBastion", **ON_DEMAND))
    sleeps(site)
    worker, node = by_role(on_call)["worker"]["name"], on_call.node("node")
    on_call.env |= {"CAPZ_BASTION_SSH_OVERRIDES": "", "AZ_LEADS_TO": str(node.port)}
    on_call.install_az()

    result = on_call.cli("ssh", worker, "-i", on_call.identity, "-l", node.user, *WHERE)

    assert reached(result) == "node" and "about ten minutes" in result.stderr
    sleeps(site)


def test_a_grant_outlasts_a_wait_that_is_longer_than_itself_and_max_duration(site, on_call):
    site.write(spec_for("azureMachine", **ON_DEMAND) | {"access": {"maxDuration": "16s"}})
    sleeps(site)
    release = hold_new_vms(site)

    with start(on_call, "grant", "--from", HOME) as process:
        asked = datetime.fromisoformat(waking_grant(site)["metadata"]["creationTimestamp"])
        time.sleep(max((asked - datetime.now(UTC)).total_seconds() + 18, 0))
        release()
        assert abs(time_from_start(process) - timedelta(seconds=16)) <= timedelta(seconds=1)


def test_an_explicit_timeout_ends_the_wait_and_the_grant(site, on_call):
    site.write(spec_for("azureMachine", **ON_DEMAND))
    sleeps(site)
    release = hold_new_vms(site)

    assert "TimedOut" in refusal(on_call.cli("grant", "--timeout", "5"))

    site.gone("BastionGrant", *(g["metadata"]["name"] for g in site.all("BastionGrant")))
    release()
    sleeps(site)


def test_an_approved_grant_keeps_its_time_and_no_more(site, hire):
    site.start().write(
        spec_for("azureMachine", **ON_DEMAND) | {"access": {"requireApproval": True}}
    )
    sleeps(site)
    alice, bob = hire("alice"), hire("bob", APPROVER)

    with start(alice, "grant", "--for", "10m") as process:
        (grant,) = eventually(lambda: site.all("BastionGrant"))
        succeeds(bob.says("approve", grant["metadata"]["name"], "--yes"))
        assert time_from_start(process) == timedelta(minutes=10)
