"""Random sequences of edits and faults never open SSH, and always converge.

FAULT_SEQUENCES says how many to play, and FAULT_FIRST_SEED where to start. With `pytest -s`
each result shows as it comes. A seed fixes the steps, but not how they race with the stand-in.
"""

import os
import traceback
from concurrent.futures import ThreadPoolExecutor

from tests.integration.faults.sequence import Sequence, api_server

COUNT = int(os.environ.get("FAULT_SEQUENCES", "16"))
FIRST_SEED = int(os.environ.get("FAULT_FIRST_SEED", "0"))
AT_ONCE = 4


def test_sequences(rig, caplog):
    # Each write then has its whole effect at once, so the checker knows who made each change.
    rig.operations_take(0)
    seeds, passed, failures = iter(range(FIRST_SEED, FIRST_SEED + COUNT)), [], []

    def work(controller):
        for seed in seeds:
            sequence = Sequence(controller, seed)
            try:
                sequence.play()
                passed.append(seed)
            except Exception:
                steps = "\n  ".join(sequence.steps)
                failures.append(f"seed {seed} FAILED after\n  {steps}\n{traceback.format_exc(-2)}")
                print(failures[-1])
                sequence.stop_faults()
                with api_server:
                    controller = rig.cluster()
            print(f"seed {seed} is over: {len(passed)} passed, {len(failures)} failed", flush=True)

    with caplog.at_level("ERROR"), ThreadPoolExecutor(AT_ONCE) as threads:
        controllers = list(threads.map(lambda _: rig.cluster(), range(min(AT_ONCE, COUNT))))
        list(threads.map(work, controllers))
    assert not failures, "\n".join(failures)
    assert len(passed) == COUNT
    assert [record.message for record in caplog.records if record.exc_info] == []
