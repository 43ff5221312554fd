"""Whether the controller is running, going by its Deployment, its Lease and any overdue work."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import number, text
from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import LEASE
from capz_bastion.doctor.commands import FixCommands
from capz_bastion.doctor.install import DEPLOYMENT, Deployment, get_installed
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.install.manifests import NAME, Install
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.reasons import Reason

# Allows for a reconcile that is still running, and for a wrong clock on the user's machine.
_GRACE = timedelta(minutes=2)


class LeaseState(KubeObject):
    holder = text("spec", "holderIdentity")
    renewed = text("spec", "renewTime")
    seconds = number("spec", "leaseDurationSeconds")

    def is_held(self, now: datetime) -> bool:
        since = now - timedelta(seconds=self.seconds) - _GRACE
        return bool(self.holder and self.renewed) and datetime.fromisoformat(self.renewed) > since

    def is_fresh(self, now: datetime) -> bool:
        """Like `is_held`, but it doesn't allow for a wrong clock."""
        return self.is_held(now + _GRACE)


@dataclass(frozen=True)
class Signs:
    """What the controller's own namespace shows of it."""

    namespace: str
    # Empty if there is none, or the caller may not read it.
    deployment: Deployment
    # None if the caller may not list them.
    leases: list[LeaseState] | None

    def held(self, now: datetime) -> LeaseState | None:
        held = (lease for lease in self.leases or () if lease.is_held(now))
        return max(held, key=lambda lease: lease.renewed, default=None)

    def why_down(self, now: datetime) -> str:
        """Empty unless the Deployment or the Lease proves that it is down."""
        deployment, about = self.deployment, f"Deployment {self.namespace}/{NAME}"
        if self.held(now):
            return ""
        if deployment.scaled_to_zero:
            return f"{about} is scaled to 0"
        if self.leases:
            return f"nobody renews Lease {self.namespace}/{self.leases[0].name}"
        if deployment and not deployment.available:
            refusals = (c.message for c in deployment.conditions if c.type == "ReplicaFailure")
            return ": ".join([f"{about} has no Pod that runs", *refusals])
        return ""


async def read_signs(kube: Kube, install: Install) -> Signs:
    namespace, leases = install.namespace, None
    with suppress(Forbidden):
        listed = map(LeaseState, await kube.list(LEASE, namespace))
        leases = [lease for lease in listed if re.fullmatch(rf"{NAME}(-\w+)?", lease.name)]
    return Signs(namespace, await get_installed(kube, DEPLOYMENT, namespace), leases)


async def check_controller(
    kube: Kube, install: Install, clusters: list[ClusterObjects], fixes: FixCommands, now: datetime
) -> Check:
    signs, namespace = await read_signs(kube, install), install.namespace
    held, down = signs.held(now), signs.why_down(now)
    if down and signs.deployment.scaled_to_zero:
        command = fixes.kubectl("scale", f"deployment/{NAME}", "-n", namespace, "--replicas=1")
        return Hop.CONTROLLER.failed(Reason.CONTROLLER_DOWN, down, "scale it up", command)
    if down and not signs.leases:
        # It has never led, so a restart would meet the same obstacle.
        fix = "see what keeps its Pods from starting, such as the image, a quota or a Pod policy"
        which = f"--selector=app.kubernetes.io/name={NAME}"
        command = fixes.kubectl("describe", "replicasets,pods", "-n", namespace, which)
        return Hop.CONTROLLER.failed(Reason.CONTROLLER_DOWN, down, fix, command)
    causes = [down] if down else [c for objects in clusters for c in overdue_work(objects, now)]
    if causes:
        fix = "restart the controller; if that doesn't help, check its log and its watch filter"
        command = fixes.kubectl("rollout", "restart", f"deployment/{NAME}", "-n", namespace)
        return Hop.CONTROLLER.failed(Reason.CONTROLLER_DOWN, causes[0], fix, command)
    if held:
        return Hop.CONTROLLER.ok(f"{held.holder} holds the Lease")
    if any(objects.bastions for objects in clusters):
        return Hop.CONTROLLER.ok("no Lease is visible, but no edit or expiry is overdue")
    return Hop.CONTROLLER.unknown("no Lease is visible, and there is no Bastion to show its work")


def overdue_work(objects: ClusterObjects, now: datetime) -> Iterator[str]:
    """What a running controller would have done by now."""
    if objects.paused:
        return  # The controller writes no status then, so an old status proves nothing.
    for bastion in objects.bastions:
        if not (bastion.is_current or bastion.paused or bastion.deleting) and _is_old(bastion, now):
            yield f"generation {bastion.generation} of Bastion {bastion.name} isn't reconciled"
    for grant in objects.grants:
        in_force = grant.is_true(ConditionType.READY)
        if in_force and now - _GRACE > grant.ends_at:
            ended = grant.deleted_at or grant.expires_at
            yield f"grant {grant.name} ended at {ended} and is still in force"
        elif not grant.status.condition(ConditionType.READY) and _is_old(grant, now):
            yield f"grant {grant.name} isn't reconciled"


def _is_old(obj: KubeObject, now: datetime) -> bool:
    """Whether the last edit of the spec is older than the grace period."""
    entries = obj["metadata"].get("managedFields") or []
    edits = [e["time"] for e in entries if "f:spec" in e.get("fieldsV1", {}) and "time" in e]
    return now > datetime.fromisoformat(max([obj.created_at, *edits])) + _GRACE
