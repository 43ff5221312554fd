"""From an AzureClusterIdentity to a principal, if the Bastion's namespace may use it."""

import base64

from capz_bastion.api.inventory import AzureAccess, IdentityRef, Inventory
from capz_bastion.clients.azure.principal import Principal
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import IDENTITY, NAMESPACE, SECRET
from capz_bastion.errors import BastionError
from capz_bastion.model.capi import AzureClusterIdentity
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.identity import (
    FIELD,
    azure_access,
    check_usable,
    depends_on_labels,
    origin_of,
)
from capz_bastion.reasons import Reason

__all__ = [
    "azure_access",
    "choose_access",
    "is_lost_with_namespace",
    "principal_for",
    "usable_identity",
]


def choose_access(
    objects: ClusterObjects, inventory: Inventory
) -> tuple[AzureAccess | None, BastionError | None]:
    """The AzureCluster's access, or else the inventory's along with what is wrong with the first.

    The inventory's is enough to close grants and to remove a bastion.
    """
    if objects.azure_cluster is None:
        return inventory.access, None
    try:
        return azure_access(objects.azure_cluster), None
    except BastionError as error:
        return inventory.access, error


async def usable_identity(
    kube: Kube, reference: IdentityRef, namespace: str
) -> AzureClusterIdentity:
    """Raises unless the namespace may use it. This reads no Secret."""
    origin = origin_of(reference)
    identity = await kube.get(IDENTITY, reference.namespace, reference.name)
    if identity is None:
        raise BastionError(Reason.IDENTITY_NOT_FOUND, f"there is no {origin}", "create it", FIELD)
    found = None
    if depends_on_labels(identity, namespace):
        found = await kube.get(NAMESPACE, None, namespace)
    check_usable(identity, origin, namespace, found.labels if found else {})
    return identity


async def principal_for(kube: Kube, reference: IdentityRef, namespace: str) -> Principal:
    """Read on every pass, so that a rotated secret or a withdrawn namespace counts at once."""
    identity, origin = await usable_identity(kube, reference, namespace), origin_of(reference)
    who = identity.tenant_id, identity.client_id
    match identity.type:
        case "WorkloadIdentity":
            return Principal("workload", *who, origin=origin)
        case "UserAssignedMSI":
            return Principal("managed", *who, origin=origin)
        case "ServicePrincipalCertificate":
            # CAPZ reads the first key, and Azure Service Operator the second.
            data = await _read_secret(kube, identity, origin, "clientSecret", "certificate")
            if "clientSecret" in data:
                return Principal("certificate", *who, data["clientSecret"], origin=origin)
            password = data.get("password") or None
            return Principal("certificate", *who, data["certificate"], password, origin)
    data = await _read_secret(kube, identity, origin, "clientSecret")
    return Principal("secret", *who, data["clientSecret"], origin=origin)


async def is_lost_with_namespace(kube: Kube, namespace: str, error: BastionError) -> bool:
    """Whether the identity went with its namespace, whose deletion our finalizers would block."""
    if error.reason not in (Reason.IDENTITY_NOT_FOUND, Reason.IDENTITY_NOT_ALLOWED):
        return False
    try:
        found = await kube.get(NAMESPACE, None, namespace)
    except Forbidden:
        return False
    return found is not None and found.deleting


async def _read_secret(
    kube: Kube, identity: AzureClusterIdentity, origin: str, *keys: str
) -> dict[str, bytes]:
    """The identity's Secret, which must have one of the keys."""
    namespace, name = identity.secret_ref.namespace or identity.namespace, identity.secret_ref.name
    secret = await kube.get(SECRET, namespace, name) if name else None
    if not (secret and any(secret.data.get(key) for key in keys)):
        cause = f"{origin} needs key {' or '.join(keys)} of Secret {namespace}/{name}"
        raise BastionError(Reason.IDENTITY_NOT_FOUND, cause, "create that Secret or key", FIELD)
    return {key: base64.b64decode(value) for key, value in secret.data.items() if value}
