"""The quick start's own commands lead from a stock cluster to a shell, and they are few."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from capz_bastion.install import manifests
from tests.integration.connect.support import AZURE_LOGIN, by_role
from tests.support.lab import Lab, eventually, refusals
from tests.support.site import HOME, STRANGER, Site
from tests.support.terminal import Terminal

PAGE = Path(__file__).parents[3] / "docs/quickstart.md"
JUMP = "prod-bastion-0"


def steps():
    """Each line of the page's shell blocks, with its here-document."""
    text = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))
    return re.findall(r"[^\n]*<<EOF\n.*?\nEOF|[^\n]+", text, re.DOTALL)


def test_it_takes_at_most_ten_commands():
    lines = [step.splitlines()[0] for step in steps()]
    commands = [command for line in lines for command in re.split(r"[|;&]+", line)]
    assert commands[0].startswith("capz-bastion audit ")
    assert commands[-1].startswith("capz-bastion ssh ")
    # The page leaves two to install.md: building the image, and pushing it.
    assert len(commands) + 2 <= 10


@pytest.fixture
def site(tmp_path):
    """In a sandbox of its own, with nothing of ours installed."""
    with Lab(tmp_path / "lab") as lab:
        install = manifests.Install()
        ours = manifests.as_yaml([*manifests.definitions(), *manifests.permissions(install)])
        assert lab.kubectl("delete", "-f", "-", stdin=ours).returncode == 0
        lab.run(lab.sandbox.install_stock_crds())
        yield Site(lab, "prod").start(workers=1)
        print(lab.controller_log[-20_000:])
        assert "Traceback" not in lab.controller_log
        assert refusals(lab.controller_log) == []


@pytest.mark.sandbox
def test_the_commands_of_the_page(site, hire):
    lab, alice = site.lab, hire("alice", "cluster-admin")
    alice.move_to(HOME)
    (alice.home / "bin/kubectl").symlink_to(lab.sandbox.kubectl)
    alice.env |= AZURE_LOGIN | {"IMAGE": "registry.example.com/capz-bastion:1"}
    alice.env["PATH"] += f":{sys.prefix}/bin"
    nodes = {vm["id"] for vm in site.resources("virtualMachines")}

    def run(step, status=0):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        command = ["bash", "-o", "pipefail", "-c", step]
        result = subprocess.run(command, env=alice.env, cwd=alice.home, timeout=300, **options)
        assert result.returncode == status, f"{step}\n{result.stdout}{result.stderr}"
        return result.stdout

    audit, install, *build, ssh = steps()
    assert re.search(r"/prod +world ", run(audit, status=1))

    assert "deployment.apps/capz-bastion created" in run(install)
    # The sandbox runs no Pods, so the test runs the controller, as the Pod's account.
    assert lab.kubectl("wait", "--for=condition=Established", "crds", "--all").returncode == 0
    lab.controller_env = lab.env_of(manifests.NAMESPACE, manifests.NAME)
    lab.start_controller()

    printed = "".join(map(run, build))
    assert "0 warnings, 0 errors" in printed

    worker = by_role(alice)["worker"]
    node = alice.machine("keyless", worker, trusts=None)
    alice.route({JUMP: alice.jump_host("jump", JUMP), worker["name"]: node})
    with Terminal(["sh", "-c", ssh], alice.env, timeout=300) as terminal:
        terminal.expect(r"[$#] $")
        assert site.admits(HOME, "prod-bastion-nsg")
        terminal.send("echo in $HOME; exit\n")
        terminal.expect(r"in /\S+/keyless\n")
        assert terminal.wait() == 0

    assert not site.admits(HOME, "prod-bastion-nsg")
    eventually(lambda: not site.admits(STRANGER))
    assert nodes < {vm["id"] for vm in site.resources("virtualMachines")}
    run(audit)
