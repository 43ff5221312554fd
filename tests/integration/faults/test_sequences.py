"""Random sequences of edits and faults never open SSH, always close grants, and always converge.

FAULT_SEQUENCES says how many to play, and FAULT_FIRST_SEED where to start. FAULT_SEEDS lists seeds
instead, with commas; `-k` chooses the kind of sequence. With `pytest -s` each result shows as it
comes. A seed fixes the steps, but not how they race with the stand-in.
"""

import os
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.integration.faults.demand_sequence import DemandSequence
from tests.integration.faults.scene import api_server
from tests.integration.faults.sequence import BasicSequence, Sequence
from tests.integration.faults.set_sequence import SetSequence

COUNT = int(os.environ.get("FAULT_SEQUENCES", "0"))
FIRST_SEED = int(os.environ.get("FAULT_FIRST_SEED", "0"))
LISTED = [int(seed) for seed in os.environ.get("FAULT_SEEDS", "").split(",") if seed]
AT_ONCE = 4
# Two seeds that once met the race, and the moves that they drew.
RACES = {
    293: "edit drift invalid_edit drift edit grant crash azure_fault crash converge remove",
    349: "edit drift grant end_grant remove remove drift edit grant converge azure_fault",
}


def test_sequences(rig, caplog):
    play_all(rig, caplog, Sequence, seeds_to_play(16))


def test_on_demand_sequences(rig, caplog):
    played = play_all(rig, caplog, DemandSequence, seeds_to_play(8))
    states = ("slept", "woke", "granted while going to sleep", "edited while idle")
    hosts = ("azureMachine", "azureBastion")
    check_reach(played, {f"{host} {state}" for host in hosts for state in states})


def test_set_sequences(rig, caplog):
    played = play_all(rig, caplog, SetSequence, seeds_to_play(4), arena=rig.fleet, at_once=2)
    rollouts = {"held a cluster back", "replaced several VMs", "halted"}
    mishaps = {"failed list", "left a Bastion standing", "took a Bastion up again", "pruned"}
    check_reach(played, rollouts | mishaps)


def test_a_rule_that_is_widened_while_its_nsg_is_being_attached(rig, caplog):
    for sequence in play_all(rig, caplog, BasicSequence, list(RACES)):
        moves = " ".join(step.split()[0].rstrip(":") for step in sequence.steps)
        assert moves.startswith(RACES[sequence.seed])
        assert sequence.steps[0].startswith("edit: azureMachine")


def seeds_to_play(default_count):
    return LISTED or range(FIRST_SEED, FIRST_SEED + (COUNT or default_count))


def check_reach(played, wanted):
    """So that a change to the moves can't leave the default seeds testing nothing."""
    reached = sum((sequence.reached for sequence in played), Counter())
    print(dict(reached))
    if not (LISTED or FIRST_SEED or COUNT):
        assert wanted - reached.keys() == set()


def play_all(rig, caplog, kind, seeds, *, arena=None, at_once=AT_ONCE):
    """`arena` makes what a sequence is played on, by default one cluster."""
    arena = arena or rig.cluster
    # Each write then has its whole effect at once, so the checker knows who made each change.
    rig.operations_take(0)
    waiting, passed, failures = iter(seeds), [], []

    def work(place):
        for seed in waiting:
            sequence = kind(place, seed)
            try:
                sequence.play()
                passed.append(sequence)
            except Exception:
                steps = "\n  ".join(sequence.steps)
                failures.append(f"seed {seed} FAILED after\n  {steps}\n{traceback.format_exc(-2)}")
                print(failures[-1])
                sequence.stop_faults()
                with api_server:
                    place = arena()
            print(f"seed {seed} is over: {len(passed)} passed, {len(failures)} failed", flush=True)

    with caplog.at_level("ERROR"), ThreadPoolExecutor(at_once) as threads:
        places = list(threads.map(lambda _: arena(), range(min(at_once, len(seeds)))))
        list(threads.map(work, places))
    assert not failures, "\n".join(failures)
    assert len(passed) == len(seeds)
    assert [record.message for record in caplog.records if record.exc_info] == []
    return passed
