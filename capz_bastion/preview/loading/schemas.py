"""The fields that we read in other projects' kinds, and their types.

A live object has passed its CRD's schema, so the planner trusts it. A file has passed nothing.
A shape is a mapping of shapes, a list of one shape, or the check of a single value.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from ipaddress import ip_network
from typing import Any

from capz_bastion.api import marks
from capz_bastion.api.parse import unresolved_variables
from capz_bastion.api.spec import AZURE_NAME, OBJECT_NAME
from capz_bastion.errors import Finding
from capz_bastion.reasons import Reason

Shape = dict[str, "Shape"] | list["Shape"] | Callable[[Any, str], Iterator[Finding]]

_EVERY_KEY = "*"


def check(value: Any, shape: Shape, at: str = "") -> Iterator[Finding]:
    if callable(shape):
        yield from shape(value, at)
    elif isinstance(shape, list) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from check(item, shape[0], f"{at}[{index}]")
    elif isinstance(shape, dict) and isinstance(value, dict):
        for key, item in value.items():
            if (below := shape.get(key, shape.get(_EVERY_KEY))) is not None:
                yield from check(item, below, f"{at}.{key}" if at else key)
    elif isinstance(shape, list):
        yield _wrong(value, at, "a list", "start each item with a dash")
    else:
        yield _wrong(value, at, "a mapping", "write its fields, or {} for none")


def reaches(shape: Shape, path: Sequence[str]) -> bool:
    """Whether a change at this path may change something that we read."""
    if not path or callable(shape):
        return True
    below = shape[0] if isinstance(shape, list) else shape.get(path[0], shape.get(_EVERY_KEY))
    return below is not None and reaches(below, path[1:])


def _wrong(value: Any, at: str, what: str, fix: str) -> Finding:
    unresolved = unresolved_variables(value if isinstance(value, str) else None, at)
    return next(unresolved, Finding(Reason.INVALID_VALUE, f"this is not {what}", fix, at))


def _scalar(what: str, fix: str, accepts: Callable[[Any], object]) -> Shape:
    def check_scalar(value: Any, at: str) -> Iterator[Finding]:
        if accepts(value):
            yield from unresolved_variables(value, at)
        else:
            yield _wrong(value, at, what, fix)

    return check_scalar


def _matching(what: str, fix: str, pattern: str, longest: int = 253) -> Shape:
    """Text of some form. Go can't tell an empty one from none, so that passes too."""
    form = re.compile(f"|{pattern}")
    return _scalar(
        what, fix, lambda v: isinstance(v, str) and len(v) <= longest and form.fullmatch(v)
    )


def _is_range(value: Any) -> bool:
    try:
        return isinstance(value, str) and "%" not in value and bool(ip_network(value, strict=False))
    except ValueError:
        return False


def _is_prefix(value: Any) -> bool:
    return _is_range(value) or (
        isinstance(value, str) and bool(re.fullmatch(r"|\*|[A-Za-z][\w.]*", value))
    )


def _is_ports(value: Any) -> bool:
    return type(value) in (str, int) and bool(
        re.fullmatch(r"|\*|[0-9]{1,5}(-[0-9]{1,5})?", str(value))
    )


def _anything(value: Any, at: str) -> Iterator[Finding]:
    return iter(())


def _secret(value: Any, at: str) -> Iterator[Finding]:
    # Cloud-init is full of shell variables, which are none of clusterctl's.
    if not isinstance(value, str):
        yield _wrong(None, at, "a string", "put it in quotes")


_TEXT = _scalar("a string", "put it in quotes", lambda value: isinstance(value, str))
_FLAG = _scalar("true or false", "write one, unquoted", lambda value: isinstance(value, bool))
_NUMBER = _scalar("a whole number", "write one, unquoted", lambda value: type(value) is int)
_RANGE = _scalar("a CIDR range", "write one like 10.0.0.0/16", _is_range)
_PREFIX = _scalar("an address, a range or a service tag", "write one, or *", _is_prefix)
_PORTS = _scalar("a port or a range", "write one like 22 or 2200-2210, or *", _is_ports)
_NAME = _matching("a valid name", "use lower-case letters, digits, . and -", OBJECT_NAME)
_AZURE_NAME = _matching("a valid name", "use letters, digits, _ . and -", AZURE_NAME, 80)
_SEGMENT = _matching("a name that Azure accepts", "use letters, digits, _ . and -", r"[\w.()-]+")

_REFERENCE: Shape = {"kind": _TEXT, "name": _NAME, "namespace": _NAME}
_TEMPLATE_REFERENCE: Shape = {"ref": _REFERENCE, "templateRef": _REFERENCE}
_RULE: Shape = {
    "name": _TEXT,
    "protocol": _TEXT,
    "direction": _TEXT,
    "action": _TEXT,
    "priority": _NUMBER,
    "source": _PREFIX,
    "sources": [_PREFIX],
    "sourcePorts": _PORTS,
    "destination": _PREFIX,
    "destinationPorts": _PORTS,
}
_SUBNET: Shape = {
    "name": _AZURE_NAME,
    "role": _TEXT,
    "cidrBlocks": [_RANGE],
    "securityGroup": {"name": _AZURE_NAME, "securityRules": [_RULE]},
}
_MACHINE: Shape = {
    "vmSize": _AZURE_NAME,
    "sshPublicKey": _TEXT,
    "failureDomain": _scalar("a zone", "write one like 1", lambda v: type(v) in (str, int)),
    "image": {_EVERY_KEY: unresolved_variables},
    "osDisk": {"osType": _TEXT, "diskSizeGB": _NUMBER},
    "subnetName": _AZURE_NAME,
    "networkInterfaces": [{"subnetName": _AZURE_NAME}],
}
_PATCH: Shape = {
    "name": _TEXT,
    "external": {},
    "definitions": [
        {
            "selector": {"kind": _TEXT, "matchResources": {"controlPlane": _FLAG}},
            "jsonPatches": [{"path": _TEXT}],
        }
    ],
}

METADATA: Shape = {
    "name": _NAME,
    "namespace": _NAME,
    "creationTimestamp": _TEXT,
    "labels": {marks.CLUSTER_NAME: _NAME, marks.WATCH_FILTER: _TEXT},
    "annotations": {},
    "ownerReferences": [_REFERENCE],
}
AZURE_CLUSTER_SPEC: Shape = {
    "location": _TEXT,
    "subscriptionID": _SEGMENT,
    "resourceGroup": _SEGMENT,
    "additionalTags": {_EVERY_KEY: _TEXT},
    "controlPlaneEnabled": _FLAG,
    "networkSpec": {
        "vnet": {"name": _AZURE_NAME, "resourceGroup": _SEGMENT, "cidrBlocks": [_RANGE]},
        "subnets": [_SUBNET],
        "apiServerLB": {"name": _AZURE_NAME, "type": _TEXT},
    },
    # The union has a model. This range also counts for a Bastion that stands beside CAPZ's.
    "bastionSpec": {
        "azureBastion": {"subnet": {"cidrBlocks": [_RANGE]}, _EVERY_KEY: _anything},
        _EVERY_KEY: _anything,
    },
}
BY_KIND: dict[str, Shape] = {
    "AzureCluster": {"spec": AZURE_CLUSTER_SPEC, "status": {"failureDomains": {}}},
    "AzureClusterTemplate": {"spec": {"template": {"spec": AZURE_CLUSTER_SPEC}}},
    "AzureMachine": {"spec": _MACHINE},
    "AzureMachineTemplate": {"spec": {"template": {"spec": _MACHINE}}},
    "Cluster": {
        "spec": {
            "clusterNetwork": {kind: {"cidrBlocks": [_RANGE]} for kind in ("pods", "services")},
            "controlPlaneRef": _REFERENCE,
            "infrastructureRef": _REFERENCE,
            "topology": {"class": _NAME, "classNamespace": _NAME, "classRef": _REFERENCE},
        }
    },
    "ClusterClass": {
        "spec": {
            "infrastructure": _TEMPLATE_REFERENCE,
            "controlPlane": {"machineInfrastructure": _TEMPLATE_REFERENCE},
            "patches": [_PATCH],
        }
    },
    "KubeadmControlPlane": {
        "spec": {
            "machineTemplate": {
                "infrastructureRef": _REFERENCE,
                "spec": {"infrastructureRef": _REFERENCE},
            }
        }
    },
    "Secret": {"data": {"value": _secret}, "stringData": {"value": _secret}},
}
