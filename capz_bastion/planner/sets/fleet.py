"""All clusters and their Bastions, reduced to what sets need, so that thousands fit in memory."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json
from capz_bastion.api.spec import strategy_named_in
from capz_bastion.api.status import ConditionType
from capz_bastion.errors import Finding
from capz_bastion.model.capi import AzureCluster, Cluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects, seniority
from capz_bastion.reasons import Reason

_NOT_SEEN = Finding(Reason.PROGRESSING, "the controller has yet to act on its spec")
_LONGEST_MESSAGE = 500


@dataclass(frozen=True, slots=True)
class ClusterSummary:
    key: ClusterKey
    labels: dict[str, str]
    paused: bool
    # None until the AzureCluster exists.
    has_bastion_spec: bool | None


@dataclass(frozen=True, slots=True)
class BastionSummary:
    name: str
    uid: str
    generation: int
    set_name: str
    # Without `clusterName`, and empty unless a set wrote it. Equal specs are one object.
    spec: Json
    paused: bool
    suspended: bool
    # Whether it only reports the Azure Bastion host that CAPZ builds, and so replaces no other.
    is_for_capz: bool
    is_built: bool
    # Whether a host is ready, or none is meant to be.
    has_way_in: bool
    # Why it isn't ready, or None.
    problem: Finding | None
    rolling_since: str
    seniority: tuple[bool, bool, bool, str, str]

    @property
    def is_rolling(self) -> bool:
        """Whether it has yet to come back from a change that its set paced."""
        return bool(self.rolling_since and self.problem and not self.suspended)


class _AzureClusterSummary(NamedTuple):
    paused: bool
    has_bastion_spec: bool
    managed_by_capz: bool
    watch_filter: str | None


class Fleet:
    """Add the kinds in the order of the methods. What is being deleted is left out."""

    def __init__(self, watch_filter: str | None = None) -> None:
        self.clusters: dict[ClusterKey, ClusterSummary] = {}
        self.bastions: dict[ClusterKey, list[BastionSummary]] = defaultdict(list)
        self.namespaces: dict[str, dict[str, str]] = {}
        # The namespace and name of every Bastion, also of those that are being deleted.
        self.taken_names: set[tuple[str, str]] = set()
        # The clusters whose hosts are being removed with a Bastion that a set wrote.
        self.being_removed: set[ClusterKey] = set()
        self._watch_filter, self._specs = watch_filter, dict[str, Json]()
        self._azure_clusters: dict[tuple[str, str], _AzureClusterSummary] = {}
        self._managed_elsewhere: set[ClusterKey] = set()

    def add_azure_cluster(self, obj: AzureCluster) -> None:
        has_spec = strategy_named_in(obj.bastion_config) is not None
        label = obj.labels.get(marks.WATCH_FILTER)
        summary = _AzureClusterSummary(obj.paused, has_spec, obj.managed_by_capz, label)
        self._azure_clusters[obj.namespace, obj.name] = summary

    def add_cluster(self, cluster: Cluster) -> None:
        key, reference = ClusterKey(cluster.namespace, cluster.name), cluster.infrastructure_ref
        azure = self._azure_clusters.get((cluster.namespace, reference.name))
        label = (azure and azure.watch_filter) or cluster.labels.get(marks.WATCH_FILTER)
        is_ours = self._watch_filter in (None, label)
        if cluster.deleting or reference.kind != "AzureCluster" or not is_ours:
            return
        paused = cluster.paused or bool(azure and azure.paused)
        has_spec = azure.has_bastion_spec if azure else None
        self.clusters[key] = ClusterSummary(key, cluster.labels, paused, has_spec)
        if azure and not azure.managed_by_capz:
            self._managed_elsewhere.add(key)

    def add_bastion(self, bastion: Bastion) -> None:
        self.taken_names.add((bastion.namespace, bastion.name))
        key = ClusterKey(bastion.namespace, bastion.cluster_name)
        if bastion.deleting and bastion.set_name and bastion.has_our_finalizer:
            self.being_removed.add(key)
        if bastion.deleting or key not in self.clusters:
            return
        spec = template_of(bastion) if bastion.set_name else Json()
        names_host = bastion.is_copy and "azureBastion" in bastion.raw_spec
        summary = BastionSummary(
            name=bastion.name,
            uid=bastion.uid,
            generation=bastion.generation,
            set_name=bastion.set_name,
            spec=self._specs.setdefault(json.dumps(spec, sort_keys=True), spec),
            paused=bastion.paused,
            suspended=bastion.suspended and "azureMachine" in spec,
            is_for_capz=names_host and key not in self._managed_elsewhere,
            is_built=bastion.has_our_finalizer or marks.RECORD in bastion.annotations,
            has_way_in=_has_way_in(bastion),
            problem=_problem(bastion),
            rolling_since=bastion.annotations.get(marks.ROLLING_SINCE, ""),
            seniority=seniority(bastion),
        )
        self.bastions[key].append(summary)

    def add_objects(self, objects: ClusterObjects) -> None:
        if objects.azure_cluster:
            self.add_azure_cluster(objects.azure_cluster)
        if objects.cluster:
            self.add_cluster(objects.cluster)
        for bastion in objects.bastions:
            self.add_bastion(bastion)

    def add_namespace(self, namespace: KubeObject) -> None:
        self.namespaces[namespace.name] = namespace.labels


def _has_way_in(bastion: Bastion) -> bool:
    status = bastion.status
    is_waking = status.reason(ConditionType.HOSTS_READY) == Reason.WAKING
    has_ready_host = any(endpoint.ready for endpoint in status.endpoints)
    return has_ready_host or is_waking or bastion.is_true(ConditionType.HOSTS_READY)


def _problem(bastion: Bastion) -> Finding | None:
    ready = bastion.status.condition(ConditionType.READY)
    if ready is None or not bastion.is_current:
        return _NOT_SEEN
    if ready.status == "True":
        return None
    return Finding(Reason(ready.reason), ready.message[:_LONGEST_MESSAGE])


def template_of(bastion: Bastion) -> Json:
    """Its spec as a set's template has it."""
    return {field: value for field, value in bastion.raw_spec.items() if field != "clusterName"}
