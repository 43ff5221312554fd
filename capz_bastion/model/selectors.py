"""Kubernetes label selectors."""

from collections.abc import Mapping

from capz_bastion.api.raw import Json


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    """An empty selector selects everything, and an unknown operator nothing."""

    def holds(term: Json) -> bool:
        value, among = labels.get(term["key"]), term.get("values") or []
        return {
            "In": value in among,
            "NotIn": value not in among,
            "Exists": value is not None,
            "DoesNotExist": value is None,
        }.get(term["operator"], False)

    exact = (selector.get("matchLabels") or {}).items() <= labels.items()
    return exact and all(map(holds, selector.get("matchExpressions") or []))


def is_empty(selector: Json) -> bool:
    return not (selector.get("matchLabels") or selector.get("matchExpressions"))
