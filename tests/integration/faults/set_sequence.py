"""One seeded sequence of edits and faults on a BastionSet: which moves it draws, and its end."""

from tests.integration.faults.fleet import SIZES
from tests.integration.faults.set_moves import BARRED_SIZE, SetMoves
from tests.support.site import snapshot_of

MOVES = {
    "resize": 3,
    "resize_badly": 2,
    "change_sources": 2,
    "select": 3,
    "select_all": 1,
    "delete_set": 3,
    "fail_list": 2,
    "hang_boots": 1,
    "azure_fault": 2,
    "crash": 3,
    "pause": 1,
    "converge": 1,
}
# A failed list matters most when the set has something to write.
EDITS = {"resize", "select", "delete_set"}
LENGTH = 7


class SetSequence(SetMoves):
    def draw(self):
        dice, moves = self.random, []
        for move in dice.choices(list(MOVES), list(MOVES.values()), k=LENGTH):
            moves.append([move, "fail_list"] if move in EDITS and dice.random() < 0.3 else [move])
        moves.insert(dice.randrange(2), ["resize"])
        # Most begin with a way in everywhere, so that a rollout has something to take away.
        start = [["apply"], ["converge"]] if dice.random() < 0.8 else [["apply"]]
        return [*start, *moves, ["converge"]]

    def play(self):
        fleet, before = self.fleet, self._snapshots()
        self.checker.reset(2 if self.most == 2 else 1)
        self._identities, self._proven = {}, {}
        for moves in self.draw():
            self._make(*moves)
        # Pruning is the way to remove them all.
        self.prunes = True
        if self.size == BARRED_SIZE:
            self.size = SIZES[0]
        for move in ("select_all", "converge", "delete_set", "converge"):
            self._make(move)
        assert not any(map(fleet.bastion, self.clusters))
        assert self._snapshots() == before

    def converge(self):
        fleet, checker = self.fleet, self.checker
        self.stop_faults()
        self._repair_barred_size()
        fleet.settle()
        fleet.check_settled()

        identities = fleet.identities()
        for cluster in self._identities.keys() - checker.prunable:
            assert identities.get(cluster) == self._identities[cluster]
        self.reached["left a Bastion standing"] += len(identities.keys() - fleet.selected)
        self.reached["pruned"] += len(self._identities.keys() - identities.keys())
        resized = [c for c, size in self._proven.items() if checker.proven.get(c, size) != size]
        self.reached["replaced several VMs"] += len(resized) > checker.most

        for cluster, controller in fleet.clusters.items():
            bastion = fleet.bastion(cluster)
            sources = bastion["spec"]["azureMachine"]["allowedCIDRs"] if bastion else []
            controller.checker.named, controller.checker.may_reopen = set(sources), False
            if bastion is None:
                checker.proven.pop(cluster, None)
        checker.excused, checker.prunable = set(), set()
        self._identities, self._proven = identities, dict(checker.proven)

    def _repair_barred_size(self):
        """Also where a Bastion has kept it after leaving the set."""
        if BARRED_SIZE in (self.size, *self.checker.asked.values()):
            self.size, self.selected = self.random.choice(SIZES), self.clusters
            self.steps[-1] += f", with {self.apply()}"

    def _make(self, *moves):
        """With no pass between them."""
        for move in moves:
            self.steps.append(move)
            if detail := getattr(self, move)():
                self.steps[-1] += f": {detail}"
        if moves != ("converge",):
            for _ in range(count := self.random.choice([0, 1, 2, 3])):
                self.passes([cluster for cluster in self.clusters if self.random.random() < 0.7])
                self._note_pace()
            self.steps[-1] += f" ({count} passes)"
        self.fleet.check_writes()

    def _note_pace(self):
        asked = {self.checker.asked.get(cluster) for cluster in self.fleet.selected} - {None}
        self.reached["held a cluster back"] += self.size in asked and len(asked) > 1

    def _snapshots(self):
        return [snapshot_of(self.fleet.resources(cluster)) for cluster in self.clusters]
