"""What we know of control plane providers: where each names its machines, and which have none."""

from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject, Reference
from capz_bastion.api.raw import dig, flag

GROUP = f"controlplane.{marks.CAPI_GROUP}"
KUBEADM = "KubeadmControlPlane"
# The providers that run on VMs, and that the controller's role lets it read.
ON_VMS = (
    KUBEADM,
    "CK8sControlPlane",
    "K0sControlPlane",
    "KThreesControlPlane",
    "MicroK8sControlPlane",
    "RKE2ControlPlane",
    "TalosControlPlane",
)
# These run as Pods in another cluster.
HOSTED = ("K0smotronControlPlane", "KamajiControlPlane", "NestedControlPlane")

# Cluster API's contract in v1beta2 and in v1beta1, and then the providers that predate it.
_TEMPLATE_PATHS = (
    ("machineTemplate", "spec", "infrastructureRef"),
    ("machineTemplate", "infrastructureRef"),
    ("machineTemplate", "infrastructureTemplate"),
    ("infrastructureRef",),
    ("infrastructureTemplate",),
)


class ControlPlane(KubeObject):
    """Of any provider. No schema has checked one from a file, so a field may be of any type."""

    is_hosted = flag("status", "externalManagedControlPlane")

    @property
    def machine_template(self) -> Reference:
        found = (dig(self, "spec", *path) for path in _TEMPLATE_PATHS)
        return Reference(next((ref for ref in found if dig(ref, "name")), {}))
