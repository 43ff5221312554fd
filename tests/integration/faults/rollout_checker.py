"""Checking a set's writes and its pace by what Azure holds, with no product code or status."""

from contextlib import contextmanager

from tests.integration.faults.hosts import reachable_sizes


class RolloutChecker:
    """A cluster goes by its namespace."""

    def __init__(self, looks):
        self._looks, self.violations = looks, []
        self.failed_lists, self.is_unread = 0, False
        self.reset(most=1)

    def reset(self, most, *, on_demand=False):
        self.most, self._on_demand = most, on_demand
        # The size that each Bastion asks for, and the last that its cluster was reachable with.
        self.asked, self.proven = {}, {}
        self.reachable = set()
        # Those that left the set in the middle of their turn, and those that `prune` may take.
        self.excused, self.prunable = set(), set()
        # The most that were without a way in together.
        self.peak = 0

    @contextmanager
    def checking_object(self, write, obj, changes=None):
        if write.kind not in ("Bastion", "BastionSet", "Event"):
            self.violations.append(f"{write} is not a set's to write")
        if write.kind == "Bastion" and self.is_unread:
            self.violations.append(f"{write} came after a failed list")
        if write.verb == "delete" and obj["metadata"].get("namespace") not in self.prunable:
            self.violations.append(f"{write} deleted what nobody asked to prune")
        yield

    def look_at(self, cluster):
        """After each write to its subscription, so no gap between two looks can hide an outage."""
        if sizes := reachable_sizes(self._looks[cluster]()):
            self.reachable.add(cluster)
            self.proven[cluster] = next(iter(sizes.values()))
        else:
            self.reachable.discard(cluster)
        self.peak = max(self.peak, len(self._cut_off() - self.excused))
        self.check_pace()

    def at_risk(self):
        """The clusters that have lost their VM, or are about to for one that may not boot."""
        untried = {c for c, size in self.proven.items() if self.asked.get(c, size) != size}
        return untried | self._cut_off()

    def check_pace(self):
        if len(counted := self.at_risk() - self.excused) > self.most:
            text = f"{sorted(counted)} are more than {self.most}: {self.asked=} {self.proven=}"
            if text not in self.violations:
                self.violations.append(text)

    def _cut_off(self):
        return set() if self._on_demand else self.proven.keys() - self.reachable
