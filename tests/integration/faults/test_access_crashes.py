"""A controller that dies at every write of a named grant, with a real node behind Run Command."""

import re
from datetime import datetime

import pytest

from capz_bastion.install.manifests import ON_CALL
from capz_bastion.sandbox.sshd import Sshd
from tests.integration.faults.controller import CrashPoints
from tests.integration.faults.grant_checker import open_grants
from tests.integration.faults.test_crashes import DiesAfterEach, DiesBeforeEach
from tests.integration.faults.write_checker import SOURCES
from tests.support.keys import KEY
from tests.support.lab import eventually
from tests.support.objects import condition_of
from tests.support.people import Person, record_of
from tests.support.site import spec_for


class SparesRepeatedScripts(CrashPoints):
    """Only a script's answer shows that it ran, so some controller has to live to report one."""

    def __init__(self, points):
        self.points, self.scripts = points, 1

    def dies_before(self, write):
        return not self._is_spared(write) and self.points.dies_before(write)

    def dies_after(self, write):
        return not self._is_spared(write) and self.points.dies_after(write)

    def _is_spared(self, write):
        return write.name == "runCommand" and self.points.deaths[write] >= self.scripts


@pytest.mark.parametrize("crash_points", [DiesBeforeEach, DiesAfterEach])
def test_no_crash_leaves_a_key_or_an_opening_without_a_record(rig, tmp_path, crash_points):
    controller, lab = rig.cluster(), rig.lab
    site, controller.checker.named = controller.site, set(SOURCES)
    spec = spec_for("controlPlaneNode", allowedCIDRs=SOURCES[:1])
    site.write(spec | {"access": {"nodeLogin": "RunCommand"}})
    lab.run(controller.settle())
    (machine,) = site.all("Machine")
    server = Sshd.node(lab.sandbox.binaries, tmp_path, [KEY])
    node = lab.run(server.__aenter__())
    lab.sandbox.azure.attach_machine(
        site.vm(machine["spec"]["infrastructureRef"]["name"]), node.run_script
    )
    before = node.authorized_keys.read_text()

    def after_a_pass(is_done):
        lab.run(controller.one_pass())
        grant, keys = site.get("BastionGrant", "g") or {}, node.authorized_keys.read_text()
        is_open = open_grants(site.resources()) or grant.get("status", {}).get("certificate")
        record = record_of(site, "g")
        if (is_open or keys != before) and "openedAt" not in record:
            pytest.fail("it opened without a record")
        for stamp in re.findall(r'expiry-time="(\d+)"', keys):
            if datetime.strptime(stamp, "%Y%m%d%H%M%S").astimezone().timestamp() > expiry:
                pytest.fail("the key outlasts its grant")
        return is_done(grant, record)

    try:
        controller.crash_points = SparesRepeatedScripts(points := crash_points())
        Person(site, "alice", ON_CALL).ask(
            "g", cidrs=SOURCES[1:2], targets=[machine["metadata"]["name"]]
        )
        expiry = datetime.fromisoformat(
            site.get("BastionGrant", "g")["spec"]["expiresAt"]
        ).timestamp()
        eventually(
            lambda: after_a_pass(lambda g, _: condition_of(g, "Ready").get("status") == "True")
        )
        assert node.authorized_keys.read_text().count("expiry-time") == 1

        controller.crash_points.scripts = 2
        site.delete("BastionGrant", "g")
        eventually(
            lambda: after_a_pass(lambda g, r: not g and "closedAt" in r and "keysOn" not in r)
        )
        assert node.authorized_keys.read_text() == before
    finally:
        lab.run(server.__aexit__(None, None, None))
    assert controller.checker.violations == []
    died_at = {(write.verb, write.kind) for write in +points.deaths}
    assert died_at >= {
        ("patch", "BastionGrant"),
        ("status", "BastionGrant"),
        ("create", "BastionGrantRecord"),
        ("replace", "BastionGrantRecord"),
        ("PUT", "securityRules"),
        ("DELETE", "securityRules"),
    }
    assert "runCommand" in {write.name for write in +points.deaths}
