"""Prometheus metrics. None is labelled by cluster, so more clusters make no more series."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.registry import Collector

from capz_bastion.api.bastion_set import BastionSet, SetStatus
from capz_bastion.api.status import ConditionType
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reconcile.stats import ClusterStats

_PREFIX = "capz_bastion"


class Metrics(Collector):
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.fleet: dict[ClusterKey, ClusterStats] = {}
        self._sets: dict[str, SetStatus] = {}
        self.queue_depth: Callable[[], dict[str, int]] = dict
        self.leader = Gauge(f"{_PREFIX}_leader", "1 while this process works.", registry=registry)
        self.passes = Histogram(
            f"{_PREFIX}_pass_seconds", "Passes over a cluster.", ["result"], registry=registry
        )
        self._requests = Counter(
            f"{_PREFIX}_azure_requests",
            "Calls to Azure. Code 0 is a call without an answer.",
            ["method", "code"],
            registry=registry,
        )
        self._throttles = Counter(
            f"{_PREFIX}_azure_throttles", "Calls that Azure throttled.", registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def count_request(self, method: str, status: int, throttled: bool) -> None:
        self._requests.labels(method, status).inc()
        self._throttles.inc(throttled)

    def count_sets(self, sets: list[BastionSet]) -> None:
        self._sets = {found.name: found.status for found in sets}

    def page(self) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(self._registry), headers=headers)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        fleet, now = self.fleet.values(), datetime.now(UTC)
        # Computed at each scrape, so that a grant shows as overdue even if no pass succeeds.
        overdue = Tally(end <= now for stats in fleet for end in stats.grant_ends)
        yield _gauge(
            "bastions",
            "Bastions, by the reason of their Ready condition.",
            ["strategy", "state"],
            Tally(state for stats in fleet for state in stats.bastions),
        )
        yield _gauge(
            "grants",
            "Grants whose rule may exist.",
            ["state"],
            {("open",): overdue[False], ("overdue",): overdue[True]},
        )
        exposed = sum(stats.ssh_open for stats in fleet)
        yield _gauge("clusters_ssh_open", "Clusters with PublicSSHClosed false.", [], {(): exposed})
        waiting = {(urgency,): count for urgency, count in self.queue_depth().items()}
        yield _gauge("queue_depth", "Clusters that wait for a pass.", ["urgency"], waiting)
        yield from self._collect_sets()

    def _collect_sets(self) -> Iterator[GaugeMetricFamily]:
        sets = self._sets.items()
        counts = {
            (name, state): getattr(status, state)
            for name, status in sets
            for state in ("matched", "ready", "up_to_date")
        }
        yield _gauge("set_clusters", "A BastionSet's clusters.", ["set", "state"], counts)
        states = {(name, status.reason(ConditionType.READY)): 1 for name, status in sets}
        about = "BastionSets, by the reason of their Ready condition."
        yield _gauge("sets", about, ["set", "state"], states)


def _gauge(
    name: str, documentation: str, labels: list[str], values: Mapping[Any, int]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"{_PREFIX}_{name}", documentation, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
