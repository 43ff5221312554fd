"""One seeded sequence of edits and faults on one cluster, and what must hold through it."""

import random
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from capz_bastion.sandbox.standin.arm import ArmError
from tests.integration.faults.controller import CrashPoints
from tests.integration.faults.write_checker import (
    CONTROL_PLANE,
    HOST,
    JUMP,
    SOURCES,
    is_our_rule,
    is_tagged,
    openings,
)
from tests.support.keys import KEY, OTHER_KEY
from tests.support.objects import condition_of, is_deleting
from tests.support.site import JUMP_VM_KINDS, STRANGER, rule

SUBNETS = {"controlPlaneNode": CONTROL_PLANE, "azureMachine": JUMP, "azureBastion": HOST}
OWNED = {
    "controlPlaneNode": [],
    "azureMachine": ["networkSecurityGroups", "publicIPAddresses"],
    "azureBastion": ["bastionHosts", "networkSecurityGroups", "publicIPAddresses"],
}
AZURE_FAULTS = {
    "429": {"status": 429, "retryAfter": 0.05},
    "500": {"status": 500},
    "502 from a proxy": {"html": True},
    "504 after it landed": {"when": "after", "status": 504},
    "no answer after it landed": {"when": "after"},
    "failed operation": {"when": "operation"},
    "slowly failed operation": {"when": "operation", "delay": 0.15},
}
MOVES = {
    "edit": 4,
    "switch": 2,
    "invalid_edit": 2,
    "remove": 1,
    "grant": 3,
    "end_grant": 2,
    "drift": 3,
    "other_writer": 3,
    "azure_fault": 7,
    "stale_lists": 2,
    "crash": 1,
    "converge": 1,
}
LENGTH = 8
# One sequence in so many restarts the API server, which takes as long as several sequences.
RESTART_EVERY = 50

# Held for the tests' own calls to the API server, which all sequences share, and to restart it.
api_server = threading.RLock()


class Sequence:
    def __init__(self, controller, seed):
        self.controller, self.site, self.checker = controller, controller.site, controller.checker
        self.seed, self.random, self.steps = seed, random.Random(seed), []
        self.strategy = self.random.choice(list(SUBNETS))
        # The last valid spec, or None while no bastion is wanted.
        self.spec, self.is_invalid = None, False
        self.grants, self.their_rules, self.lifts = {}, {}, []

    def play(self):
        site, before = self.site, self.site.snapshot()
        moves = self.random.choices(list(MOVES), list(MOVES.values()), k=LENGTH)
        moves.insert(self.random.randrange(2), "edit")
        if self.random.random() < 0.4:
            moves.insert(2, "converge")
        if self.seed % RESTART_EVERY == 0:
            moves.insert(3, "restart_api_server")
        # Half of the last removals meet faults too.
        moves += ["converge", *self.random.choice([[], ["azure_fault", "stale_lists"]]), "remove"]
        for move in moves:
            self.steps.append(move)
            if detail := getattr(self, move)():
                self.steps[-1] += f": {detail}"
            if move not in ("converge", "azure_fault", "stale_lists", "crash"):
                self._pass(self.random.choice([0, 1, 1, 2]))
            assert self.checker.violations == []

        while self.grants:
            self._revoke(next(iter(self.grants)))
        self.converge()
        for name in self.their_rules:
            site.destroy(site.rule_id(name))
        assert site.snapshot() == before
        with api_server:
            for expired in site.all("BastionGrant"):
                assert not expired["metadata"].get("finalizers"), expired
                site.delete("BastionGrant", expired["metadata"]["name"])

    # What users do

    def edit(self):
        fields = {"allowedCIDRs": self.random.sample(SOURCES[:4], self.random.randint(1, 2))}
        if self.strategy == "azureMachine":
            fields["sshPublicKeys"] = [self.random.choice([KEY, KEY, OTHER_KEY])]
        closing = self.random.choice([{}, {}, {"closePublicSSH": True}, {"closePublicSSH": False}])
        if self.spec is None:
            self._finish_removal()
        self.spec, self.is_invalid = {self.strategy: fields, **closing}, False
        self._permit()
        with api_server:
            self.site.write(self.spec)
        return f"{self.strategy} {fields['allowedCIDRs']} {closing}"

    def switch(self):
        self.strategy = self.random.choice([name for name in SUBNETS if name != self.strategy])
        return self.edit()

    def invalid_edit(self):
        """One that the API server accepts, and that would admit the stranger's address."""
        if self.spec is None:
            return "no bastion"
        spec = self.random.choice(
            [
                {"controlPlaneNode": {"securityGroup": {"name": "not-that-one"}}},
                {"azureMachine": {"sshPublicKeys": [KEY], "failureDomains": ["9"]}},
                {"azureMachine": {"azureMachineTemplates": [{"name": "missing"}]}},
            ]
        )
        next(iter(spec.values()))["allowedCIDRs"] = [STRANGER]
        self.is_invalid = True
        with api_server:
            self.site.write(spec)
        return next(iter(spec))

    def remove(self):
        if self.spec is None:
            return "no bastion"
        self.spec, self.is_invalid = None, False
        self._permit()
        with api_server:
            self.site.delete("Bastion")
        return None

    def grant(self):
        name, source = f"grant-{self.seed}-{len(self.steps)}", self.random.choice(SOURCES[3:])
        self.grants[name] = source
        self._permit()
        spec = {"clusterName": self.site.name, "cidrs": [source], "expiresAt": _in_minutes(60)}
        with api_server:
            self.site.create("BastionGrant", name, spec=spec)
        return f"{name} for {source}"

    def end_grant(self):
        if not self.grants:
            return "no grant"
        name = self.random.choice(list(self.grants))
        if self.random.random() < 0.5:
            self._revoke(name)
            return f"{name} is revoked"
        del self.grants[name]
        with api_server:
            self.site.patch("BastionGrant", name, {"spec": {"expiresAt": _in_minutes(-1)}})
        return f"{name} expires"

    # What goes wrong

    def drift(self):
        choice, change = self.random.random(), self.random.choice(["delete", "widen", "move"])
        ours = [
            found
            for group in self.site.resources("networkSecurityGroups")
            for found in group["properties"]["securityRules"]
            if is_our_rule(found)
        ]
        if not ours:
            return "no rule"
        found = sorted(ours, key=lambda r: r["name"].split("_", 2)[2])[int(choice * len(ours))]
        changes = {"priority": 4000}
        if change == "widen":
            self.checker.widened_unseen = True
            changes = {"access": "Allow", "sourceAddressPrefix": "*", "sourceAddressPrefixes": []}
        # Azure refuses what would break an Azure Bastion, or has lost a race with us.
        with suppress(ArmError):
            if change == "delete":
                self.site.destroy(found["id"])
            else:
                body = {"properties": found["properties"] | changes}
                self.site.lab.run(self.site.lab.arm.put(found["id"], body, found["etag"]))
        return f"{change} {found['name'].split('_', 2)[2]}"

    def other_writer(self):
        """Rewrites the control plane's whole NSG with one more rule, as CAPZ does."""
        name, port = f"theirs-{len(self.steps)}", self.random.choice(["22", "20-30", "8080"])
        priority = self.random.choice([500, 1000, 2000, 2100, 2190, 2199, 3000])
        group = self.site.azure(
            self.site.network(f"networkSecurityGroups/{self.site.control_plane_nsg}")
        )
        rules = group["properties"]["securityRules"]
        while priority in (found["properties"]["priority"] for found in rules):
            priority -= 1
        added = rule(priority, destinationPortRange=port)
        rules.append({"name": name, "properties": added})
        try:
            self.site.lab.run(self.site.lab.arm.put(group["id"], group, group["etag"]))
        except ArmError as error:
            assert error.status == 412 or error.busy, error
            return "lost the race"
        self.their_rules[name] = added
        return f"opens {port} at {priority}"

    def azure_fault(self):
        name = self.random.choice(list(AZURE_FAULTS))
        fault = AZURE_FAULTS[name] | {
            "method": self.random.choice(["PUT", "PUT", "DELETE", "GET"]),
            "skip": self.random.randrange(3),
            "times": self.random.choice([1, 2, 5]),
        }
        if fault.get("when") == "operation" and fault["method"] == "GET":
            fault["method"] = ""
        self.lifts.append(self.site.fault("", **fault))
        return f"{name} on {fault['method']} x{fault['times']} after {fault['skip']}"

    def stale_lists(self):
        dice, left = random.Random(self.random.random()), iter(range(4))

        def stale(kind, earlier):
            if len(earlier) > 1 and dice.random() < 0.5 and next(left, None) is not None:
                return dice.choice(earlier[:-1])
            return None

        self.controller.kube.stale = stale

    def crash(self):
        self.controller.crash_points = _DiesOnce(self.random.randrange(6))
        return f"after {self.controller.crash_points.left} more writes"

    def restart_api_server(self):
        """While this controller and all the others are running."""
        lab = self.site.lab
        with api_server:
            restart = threading.Thread(target=lab.run, args=[lab.sandbox.restart_api_server()])
            restart.start()
            while restart.is_alive():
                self._pass(1)
                time.sleep(0.5)

    # After the faults have stopped

    def converge(self):
        site, controller = self.site, self.controller
        self.stop_faults()
        if self.is_invalid:
            self.is_invalid = False
            with api_server:
                site.write(self.spec)
        site.lab.run(controller.settle())
        assert self.checker.violations == []
        self._check_azure(site.resources())
        with api_server:
            bastion = site.get("Bastion")
            objects = [obj["metadata"]["name"] for kind in JUMP_VM_KINDS for obj in site.ours(kind)]
            grants = {g["metadata"]["name"]: g for g in site.all("BastionGrant")}
        # Two Secrets, a template and a deployment.
        assert len(objects) == (4 if "azureMachine" in (self.spec or {}) else 0), objects
        if self.spec is None:
            assert bastion is None
        else:
            ready = [bastion, *(grants[name] for name in self.grants)]
            assert all(condition_of(obj, "Ready")["status"] == "True" for obj in ready), ready
        # No write in flight and no last good spec can still admit an earlier spec's sources.
        controller.kube.answers.clear()
        self.checker.named, self.checker.may_reopen = set(), False
        self._permit()

    def stop_faults(self):
        while self.lifts:
            self.lifts.pop()()
        self.controller.crash_points, self.controller.kube.stale = (
            CrashPoints(),
            lambda kind, earlier: None,
        )

    def _check_azure(self, resources):
        opened, named = openings(resources), self._named() if self.spec else set()
        subnet = SUBNETS[self.strategy]
        ours = {pair for pair in opened if pair[0] not in SUBNETS.values()}
        assert ours == {(f"our rules for {subnet}", source) for source in named}
        expected = {(subnet, source) for source in named}
        if self._reopens():
            expected |= {(CONTROL_PLANE, source) for source in (*SOURCES, STRANGER)}
        assert opened - ours == expected

        owned = sorted(r["type"].rpartition("/")[2] for r in resources if is_tagged(r))
        assert owned == (OWNED[self.strategy] if self.spec else [])
        machines = [r["name"] for r in resources if r["type"].endswith("/virtualMachines")]
        assert len(machines) == 1 + bool(self.spec and self.strategy == "azureMachine"), machines
        assert [r["id"] for r in resources if "'Failed'" in repr(r)] == []
        rules = self.site.rules()
        assert all(added.items() <= rules[name].items() for name, added in self.their_rules.items())

    def _named(self):
        listed = self.spec[self.strategy]["allowedCIDRs"] if self.spec else []
        return {*listed, *self.grants.values()}

    def _reopens(self):
        return self.spec is None or self.spec.get("closePublicSSH") is False

    def _permit(self):
        self.checker.named |= self._named()
        self.checker.may_reopen |= self._reopens()

    def _revoke(self, name):
        del self.grants[name]
        with api_server:
            self.site.delete("BastionGrant", name)

    def _finish_removal(self):
        with api_server:
            going = is_deleting(self.site.get("Bastion"))
        if going:
            self.converge()
        # A bastion that is new has no deny to lift.
        if not self.controller.kube.answers:
            self.checker.may_reopen = False

    def _pass(self, times):
        for _ in range(times):
            self.site.lab.run(self.controller.one_pass(finish=self.random.random() < 0.75))


class _DiesOnce(CrashPoints):
    def __init__(self, left):
        self.left = left

    def dies_after(self, write):
        self.left -= 1
        return self.left == -1


def _in_minutes(minutes):
    return (datetime.now(UTC) + timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")
