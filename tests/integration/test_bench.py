"""The benchmark still runs, and counts right. Its times mean nothing at this size."""

import json

import pytest

from benchmarks import exec as exec_benchmark
from benchmarks.fleet import burst, history, latency, sets, stalls, wake
from benchmarks.fleet.method import Method
from benchmarks.fleet.report import Report
from benchmarks.fleet.rig import rig_in
from benchmarks.fleet.scale import Fleet
from benchmarks.fleet.writes import Writes, writes_per_resource
from capz_bastion.errors import BastionError
from capz_bastion.planner.plan import Step
from tests.support.site import rule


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

    late = step("SecurityRule", "networksecuritygroups/n/securityrules/c", blocked_by="the VM")
    assert latency.critical_path([address, *rules], method, batched=True) == 10
    assert latency.critical_path([address, *rules, late], method, batched=True) == 20
    assert latency.critical_path([*rules, late], method, batched=True) == 10


def test_a_write_of_a_whole_nsg_counts_for_the_rules_of_ours_that_it_changes():
    nsg = "/subscriptions/s/resourcegroups/g/providers/microsoft.network/networksecuritygroups/n"
    writes = Writes()

    def put(*names, status=200):
        rules = [{"name": name, "properties": rule(100)} for name in ("theirs", *names)]
        writes.received(nsg, {"properties": {"securityRules": rules}})
        changes = writes.changed_by({"method": "PUT", "path": nsg, "status": status})
        return {"changes": [change.rpartition("/")[2] for change in changes]}

    a, b, c = (f"capz-bastion_{name}" for name in "abc")
    first, again, refused, swap = put(a, b), put(a, b), put(a, c, status=412), put(a, c)

    assert first == again == {"changes": [a, b]}
    assert refused == swap == {"changes": [b, c]}
    assert (writes_per_resource([first]), writes_per_resource([first, again])) == (1, 2)


def test_only_the_chain_in_azures_log_counts_for_the_path_of_a_wake():
    def put(kind, status=201):
        path = f"/subscriptions/s/resourceGroups/g/providers/Microsoft.Any/{kind}/a"
        return {"method": "PUT", "path": path, "status": status}

    method = Method(clusters=4, time_scale=2, grants=1)
    nic, vm = put("networkInterfaces"), put("virtualMachines")

    assert wake.critical_path([nic, vm, nic], method) == 10 + 45 + 10
    assert wake.critical_path([put("networkSecurityGroups"), nic, nic, vm, nic], method) == 65
    for log in [nic, nic, vm], [nic, vm, put("networkInterfaces", 412)]:
        with pytest.raises(BastionError, match="lacks a PUT"):
            wake.critical_path(log, method)


def phases_in(tmp_path):
    return json.loads((tmp_path / "bench.json").read_text())["phases"]


@pytest.mark.sandbox
async def test_a_burst_of_grants_is_closed_and_a_new_one_opened(tmp_path):
    method = Method(clusters=1, time_scale=40, grants=1, grants_that_end_together=5)
    async with rig_in(tmp_path, method) as rig:
        await burst.measure(rig, Report(method, tmp_path / "bench.json"))

    found = phases_in(tmp_path)["burst"]
    assert found["grants"] == 5
    assert 1 <= found["azureWrites"] <= 3


@pytest.mark.sandbox
async def test_the_controller_is_probed_while_it_fills_a_crowded_nsg(tmp_path):
    method = Method(clusters=1, time_scale=200, grants=1)
    async with rig_in(tmp_path, method) as rig:
        await stalls.measure(rig, Report(method, tmp_path / "bench.json"))

    found = phases_in(tmp_path)["stalls"]
    assert found["rules"] == 1000
    assert found["probes"] > 0


@pytest.mark.sandbox
async def test_a_tiny_fleet_is_built_restarted_and_granted(tmp_path):
    method = Method(clusters=3, time_scale=200, grants=3)
    report = Report(method, tmp_path / "bench.json")
    async with rig_in(tmp_path, method) as rig:
        fleet = Fleet(rig, report, method.clusters)
        await fleet.build()
        await fleet.rest()
        await fleet.drift()
        await fleet.restart()
        await fleet.grants()
        await fleet.certificates()

    phases = phases_in(tmp_path)
    build, steady, restart = phases["build 3"], phases["steady 3"], phases["restart 3"]
    assert (build["ready"], build["azureWrites"]) == (3, 5 + 1 + 5)
    assert build["writesPerResource"] == 1
    assert build["kubernetesWrites"] > 0
    assert (steady["azureWrites"], steady["kubernetesWrites"]) == (0, 0)
    assert steady["azureReads"]["networksecuritygroups"] > 0
    assert phases["drift 3"]["denies"] == 3
    assert phases["resync 3"]["clustersRead"] == 3
    assert phases["resync 3"]["mostReads"] <= 6
    assert restart["azureWrites"] == 1
    assert restart["kubernetesWrites"] == sum(restart["kubernetesWritesForTheGrant"].values())
    assert (phases["grants 3"]["grants"], phases["grants 3"]["throttledSoFar"]) == (3, 0)
    assert restart["kubernetesWritesForTheGrant"]["bastiongrantrecords"] > 0
    assert phases["certificates 3"]["grants"] == 6
    assert phases["certificates 3"]["medianSeconds"] > 0


@pytest.mark.sandbox
async def test_an_idle_bastion_is_woken_with_one_vm_and_one_rule(tmp_path):
    method = Method(clusters=1, time_scale=200, grants=1)
    async with rig_in(tmp_path, method) as rig:
        await wake.measure(rig, Report(method, tmp_path / "bench.json"))

    written = sorted(kind for _, _, kind in phases_in(tmp_path)["wake"]["writes"])
    assert written == ["networkinterfaces", "networkinterfaces", "securityrules", "virtualmachines"]


@pytest.mark.sandbox
async def test_a_set_at_rest_is_passed_over_and_plain_bastions_are_not(tmp_path):
    method = Method(clusters=3, time_scale=200, grants=1)
    async with rig_in(tmp_path, method) as rig:
        await sets.measure(rig, Report(method, tmp_path / "bench.json"))

    built, steady, plain = phases_in(tmp_path).values()
    assert built["ready"] == 3
    assert (steady["azureWrites"], steady["kubernetesWrites"]) == (0, 0)
    assert steady["setPassesAtRest"] >= 1
    assert plain["setPassesAtRest"] == 0


@pytest.mark.sandbox
async def test_history_is_timed_only_while_it_shows_every_record(tmp_path):
    method = Method(clusters=12, time_scale=200, grants=1, history_runs=1)
    async with rig_in(tmp_path, method) as rig:
        await history.measure(rig, Report(method, tmp_path / "bench.json"))

    assert list(phases_in(tmp_path)) == ["history 0", "history 12", "history 120"]


@pytest.mark.sandbox
async def test_exec_is_timed_on_more_nodes_than_an_sshd_lets_log_in_at_once(tmp_path):
    # It raises unless the command has succeeded on every node.
    assert min(await exec_benchmark.measure(tmp_path, nodes=14, runs=1)) > 0
