"""A worker with the `trust` patch behind a jump VM, after its first boot and after a reboot."""

import re
import shlex

import pytest
import yaml

from tests.boot import kubeadm
from tests.boot.scene import succeeds
from tests.integration.connect.support import refusal
from tests.support.lab import eventually
from tests.support.site import HOME


@pytest.fixture(scope="module")
def powered_on(scene):
    site, lab = scene.site, scene.site.lab
    scene.start_jump_vm()
    printed = lab.cli("trust", site.name, "-n", site.namespace, "-o", "kubectl")
    for line in succeeds(printed).splitlines():
        succeeds(lab.kubectl(*shlex.split(line)[1:]))
    stored = lab.kubectl("get", "kubeadmconfigtemplate/demo-md-0", "-n", site.namespace, "-oyaml")
    config = yaml.safe_load(succeeds(stored))["spec"]["template"]["spec"]
    return scene.start_worker(kubeadm.user_data(site, config))


@pytest.fixture(scope="module", params=["first-boot", "reboot"])
def node(request, scene, powered_on):
    scene.jump.wait_for_cloud_init()
    if request.param == "reboot":
        powered_on.wait_for_cloud_init().reboot()
    return powered_on.wait_for_cloud_init()


def test_a_certificate_gets_a_shell_through_the_jump_vm_though_kubeadm_failed(scene, node):
    assert "kubeadm: not found" in node.run("cat /var/log/cloud-init-output.log")

    with scene.alice.terminal("ssh", scene.targets["worker"]["name"], "--grant", HOME) as terminal:
        terminal.expect(f"capi@{node.name}:~")
        terminal.send("sudo id; exit 7\n")
        terminal.expect(r"uid=0\(root\)")
        assert terminal.wait() == 7

    named = f"from {scene.jump.address} .* ID user={re.escape(scene.alice.name)},grant="
    eventually(lambda: re.search(f"Accepted publickey for capi {named}", node.sshd_log()))
    eventually(lambda: f"target {node.address} port 22" in scene.jump.sshd_log())


def test_a_certificate_without_targets_gets_in_but_forwards_to_no_unix_socket(scene, node):
    with scene.certificate() as (_, key):
        assert succeeds(scene.ssh(key, "capi", "uname -n", guest=node)) == node.name
        to_socket = scene.ssh(key, "capi", "-W", "/run/dbus/system_bus_socket", guest=node)
        assert "open failed" in refusal(to_socket, 255)
        assert "Permission denied" in refusal(scene.ssh(key, "root", "id", guest=node), 255)


def test_a_certificate_for_another_machine_is_refused(scene, node):
    with scene.certificate("--target", scene.targets["control-plane"]["name"]) as (_, key):
        assert "Permission denied" in refusal(scene.ssh(key, "capi", "id", guest=node), 255)
    eventually(lambda: "does not contain an authorized principal" in node.sshd_log())


def test_the_key_that_azure_installs_still_works(scene, node):
    keys = ("-i", scene.static_key, "-i", scene.node_key)
    done = scene.alice.cli("ssh", scene.targets["worker"]["name"], *keys, "--", "uname -n")
    assert succeeds(done) == node.name
