"""A login plugin's prompt, through the real commands, in a real terminal and without one."""

import os
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import GRANT
from capz_bastion.errors import BastionError
from capz_bastion.reconcile.reader import open_reader
from tests.support.logins import LoginRig, is_running
from tests.support.terminal import CTRL_C, Terminal
from tests.unit.connect.test_certificates import saved

CLI = [sys.executable, "-m", "capz_bastion"]
DEVICE_CODE = "print('enter code AB12', file=sys.stderr); wait_for('go'); answer(token='good')"
ASKS = "print('token? ', end='', file=sys.stderr, flush=True); answer(token=input())"


@pytest.fixture
def rig(tmp_path):
    with LoginRig(tmp_path) as rig:
        yield rig


def env_with(rig, code, **fields):
    return os.environ | {"KUBECONFIG": str(rig.kubeconfig(code, **fields))}


def test_a_device_code_shows_while_the_plugin_waits_and_it_runs_once(rig):
    # `targets` starts with several requests at once.
    with Terminal([*CLI, "targets", "prod"], env_with(rig, DEVICE_CODE)) as terminal:
        terminal.expect("enter code AB12")
        (rig.folder / "go").touch()
        terminal.wait()
    assert (rig.runs, set(rig.logins)) == (1, {"Bearer good"})
    assert len(rig.logins) > 1


def test_a_device_code_shows_at_once_in_a_pipe_too(rig):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*CLI, "status"], env=env_with(rig, DEVICE_CODE), **streams) as command:
        first = command.stderr.readline()
        (rig.folder / "go").touch()
        assert (first, command.wait(60)) == (b"enter code AB12\n", 0)


@pytest.mark.parametrize("mode", ["IfAvailable", "Always"])
def test_a_plugin_reads_from_the_terminal(rig, mode):
    with Terminal([*CLI, "status"], env_with(rig, ASKS, interactiveMode=mode)) as terminal:
        terminal.expect(r"token\? ")
        terminal.send("typed\n")
        assert terminal.wait() == 0
    assert (rig.told["spec"], set(rig.logins)) == ({"interactive": True}, {"Bearer typed"})


def test_a_plugin_that_never_wants_the_terminal_does_not_get_it(rig):
    with Terminal([*CLI, "status"], env_with(rig, ASKS, interactiveMode="Never")) as terminal:
        assert terminal.wait() == 1
    assert rig.told["spec"] == {"interactive": False}


@pytest.mark.parametrize(("mode", "runs"), [("IfAvailable", 1), ("Always", 0)])
def test_without_a_terminal_nothing_waits_and_piped_input_is_left_alone(rig, mode, runs):
    reading, writing = os.pipe()
    os.write(writing, b"for the remote command\n")
    env = env_with(rig, ASKS, interactiveMode=mode)
    done = subprocess.run(
        [*CLI, "ssh", "prod"], env=env, stdin=reading, capture_output=True, text=True, timeout=60
    )
    os.close(writing)
    with os.fdopen(reading) as left:
        assert left.read() == "for the remote command\n"
    assert (done.returncode, rig.runs) == (1, runs)
    assert "KubernetesLoginFailed" in done.stderr
    assert "log in again" in done.stderr


@pytest.mark.parametrize("command", [["status"], ["ssh", "prod"]])
def test_ctrl_c_leaves_no_plugin_even_if_it_ignores_signals(rig, command):
    with Terminal([*CLI, *command], env_with(rig, "hang()")) as terminal:
        pids = rig.hanging()
        terminal.send(CTRL_C)
        assert terminal.wait() == 130
        assert not any(map(is_running, pids))
    assert "Traceback" not in terminal.screen


def test_plain_ssh_is_not_held_up_by_a_prompt(rig):
    saved().release()
    config = rig.kubeconfig("print('enter code AB12', file=sys.stderr); hang()")
    words = [f"--kubeconfig={config}", "--context=x", f"--state={os.environ['XDG_STATE_HOME']}"]
    program = (
        "from capz_bastion.connect import refresh as r; r.TIMEOUT_SECONDS = 3; "
        f"raise SystemExit(r.main({[*words, 'team', 'prod', 'node']!r}))"
    )
    with Terminal([sys.executable, "-c", program], os.environ) as terminal:
        assert terminal.wait() == 1
    assert not any(map(is_running, rig.hanging()))
    assert "trying static keys: the kubeconfig's login plugin didn't answer" in terminal.screen
    assert "AB12" not in terminal.screen


async def test_a_report_that_took_a_refused_token_for_a_missing_right_is_not_given(rig):
    path, nowhere = rig.kubeconfig("answer(token='expired')"), CloudUrls(rig.url, rig.url, rig.ca)
    with pytest.raises(BastionError, match="log in again"):
        async with open_reader(path, None, nowhere, use_cluster_identity=False) as reader:
            with suppress(Forbidden):
                await reader.kube.list(GRANT)


async def test_a_login_that_has_just_failed_is_tried_again_to_end_a_grant(rig):
    async with Kube.connect(rig.kubeconfig("assert run > 1; answer(token='good')")) as kube:
        for _ in range(2):
            with pytest.raises(BastionError, match="log in again"):
                await kube.list(GRANT)
        assert rig.runs == 1
        await kube.delete(GRANT, {"metadata": {"namespace": "a", "name": "b", "uid": "c"}})
    assert rig.logins == ["Bearer good"]


def test_waiting_for_status_ends_although_the_server_stalls(rig):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = {"server": f"https://127.0.0.1:{silent.getsockname()[1]}"}
        env = env_with(rig, "answer(token='good')", cluster=server)
        words = [*CLI, "status", "team/prod", "--wait", "--timeout", "1"]
        done = subprocess.run(words, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "the API server doesn't answer" in done.stderr
    assert "`capz-bastion doctor team/prod`" in done.stderr
