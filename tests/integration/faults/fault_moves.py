"""The moves of a sequence in which Azure, the API server or the controller goes wrong."""

import random
import threading
import time
from contextlib import suppress

from capz_bastion.sandbox.azure.wire import STAND_IN
from capz_bastion.sandbox.examples import CLIENT_ID
from capz_bastion.sandbox.standin.arm import ArmError
from tests.integration.faults.controller import CrashPoints
from tests.integration.faults.scene import Scene, api_server
from tests.integration.faults.write_checker import is_our_rule
from tests.support.site import rule

AZURE_FAULTS = {
    "429": {"status": 429, "retryAfter": 0.05},
    "500": {"status": 500},
    "502 from a proxy": {"html": True},
    "504 after it landed": {"when": "after", "status": 504},
    "no answer after it landed": {"when": "after"},
    "failed operation": {"when": "operation"},
    "slowly failed operation": {"when": "operation", "delay": 0.15},
}
# Whose deletions Azure refuses, and of what.
HUNG_DELETIONS = [
    (STAND_IN, "virtualMachines"),
    (STAND_IN, "networkInterfaces"),
    (CLIENT_ID, "bastionHosts|publicIPAddresses"),
    (CLIENT_ID, "subnets|networkSecurityGroups"),
]


class FaultMoves(Scene):
    def drift(self):
        choice, change = self.random.random(), self.random.choice(["delete", "widen", "move"])
        ours = [
            found
            for group in self.resources()
            if group["type"].endswith("/networkSecurityGroups")
            for found in group["properties"]["securityRules"]
            if is_our_rule(found)
        ]
        if not ours:
            return "no rule"
        found = sorted(ours, key=lambda r: r["name"].split("_", 2)[2])[int(choice * len(ours))]
        changes = {"priority": 4000}
        if change == "widen":
            self.checker.widened_unseen = self.is_widened = True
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
        name, fault = draw_azure_fault(self.random)
        self.lifts.append(self.site.fault("", **fault))
        return f"{name} on {fault['method']} x{fault['times']} after {fault['skip']}"

    def refuse_whole_nsg(self):
        """Single rules can still be written, so this is no excuse for a rule that stays."""
        code = self.random.choice(["AuthorizationFailed", "LinkedAuthorizationFailed"])
        refusal = {"method": "PUT", "status": 403, "code": code, "times": None}
        self.repairs.append(self.site.fault("/networkSecurityGroups/[^/]+$", **refusal))
        return code

    def hang_deletions(self):
        caller, kinds = self.random.choice(HUNG_DELETIONS)
        refusal = {"method": "DELETE", "status": self.random.choice([403, 409]), "times": None}
        self.repairs.append(self.site.fault(f"/({kinds})/[^/]+$", caller=caller, **refusal))
        return kinds

    def stale_lists(self):
        dice, left = random.Random(self.random.random()), iter(range(4))

        def stale(kind, earlier):
            if len(earlier) > 1 and dice.random() < 0.5 and next(left, None) is not None:
                return dice.choice(earlier[:-1])
            return None

        self.controller.kube.stale = stale

    def crash(self):
        self.controller.crash_points = DiesOnce(self.random.randrange(6))
        return f"after {self.controller.crash_points.left} more writes"

    def restart_api_server(self):
        """While this controller and all the others are running."""
        lab = self.site.lab
        with api_server:
            restart = threading.Thread(target=lab.run, args=[lab.sandbox.restart_api_server()])
            restart.start()
            while restart.is_alive():
                self.passes(1)
                time.sleep(0.5)


def draw_azure_fault(dice):
    name = dice.choice(list(AZURE_FAULTS))
    fault = AZURE_FAULTS[name] | {
        "method": dice.choice(["PUT", "PUT", "DELETE", "GET"]),
        "skip": dice.randrange(3),
        "times": dice.choice([1, 2, 5]),
    }
    if fault.get("when") == "operation" and fault["method"] == "GET":
        fault["method"] = ""
    return name, fault


class DiesOnce(CrashPoints):
    def __init__(self, left):
        self.left = left

    def dies_after(self, write):
        self.left -= 1
        return self.left == -1
