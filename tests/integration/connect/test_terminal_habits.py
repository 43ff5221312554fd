"""Names, hints and refusals, as someone who is used to kubectl expects them."""

import json
import re
import shlex
import sys
from pathlib import Path

import yaml

from tests.integration.connect.support import (
    AZURE_LOGIN,
    WHERE,
    OnCallUser,
    by_role,
    reached,
    refusal,
)
from tests.support.site import HOME, Site, spec_for


def test_every_command_takes_a_namespace_in_the_name_and_hints_run_as_printed(lab, hire, site):
    alice, name = hire("alice"), f"far-{site.namespace}"
    far = Site(lab, name).start(workers=1)
    far.converge(spec_for("azureMachine", sshPublicKeys=[alice.key]))
    full, alice.site = f"{far.namespace}/{name}", far
    worker, jump = by_role(alice)["worker"]["name"], f"{name}-bastion-0"
    alice.route({jump: (jump_host := alice.jump_host("jump", jump)), worker: alice.node("node")})

    assert reached(alice.says("ssh", full, "md-0", *WHERE)) == "node"
    for words in (
        *(["targets"], ["status"], ["grants"], ["history"], ["ssh-config"]),
        *(["grant", "--from", HOME], ["revoke"]),
    ):
        result = alice.says(*words, full)
        assert result.returncode == 0, result.stderr
    for words in (["ssh"], ["targets"], ["status"], ["grant", "--from", HOME], ["revoke"]):
        assert f"write {full}" in refusal(alice.says(*words, name)), words
    assert "leave -n out" in refusal(alice.says("ssh", full, "-n", site.namespace), 2)

    # Only the flags lead to the cluster, so a hint without them would fail.
    path = Path(alice.env.pop("KUBECONFIG"))
    config = yaml.safe_load(path.read_text())
    config["contexts"][0]["name"], config["current-context"] = "my context", "none"
    path.write_text(yaml.safe_dump(config))
    alice.route({jump: jump_host})
    flags = ("--kubeconfig", path, "--context", "my context", "-n", far.namespace)
    failed = refusal(alice.says(*flags, "ssh", name, "md-0"), 255)
    program, *hint = shlex.split(re.search("`(.*)`", failed)[1])
    ran = alice.run([f"{sys.prefix}/bin/{program}", *hint, "-o", "json"], **AZURE_LOGIN)
    assert hint[:3] == ["doctor", full, worker]
    assert worker in json.dumps(json.loads(ran.stdout)["checks"])


def test_a_user_who_may_not_look_elsewhere_learns_nothing_of_it(lab, site, tmp_path):
    name = f"far-{site.namespace}"
    far = Site(lab, name)
    far.write(spec_for("controlPlaneNode"))
    with OnCallUser(site, tmp_path) as on_call:
        error = refusal(on_call.run([sys.executable, "-m", "capz_bastion", "ssh", name]))
    assert ("NoBastion" in error, far.namespace in error) == (True, False)


def test_a_bastion_without_vms_says_so_and_nothing_is_dialled(site, hire):
    site.start(workers=1).converge(spec_for("azureMachine"))
    alice = hire("alice")
    (alice.home / "bin/ssh").write_text(f"#!/bin/sh\ntouch {alice.home}/dialled\n")
    (alice.home / "bin/ssh").chmod(0o700)
    commands = (["ssh"], ["tunnel", "md-0"], ["cp", "md-0:a", "."], ["exec"])

    def refusals():
        for words in commands:
            rest = ["--", "true"] if words == ["exec"] else []
            yield refusal(alice.cli(*words, "--grant", HOME, *rest))

    assert site.lab.cli("suspend", f"{site.namespace}/demo", "--wait").returncode == 0
    assert all(f"`capz-bastion resume {site.namespace}/demo --wait`" in e for e in refusals())
    assert "suspended" in alice.cli("ssh-config").stderr
    site.lab.cli("resume", f"{site.namespace}/demo")
    site.write(spec_for("azureMachine", replicas=0))
    site.condition("HostsReady", "ScaledToZero")
    assert all("azureMachine.replicas" in error for error in refusals())
    assert ((alice.home / "dialled").exists(), site.all("BastionGrantRecord")) == (False, [])
