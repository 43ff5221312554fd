"""Reading Kubernetes objects as plain JSON, independently of the product's views."""


def name_of(obj):
    return obj["metadata"]["name"]


def labels_of(obj):
    return obj["metadata"].get("labels") or {}


def annotations_of(obj):
    return obj["metadata"].get("annotations") or {}


def is_deleting(obj):
    return obj is not None and "deletionTimestamp" in obj["metadata"]


def condition_of(obj, kind):
    """The condition, or {} if the object or the condition doesn't exist."""
    conditions = ((obj or {}).get("status") or {}).get("conditions") or []
    return next((found for found in conditions if found["type"] == kind), {})
