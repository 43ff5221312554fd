"""The moves of a sequence on a BastionSet: its owner's edits, and what goes wrong around them."""

import random
from collections import Counter

from capz_bastion.sandbox.azure.wire import STAND_IN
from tests.integration.faults.controller import CrashPoints
from tests.integration.faults.fault_moves import DiesOnce, draw_azure_fault
from tests.integration.faults.fleet import SIZES, template
from tests.integration.faults.set_controller import LISTED
from tests.integration.faults.write_checker import SOURCES
from tests.support.objects import condition_of, is_deleting

# The API server accepts it, and no cluster can have it.
BARRED_SIZE = "Standard_M8ms"


class SetMoves:
    def __init__(self, fleet, seed):
        self.fleet, self.checker, self.clusters = fleet, fleet.checker, list(fleet.clusters)
        self.seed, self.random, self.steps = seed, random.Random(seed), []
        self.size, self.sources, self.selected = SIZES[0], SOURCES[:1], self.clusters
        self.most, self.prunes = self.random.choice([1, 1, "50%", 2]), seed % 3 == 2
        # Each undoes a fault.
        self.repairs = []
        # How often it was seen in a state that the default seeds must reach.
        self.reached = Counter()

    def apply(self):
        """Also creates the set again, if it was deleted."""
        if is_deleting(self.fleet.live()):
            self.stop_faults()
            self.fleet.settle()
        if self.fleet.live() is None and any(map(self.fleet.bastion, self.selected)):
            self.reached["took a Bastion up again"] += 1
        fields = {"maxUnavailable": self.most, "prune": self.prunes}
        self.fleet.write(template(self.size, self.sources), self.selected, **fields)
        return f"{self.size} {self.sources} for {list(map(self.clusters.index, self.selected))}"

    def resize(self):
        self.size = self.random.choice([size for size in SIZES if size != self.size])
        return self.apply()

    def resize_badly(self):
        self.size = BARRED_SIZE
        detail = self.apply()
        for _ in range(3):
            self.passes(self.clusters)
        if condition_of(self.fleet.live(), "UpToDate").get("reason") == "RolloutHalted":
            self.reached["halted"] += 1
        return detail

    def change_sources(self):
        self.sources = self.random.sample(SOURCES, self.random.randint(1, 2))
        return self.apply()

    def select(self):
        self.selected = self.random.sample(self.clusters, self.random.choice([0, 1, 2, 2, 3]))
        return self.apply()

    def select_all(self):
        self.selected = self.clusters
        return self.apply()

    def delete_set(self):
        if self.fleet.spec is None:
            return "no set"
        return self.fleet.delete()

    def fail_list(self):
        """For one pass. What it can't see must not pass for gone."""
        sets, before = self.fleet.sets, self.checker.failed_lists
        sets.unlistable = kind = self.random.choice(LISTED)
        self.fleet.set_pass()
        sets.unlistable = None
        self.reached["failed list"] += self.checker.failed_lists - before
        return kind

    def hang_boots(self):
        """No new VM comes up, as when the size has no capacity."""
        refusal = {"caller": STAND_IN, "method": "PUT", "status": 409, "times": None}
        for controller in self.fleet.clusters.values():
            self.repairs.append(controller.site.fault("/virtualMachines/", **refusal))

    def azure_fault(self):
        index, (name, fault) = self._choose_cluster(), draw_azure_fault(self.random)
        self.repairs.append(self._controller(index).site.fault("", **fault))
        return f"{name} in {index}"

    def crash(self):
        self.fleet.sets.crash_points = DiesOnce(self.random.randrange(3))
        for controller in self.fleet.clusters.values():
            controller.crash_points = DiesOnce(self.random.randrange(6))

    def pause(self):
        site = self._controller(index := self._choose_cluster()).site
        site.patch("Cluster", "demo", {"spec": {"paused": True}})
        self.repairs.append(lambda: site.patch("Cluster", "demo", {"spec": {"paused": False}}))
        return f"cluster {index}"

    def passes(self, clusters):
        self.fleet.set_pass()
        self.fleet.cluster_passes(clusters)

    def stop_faults(self):
        while self.repairs:
            self.repairs.pop()()
        for part in (self.fleet.sets, *self.fleet.clusters.values()):
            part.crash_points = CrashPoints()

    def _choose_cluster(self):
        return self.random.randrange(len(self.clusters))

    def _controller(self, index):
        return self.fleet.clusters[self.clusters[index]]
