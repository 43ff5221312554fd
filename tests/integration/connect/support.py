"""A person at a terminal: their own home, key and ssh config, and only the on-call role."""

import base64
import json
import os
import shlex
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from capz_bastion.install.manifests import ON_CALL
from capz_bastion.sandbox.examples import TENANT_ID
from capz_bastion.sandbox.processes import free_port
from capz_bastion.sandbox.sshd import Sshd, loopback_config, write_identity
from capz_bastion.sandbox.standin.kinds import Kind
from tests.support.terminal import Terminal

RBAC = "rbac.authorization.k8s.io"
AZURE_LOGIN = {"AZURE_TENANT_ID": TENANT_ID, "AZURE_CLIENT_ID": "me", "AZURE_CLIENT_SECRET": "x"}
CONNECTING = ("ssh", "exec", "cp", "collect", "tunnel")
WHERE = ("--", "echo", "$HOME")

# Each of these settings would break or weaken a connection if it overrode ours.
CARELESS_CONFIG = """\
Host *
  User me
  Port 1
  ProxyCommand false
  ForwardAgent yes
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  NoHostAuthenticationForLocalhost yes
  IdentityAgent none
  IdentitiesOnly yes
  BatchMode yes
  ClearAllForwardings yes
"""


def new_key(path):
    key = Ed25519PrivateKey.generate()
    write_identity(path, key)
    return key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def bind(lab, role, subject, namespace=None):
    """Give the role in a namespace, or in all."""
    kind = Kind(f"{RBAC}/v1", "RoleBinding" if namespace else "ClusterRoleBinding")
    binding = kind.manifest(
        {"name": f"{role}-{subject['name']}", **({"namespace": namespace} if namespace else {})},
        roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        subjects=[subject],
    )
    lab.run(lab.kube.create(binding))


def by_role(on_call):
    listed = on_call.cli("targets", "-o", "json")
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


def banner(address):
    host, port = address.split(":")
    with socket.create_connection((host, port), timeout=30) as connection:
        return connection.recv(7)


def processes_with(variable):
    """The command lines of the processes that have NAME=VALUE in their environment."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"\0{variable}\0".encode() in b"\0" + (process / "environ").read_bytes():
                found.append((process / "cmdline").read_text())
        except OSError:
            continue
    return found


def install(sshd, name, script):
    """Give a machine a program."""
    path = sshd.config.parent / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o700)


def give_logs(sshd, cloud_init, journal="echo journal of $5"):
    """Stand-ins for what `collect` runs. This sudo moves /var into the machine's own folder."""
    log = sshd.config.parent / "var/log/cloud-init-output.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text(cloud_init)
    moved = 'for a; do shift; case $a in /var/*) a=$HOME$a;; esac; set -- "$@" "$a"; done'
    install(sshd, "sudo", f'[ "$1" = -n ] && shift; {moved}; exec "$@"')
    install(sshd, "cloud-init", "echo 'status: error'; exit 1")
    install(sshd, "journalctl", journal)


def _echo_of(user):
    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(user.address.encode())

    return Echo


class OnCallUser(ExitStack):
    address = None

    def __init__(self, site, home):
        super().__init__()
        self.site, self.lab, self.home = site, site.lab, home
        self.identity, self.config = home / "key", home / "config"
        self.key = new_key(self.identity)
        self.config.write_text(CARELESS_CONFIG)
        # A space, because ProxyJump doesn't quote the path of the config.
        for folder in ("bin", "t m p"):
            (home / folder).mkdir()
        self.env = self._on_call() | {
            "HOME": str(home),
            # Not the test's own value, which the sshds inherit: `leftovers` looks for this one.
            "XDG_STATE_HOME": str(home / "user-state"),
            "PATH": f"{home / 'bin'}:{self.lab.sandbox.binaries.path('ssh').parent}:{os.defpath}",
        }
        self.env.pop("SSH_AUTH_SOCK", None)
        self.route({})

    def _on_call(self):
        site = self.site
        site.create("ServiceAccount", "staff")
        staff = {"kind": "ServiceAccount", "name": "staff", "namespace": site.namespace}
        bind(self.lab, ON_CALL, staff, site.namespace)
        return self.lab.env_of(site.namespace, "staff")

    def alias(self, name):
        return f"{name}.{self.site.name}.{self.site.namespace}.capz"

    def route(self, servers):
        routes = {self.alias(name): server for name, server in servers.items()}
        overrides = loopback_config(self.home, routes, self.identity)
        self.env["CAPZ_BASTION_SSH_OVERRIDES"] = str(overrides)

    def jump_host(self, folder, replica):
        """The sshd that this replica's running VM booted with."""
        spec = self.site.get("MachineDeployment", replica)["spec"]["template"]["spec"]
        secret = self.site.get("Secret", spec["bootstrap"]["dataSecretName"])
        text = base64.b64decode(secret["data"]["value"]).decode()
        return self._serve(Sshd.jump_host(self.lab.sandbox.binaries, self.home / folder, text))

    def node(self, folder):
        return self._serve(Sshd.node(self.lab.sandbox.binaries, self.home / folder, [self.key]))

    def install_az(self):
        """Like the real one, it is a script with a child."""
        az = self.home / "bin/az"
        fake = shlex.join([sys.executable, str(Path(__file__).with_name("fake_az.py"))])
        az.write_text(f'#!/bin/sh\n{fake} "$@"\nexit $?\n')
        az.chmod(0o700)

    def _serve(self, server):
        started = self.lab.run(server.__aenter__())
        self.callback(lambda: self.lab.run(server.__aexit__(None, None, None)))
        return started

    def command(self, name, *arguments):
        own = ["-F", self.config] if name in CONNECTING else []
        words = [name, self.site.name, "-n", self.site.namespace, *own, *arguments]
        return [sys.executable, "-m", "capz_bastion", *map(str, words)]

    def run(self, command, **env):
        options = {"capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(command, env=self.env | env, stdin=subprocess.DEVNULL, **options)

    def cli(self, *arguments, **env):
        return self.run(self.command(*arguments), **env)

    def terminal(self, *arguments, **env):
        return Terminal(self.command(*arguments), self.env | env)

    def move_to(self, address):
        """Make `auto` give this address, from a service on loopback."""
        if self.address is None:
            server = self.enter_context(HTTPServer(("127.0.0.1", 0), _echo_of(self)))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            self.callback(server.shutdown)
            self.env["CAPZ_BASTION_ECHO_URL"] = f"http://127.0.0.1:{server.server_port}"
        self.address = address

    @contextmanager
    def background(self, *arguments, **env):
        """The command's process, and its first line of output."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        # Under nohup, the command would inherit an ignored SIGHUP.
        command = ["env", "--default-signal=HUP", *self.command(*arguments)]
        with subprocess.Popen(command, env=self.env | env, **pipes) as process:
            try:
                yield process, process.stdout.readline().strip()
            finally:
                process.terminate()

    def leftovers(self):
        """The processes that were started with this user's environment."""
        return processes_with(f"XDG_STATE_HOME={self.env['XDG_STATE_HOME']}")


class Person(OnCallUser):
    """Has a token of their own, the rights of their groups, and no key that any machine trusts."""

    def __init__(self, site, home, name, groups):
        self.name, self.groups = name, groups
        home.mkdir()
        super().__init__(site, home)

    def _on_call(self):
        login = self.lab.sandbox.kubeconfig_for_user(self.name, self.groups, self.site.namespace)
        return self.lab.env | {"KUBECONFIG": str(self.lab.run(login))}

    def machine(self, folder, target, *, trusts, keys=()):
        """The sshd of a machine that `targets` lists. Run Command on its VM runs there."""
        trust = trusts and trusts.get("Bastion")["status"]["userCA"]
        options = {"hostname": target["resourceID"].rpartition("/")[2], "trust": trust}
        node = self._serve(
            Sshd.node(self.lab.sandbox.binaries, self.home / folder, keys, **options)
        )
        self.lab.sandbox.azure.attach_machine(target["resourceID"], node.run_script)
        return node

    def says(self, *words, **env):
        """A command without the cluster's name."""
        return self.run([sys.executable, "-m", "capz_bastion", *map(str, words)], **env)

    def leave_groups(self):
        self.groups = []
        self.env["KUBECONFIG"] = self._on_call()["KUBECONFIG"]

    def lose_the_management_cluster(self):
        path = Path(self.env["KUBECONFIG"])
        config = yaml.safe_load(path.read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_port()}"
        path.write_text(yaml.safe_dump(config))

    def forget_host_keys(self):
        for saved in Path(self.env["XDG_STATE_HOME"]).glob("*/*/*/known_hosts"):
            saved.unlink()

    def keys(self):
        return list(Path(self.env["XDG_STATE_HOME"]).glob("*/*/*/grants/*/key"))
