"""One seeded sequence on an on-demand bastion: the faults of any other, around sleep and waking."""

from tests.integration.faults.demand_moves import DemandMoves
from tests.integration.faults.sequence import MOVES, QUIET, Sequence

# What may come between two moves of an episode. The user's own cloud-init has no host key of ours.
MISHAPS = MOVES | {"time_passes": 5, "lose_usage": 2, "crash": 4, "stale_lists": 4}
MISHAPS |= {"switch": 1, "delete_their_secret": 0}
EPISODES = [
    ["become_idle", "converge", "grant", "converge"],
    ["become_idle", "grant_while_going_to_sleep", "converge"],
    ["become_idle", "converge", "edit", "converge"],
    ["grant", "time_passes", "end_all_grants", "time_passes", "converge", "time_passes"],
]


class DemandSequence(DemandMoves, Sequence):
    quiet = QUIET | {"become_idle"}

    def draw(self):
        dice, moves = self.random, ["edit"]
        for episode in dice.sample(EPISODES, 3):
            for move in episode:
                moves += dice.choices(list(MISHAPS), list(MISHAPS.values()), k=dice.randrange(2))
                moves.append(move)
                if move == "end_all_grants" and dice.random() < 0.5:
                    moves.append("check_closing")
        # Some are removed while they are idle, or on their way there.
        last = dice.choice([[], ["become_idle"], ["become_idle", "converge"]])
        return [*moves, "converge", *last, "remove"]
