"""The benchmark still runs, and counts right. Its times mean nothing at this size."""

import json

import pytest

from benchmarks.fleet import latency
from benchmarks.fleet.method import Method
from benchmarks.fleet.report import Report
from benchmarks.fleet.rig import rig_in
from benchmarks.fleet.scale import Fleet
from capz_bastion.planner.plan import Step


def test_the_critical_path_follows_dependencies_locks_and_blocked_steps():
    def step(kind, name, **options):
        group = "/subscriptions/s/resourcegroups/g/providers/microsoft.network"
        return Step("create", kind, f"{group}/{name}", "jump", "", **options)

    method = Method(clusters=4, time_scale=2, grants=1)
    address = step("PublicIP", "publicipaddresses/a")
    rules = [step("SecurityRule", f"networksecuritygroups/n/securityrules/{n}") for n in "ab"]
    vm = Step("create", "MachineDeployment", "vm", "jump", "", depends_on=frozenset({address.key}))
    attach = step("NetworkInterface", "networkinterfaces/n", blocked_by="the VM")

    assert latency.critical_path([address, rules[0]], method) == 10
    assert latency.critical_path([address, *rules], method) == 20
    assert latency.critical_path([address, *rules, vm, attach], method) == 10 + (10 + 45) + 10


@pytest.mark.sandbox
async def test_a_tiny_fleet_is_built_restarted_and_granted(tmp_path):
    method = Method(clusters=3, time_scale=200, grants=3)
    report = Report(method, tmp_path / "bench.json")
    async with rig_in(tmp_path, method) as rig:
        fleet = Fleet(rig, report, method.clusters)
        await fleet.cost()
        await fleet.restart()
        await fleet.grants()

    phases = json.loads((tmp_path / "bench.json").read_text())["phases"]
    build, steady, restart = phases["build 3"], phases["steady 3"], phases["restart 3"]
    assert (build["ready"], build["azureWrites"]) == (3, 5 + 2 + 5)
    assert build["kubernetesWrites"] > 0
    assert (steady["azureWrites"], steady["kubernetesWrites"]) == (0, 0)
    assert steady["clustersRead"] == 3
    assert steady["mostReads"] <= 6
    assert restart["azureWrites"] == 1
    assert restart["kubernetesWrites"] == sum(restart["kubernetesWritesForTheGrant"].values())
    assert (phases["grants 3"]["grants"], phases["grants 3"]["throttledSoFar"]) == (3, 0)
