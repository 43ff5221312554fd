"""`packages` on a jump VM that gets its route out late, with the real apt."""

import hashlib
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from capz_bastion.planner.strategies.jump_vm.additions import UNIT
from tests.boot.scene import succeeds
from tests.boot.vnet import BEYOND, GATEWAY
from tests.support.lab import eventually

CONTROL = "Package: agent\nVersion: 1\nArchitecture: all\nMaintainer: us\nDescription: a test\n"
ADDITIONS = {
    "files": [{"path": "/etc/agent.conf", "content": "x", "owner": "agent"}],
    "packages": ["no-such-package", "agent"],
    # As after a new kernel. The sleep keeps the next command out of the shutdown.
    "commands": ["id -un agent >>/var/ran", "reboot; sleep 600", "echo last >>/var/ran"],
}


def serve_repository(vnet, folder):
    """With one package, which adds the user `agent`."""
    (source := folder / "agent/DEBIAN").mkdir(parents=True)
    (source / "control").write_text(CONTROL)
    (source / "postinst").write_text("#!/bin/sh\nuseradd --system agent\n")
    for path in (source, source / "postinst"):
        path.chmod(0o755)
    subprocess.run(["dpkg-deb", "-Zgzip", "--build", "agent"], cwd=folder, check=True)
    built = (folder / "agent.deb").read_bytes()
    where = f"Filename: agent.deb\nSize: {len(built)}\nSHA256: {hashlib.sha256(built).hexdigest()}"
    (folder / "Packages").write_text(f"{CONTROL}{where}\n")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    vnet.serve(vnet.inside(ThreadingHTTPServer, (BEYOND, 80), handler))


def assert_people_get_in(scene):
    assert succeeds(scene.alice.cli("ssh", "-i", scene.static_key, "--", "id -un")) == "capi"
    with scene.certificate() as (_, key):
        assert succeeds(scene.ssh(key, "capz-jump", "-W", "127.0.0.1:22")).startswith("SSH-2.0")


def assert_it_waits_and_keeps_nobody_out(scene, vm):
    vm.wait_for_cloud_init()
    eventually(lambda: "is there a route out?" in vm.journal(UNIT))
    assert_people_get_in(scene)
    assert vm.run("cat /etc/agent.conf; ! test -e /var/ran") == "x"


def test_packages_wait_for_a_route_and_commands_run_once_even_if_one_reboots(scene, tmp_path):
    serve_repository(scene.vnet, tmp_path)
    vm = scene.start_jump_vm(cloudInit=ADDITIONS)
    assert_it_waits_and_keeps_nobody_out(scene, vm)
    vm.reboot()
    assert_it_waits_and_keeps_nobody_out(scene, vm)
    before = vm.boot_id()

    vm.nic.ip(f"route add {BEYOND} via {GATEWAY}")

    eventually(lambda: vm.boot_id() != before)
    ran = eventually(lambda: len(found := vm.run("cat /var/ran").split()) > 1 and found)
    assert ran == ["agent", "last"]
    assert vm.run("stat -c %U /etc/agent.conf") == "agent"
    assert "Unable to locate package no-such-package" in vm.run(f"journalctl --unit={UNIT}")
    assert_people_get_in(scene)
