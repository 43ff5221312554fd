"""Which machines a grant names, where its key lives, and what ssh makes of our configuration."""

import os
import socket
import subprocess
import sys
import time

import pytest
import yaml

from capz_bastion.api.grant import BastionGrant
from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.local_grants import LocalGrant, new_key, remove_outlived
from capz_bastion.connect.needs import Need, targets_to_name
from capz_bastion.connect.routes import all_hosts, with_certificates
from capz_bastion.connect.ssh_config import CertificateLogin, Preferences, include_file
from capz_bastion.connect.targets import Target, choose_target
from capz_bastion.connect.tunnels import Tunnel
from capz_bastion.errors import BastionError
from tests.unit.connect.test_failures import ssh_settings
from tests.unit.connect.test_targets_and_routes import COMPUTE, HUB, INJECTIONS, JUMP_VM, OWNER

CERTIFICATES, RUN_COMMAND = {"certificates": True}, {"nodeLogin": "RunCommand"}
TRUSTING_VM = JUMP_VM | {"machine": "jump-vm", "userCAs": ["SHA256:abc"]}
CONTROL_PLANE = {"name": "cp", "address": "192.0.2.1", "port": 22, "machine": "cp-vm"}


def machine(name, number, role="worker", **fields):
    fields = {"has_machine": True, "resource_id": f"{COMPUTE}/virtualMachines/{name}", **fields}
    return Target(name, f"10.1.0.{number}", role, machine=f"{name}-vm", **fields)


MACHINES = [
    machine("jump", 1, "bastion"),
    machine("cp", 2, "control-plane"),
    machine("node", 3),
    machine("win", 4, os="windows"),
    machine("pool", 5, "pool"),
    machine("orphan", 6, "pool", has_machine=False),
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def bastion(endpoint, rules):
    published = {"spec": {"access": rules}, "status": {"endpoints": [endpoint]}}
    return ClusterAccess.of(OWNER, published, MACHINES)


def grant_for(*targets, uid="1"):
    spec = {"clusterName": OWNER.cluster, "targets": list(targets)}
    return BastionGrant(metadata={"namespace": OWNER.namespace, "uid": uid}, spec=spec)


@pytest.mark.parametrize(
    ("endpoint", "rules", "target", "for_ssh", "for_tunnel"),
    [
        (JUMP_VM, {}, "node", [], []),
        (TRUSTING_VM, CERTIFICATES, "node", ["node"], ["node"]),
        (TRUSTING_VM, CERTIFICATES, "10.1.0.3", ["node"], ["node"]),
        (TRUSTING_VM, CERTIFICATES, "10.9.9.9", [], []),
        (TRUSTING_VM, CERTIFICATES, "jump", [], []),
        (TRUSTING_VM, CERTIFICATES, "pool", ["pool"], ["pool"]),
        (TRUSTING_VM, CERTIFICATES, "orphan", [], []),
        (TRUSTING_VM, RUN_COMMAND, "pool", ["pool"], []),
        (CONTROL_PLANE, CERTIFICATES, "node", ["node"], ["node"]),
        (CONTROL_PLANE, RUN_COMMAND, "cp", ["cp"], ["cp"]),
        (CONTROL_PLANE, RUN_COMMAND, "node", ["node", "cp"], ["node", "cp"]),
        (CONTROL_PLANE, RUN_COMMAND, "win", ["win", "cp"], ["cp"]),
        (CONTROL_PLANE, RUN_COMMAND, "10.9.9.9", [], ["cp"]),
        (HUB, RUN_COMMAND, "node", ["node"], ["node"]),
        (HUB, RUN_COMMAND, "win", ["win"], []),
    ],
)
def test_a_grant_names_the_machines_of_its_command(endpoint, rules, target, for_ssh, for_tunnel):
    access, chosen = bastion(endpoint, rules), choose_target(MACHINES, target)
    through = Tunnel.to_machine(access, chosen, 22, Preferences(), print).session.target
    assert Need.to_log_in(access, [chosen]).targets == for_ssh
    assert Need.to_forward(access, through, chosen).targets == for_tunnel


@pytest.mark.parametrize(
    ("rules", "target"), [({}, "node"), (CERTIFICATES, "jump"), (CERTIFICATES, "10.9.9.9")]
)
def test_a_target_that_cannot_be_named_never_widens_a_grant_to_all_nodes(rules, target):
    with pytest.raises(BastionError, match="--target"):
        targets_to_name(bastion(TRUSTING_VM, rules), [choose_target(MACHINES, target)])


def test_a_grant_names_every_node_that_the_session_may_fail_over_to():
    names = {"cp": True, "node": True, "pool": False}
    endpoints = [
        CONTROL_PLANE | {"name": n, "machine": f"{n}-vm", "ready": names[n]} for n in names
    ]

    def targets(rules, target):
        published = {"spec": {"access": rules}, "status": {"endpoints": endpoints}}
        return Need.to_log_in(ClusterAccess.of(OWNER, published, MACHINES), [target]).targets

    assert targets(CERTIFICATES, None) == ["cp", "node"]
    assert targets(RUN_COMMAND, choose_target(MACHINES, "win")) == ["win", "cp", "node"]


def test_a_grant_for_all_nodes_does_not_stand_in_for_run_command():
    def met(rules, target):
        need = Need.to_log_in(bastion(TRUSTING_VM, rules), [choose_target(MACHINES, target)])
        return [need.is_met_by(g) for g in (grant_for(), grant_for("node", "cp"), grant_for("cp"))]

    assert met(CERTIFICATES, "node") == [True, True, False]
    assert met(RUN_COMMAND, "node") == [False, True, False]
    assert met(CERTIFICATES, "10.9.9.9") == [True, False, False]


def saved(uid="1", *, temporary=False):
    local = LocalGrant.of(grant_for(uid=uid))
    local.save("https://127.0.0.1:1", new_key(), temporary=temporary)
    return local


def test_only_the_last_command_ends_a_temporary_grant_and_none_ends_a_lasting_one():
    for temporary in (False, True):
        first = saved(str(int(temporary)), temporary=temporary)
        second = LocalGrant(first.folder)
        assert second.join()
        assert (first.leave(), second.leave()) == (False, temporary)
        assert first.has_key is first.join() is not temporary
        first.release()


def test_keys_that_are_older_than_any_grant_are_removed():
    old, young = saved("old"), saved("young")
    os.utime(old.folder, (time.time() - 25 * 3600,) * 2)
    remove_outlived()
    assert (old.has_key, young.has_key) == (False, True)


@pytest.mark.parametrize("text", INJECTIONS)
def test_text_from_a_status_reaches_no_file_that_ssh_reads(tmp_path, text):
    with pytest.raises(BastionError, match="not an Ed25519 certificate"):
        saved().save_certificate(f"ssh-ed25519-cert-v01@openssh.com AAAA{text}")
    included(tmp_path, TRUSTING_VM | {"userCAs": [text], "keyFingerprints": [text]}, ["true"])
    assert "evil" not in (tmp_path / "include").read_text().replace(str(tmp_path), "").lower()


def included(tmp_path, endpoint, refresh):
    access = bastion(endpoint, CERTIFICATES)
    login = CertificateLogin(tmp_path, refresh)
    hosts = with_certificates(access, all_hosts(access, None), lambda *_: login)
    (path := tmp_path / "include").write_text(include_file(hosts, Preferences(), tmp_path))
    return lambda host: ssh_settings("-F", path, f"{host}.prod.team.capz")


def test_without_a_certificate_ssh_reads_what_it_read_before(tmp_path):
    access = bastion(TRUSTING_VM, {})
    (before := tmp_path / "before").write_text(
        include_file(all_hosts(access, None), Preferences(), tmp_path)
    )
    settings = included(tmp_path, TRUSTING_VM, ["false"])
    for host in ("jump", "node"):
        assert settings(host) == ssh_settings("-F", before, f"{host}.prod.team.capz")


def test_a_certificate_takes_the_jump_account_and_leaves_the_usual_keys(tmp_path):
    (usual := tmp_path / ".ssh/id_ed25519").parent.mkdir()
    usual.touch()
    # It succeeds only if the odd word arrives as it is.
    word = "a b;$(false)%h#`false`"
    (tmp_path / word).touch()
    settings = included(tmp_path, TRUSTING_VM, ["test", "-e", str(tmp_path / word)])
    certificate = f"certificatefile {tmp_path}/key-cert.pub"
    through = "proxyjump capz-jump@jump.prod.team.capz"
    assert {certificate, through, f"identityfile {usual}"} <= set(settings("node"))
    assert (certificate in settings("capz-jump@jump"), certificate in settings("jump")) == (1, 0)

    untrusting = included(tmp_path, TRUSTING_VM | {"userCAs": []}, ["true"])
    assert {certificate, "proxyjump jump.prod.team.capz"} <= set(untrusting("node"))
    assert certificate not in untrusting("jump")


@pytest.mark.parametrize("word", ['a"b', "a'b", "a\\", "a\nHost *"])
def test_a_context_that_ssh_would_misread_is_refused(tmp_path, word):
    with pytest.raises(BastionError, match="misread"):
        included(tmp_path, TRUSTING_VM, ["true", word])


def test_refreshing_gives_up_on_a_management_cluster_that_hangs(tmp_path):
    saved().release()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster = {"server": f"https://127.0.0.1:{silent.getsockname()[1]}"}
        config = {
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": "t"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        words = [f"--kubeconfig={tmp_path}/kubeconfig", "--context=c"]
        words += [f"--state={os.environ['XDG_STATE_HOME']}", "team", "prod", "node"]
        program = (
            "from capz_bastion.connect import refresh as r; "
            f"r.TIMEOUT_SECONDS = 1; r.main({words!r})"
        )
        result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 1
    assert "trying static keys: the management cluster didn't answer within" in result.stderr
    assert LocalGrant.of(grant_for()).has_key
