"""`exec`, `cp` and `collect` through real OpenSSH, with a static key and with a certificate."""

import json
import os
import signal
import stat
import subprocess
import tarfile
from types import SimpleNamespace

import pytest

from capz_bastion.collect.archive import MOST_BYTES
from tests.integration.connect.support import (
    AZURE_LOGIN,
    by_role,
    give_logs,
    install,
    processes_with,
    refusal,
)
from tests.support.lab import eventually
from tests.support.site import HOME, spec_for
from tests.support.terminal import CTRL_C

JUMP = "demo-bastion-0"
GRANT = ("--grant", HOME)
TOKEN = "abcdef.0123456789abcdef"


def incident_with(site, hire, login):
    """Three workers, of which the last is dead, and a control plane machine."""
    alice, is_static = hire("alice"), login == "key"
    keys = [alice.key] if is_static else None
    access = {"certificates": not is_static}
    access |= {"nodeLogin": "RunCommand"} if login == "run command" else {}
    site.start(workers=3).converge(
        spec_for("azureMachine", sshPublicKeys=keys) | {"access": access}
    )
    listed = json.loads(alice.cli("targets", "-o", "json").stdout)["targets"]
    *live, dead = [target for target in listed if target["role"] != "bastion"]
    trust = {"trusts": site if login == "certificate" else None, "keys": keys or ()}
    nodes = {target["name"]: alice.machine(target["name"], target, **trust) for target in live}
    jump = alice.jump_host("jump", JUMP)
    alice.route({JUMP: jump, **nodes})
    return SimpleNamespace(
        site=site, alice=alice, jump=jump, nodes=nodes, workers=[*nodes][1:], dead=dead
    )


@pytest.fixture(params=["key", "certificate"])
def incident(request, site, hire):
    return incident_with(site, hire, request.param)


def assert_nothing_is_left(incident):
    site = incident.site
    assert (site.all("BastionGrant"), incident.alice.keys()) == ([], [])
    assert not site.admits(HOME, "demo-bastion-nsg")
    eventually(lambda: not incident.alice.leftovers(), 10)
    for node in incident.nodes.values():
        eventually(lambda node=node: not processes_with(f"HOME={node.config.parent}"), 10)


def files_in(path):
    with tarfile.open(path) as tar:
        assert all(member.isfile() and ".." not in member.name for member in tar)
        return {m.name.partition("/")[2]: tar.extractfile(m).read().decode() for m in tar}


def test_exec_runs_everywhere_through_one_grant_and_one_login_to_the_bastion(incident):
    alice, dead = incident.alice, incident.dead["name"]
    result = alice.cli("exec", *GRANT, "--", 'basename "$HOME"; printf unfinished >&2')

    assert result.returncode == 1
    assert sorted(result.stdout.splitlines()) == [f"{name}: {name}" for name in incident.nodes]
    assert all(f"{name}: unfinished\n" in result.stderr for name in incident.nodes)
    assert f"Failed on 1 of 4: {dead}" in result.stderr
    assert f"doctor {incident.site.namespace}/demo {dead}" in result.stderr
    assert incident.jump.log.read_text().count("Accepted publickey") == 1
    (record,) = eventually(lambda: incident.site.all("BastionGrantRecord"))
    assert record["spec"]["cidrs"] == [f"{HOME}/32"]
    assert_nothing_is_left(incident)

    words = ["two words", "$HOME", "'", "-n", "--", "*"]
    result = alice.cli("exec", *incident.workers, *GRANT, "-ojson", "--", "printf", "%s|", *words)
    assert result.returncode == 0, result.stderr
    expected = {"succeeded": True, "exitStatus": 0, "error": "", "stderr": "", "truncated": False}
    assert json.loads(result.stdout)["results"] == [
        {"name": name, "stdout": "|".join(words) + "|", **expected} for name in incident.workers
    ]


def test_exec_selects_bounds_and_times_out(site, hire, tmp_path):
    incident = incident_with(site, hire, "key")
    alice, (control_plane, first, second) = incident.alice, incident.nodes

    def results(*arguments):
        result = alice.cli("exec", "-o", "json", *arguments)
        found = {one["name"]: one for one in json.loads(result.stdout)["results"]}
        assert result.returncode == (not all(one["succeeded"] for one in found.values()))
        return found

    assert [*results("--role", "control-plane", "--", "true")] == [control_plane]
    assert results("--role", "bastion", "--", "exit 3").popitem()[1]["exitStatus"] == 3
    site.patch("Machine", second, {"metadata": {"labels": {"rack": "b"}}})
    assert [*results("--selector", "rack in (a, b)", "--", "true")] == [second]
    assert "--selector" in refusal(alice.cli("exec", "-l", "rack in b", "--", "true"))
    assert "NoTarget" in refusal(alice.cli("exec", "-l", "rack=c", "--", "true"))

    # Each waits for the other, so they succeed only side by side.
    meet = f"cd {tmp_path}/met; touch $$; until [ $(ls | wc -l) = 2 ]; do sleep 0.1; done"
    (tmp_path / "met").mkdir()
    assert all(r["succeeded"] for r in results(first, second, "--", meet).values())
    for mark in (tmp_path / "met").iterdir():
        mark.unlink()
    in_turn = results(first, second, "--parallel", "1", "--timeout", "5", "--", meet)
    assert [r["error"] for r in in_turn.values()] == ["timed out after 5 seconds", ""]
    assert_nothing_is_left(incident)

    assert results(first, "--", "head -c 3000000 /dev/zero")[first]["truncated"]
    forged = alice.cli("exec", first, "--", r"printf 'a\tb\rother: \033[2Jok\r\n'")
    assert forged.stdout == f"{first}: a\tb other:  [2Jok\n"

    # The reader of the pipe leaves.
    with alice.background("exec", first, second, *GRANT, "--", "yes") as (process, line):
        assert line.endswith(": y")
        process.stdout.close()
        assert process.wait(60) != 0
    assert_nothing_is_left(incident)


def test_run_command_opens_the_machines_that_it_can(site, hire):
    incident = incident_with(site, hire, "run command")
    spec = site.get("Machine", incident.workers[0])["spec"] | {"providerID": None}
    spec["infrastructureRef"]["name"] = "none"
    site.create("Machine", "demo-stuck", spec=spec)
    result = incident.alice.cli("exec", *incident.workers, "stuck", *GRANT, "--", "echo", "in")
    assert sorted(result.stdout.splitlines()) == [f"{n}: in" for n in incident.workers], result
    assert (result.returncode, "demo-stuck has no address yet" in result.stderr) == (1, True)
    assert_nothing_is_left(incident)


@pytest.mark.parametrize("login", ["key", "certificate"])
def test_exec_through_a_control_plane_node_runs_on_that_node_too(site, hire, login):
    alice, has_ca = hire("alice"), login == "certificate"
    spec = spec_for("controlPlaneNode") | {"access": {"certificates": has_ca}}
    (endpoint,) = site.start(workers=1).converge(spec)["endpoints"]
    trust = {"trusts": site} if has_ca else {"trusts": None, "keys": [alice.key]}
    targets = by_role(alice)
    nodes = {role: alice.machine(role, target, **trust) for role, target in targets.items()}
    worker = targets["worker"]["name"]
    alice.route({endpoint["name"]: nodes["control-plane"], worker: nodes["worker"]})

    result = alice.cli("exec", *GRANT, "--", "basename $HOME")
    assert result.returncode == 0, result.stderr
    assert set(result.stdout.splitlines()) == {f"{t['name']}: {r}" for r, t in targets.items()}

    failed = {"status": {"failureReason": "CreateError", "failureMessage": "no such size"}}
    site.patch("AzureMachine", worker, failed, "/status")
    assert alice.cli("targets").stdout.splitlines()[-1].endswith("no such size")


def test_cp_copies_in_both_directions(incident, tmp_path):
    alice, name = incident.alice, incident.workers[0]
    part, home = name[-5:], incident.nodes[name].config.parent
    (folder := tmp_path / "-up: load").mkdir()
    (folder / "data").write_bytes(data := os.urandom(300_000))

    assert "pass -r" in refusal(alice.cli("cp", *GRANT, folder, f"{part}:"))
    assert incident.site.all("BastionGrantRecord") == []
    up = alice.cli("cp", "-r", *GRANT, folder, f"{part}:there")
    assert (up.returncode, (home / "there/data").read_bytes()) == (0, data), up.stderr
    down = alice.cli("cp", *GRANT, f"{part}:there/data", tmp_path / "back")
    assert (down.returncode, (tmp_path / "back").read_bytes()) == (0, data), down.stderr

    assert "No such file" in refusal(alice.cli("cp", *GRANT, f"{part}:absent", tmp_path))
    dead = incident.dead["name"]
    assert f"demo {dead}" in refusal(alice.cli("cp", *GRANT, f"{dead}:x", tmp_path), 255)
    assert_nothing_is_left(incident)


def test_collect_explains_a_live_and_a_dead_machine(incident, tmp_path):
    site, name, dead = incident.site, incident.workers[0], incident.dead["name"]
    give_logs(incident.nodes[name], f"+ kubeadm join --token {TOKEN}\n\x1b[31mtimed out\x1b[0m\n")
    site.lab.sandbox.azure.set_boot_log(incident.dead["resourceID"], f"panic {TOKEN}\n".encode())
    machine = {"kind": "Machine", "name": name, "namespace": site.namespace}
    site.create("Event", "e", involvedObject=machine, reason="Stuck", message=f"with {TOKEN}")
    site.patch("AzureMachine", name, {"metadata": {"annotations": {"applied": "hunter2"}}})

    path = tmp_path / "out.tar.gz"
    result = incident.alice.cli("collect", name, dead, *GRANT, "-f", path, **AZURE_LOGIN)

    assert (result.returncode, result.stdout) == (0, f"{path}\n"), result.stderr
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    files = files_in(path)
    objects = {"machine.yaml", "azuremachine.yaml", "events.txt"}
    logs = {"cloud-init-output.log", "cloud-init-status.txt", "kubelet.log", "containerd.log"}
    assert set(files) == {
        "missing.txt",
        *(f"{name}/{file}" for file in objects | logs),
        *(f"{dead}/{file}" for file in (*objects, "boot.log")),
    }
    assert files[f"{name}/cloud-init-output.log"].endswith("[masked]\ntimed out\n")
    assert files[f"{name}/cloud-init-status.txt"] == "status: error\n"
    assert files[f"{name}/containerd.log"] == "journal of --unit=containerd\n"
    assert "Machine  Stuck (x1): with abcdef.[masked]" in files[f"{name}/events.txt"]
    assert "conditions:" in files[f"{dead}/azuremachine.yaml"]
    assert files[f"{dead}/boot.log"] == "panic abcdef.[masked]\n"
    missing = files["missing.txt"].splitlines()
    assert {line.partition(":")[0] for line in missing} == {f"{dead}/{file}" for file in logs}
    assert all(line in result.stderr for line in missing)
    assert not [text for text in files.values() if TOKEN in text or "hunter2" in text]
    assert_nothing_is_left(incident)

    again = incident.alice.cli("collect", name, "-f", path, **AZURE_LOGIN)
    assert ("Unwritable" in refusal(again), files_in(path)) == (True, files)


def test_collect_withstands_a_node_and_needs_no_bastion(site, hire, tmp_path):
    incident = incident_with(site, hire, "key")
    alice, (name, _) = incident.alice, incident.workers
    endless = "case $5 in *kubelet) yes ../escape$(seq -s _ 50);; *) echo begun; sleep 600;; esac"
    give_logs(incident.nodes[name], "", journal=endless)
    (folder := tmp_path / "out").mkdir()

    result = alice.cli("collect", name, "--timeout", "8", "-f", folder / "a.tgz", **AZURE_LOGIN)
    assert result.returncode == 0, result.stderr
    files = files_in(folder / "a.tgz")
    assert MOST_BYTES - 400 < len(files[f"{name}/kubelet.log"]) <= MOST_BYTES
    assert files[f"{name}/containerd.log"] == "begun\n"
    assert "kubelet.log: incomplete: stopped" in files["missing.txt"]
    assert "containerd.log: incomplete: timed out" in files["missing.txt"]
    assert [path.name for path in folder.iterdir()] == ["a.tgz"]
    assert_nothing_is_left(incident)

    site.remove()
    result = alice.cli("collect", name, "-f", folder / "b.tgz", **AZURE_LOGIN)
    assert (result.returncode, "has no bastion" in result.stderr) == (0, True), result.stderr
    assert {f"{name}/machine.yaml", f"{name}/boot.log"} <= set(files_in(folder / "b.tgz"))


def test_ctrl_c_leaves_no_process_and_no_grant(incident, tmp_path):
    alice, name = incident.alice, incident.workers[0]
    node, archive = incident.nodes[name], tmp_path / "out.tar.gz"
    started = node.config.parent / "started"
    give_logs(node, "", journal=f"touch {started}; sleep 600")
    install(node, "hang", f"touch {started}; sleep 600")
    # Sparse, and far too large to be copied before the signal.
    (large := tmp_path / "large").touch()
    os.truncate(large, 50 << 30)
    slowly = ("--ssh-option", "Compression=yes")

    for command in (
        ("exec", *GRANT, "--role", "worker", "--", "hang || sleep 600"),
        ("cp", *GRANT, *slowly, large, f"{name}:started"),
        ("collect", *GRANT, name, "-f", archive),
    ):
        with alice.terminal(*command, **AZURE_LOGIN) as terminal:
            terminal.expect("Opening")
            eventually(started.exists)
            terminal.send(CTRL_C)
            assert terminal.wait() == 128 + signal.SIGINT, terminal.screen
            assert "Traceback" not in terminal.screen
        assert_nothing_is_left(incident)
        started.unlink()
    assert not archive.exists()


def test_a_picker_at_a_terminal_and_the_choices_elsewhere(site, hire):
    incident = incident_with(site, hire, "key")
    alice, (first, second) = incident.alice, incident.workers
    ask = ("ssh", "md-0", "--", "basename $HOME")

    with alice.terminal(*ask) as terminal:
        number = terminal.expect(rf"(\d) +{second}")[1]
        terminal.expect("Which one")
        terminal.send("9\n")
        terminal.expect("Which one")
        terminal.send(f"{number}\n")
        terminal.expect(f"{second}\n")
        assert terminal.wait() == 0
    with alice.terminal("exec", "md-0", "--", "echo", "in") as terminal:
        terminal.expect("Which one")
        terminal.send(f"{first[-5:]}\n")
        assert (terminal.wait(), f"{first}: in" in terminal.screen) == (0, True)
    for command in ("doctor", "boot-log"):
        with alice.terminal(command, "md-0", **AZURE_LOGIN) as terminal:
            terminal.expect("Which one")
            terminal.send("1\n")
            assert (terminal.wait(), "Ambiguous" in terminal.screen) == (0, False), terminal.screen
    for key, status in ((CTRL_C, 130), ("\x04", 1)):
        with alice.terminal("ssh", "md-0", *GRANT) as terminal:
            terminal.expect("Which one")
            terminal.send(key)
            assert terminal.wait() == status
    assert site.all("BastionGrantRecord") == []

    # Standard input stays open and silent.
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(alice.command(*ask), env=alice.env, text=True, **pipes) as process:
        assert process.wait(60) == 1
        error = process.stderr.read()
    assert all(word in error for word in ("Ambiguous", first, second))
