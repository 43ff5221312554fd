"""The CRDs of Cluster API and CAPZ: small ones of our own, or the real ones from a folder.

The small ones accept any spec and status. Only `bastionSpec` has a schema, because what stock CAPZ
prunes there is the reason that `extend-crd` exists.
"""

from pathlib import Path
from typing import Any

import yaml

from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason
from capz_bastion.sandbox.standin.kinds import (
    BOOTSTRAP,
    CAPI,
    CONTROL_PLANE,
    INFRASTRUCTURE,
    plural,
)

Schema = dict[str, Any]

_KINDS = {
    CAPI: ("Cluster", "ClusterClass", "MachineDeployment", "MachineSet", "Machine", "MachinePool"),
    CONTROL_PLANE: ("KubeadmControlPlane", "KubeadmControlPlaneTemplate"),
    BOOTSTRAP: ("KubeadmConfig", "KubeadmConfigTemplate"),
    INFRASTRUCTURE: (
        "AzureCluster",
        "AzureClusterTemplate",
        "AzureClusterIdentity",
        "AzureMachine",
        "AzureMachineTemplate",
        "AzureMachinePool",
        "AzureMachinePoolMachine",
        "AzureManagedCluster",
        "AzureManagedControlPlane",
        "AzureManagedMachinePool",
    ),
}
_PROVIDERS = {
    CAPI: "cluster-api",
    CONTROL_PLANE: "control-plane-kubeadm",
    BOOTSTRAP: "bootstrap-kubeadm",
    INFRASTRUCTURE: "infrastructure-azure",
}
_SHORT_NAMES = {"Cluster": "cl", "MachineDeployment": "md", "Machine": "ma"}
_STRING: Schema = {"type": "string"}


def stock_crds(capi_version: str, folder: Path | None = None) -> list[Schema]:
    """Every CRD as its provider's release installs it. Those in `folder` replace the small ones."""
    crds = [
        _small(group, kind, "v1beta1" if group == INFRASTRUCTURE else capi_version)
        for group, kinds in _KINDS.items()
        for kind in kinds
    ]
    if folder is not None:
        crds += _load(folder)
    by_name = {crd["metadata"]["name"]: crd for crd in crds}
    return [_released(crd, capi_version) for crd in by_name.values()]


def _load(folder: Path) -> list[Schema]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    crds = [
        document
        for path in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")])
        for document in yaml.load_all(path.read_bytes(), loader)
        if isinstance(document, dict) and document.get("kind") == "CustomResourceDefinition"
    ]
    if not crds:
        raise BastionError(
            reason=Reason.NO_CRDS,
            cause=f"no YAML file in {folder} holds a CustomResourceDefinition",
            fix="name a folder such as CAPZ's config/crd/bases",
        )
    return crds


def _released(crd: Schema, capi_version: str) -> Schema:
    spec = crd["spec"]
    group = spec["group"]
    if group not in _PROVIDERS:
        return crd
    if group != INFRASTRUCTURE and capi_version == "v1beta1":
        # An older Cluster API, which doesn't serve v1beta2.
        spec["versions"] = [
            {**version, "storage": True}
            for version in spec["versions"]
            if version["name"] == capi_version
        ]
    labels = {"cluster.x-k8s.io/provider": _PROVIDERS[group], "clusterctl.cluster.x-k8s.io": ""}
    if group != CAPI:
        contract = "v1beta1" if group == INFRASTRUCTURE else capi_version
        labels[f"cluster.x-k8s.io/{contract}"] = contract
    crd["metadata"]["labels"] = labels | crd["metadata"].get("labels", {})
    crd.pop("status", None)
    return crd


def _small(group: str, kind: str, version: str) -> Schema:
    spec = _open()
    if kind == "AzureCluster":
        spec = _open(bastionSpec=_closed(azureBastion=_azure_bastion()))
    elif kind == "AzureClusterTemplate":
        bastion_spec = _closed(azureBastion=_closed(subnet=_subnet()))
        spec = _open(template=_open(spec=_open(bastionSpec=bastion_spec)))
    names = {"kind": kind, "plural": plural(kind), "categories": ["cluster-api"]}
    if kind in _SHORT_NAMES:
        names["shortNames"] = [_SHORT_NAMES[kind]]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural(kind)}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": names,
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": _closed(spec=spec, status=_open())},
                }
            ],
        },
    }


def _azure_bastion() -> Schema:
    return _closed(
        name=_STRING,
        subnet=_subnet(),
        publicIP=_public_ip(),
        sku={**_STRING, "enum": ["Basic", "Standard"], "default": "Basic"},
        enableTunneling={"type": "boolean", "default": False},
    )


def _subnet() -> Schema:
    return _closed(
        id=_STRING,
        name=_STRING,
        role=_STRING,
        cidrBlocks=_list(_STRING),
        securityGroup=_closed(id=_STRING, name=_STRING, securityRules=_list(_open()), tags=_open()),
        routeTable=_closed(id=_STRING, name=_STRING),
        natGateway=_closed(id=_STRING, name=_STRING, ip=_public_ip(), zones=_list(_STRING)),
        serviceEndpoints=_list(_open()),
        privateEndpoints=_list(_open()),
    )


def _public_ip() -> Schema:
    return _closed(name=_STRING, dnsName=_STRING, ipTags=_list(_closed(type=_STRING, tag=_STRING)))


def _closed(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties}


def _open(**properties: Schema) -> Schema:
    return {**_closed(**properties), "x-kubernetes-preserve-unknown-fields": True}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}
