"""A controller that dies at every write of waking and of going to sleep, and between them."""

import re
from concurrent.futures import ThreadPoolExecutor

from capz_bastion.sandbox.azure.wire import STAND_IN
from capz_bastion.sandbox.examples import CLIENT_ID
from tests.integration.faults.hosts import addresses, host_parts, reachable_sizes
from tests.integration.faults.sleep_checker import IDLE_MINUTES, ON_DEMAND
from tests.integration.faults.test_crashes import DiesAfterEach, DiesBeforeEach, kinds_of, state
from tests.integration.faults.write_checker import CONTROL_PLANE, SOURCES, openings
from tests.support.lab import eventually
from tests.support.objects import condition_of
from tests.support.site import spec_for

# Two of these are more than the idle time. One is less, however slow the test is.
MOST_OF_IT = IDLE_MINUTES * 2 // 3
GRANT_MINUTES = 120
NEW_SIZE = "Standard_D2s_v5"
# Who deletes the host, and what.
DELETIONS = {
    "azureMachine": (STAND_IN, "/virtualMachines/"),
    "azureBastion": (CLIENT_ID, "/bastionHosts/"),
}


class Journey:
    """One on-demand bastion's life. Each stage says whether it ends with a host."""

    def __init__(self, controller, strategy):
        self.controller, self.strategy = controller, strategy
        self.site, self.checker, self.clock = controller.site, controller.checker, controller.clock
        self.states, self._identity = {}, None

    def travel(self):
        self.clock.reset()
        self.checker.sleep.reset()
        self.checker.named = set(SOURCES[:2])
        self.checker.may_reopen = self.checker.sleep.may_remove_host = False

        self._write()
        self._arrive("new", awake=True)
        self._wait_out_idle_time("new")

        self._grant("first")
        self._arrive("woken", awake=True, grant="first")
        self._later(IDLE_MINUTES + 10)
        self._arrive("in use", awake=True, grant="first")
        self.checker.sleep.note_end("first")
        self.site.delete("BastionGrant", "first")
        self._arrive("revoked", awake=True)
        self._later(MOST_OF_IT)
        self._arrive("revoked, and not yet idle", awake=True)

        self._later(MOST_OF_IT)
        self._grant_while_going_to_sleep("second")
        self._arrive("woken again", awake=True, grant="second")
        # No controller sees this grant end, so only what was stored can say when that was.
        self.clock.skip(minutes=GRANT_MINUTES)
        self.checker.sleep.note_end("second")
        self._wait_out_idle_time("expired")
        self.site.delete("BastionGrant", "second")

        if self.strategy == "azureMachine":
            self._edit_while_idle()
        self.checker.may_reopen = True
        self.site.delete("Bastion")
        self._settle("deleted")
        return self.states

    def _write(self, **fields):
        self.site.write(spec_for(self.strategy, allowedCIDRs=SOURCES[:1], **ON_DEMAND, **fields))

    def _grant(self, name):
        expiry = self.clock.from_now(minutes=GRANT_MINUTES)
        spec = {"clusterName": "demo", "cidrs": SOURCES[1:2], "expiresAt": expiry}
        self.site.create("BastionGrant", name, spec=spec)

    def _later(self, minutes):
        self.site.lab.run(self.controller.restart())
        self.clock.skip(minutes=minutes)

    def _wait_out_idle_time(self, stage):
        self._later(MOST_OF_IT)
        self._arrive(f"{stage}, and not yet idle", awake=True)
        self._later(MOST_OF_IT)
        self._arrive(f"{stage}, and idle", awake=False)

    def _grant_while_going_to_sleep(self, name):
        lab, (caller, path) = self.site.lab, DELETIONS[self.strategy]
        start = len(lab.fake("GET", "requests", subscription=self.site.subscription))
        lift = self.site.fault(path, caller=caller, method="DELETE", status=409, times=None)

        def is_being_deleted():
            lab.run(self.controller.one_pass())
            requests = lab.fake("GET", "requests", subscription=self.site.subscription)[start:]
            return any(r["method"] == "DELETE" and path in r["path"] for r in requests)

        eventually(is_being_deleted)
        self._grant(name)
        lab.run(self.controller.one_pass())
        lift()

    def _edit_while_idle(self):
        seen = set()
        self.controller.on_azure_write = lambda: seen.update(
            reachable_sizes(self.checker.look()).values()
        )
        self._write(vmSize=NEW_SIZE)
        self._arrive("edited while idle", awake=False)
        assert seen == {NEW_SIZE}

    def _settle(self, stage):
        self.site.lab.run(self.controller.settle())
        assert self.checker.violations == [], stage
        self.states[stage] = [re.sub(r"\d{4}-[\d-]+T[\d:]+Z", "TIME", t) for t in state(self.site)]

    def _arrive(self, stage, *, awake, grant=None):
        self._settle(stage)
        resources, bastion = self.site.resources(), self.site.get("Bastion")
        ready, (endpoint,) = condition_of(bastion, "Ready"), bastion["status"]["endpoints"]
        assert (ready["status"], ready["reason"]) == ("True", "Ready" if awake else "Idle"), stage
        assert bool(host_parts(resources)) == awake, stage
        if self.strategy == "azureMachine":
            assert len(reachable_sizes(resources)) == len(self.site.ours("Machine")) == awake, stage
            assert endpoint["hostKey"], stage
        if grant:
            assert condition_of(self.site.get("BastionGrant", grant), "Ready")["status"] == "True"
        assert [pair for pair in openings(resources) if pair[0] == CONTROL_PLANE] == [], stage
        (address,) = addresses(resources)
        self._identity = self._identity or (address, endpoint.get("hostKey"))
        assert (address, endpoint.get("hostKey")) == self._identity, stage


def crash_everywhere(rig, strategy):
    controller = rig.cluster()
    untouched = state(controller.site)
    undisturbed = Journey(controller, strategy).travel()
    assert undisturbed["deleted"] == untouched
    # A record is named after its grant's UID.
    needed = kinds_of(write for write in controller.sent if write.kind != "BastionGrantRecord")

    for crash_points in (DiesBeforeEach(), DiesAfterEach()):
        controller.crash_points = crash_points
        for stage, found in Journey(controller, strategy).travel().items():
            assert found == undisturbed[stage], f"{strategy}, {stage}, {type(crash_points)}"
        assert needed - kinds_of(+crash_points.deaths) == set()


def test_no_crash_forgets_the_idle_time_or_cuts_it_short(rig):
    # Long enough that the next controller often finds the operation under way.
    rig.operations_take(0.03)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda strategy: crash_everywhere(rig, strategy), DELETIONS))
