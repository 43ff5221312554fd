"""The kinds that the stand-in handles, and the fields that differ between Cluster API versions."""

from dataclasses import dataclass
from typing import Any, Self

from capz_bastion.sandbox.standin.objects import Json

CAPI = "cluster.x-k8s.io"
INFRASTRUCTURE = f"infrastructure.{CAPI}"
CONTROL_PLANE = f"controlplane.{CAPI}"
BOOTSTRAP = f"bootstrap.{CAPI}"


def plural(kind: str) -> str:
    name = kind.lower()
    if name.endswith("y"):
        return f"{name[:-1]}ies"
    return f"{name}es" if name.endswith("s") else f"{name}s"


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str

    @classmethod
    def of(cls, obj: Json) -> Self:
        return cls(obj["apiVersion"], obj["kind"])

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "/apis" if self.group else "/api"
        scope = namespace and f"namespaces/{namespace}"
        return "/".join(filter(None, (root, self.api_version, scope, plural(self.name), name)))

    def manifest(self, metadata: Json, **fields: Any) -> Json:
        return {
            "apiVersion": self.api_version,
            "kind": self.name,
            "metadata": {**metadata},
        } | fields


CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
SECRET = Kind("v1", "Secret")
AZURE_CLUSTER = Kind(f"{INFRASTRUCTURE}/v1beta1", "AzureCluster")
AZURE_CLUSTER_IDENTITY = Kind(f"{INFRASTRUCTURE}/v1beta1", "AzureClusterIdentity")
AZURE_MACHINE = Kind(f"{INFRASTRUCTURE}/v1beta1", "AzureMachine")
AZURE_MACHINE_TEMPLATE = Kind(f"{INFRASTRUCTURE}/v1beta1", "AzureMachineTemplate")


class Kinds:
    """Cluster API's kinds at one version."""

    def __init__(self, version: str) -> None:
        self.v1beta1 = version == "v1beta1"
        self.cluster = Kind(f"{CAPI}/{version}", "Cluster")
        self.deployment = Kind(f"{CAPI}/{version}", "MachineDeployment")
        self.machine = Kind(f"{CAPI}/{version}", "Machine")
        self.control_plane = Kind(f"{CONTROL_PLANE}/{version}", "KubeadmControlPlane")
        self.config_template = Kind(f"{BOOTSTRAP}/{version}", "KubeadmConfigTemplate")

    def ref(self, kind: Kind, name: str) -> Json:
        where = {"apiVersion": kind.api_version} if self.v1beta1 else {"apiGroup": kind.group}
        return {**where, "kind": kind.name, "name": name}

    def reach(self, obj: Json, milestone: str) -> None:
        """Mark an initialization step as done in the status. `milestone` is its v1beta2 name."""
        status = obj.setdefault("status", {})
        if self.v1beta1:
            status[_V1BETA1_MILESTONES[milestone]] = True
        else:
            status.setdefault("initialization", {})[milestone] = True

    def reached(self, obj: Json, milestone: str) -> bool:
        status = obj.get("status", {})
        if self.v1beta1:
            return bool(status.get(_V1BETA1_MILESTONES[milestone]))
        return bool(status.get("initialization", {}).get(milestone))


_V1BETA1_MILESTONES = {
    "infrastructureProvisioned": "infrastructureReady",
    "controlPlaneInitialized": "controlPlaneReady",
    "bootstrapDataSecretCreated": "bootstrapReady",
}
