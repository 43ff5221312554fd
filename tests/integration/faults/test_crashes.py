"""A controller that dies at any write ends where an undisturbed one does.

One run dies before every write and one after every write, so each crash meets the state that all
the earlier ones left, and the cost grows with the number of writes and not with its square.
"""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from capz_bastion.api import marks
from tests.integration.faults.controller import CrashPoints
from tests.integration.faults.write_checker import SOURCES
from tests.support.keys import OTHER_KEY
from tests.support.lab import eventually
from tests.support.site import JUMP_VM_KINDS, replacing, spec_for

FIRST, SECOND = {"allowedCIDRs": SOURCES[:1]}, {"allowedCIDRs": SOURCES[1:2]}


def journey(strategy, successor, **replacement):
    return {
        "create": spec_for(strategy, **FIRST),
        "replace": spec_for(strategy, **SECOND, **replacement),
        "switch": spec_for(successor, **FIRST),
        "delete": None,
    }


JOURNEYS = {
    "azureMachine": journey("azureMachine", "azureBastion", sshPublicKeys=[OTHER_KEY]),
    # A host is never replaced, only changed in place.
    "azureBastion": journey("azureBastion", "controlPlaneNode", enableTunneling=False),
    "controlPlaneNode": journey("controlPlaneNode", "azureMachine"),
}


class DiesBeforeEach(CrashPoints):
    """A write is sent only after an earlier controller has died just before sending it."""

    def __init__(self):
        self.deaths, self._paid = Counter(), set()

    def dies_before(self, write):
        self._paid ^= {write}
        self.deaths[write] += write in self._paid
        return write in self._paid


class DiesAfterEach(CrashPoints):
    """A controller gets one write out, and never sees the answer."""

    def __init__(self):
        self.deaths = Counter()

    def dies_after(self, write):
        self.deaths[write] += 1
        return True


def ask(site, spec, *, copied=False):
    if copied:
        live = site.get("AzureCluster")["spec"].get("bastionSpec") or {}
        site.patch("AzureCluster", "demo", {"spec": {"bastionSpec": replacing(live, spec or {})}})
    elif spec:
        site.write(spec)
    else:
        site.delete("Bastion")


def normalized(text):
    """Without the random parts: the names of Machines, GUIDs, addresses and keys."""
    text = re.sub(r"(demo-bastion-\d)(-[a-z0-9]{5})+(?![a-z0-9])", r"\1-MACHINE", text)
    text = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "GUID", text)
    drawn = "ipAddress|privateIPAddress|macAddress|address|hostKey|keyData"
    return re.sub(f'("(?:{drawn})": )"[^"]*"', r'\1"DRAWN"', text)


def state(site):
    """All that Azure holds, our objects, and what each Bastion records and reports."""
    found = [*site.snapshot().values()]
    found += [[kind, obj["metadata"]["name"]] for kind in JUMP_VM_KINDS for obj in site.all(kind)]
    for bastion in site.all("Bastion"):
        metadata, status = bastion["metadata"], bastion["status"]
        found += [json.loads(metadata["annotations"][marks.RECORD]), metadata["finalizers"]]
        found += [status["endpoints"], [[c["type"], c["reason"]] for c in status["conditions"]]]
    return sorted(normalized(json.dumps(item, sort_keys=True)) for item in found)


def states_after_stages(controller, stages, *, copied=False):
    """The state after each stage."""
    states = {}
    for stage, spec in stages.items():
        controller.checker.named, controller.checker.may_reopen = set(SOURCES[:2]), spec is None
        ask(controller.site, spec, copied=copied)
        controller.site.lab.run(controller.settle())
        assert controller.checker.violations == []
        states[stage] = state(controller.site)
    return states


def kinds_of(writes):
    # An event changes nothing, and is lost with a controller that dies after the write it reports.
    return {normalized(" ".join(write)) for write in writes if write.kind != "Event"}


def crash_everywhere(rig, strategy):
    controller, stages = rig.cluster(), JOURNEYS[strategy]
    site, copied = controller.site, strategy == "controlPlaneNode"
    untouched = state(site)
    undisturbed = states_after_stages(controller, stages, copied=copied)
    assert undisturbed["delete"] == untouched
    assert len({repr(found) for found in undisturbed.values()}) == len(stages)
    needed = kinds_of(controller.sent)

    for crash_points in (DiesBeforeEach(), DiesAfterEach()):
        controller.crash_points, controller.sent, start = crash_points, [], len(site.writes())
        for stage, found in states_after_stages(controller, stages, copied=copied).items():
            assert found == undisturbed[stage], (
                f"{strategy}, {stage}, {type(crash_points).__name__}"
            )
        assert Counter(controller.sent) - crash_points.deaths == Counter()
        assert needed - kinds_of(crash_points.deaths) == set()
        # Azure's own log shows that every write passed a crash point.
        accepted = [w["path"] for w in site.writes()[start:] if w["status"] < 300]
        died_at = Counter(write.name for write in crash_points.deaths.elements())
        assert Counter(path.rpartition("/")[2] for path in accepted) - died_at == Counter()
        print(f"{strategy}: {type(crash_points).__name__} died {crash_points.deaths.total()} times")


def test_dying_before_and_after_every_write(rig):
    # Long enough that the next controller often finds the operation under way.
    rig.operations_take(0.03)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda strategy: crash_everywhere(rig, strategy), JOURNEYS))


def test_sigkill_while_azure_holds_a_write(rig):
    controller, stages, lab = rig.cluster(), JOURNEYS["azureMachine"], rig.lab
    site, start = controller.site, len(lab.controller_log)
    undisturbed = states_after_stages(controller, stages)
    # A write that is held "before" lands when its sender is already dead.
    held = {
        "create": ("PUT", "/subnets/", "before"),
        "replace": ("PUT", "/networkInterfaces/", "after"),
        "switch": ("PUT", "/bastionHosts/", "after"),
        "delete": ("DELETE", "/publicIPAddresses/", "before"),
    }
    for stage, (method, path, when) in held.items():
        controller.checker.may_reopen = stage == "delete"
        lab.start_controller()
        lift = site.fault(path, method=method, when=when, delay=2)
        ask(site, stages[stage])
        eventually(
            lambda: any(
                f["hits"] for f in lab.fake("GET", "faults") if site.subscription in f["path"]
            )
        )
        process = lab.controller.process
        lab.stop_controller(grace=0)
        assert process.returncode == -9
        lift()
        lab.start_controller()
        if stages[stage]:
            site.ready()
        else:
            site.gone("Bastion")
        # An inventory entry outlasts Ready by one pass if its deletion was still under way.
        eventually(lambda stage=stage: state(site) == undisturbed[stage])
    assert controller.checker.violations == []
    assert "Traceback" not in lab.controller_log[start:]
