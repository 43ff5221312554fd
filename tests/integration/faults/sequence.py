"""One seeded sequence of edits and faults on one cluster: which moves it draws, and its end."""

from tests.integration.faults.fault_moves import FaultMoves
from tests.integration.faults.loss_moves import LossMoves
from tests.integration.faults.scene import api_server
from tests.support.site import snapshot_of

# The weight of each move. A change here changes what `BasicSequence` draws.
BASIC_MOVES = {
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
MOVES = BASIC_MOVES | {
    "end_grant": 4,
    "several_grants": 2,
    "end_all_grants": 2,
    "grant_runs_out": 1,
    "lose_marks": 3,
    "corrupt_record": 3,
    "lose_grant_finalizer": 2,
    "delete_our_secrets": 1,
    "delete_their_secret": 1,
    "hang_deletions": 2,
    "refuse_whole_nsg": 2,
    "pause": 2,
    "unpause": 1,
}
# No pass follows these: they check something, or only set a trap for later moves.
QUIET = {
    "converge",
    "check_closing",
    "azure_fault",
    "stale_lists",
    "crash",
    "hang_deletions",
    "refuse_whole_nsg",
}
ENDING = {"end_grant", "end_all_grants", "grant_runs_out", "invalid_edit", "remove"}
LENGTH = 8
# One sequence in so many restarts the API server, which takes as long as several sequences.
RESTART_EVERY = 50


class Sequence(LossMoves, FaultMoves):
    quiet = QUIET

    def draw(self):
        dice, moves = self.random, []
        for move in dice.choices(list(MOVES), list(MOVES.values()), k=LENGTH):
            moves.append(move)
            if move == "hang_deletions":
                moves.append(dice.choice(["remove", "remove", "switch"]))
            if moves[-1] in ENDING and dice.random() < 0.5:
                moves.append("check_closing")
        # Most begin with open grants, so that the faults have something to keep open.
        start = ["edit", *dice.choice([[], ["grant"], ["several_grants"], ["several_grants"]])]
        if dice.random() < 0.6:
            moves = [*start, "converge", *moves]
        else:
            at = dice.randrange(2)
            moves[at:at] = start
        if self.seed % RESTART_EVERY == 0:
            moves.insert(3, "restart_api_server")
        # Whatever is broken by now is still broken when these grants end.
        moves += dice.choice([[], ["end_grant"], ["end_all_grants"]])
        last = [[], ["azure_fault", "stale_lists"], ["lose_marks"], ["corrupt_record"]]
        return [*moves, "converge", *dice.choices(last, [3, 3, 1, 1])[0], "remove"]

    def play(self):
        site, before = self.site, snapshot_of(self.resources())
        self.checker.grants.ended.clear()
        self.checker.grants.closed.clear()
        self.clock.reset()
        self.checker.sleep.reset()
        for move in self.draw():
            self._make(move)
        while self.grants:
            self.revoke(next(iter(self.grants)))
        self._make("converge")
        if self.is_orphaned:
            for move in ("edit", "converge", "remove", "converge"):
                self._make(move)
        for name in self.their_rules:
            site.destroy(site.rule_id(name))
        assert snapshot_of(self.resources()) == before
        with api_server:
            for expired in site.all("BastionGrant"):
                assert not expired["metadata"].get("finalizers"), expired
                site.delete("BastionGrant", expired["metadata"]["name"])

    def _make(self, move):
        self.steps.append(move)
        if detail := getattr(self, move)():
            self.steps[-1] += f": {detail}"
        if move not in self.quiet:
            self.passes(count := self.random.choice([0, 1, 1, 2]))
            self.steps[-1] += f" ({count} passes)"
        self.note_record()
        assert self.checker.violations == []


class BasicSequence(Sequence):
    """Its draws never change, so a seed that once found a fault stays a test of it."""

    def draw(self):
        moves = self.random.choices(list(BASIC_MOVES), list(BASIC_MOVES.values()), k=8)
        moves.insert(self.random.randrange(2), "edit")
        if self.random.random() < 0.4:
            moves.insert(2, "converge")
        last = self.random.choice([[], ["azure_fault", "stale_lists"]])
        return [*moves, "converge", *last, "remove"]
