"""Every command on the page for an incident works, in the order of the page."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.integration.connect.support import AZURE_LOGIN, by_role, give_logs, install
from tests.support.site import HOME, Site, spec_for

PAGE = Path(__file__).parents[3] / "docs/incident.md"
JUMP = "prod-bastion-0"


@pytest.fixture
def site(lab):
    return Site(lab, "prod")


def test_the_commands_of_the_page(site, hire):
    spec = spec_for("azureMachine", sshPublicKeys=None) | {"access": {"certificates": True}}
    site.start(workers=1).converge(spec)
    alice = hire("alice")
    targets = [target for role, target in by_role(alice).items() if role != "bastion"]
    nodes = {t["name"]: alice.machine(t["role"], t, trusts=site) for t in targets}
    for node in nodes.values():
        give_logs(node, "kubeadm failed\n", journal="echo kubelet says hello")
        install(node, "systemctl", "echo active")
    alice.route({JUMP: alice.jump_host("jump", JUMP), **nodes})
    alice.move_to(HOME)
    env = alice.env | AZURE_LOGIN | {"PATH": f"{alice.env['PATH']}:{sys.prefix}/bin"}

    printed = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)).splitlines():
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        result = subprocess.run(["sh", "-c", line], env=env, cwd=alice.home, timeout=120, **options)
        assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
        assert "Missing" not in result.stderr
        printed[line.split()[1]] = result.stdout

    assert printed["ssh"] == "kubelet says hello\n"
    assert sorted(printed["exec"].splitlines()) == [f"{name}: active" for name in sorted(nodes)]
    assert all((alice.home / name).stat().st_size for name in ("evidence.tar.gz", "hosts"))
    assert printed["boot-log"]
    assert "md-0 never joined" in printed["history"]
    assert not site.admits(HOME, "prod-bastion-nsg")
