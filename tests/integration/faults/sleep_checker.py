"""Checking that we never put hosts to sleep that a grant needs, with no product code."""

from datetime import timedelta

from tests.support.objects import condition_of

IDLE_MINUTES = 30
ON_DEMAND = {"onDemand": {"idleAfter": f"{IDLE_MINUTES}m"}}
# A test ends a grant a moment before or after it tells us.
_SLACK = timedelta(minutes=1)


class SleepChecker:
    def __init__(self, clock, violations):
        self._clock, self._violations = clock, violations
        # Whether a spec has asked for no Azure Bastion host, which may then go at any time.
        self.may_remove_host = True
        self.reset()

    def reset(self):
        # The grants that we called in force and that still are, and those that have ended.
        self._served, self._ended = set(), set()
        self.needed_until = self._clock.now()

    def is_needed(self):
        return bool(self._served) or self._clock.now() < self.needed_until

    def note_end(self, grant):
        self._ended.add(grant)
        if grant in self._served:
            self._served.remove(grant)
            self.needed_until = self._clock.now() + timedelta(minutes=IDLE_MINUTES) - _SLACK

    def check_object(self, write, obj, changes=None):
        is_live_grant = write[:2] == ("status", "BastionGrant") and write.name not in self._ended
        if is_live_grant and condition_of(obj, "Ready").get("status") == "True":
            self._served.add(write.name)
        is_scaling = write.kind == "MachineDeployment" and write.verb != "delete"
        if is_scaling and (changes or obj).get("spec", {}).get("replicas") == 0:
            self._check(write)

    def check_azure_write(self, write):
        if write[:2] == ("DELETE", "bastionHosts") and not self.may_remove_host:
            self._check(write)

    def _check(self, write):
        if self.is_needed():
            needs = sorted(self._served) or f"the idle time until {self.needed_until}"
            self._violations.append(f"{write} at {self._clock.now()} cut short {needs}")
