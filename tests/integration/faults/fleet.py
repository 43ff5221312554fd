"""A few clusters and their one BastionSet: ways to change it, to run it and to check its end."""

import asyncio
import time
import uuid
from functools import partial

from capz_bastion.api import marks
from capz_bastion.sandbox.standin.kinds import Kind
from tests.integration.faults.hosts import addresses, host_parts, reachable_sizes
from tests.integration.faults.rollout_checker import RolloutChecker
from tests.integration.faults.set_controller import SetController
from tests.integration.faults.write_checker import CONTROL_PLANE, JUMP, SOURCES, openings
from tests.support.lab import PATIENCE
from tests.support.objects import condition_of, is_deleting
from tests.support.site import STRANGER, replacing, spec_for

SIZES = ("Standard_B2s", "Standard_D2s_v5", "Standard_D2s_v3")
_SET = Kind(marks.API_VERSION, "BastionSet")


def template(size, sources=SOURCES[:1], **fields):
    return spec_for("azureMachine", vmSize=size, allowedCIDRs=list(sources), **fields)


class Fleet:
    """A cluster goes by its namespace."""

    def __init__(self, lab, controllers):
        self.lab, self.name = lab, f"set-{uuid.uuid4().hex[:8]}"
        self.clusters = {controller.site.namespace: controller for controller in controllers}
        self.checker = RolloutChecker({c: one.checker.look for c, one in self.clusters.items()})
        self.sets = lab.run(SetController(lab, self.name, self.checker).open())
        # The set's spec, or None while there is no set, and the clusters that it selects.
        self.spec, self.selected = None, set()
        self._is_pruning = False
        for cluster, controller in self.clusters.items():
            controller.on_azure_write = partial(self.checker.look_at, cluster)
            labels = {marks.WATCH_FILTER: self.name, "cluster": cluster}
            controller.site.patch("Cluster", "demo", {"metadata": {"labels": labels}})

    def close(self):
        if self.live():
            self._request("PATCH", {"metadata": {"finalizers": None}})
        if self.live():
            self._request("DELETE")
        self.lab.run(self.sets.close())

    def live(self):
        return self.lab.run(self.lab.kube.get(_SET, "", self.name))

    def write(self, template, selected, **fields):
        among = {"key": "cluster", "operator": "In", "values": sorted(selected) or ["none"]}
        selectors = {"namespaceSelector": {}, "clusterSelector": {"matchExpressions": [among]}}
        self.spec = {**selectors, "template": {"spec": template}, **fields}
        self.selected, self._is_pruning = set(selected), fields.get("prune", False)
        for cluster in selected:
            self.clusters[cluster].checker.named |= set(template["azureMachine"]["allowedCIDRs"])
        if live := self.live():
            self._request("PATCH", {"spec": replacing(live["spec"], self.spec)})
        else:
            metadata = {"name": self.name, "labels": {marks.WATCH_FILTER: self.name}}
            self.lab.run(self.lab.kube.create(_SET.manifest(metadata, spec=self.spec)))

    def delete(self):
        self.spec, self.selected = None, set()
        self._request("DELETE")

    def bastion(self, cluster):
        found = self.clusters[cluster].site.all("Bastion")
        return min(found, key=is_deleting, default=None)

    def resources(self, cluster):
        return self.lab.run(self.clusters[cluster].resources())

    def identities(self):
        """What tells a Bastion that has stood all along from a new one."""
        bastions = {cluster: self.bastion(cluster) for cluster in self.clusters}
        return {
            cluster: (
                bastion["metadata"]["uid"],
                addresses(self.resources(cluster)),
                [endpoint["hostKey"] for endpoint in bastion["status"]["endpoints"]],
            )
            for cluster, bastion in bastions.items()
            if bastion
        }

    def set_pass(self):
        """Whether it had nothing to write."""
        checker, left_out = self.checker, self.clusters.keys() - self.selected
        if self._is_pruning:
            checker.prunable |= left_out
            checker.excused |= left_out
            for cluster in left_out:
                self.clusters[cluster].checker.may_reopen = True
        elif self.spec:
            checker.excused |= left_out & checker.at_risk()
        checker.is_unread = self.sets.unlistable is not None
        is_quiet = self.lab.run(self.sets.one_pass())
        if not is_quiet:
            bastions = {cluster: self.bastion(cluster) for cluster in self.clusters}
            asked = {c: b["spec"]["azureMachine"]["vmSize"] for c, b in bastions.items() if b}
            self.lab.run(self._note(asked))
        return is_quiet

    def cluster_passes(self, clusters):
        """Side by side. Returns those that have more to do, or to wait for."""

        async def has_more(controller):
            before = len(controller.sent)
            result = await controller.one_pass()
            is_quiet = result and not result.error and len(controller.sent) == before
            return not is_quiet or await controller.is_going_idle()

        async def all_of():
            return await asyncio.gather(*(has_more(self.clusters[c]) for c in clusters))

        return [c for c, more in zip(clusters, self.lab.run(all_of()), strict=True) if more]

    def settle(self):
        """The set gets a pass after each of its clusters', and so every chance to go on early."""
        busy, writes, deadline = list(self.clusters), 0, time.monotonic() + PATIENCE
        while True:
            if not self.set_pass():
                busy = list(self.clusters)
            elif not busy:
                return
            busy = self.cluster_passes(busy)
            self.check_writes()
            parts = self.sets, *self.clusters.values()
            if writes == (writes := sum(len(part.sent) for part in parts)):
                time.sleep(0.1)
            elif writes < 5000:
                deadline = time.monotonic() + PATIENCE
            assert time.monotonic() < deadline, f"{busy} never settled: {self.live()}"

    def check_writes(self):
        assert self.checker.violations == []
        assert [text for one in self.clusters.values() for text in one.checker.violations] == []

    def check_settled(self, *, asleep=False):
        for cluster in self.clusters:
            bastion = self.bastion(cluster)
            if cluster in self.selected:
                assert bastion["spec"] == {"clusterName": "demo", **self.spec["template"]["spec"]}
                assert marks.ROLLING_SINCE not in bastion["metadata"]["annotations"]
            elif self.spec and self._is_pruning:
                assert bastion is None
            self._check_cluster(cluster, bastion, asleep)
        if self.spec is None:
            assert self.live() is None
            return
        status = (live := self.live())["status"]
        assert condition_of(live, "Ready")["status"] == "True", status
        assert {status[count] for count in ("matched", "ready", "upToDate")} == {len(self.selected)}

    def _check_cluster(self, cluster, bastion, asleep):
        resources = self.resources(cluster)
        opened = {pair for pair in openings(resources) if pair[0] in (CONTROL_PLANE, JUMP)}
        if bastion is None:
            assert (host_parts(resources), addresses(resources)) == ([], [])
            assert (CONTROL_PLANE, STRANGER) in opened
            return
        wanted = bastion["spec"]["azureMachine"]
        assert len(self.clusters[cluster].site.all("Bastion")) == 1
        assert opened == {(JUMP, source) for source in wanted["allowedCIDRs"]}
        assert self.checker.proven[cluster] == wanted["vmSize"]
        if asleep:
            assert host_parts(resources) == []
        else:
            assert list(reachable_sizes(resources).values()) == [wanted["vmSize"]]

    async def _note(self, asked):
        """On the Lab's loop, where Azure's writes reach the checker too."""
        self.checker.asked = asked
        self.checker.check_pace()

    def _request(self, method, body=None):
        return self.lab.run(self.lab.kube.request(method, _SET.path("", self.name), body))
