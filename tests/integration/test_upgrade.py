"""Today's release takes over what an earlier one built, and that one's CLI keeps working."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from capz_bastion.api import marks
from capz_bastion.install import manifests
from capz_bastion.planner.access.verification import SETTLING
from capz_bastion.sandbox.standin.kinds import Kind
from capz_bastion.text import timestamp
from tests.support import release
from tests.support.keys import OTHER_KEY
from tests.support.lab import Lab, eventually, refusals
from tests.support.objects import condition_of, name_of
from tests.support.site import HOME, IN_OFFICE, JUMP_VM_KINDS, STRANGER, Site, spec_for

pytestmark = pytest.mark.sandbox

# The last release without access for people.
EARLIER = "ade68d7"
RECORD = Kind(marks.API_VERSION, "BastionGrantRecord")
WAY_IN = {
    "azureMachine": {"nsg": "demo-bastion-nsg"},
    "azureBastion": {"nsg": "demo-azure-bastion-nsg", "port": 443},
    "controlPlaneNode": {},
}
ALICE, ALICES_ADDRESS = "alice@example.com", "198.51.100.8"
HOTEL = "198.51.100.9"


class Upgrade:
    """A cluster for each strategy, in a sandbox where only the earlier release is installed."""

    def __init__(self, lab, earlier):
        self.lab, self._earlier = lab, earlier
        self._go_back()
        self.sites = {strategy: Site(lab).start(wait=False) for strategy in WAY_IN}
        self.jump = self.sites["azureMachine"]
        for site in self.sites.values():
            binding = ("rolebinding", "on-call", "--group=on-call", "-n", site.namespace)
            succeeds(lab.kubectl("create", *binding, f"--clusterrole={manifests.ON_CALL}"))
        kubeconfig = lab.run(lab.sandbox.kubeconfig_for_user(ALICE, ["on-call"]))
        self.on_call = lab.env | {"KUBECONFIG": str(kubeconfig)}

    def _go_back(self):
        lab, install = self.lab, manifests.Install()
        ours = manifests.as_yaml([*manifests.definitions(), *manifests.permissions(install)])
        succeeds(lab.kubectl("delete", "-f", "-", stdin=ours))
        lab.run(lab.sandbox.install_stock_crds())
        self._install(lab.env | self._earlier)
        assert "bastiongrantrecords" not in succeeds(lab.kubectl("get", "crds", "-o", "name"))
        lab.controller_env = lab.env_of(manifests.NAMESPACE, manifests.NAME)
        release.start_controller(lab, lab.controller_env | self._earlier)

    def _install(self, env):
        """As docs/upgrades.md says."""
        lab = self.lab
        printed = succeeds(lab.cli("manifests", env=env))
        succeeds(lab.kubectl("apply", "-f", "-", stdin=printed))
        succeeds(lab.kubectl("wait", "--for=condition=Established", "crds", "--all"))
        succeeds(lab.cli("extend-crd", env=env))

    def upgrade(self):
        """Returns when the policy begins to vouch for new grants."""
        self._install(self.lab.env)
        settled = time.time() + SETTLING.total_seconds()
        self.lab.stop_controller()
        self.lab.start_controller()
        return settled

    def earlier_cli(self, site, *arguments, env=None):
        env = (env or self.on_call) | self._earlier
        return succeeds(self.lab.cli(*arguments, "-n", site.namespace, env=env))

    def on_each(self, work):
        with ThreadPoolExecutor() as pool:
            return dict(zip(WAY_IN, pool.map(work, self.sites.values()), strict=True))

    def grant(self, site, source):
        printed = self.earlier_cli(site, "grant", "demo", "--from", source, "-o", "json")
        return name_of(json.loads(printed))

    def admits(self, source):
        return [site.admits(source, **WAY_IN[strategy]) for strategy, site in self.sites.items()]


@pytest.fixture
def upgrade(tmp_path):
    earlier = release.unpack(EARLIER, tmp_path / "earlier")
    with Lab(tmp_path / "lab") as lab:
        lab.env = {name: value for name, value in lab.env.items() if name != "SSH_AUTH_SOCK"}
        lab.env["HOME"] = str(tmp_path)
        yield Upgrade(lab, earlier)
        print(lab.controller_log[-20_000:])
        assert "Traceback" not in lab.controller_log
        assert refusals(lab.controller_log) == []


def succeeds(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def built(site):
    """All that an upgrade must leave alone. A write to a spec raises the generation."""
    kinds = (*JUMP_VM_KINDS, "Machine", "AzureMachine")
    objects = {
        obj["metadata"]["uid"]: (name_of(obj), obj["metadata"].get("generation"), obj.get("data"))
        for kind in kinds
        for obj in site.all(kind)
    }
    return site.writes(), site.snapshot(), objects, site.ready()["endpoints"]


def record_of(site, grant):
    found = site.lab.run(site.lab.kube.request("GET", RECORD.path(site.namespace)))["items"]
    specs = [record["spec"] for record in found if record["spec"]["grant"] == grant]
    assert len(specs) == 1, found
    return specs[0]


def closed(site, grant):
    record = record_of(site, grant)
    assert record.get("closedAt"), record
    return record


def vms_of(site):
    return {vm["id"] for vm in site.resources("virtualMachines")}


def in_force(site, grant):
    ready = condition_of(site.get("BastionGrant", grant), "Ready")
    assert (ready.get("status"), ready.get("reason")) == ("True", "InForce"), ready
    return True


def read_with_the_earlier_cli(upgrade):
    site, as_cluster = upgrade.jump, "--use-cluster-identity"
    node = name_of(site.all("Machine", f"!{marks.OWNER_LABEL}")[0])
    for_anyone = {
        "status": ("demo",),
        "targets": ("demo",),
        "ssh": ("demo", node, "--print"),
        "ssh-config": ("demo",),
    }
    for_admins = {
        "audit": ("demo", as_cluster),
        "doctor": ("demo", "--from", ALICES_ADDRESS, as_cluster),
        "plan": ("--cluster", "demo", as_cluster),
    }

    def run(command):
        env = upgrade.lab.env if command in for_admins else None
        return command, upgrade.earlier_cli(site, command, *commands[command], env=env)

    commands = for_anyone | for_admins
    with ThreadPoolExecutor(2) as pool:
        return dict(pool.map(run, commands))


def test_an_upgrade_changes_nothing_that_was_built_and_the_earlier_cli_still_works(upgrade):
    sites, jump = upgrade.sites, upgrade.jump
    jump.write_bastion_spec(spec_for("azureMachine"))
    for strategy in ("azureBastion", "controlPlaneNode"):
        sites[strategy].write(spec_for(strategy))
    upgrade.on_each(Site.ready)
    old = upgrade.on_each(lambda site: upgrade.grant(site, HOME))
    expiring = upgrade.on_each(lambda site: upgrade.grant(site, HOTEL))
    assert upgrade.admits(HOME) == upgrade.admits(HOTEL) == [True] * 3
    upgrade.on_each(Site.quiet)
    vms = upgrade.on_each(vms_of)
    before = upgrade.on_each(built)
    assert all(writes for writes, *_ in before.values())

    settled = upgrade.upgrade()

    for strategy, site in sites.items():
        record = eventually(partial(record_of, site, old[strategy]))
        assert not record.get("verified")
        assert (record["state"], record["cidrs"]) == ("InForce", [f"{HOME}/32"])
        assert record["openedAt"]
        assert in_force(site, old[strategy])
    upgrade.on_each(Site.pass_again)
    assert upgrade.on_each(built) == before
    assert upgrade.admits(HOME) == [True] * 3
    assert not condition_of(jump.get("Bastion"), "SourceLost")
    plan = ("plan", "--cluster", "demo", "--use-cluster-identity")
    plans = upgrade.on_each(lambda site: upgrade.earlier_cli(site, *plan, env=upgrade.lab.env))
    assert all("0 to create, 0 to update, 0 to delete" in printed for printed in plans.values()), (
        plans
    )

    # Brought forward only now: a short life could have ended while nothing may be written.
    for strategy, site in sites.items():
        soon = timestamp(datetime.now(UTC) + timedelta(seconds=3))
        site.patch("BastionGrant", expiring[strategy], {"spec": {"expiresAt": soon}})
    for strategy, site in sites.items():
        assert eventually(partial(closed, site, expiring[strategy]))["state"] == "Expired"
    assert (upgrade.admits(HOTEL), upgrade.admits(HOME)) == ([False] * 3, [True] * 3)

    time.sleep(max(settled - time.time(), 0))
    spec = {
        "clusterName": "demo",
        "user": ALICE,
        "publicKey": OTHER_KEY,
        "cidrs": [f"{ALICES_ADDRESS}/32"],
        "expiresAt": timestamp(datetime.now(UTC) + timedelta(hours=1)),
    }
    named = jump.kind("BastionGrant").manifest(
        {"namespace": jump.namespace, "name": "named"}, spec=spec
    )
    succeeds(upgrade.lab.kubectl("create", "-f", "-", stdin=json.dumps(named), env=upgrade.on_call))
    eventually(lambda: in_force(jump, "named") and record_of(jump, "named").get("verified"))

    printed = read_with_the_earlier_cli(upgrade)
    [endpoint] = jump.ready()["endpoints"]
    assert f"{endpoint['address']}:22" in printed["status"]
    assert endpoint["machine"] in printed["targets"]
    assert printed["ssh"].startswith("ssh -F ")
    assert f"ProxyJump {endpoint['name']}." in printed["ssh-config"]
    assert re.search(rf"named +open +{ALICES_ADDRESS}/32", printed["audit"])
    assert f"allows {ALICES_ADDRESS} to" in printed["doctor"]
    # It can't read a grant that has a user, and so expects that grant's rule to go.
    assert "Plan: 0 to create, 0 to update, " in printed["plan"]
    fresh = upgrade.grant(jump, STRANGER)
    assert jump.admits(STRANGER, **WAY_IN["azureMachine"])

    upgrade.on_each(lambda site: upgrade.earlier_cli(site, "revoke", "demo", "--all"))

    for source in (HOME, STRANGER, ALICES_ADDRESS):
        assert upgrade.admits(source) == [False] * 3
    assert upgrade.admits(IN_OFFICE) == [True] * 3
    ended = [(jump, "named"), (jump, fresh), *((sites[s], grant) for s, grant in old.items())]
    for site, grant in ended:
        assert eventually(partial(closed, site, grant))["state"] == "Revoked"
    assert upgrade.on_each(vms_of) == vms
