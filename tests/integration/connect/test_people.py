"""People get in under their own names, with real OpenSSH and nothing but their group's role."""

import csv
import json
import shutil
import stat
import subprocess
import time
from datetime import UTC, datetime, timedelta

from capz_bastion.install.manifests import APPROVER, AUDITOR
from capz_bastion.text import timestamp
from tests.integration.connect.support import (
    WHERE,
    banner,
    by_role,
    reached,
    refusal,
)
from tests.support.lab import eventually
from tests.support.site import HOME, Site, spec_for

JUMP = "demo-bastion-0"
CERTIFICATES = {"access": {"certificates": True}}
KEYLESS_JUMP_VM = spec_for("azureMachine", sshPublicKeys=None)


def succeeds(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def granted(person, *arguments):
    return json.loads(succeeds(person.cli("grant", *arguments, "-o", "json")))


def logins(sshd):
    return [line for line in sshd.log.read_text().splitlines() if line.startswith("Accepted pub")]


def records(person, *arguments):
    return json.loads(succeeds(person.says("history", *arguments, "-o", "json")))["records"]


def wait_until(moment):
    time.sleep(max(0, datetime.fromisoformat(moment).timestamp() + 1 - time.time()))


def copy_of_login(person, folder):
    """The person keeps their key and certificate, so that only an sshd can refuse them."""
    (key,) = person.keys()
    return shutil.copytree(key.parent, person.home / folder) / "key"


def log_in_with(person, key, sshd, *arguments, user="capi"):
    options = ("BatchMode=yes", "IdentitiesOnly=yes", "StrictHostKeyChecking=no")
    options += ("UserKnownHostsFile=/dev/null", "IdentityAgent=none")
    where = ("-p", str(sshd.port), f"{user}@127.0.0.1")
    command = ["ssh", "-F", "/dev/null", *(f"-o{o}" for o in options), "-i", key, *where]
    return person.run([*command, *(arguments or WHERE)])


def test_one_command_gets_a_new_member_onto_a_trusting_node_and_a_keyless_one(site, hire):
    access = {"certificates": True, "nodeLogin": "RunCommand", "maxDuration": "20m"}
    site.start(workers=1).converge(KEYLESS_JUMP_VM | {"access": access})
    alice, vms = hire("alice"), {vm["id"] for vm in site.resources("virtualMachines")}
    targets = by_role(alice)
    worker, control_plane = targets["worker"]["name"], targets["control-plane"]["name"]
    jump = alice.jump_host("jump", JUMP)
    keyless = alice.machine("keyless", targets["worker"], trusts=None)
    trusting = alice.machine("trusting", targets["control-plane"], trusts=site)
    alice.route({JUMP: jump, worker: keyless, control_plane: trusting})
    assert "--grant" in refusal(alice.cli("ssh", worker, *WHERE), 255)

    result = alice.cli("ssh", worker, "--grant", HOME, "--reason", "kubelet is down", *WHERE)
    assert reached(result) == "keyless"
    assert "Run Command" in result.stderr
    eventually(lambda: "cert-authority" not in keyless.authorized_keys.read_text())

    # Its Run Command fails, but it trusts the CA.
    lift = site.fault("runCommand", status=403, code="AuthorizationFailed", times=None)
    result = alice.cli("ssh", control_plane, "--grant", "none", *WHERE)
    assert reached(result) == "trusting"
    assert "warning: RunCommandFailed" in result.stderr
    lift()

    for sshd, count in ((jump, 2), (keyless, 1), (trusting, 1)):
        assert [f" ID user={alice.name},grant=" in line for line in logins(sshd)] == [True] * count
    assert all(line.startswith("Accepted publickey for capz-jump ") for line in logins(jump))
    assert {vm["id"] for vm in site.resources("virtualMachines")} == vms
    assert (alice.keys(), site.all("BastionGrant")) == ([], [])
    assert not site.admits(HOME, "demo-bastion-nsg")
    assert "gives no shell on a jump VM" in refusal(alice.cli("ssh", "--grant", HOME))

    first, second = eventually(lambda: len(found := records(alice, "demo")) == 2 and found)
    assert (first["user"], first["verified"], first["revokedBy"]) == (alice.name, True, alice.name)
    assert (first["reason"], first["targets"]) == ("kubelet is down", [worker])
    assert (first["cidrs"], second["cidrs"]) == ([f"{HOME}/32"], [])


def test_commands_share_a_grant_and_plain_ssh_follows_its_certificate(site, hire, tmp_path):
    alice, bob = hire("alice"), hire("bob")
    site.start(workers=1).converge(spec_for("azureMachine", sshPublicKeys=[bob.key]) | CERTIFICATES)
    target = by_role(alice)["worker"]
    worker, jump = target["name"], alice.jump_host("jump", JUMP)
    node = alice.machine("node", target, trusts=site, keys=[bob.key])
    for person in (alice, bob):
        person.route({JUMP: jump, worker: node})

    # The grant of `--grant` ends with the last command that uses it, not with the first.
    with alice.background("ssh", worker, "--grant", HOME, "--", "echo in; cat") as (shell, line):
        assert line == "in"
        (key,) = alice.keys()
        assert stat.S_IMODE(key.stat().st_mode) == 0o600
        with alice.background("tunnel", "127.0.0.1", "--port", node.port) as (tunnel, address):
            shell.stdin.close()
            assert shell.wait() == 0
            assert banner(address) == b"SSH-2.0"
            again = alice.cli("ssh", worker, "--grant", HOME, *WHERE, TMPDIR=alice.home / "t m p")
            assert reached(again) == "node"
            assert len(site.all("BastionGrant")) == 1
        assert tunnel.wait() == 143
    assert (alice.keys(), site.all("BastionGrant")) == ([], [])

    # Both are written before there is a grant, and stay with this kubeconfig.
    include = tmp_path / "include"
    include.write_text(succeeds(alice.cli("ssh-config")) + alice.config.read_text())
    printed = succeeds(alice.cli("ssh", worker, "--print", *WHERE))
    elsewhere = {"KUBECONFIG": "/nonexistent"}
    plain = ["ssh", "-F", include, alice.alias(worker), *WHERE]
    assert "Permission denied" in refusal(alice.run(plain), 255)

    # A certificate never outlasts its grant, so an extension shows a renewal within seconds.
    grant = granted(alice, "--for", "8s")
    name, first_end = grant["metadata"]["name"], grant["status"]["certificateExpiresAt"]
    later = {"spec": {"expiresAt": timestamp(datetime.now(UTC) + timedelta(minutes=30))}}
    extend = ("patch", "bastiongrant", name, "--type=merge", "-p", json.dumps(later))
    succeeds(site.lab.kubectl(*extend, env=alice.env))
    wait_until(first_end)
    assert reached(alice.run(plain, **elsewhere)) == "node"
    assert reached(alice.run(["sh", "-c", printed], **elsewhere)) == "node"
    succeeds(alice.run(["scp", "-F", include, include, f"{alice.alias(worker)}:copied"]))
    assert (alice.home / "node/copied").read_text() == include.read_text()
    assert reached(alice.cli("ssh", worker, "--grant", "none", *WHERE)) == "node"
    assert [g["metadata"]["name"] for g in site.all("BastionGrant")] == [name]

    assert reached(bob.cli("ssh", "--grant", HOME, *WHERE)) == "jump"
    (only_a_source,) = eventually(lambda: records(bob, "--user", bob.name))
    assert only_a_source["keyFingerprint"] == "", "a certificate would be good for every node"

    # Static keys work beside a grant, and when the management cluster is down.
    granted(bob)
    assert reached(bob.cli("ssh", *WHERE)) == "jump"
    include.write_text(succeeds(bob.cli("ssh-config")) + bob.config.read_text())
    assert reached(bob.run(["ssh", "-F", include, bob.alias(JUMP), *WHERE])) == "jump"
    bob.lose_the_management_cluster()
    assert reached(bob.run(plain)) == "node"
    for sshd in (jump, node):
        assert logins(sshd)[-1].startswith("Accepted publickey for capi ")
        assert "CERT" not in logins(sshd)[-1]


def test_a_certificate_opens_only_its_cluster_and_targets_until_its_end(site, hire):
    site.start(workers=1).converge(KEYLESS_JUMP_VM | CERTIFICATES)
    other = Site(site.lab).start(workers=1)
    other.converge(spec_for("controlPlaneNode") | CERTIFICATES)
    alice = hire("alice")
    targets = by_role(alice)
    jump = alice.jump_host("jump", JUMP)
    named = alice.machine("named", targets["worker"], trusts=site)
    unnamed = alice.machine("unnamed", targets["control-plane"], trusts=site)
    # It has the same host name, so only its CA differs.
    foreign = alice.machine("foreign", targets["worker"], trusts=other)

    grant = granted(alice, "--target", "demo-md", "--for", "12s")
    key, forward = copy_of_login(alice, "kept"), ("-W", f"127.0.0.1:{named.port}")
    assert grant["spec"]["targets"] == [targets["worker"]["name"]]
    for sshd in (unnamed, foreign, jump):
        assert "Permission denied" in refusal(log_in_with(alice, key, sshd), 255)
    shell = log_in_with(alice, key, jump, user="capz-jump")
    assert "open failed" in refusal(shell, 255)
    assert log_in_with(alice, key, jump, *forward, user="capz-jump").stdout.startswith("SSH-2.0")
    assert reached(log_in_with(alice, key, named)) == "named"

    wait_until(grant["spec"]["expiresAt"])
    assert "Permission denied" in refusal(log_in_with(alice, key, named), 255)
    late = log_in_with(alice, key, jump, *forward, user="capz-jump")
    assert "Permission denied" in refusal(late, 255)
    alice.cli("ssh", "demo-md", *WHERE)
    assert alice.keys() == [], "the next command removes the key of a grant that has ended"


def test_certificates_work_through_a_control_plane_node_and_azure_bastion(site, hire):
    site.start(workers=1)
    (endpoint,) = site.converge(spec_for("controlPlaneNode") | CERTIFICATES)["endpoints"]
    alice = hire("alice")
    targets = by_role(alice)
    worker, control_plane = targets["worker"]["name"], targets["control-plane"]["name"]
    hop = alice.machine("hop", targets["control-plane"], trusts=site)
    node = alice.machine("node", targets["worker"], trusts=site)
    alice.route({endpoint["name"]: hop, control_plane: hop, worker: node})
    assert reached(alice.cli("ssh", "--grant", "none", *WHERE)) == "hop"

    granted(alice, "--target", worker)
    assert reached(alice.cli("ssh", worker, *WHERE)) == "node"
    include = alice.home / "include"
    include.write_text(succeeds(alice.cli("ssh-config")) + alice.config.read_text())
    plain = ["ssh", "-F", include, alice.alias(worker), *WHERE]
    assert reached(alice.run(plain)) == "node"
    assert f"only for {worker}" in refusal(alice.cli("ssh", control_plane, *WHERE), 255)
    succeeds(alice.cli("revoke"))
    assert alice.keys() == []

    # Without the CA on the nodes, the hop needs Run Command too.
    site.converge(spec_for("controlPlaneNode") | {"access": {"nodeLogin": "RunCommand"}})
    keyless = alice.machine("keyless", targets["control-plane"], trusts=None)
    alice.route({endpoint["name"]: keyless, worker: node})
    alice.forget_host_keys()
    assert reached(alice.cli("ssh", worker, "--grant", HOME, *WHERE)) == "node"
    assert f"user={alice.name}," in logins(keyless)[0]

    site.converge(spec_for("azureBastion", sku="Standard", enableTunneling=True) | CERTIFICATES)
    alice.install_az()
    alice.env |= {"CAPZ_BASTION_SSH_OVERRIDES": "", "AZ_LEADS_TO": str(node.port)}
    assert reached(alice.cli("ssh", worker, "--grant", HOME, *WHERE)) == "node"
    include.write_text(succeeds(alice.cli("ssh-config")) + alice.config.read_text())
    granted(alice)
    assert reached(alice.run(plain)) == "node"
    assert [f"user={alice.name}," in line for line in logins(node)] == [True] * 5


def test_an_approval_lets_a_waiting_ssh_go_on_and_its_text_stays_text(site, hire):
    access = {"certificates": True, "requireApproval": True, "requireReason": True}
    site.start(workers=1).converge(KEYLESS_JUMP_VM | {"access": access})
    name, reason = "=1+1 x,grant=y\nAccepted publickey \x1b[31m", '@SUM(1)"\r\nforged;=2\x1b[2J'
    alice, bob, auditor = hire(name), hire("bob", APPROVER), hire("carol", AUDITOR)
    target = by_role(alice)["worker"]
    node = alice.machine("node", target, trusts=site)
    alice.route({JUMP: alice.jump_host("jump", JUMP), target["name"]: node})
    assert "requireReason" in refusal(alice.cli("ssh", "demo-md", "--grant", HOME))
    unapproved = alice.cli("grant", "--reason", "brief", "--for", "3s")
    assert "expired before anyone approved" in refusal(unapproved)

    command = alice.command("ssh", "demo-md", "--grant", HOME, "--reason", reason, *WHERE)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=alice.env, text=True, **pipes) as ssh:
        try:
            hint = next(line for line in ssh.stderr if "capz-bastion approve" in line)
            approve = hint.partition("capz-bastion ")[2].split()
            (pending,) = json.loads(succeeds(auditor.cli("grants", "-o", "json")))["grants"]
            assert (pending["user"], pending["reason"]) == (alice.name, reason)
            assert (pending["state"], pending["verified"]) == ("AwaitingApproval", True)
            listed = succeeds(bob.says("grants"))
            assert "your own" in refusal(alice.says(*approve))
            assert "KubernetesForbidden" in auditor.says(*approve).stderr
            assert not site.admits(HOME, "demo-bastion-nsg")
            shown = succeeds(bob.says(*approve))
            output, errors = ssh.communicate(timeout=90)
        finally:
            ssh.terminate()
    assert (ssh.returncode, output) == (0, f"{alice.home / 'node'}\n"), errors
    assert target["name"] in shown
    assert f"{HOME}/32" in shown
    (login,) = logins(node)
    assert " ID user=%3D1+1%20x%2Cgrant%3Dy%0AAccepted%20publickey%20%1B%5B31m@" in login

    eventually(lambda: [r for r in records(auditor) if r["closesAt"] and r["revokedBy"]])
    table, sheet = (succeeds(auditor.cli("history", "-o", form)) for form in ("text", "csv"))
    for text, lines in ((listed, 2), (shown, 8), (table, 4), (sheet, 4)):
        assert [line.isprintable() for line in text.split("\n")[:-1]] == [True] * lines, text
    denied, expired, used = csv.DictReader(sheet.splitlines())
    assert (denied["state"], denied["openedAt"], expired["openedAt"]) == ("DeniedByPolicy", "", "")
    assert (used["user"][:5], used["reason"]) == ("'=1+1", "'@SUM(1)\"  forged;'=2 [2J")
    assert (used["approvedBy"], used["closedAt"]) == (bob.name, "")


def test_revoking_a_person_ends_their_access_on_every_cluster(site, hire):
    paused = Site(site.lab)
    for cluster in (site, paused):
        cluster.start().converge(spec_for("controlPlaneNode") | CERTIFICATES)
    alice, bob = hire("alice"), hire("bob")
    granted(bob)
    for cluster in (site, paused):
        granted(alice, "--from", HOME, "-n", cluster.namespace)
    granted(alice, "-n", paused.namespace)
    paused.patch("Cluster", "demo", {"spec": {"paused": True}})

    said = succeeds(bob.says("revoke", "-A", "--user", alice.name))
    limit = timestamp(datetime.now(UTC) + timedelta(minutes=5))
    assert [said.count(f"{cluster.namespace}/demo: ") for cluster in (site, paused)] == [1, 2]
    last = said.partition("the last certificate lives until ")[2].strip()
    assert timestamp(datetime.now(UTC)) < last <= limit
    assert not site.admits(HOME)
    assert not paused.admits(HOME)
    # No grant of hers is left to be renewed.
    left = [grant for cluster in (site, paused) for grant in cluster.all("BastionGrant")]
    assert [grant["spec"]["user"] for grant in left] == [bob.name]

    def all_recorded():
        found = records(bob, "-A", "--user", alice.name, "--since", "1h")
        assert [(r["state"], r["revokedBy"]) for r in found] == [("Revoked", bob.name)] * 3
        return all(r["closesAt"] for r in found) and max(r["closesAt"] for r in found)

    assert eventually(all_recorded) == last

    spec = {"clusterName": "demo", "cidrs": [HOME], "expiresAt": limit}
    site.create("BastionGrant", "nameless", spec=spec)
    again = bob.cli("revoke", "--user", alice.name)
    assert f"grant nameless for {HOME} names no user" in again.stderr

    alice.leave_groups()
    for command in (("grant",), ("ssh", "--grant", "none")):
        assert "KubernetesForbidden" in refusal(alice.cli(*command))
