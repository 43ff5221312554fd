"""A controller that dies at every write of a set's rollout keeps its pace, and deletes nothing."""

import pytest

from tests.integration.faults.controller import CrashPoints
from tests.integration.faults.fleet import SIZES, template
from tests.integration.faults.sleep_checker import IDLE_MINUTES, ON_DEMAND
from tests.integration.faults.test_crashes import DiesAfterEach, DiesBeforeEach


@pytest.mark.parametrize(("most", "fields"), [(1, {}), (2, ON_DEMAND)], ids=["running", "idle"])
def test_no_crash_lets_a_new_size_reach_more_than_max_unavailable(rig, most, fields):
    rig.operations_take(0)
    fleet, is_idle = rig.fleet(3), bool(fields)
    fleet.checker.reset(most, on_demand=is_idle)

    def roll_out(size):
        fleet.write(template(size, **fields), fleet.clusters, maxUnavailable=most)
        fleet.settle()

    fleet.sets.crash_points = (DiesAfterEach if is_idle else DiesBeforeEach)()
    roll_out(SIZES[0])
    assert len({w for w in +fleet.sets.crash_points.deaths if w[:2] == ("create", "Bastion")}) == 3
    for controller in fleet.clusters.values():
        controller.clock.skip(minutes=IDLE_MINUTES + 1)
    fleet.settle()
    fleet.check_settled(asleep=is_idle)
    identities, parts = fleet.identities(), [fleet.sets, *fleet.clusters.values()]

    for size, crash_points in zip(SIZES[1:], (DiesBeforeEach, DiesAfterEach), strict=True):
        for part in parts:
            part.crash_points = crash_points()
        roll_out(size)

        fleet.check_settled(asleep=is_idle)
        assert fleet.identities() == identities
        assert fleet.checker.peak == (0 if is_idle else most)
        died_at = {w.name for w in +fleet.sets.crash_points.deaths if w.kind == "Bastion"}
        assert died_at == {f"{cluster}/demo-{fleet.name}" for cluster in fleet.clusters}
        for controller in fleet.clusters.values():
            kinds = {write.kind for write in +controller.crash_points.deaths}
            assert kinds >= {"Bastion", "MachineDeployment", "networkInterfaces"}

    for part in parts:
        part.crash_points = CrashPoints()
    fleet.delete()
    fleet.settle()
    fleet.check_settled(asleep=is_idle)
    assert fleet.identities() == identities
