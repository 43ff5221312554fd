"""The moves of a sequence that are a user's ordinary work."""

import time
from datetime import datetime

from capz_bastion.api import marks
from tests.integration.faults.checks import Checks
from tests.integration.faults.scene import SUBNETS, api_server
from tests.integration.faults.write_checker import SOURCES
from tests.support.keys import KEY, OTHER_KEY
from tests.support.objects import is_deleting
from tests.support.site import STRANGER

# Longer than all the time that a sequence skips.
GRANT_HOURS = 12


class UserMoves(Checks):
    def edit(self, bootstrap=None):
        fields = {"allowedCIDRs": self.random.sample(SOURCES[:4], self.random.randint(1, 2))}
        if bootstrap:
            fields["bootstrapDataSecretName"] = bootstrap
        elif self.strategy == "azureMachine":
            fields["sshPublicKeys"] = [self.random.choice([KEY, KEY, OTHER_KEY])]
        closing = self.random.choice([{}, {}, {"closePublicSSH": True}, {"closePublicSSH": False}])
        more = self.more_fields()
        if self.spec is None:
            self._finish_removal()
        self.spec, self.is_invalid = {self.strategy: fields | more, **closing}, False
        self.permit()
        with api_server:
            self.site.write(self.spec)
        return f"{self.strategy} {fields['allowedCIDRs']} {closing | more}"

    def more_fields(self):
        return {}

    def switch(self):
        self.strategy = self.random.choice([name for name in SUBNETS if name != self.strategy])
        return self.edit()

    def invalid_edit(self):
        """One that the API server accepts, and that would admit the stranger's address."""
        if self.spec is None:
            return "no bastion"
        spec = self.random.choice(
            [
                {"controlPlaneNode": {"securityGroup": {"name": "not-that-one"}}},
                {"azureMachine": {"sshPublicKeys": [KEY], "failureDomains": ["9"]}},
                {"azureMachine": {"azureMachineTemplates": [{"name": "missing"}]}},
            ]
        )
        next(iter(spec.values()))["allowedCIDRs"] = [STRANGER]
        self.is_invalid = True
        with api_server:
            self.site.write(spec)
        return next(iter(spec))

    def remove(self):
        if self.spec is None:
            return "no bastion"
        self.spec, self.is_invalid = None, False
        self.permit()
        with api_server:
            self.site.delete("Bastion")
        self.note_orphans()
        return None

    def grant(self):
        name = self._grant(self.clock.from_now(hours=GRANT_HOURS))
        return f"{name} for {self.grants[name]}"

    def several_grants(self):
        """With no pass between them, so that their rules go in one write of the whole NSG."""
        names = [
            self._grant(self.clock.from_now(hours=GRANT_HOURS), f"-{n}")
            for n in range(self.random.randint(2, 4))
        ]
        return ", ".join(names)

    def end_grant(self):
        return self._end(self.random.choice(list(self.grants))) if self.grants else "no grant"

    def end_all_grants(self):
        return ", ".join(map(self._end, list(self.grants))) or "no grant"

    def grant_runs_out(self):
        """By the clock, with no change to the object."""
        expiry = self.clock.from_now(seconds=2)
        name = self._grant(expiry)
        self.passes(1)
        time.sleep(max(0, (datetime.fromisoformat(expiry) - self.clock.now()).total_seconds()))
        self._forget(name)
        return name

    def pause(self):
        kind = self.random.choice(["Cluster", "Bastion"])
        self._set_paused(kind, True)
        self.repairs.append(lambda: self._set_paused(kind, False))
        return kind

    def unpause(self):
        for kind in ("Cluster", "Bastion"):
            self._set_paused(kind, False)

    def revoke(self, name):
        self._forget(name)
        with api_server:
            self.site.delete("BastionGrant", name)

    def _grant(self, expiry, suffix=""):
        name = f"grant-{self.seed}-{len(self.steps)}{suffix}"
        self.grants[name] = self.random.choice(SOURCES[3:])
        self.permit()
        spec = {"clusterName": self.site.name, "cidrs": [self.grants[name]], "expiresAt": expiry}
        with api_server:
            self.site.create("BastionGrant", name, spec=spec)
        return name

    def _end(self, name):
        if self.random.random() < 0.5:
            self.revoke(name)
            return f"{name} is revoked"
        self._forget(name)
        self.patch("BastionGrant", {"spec": {"expiresAt": self.clock.from_now(minutes=-1)}}, name)
        return f"{name} expires"

    def _forget(self, name):
        del self.grants[name]
        self.checker.grants.ended.add(name)
        self.checker.sleep.note_end(name)

    def _set_paused(self, kind, paused):
        if kind == "Cluster":
            self.patch(kind, {"spec": {"paused": paused}})
        else:
            self.patch(kind, {"metadata": {"annotations": {marks.PAUSED: "" if paused else None}}})

    def _finish_removal(self):
        if is_deleting(self.get("Bastion")):
            self.converge()
        # A bastion that is new has no deny to lift.
        if not self.controller.kube.answers:
            self.checker.may_reopen = False
