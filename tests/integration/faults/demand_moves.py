"""The moves of a sequence on an on-demand bastion, and whether it may or must then be asleep."""

from datetime import timedelta

from capz_bastion.api import marks
from capz_bastion.sandbox.azure.wire import STAND_IN
from tests.integration.faults.hosts import addresses, host_parts
from tests.integration.faults.loss_moves import LossMoves
from tests.integration.faults.scene import api_server
from tests.integration.faults.sleep_checker import IDLE_MINUTES, ON_DEMAND
from tests.support.objects import condition_of

CAN_SLEEP = ("azureMachine", "azureBastion")


class DemandMoves(LossMoves):
    def __init__(self, controller, seed):
        super().__init__(controller, seed)
        self.strategy = CAN_SLEEP[seed % 2]
        self.checker.sleep.may_remove_host = True
        # The idle time began no later than this. None while nothing says that it has begun.
        self._unused_since = None
        # The address and host key that it last converged with, until a move may change them.
        self._identity = None

    def more_fields(self):
        return ON_DEMAND if self.random.random() < 0.9 and self.strategy in CAN_SLEEP else {}

    def permit(self):
        super().permit()
        if self.grants or not self._is_on_demand():
            self._unused_since = None
        self.checker.sleep.may_remove_host |= "azureBastion" not in (self.spec or {})

    def switch(self):
        self._identity = None
        return super().switch()

    def remove(self):
        self._identity = None
        return super().remove()

    def delete_our_secrets(self):
        self._identity = None
        return super().delete_our_secrets()

    def corrupt_record(self):
        if (detail := super().corrupt_record()).startswith("older"):
            # During an invalid edit its spec counts, which may be of any strategy.
            self._identity = self._unused_since = None
            self.checker.sleep.may_remove_host = True
        return detail

    def time_passes(self):
        minutes = self.random.choice([IDLE_MINUTES * 2 // 3, IDLE_MINUTES + 1])
        self.clock.skip(minutes=minutes)
        return f"{minutes} minutes" + self._maybe_restart()

    def become_idle(self):
        """Up to the moment at which the next pass puts it to sleep."""
        self.end_all_grants()
        self.converge()
        self.clock.skip(minutes=IDLE_MINUTES + 1)
        return "until now" + self._maybe_restart()

    def grant_while_going_to_sleep(self):
        """Azure is slow to take the deletion, so the grant finds it under way."""
        slow = {"method": "DELETE", "delay": 0.5}
        self.repairs.append(self.site.fault("/bastionHosts/", **slow))
        self.repairs.append(self.site.fault("/virtualMachines/", caller=STAND_IN, **slow))
        self.site.lab.run(self.controller.one_pass(finish=self.strategy == "azureMachine"))
        if condition_of(self.get("Bastion"), "HostsReady").get("reason") == "GoingIdle":
            self.reached[f"{self.strategy} granted while going to sleep"] += 1
        return self.grant()

    def edit(self, bootstrap=None):
        if self.is_asleep and self.spec and not host_parts(self.resources()):
            self.reached[f"{next(iter(self.spec))} edited while idle"] += 1
        return super().edit(bootstrap)

    def lose_usage(self):
        text = self.random.choice([None, "not JSON", "{}"])
        self._unused_since = None
        self.patch("Bastion", {"metadata": {"annotations": {marks.USAGE: text}}})
        return f"{text}" + self._maybe_restart()

    def check_demand(self):
        resources, was_asleep = self.resources(), self.is_asleep
        self.checker.sleep.may_remove_host = False
        self.is_asleep = self._is_on_demand() and not host_parts(resources)
        if self.spec is None:
            return
        bastion = self.get("Bastion")
        assert (condition_of(bastion, "Ready")["reason"] == "Idle") == self.is_asleep, bastion
        if self.is_asleep:
            assert not self.grants
            assert not self.checker.sleep.is_needed()
            with api_server:
                assert self.site.ours("Machine") == []
            self.reached[f"{self.strategy} slept"] += not was_asleep
        elif self._unused_since:
            assert self.clock.now() - self._unused_since < timedelta(minutes=IDLE_MINUTES), bastion
        elif was_asleep and self.grants and self._is_on_demand():
            self.reached[f"{self.strategy} woke"] += 1
        self._unused_since = self._unused_since or self.clock.now()

        keys = [endpoint.get("hostKey") for endpoint in bastion["status"]["endpoints"]]
        assert self._identity in (None, (addresses(resources), keys))
        self._identity = addresses(resources), keys

    def _is_on_demand(self):
        return bool(self.spec) and "onDemand" in next(iter(self.spec.values()))
