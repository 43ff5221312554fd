"""The connecting commands, with real OpenSSH on loopback and the on-call role."""

import base64
import shlex
import signal
import stat
import sys
from pathlib import Path

import pytest
import yaml

from tests.integration.connect.support import (
    WHERE,
    OnCallUser,
    banner,
    by_role,
    new_key,
    reached,
    refusal,
)
from tests.support.lab import eventually
from tests.support.site import HOME, spec_for

FIRST, SECOND = "demo-bastion-0", "demo-bastion-1"


@pytest.fixture
def on_call(site, tmp_path):
    site.start(workers=1)
    with OnCallUser(site, tmp_path) as on_call:
        yield on_call
        eventually(lambda: not on_call.leftovers())


def test_ssh_through_jump_vms_fails_over_and_checks_host_keys(site, on_call, tmp_path):
    old_key = new_key(tmp_path / "old")
    site.converge(spec_for("azureMachine", replicas=2, sshPublicKeys=[on_call.key, old_key]))
    targets = by_role(on_call)
    assert set(targets) == {"bastion", "control-plane", "worker"}
    worker = targets["worker"]["name"]
    first, second = on_call.jump_host("first", FIRST), on_call.jump_host("second", SECOND)
    node = on_call.node("node")
    on_call.route({FIRST: first, SECOND: second, worker: node})

    assert reached(on_call.cli("ssh", *WHERE)) == "first"
    result = on_call.cli("ssh", "demo-md", "--", "echo $HOME; exit 7")
    assert (result.returncode, result.stdout) == (7, f"{tmp_path / 'node'}\n")
    assert "could be: demo-bastion-0" in refusal(on_call.cli("ssh", "demo-b"))
    printed = on_call.cli("ssh", targets["worker"]["address"], "--print", *WHERE).stdout
    assert reached(on_call.run(["sh", "-c", printed])) == "node"

    # The include file needs no management cluster.
    include = tmp_path / "include"
    include.write_text(on_call.cli("ssh-config").stdout + on_call.config.read_text())
    copy = ["scp", "-F", include, on_call.config, f"{on_call.alias(worker)}:copied"]
    assert on_call.run(copy, KUBECONFIG="/nonexistent").returncode == 0
    assert (tmp_path / "node/copied").read_text() == on_call.config.read_text()

    # The first replica doesn't answer.
    on_call.route({SECOND: second, worker: node})
    result = on_call.cli("ssh", worker, *WHERE, TMPDIR=str(tmp_path / "t m p"))
    assert reached(result) == "node"
    assert f"{on_call.alias(FIRST)} doesn't answer" in result.stderr

    # Another host answers in its place. That must fail, and not fall back to the good replica.
    on_call.route({FIRST: node, SECOND: second, worker: node})
    assert "Host key verification failed" in refusal(on_call.cli("ssh", worker, *WHERE), 255)
    plain = on_call.run(["ssh", "-F", include, on_call.alias(FIRST), "true"])
    assert "Host key verification failed" in refusal(plain, 255)

    # A node's host key is saved on first use, and a different one is refused.
    on_call.route({FIRST: first, worker: on_call.node("other")})
    assert "Host key verification failed" in refusal(on_call.cli("ssh", worker, *WHERE), 255)

    # A new VM keeps the host key, and drops the removed user key.
    site.converge(spec_for("azureMachine", replicas=2, sshPublicKeys=[old_key]))
    site.condition("UpToDate", status="True")
    on_call.route({FIRST: on_call.jump_host("replaced", FIRST)})
    assert "Permission denied" in refusal(on_call.cli("ssh", *WHERE), 255)
    with_old_key = ["ssh", "-F", include, "-i", tmp_path / "old", on_call.alias(FIRST), *WHERE]
    assert reached(on_call.run(with_old_key)) == "replaced"


def test_tunnels_and_grants_end_with_the_command(site, on_call, lab):
    site.converge(spec_for("azureMachine", sshPublicKeys=[on_call.key]))
    node = on_call.node("node")
    on_call.route({FIRST: on_call.jump_host("jump", FIRST)})

    def is_open():
        return site.admits(HOME, "demo-bastion-nsg", to=address)

    address = by_role(on_call)["bastion"]["address"]
    forward = ("tunnel", "127.0.0.1", "--port", node.port, "--grant", HOME)
    shell = ("ssh", "--grant", HOME, "--", "echo in; cat")
    for number, command in (
        (signal.SIGINT, forward),
        (signal.SIGTERM, shell),
        (signal.SIGHUP, shell),
    ):
        with on_call.background(*command) as (process, line):
            assert line == "in" if command is shell else banner(line) == b"SSH-2.0"
            assert is_open()
            process.send_signal(number)
            assert process.wait() == 128 + number
        assert (is_open(), site.all("BastionGrant"), on_call.leftovers()) == (False, [], [])

    assert "PortTaken" in refusal(on_call.cli("tunnel", "127.0.0.1", "--local-port", node.port))
    assert "Secret demo-kubeconfig" in refusal(on_call.cli("tunnel", "--api"))

    # The sandbox's own API server plays the private one.
    private = lab.kubectl("config", "view", "--raw", "--flatten").stdout
    site.create("Secret", "demo-kubeconfig", data={"value": b64(private)})
    admin = {"KUBECONFIG": lab.env["KUBECONFIG"]}
    with on_call.background("tunnel", "--api", **admin) as (process, line):
        path = Path(shlex.split(line)[1].removeprefix("KUBECONFIG="))
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        server = yaml.safe_load(path.read_text())["clusters"][0]["cluster"]["server"]
        assert server != yaml.safe_load(private)["clusters"][0]["cluster"]["server"]
        get = ("--kubeconfig", path, "get", "namespace", site.namespace)
        assert site.namespace in lab.kubectl(*get).stdout
        assert "x509" in lab.kubectl(*get, "--tls-server-name", "another.example").stderr
    assert not path.exists()


def test_ssh_through_a_control_plane_node_and_shell_completion(site, on_call):
    (endpoint,) = site.converge(spec_for("controlPlaneNode"))["endpoints"]
    targets = by_role(on_call)
    worker, control_plane = targets["worker"]["name"], targets["control-plane"]["name"]
    on_call.route({endpoint["name"]: on_call.node("control-plane"), worker: on_call.node("node")})
    assert reached(on_call.cli("ssh", worker, *WHERE)) == "node"

    printed = on_call.cli("ssh", control_plane, "--print", CAPZ_BASTION_SSH_OVERRIDES="").stdout
    settings = on_call.run(["ssh", "-G", *shlex.split(printed)[1:]]).stdout.splitlines()
    assert {f"hostname {endpoint['address']}", f"port {endpoint['port']}"} <= set(settings)
    assert not [line for line in settings if line.startswith(("proxyjump", "proxycommand"))]

    def complete(line, **env):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        program = [f"{sys.prefix}/bin/capz-bastion"]
        result = on_call.run(program, _CAPZ_BASTION_COMPLETE="complete_bash", **words, **env)
        return result.stdout.split(), result.stderr

    assert complete("capz-bastion ssh d") == (["demo"], "")
    assert complete("capz-bastion ssh demo demo-m") == ([worker], "")
    assert complete("capz-bastion ssh d", KUBECONFIG="/nonexistent") == ([], "")


def b64(text):
    return base64.b64encode(text.encode()).decode()
