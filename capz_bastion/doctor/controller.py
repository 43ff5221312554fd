"""The controller hop: judged by its Lease if one is visible, and by the work that it has left."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from capz_bastion.api.raw import Json, dig
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import LEASE
from capz_bastion.doctor.commands import Tools
from capz_bastion.doctor.install import DEPLOYMENT
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.install.manifests import NAME, Install
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.untyped import condition_of, is_deleting, name_of
from capz_bastion.reasons import Reason

# For a pass that is under way, and for a laptop's clock.
_GRACE = timedelta(minutes=2)


async def check_controller(
    kube: Kube, install: Install, scenes: list[ClusterObjects], tools: Tools, now: datetime
) -> Check:
    leases, deployment = list[Json](), None
    with suppress(Forbidden):
        listed = await kube.list(LEASE, install.namespace)
        leases = [found for found in listed if re.fullmatch(rf"{NAME}(-\w+)?", name_of(found))]
    with suppress(Forbidden):
        deployment = await kube.get(DEPLOYMENT, install.namespace, NAME)
    held = [lease for lease in leases if _is_held(lease, now)]
    where = f"deployment/{NAME}", "-n", install.namespace

    if dig(deployment, "spec", "replicas") == 0 and not held:
        cause = f"Deployment {install.namespace}/{NAME} is scaled to 0"
        command = tools.kubectl("scale", *where, "--replicas=1")
        return Hop.CONTROLLER.failed(Reason.CONTROLLER_DOWN, cause, "scale it up", command)
    signs = [sign for scene in scenes for sign in neglect(scene, now)]
    if leases and not held:
        signs.insert(0, f"nobody renews Lease {install.namespace}/{name_of(leases[0])}")
    if signs:
        fix = "restart the controller; if that doesn't help, read its log and its watch filter"
        command = tools.kubectl("rollout", "restart", *where)
        return Hop.CONTROLLER.failed(Reason.CONTROLLER_DOWN, signs[0], fix, command)
    if held:
        return Hop.CONTROLLER.ok(f"{held[0]['spec']['holderIdentity']} holds the Lease")
    if any(scene.bastions for scene in scenes):
        return Hop.CONTROLLER.ok("no Lease is visible, but no edit or expiry is overdue")
    return Hop.CONTROLLER.unknown("there is neither a visible Lease nor a Bastion to judge it by")


def _is_held(lease: Json, now: datetime) -> bool:
    spec = lease.get("spec") or {}
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    lasts = timedelta(seconds=spec.get("leaseDurationSeconds") or 0)
    return now < datetime.fromisoformat(spec["renewTime"]) + lasts + _GRACE


def neglect(scene: ClusterObjects, now: datetime) -> Iterator[str]:
    """What a running controller would have done by now."""
    for bastion in scene.bastions:
        generation = bastion["metadata"]["generation"]
        seen = dig(bastion, "status", "observedGeneration") == generation
        idle = scene.paused or bastion.paused or is_deleting(bastion)
        if not (seen or idle) and now > _last_edit(bastion) + _GRACE:
            yield f"generation {generation} of Bastion {name_of(bastion)} has not been acted on"
    for grant in scene.grants:
        ready, ends = condition_of(grant, "Ready"), grant["spec"]["expiresAt"]
        if scene.paused:
            continue  # No status is written then, so it shows nothing.
        if ready.get("status") == "True" and now > datetime.fromisoformat(ends.upper()) + _GRACE:
            yield f"grant {name_of(grant)} expired at {ends} and is still in force"
        elif not ready and now > _last_edit(grant) + _GRACE:
            yield f"grant {name_of(grant)} has not been acted on"


def _last_edit(obj: Json) -> datetime:
    entries = obj["metadata"].get("managedFields") or []
    times = [e["time"] for e in entries if "f:spec" in e.get("fieldsV1", {}) and "time" in e]
    return datetime.fromisoformat(max([obj["metadata"]["creationTimestamp"], *times]))
