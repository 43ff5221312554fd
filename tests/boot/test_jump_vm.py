"""A jump VM with no route out, after its first boot and again after a reboot."""

import json
import re
import subprocess

import pytest

from capz_bastion.planner.strategies.jump_vm.additions import UNIT
from tests.boot.scene import succeeds
from tests.boot.vnet import BEYOND
from tests.integration.connect.support import banner, refusal
from tests.support.lab import eventually
from tests.support.site import HOME
from tests.unit.planner.test_additions import certificate

TEXT = "größe 😀 ${HOME} {{ x }}\n#: '\"\\"
ADDITIONS = {
    "caCerts": [certificate()],
    "files": [
        {"path": "/etc/own/text", "content": TEXT, "owner": "capi:adm", "permissions": "0640"},
        {"path": "/etc/own/token", "contentFrom": {"secret": {"name": "agent", "key": "token"}}},
    ],
    "commands": ["cat /etc/own/token >>/var/ran", "exit 1", 'echo " $(id -un) $HOME" >>/var/ran'],
}


@pytest.fixture(scope="module")
def powered_on(scene):
    scene.site.create("Secret", "agent", stringData={"token": "hunter2"})
    return scene.start_jump_vm(cloudInit=ADDITIONS)


@pytest.fixture(scope="module", params=["first-boot", "reboot"])
def vm(request, powered_on):
    """Someone knocks all through the boot, which starts an sshd that has a socket unit early."""
    vm = powered_on
    if request.param == "reboot":
        vm.wait_for_cloud_init()
        additions_end(vm)
        vm.reboot()
    vm.first_host_keys = eventually(lambda: host_keys(vm))
    return vm.wait_for_cloud_init()


def host_keys(vm):
    command = ["ssh-keyscan", "-T", "60", "-p", str(vm.port), "127.0.0.1"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    return {line.partition(" ")[2] for line in lines if not line.startswith("#")}


def additions_end(vm):
    eventually(lambda: vm.run(f"systemctl show -P SubState {UNIT}") != "running")


def test_cloud_init_takes_the_secret_without_an_error_or_a_route_out(vm):
    result = json.loads(vm.run("cat /run/cloud-init/result.json"))["v1"]

    assert result["errors"] == []
    assert result["datasource"].startswith("DataSourceNoCloud")
    assert "Valid" in vm.run("cloud-init schema --system")
    assert vm.run("grep -E 'WARNING|DEPRECATED' /var/log/cloud-init.log || true") == ""
    assert "Network is unreachable" in vm.run(f"! bash -c ': </dev/tcp/{BEYOND}/80' 2>&1")


def test_sshd_is_started_as_the_image_has_it(scene, vm):
    has_socket = vm.run("systemctl show -P ActiveState ssh.socket") == "active"
    assert has_socket == (scene.image.sshd_unit == "ssh.socket")


def test_the_pinned_host_key_is_the_only_one_from_the_first_connection(scene, vm):
    assert vm.first_host_keys == host_keys(vm) == {scene.pinned}


def test_a_static_key_gets_a_shell_with_sudo(scene, vm):
    done = scene.alice.cli("ssh", "-i", scene.static_key, "--", "id -un; sudo id -un; uname -n")

    assert succeeds(done).split() == ["capi", "root", vm.name]
    listed = scene.site.get("Bastion")["status"]["endpoints"][0]["keyFingerprints"]
    login = f"Accepted publickey for capi from .* ED25519 {re.escape(listed[0])}"
    eventually(lambda: re.search(login, vm.sshd_log()))


def test_no_other_key_account_or_method_gets_in(scene, vm):
    attempts = [(scene.node_key, "capi"), *((scene.static_key, u) for u in ("root", "capz-jump"))]
    for key, user in attempts:
        # In brackets, ssh lists each method that sshd offers.
        assert "Permission denied (publickey)." in refusal(scene.ssh(key, user, "true"), 255)


def test_a_certificate_only_forwards(scene, vm):
    with scene.certificate() as (_, key):

        def attempt(*arguments, user="capz-jump"):
            return scene.ssh(key, user, *arguments)

        assert succeeds(attempt("-W", f"{vm.address}:22")).startswith("SSH-2.0-OpenSSH")
        for session in ((), ("-tt",), ("id",), ("-s", "sftp")):
            assert "open failed" in refusal(attempt(*session), 255)
        listening = attempt("-N", "-oExitOnForwardFailure=yes", "-R", "8022:127.0.0.1:22")
        assert "remote port forwarding failed" in refusal(listening, 255)
        assert "open failed" in refusal(attempt("-W", "/run/dbus/system_bus_socket"), 255)
        for user in ("capi", "root"):
            assert "Permission denied" in refusal(attempt("id", user=user), 255)


def test_the_log_names_the_person_and_where_they_went(scene, vm):
    alice, tunnel = scene.alice, ("tunnel", "127.0.0.1", "--port", 22, "--grant", HOME)
    with alice.background(*tunnel) as (_, address):
        assert banner(address) == b"SSH-2.0"
        (grant,) = scene.site.all("BastionGrant")

    name = f"user={alice.name},grant={scene.site.namespace}/{grant['metadata']['name']}"
    login = rf"Accepted publickey for capz-jump from .* ID {re.escape(name)} \(serial"
    eventually(lambda: re.search(rf"{login}[\s\S]*target 127.0.0.1 port 22", vm.sshd_log()))


def test_files_and_certificates_arrive_and_commands_run_once(vm):
    additions_end(vm)

    assert vm.run("cat /etc/own/text") == TEXT
    modes = vm.run("stat -c '%U:%G %a' /etc/own/text /etc/own/token")
    assert modes.splitlines() == ["capi:adm 640", "root:root 600"]
    assert certificate() in vm.run("cat /etc/ssl/certs/ca-certificates.crt") + "\n"
    assert vm.run("cat /var/ran") == "hunter2 root /root"
    assert vm.run(f"journalctl --unit={UNIT}").count("command-01 failed") == 1
