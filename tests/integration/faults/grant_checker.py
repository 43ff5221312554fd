"""Checking that we never call a grant closed while Azure has its rule, with no product code."""

import re
from contextlib import contextmanager

_FINALIZER = "bastion.cluster.x-k8s.io/cleanup"


class GrantChecker:
    def __init__(self, look, violations):
        self._look, self._violations = look, violations
        # The grants that have expired or were revoked, and those of them that we called closed.
        self.ended, self.closed = set(), set()

    @contextmanager
    def checking(self, write, obj, changes=None):
        """Around a write to Kubernetes. One that the API server refuses has said nothing."""
        name = _called_closed(write, obj, changes)
        was_open = name and name in open_grants(self._look())
        yield
        if name and (was_open or name in open_grants(self._look())):
            self._violations.append(f"{write} called {name} closed while its rule was there")
        if name in self.ended:
            self.closed.add(name)

    def check_azure_write(self, write, before, after):
        for name in sorted((open_grants(after) - open_grants(before)) & self.closed):
            self._violations.append(f"{write} opened {name} after it was called closed")


def open_grants(resources):
    """The names of the grants that have a rule, in whatever state."""
    rules = (rule for r in resources for rule in r["properties"].get("securityRules") or [])
    descriptions = (rule["properties"].get("description", "") for rule in rules)
    return {found[1] for text in descriptions if (found := re.match(r"Grant (\S+) expires", text))}


def _called_closed(write, obj, changes):
    """The name of the grant that this write reports as closed, if any."""
    if write.kind == "Event" and obj["reason"] == "GrantClosed":
        return re.match(r"grant (\S+) ", obj["message"])[1]
    if write.kind != "BastionGrant":
        return None
    if write.verb == "status":
        reasons = {condition["reason"] for condition in obj["status"]["conditions"]}
        return write.name if reasons & {"Expired", "Revoked"} else None
    if write.verb == "patch":
        finalizers = changes["metadata"].get("finalizers", [_FINALIZER])
        return None if _FINALIZER in (finalizers or []) else write.name
    return write.name
