"""Which cluster an object's event is about, and whether it is worth a pass.

Nothing is cached but a hash of each object's interesting fields. A pass reads what it needs
afresh, so it never acts on a stale view.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.meta import (
    annotations_of,
    condition_of,
    is_deleting,
    labels_of,
    name_of,
    owner_name,
)
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.kinds import Kind
from capz_bastion.controller.queue import Urgency
from capz_bastion.model.names import ClusterKey
from capz_bastion.reconcile.reconciler import shard_of

_LABELS = (marks.WATCH_FILTER, marks.TOPOLOGY_OWNED, marks.CONTROL_PLANE)


@dataclass(frozen=True)
class Trigger:
    owner: ClusterKey
    urgency: Urgency
    shard: str
    # Whether the object by itself makes the cluster ours to look after.
    primary: bool


@dataclass(frozen=True)
class Watch:
    kind: Kind
    cluster_of: Callable[[Json], str | None]
    # What a pass depends on, besides the spec, a few labels and deletion.
    fields: Callable[[Json], object] = lambda obj: None
    selector: str | None = None
    # We or Cluster API have just created it, and there is nothing to do until it changes.
    born_quiet: bool = False
    spec_matters: bool = True


def _named_in_spec(obj: Json) -> str | None:
    return str(dig(obj, "spec", "clusterName") or "")


def _named_in_label(obj: Json) -> str | None:
    return labels_of(obj).get(marks.OWNER_LABEL) or labels_of(obj).get(marks.CLUSTER_NAME)


def _bastion_fields(obj: Json) -> object:
    ours = (marks.RECORD, marks.SOURCE)
    return {key: value for key, value in annotations_of(obj).items() if key not in ours}


def _azure_cluster_fields(obj: Json) -> object:
    # Our fields come and go with the CRD, which changes no generation.
    status = obj.get("status") or {}
    groups = condition_of(obj, "ResourceGroupReady").get("status")
    union = dig(obj, "spec", "bastionSpec")
    return union, annotations_of(obj), status.get("ready"), status.get("failureDomains"), groups


def _azure_machine_fields(obj: Json) -> object:
    wanted = ("ready", "vmState", "failureReason", "failureMessage", "addresses")
    return [dig(obj, "status", field) for field in wanted]


def _ours(kind: Kind, *, spec_matters: bool) -> Watch:
    return Watch(
        kind,
        _named_in_label,
        lambda obj: obj.get("data"),
        marks.OWNER_LABEL,
        born_quiet=True,
        spec_matters=spec_matters,
    )


WATCHES = (
    Watch(kinds.GRANT, _named_in_spec),
    Watch(kinds.BASTION, _named_in_spec, _bastion_fields),
    Watch(kinds.AZURE_CLUSTER, lambda obj: owner_name(obj, "Cluster"), _azure_cluster_fields),
    Watch(kinds.CLUSTER, name_of, annotations_of),
    Watch(
        kinds.AZURE_MACHINE,
        _named_in_label,
        _azure_machine_fields,
        marks.CLUSTER_NAME,
        born_quiet=True,
        spec_matters=False,
    ),
    _ours(kinds.MACHINE, spec_matters=False),
    _ours(kinds.MACHINE_DEPLOYMENT, spec_matters=True),
    _ours(kinds.AZURE_MACHINE_TEMPLATE, spec_matters=False),
    _ours(kinds.SECRET, spec_matters=False),
)


class Triggers:
    def __init__(self) -> None:
        self._seen: dict[str, int] = {}

    def consider(self, watch: Watch, event: str | None, obj: Json) -> Trigger | None:
        """`event` is ADDED, MODIFIED or DELETED, or None for an item of a listing."""
        metadata = obj["metadata"]
        if not (cluster := watch.cluster_of(obj)):
            return None
        generation = watch.spec_matters and metadata.get("generation")
        labels = [labels_of(obj).get(key) for key in _LABELS]
        essence = generation, labels, is_deleting(obj), watch.fields(obj)
        now = hash(json.dumps([cluster, essence], sort_keys=True))
        before = self._seen.pop(metadata["uid"], None)
        if event != "DELETED":
            self._seen[metadata["uid"]] = now
            if now == before or (event == "ADDED" and watch.born_quiet):
                return None

        ours = watch.kind in (kinds.BASTION, kinds.GRANT)
        removal = is_deleting(obj) and watch.kind in (kinds.BASTION, kinds.CLUSTER)
        if watch.kind is kinds.GRANT or removal:
            urgency = Urgency.URGENT
        elif event is None and before is None and (not ours or _is_current(obj)):
            urgency = Urgency.RESYNC
        else:
            urgency = Urgency.CHANGE
        primary = ours or bool(dig(obj, "spec", "bastionSpec"))
        return Trigger(ClusterKey(metadata["namespace"], cluster), urgency, shard_of(obj), primary)


def _is_current(bastion: Json) -> bool:
    ready = condition_of(bastion, "Ready")
    generation = bastion["metadata"]["generation"]
    return ready.get("status") == "True" and ready.get("observedGeneration") == generation
