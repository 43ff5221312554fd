"""The commands that get in, with real OpenSSH on loopback and the on-call role."""

import base64
import json
import shlex
import signal
import socket
import stat
import sys
from pathlib import Path

import pytest
import yaml

from tests.integration.connect.support import Visitor, new_key
from tests.support.lab import eventually
from tests.support.site import HOME, union

FIRST, SECOND = "demo-bastion-0", "demo-bastion-1"


@pytest.fixture
def visitor(site, tmp_path):
    site.start(workers=1)
    with Visitor(site, tmp_path) as visitor:
        yield visitor
        eventually(lambda: not visitor.leftovers())


def by_role(visitor):
    listed = visitor.cli("targets", "-o", "json")
    assert listed.returncode == 0, listed.stderr
    return {target["role"]: target for target in json.loads(listed.stdout)["targets"]}


def reached(result):
    """Each sshd gives its logins a home of its own, which tells them apart."""
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip()).name


def refusal(result, status=1):
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr


def greeting(address):
    host, port = address.split(":")
    with socket.create_connection((host, port), timeout=30) as connection:
        return connection.recv(7)


WHERE = ("--", "echo", "$HOME")


def test_jump_vms(site, visitor, tmp_path):
    old_key = new_key(tmp_path / "old")
    site.converge(union("azureMachine", replicas=2, sshPublicKeys=[visitor.key, old_key]))
    targets = by_role(visitor)
    assert set(targets) == {"bastion", "control-plane", "worker"}
    worker = targets["worker"]["name"]
    first, second = visitor.jump_host("first", FIRST), visitor.jump_host("second", SECOND)
    node = visitor.node("node")
    visitor.route({FIRST: first, SECOND: second, worker: node})

    assert reached(visitor.cli("ssh", *WHERE)) == "first"
    result = visitor.cli("ssh", "demo-md", "--", "echo $HOME; exit 7")
    assert (result.returncode, result.stdout) == (7, f"{tmp_path / 'node'}\n")
    assert "could be: demo-bastion-0" in refusal(visitor.cli("ssh", "demo-b"))
    printed = visitor.cli("ssh", targets["worker"]["address"], "--print", *WHERE).stdout
    assert reached(visitor.run(["sh", "-c", printed])) == "node"

    # The include file needs no management cluster.
    include = tmp_path / "include"
    include.write_text(visitor.cli("ssh-config").stdout + visitor.config.read_text())
    copy = ["scp", "-F", include, visitor.config, f"{visitor.alias(worker)}:copied"]
    assert visitor.run(copy, KUBECONFIG="/nonexistent").returncode == 0
    assert (tmp_path / "node/copied").read_text() == visitor.config.read_text()

    # The first replica is silent.
    visitor.route({SECOND: second, worker: node})
    result = visitor.cli("ssh", worker, *WHERE, TMPDIR=str(tmp_path / "t m p"))
    assert reached(result) == "node"
    assert f"{visitor.alias(FIRST)} doesn't answer" in result.stderr

    # A stranger answers in its place, and would let us in. The good replica is no way round that.
    visitor.route({FIRST: node, SECOND: second, worker: node})
    assert "Host key verification failed" in refusal(visitor.cli("ssh", worker, *WHERE), 255)
    plain = visitor.run(["ssh", "-F", include, visitor.alias(FIRST), "true"])
    assert "Host key verification failed" in refusal(plain, 255)

    # A node's key is learnt once.
    visitor.route({FIRST: first, worker: visitor.node("other")})
    assert "Host key verification failed" in refusal(visitor.cli("ssh", worker, *WHERE), 255)

    # A new VM keeps the host key, and drops the removed user key.
    site.converge(union("azureMachine", replicas=2, sshPublicKeys=[old_key]))
    site.condition("UpToDate", status="True")
    visitor.route({FIRST: visitor.jump_host("replaced", FIRST)})
    assert "Permission denied" in refusal(visitor.cli("ssh", *WHERE), 255)
    with_old_key = ["ssh", "-F", include, "-i", tmp_path / "old", visitor.alias(FIRST), *WHERE]
    assert reached(visitor.run(with_old_key)) == "replaced"


def test_tunnels_and_grants_end_with_the_command(site, visitor, lab):
    site.converge(union("azureMachine", sshPublicKeys=[visitor.key]))
    node = visitor.node("node")
    visitor.route({FIRST: visitor.jump_host("jump", FIRST)})

    def is_open():
        return site.admits(HOME, "demo-bastion-nsg", to=address)

    address = by_role(visitor)["bastion"]["address"]
    forward = ("tunnel", "127.0.0.1", "--port", node.port, "--grant", HOME)
    shell = ("ssh", "--grant", HOME, "--", "echo in; cat")
    for number, command in (
        (signal.SIGINT, forward),
        (signal.SIGTERM, shell),
        (signal.SIGHUP, shell),
    ):
        with visitor.background(*command) as (process, line):
            assert line == "in" if command is shell else greeting(line) == b"SSH-2.0"
            assert is_open()
            process.send_signal(number)
            assert process.wait() == 128 + number
        assert (is_open(), site.all("BastionGrant"), visitor.leftovers()) == (False, [], [])

    assert "PortTaken" in refusal(visitor.cli("tunnel", "127.0.0.1", "--local-port", node.port))
    assert "Secret demo-kubeconfig" in refusal(visitor.cli("tunnel", "--api"))

    # The sandbox's own API server plays the private one.
    private = lab.kubectl("config", "view", "--raw", "--flatten").stdout
    site.create("Secret", "demo-kubeconfig", data={"value": b64(private)})
    admin = {"KUBECONFIG": lab.env["KUBECONFIG"]}
    with visitor.background("tunnel", "--api", **admin) as (process, line):
        path = Path(shlex.split(line)[1].removeprefix("KUBECONFIG="))
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        server = yaml.safe_load(path.read_text())["clusters"][0]["cluster"]["server"]
        assert server != yaml.safe_load(private)["clusters"][0]["cluster"]["server"]
        get = ("--kubeconfig", path, "get", "namespace", site.namespace)
        assert site.namespace in lab.kubectl(*get).stdout
        assert "x509" in lab.kubectl(*get, "--tls-server-name", "another.example").stderr
    assert not path.exists()


def test_control_plane_and_completion(site, visitor):
    (endpoint,) = site.converge(union("controlPlaneNode"))["endpoints"]
    targets = by_role(visitor)
    worker, control_plane = targets["worker"]["name"], targets["control-plane"]["name"]
    visitor.route({endpoint["name"]: visitor.node("door"), worker: visitor.node("node")})
    assert reached(visitor.cli("ssh", worker, *WHERE)) == "node"

    printed = visitor.cli("ssh", control_plane, "--print", CAPZ_BASTION_SSH_OVERRIDES="").stdout
    settings = visitor.run(["ssh", "-G", *shlex.split(printed)[1:]]).stdout.splitlines()
    assert {f"hostname {endpoint['address']}", f"port {endpoint['port']}"} <= set(settings)
    assert not [line for line in settings if line.startswith(("proxyjump", "proxycommand"))]

    def complete(line, **env):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        program = [f"{sys.prefix}/bin/capz-bastion"]
        result = visitor.run(program, _CAPZ_BASTION_COMPLETE="complete_bash", **words, **env)
        return result.stdout.split(), result.stderr

    assert complete("capz-bastion ssh d") == (["demo"], "")
    assert complete("capz-bastion ssh demo demo-m") == ([worker], "")
    assert complete("capz-bastion ssh d", KUBECONFIG="/nonexistent") == ([], "")


def test_azure_bastion(site, visitor, tmp_path):
    site.converge(union("azureBastion", sku="Standard", enableTunneling=True))
    worker, node = by_role(visitor)["worker"], visitor.node("node")
    visitor.env |= {"CAPZ_BASTION_SSH_OVERRIDES": "", "AZ_LEADS_TO": str(node.port)}
    login = ("-i", visitor.identity, "-l", node.user)
    no_az = visitor.cli("ssh", worker["name"], PATH=str(tmp_path / "bin"))
    assert "install the Azure CLI" in refusal(no_az)

    # Like the real one, it is a script with a child.
    az = tmp_path / "bin/az"
    fake = shlex.join([sys.executable, str(Path(__file__).with_name("fake_az.py"))])
    az.write_text(f'#!/bin/sh\n{fake} "$@"\nexit $?\n')
    az.chmod(0o700)

    def recorded():
        return json.loads((tmp_path / "az.json").read_text())[:-1]

    assert reached(visitor.cli("ssh", worker["name"], *login, *WHERE)) == "node"
    assert recorded() == [
        *("network", "bastion", "tunnel"),
        f"--subscription={site.subscription}",
        "--resource-group=demo",
        "--name=demo-azure-bastion",
        f"--target-resource-id={worker['resourceID']}",
        "--resource-port=22",
    ]
    assert visitor.leftovers() == []

    include = tmp_path / "include"
    include.write_text(visitor.cli("ssh-config", *login).stdout + visitor.config.read_text())
    plain = ["ssh", "-F", include, visitor.alias(worker["name"]), *WHERE]
    assert reached(visitor.run(plain)) == "node"
    stranger = visitor.run(plain, AZ_LEADS_TO=str(visitor.node("other").port))
    assert "Host key verification failed" in refusal(stranger, 255)

    with visitor.background("tunnel", worker["name"], "--port", 3389) as (_, address):
        assert greeting(address) == b"SSH-2.0"
        assert recorded()[-1] == "--resource-port=3389"
    assert "Please log in" in refusal(visitor.cli("ssh", "demo-md", AZ_REFUSES="Please log in"))


def b64(text):
    return base64.b64encode(text.encode()).decode()
