"""From an AzureClusterIdentity to a principal, if the Bastion's namespace may use it."""

import base64

from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import AzureAccess, IdentityRef
from capz_bastion.api.meta import labels_of, name_of
from capz_bastion.clients.azure.clouds import PUBLIC_CLOUD
from capz_bastion.clients.azure.principal import Principal
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import IDENTITY, NAMESPACE, SECRET
from capz_bastion.errors import BastionError, SpecError
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.reasons import Reason

_FIELD = "spec.identityRef"


def access_of(azure_cluster: Json) -> AzureAccess:
    cluster, spec = AzureClusterInfo.of(azure_cluster), azure_cluster["spec"]
    if not (name := dig(spec, "identityRef", "name")):
        cause = f"AzureCluster {name_of(azure_cluster)} names no identity, and we have none"
        raise SpecError(Reason.IDENTITY_NOT_FOUND, cause, "name an AzureClusterIdentity", _FIELD)
    namespace = dig(spec, "identityRef", "namespace") or azure_cluster["metadata"]["namespace"]
    return AzureAccess(
        subscription_id=cluster.group.subscription,
        environment=spec.get("azureEnvironment") or PUBLIC_CLOUD,
        identity=IdentityRef.model_construct(namespace=namespace, name=name),
        resource_groups=sorted({cluster.group.name, cluster.vnet_group.name}),
    )


async def principal_for(kube: Kube, reference: IdentityRef, namespace: str) -> Principal:
    """Read afresh on every pass, so that a rotation or a withdrawn namespace counts at once."""
    origin = f"AzureClusterIdentity {reference.namespace}/{reference.name}"
    identity = await kube.get(IDENTITY, reference.namespace, reference.name)
    if identity is None:
        raise BastionError(Reason.IDENTITY_NOT_FOUND, f"there is no {origin}", "create it", _FIELD)
    spec = identity.get("spec") or {}
    if not await _is_allowed(kube, spec.get("allowedNamespaces"), namespace):
        cause = f"{origin} may not be used from namespace {namespace}"
        raise BastionError(
            Reason.IDENTITY_NOT_ALLOWED, cause, "add it to allowedNamespaces", _FIELD
        )

    who = spec.get("tenantID") or "", spec.get("clientID") or ""
    match spec.get("type"):
        case "WorkloadIdentity":
            return Principal("workload", *who, origin=origin)
        case "UserAssignedMSI":
            return Principal("managed", *who, origin=origin)
        case "ServicePrincipal" | "ManualServicePrincipal":
            data = await _secret(kube, identity, origin, "clientSecret")
            return Principal("secret", *who, data["clientSecret"], origin=origin)
        case "ServicePrincipalCertificate" if spec.get("clientSecret"):
            # CAPZ reads the first key, and Azure Service Operator the second.
            data = await _secret(kube, identity, origin, "clientSecret", "certificate")
            if "clientSecret" in data:
                return Principal("certificate", *who, data["clientSecret"], origin=origin)
            password = data.get("password") or None
            return Principal("certificate", *who, data["certificate"], password, origin)
    cause = f"{origin} keeps its credential in a file inside CAPZ's Pod, which we can't read"
    fix = "use workload identity, or a secret or certificate in a Secret"
    raise BastionError(Reason.UNSUPPORTED_IDENTITY, cause, fix, _FIELD)


async def _secret(kube: Kube, identity: Json, origin: str, *keys: str) -> dict[str, bytes]:
    reference = identity["spec"].get("clientSecret") or {}
    namespace = reference.get("namespace") or identity["metadata"]["namespace"]
    name = reference.get("name")
    data: dict[str, str] = dig(name and await kube.get(SECRET, namespace, name), "data") or {}
    if not any(data.get(key) for key in keys):
        cause = f"{origin} needs key {' or '.join(keys)} of Secret {namespace}/{name}"
        raise BastionError(Reason.IDENTITY_NOT_FOUND, cause, "create that Secret or key", _FIELD)
    return {key: base64.b64decode(value) for key, value in data.items() if value}


async def _is_allowed(kube: Kube, allowed: Json | None, namespace: str) -> bool:
    """As CAPZ reads it: absent admits nobody, {} everybody, an empty list or selector nobody."""
    if allowed is None:
        return False
    listed, selector = allowed.get("list"), allowed.get("selector")
    if (listed is None and selector is None) or namespace in (listed or []):
        return True
    if not selector or not (selector.get("matchLabels") or selector.get("matchExpressions")):
        return False
    return _selects(selector, labels_of(await kube.get(NAMESPACE, None, namespace)))


def _selects(selector: Json, labels: dict[str, str]) -> bool:
    def holds(term: Json) -> bool:
        value, among = labels.get(term["key"]), term.get("values") or []
        return {
            "In": value in among,
            "NotIn": value not in among,
            "Exists": value is not None,
            "DoesNotExist": value is None,
        }.get(term["operator"], False)

    exact = (selector.get("matchLabels") or {}).items() <= labels.items()
    return exact and all(map(holds, selector.get("matchExpressions") or []))
