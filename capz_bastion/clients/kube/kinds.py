"""The Kubernetes kinds that we touch."""

from dataclasses import dataclass

from capz_bastion.api import marks


@dataclass(frozen=True)
class Kind:
    name: str
    group: str
    # None takes whichever version the server prefers.
    version: str | None
    plural: str


def _kind(name: str, group: str, version: str | None, plural: str = "") -> Kind:
    return Kind(name, group, version, plural or f"{name.lower()}s")


BASTION = _kind("Bastion", marks.GROUP, marks.VERSION)
GRANT = _kind("BastionGrant", marks.GROUP, marks.VERSION)

CLUSTER = _kind("Cluster", marks.CAPI_GROUP, None)
MACHINE = _kind("Machine", marks.CAPI_GROUP, None)
MACHINE_DEPLOYMENT = _kind("MachineDeployment", marks.CAPI_GROUP, None)
KUBEADM_CONTROL_PLANE = _kind("KubeadmControlPlane", f"controlplane.{marks.CAPI_GROUP}", None)

AZURE_CLUSTER = _kind("AzureCluster", marks.CAPZ_GROUP, "v1beta1")
AZURE_CLUSTER_TEMPLATE = _kind("AzureClusterTemplate", marks.CAPZ_GROUP, "v1beta1")
AZURE_MACHINE = _kind("AzureMachine", marks.CAPZ_GROUP, "v1beta1")
AZURE_MACHINE_TEMPLATE = _kind("AzureMachineTemplate", marks.CAPZ_GROUP, "v1beta1")
# Behind a feature gate, so a management cluster may lack them.
AZURE_MACHINE_POOL = _kind("AzureMachinePool", marks.CAPZ_GROUP, "v1beta1")
AZURE_MACHINE_POOL_MACHINE = _kind("AzureMachinePoolMachine", marks.CAPZ_GROUP, "v1beta1")
IDENTITY = _kind("AzureClusterIdentity", marks.CAPZ_GROUP, "v1beta1", "azureclusteridentities")

CRD = _kind("CustomResourceDefinition", "apiextensions.k8s.io", "v1")
LEASE = _kind("Lease", "coordination.k8s.io", "v1")
EVENT = _kind("Event", "", "v1")
NAMESPACE = _kind("Namespace", "", "v1")
SECRET = _kind("Secret", "", "v1")

BY_NAME = {kind.name: kind for kind in list(globals().values()) if isinstance(kind, Kind)}
