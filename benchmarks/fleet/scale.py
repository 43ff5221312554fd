"""A fleet: building it, its steady state, a restart, and grants during a resync."""

import asyncio
import gc
import math
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

from benchmarks.fleet import clusters
from benchmarks.fleet.clusters import Member, group_of
from benchmarks.fleet.report import Report
from benchmarks.fleet.rig import Rig, writes_in
from capz_bastion.api import marks
from capz_bastion.api.raw import Json
from capz_bastion.planner.nsg.grants import is_rule_of
from capz_bastion.sandbox.standin.kinds import Kind
from capz_bastion.text import timestamp

_GRANT = Kind(marks.API_VERSION, "BastionGrant")
# A build in which no Bastion changes for this long, beyond a host's time, is given up.
_STALL_SECONDS = 120


class Fleet:
    def __init__(self, rig: Rig, report: Report, size: int) -> None:
        self._rig, self._report, self._controller = rig, report, rig.controller
        self._members = clusters.members(rig.method, size)
        self._size = size
        self._peaks: list[float] = []
        self._throttled = 0

    async def cost(self) -> tuple[Json, Json]:
        """Build the fleet and leave it alone for a resync."""
        self._report.say(f"creating {self._size} clusters")
        await clusters.create(self._rig, self._members)
        await self._rig.begin()
        return await self._build(), await self._rest()

    async def measure(self, small_build: Json, small_rest: Json) -> None:
        figure = self._report.figure
        build, rest = await self.cost()
        figure("Clusters that are not ready", self._size - len(self._rig.ready), at_most=0)
        figure("Fleet: Azure writes per resource", build["writesPerResource"], at_most=1)
        figure("Steady state: writes", rest["azureWrites"] + rest["kubernetesWrites"], at_most=0)
        figure("Steady state: Azure reads per cluster per resync", rest["mostReads"], at_most=6)
        against = f"{self._size} against {self._rig.method.small_fleet}"
        for name, large, small in ("build", build, small_build), ("resync", rest, small_rest):
            ratio = large["cpuMsPerCluster"] / small["cpuMsPerCluster"]
            figure(f"CPU per cluster to {name}, {against}", ratio, at_most=1.2)
        await self.restart()
        await self.grants()
        figure("Controller memory", max(self._peaks), at_most=300, unit="MiB")
        figure("Calls that Azure answered with 429", self._throttled, at_most=0)

    async def _build(self) -> Json:
        rig, began, cpu = self._rig, time.time(), self._controller.cpu_seconds
        await clusters.each(self._members, lambda member: clusters.apply_bastion(rig, member))
        patience, told = _STALL_SECONDS + rig.method.operation("bastionHosts"), began
        while len(rig.ready) < self._size:
            self._controller.check()
            if time.time() - max(rig.last_change, began) > patience:
                break
            if time.time() - told > 15:
                told, used = time.time(), self._controller.cpu_seconds - cpu
                self._report.say(f"{len(rig.ready)} of {self._size} ready, {used:.0f} s of CPU")
            await asyncio.sleep(0.2)
        seconds, cpu = time.time() - began, self._controller.cpu_seconds - cpu
        passes = await self._controller.passes()
        await asyncio.sleep(2)  # For the events that follow the last status.
        calls = await self._calls()
        writes = writes_in(calls)
        facts = {
            "ready": len(rig.ready),
            "seconds": round(seconds, 1),
            "cpuMsPerCluster": round(cpu * 1000 / self._size, 1),
            "passesPerCluster": round(passes / self._size, 1),
            "azureReadsPerCluster": round((len(calls) - len(writes)) / self._size, 1),
            "azureWrites": len(writes),
            "writesPerResource": len(writes) / len({write["path"].lower() for write in writes}),
            "kubernetesWrites": len(rig.new_kubernetes_writes()),
        }
        return self._tell("build", facts)

    async def _rest(self) -> Json:
        passes, cpu = await self._controller.passes(), self._controller.cpu_seconds
        # The controller lets a resync come up to a fifth late.
        await asyncio.sleep(self._rig.method.resync * 1.2 + 1)
        calls: list[Json] = []

        async def all_read() -> bool:
            calls.extend(await self._calls())
            return {*map(group_of, calls)} >= self._rig.ready

        await self._rig.until("a resync of every cluster", all_read, 300, every=1)
        cpu, passes = self._controller.cpu_seconds - cpu, await self._controller.passes() - passes
        reads = _reads_per_pass(calls)
        facts = {
            "passes": passes,
            "clustersRead": len(reads),
            "cpuMsPerCluster": round(cpu * 1000 / passes, 1),
            "meanReads": round(len(calls) / passes, 2),
            "mostReads": max(reads.values()),
            "azureWrites": len(writes_in(calls)),
            "kubernetesWrites": len(self._rig.new_kubernetes_writes()),
        }
        return self._tell("steady", facts)

    async def restart(self) -> None:
        # The last in every listing, and of a strategy whose grants open SSH.
        jump_vms = [m for m in self._members if m.strategy == "azureMachine"]
        granted = max(jump_vms, key=lambda m: (m.namespace, m.name))
        await self._controller.stop()
        await self._grant(granted, "after-restart", 0)
        await self._calls()
        began = time.time()
        await self._controller.start()
        calls: list[Json] = []

        async def has_seen_all() -> bool:
            return (await self._controller.metrics())["bastions"] == self._size

        await self._rig.until("a pass over every cluster", has_seen_all, 600, every=1)
        resynced = time.time() - began
        sent = await self._rules_sent({"after-restart": granted}, calls)
        await asyncio.sleep(self._rig.method.operation() + 1)  # For the grant's status.
        calls += await self._calls()

        azure, kubernetes = writes_in(calls), self._rig.new_kubernetes_writes()
        # The audit log doesn't name an event, whose name the API server makes up.
        for_grant = [
            target
            for target in kubernetes
            if target.get("namespace") == granted.namespace
            and (
                target["resource"] == "events" or target["name"] in ("after-restart", granted.name)
            )
        ]
        facts = {
            "grantSeconds": round(sent["after-restart"] - began, 2),
            "wholeFleetSeconds": round(resynced, 1),
            "azureWrites": len(azure),
            "kubernetesWrites": len(kubernetes),
            "kubernetesWritesForTheGrant": Counter(target["resource"] for target in for_grant),
        }
        self._tell("restart", facts)
        figure = self._report.figure
        figure(
            "Restart: until a grant is served", sent["after-restart"] - began, at_most=15, unit="s"
        )
        figure(
            "Restart: other writes", len(azure) - 1 + len(kubernetes) - len(for_grant), at_most=0
        )

    async def grants(self) -> None:
        method = self._rig.method
        await self._controller.stop()
        await self._controller.start()

        async def is_resyncing() -> bool:
            return await self._controller.passes() > self._size / 10

        await self._rig.until("the resync", is_resyncing, 300)
        # A stride that shares no factor with the fleet's size spreads them over all of it.
        stride = next(n for n in range(self._size // 7 + 1, 2**31) if math.gcd(n, self._size) == 1)
        wanted = {
            f"grant-{n}": self._members[n * stride % self._size] for n in range(method.grants)
        }
        queued, creations = (await self._controller.metrics())["queue_depth"], []
        for number, (name, member) in enumerate(wanted.items(), 1):
            creations.append(asyncio.create_task(self._grant(member, name, number)))
            await asyncio.sleep(1 / method.grants_per_second)
        still_queued = (await self._controller.metrics())["queue_depth"]
        asked = dict(zip(wanted, await asyncio.gather(*creations), strict=True))
        sent = await self._rules_sent(wanted, [])
        seconds = sorted(sent[name] - asked[name] for name in wanted)
        p99 = seconds[math.ceil(len(seconds) * 0.99) - 1]
        facts = {
            "grants": len(seconds),
            "medianSeconds": round(seconds[len(seconds) // 2], 3),
            "p99Seconds": round(p99, 3),
            "worstSeconds": round(seconds[-1], 3),
            "queuedAtFirstGrant": queued,
            "queuedAtLastGrant": still_queued,
        }
        self._tell("grants", facts)
        self._report.figure("Grant created to rule sent, 99th percentile", p99, at_most=1, unit="s")

    async def _grant(self, member: Member, name: str, number: int) -> float:
        spec = {
            "clusterName": member.name,
            "cidrs": [f"198.51.100.{number % 256}/32"],
            "expiresAt": timestamp(datetime.now(UTC) + timedelta(hours=1)),
        }
        grant = _GRANT.manifest({"namespace": member.namespace, "name": name}, spec=spec)
        asked = time.time()
        await self._rig.kube.create(grant)
        return asked

    async def _rules_sent(self, wanted: dict[str, Member], calls: list[Json]) -> dict[str, float]:
        """When Azure accepted each grant's rule. The calls that it reads are added to `calls`."""
        sent: dict[str, float] = {}

        async def all_sent() -> bool:
            calls.extend(new := await self._calls())
            for write in writes_in(new):
                rule = write["path"].rpartition("/")[2]
                for name, member in wanted.items():
                    if write["status"] < 300 and member.owns(write) and is_rule_of(rule, name):
                        sent.setdefault(name, write["time"])
            return len(sent) == len(wanted)

        await self._rig.until("the grants' rules", all_sent, 120, every=1)
        return sent

    async def _calls(self) -> list[Json]:
        calls = await self._rig.new_calls()
        self._throttled += sum(call["status"] == 429 for call in calls)
        return calls

    def _tell(self, phase: str, facts: Json) -> Json:
        self._peaks.append(self._controller.peak_mib)
        facts |= {"peakMiB": self._peaks[-1], "throttledSoFar": self._throttled}
        self._report.phase(f"{phase} {self._size}", facts)
        gc.collect()
        gc.freeze()  # Collecting the fake's heap would stall its answers in the next phase.
        return facts


def _reads_per_pass(calls: list[Json]) -> dict[str, int]:
    """For each cluster, how many resources it read. A pass reads none twice."""
    return Counter(group for group, _ in {(group_of(c), c["path"].lower()) for c in calls})
