"""One BastionSet over a fleet: its writes at rest, and its memory against plain Bastions."""

import asyncio
import gc
import math
import re
import time
from asyncio.subprocess import PIPE

from benchmarks.fleet import clusters
from benchmarks.fleet.clusters import Member
from benchmarks.fleet.method import CONFIGS
from benchmarks.fleet.report import Report
from benchmarks.fleet.rig import BASTION, Rig, writes_in
from capz_bastion.api import marks
from capz_bastion.api.bastion_set import BastionSet
from capz_bastion.api.raw import Json
from capz_bastion.sandbox.standin.kinds import Kind

_SET, _NAME = Kind(marks.API_VERSION, "BastionSet"), "fleet"
# The quickest to build. It has the fewest objects too, so the set's share is at its largest.
_CONFIG = CONFIGS["controlPlaneNode"]
_SPEC = {
    "namespaceSelector": {},
    "clusterSelector": {"matchExpressions": [{"key": clusters.MODEL, "operator": "DoesNotExist"}]},
    "template": {"spec": _CONFIG},
}
_NAMESPACE_LISTS = re.compile(
    r'^apiserver_request_total\{code="200".*resource="namespaces".*verb="LIST".*\} (\S+)$', re.M
)
_NAMESPACES_PER_PAGE = 500


async def measure(rig: Rig, report: Report) -> None:
    size = rig.method.clusters
    fleet = clusters.members(rig.method, size)
    report.say(f"set: creating {size} clusters")
    await clusters.create(rig, fleet)
    gc.collect()
    gc.freeze()  # Collecting the fake's heap would stall its answers.
    report.phase("set: build", await _build(rig, fleet))
    await rig.controller.stop()

    await rig.slow_down()
    with_set = await _rest(rig, fleet[0], has_set=True)
    report.phase("set: steady", with_set)
    await rig.controller.stop()
    await _dissolve(rig, fleet)
    plain = await _rest(rig, fleet[0], has_set=False, seconds=with_set["restSeconds"])
    report.phase("set: plain Bastions", plain)

    writes = with_set["azureWrites"] + with_set["kubernetesWrites"]
    report.figure(f"One set over {size} clusters: writes in the steady state", writes, at_most=0)
    name = f"One set over {size} clusters: memory / plain Bastions"
    report.figure(name, with_set["peakMiB"] / plain["peakMiB"], at_most=1.1)


async def _build(rig: Rig, fleet: list[Member]) -> Json:
    """The set comes last and takes up the Bastions, as after a move. That is the quickest way."""
    began, size = time.time(), len(fleet)

    async def add(member: Member) -> None:
        names = {"namespace": member.namespace, "name": member.name, "labels": {marks.SET: _NAME}}
        await rig.kube.create(BASTION.manifest(names, spec={"clusterName": member.name} | _CONFIG))

    async def are_ready() -> bool:
        return len(rig.ready) == size

    async def has_them_all() -> bool:
        found = BastionSet(await rig.kube.request("GET", _SET.path(name=_NAME)))
        return found.is_true("Ready") and found.status.ready == size

    await clusters.each(fleet, add)
    await rig.controller.start(scaled_sweep=False)
    await rig.until("the Bastions to be ready", are_ready, 120 + size)
    await rig.kube.create(_SET.manifest({"name": _NAME}, spec=_SPEC))
    await rig.until("the set to be ready", has_them_all, 120)
    return {"ready": len(rig.ready), "seconds": round(time.time() - began, 1)}


async def _rest(rig: Rig, member: Member, *, has_set: bool, seconds: float = 0) -> Json:
    """A new process passes over every cluster, and rests while one Cluster's labels change."""
    method, controller = rig.method, rig.controller
    await rig.new_calls()
    rig.new_kubernetes_writes()
    await controller.start()

    async def has_seen_all() -> bool:
        metrics = await controller.metrics()
        # A set is reported only at the end of a pass. The sum is of matched, ready and up to date.
        in_set = 3 * method.clusters if has_set else 0
        return (metrics["bastions"], metrics["set_clusters"]) == (method.clusters, in_set)

    await rig.until("a pass over every cluster", has_seen_all, 600, every=1)
    began, before = time.time(), await _set_passes(rig)
    for number in range(1, method.set_passes + 1):

        async def has_passed(wanted: int = before + number) -> bool:
            return await _set_passes(rig) >= wanted

        await clusters.label(rig, member, {"touched": f"{has_set}-{number}"})
        if has_set:
            await rig.until("a pass over the set", has_passed, 120, every=2)
    await asyncio.sleep(max(0, began + seconds - method.sweep - time.time()))
    await asyncio.sleep(method.sweep)  # For the end of the last pass, and a sweep after it.
    return {
        "restSeconds": round(time.time() - began, 1),
        "setPassesAtRest": await _set_passes(rig) - before,
        "azureWrites": len(writes_in(await rig.new_calls())),
        "kubernetesWrites": len(rig.new_kubernetes_writes()),
        "peakMiB": controller.peak_mib,
    }


async def _set_passes(rig: Rig) -> int:
    """By the API server's own count. Only a pass lists Namespaces, as the last of its reads."""
    command = rig.sandbox.kubectl, "get", "--raw", "/metrics"
    kubectl = await asyncio.create_subprocess_exec(*command, env=rig.sandbox.env, stdout=PIPE)
    page, _ = await kubectl.communicate()
    namespaces = rig.method.clusters / rig.method.clusters_per_namespace + 10  # With the system's.
    pages = math.ceil(namespaces / _NAMESPACES_PER_PAGE)
    return int(sum(map(float, _NAMESPACE_LISTS.findall(page.decode())))) // pages


async def _dissolve(rig: Rig, fleet: list[Member]) -> None:
    """Leave the same Bastions, as if someone had written each of them."""

    async def release(member: Member) -> None:
        path = BASTION.path(member.namespace, member.name)
        await rig.kube.request("PATCH", path, {"metadata": {"labels": {marks.SET: None}}})

    await rig.kube.request("DELETE", _SET.path(name=_NAME))
    await clusters.each(fleet, release)
