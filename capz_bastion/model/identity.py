"""Whether the controller can log in for a cluster, as far as its objects alone tell."""

from pydantic import ValidationError

from capz_bastion.api.inventory import AzureAccess, IdentityRef
from capz_bastion.errors import BastionError, SpecError
from capz_bastion.model.capi import AzureCluster, AzureClusterIdentity
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.selectors import is_empty, selects
from capz_bastion.reasons import Reason

FIELD = "spec.identityRef"
_WITHOUT_FILES = (
    "WorkloadIdentity",
    "UserAssignedMSI",
    "ServicePrincipal",
    "ManualServicePrincipal",
)


def azure_access(azure_cluster: AzureCluster) -> AzureAccess:
    cluster, reference = AzureClusterInfo.of(azure_cluster), azure_cluster.identity_ref
    if not reference.name:
        cause = f"AzureCluster {azure_cluster.name} names no identity, and we have none"
        fix = "name an AzureClusterIdentity in identityRef: the controller logs in as that"
        raise SpecError(Reason.IDENTITY_NOT_FOUND, cause, fix, FIELD)
    namespace = reference.namespace or azure_cluster.namespace
    try:
        identity = IdentityRef(namespace=namespace, name=reference.name)
    except ValidationError:
        cause = f"{namespace}/{reference.name[:80]} can't be the name of an AzureClusterIdentity"
        fix = "use lower-case letters, digits, . and -"
        raise SpecError(Reason.IDENTITY_NOT_FOUND, cause, fix, FIELD) from None
    return AzureAccess(
        subscription_id=cluster.group.subscription,
        environment=azure_cluster.environment,
        identity=identity,
        resource_groups=sorted({cluster.group.name, cluster.vnet_group.name}),
    )


def origin_of(reference: IdentityRef) -> str:
    return f"AzureClusterIdentity {reference.namespace}/{reference.name}"


def depends_on_labels(identity: AzureClusterIdentity, namespace: str) -> bool:
    """Whether the namespace's labels decide if it may use the identity."""
    listed, selector = (identity.allowed_namespaces.get(key) for key in ("list", "selector"))
    return bool(selector and not is_empty(selector) and namespace not in (listed or []))


def check_usable(
    identity: AzureClusterIdentity, origin: str, namespace: str, labels: dict[str, str]
) -> None:
    """Raise unless the namespace, which has these labels, may use it, and we can."""
    if not _is_allowed(identity, namespace, labels):
        cause = f"{origin} may not be used from namespace {namespace}"
        fix = "add it to allowedNamespaces"
        raise BastionError(Reason.IDENTITY_NOT_ALLOWED, cause, fix, FIELD)
    has_certificate = identity.type == "ServicePrincipalCertificate" and identity.secret_ref
    if identity.type not in _WITHOUT_FILES and not has_certificate:
        cause = f"{origin} keeps its credential in a file inside CAPZ's Pod, which we can't read"
        fix = "use workload identity, or a secret or certificate in a Secret"
        raise BastionError(Reason.UNSUPPORTED_IDENTITY, cause, fix, FIELD)


def _is_allowed(identity: AzureClusterIdentity, namespace: str, labels: dict[str, str]) -> bool:
    """As CAPZ reads it: absent admits nobody, {} everybody, an empty list or selector nobody."""
    if not identity.has_allowed_namespaces:
        return False
    listed, selector = (identity.allowed_namespaces.get(key) for key in ("list", "selector"))
    if (listed is None and selector is None) or namespace in (listed or []):
        return True
    return bool(selector and not is_empty(selector) and selects(selector, labels))
