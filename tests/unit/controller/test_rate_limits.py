"""The budget and the work queue, on a clock that the tests turn."""

import asyncio
from types import SimpleNamespace

import pytest

from capz_bastion.clients.azure import budget
from capz_bastion.clients.azure.budget import Allowance, Budget
from capz_bastion.clients.azure.errors import Busy
from capz_bastion.clients.azure.polling import Pace
from capz_bastion.controller import queue
from capz_bastion.controller.queue import Urgency, WorkQueue
from capz_bastion.errors import Transient
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reconcile.reconciler import ReconcileResult


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    async def sleep(seconds):
        clock.now += seconds + 1e-9

    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(
        budget,
        "asyncio",
        SimpleNamespace(sleep=sleep, Lock=asyncio.Lock, Semaphore=asyncio.Semaphore),
    )
    return clock


@pytest.mark.parametrize(
    ("methods", "count", "seconds"),
    [
        (["GET"], 1000, (1000 - 250 / 4) / (25 / 4)),
        (["PUT"], 100, (100 - 200 / 4) / (10 / 4)),
        # In the long run Microsoft.Network's limit, on both together, is the lower one.
        (["PUT", "DELETE"], 1000, (2000 - 1000 / 4) / (1000 / 300 / 4)),
    ],
)
async def test_we_use_a_quarter_of_each_limit(clock, methods, count, seconds):
    ours = Budget(Allowance())
    for method in methods * count:
        await ours.spend(method)
    assert clock.now == pytest.approx(seconds, rel=0.01)


async def test_urgent_work_overdraws_and_the_rest_pays_it_back(clock):
    ours = Budget(Allowance())
    for _ in range(100):
        await ours.spend("PUT", urgent=True)
    assert clock.now == 0
    await ours.spend("PUT")
    assert clock.now == pytest.approx(51 / 2.5)


async def test_a_retry_after_holds_for_all_who_share_the_budget(clock):
    ours = Budget(Allowance())
    ours.hold("GET", 2)
    await ours.spend("GET")
    assert clock.now == pytest.approx(2)
    ours.hold("GET", 60)
    with pytest.raises(Busy) as refused:
        await ours.spend("GET")
    assert refused.value.retry_after == pytest.approx(60)


def test_the_first_poll_follows_the_usual_duration_and_ignores_an_outlier():
    pace = Pace()
    for seconds in (10, 600, 10.2):
        pace.learn("subnets", pace.first_poll("subnets"), seconds)
    assert 10 <= pace.first_poll("subnets") <= 11
    assert pace.first_poll("bastionhosts") < 1


def test_the_oldest_operation_of_a_new_kind_spares_the_others_their_polls():
    pace = Pace()
    assert pace.next_poll("bastionhosts", 100) == 5
    assert pace.next_poll("bastionhosts", 80) == 20
    assert pace.next_poll("bastionhosts", 2) == 2
    assert pace.next_poll("subnets", 2) == 0.1


class Passes:
    """Each pass lasts until the test ends it."""

    def __init__(self):
        self.started, self._ends = [], {}
        self.queue = WorkQueue(self._work, resync_seconds=1000)

    async def _work(self, owner):
        self.started.append(owner.cluster)
        self._ends[owner.cluster] = asyncio.Event()
        await self._ends[owner.cluster].wait()
        return ReconcileResult()

    async def add(self, name, urgency, shard="one"):
        self.queue.add(ClusterKey("default", name), urgency, shard)
        await self._turn()

    async def end(self, name):
        self._ends[name].set()
        await self._turn()

    async def _turn(self):
        for _ in range(5):
            await asyncio.sleep(0)


@pytest.fixture
async def passes():
    passes = Passes()
    yield passes
    await passes.queue.stop()


async def test_grants_and_changes_go_ahead_of_resyncs(passes):
    for name in "abcd":
        await passes.add(name, Urgency.RESYNC)
    await passes.add("d", Urgency.URGENT)
    await passes.add("c", Urgency.CHANGE)
    assert passes.started == ["a", "d", "c"]


async def test_resyncs_make_way_while_a_grant_is_served(passes):
    await passes.add("grant", Urgency.URGENT)
    for name in "abcd":
        await passes.add(name, Urgency.RESYNC, shard=name)
    assert passes.started == ["grant", "a", "b"]
    await passes.end("grant")
    assert passes.started == ["grant", "a", "b", "c", "d"]


async def test_an_urgent_pass_that_hangs_loses_its_right_of_way(passes, monkeypatch):
    monkeypatch.setattr("capz_bastion.controller.queue._RIGHT_OF_WAY_SECONDS", 0)
    await passes.add("stuck", Urgency.URGENT)
    for name in "abcd":
        await passes.add(name, Urgency.RESYNC, shard=name)
    assert passes.started == ["stuck", *"abcd"]


async def test_a_shard_that_hangs_delays_no_other(passes):
    for number in range(500):
        await passes.add(f"stuck-{number}", Urgency.CHANGE, "broken")
    await passes.add("healthy", Urgency.RESYNC, "fine")
    assert passes.started[-1] == "healthy"


async def test_events_during_a_pass_bring_exactly_one_more(passes):
    for urgency in (Urgency.CHANGE, Urgency.URGENT, Urgency.CHANGE):
        await passes.add("a", urgency)
    assert passes.started == ["a"]
    await passes.end("a")
    await passes.end("a")
    assert passes.started == ["a", "a"]


async def test_resyncs_of_a_fleet_that_was_seen_at_once_are_spread_out(passes, monkeypatch):
    delays = []
    loop = asyncio.get_running_loop()
    monkeypatch.setattr(
        passes.queue, "_later", lambda _, s, __: delays.append(s) or loop.call_later(s, print)
    )
    for number in range(200):
        await passes.add(str(number), Urgency.RESYNC)
        await passes.end(str(number))
    assert 800 <= min(delays) < 900 < 1100 < max(delays) <= 1200


async def test_slow_removals_in_one_shard_stop_no_resync_in_another(passes, monkeypatch):
    monkeypatch.setattr(queue, "_RIGHT_OF_WAY_SECONDS", 0)
    for number in range(30):
        await passes.add(f"stuck-{number}", Urgency.URGENT, "broken")
    await passes.add("healthy", Urgency.RESYNC, "fine")
    assert passes.started[-1] == "healthy"


async def test_a_cluster_learns_its_shard_from_its_pass_and_a_retry_stays_urgent(monkeypatch):
    async def work(owner):
        return ReconcileResult(shard="found", error=Transient("AzureUnavailable", "a blip"))

    ours, timers = WorkQueue(work, 1000), []
    monkeypatch.setattr(ours, "_later", lambda _, seconds, urgency: timers.append(urgency))
    ours.add(owner := ClusterKey("default", "a"), Urgency.URGENT)
    await asyncio.sleep(0)
    assert ours._entries[owner].shard == "found"
    assert timers == [Urgency.RESYNC, Urgency.URGENT]
