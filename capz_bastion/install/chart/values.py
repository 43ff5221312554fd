"""The chart's values, declared once for values.yaml and values.schema.json."""

from dataclasses import dataclass
from textwrap import indent

import yaml

from capz_bastion.api.raw import Json
from capz_bastion.install import manifests


@dataclass(frozen=True)
class Setting:
    about: str
    default: object
    schema: Json


@dataclass(frozen=True)
class Group:
    about: str
    members: dict[str, "Setting | Group"]
    # A schema for what its members must meet together.
    rule: Json | None = None


def _text(pattern: str, *, or_empty: bool = False) -> Json:
    return {"type": "string", "pattern": f"^({pattern}){'?' if or_empty else ''}$"}


def _one_of(*words: object) -> Json:
    return {"enum": list(words)}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}


def _map(value: Json) -> Json:
    return {"type": "object", "additionalProperties": value}


def _fields(*required: str, **fields: Json) -> Json:
    needs = {"required": list(required)} if required else {}
    return {"type": "object", "properties": fields, **needs, "additionalProperties": False}


_NAMESPACE = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_NAME = "[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_LABEL_VALUE = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_STRING, _SWITCH, _OBJECT = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
_KEY = _text("[-A-Za-z0-9_.]+")
_OPTIONAL_NAME = _text(_NAME, or_empty=True)
_LABELS = _map(_text(_LABEL_VALUE, or_empty=True)) | {
    # The Deployment and the PodMonitor find the Pods by it.
    "propertyNames": {"not": {"const": "app.kubernetes.io/name"}}
}
_QUANTITY = _text(r"[0-9]+(\.[0-9]+)?(m|k|[MGT]|[KMGT]i)?") | {
    "type": ["string", "number"],
    "minimum": 0,
}
_AMOUNTS = _fields(**dict.fromkeys(("cpu", "memory", "ephemeral-storage"), _QUANTITY))
_TOLERATION = _fields(
    key=_STRING,
    operator=_one_of("Equal", "Exists"),
    value=_STRING,
    effect=_one_of("", "NoSchedule", "PreferNoSchedule", "NoExecute"),
    tolerationSeconds={"type": "integer"},
)
_SPREAD = _fields(
    "maxSkew",
    "topologyKey",
    "whenUnsatisfiable",
    maxSkew={"type": "integer", "minimum": 1},
    topologyKey=_STRING,
    whenUnsatisfiable=_one_of("DoNotSchedule", "ScheduleAnyway"),
    labelSelector=_OBJECT,
    matchLabelKeys=_list(_STRING),
    minDomains={"type": "integer", "minimum": 1},
    nodeAffinityPolicy=_one_of("Honor", "Ignore"),
    nodeTaintsPolicy=_one_of("Honor", "Ignore"),
)
# The roles, the probes and the PodMonitor depend on the flags that the chart sets itself.
_OUR_FLAGS = "^--((watch-|lease-)?namespace|watch-filter|(health|metrics)-address)(=|$)"
_FLAG = _text("--[a-z][-a-z]*(=.+)?") | {"not": {"pattern": _OUR_FLAGS}}


def _not_both(first: str, second: str) -> Json:
    return {"not": {"properties": {name: {"minLength": 1} for name in (first, second)}}}


_PROXY = Group(
    "A proxy for Azure. The API server and a node's managed identity are reached directly.",
    {
        "url": Setting(
            "Such as http://proxy.example.com:3128. One with a password goes into a Secret.",
            "",
            _text(r"https?://[-A-Za-z0-9_.:\[\]]+/?", or_empty=True),
        ),
        "secret": Setting("Or a Secret, whose key `url` holds it. Not both.", "", _OPTIONAL_NAME),
        "noProxy": Setting(
            "Hosts and domains to reach directly. Ranges of addresses are not supported.",
            [],
            _list(_text("[-A-Za-z0-9_.:]+")),
        ),
    },
    _not_both("url", "secret"),
)
_CA = Group(
    "More CAs to trust for Azure, such as that of a proxy that inspects TLS.",
    {
        "configMap": Setting("A ConfigMap in the release's namespace.", "", _OPTIONAL_NAME),
        "key": Setting("Its key that holds the certificates, in PEM.", "ca.crt", _KEY),
    },
)
_FOR_PROMETHEUS = Setting("The labels by which your Prometheus selects it.", {}, _LABELS)
_NEEDS_OPERATOR = Setting("Needs the Prometheus Operator's CRDs.", False, _SWITCH)
_POD_MONITOR = Group(
    "A PodMonitor for the controller's metrics.",
    {
        "enabled": _NEEDS_OPERATOR,
        "labels": _FOR_PROMETHEUS,
        "interval": Setting(
            "Such as 30s. Empty takes Prometheus's own.",
            "",
            _text("[1-9][0-9]*[sm]", or_empty=True),
        ),
    },
)
_ALERTS = Group(
    "A PrometheusRule with the alerts.", {"enabled": _NEEDS_OPERATOR, "labels": _FOR_PROMETHEUS}
)


def declared(image: str) -> Group:
    """The defaults are read from the manifests' Deployment."""
    spec = manifests.deployment(manifests.Install())["spec"]
    pod = spec["template"]["spec"]
    members: dict[str, Setting | Group] = {
        "image": Setting(
            "With its tag or digest. None is published: build your own.",
            image,
            _text("[A-Za-z0-9_][-A-Za-z0-9_.:/@]*"),
        ),
        "imagePullPolicy": Setting(
            "Empty takes Kubernetes's default.", "", _one_of("", "Always", "IfNotPresent", "Never")
        ),
        "imagePullSecrets": Setting(
            "Such as [{name: registry}].", [], _list(_fields("name", name=_text(_NAME)))
        ),
        "replicas": Setting(
            "One leads and the others wait. With 0, no grant ends.",
            spec["replicas"],
            {"type": "integer", "minimum": 0},
        ),
        "resources": Setting(
            "The container's requests and limits.",
            pod["containers"][0]["resources"],
            _fields(requests=_AMOUNTS, limits=_AMOUNTS),
        ),
        "nodeSelector": Setting(
            "Yours are added to these.",
            pod["nodeSelector"],
            _map(_text(_LABEL_VALUE, or_empty=True)),
        ),
        "tolerations": Setting("As in a Pod's spec.", [], _list(_TOLERATION)),
        "affinity": Setting(
            "As in a Pod's spec.",
            {},
            _fields(nodeAffinity=_OBJECT, podAffinity=_OBJECT, podAntiAffinity=_OBJECT),
        ),
        "topologySpreadConstraints": Setting(
            "Yours replace these.", pod["topologySpreadConstraints"], _list(_SPREAD)
        ),
        "priorityClassName": Setting("As in a Pod's spec.", "", _OPTIONAL_NAME),
        "podLabels": Setting("More labels for the Pods.", {}, _LABELS),
        "podAnnotations": Setting("Annotations for the Pods.", {}, _map(_STRING)),
        "watchNamespace": Setting(
            "Serve only this namespace, with Roles instead of ClusterRoles.",
            "",
            _text(_NAMESPACE, or_empty=True),
        ),
        "watchFilter": Setting(
            "Serve only clusters whose cluster.x-k8s.io/watch-filter label has this value.",
            "",
            _text(_LABEL_VALUE, or_empty=True),
        ),
        "extraArgs": Setting(
            "More flags for `capz-bastion run`, such as [--azure-budget=0.5].", [], _list(_FLAG)
        ),
        "crds": Setting(
            "Install and upgrade the CRDs and the admission policy. auto: unless watchNamespace "
            "is set.",
            "auto",
            _one_of("auto", True, False),
        ),
        "rolesForPeople": Setting(
            "Create the on-call, approver and auditor roles. Only one release can own them.",
            True,
            _SWITCH,
        ),
        "proxy": _PROXY,
        "ca": _CA,
        "podMonitor": _POD_MONITOR,
        "alerts": _ALERTS,
    }
    return Group("The values of the capz-bastion chart.", members)


def as_yaml(group: Group) -> str:
    def entry(name: str, member: Setting | Group) -> str:
        if isinstance(member, Group):
            return f"{name}:\n{indent(as_yaml(member), '  ')}"
        return yaml.safe_dump({name: member.default}, sort_keys=False)

    return "".join(f"# {m.about}\n{entry(name, m)}" for name, m in group.members.items())


def as_schema(root: Group) -> Json:
    schema = _schema(root)
    # Helm hands it to every chart that is another's dependency.
    schema["properties"]["global"] = _OBJECT
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}


def _schema(member: Setting | Group) -> Json:
    if isinstance(member, Setting):
        return {"description": member.about, **member.schema}
    # All are required, because Helm drops a value that is set to null.
    fields = _fields(*member.members, **{name: _schema(m) for name, m in member.members.items()})
    return {"description": member.about, **fields, **(member.rule or {})}
