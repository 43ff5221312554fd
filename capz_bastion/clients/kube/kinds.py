"""The Kubernetes kinds that we read or write."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

from capz_bastion.api import marks, policy
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.bastion_set import BastionSet
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.grant_record import BastionGrantRecord
from capz_bastion.api.meta import KubeObject
from capz_bastion.model import capi

K = TypeVar("K", bound=KubeObject, covariant=True)


@dataclass(frozen=True)
class Kind(Generic[K]):
    name: str
    group: str
    # None takes whichever version the server prefers.
    version: str | None
    plural: str
    # The type in which the client returns objects of this kind.
    view: type[K] = field(default=cast(Any, KubeObject), compare=False)


def kind_of(view: type[K], group: str, version: str | None, plural: str = "") -> Kind[K]:
    return Kind(view.__name__, group, version, plural or f"{view.__name__.lower()}s", view)


def plain_kind(name: str, group: str, version: str | None) -> Kind[KubeObject]:
    """A kind without a view of its own."""
    return Kind(name, group, version, f"{name.lower()}s")


BASTION = kind_of(Bastion, marks.GROUP, marks.VERSION)
BASTION_SET = kind_of(BastionSet, marks.GROUP, marks.VERSION)
GRANT = kind_of(BastionGrant, marks.GROUP, marks.VERSION)
GRANT_RECORD = kind_of(BastionGrantRecord, marks.GROUP, marks.VERSION)

CLUSTER = kind_of(capi.Cluster, marks.CAPI_GROUP, None)
MACHINE = kind_of(capi.Machine, marks.CAPI_GROUP, None)
MACHINE_DEPLOYMENT = kind_of(capi.MachineDeployment, marks.CAPI_GROUP, None)
KUBEADM_CONTROL_PLANE = kind_of(capi.KubeadmControlPlane, f"controlplane.{marks.CAPI_GROUP}", None)
KUBEADM_CONFIG_TEMPLATE = plain_kind("KubeadmConfigTemplate", f"bootstrap.{marks.CAPI_GROUP}", None)

AZURE_CLUSTER = kind_of(capi.AzureCluster, marks.CAPZ_GROUP, "v1beta1")
AZURE_CLUSTER_TEMPLATE = kind_of(capi.AzureClusterTemplate, marks.CAPZ_GROUP, "v1beta1")
AZURE_MACHINE = kind_of(capi.AzureMachine, marks.CAPZ_GROUP, "v1beta1")
AZURE_MACHINE_TEMPLATE = kind_of(capi.AzureMachineTemplate, marks.CAPZ_GROUP, "v1beta1")
IDENTITY = kind_of(capi.AzureClusterIdentity, marks.CAPZ_GROUP, "v1beta1", "azureclusteridentities")
# These two are behind a feature gate, so a management cluster may lack them.
AZURE_MACHINE_POOL = plain_kind("AzureMachinePool", marks.CAPZ_GROUP, "v1beta1")
AZURE_MACHINE_POOL_MACHINE = plain_kind("AzureMachinePoolMachine", marks.CAPZ_GROUP, "v1beta1")

CRD = plain_kind("CustomResourceDefinition", "apiextensions.k8s.io", "v1")
LEASE = plain_kind("Lease", "coordination.k8s.io", "v1")
EVENT = plain_kind("Event", "", "v1")
NAMESPACE = plain_kind("Namespace", "", "v1")
SECRET = kind_of(capi.Secret, "", "v1")
CLUSTER_ROLE = plain_kind("ClusterRole", "rbac.authorization.k8s.io", "v1")
CLUSTER_ROLE_BINDING = plain_kind("ClusterRoleBinding", "rbac.authorization.k8s.io", "v1")
SELF_SUBJECT_REVIEW = plain_kind("SelfSubjectReview", "authentication.k8s.io", "v1")

POLICY = Kind[KubeObject](
    "ValidatingAdmissionPolicy", policy.GROUP, "v1", "validatingadmissionpolicies"
)
POLICY_BINDING = plain_kind("ValidatingAdmissionPolicyBinding", policy.GROUP, "v1")

BY_NAME: dict[str, Kind[KubeObject]] = {
    kind.name: kind for kind in list(globals().values()) if isinstance(kind, Kind)
}
