"""`demo` and `sandbox up` as a user runs them, from the first line to the last process."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from capz_bastion.errors import BastionError
from capz_bastion.sandbox.demo import servers
from tests.generated import ROOT
from tests.support.lab import eventually

CLI = (sys.executable, "-m", "capz_bastion")


@contextmanager
def running(folder, *arguments):
    """The command, with its temporary files and its home in `folder`."""
    places = ("TMPDIR", "HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")
    env = os.environ | dict.fromkeys(places, str(folder))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    # A test run that was started in the background ignores SIGINT, and a child inherits that.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*CLI, *arguments], env=env, preexec_fn=restore_sigint, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def children_of(process):
    """Linux lists the children of each thread."""
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for path in lists for pid in path.read_text().split()]


def alive(pids):
    found = []
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, 0)
            found.append(pid)
    return found


@pytest.mark.sandbox
def test_the_demo_shows_every_stage_and_leaves_nothing(tmp_path):
    with running(tmp_path, "demo") as demo:
        output = demo.communicate(timeout=500)[0]

    assert demo.returncode == 0, output
    before, after = output.split("Ask for a bastion")
    assert len(re.findall(r"control plane :22 +open +OPEN +allow_ssh", before)) == 3
    assert len(re.findall(r"control plane :22 +\w+ +closed +capz-bastion_\w+_deny", after)) == 3
    for shown in ("jump-bastion-pip-1", "managed-azure-bastion", "The rule is back", "holds 0 "):
        assert shown in after
    grant_stage = (
        r"open to the stranger, by .*_grant_.*ran the command.*through jump-bastion-\d.*expired"
    )
    assert re.search(grant_stage, after, re.DOTALL)
    logged = re.findall(r"sshd of prod-(bastion|md|control)\S+ logged user=ada@example.com,", after)
    assert logged == ["bastion", "md", "control"]
    history = after.partition("$ capz-bastion history")[2]
    assert re.search("ada@example.com .* kubelet is down", history)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.sandbox
def test_ctrl_c_stops_all_that_the_demo_started(tmp_path):
    with running(tmp_path, "demo") as demo:
        assert any("Create three clusters" in line for line in demo.stdout)
        started = children_of(demo)
        demo.send_signal(signal.SIGINT)
        output = demo.communicate(timeout=60)[0]

    assert demo.returncode == 130, output
    assert "Traceback" not in output
    assert (len(started), alive(started)) == (4, [])
    assert list(tmp_path.iterdir()) == []


async def test_a_wait_that_runs_out_says_what_is_missing(monkeypatch):
    async def missing():
        return ["jump"]

    monkeypatch.setattr(servers, "TIMEOUT_SECONDS", 0)
    idle = servers.Servers(SimpleNamespace(kube=None, controller=None))

    with pytest.raises(BastionError, match="gave up waiting for the bastions: jump"):
        await idle.until("the bastions", missing)


@pytest.mark.sandbox
def test_sandbox_up_serves_the_examples_until_sigterm(tmp_path):
    def in_shell(*command):
        script = ["sh", "-c", '. "$0" && exec "$@"', tmp_path / "env", *command]
        return subprocess.run(script, capture_output=True, text=True, check=True).stdout

    def ready():
        bastions = json.loads(in_shell(*CLI, "status", "-o", "json"))["bastions"]
        return {bastion["cluster"] for bastion in bastions if bastion["ready"]}

    with running(tmp_path, "sandbox", "up", "--dir", tmp_path) as up:
        assert any("The sandbox is ready" in line for line in up.stdout)
        kubectl = json.loads((tmp_path / "sandbox.json").read_text())["kubectl"]
        cache = f"--cache-dir={tmp_path / 'kubectl-cache'}"
        in_shell(kubectl, cache, "apply", "-f", ROOT / "templates/examples")
        eventually(lambda: ready() == {"jump", "managed", "direct"})
        started = children_of(up)
        up.terminate()
        output = up.communicate(timeout=60)[0]

    assert up.returncode == 0, output
    assert (len(started), alive(started)) == (4, [])
    assert not (tmp_path / "sandbox.json").exists()
