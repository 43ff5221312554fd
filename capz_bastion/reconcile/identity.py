"""From an AzureClusterIdentity to a principal, if the Bastion's namespace may use it."""

import base64

from pydantic import ValidationError

from capz_bastion.api.inventory import AzureAccess, IdentityRef, Inventory
from capz_bastion.clients.azure.principal import Principal
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import IDENTITY, NAMESPACE, SECRET
from capz_bastion.errors import BastionError, SpecError
from capz_bastion.model.capi import AzureCluster, AzureClusterIdentity
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.selectors import is_empty, selects
from capz_bastion.reasons import Reason

_FIELD = "spec.identityRef"


def azure_access(azure_cluster: AzureCluster) -> AzureAccess:
    cluster, reference = AzureClusterInfo.of(azure_cluster), azure_cluster.identity_ref
    if not reference.name:
        cause = f"AzureCluster {azure_cluster.name} names no identity, and we have none"
        raise SpecError(Reason.IDENTITY_NOT_FOUND, cause, "name an AzureClusterIdentity", _FIELD)
    namespace = reference.namespace or azure_cluster.namespace
    try:
        identity = IdentityRef(namespace=namespace, name=reference.name)
    except ValidationError:
        cause = f"{namespace}/{reference.name[:80]} can't be the name of an AzureClusterIdentity"
        fix = "use lower-case letters, digits, . and -"
        raise SpecError(Reason.IDENTITY_NOT_FOUND, cause, fix, _FIELD) from None
    return AzureAccess(
        subscription_id=cluster.group.subscription,
        environment=azure_cluster.environment,
        identity=identity,
        resource_groups=sorted({cluster.group.name, cluster.vnet_group.name}),
    )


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


async def principal_for(kube: Kube, reference: IdentityRef, namespace: str) -> Principal:
    """Read on every pass, so that a rotated secret or a withdrawn namespace counts at once."""
    origin = f"AzureClusterIdentity {reference.namespace}/{reference.name}"
    identity = await kube.get(IDENTITY, reference.namespace, reference.name)
    if identity is None:
        raise BastionError(Reason.IDENTITY_NOT_FOUND, f"there is no {origin}", "create it", _FIELD)
    if not await _is_allowed(kube, identity, namespace):
        cause = f"{origin} may not be used from namespace {namespace}"
        fix = "add it to allowedNamespaces"
        raise BastionError(Reason.IDENTITY_NOT_ALLOWED, cause, fix, _FIELD)

    who = identity.tenant_id, identity.client_id
    match identity.type:
        case "WorkloadIdentity":
            return Principal("workload", *who, origin=origin)
        case "UserAssignedMSI":
            return Principal("managed", *who, origin=origin)
        case "ServicePrincipal" | "ManualServicePrincipal":
            data = await _read_secret(kube, identity, origin, "clientSecret")
            return Principal("secret", *who, data["clientSecret"], origin=origin)
        case "ServicePrincipalCertificate" if identity.secret_ref:
            # CAPZ reads the first key, and Azure Service Operator the second.
            data = await _read_secret(kube, identity, origin, "clientSecret", "certificate")
            if "clientSecret" in data:
                return Principal("certificate", *who, data["clientSecret"], origin=origin)
            password = data.get("password") or None
            return Principal("certificate", *who, data["certificate"], password, origin)
    cause = f"{origin} keeps its credential in a file inside CAPZ's Pod, which we can't read"
    fix = "use workload identity, or a secret or certificate in a Secret"
    raise BastionError(Reason.UNSUPPORTED_IDENTITY, cause, fix, _FIELD)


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
        raise BastionError(Reason.IDENTITY_NOT_FOUND, cause, "create that Secret or key", _FIELD)
    return {key: base64.b64decode(value) for key, value in secret.data.items() if value}


async def _is_allowed(kube: Kube, identity: AzureClusterIdentity, namespace: str) -> bool:
    """As CAPZ reads it: absent admits nobody, {} everybody, an empty list or selector nobody."""
    if not identity.has_allowed_namespaces:
        return False
    listed, selector = (identity.allowed_namespaces.get(key) for key in ("list", "selector"))
    if (listed is None and selector is None) or namespace in (listed or []):
        return True
    if not selector or is_empty(selector):
        return False
    found = await kube.get(NAMESPACE, None, namespace)
    return selects(selector, found.labels if found else {})
