"""What must hold in a sequence: soon after access has ended, and once the faults have stopped."""

import json
import time

from capz_bastion.api import marks
from tests.integration.faults.grant_checker import open_grants
from tests.integration.faults.scene import SUBNETS, Scene, api_server
from tests.integration.faults.write_checker import (
    CONTROL_PLANE,
    SOURCES,
    bare_host_subnet,
    host_subnet,
    is_tagged,
    openings,
)
from tests.support.objects import condition_of
from tests.support.site import JUMP_VM_KINDS, STRANGER

OWNED = {
    "controlPlaneNode": [],
    "azureMachine": ["networkSecurityGroups", "publicIPAddresses"],
    "azureBastion": ["bastionHosts", "networkSecurityGroups", "publicIPAddresses"],
}
# One may find a write in flight, one repair a failed NSG, and one lose a race with the stand-in.
CLOSING_PASSES = 4


class Checks(Scene):
    def check_closing(self):
        """Only what can fail any call stops. Pauses, hangs, bad specs and lost records stay."""
        self.let_closing_work()
        # Not drawn from `random`: how often this runs depends on races.
        only_closing = (self.seed + len(self.steps)) % 2 == 0
        for attempt in range(CLOSING_PASSES):
            if not self._overdue():
                return f"after {attempt} passes"
            # Azure may have named a time before which we must not try again.
            time.sleep(0.06 * attempt)
            self.site.lab.run(self.controller.one_pass(only_closing=only_closing))
        assert self._overdue() == set(), f"only_closing={only_closing}"
        return f"after {CLOSING_PASSES} passes"

    def converge(self):
        site, controller = self.site, self.controller
        self.check_closing()
        self.stop_faults()
        if self.is_invalid:
            self.is_invalid = False
            with api_server:
                site.write(self.spec)
        site.lab.run(controller.settle())
        assert self.checker.violations == []
        self.lost_finalizers.clear()
        controller.has_only_copy = False
        if self.is_orphaned and self.spec is None:
            assert self.get("Bastion") is None
            assert open_grants(self.resources()) == set()
            return
        self.is_orphaned = self.is_widened = False
        self._remove_forgotten_subnet()
        self.check_demand()
        self._check_azure(self.resources())
        self._check_kubernetes()
        # No write in flight and no last good spec can still admit an earlier spec's sources.
        controller.kube.answers.clear()
        self.checker.named, self.checker.may_reopen = set(), False
        self.permit()

    def check_demand(self):
        """Sets `is_asleep`, in the sequences whose specs can sleep."""

    def _overdue(self):
        """The grants that have a rule, and the sources that we admit, without a reason."""
        resources = self.resources()
        grants = open_grants(resources)
        ended, unserved = grants - set(self.grants), grants if self.spec is None else set()
        dropped = set()
        # Closing leaves a widened rule that Azure Bastion requires to the plan.
        if self.spec and not self.is_widened:
            admitted = {s for subnet, s in openings(resources) if subnet not in SUBNETS.values()}
            dropped = admitted - (set(self.grants.values()) if self.is_invalid else self.named())
        if (ended or unserved or dropped) and self.is_paused():
            # During a move, a grant that is absent may be on its way. Its rule's own expiry counts.
            vanished = {n for n in ended & self.lost_finalizers if not self.get("BastionGrant", n)}
            return ended - vanished
        return ended | unserved | dropped

    def _remove_forgotten_subnet(self):
        """Nothing in Azure says who created it, so without a record we only detach our NSG."""
        if self.checker.forgot_host_subnet and (subnet := bare_host_subnet(self.resources())):
            self.site.destroy(subnet["id"])
            self.records.clear()  # They would call the next one borrowed.
        self.checker.forgot_host_subnet &= bool(host_subnet(self.resources()))

    def _check_kubernetes(self):
        site, jump_vm = self.site, (self.spec or {}).get("azureMachine")
        with api_server:
            bastion = site.get("Bastion")
            objects = [obj["metadata"]["name"] for kind in JUMP_VM_KINDS for obj in site.ours(kind)]
            grants = {g["metadata"]["name"]: g for g in site.all("BastionGrant")}
        # A template, a deployment, and two Secrets unless the user brings one.
        secrets = 2 if jump_vm and "sshPublicKeys" in jump_vm else 0
        assert len(objects) == (2 + secrets if jump_vm else 0), objects
        if self.spec is None:
            assert bastion is None
            return
        ready = [bastion, *(grants[name] for name in self.grants)]
        assert all(condition_of(obj, "Ready")["status"] == "True" for obj in ready), ready
        assert all(marks.FINALIZER in obj["metadata"].get("finalizers", []) for obj in ready), ready
        assert json.loads(bastion["metadata"]["annotations"][marks.RECORD])["claims"]

    def _check_azure(self, resources):
        opened, named = openings(resources), self.named() if self.spec else set()
        subnet = SUBNETS[self.strategy]
        assert open_grants(resources) == set(self.grants if self.spec else ())
        ours = {pair for pair in opened if pair[0] not in SUBNETS.values()}
        assert ours == {(f"our rules for {subnet}", source) for source in named}
        expected = {(subnet, source) for source in named}
        if self.reopens():
            expected |= {(CONTROL_PLANE, source) for source in (*SOURCES, STRANGER)}
        assert opened - ours == expected

        owned = sorted(r["type"].rpartition("/")[2] for r in resources if is_tagged(r))
        needed = OWNED[self.strategy] if self.spec else []
        assert owned == [kind for kind in needed if kind != "bastionHosts" or not self.is_asleep]
        machines = [r["name"] for r in resources if r["type"].endswith("/virtualMachines")]
        has_vm = bool(self.spec and self.strategy == "azureMachine" and not self.is_asleep)
        assert len(machines) == 1 + has_vm, machines
        assert [r["id"] for r in resources if "'Failed'" in repr(r)] == []
        rules = self.site.rules()
        assert all(added.items() <= rules[name].items() for name, added in self.their_rules.items())
