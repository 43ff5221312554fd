"""A fleet: building it, its steady state, drift, a restart, and grants during a resync."""

import asyncio
import gc
import math
import time
from collections import Counter
from collections.abc import Callable, Coroutine

from benchmarks.fleet import clusters, drift
from benchmarks.fleet.certificates import Certificates
from benchmarks.fleet.clusters import Member, group_of
from benchmarks.fleet.method import CONFIGS
from benchmarks.fleet.report import Report
from benchmarks.fleet.rig import Rig, writes_in
from benchmarks.fleet.writes import accepted_changes, writes_per_resource
from capz_bastion.api.raw import Json
from capz_bastion.model import ids
from capz_bastion.planner.nsg.grants import is_rule_of

# A build in which no Bastion changes for this long, beyond a host's time, is given up.
_STALL_SECONDS = 120
_CERTIFICATES = {"access": {"certificates": True}}
# Resources whose names are made up, so that only the namespace ties them to a grant.
_MADE_UP_NAMES = ("events", "bastiongrantrecords")


class Fleet:
    def __init__(self, rig: Rig, report: Report, size: int) -> None:
        self._rig, self._report, self._controller = rig, report, rig.controller
        self._members = clusters.members(rig.method, size)
        # A grant without a name opens nothing where certificates are on.
        self._certified = self._members[1 :: rig.method.certificates_on_one_in]
        self._plain = [member for member in self._members if member not in self._certified]
        self._size = size
        self._peaks: list[float] = []
        self._throttled = 0

    async def build(self) -> Json:
        self._report.say(f"creating {self._size} clusters")
        await clusters.create(self._rig, self._members)
        await self._rig.begin()
        return await self._build()

    async def cost(self) -> tuple[Json, Json]:
        """The cost of building the fleet, and the median cost of a new process's pass over it."""
        build, resyncs = await self.build(), []
        for _ in range(self._rig.method.small_fleet_resyncs):
            await self._controller.stop()
            resyncs.append(await self._resync([]))
        resyncs.sort(key=lambda resync: resync["cpuMsPerCluster"])
        return build, self._tell("resync", resyncs[len(resyncs) // 2])

    async def measure(self, small_build: Json, small_resync: Json) -> None:
        figure = self._report.figure
        build = await self.build()
        figure("Clusters that are not ready", self._size - len(self._rig.ready), at_most=0)
        figure("Fleet: Azure writes per resource", build["writesPerResource"], at_most=1)
        await self.rest()
        await self.drift()
        resync = await self.restart()
        figure("Azure reads per cluster per resync", resync["mostReads"], at_most=6)
        against = f"{self._size} against {self._rig.method.small_fleet}"
        for name, large, small in ("build", build, small_build), ("resync", resync, small_resync):
            ratio = large["cpuMsPerCluster"] / small["cpuMsPerCluster"]
            figure(f"CPU per cluster to {name}, {against}", ratio, at_most=1.2)
        await self.grants()
        await self.certificates()
        figure("Controller memory", max(self._peaks), at_most=300, unit="MiB")
        figure("Calls that Azure answered with 429", self._throttled, at_most=0)

    async def _apply_bastion(self, member: Member) -> None:
        access = _CERTIFICATES if member in self._certified else {}
        await clusters.apply_bastion(self._rig, member, CONFIGS[member.strategy] | access)

    async def _build(self) -> Json:
        rig, began, cpu = self._rig, time.time(), self._controller.cpu_seconds
        await clusters.each(self._members, self._apply_bastion)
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
            "writesPerResource": writes_per_resource(writes),
            "kubernetesWrites": len(rig.new_kubernetes_writes()),
        }
        return self._tell("build", facts)

    async def rest(self) -> None:
        """Leave the fleet alone for a whole cycle of sweeps."""
        method, began = self._rig.method, time.time()
        passes, cpu = await self._controller.passes(), self._controller.cpu_seconds
        # One more, so that a cycle that runs a little late is still whole.
        await asyncio.sleep(method.sweep * (method.sweeps_per_cycle + 1))
        calls = await self._calls()
        periods = (time.time() - began) * method.time_scale / 300
        reads = [call for call in calls if call["method"] == "GET"]
        per_cluster = len(reads) / self._size / periods
        cpu = self._controller.cpu_seconds - cpu
        facts: Json = {
            "passes": await self._controller.passes() - passes,
            "cpuMsPerClusterPer5Minutes": round(cpu * 1000 / self._size / periods, 1),
            "azureReads": Counter("single" if group_of(c) else ids.last(c["path"]) for c in reads),
            "azureWrites": len(writes_in(calls)),
            "kubernetesWrites": len(self._rig.new_kubernetes_writes()),
        }
        self._tell("steady", facts)
        figure = self._report.figure
        figure("Steady state: writes", facts["azureWrites"] + facts["kubernetesWrites"], at_most=0)
        figure("Steady state: Azure reads per cluster per 5 minutes", per_cluster, under=1)

    async def drift(self) -> None:
        rig, scale = self._rig, self._rig.method.time_scale
        victims = clusters.spread(self._members, min(rig.method.deleted_denies, self._size))
        ready = len(rig.ready)
        seconds = await drift.seconds_to_restore(rig, victims, self._calls)
        restored = time.time()

        async def has_settled() -> bool:
            quiet = time.time() - max(restored, rig.last_change)
            return len(rig.ready) >= ready and quiet > rig.method.operation() + 2

        await rig.until("the fleet to be ready again", has_settled, 120)
        await self._calls()
        facts = {
            "denies": len(seconds),
            "medianSeconds": round(seconds[len(seconds) // 2], 2),
            "worstSeconds": round(seconds[-1], 2),
            "kubernetesWrites": len(rig.new_kubernetes_writes()),
        }
        self._tell("drift", facts)
        name = "A deleted deny: until our write is sent, before scaling"
        self._report.figure(name, seconds[-1] * scale, at_most=60, unit="s")

    async def _resync(self, calls: list[Json]) -> Json:
        """Start a process, which passes over every cluster once. Its calls are added to `calls`."""

        async def is_leader() -> bool:
            return bool((await self._controller.metrics())["leader"])

        async def has_seen_all() -> bool:
            return (await self._controller.metrics())["bastions"] == self._size

        await self._calls()
        await self._controller.start(scaled_sweep=False)
        await self._rig.until("the controller to lead", is_leader, 120, every=0.05)
        cpu = self._controller.cpu_seconds
        await self._rig.until("a pass over every cluster", has_seen_all, 600, every=1)
        cpu = self._controller.cpu_seconds - cpu
        calls += await self._calls()
        reads = _reads_per_pass(calls)
        facts = {
            "passes": await self._controller.passes(),
            "clustersRead": len(reads),
            "cpuMsPerCluster": round(cpu * 1000 / self._size, 1),
            "meanReads": round(sum(reads.values()) / len(reads), 2),
            "mostReads": max(reads.values()),
        }
        return self._tell("resync", facts)

    async def restart(self) -> Json:
        """Returns the cost of the pass over every cluster."""
        # The last in every listing, and of a strategy whose grants open SSH.
        jump_vms = [m for m in self._plain if m.strategy == "azureMachine"]
        granted = max(jump_vms, key=lambda m: (m.namespace, m.name))
        await self._controller.stop()
        await clusters.grant(self._rig, granted, "after-restart", 0)
        began, calls = time.time(), list[Json]()
        resync = await self._resync(calls)
        resynced = time.time() - began
        sent = await self._rules_sent({"after-restart": granted}, calls)
        await asyncio.sleep(self._rig.method.operation() + 1)  # For the grant's status and record.
        calls += await self._calls()

        azure, kubernetes = writes_in(calls), self._rig.new_kubernetes_writes()
        for_grant = [
            target
            for target in kubernetes
            if target.get("namespace") == granted.namespace
            and (
                target["resource"] in _MADE_UP_NAMES
                or target["name"] in ("after-restart", granted.name)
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
        return resync

    async def grants(self) -> None:
        wanted, asked = dict[str, Member](), dict[str, float]()

        async def ask(member: Member, number: int) -> None:
            wanted[name := f"grant-{number}"] = member
            asked[name] = await clusters.grant(self._rig, member, name, number)

        members = clusters.spread(self._plain, self._rig.method.grants)
        queue = await self._during_a_resync(members, ask)
        sent = await self._rules_sent(wanted, [])
        seconds = [sent[name] - asked[name] for name in wanted]
        self._tell_times("grants", "Grant created to rule sent", seconds, queue)

    async def certificates(self) -> None:
        members = clusters.spread(self._certified, self._rig.method.certificates)
        async with Certificates(self._rig) as certificates:
            queue = await self._during_a_resync(members, certificates.ask)
            seconds = await certificates.seconds()
        await self._calls()
        self._tell_times("certificates", "Grant created to certificate seen", seconds, queue)

    async def _during_a_resync(
        self, members: list[Member], ask: Callable[[Member, int], Coroutine[None, None, None]]
    ) -> Json:
        """Restart, and ask at a fixed rate. Returns the queue's depth before and after."""
        await self._controller.stop()
        await self._controller.start(scaled_sweep=False)

        async def is_resyncing() -> bool:
            return await self._controller.passes() > self._size / 10

        await self._rig.until("the resync", is_resyncing, 300)
        queued, creations = (await self._controller.metrics())["queue_depth"], []
        for number, member in enumerate(members, 1):
            creations.append(asyncio.create_task(ask(member, number)))
            await asyncio.sleep(1 / self._rig.method.grants_per_second)
        still_queued = (await self._controller.metrics())["queue_depth"]
        await asyncio.gather(*creations)
        return {"queuedAtFirstGrant": queued, "queuedAtLastGrant": still_queued}

    def _tell_times(self, phase: str, name: str, seconds: list[float], queue: Json) -> None:
        seconds = sorted(seconds)
        p99 = seconds[math.ceil(len(seconds) * 0.99) - 1]
        facts = {
            "grants": len(seconds),
            "medianSeconds": round(seconds[len(seconds) // 2], 3),
            "p99Seconds": round(p99, 3),
            "worstSeconds": round(seconds[-1], 3),
        }
        self._tell(phase, facts | queue)
        self._report.figure(f"{name}, 99th percentile", p99, at_most=1, unit="s")

    async def _rules_sent(self, wanted: dict[str, Member], calls: list[Json]) -> dict[str, float]:
        """When Azure accepted each grant's rule. The calls that it reads are added to `calls`."""
        sent: dict[str, float] = {}

        async def all_sent() -> bool:
            calls.extend(await self._calls())
            for rule, write in accepted_changes(writes_in(calls)):
                for name, member in wanted.items():
                    if member.owns(write) and is_rule_of(rule, name):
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
    """For each cluster, how many resources it read. A pass reads none twice.

    The sweep's listings belong to no cluster, and a grant's rule is read for its write.
    """
    reads = {(group_of(c), c["path"].lower()) for c in calls if c["method"] == "GET"}
    return Counter(group for group, path in reads if group and "/securityrules/" not in path)
