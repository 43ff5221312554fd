"""Connections that outlast a lagging rule, a drop, a new address and their first certificate."""

import base64
import json
import shlex
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from capz_bastion.sandbox.processes import free_port
from capz_bastion.text import timestamp
from tests.integration.connect.support import WHERE, banner, by_role, refusal
from tests.support.lab import eventually
from tests.support.site import HOME, STRANGER, spec_for
from tests.support.terminal import CTRL_C

JUMP, NSG = "demo-bastion-0", "demo-bastion-nsg"


class Wire:
    """The network in front of an sshd, which a test can cut."""

    def __init__(self, sshd):
        self.far_port, self.sockets = sshd.port, []
        self.sshd = replace(sshd, port=free_port())

    def connect(self):
        self.sockets.append(listener := socket.create_server(("127.0.0.1", self.sshd.port)))
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def cut(self):
        while self.sockets:
            with self.sockets.pop(0) as one, suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", self.far_port))
                self.sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def alice(site, hire):
    """She has only certificates, and reaches the jump VM over a wire that isn't connected yet."""
    spec = spec_for("azureMachine", sshPublicKeys=None) | {"access": {"certificates": True}}
    site.start(workers=1).converge(spec)
    alice = hire("alice")
    worker = by_role(alice)["worker"]
    alice.wire = Wire(alice.jump_host("jump", JUMP))
    alice.worker = alice.machine("node", worker, trusts=site)
    alice.route({JUMP: alice.wire.sshd, worker["name"]: alice.worker})
    alice.callback(alice.wire.cut)
    return alice


def test_a_new_grant_is_worth_waiting_for(site, alice):
    with alice.terminal("ssh", "md-0", "--grant", HOME, *WHERE) as terminal:
        assert int(terminal.expect(r"applying the grant. Trying for (\d+) more seconds")[1]) > 100
        alice.wire.connect()
        terminal.expect("/node\n")
        assert terminal.wait() == 0
    alice.wire.cut()

    with alice.terminal("exec", "--grant", HOME, "--", "true") as terminal:
        terminal.expect("Trying for")
        terminal.send(CTRL_C)
        assert terminal.wait() == 130
    assert site.all("BastionGrant") == []
    # No rule has changed for this one, so there is nothing to wait for.
    assert "Trying for" not in refusal(alice.cli("ssh", "md-0", "--grant", "none"), 255)


def test_a_tunnel_reconnects_and_follows_an_address_but_not_past_its_grant(site, alice):
    alice.wire.connect()
    alice.move_to(HOME)
    forward = ("tunnel", "127.0.0.1", "--port", alice.worker.port, "--grant", "auto")

    def drop_and_recover():
        alice.wire.cut()
        terminal.expect("Still trying")
        alice.wire.connect()
        terminal.expect("open again")
        assert banner(address) == b"SSH-2.0"
        (grant,) = site.all("BastionGrant")
        return grant

    with alice.terminal(*forward) as terminal:
        address = terminal.expect(r"(127.0.0.1:\d+) leads to")[1]
        (first,) = site.all("BastionGrant")
        assert drop_and_recover()["metadata"]["uid"] == first["metadata"]["uid"]

        alice.move_to(STRANGER)
        second = drop_and_recover()
        assert second["spec"]["cidrs"] == [f"{STRANGER}/32"]
        assert second["spec"]["expiresAt"] == first["spec"]["expiresAt"]
        assert (site.admits(HOME, NSG), site.admits(STRANGER, NSG)) == (False, True)

        alice.move_to(HOME)
        site.delete("BastionGrant", second["metadata"]["name"])
        alice.wire.cut()
        terminal.expect("TunnelClosed.* has ended")
        assert terminal.wait() == 1
    assert (site.all("BastionGrant"), len(site.all("BastionGrantRecord"))) == ([], 2)

    alice.wire.connect()
    with alice.terminal(*forward, "--no-reconnect") as terminal:
        terminal.expect("leads to")
        alice.wire.cut()
        assert (terminal.wait(), "TunnelClosed" in terminal.screen) == (1, True)


def test_a_tunnel_outwaits_a_machine_on_its_way_that_is_down(site, alice):
    node, worker = Wire(alice.worker), by_role(alice)["worker"]["name"]
    alice.callback(node.cut)
    alice.route({JUMP: alice.wire.sshd, worker: node.sshd})
    alice.wire.connect()
    node.connect()
    own = ("--workload-kubeconfig", alice.env["KUBECONFIG"])
    with alice.terminal("tunnel", worker, "--api", *own, "--grant", "none") as terminal:
        terminal.expect("leads to")
        node.cut()
        terminal.expect("Still trying: .*refused")
        # More attempts than there may be refused logins.
        eventually(lambda: alice.wire.sshd.log.read_text().count("Accepted publickey") > 4)
        node.connect()
        terminal.expect("open again")


def test_a_later_login_gets_a_renewed_certificate(site, alice):
    # A certificate never outlasts its grant, so an extension shows a renewal within seconds.
    alice.wire.connect()
    assert alice.cli("grant", "--for", "20s").returncode == 0
    (grant,) = site.all("BastionGrant")
    with alice.terminal("tunnel", "127.0.0.1", "--port", alice.worker.port) as terminal:
        address = terminal.expect(r"(127.0.0.1:\d+) leads to")[1]
        later = timestamp(datetime.now(UTC) + timedelta(minutes=30))
        patch = ("--type=merge", "-p", json.dumps({"spec": {"expiresAt": later}}))
        name = f"bastiongrant/{grant['metadata']['name']}"
        assert site.lab.kubectl("patch", name, *patch, env=alice.env).returncode == 0
        eventually(lambda: timestamp(datetime.now(UTC)) > grant["status"]["certificateExpiresAt"])
        alice.wire.cut()
        terminal.expect("Reconnecting")
        alice.wire.connect()
        terminal.expect("open again")
        assert banner(address) == b"SSH-2.0"


def test_the_api_tunnel_takes_the_users_own_credentials(site, alice):
    """The sandbox's own API server plays the private one."""
    alice.wire.connect()
    lab, path = site.lab, Path(alice.env["KUBECONFIG"])
    site.create("Secret", "demo-kubeconfig", data={"value": ""})
    assert "--workload-context" in refusal(alice.cli("tunnel", "--api", "--grant", "none"))

    def who_am_i(*arguments):
        with alice.background("tunnel", "--api", "--grant", "none", *arguments) as (_, line):
            written = Path(shlex.split(line)[1].removeprefix("KUBECONFIG="))
            assert yaml.safe_load(written.read_text())["clusters"][0]["cluster"]["server"] != server
            asked = lab.kubectl("--kubeconfig", written, "auth", "whoami")
            assert asked.returncode == 0, asked.stderr
            return asked.stdout

    # A file of her own, with a CA and a login plugin at relative paths.
    own = yaml.safe_load(lab.kubectl("config", "view", "--raw", "--flatten", env=alice.env).stdout)
    cluster, user = own["clusters"][0]["cluster"], own["users"][0]
    server = cluster["server"]
    (alice.home / "ca.pem").write_bytes(base64.b64decode(cluster.pop("certificate-authority-data")))
    cluster["certificate-authority"] = "ca.pem"
    version = "client.authentication.k8s.io/v1beta1"
    answer = {"apiVersion": version, "kind": "ExecCredential", "status": user["user"]}
    (plugin := alice.home / "login").write_text(f"#!/bin/sh\necho '{json.dumps(answer)}'\n")
    plugin.chmod(0o700)
    user["user"] = {"exec": {"apiVersion": version, "command": "./login"}}
    (alice.home / "workload").write_text(yaml.safe_dump(own))
    assert alice.name in who_am_i("--workload-kubeconfig", alice.home / "workload")

    # Without a flag, it finds her context by the cluster's endpoint.
    endpoint = {"host": "127.0.0.1", "port": int(server.rpartition(":")[2])}
    site.patch("Cluster", "demo", {"spec": {"controlPlaneEndpoint": endpoint}})
    assert alice.name in who_am_i("--kubeconfig", path)
