"""Read and edit Kubernetes objects as plain JSON."""

from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
CONTROL_PLANE_LABEL = "cluster.x-k8s.io/control-plane"


def dig(value: Any, *path: str) -> Any:
    """The value at a path, or None where the path ends early."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def labels(obj: Json) -> Json:
    return dig(obj, "metadata", "labels") or {}


def annotations(obj: Json) -> Json:
    return dig(obj, "metadata", "annotations") or {}


def owners(obj: Json) -> list[Json]:
    return dig(obj, "metadata", "ownerReferences") or []


def deleting(obj: Json) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def cluster_name(obj: Json) -> str | None:
    return dig(obj, "spec", "clusterName") or labels(obj).get(CLUSTER_NAME) or None


def is_control_plane(machine: Json) -> bool:
    return CONTROL_PLANE_LABEL in labels(machine)


def join_cluster(obj: Json, cluster: Json) -> None:
    obj["metadata"].setdefault("labels", {})[CLUSTER_NAME] = name_of(cluster)


def add_owner(obj: Json, owner: Json, *, controller: bool = False) -> None:
    uid = owner["metadata"]["uid"]
    if any(existing["uid"] == uid for existing in owners(obj)):
        return
    ref = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner)}
    ref["uid"] = uid
    if controller:
        ref |= {"controller": True, "blockOwnerDeletion": True}
    obj["metadata"]["ownerReferences"] = [*owners(obj), ref]


def set_condition(obj: Json, kind: str, reason: str = "", message: str = "") -> None:
    """Set one of CAPZ's conditions: false if a reason is given, and otherwise true."""
    condition = {"type": kind, "status": "False" if reason else "True"}
    if reason:
        condition |= {"reason": reason, "severity": "Error" if message else "Info"}
    if message:
        condition["message"] = message
    status = obj.setdefault("status", {})
    conditions = {existing["type"]: existing for existing in status.get("conditions", [])}
    before = conditions.get(kind, {})
    if before.get("status") == condition["status"]:
        condition["lastTransitionTime"] = before["lastTransitionTime"]
    else:
        condition["lastTransitionTime"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    status["conditions"] = list((conditions | {kind: condition}).values())


def merge_patch(before: Json, after: Json) -> Json:
    """The JSON merge patch from one to the other. It names no field that stayed the same."""
    patch: Json = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        old = before.get(key)
        if value != old:
            both_objects = isinstance(old, dict) and isinstance(value, dict)
            patch[key] = merge_patch(before[key], value) if both_objects else value
    return patch
