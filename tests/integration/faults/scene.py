"""What one sequence has asked for and broken so far. Moves change it, and checks read it."""

import json
import random
import threading
from collections import Counter

from capz_bastion.api import marks
from capz_bastion.api.raw import dig
from tests.integration.faults.controller import CrashPoints
from tests.integration.faults.write_checker import CONTROL_PLANE, HOST, JUMP

SUBNETS = {"controlPlaneNode": CONTROL_PLANE, "azureMachine": JUMP, "azureBastion": HOST}

# Held for the tests' own calls to the API server, which all sequences share, and to restart it.
api_server = threading.RLock()


class Scene:
    def __init__(self, controller, seed):
        self.controller, self.site, self.checker = controller, controller.site, controller.checker
        self.seed, self.random, self.steps = seed, random.Random(seed), []
        self.clock = controller.clock
        # How often it was seen in a state that the default seeds must reach.
        self.reached = Counter()
        self.strategy = self.random.choice(list(SUBNETS))
        # The last valid spec, or None while no bastion is wanted.
        self.spec, self.is_invalid = None, False
        # The sources of the grants that are in force, by name.
        self.grants, self.their_rules = {}, {}
        # Each undoes a fault. Those in `lifts` may hit any call, and so can keep a rule open.
        self.lifts, self.repairs = [], []
        # The records with claims that the controller wrote, and the text that moves put there.
        self.records, self.planted = [], set()
        self.lost_finalizers = set()
        self.is_widened = False
        # Whether an on-demand bastion had no host when it last converged.
        self.is_asleep = False
        # Whether a Bastion went without its finalizer, and no other has taken over yet.
        self.is_orphaned = False

    def named(self):
        listed = self.spec[self.strategy]["allowedCIDRs"] if self.spec else []
        return {*listed, *self.grants.values()}

    def reopens(self):
        return self.spec is None or self.spec.get("closePublicSSH") is False

    def permit(self):
        self.checker.named |= self.named()
        self.checker.may_reopen |= self.reopens()

    def get(self, kind, name=None):
        with api_server:
            return self.site.get(kind, name)

    def patch(self, kind, changes, name=None):
        """Does nothing if the object is gone."""
        with api_server:
            if self.site.get(kind, name):
                self.site.patch(kind, name or self.site.name, changes)

    def resources(self):
        return self.site.lab.run(self.controller.resources())

    def is_paused(self):
        on_bastion = dig(self.get("Bastion"), "metadata", "annotations", marks.PAUSED) is not None
        return on_bastion or bool(self.get("Cluster")["spec"].get("paused"))

    def note_record(self):
        record = dig(self.get("Bastion"), "metadata", "annotations", marks.RECORD)
        is_new = record and record not in self.planted and record not in self.records
        if is_new and json.loads(record).get("claims"):
            self.records.append(record)

    def note_orphans(self):
        if "Bastion" in self.lost_finalizers and self.get("Bastion") is None:
            self.is_orphaned = self.checker.forgot_host_subnet = True

    def passes(self, times):
        for _ in range(times):
            self.site.lab.run(self.controller.one_pass(finish=self.random.random() < 0.75))

    def let_closing_work(self):
        while self.lifts:
            self.lifts.pop()()
        self.controller.crash_points = CrashPoints()
        self.controller.kube.stale = lambda kind, earlier: None

    def stop_faults(self):
        self.let_closing_work()
        while self.repairs:
            self.repairs.pop()()
