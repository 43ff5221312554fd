"""Awkward configs, ill-timed signals and a failing API server, without a cluster."""

import asyncio
import os
import shlex
import signal
import subprocess
import sys
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from capz_bastion.api import marks
from capz_bastion.cli import connect_options, main
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import BASTION
from capz_bastion.connect import grants
from capz_bastion.connect.processes import run_until_signalled
from capz_bastion.connect.routes import all_hosts
from capz_bastion.connect.session import Session
from capz_bastion.connect.ssh_config import Preferences, include_file
from capz_bastion.errors import BastionError, Transient
from capz_bastion.planner.nsg.grants import validate_grants
from capz_bastion.sandbox.binaries import ensure_binaries
from capz_bastion.text import timestamp
from tests.unit.connect.test_targets_and_routes import HUB, JUMP_VM, NODE, OWNER, access_with

SOURCE = "203.0.113.7"


class FakeKube:
    """Holds grants that are in force at once. `before` runs at the start of each request."""

    namespace = OWNER.namespace
    config = SimpleNamespace(cluster=SimpleNamespace(server="https://127.0.0.1:1"))

    def __init__(self, before=lambda verb: None):
        self.grants, self.before = {}, before

    async def _request(self, verb):
        self.before(verb)
        await asyncio.sleep(0.05)

    async def user_name(self):
        return ""  # As before Kubernetes 1.28.

    async def list(self, kind, namespace, fields):
        return [{}] if kind is BASTION and fields["spec.clusterName"] == OWNER.cluster else []

    async def get(self, kind, namespace, name):
        return self.grants.get(name)

    async def create(self, kind, body):
        name = f"prod-{len(self.grants)}"
        body["metadata"] |= {"name": name, "creationTimestamp": timestamp(datetime.now(UTC))}
        body["metadata"] |= {"uid": f"uid-{name}", "finalizers": [marks.FINALIZER]}
        ready = {"type": "Ready", "status": "True", "reason": "InForce"}
        self.grants[name] = body | {"status": {"conditions": [ready]}}
        await self._request("create")
        return body

    async def delete(self, kind, grant):
        await self._request("delete")
        del self.grants[grant["metadata"]["name"]]


def failing_once(error):
    errors = [error]

    def before(verb):
        if verb == "delete" and errors:
            raise errors.pop()

    return before


async def open_and_close_a_grant(kube):
    async with grants.temporary_grant(kube, OWNER, [SOURCE]):
        return 0


def ssh_settings(*arguments):
    ssh = asyncio.run(ensure_binaries()).path("ssh")
    result = subprocess.run([ssh, "-G", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def settings(*arguments):
    return dict(line.split(" ", 1) for line in ssh_settings(*arguments))


def settings_of(preferences, endpoint=JUMP_VM, target=NODE):
    script = Session(access_with(endpoint), target, preferences, print).script([], [])
    return settings(*shlex.split(script.splitlines()[-1])[1:])


def run_cli(monkeypatch, kube, *words):
    monkeypatch.setattr(Kube, "connect", lambda *_: nullcontext(kube))
    monkeypatch.setattr(sys, "argv", ["capz-bastion", *words])
    with pytest.raises(SystemExit) as ended:
        main()
    return ended.value.code


def test_any_config_file_that_ssh_itself_accepts_can_be_given(tmp_path):
    nothing = Path(os.devnull)
    assert settings_of(Preferences(nothing, nothing))["hostname"] == NODE.address
    shared = tmp_path / "shared[1]"
    shared.write_text("Compression yes\nForwardAgent yes")
    shared.chmod(0o666)
    found = settings_of(Preferences(shared))
    assert (found["compression"], found["forwardagent"]) == ("yes", "no")


def test_only_a_direct_hop_gets_the_short_connect_timeout(tmp_path):
    plain = Preferences(Path(os.devnull))
    assert settings_of(plain, target=None)["connecttimeout"] == "10"
    include = tmp_path / "include"
    for endpoint in (JUMP_VM, HUB):
        assert settings_of(plain, endpoint)["connecttimeout"] == "120"
        include.write_text(include_file(all_hosts(access_with(endpoint), None), plain, tmp_path))
        assert settings("-F", include, "node.prod.team.capz")["connecttimeout"] == "120"


def test_a_target_after_the_dashes_is_not_run_on_the_bastion(monkeypatch, capsys):
    async def read_access(*_, **__):
        return access_with(JUMP_VM)

    monkeypatch.setattr(connect_options, "read_access", read_access)
    assert run_cli(monkeypatch, FakeKube(), "ssh", "--print", "--", "prod", "node", "uptime") == 0
    assert capsys.readouterr().out.endswith("-- node.prod.team.capz uptime\n")


async def test_neighbouring_ranges_make_a_grant_that_the_controller_accepts():
    ranges = ["198.18.0.0/24", "198.18.1.0/24"]
    grant = await grants.open_grant(FakeKube(), OWNER, ranges, timedelta(hours=1))
    assert validate_grants([grant], datetime.now(UTC))[1] == {}


@pytest.mark.parametrize("moment", ["create", "delete"])
def test_a_signal_during_a_request_leaves_no_grant(moment):
    kube = FakeKube(lambda verb: verb == moment and signal.raise_signal(signal.SIGTERM))
    assert run_until_signalled(open_and_close_a_grant(kube)) == 128 + signal.SIGTERM
    assert kube.grants == {}


def test_a_terminated_grant_command_deletes_its_grant(monkeypatch):
    kube = FakeKube(lambda verb: verb == "create" and signal.raise_signal(signal.SIGTERM))
    assert run_cli(monkeypatch, kube, "grant", "prod", "--from", SOURCE) == 128 + signal.SIGTERM
    assert kube.grants == {}


async def test_revoking_retries_after_a_dropped_connection():
    kube = FakeKube(failing_once(Transient("KubernetesUnavailable", "connection reset")))
    await open_and_close_a_grant(kube)
    assert kube.grants == {}


async def test_a_grant_that_cannot_be_deleted_is_named_and_the_others_close():
    kube = FakeKube(failing_once(Forbidden("KubernetesForbidden", "logged out")))
    both = [await grants.open_grant(kube, OWNER, [SOURCE], timedelta(hours=1)) for _ in range(2)]
    with pytest.raises(BastionError, match="revoke prod prod-0 -n team"):
        await grants.revoke(kube, both)
    assert list(kube.grants) == ["prod-0"]


def test_revoking_on_a_mistyped_cluster_fails(monkeypatch, capsys):
    assert run_cli(monkeypatch, FakeKube(), "revoke", "prod", "--all") == 0
    assert run_cli(monkeypatch, FakeKube(), "revoke", "prdo", "--all") == 1
    assert "NoBastion" in capsys.readouterr().err
