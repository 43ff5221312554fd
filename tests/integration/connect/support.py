"""A person at a terminal: their own home, key and ssh config, and only the on-call role."""

import base64
import json
import os
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from capz_bastion.install.manifests import ON_CALL
from capz_bastion.sandbox.processes import free_port
from capz_bastion.sandbox.sshd import Sshd, loopback_config, write_identity
from capz_bastion.sandbox.standin.kinds import Kind

RBAC = "rbac.authorization.k8s.io"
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


class OnCallUser(ExitStack):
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
        own = ["-F", self.config] if name in ("ssh", "tunnel") else []
        words = [name, self.site.name, "-n", self.site.namespace, *own, *arguments]
        return [sys.executable, "-m", "capz_bastion", *map(str, words)]

    def run(self, command, **env):
        options = {"capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(command, env=self.env | env, stdin=subprocess.DEVNULL, **options)

    def cli(self, *arguments, **env):
        return self.run(self.command(*arguments), **env)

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
        mark, found = f"XDG_STATE_HOME={self.env['XDG_STATE_HOME']}\0".encode(), []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if mark in (process / "environ").read_bytes():
                    found.append((process / "cmdline").read_text())
            except OSError:
                continue
        return found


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
