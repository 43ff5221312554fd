"""The chart's templates: the objects of `manifests`, with the values put in."""

import re
from copy import deepcopy

from capz_bastion.api.raw import Json
from capz_bastion.install import manifests
from capz_bastion.install.chart.syntax import Each, Value, When, documents, if_set, inside
from capz_bastion.install.manifests import APPROVER, AUDITOR, NAME, ON_CALL, VERSION, Install

_HOME, _WATCHED = inside(".Release.Namespace"), inside(".Values.watchNamespace")
_FILTER = inside(".Values.watchFilter")
_HELM_LABELS = {
    "app.kubernetes.io/instance": Value(".Release.Name"),
    "app.kubernetes.io/managed-by": Value(".Release.Service"),
    "helm.sh/chart": f"{NAME}-{VERSION}",
}
_CA_FOLDER, _CA_NAME = f"/etc/{NAME}/ca", "ca.crt"


def all_templates(alerts: Json) -> dict[str, str]:
    """By file name. There is no Namespace: Helm needs it to exist, to store the release in."""
    return {
        "definitions.yaml": documents(_definitions()),
        "rbac.yaml": documents(*_permissions()),
        "deployment.yaml": documents(_deployment()),
        "podmonitor.yaml": documents(When(".Values.podMonitor.enabled", [_pod_monitor()])),
        "alerts.yaml": documents(When(".Values.alerts.enabled", _alerts(alerts))),
    }


def _labelled(obj: Json) -> Json:
    obj["metadata"]["labels"] = obj["metadata"].get("labels", {}) | _HELM_LABELS
    return obj


def _with_labels_of(value: str, ours: Json) -> Value:
    """Ours and the user's in one map. Where both have a key, ours wins."""
    pairs = (
        f'"{k}" ' + (v.expression if isinstance(v, Value) else f'"{v}"') for k, v in ours.items()
    )
    return Value(f"merge (dict {' '.join(pairs)}) {value}")


def _definitions() -> When:
    """They are templates, because Helm never upgrades what is in a chart's `crds/`."""
    objects = [_labelled(obj) for obj in deepcopy(manifests.definitions())]
    for obj in objects:
        # Bastions would go with their CRD. And a new policy vouches for no grant that is open.
        obj["metadata"].setdefault("annotations", {})["helm.sh/resource-policy"] = "keep"
    choice = "(toString .Values.crds)"
    by_default = f'and (eq {choice} "auto") (not .Values.watchNamespace)'
    return When(f'or (eq {choice} "true") ({by_default})', objects)


def _permissions() -> list[When]:
    def of(watched: str | None) -> list[object]:
        objects = map(_labelled, manifests.permissions(Install("", _HOME, watched)))
        return [
            When(".Values.rolesForPeople", [obj])
            if obj["metadata"]["name"] in (ON_CALL, APPROVER, AUDITOR)
            else obj
            for obj in objects
        ]

    at_home = "eq .Values.watchNamespace .Release.Namespace"
    return [
        When("not .Values.watchNamespace", of(None)),
        When(at_home, of(_HOME)),
        When(f"and .Values.watchNamespace (not ({at_home}))", of(_WATCHED)),
    ]


def _deployment() -> Json:
    deployment = _labelled(manifests.deployment(Install("", _HOME, _WATCHED, _FILTER)))
    deployment["spec"]["replicas"] = Value(".Values.replicas")
    template = deployment["spec"]["template"]
    template["metadata"] = {
        "labels": _with_labels_of(".Values.podLabels", template["metadata"]["labels"]),
        "annotations": if_set(".Values.podAnnotations"),
    }
    pod = template["spec"]
    for field in (
        "nodeSelector",
        "topologySpreadConstraints",
        "tolerations",
        "affinity",
        "priorityClassName",
        "imagePullSecrets",
    ):
        pod[field] = if_set(f".Values.{field}")
    [container] = pod["containers"]
    container["image"] = Value(".Values.image")
    container["imagePullPolicy"] = if_set(".Values.imagePullPolicy")
    container["resources"] = Value(".Values.resources")
    container["args"] = [*map(_flag, container["args"]), Each(".Values.extraArgs")]
    container["env"] = _environment()

    mount = {"name": "ca", "mountPath": _CA_FOLDER, "readOnly": True}
    # With `items`, a wrong key stops the Pod instead of leaving the CA out.
    items = [{"key": Value(".Values.ca.key"), "path": _CA_NAME}]
    volume = {"name": "ca", "configMap": {"name": Value(".Values.ca.configMap"), "items": items}}
    container["volumeMounts"].append(When(".Values.ca.configMap", mount))
    pod["volumes"].append(When(".Values.ca.configMap", volume))
    return deployment


def _flag(flag: str) -> object:
    for stand_in, value in ((_WATCHED, ".Values.watchNamespace"), (_FILTER, ".Values.watchFilter")):
        if stand_in in flag:
            return When(value, flag)
    return flag


def _environment() -> When:
    secret = {"secretKeyRef": {"name": Value(".Values.proxy.secret"), "key": "url"}}
    variables = {
        # No HTTP_PROXY: the only plain HTTP is to the node's managed identity.
        ".Values.proxy.url": {"name": "HTTPS_PROXY", "value": Value(".Values.proxy.url")},
        ".Values.proxy.secret": {"name": "HTTPS_PROXY", "valueFrom": secret},
        ".Values.proxy.noProxy": {
            "name": "NO_PROXY",
            "value": Value('join "," .Values.proxy.noProxy'),
        },
        # OpenSSL still reads its folder of public CAs, which --azure-ca-file would turn off.
        ".Values.ca.configMap": {"name": "SSL_CERT_FILE", "value": f"{_CA_FOLDER}/{_CA_NAME}"},
    }
    return When(f"or {' '.join(variables)}", [When(*pair) for pair in variables.items()])


def _monitoring(kind: str, labels: str, spec: Json) -> Json:
    ours = {"app.kubernetes.io/name": NAME, **_HELM_LABELS}
    metadata = {"name": NAME, "namespace": _HOME, "labels": _with_labels_of(labels, ours)}
    version = "monitoring.coreos.com/v1"
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def _pod_monitor() -> Json:
    selector = manifests.deployment(Install())["spec"]["selector"]
    endpoint = {"port": "metrics", "interval": if_set(".Values.podMonitor.interval")}
    spec = {"selector": selector, "podMetricsEndpoints": [endpoint]}
    return _monitoring("PodMonitor", ".Values.podMonitor.labels", spec)


def _alerts(source: Json) -> list[When]:
    def rule(spec: Json) -> list[Json]:
        return [_monitoring("PrometheusRule", ".Values.alerts.labels", spec)]

    is_part = "or .Values.watchNamespace .Values.watchFilter"
    return [
        When(f"not ({is_part})", rule(source["spec"])),
        When(is_part, rule(_for_one_part(source["spec"]))),
    ]


def _for_one_part(spec: Json) -> Json:
    """In a split fleet, another part's leader must not hide that ours is down."""

    def narrowed(metric: re.Match[str]) -> str:
        matchers = filter(None, (f'namespace="{_HOME}"', metric[2]))
        return f"{metric[1]}{{{','.join(matchers)}}}"

    spec = deepcopy(spec)
    for group in spec["groups"]:
        for rule in group["rules"]:
            rule["expr"] = re.sub(r"(capz_bastion_\w+)(?:\{(.*?)\})?", narrowed, rule["expr"])
            rule["labels"]["namespace"] = _HOME
    return spec
