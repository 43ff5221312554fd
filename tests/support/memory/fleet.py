"""Clusters and BastionSets in the in-memory API server. Tests write the Bastions' status."""

from capz_bastion.api import marks
from capz_bastion.reconcile.sets import SetPass
from tests.support.memory.api_server import ApiServer, ControllerKube
from tests.support.objects import condition_of, labels_of, name_of

PROD = {"env": "prod"}


class MemoryFleet:
    def __init__(self, loop):
        self.loop, self.api = loop, ApiServer(loop.now, "v1beta2")
        self.kube, self.watch_filter = ControllerKube(self.api), None
        self.refused = set()
        self.create("Namespace", "default", namespace=None)

    def create(self, kind, name, namespace="default", metadata=None, **fields):
        where = {"namespace": namespace} if namespace else {}
        metadata = {"name": name, **where, **(metadata or {})}
        return self.api.create({"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields})

    def patch(self, kind, name, namespace="default", **changes):
        self.api.patch(self.api.get(kind, name, namespace), changes)

    def add_clusters(self, *names, namespace="default", labels=PROD, **azure_cluster):
        for name in names:
            spec = {"infrastructureRef": {"kind": "AzureCluster", "name": name}}
            self.create("Cluster", name, namespace, {"labels": labels}, spec=spec)
            self.create("AzureCluster", name, namespace, spec=azure_cluster)

    def apply(self, template, name="set", metadata=None, **fields):
        selectors = {"namespaceSelector": {}, "clusterSelector": {"matchLabels": PROD}}
        spec = selectors | {"template": {"spec": template}} | fields
        if live := self.set(name):
            self.api.replace(live, live | {"spec": spec})
        else:
            self.create("BastionSet", name, None, metadata, spec=spec)
        self.loop.advance(1)
        return self

    def run(self):
        one = SetPass(self.kube, self.watch_filter, self.loop.now(), refused=self.refused)
        self.loop.run_until_complete(one.run())

    def settle(self):
        """Run passes until one writes nothing. No Bastion's status changes meanwhile."""
        for _ in range(10):
            before = self.api.version
            self.run()
            if self.api.version == before:
                return self
        raise AssertionError(f"it never settles: {self.kube.writes[-3:]}")

    def converge(self):
        """Let every Bastion come back, until nothing changes."""
        before = None
        while before != (before := self.settle().api.version):
            self.report(*self.specs())
        return self

    def report(self, *clusters, reason="Ready", way_in=None):
        """Write these clusters' Bastions as the controller would after a pass."""
        is_ready = reason in ("Ready", "Idle")
        for bastion in map(self.bastion, clusters):
            built = {"metadata": {"annotations": {marks.RECORD: '{"version":1}'}}}
            ready = {"status": str(is_ready), "reason": reason, "message": f"it is {reason}"}
            status = {
                "observedGeneration": bastion["metadata"]["generation"],
                "conditions": [{"type": kind, **ready} for kind in ("Ready", "HostsReady")],
                "endpoints": [{"name": "vm", "port": 22, "ready": way_in or reason == "Ready"}],
            }
            self.api.patch(self.api.patch(bastion, built), {"status": status}, status=True)

    def set(self, name="set"):
        return self.api.get("BastionSet", name, None)

    def reason(self, name="set"):
        return condition_of(self.set(name), "Ready")["reason"]

    def message(self, name="set"):
        return condition_of(self.set(name), "Ready")["message"]

    def listed(self, field, name="set"):
        return {note["name"]: note["reason"] for note in self.set(name)["status"][field]}

    def bastion(self, cluster):
        (found,) = (b for b in self._written() if b["spec"]["clusterName"] == cluster)
        return found

    def specs(self):
        """Of the Bastions that sets wrote, by cluster."""
        specs = (dict(bastion["spec"]) for bastion in self._written())
        return {spec.pop("clusterName"): spec for spec in specs}

    def having(self, template):
        return [cluster for cluster, spec in self.specs().items() if spec == template]

    def names(self):
        return list(map(name_of, self.api.list("Bastion")))

    def _written(self):
        found = (b for b in self.api.list("Bastion") if marks.SET in labels_of(b))
        return [bastion for bastion in found if "deletionTimestamp" not in bastion["metadata"]]
