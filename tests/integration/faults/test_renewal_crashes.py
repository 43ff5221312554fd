"""A controller that dies at every write of `restart` and of a rotation of the host keys."""

import pytest

from capz_bastion.api import marks
from tests.integration.faults.hosts import addresses, reachable_sizes
from tests.integration.faults.test_crashes import DiesAfterEach, DiesBeforeEach
from tests.integration.faults.write_checker import SOURCES
from tests.support.objects import annotations_of, name_of
from tests.support.site import spec_for


@pytest.mark.parametrize("crash_points", [DiesBeforeEach, DiesAfterEach])
def test_no_crash_replaces_a_vm_twice_or_two_together(rig, crash_points):
    rig.operations_take(0)
    controller = rig.cluster()
    site, controller.checker.named = controller.site, set(SOURCES[:1])
    controller.checker.our_kinds.add("Machine")
    site.write(spec_for("azureMachine", allowedCIDRs=SOURCES[:1], replicas=2))
    rig.lab.run(controller.settle())
    first_addresses, seen = addresses(site.resources()), []
    controller.on_azure_write = lambda: seen.append(set(reachable_sizes(controller.checker.look())))

    def host_keys():
        return [found["hostKey"] for found in site.get("Bastion")["status"]["endpoints"]]

    def replace_both(annotation, value):
        """Returns the kinds that it died at."""
        old, controller.crash_points = set(reachable_sizes(site.resources())), crash_points()
        seen.clear()
        site.patch("Bastion", "demo", {"metadata": {"annotations": {annotation: value}}})
        rig.lab.run(controller.settle())

        new = set(reachable_sizes(site.resources()))
        assert len(new - old) == 2
        assert set().union(*seen) - old == new
        assert all(seen)
        assert addresses(site.resources()) == first_addresses
        assert controller.checker.violations == []
        return {write.kind for write in +controller.crash_points.deaths}

    first_keys = host_keys()
    assert "Machine" in replace_both(marks.RESTART, ",".join(map(name_of, site.ours("Machine"))))
    assert host_keys() == first_keys

    assert {"Secret", "MachineDeployment"} <= replace_both(marks.ROTATE_HOST_KEYS, "once")
    assert len({*host_keys(), *first_keys}) == 4
    # No Secret is left with an old key, or with one that a dead controller made.
    assert {annotations_of(s)[marks.HOST_KEY] for s in site.ours("Secret")} == set(host_keys())
