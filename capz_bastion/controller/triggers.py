"""Which cluster a watch event is about, and whether it needs a pass.

Only a hash of each object's relevant fields is kept. A pass reads the objects itself, so it never
acts on a cached copy.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.spec import STRATEGIES, strategy_named_in
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.kinds import Kind
from capz_bastion.controller.queue import Urgency
from capz_bastion.model.capi import AzureCluster, AzureMachine
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reconcile.reconciler import shard_key

K = TypeVar("K", bound=KubeObject)

_LABELS = (marks.WATCH_FILTER, marks.TOPOLOGY_OWNED, marks.CONTROL_PLANE)


@dataclass(frozen=True)
class Trigger:
    owner: ClusterKey
    urgency: Urgency
    shard: str
    # Whether the object alone is a reason to track the cluster. Others count only if it is tracked.
    primary: bool
    # Whether the change may end someone's access.
    may_close: bool = False
    # The UID, if the object is a grant that clusterctl has moved.
    moved_grant: str = ""


@dataclass(frozen=True)
class Watch(Generic[K]):
    kind: Kind[K]
    cluster_of: Callable[[K], str | None]
    # What a pass depends on, besides the spec, a few labels and deletion.
    fields: Callable[[K], object] = lambda obj: None
    selector: str | None = None
    # For objects that we or Cluster API create: there is nothing to do until they change.
    ignore_creation: bool = False
    spec_matters: bool = True


def _named_in_label(obj: KubeObject) -> str | None:
    return obj.labels.get(marks.OWNER_LABEL) or obj.labels.get(marks.CLUSTER_NAME)


def _bastion_fields(bastion: Bastion) -> object:
    written_by_us = (marks.RECORD, marks.SOURCE, marks.USAGE, marks.ROLLING_SINCE)
    return {key: value for key, value in bastion.annotations.items() if key not in written_by_us}


def _azure_cluster_fields(obj: AzureCluster) -> object:
    # A CRD reset removes our fields from `bastionSpec` without a new generation.
    has_groups = obj.is_true("ResourceGroupReady")
    return obj.bastion_spec, obj.annotations, obj.ready, obj.zones, has_groups


def _azure_machine_fields(machine: AzureMachine) -> object:
    return machine.ready, machine.vm_state, machine.failure, machine.addresses


def _jump_vm_watch(kind: Kind[KubeObject], *, spec_matters: bool) -> Watch[KubeObject]:
    watch = Watch(kind, _named_in_label, lambda obj: obj.get("data"), marks.OWNER_LABEL)
    return replace(watch, ignore_creation=True, spec_matters=spec_matters)


WATCHES: tuple[Watch[Any], ...] = (
    Watch(kinds.GRANT, lambda grant: grant.cluster_name),
    Watch(kinds.BASTION, lambda bastion: bastion.cluster_name, _bastion_fields),
    Watch(kinds.AZURE_CLUSTER, lambda obj: obj.owner_name("Cluster"), _azure_cluster_fields),
    Watch(kinds.CLUSTER, lambda cluster: cluster.name, lambda cluster: cluster.annotations),
    Watch(
        kinds.AZURE_MACHINE,
        _named_in_label,
        _azure_machine_fields,
        marks.CLUSTER_NAME,
        ignore_creation=True,
        spec_matters=False,
    ),
    _jump_vm_watch(kinds.MACHINE, spec_matters=False),
    _jump_vm_watch(kinds.MACHINE_DEPLOYMENT, spec_matters=True),
    _jump_vm_watch(kinds.AZURE_MACHINE_TEMPLATE, spec_matters=False),
    _jump_vm_watch(kinds.SECRET, spec_matters=False),
)


class Triggers:
    def __init__(self) -> None:
        # By the object's UID.
        self._hashes: dict[str, int] = {}
        # Those that have our finalizer, and for a Bastion its inventory.
        self._guarded: set[str] = set()
        # A hash of the sources, for those that have a bastion's spec.
        self._sources: dict[str, int] = {}

    def consider(self, watch: Watch[Any], event: str | None, obj: Json) -> Trigger | None:
        """`event` is ADDED, MODIFIED or DELETED, or None for an item of a listing."""
        view: KubeObject = watch.kind.view(obj)
        if not (cluster := watch.cluster_of(view)):
            return None
        labels = [view.labels.get(key) for key in _LABELS]
        relevant = watch.spec_matters and view.generation, labels, view.deleting, watch.fields(view)
        now = hash(json.dumps([cluster, relevant], sort_keys=True))
        before = self._hashes.pop(view.uid, None)
        # We write these marks ourselves, so only their loss is news.
        was_guarded = view.uid in self._guarded
        self._guarded.discard(view.uid)
        sources_before, sources = self._sources.pop(view.uid, None), _hash_of_sources(view)
        if event != "DELETED":
            self._hashes[view.uid] = now
            if sources is not None:
                self._sources[view.uid] = sources
            if _is_guarded(view):
                self._guarded.add(view.uid)
            is_same = now == before and (view.uid in self._guarded or not was_guarded)
            if is_same or (event == "ADDED" and watch.ignore_creation):
                return None

        removal = view.deleting and watch.kind in (kinds.BASTION, kinds.CLUSTER)
        first_listing = event is None and before is None
        if watch.kind is kinds.GRANT or removal:
            urgency = Urgency.URGENT
        elif first_listing and (not isinstance(view, Bastion) or view.is_ready):
            urgency = Urgency.RESYNC
        else:
            urgency = Urgency.CHANGE
        has_spec = isinstance(view, AzureCluster) and bool(view.bastion_spec)
        primary = has_spec or watch.kind in (kinds.BASTION, kinds.GRANT)
        if isinstance(view, BastionGrant):
            may_close = before is not None or (
                view.may_be_open and view.ends_at <= datetime.now(UTC)
            )
        else:
            may_close = removal or sources_before not in (None, self._sources.get(view.uid))
        owner = ClusterKey(view.namespace, cluster)
        has_moved = view.moving and (view.deleting or event == "DELETED")
        moved_grant = view.uid if watch.kind is kinds.GRANT and has_moved else ""
        return Trigger(owner, urgency, shard_key(view), primary, may_close, moved_grant)


def _hash_of_sources(obj: KubeObject) -> int | None:
    spec = obj.bastion_spec if isinstance(obj, AzureCluster) else obj.get("spec")
    if not (isinstance(obj, AzureCluster | Bastion) and strategy_named_in(spec or ())):
        return None
    fields = [
        dig(spec, name, key) for name in STRATEGIES for key in ("allowedCIDRs", "securityGroup")
    ]
    return hash(json.dumps(fields, sort_keys=True))


def _is_guarded(obj: KubeObject) -> bool:
    return obj.has_our_finalizer and (not isinstance(obj, Bastion) or obj.has_inventory)
