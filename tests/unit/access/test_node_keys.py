"""Letting a grant in to a node through Run Command, and taking that away again.

The scripts themselves run against real sshds in tests/integration/sandbox.
"""

import asyncio
import re
from contextlib import suppress
from itertools import count

import pytest

from capz_bastion.api import marks
from capz_bastion.api.grant_record import BastionGrantRecord
from capz_bastion.model.cluster_key import ClusterKey
from tests.support.memory.api_server import ControllerKube
from tests.support.memory.cluster import JUMP_NSG, vm_id
from tests.support.memory.people import (
    ask,
    certificate_of,
    install_policy,
    message_of,
    record_of,
    records,
    restart,
    vm_of,
    with_access,
    worker,
)
from tests.support.site import HOME

RUN_COMMAND = with_access(certificates=True, nodeLogin="RunCommand")


class Node:
    """Keeps what the scripts would leave: the time at which each grant's line ends."""

    def __init__(self, cluster):
        self.name = worker(cluster)
        self.vm = vm_of(cluster, self.name)
        self.lines, self.scripts, self.seconds, self.works = {}, [], 1, True
        self.on_script = lambda: None
        cluster.azure.attach_machine(vm_id(self.vm), self.run)

    async def run(self, script):
        self.scripts.append(script)
        self.on_script()
        await asyncio.sleep(self.seconds)
        if not self.works:
            return "No space left on device"
        uid = re.search(r"^uid=(.+)$", script, re.MULTILINE)[1]
        self.lines.pop(uid, None)
        if ends := re.search(r"^ends=(\d+)$", script, re.MULTILINE):
            self.lines[uid] = int(ends[1])
        return "capz-bastion: done"


@pytest.fixture
def node(cluster):
    return Node(install_policy(cluster.start(RUN_COMMAND, workers=1)))


def run_for(cluster, seconds):
    for _ in range(seconds // 5):
        cluster.reconcile()
        cluster.loop.advance(5)


def test_the_grant_is_ready_once_its_key_is_there_and_the_key_goes_at_its_end(cluster, node):
    node.seconds = 40
    ask(cluster, targets=[node.name], minutes=10, reason="$(reboot)", user="`reboot`")
    run_for(cluster, 20)
    assert (cluster.grant_reason("g"), node.lines) == ("Opening", {})
    assert record_of(cluster)["keysOn"] == [node.vm]
    run_for(cluster, 40)
    assert cluster.grant_reason("g") == "InForce"
    assert list(node.lines.values()) == [pytest.approx(cluster.loop.now().timestamp() + 540, abs=2)]

    restart(cluster)
    run_for(cluster, 20)
    assert len(node.scripts) == 1
    assert "reboot" not in node.scripts[0]
    cluster.loop.advance(600)
    run_for(cluster, 60)
    assert node.lines == {}
    assert "keysOn" not in record_of(cluster)


def test_no_node_is_touched_without_run_command_or_without_a_target(cluster, node):
    ask(cluster, "all")
    run_for(cluster, 10)
    cluster.apply(with_access(certificates=True))
    ask(cluster, targets=[node.name])
    run_for(cluster, 10)
    assert cluster.grant_reason("all") == cluster.grant_reason("g") == "InForce"
    assert node.scripts == []


def test_an_extension_reaches_the_node_and_turning_run_command_off_removes_the_key(cluster, node):
    ask(cluster, targets=[node.name])
    run_for(cluster, 15)
    (first,) = node.lines.values()
    cluster.extend("g", hours=2)
    run_for(cluster, 15)
    assert list(node.lines.values()) == [first + 3600 + 15]
    cluster.apply(with_access(certificates=True))
    run_for(cluster, 15)
    assert (node.lines, cluster.grant_reason("g")) == ({}, "InForce")


def test_a_failure_is_reported_and_retried_and_leaves_the_certificate(cluster, node):
    node.works = False
    ask(cluster, targets=[node.name])
    run_for(cluster, 15)
    assert cluster.grant_reason("g") == "RunCommandFailed"
    assert f"{node.vm}: No space left" in message_of(cluster)
    assert certificate_of(cluster)
    node.works = True
    run_for(cluster, 60)
    assert cluster.grant_reason("g") == "InForce"


def test_a_script_that_hangs_is_reported_so_that_ssh_can_try_anyway(controller):
    cluster = install_policy(controller.start(RUN_COMMAND, workers=1))
    node = Node(cluster)
    node.seconds = 400
    ask(cluster, targets=[node.name])
    assert controller.seconds_until(lambda: cluster.grant_reason("g") == "RunCommandFailed") < 190
    controller.seconds_until(lambda: cluster.grant_reason("g") == "InForce")


def test_a_pause_does_not_keep_asking_for_a_retry_that_it_holds_back(cluster, node):
    node.works = False
    ask(cluster, targets=[node.name])
    run_for(cluster, 15)
    cluster.reconcile()
    cluster.loop.advance(2)
    assert cluster.reconcile().retry_in is not None
    cluster.patch("Cluster", spec={"paused": True})
    assert cluster.wait(minutes=1).retry_in is None


def test_a_record_that_lists_keys_asks_for_a_pass_also_after_the_first(cluster, node):
    ask(cluster, targets=[node.name], minutes=5)
    run_for(cluster, 15)
    cluster.restart_controller()
    cluster.loop.advance(600)
    cluster.reconcile()
    (record,) = map(BastionGrantRecord, cluster.api.list("BastionGrantRecord"))
    assert cluster._reconciler.resume(ClusterKey("default", "demo"), record)
    run_for(cluster, 5)
    assert node.lines == {}


def test_closing_waits_for_no_script_and_a_removal_follows_its_install(cluster, node):
    node.seconds = 200
    ask(cluster, targets=[node.name])
    run_for(cluster, 10)
    cluster.patch("Cluster", spec={"paused": True})
    cluster.delete("BastionGrant", "g")
    run_for(cluster, 10)
    assert cluster.get("BastionGrant", "g") is None
    assert HOME not in cluster.admitted(JUMP_NSG)
    run_for(cluster, 420)
    assert (len(node.scripts), node.lines) == (2, {})


def test_a_removal_that_keeps_failing_is_given_up_with_a_warning(cluster, node, caplog):
    ask(cluster, targets=[node.name])
    run_for(cluster, 15)
    node.works = False
    cluster.delete("BastionGrant", "g")
    for _ in range(15):
        cluster.wait(minutes=6)
    assert f"stays on {node.vm}" in caplog.text
    assert marks.RECORD_FINISHED in cluster.api.list("BastionGrantRecord")[0]["metadata"]["labels"]


def test_a_vm_without_the_clusters_tag_gets_no_script(cluster, node):
    cluster.azure.put(vm_id(node.vm), cluster.azure.get(vm_id(node.vm)) | {"tags": {}})
    ask(cluster, targets=[node.name])
    run_for(cluster, 15)
    assert (cluster.grant_reason("g"), node.scripts) == ("RunCommandFailed", [])


def test_windows_and_pool_instances_are_refused_with_the_reason(cluster, node):
    cluster.patch("AzureMachine", node.vm, spec={"osDisk": {"osType": "Windows"}})
    reference = {"kind": "AzureMachinePoolMachine", "name": "pool-0"}
    spec = {"clusterName": "demo", "infrastructureRef": reference}
    cluster.stop()
    cluster.create("Machine", "pool-0", spec=spec)
    for name, word in ((node.name, "Windows"), ("pool-0", "machine pool")):
        ask(cluster, name, targets=[name])
        run_for(cluster, 5)
        assert cluster.grant_reason(name) == "UnsupportedTarget"
        assert word in message_of(cluster, name)
    assert HOME not in cluster.admitted(JUMP_NSG)


class MortalKube(ControllerKube):
    """The client of a controller that dies just before or just after one of its writes."""

    def __init__(self, cluster, points_left):
        super().__init__(cluster.api)
        self.points_left = points_left

    def pass_point(self):
        self.points_left -= 1

    async def request(self, method, target, data, headers):
        self.points_left -= method != "GET"
        if self.points_left >= 0:
            answer = await super().request(method, target, data, headers)
            self.points_left -= method != "GET"
        if self.points_left < 0:
            raise asyncio.CancelledError
        return answer


@pytest.mark.parametrize("stays_down", [0, 3600])
def test_a_crash_at_any_write_leaves_no_key_and_no_opening_without_a_record(
    cluster, node, stays_down
):
    def check():
        grant = cluster.get("BastionGrant", name)
        is_open = HOME in cluster.admitted(JUMP_NSG) or node.lines
        if is_open or (grant and certificate_of(cluster, name)):
            assert record_of(cluster, name)["openedAt"]
        assert all(end <= expiry for end in node.lines.values())

    def run(passes):
        for _ in range(passes):
            with suppress(asyncio.CancelledError):
                cluster.reconcile()
            if mortal.points_left >= 0 or cluster.kube is not mortal:
                cluster.loop.advance(3)
            if mortal.points_left < 0 and cluster.kube is mortal:
                cluster.kube = ControllerKube(cluster.api)
                restart(cluster)
                cluster.loop.advance(stays_down)
            check()

    for point in count():
        name, expiry = f"g{point}", cluster.loop.now().timestamp() + 600
        cluster.kube = mortal = MortalKube(cluster, point)
        node.on_script = mortal.pass_point
        restart(cluster)
        ask(cluster, name, targets=[node.name], minutes=10)
        run(4)
        if cluster.get("BastionGrant", name):
            cluster.delete("BastionGrant", name)
        run(8)
        assert (node.lines, HOME in cluster.admitted(JUMP_NSG)) == ({}, False), point
        assert all(r.get("closedAt") for r in records(cluster) if "openedAt" in r), point
        assert not any(r.get("keysOn") for r in records(cluster)), point
        if mortal.points_left >= 0:
            break
    assert point > 25
