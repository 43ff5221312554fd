"""Whether the controller could log in to Azure for a cluster in the files.

These are warnings, because the steps are worth seeing, and an overlay may still set the identity.
"""

from collections.abc import Iterator

from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import dig, merged
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import identity
from capz_bastion.model.capi import PUBLIC_CLOUD, AzureCluster, AzureClusterIdentity
from capz_bastion.preview.clusters import WrittenCluster
from capz_bastion.preview.loading.manifests import Manifests
from capz_bastion.preview.views import labelled_namespace
from capz_bastion.reasons import Reason

_ABOUT_LOGIN = (identity.FIELD, "spec.azureEnvironment")


def identity_warnings(
    written: WrittenCluster, built: AzureCluster, manifests: Manifests
) -> Iterator[Finding]:
    namespace = written.owner.namespace
    try:
        if built.environment != PUBLIC_CLOUD:
            # Imported late, because `plan` has to start quickly.
            from capz_bastion.clients.azure.clouds import CloudUrls

            CloudUrls().cloud(str(built.environment))
        if not written.hides_identity:
            stored = AzureCluster(merged(built, {"metadata": {"namespace": namespace}}))
            yield from _check(stored, manifests)
    except BastionError as error:
        # The plan itself reports what is wrong with the AzureCluster's other fields.
        yield from (found for found in error.findings if found.field in _ABOUT_LOGIN)


def _check(azure_cluster: AzureCluster, manifests: Manifests) -> Iterator[Finding]:
    """One identity usually serves many clusters, so files without it are no cause for a notice."""
    reference, namespace = identity.azure_access(azure_cluster).identity, azure_cluster.namespace
    file = manifests.get("AzureClusterIdentity", reference.namespace, reference.name)
    if file is None:
        return
    found, origin = AzureClusterIdentity(file.body), identity.origin_of(reference)
    if not _is_well_formed(found):
        cause = f"allowedNamespaces of {origin} is not a list of names and a label selector"
        yield file.locate(
            Finding(Reason.INVALID_VALUE, cause, "correct it", "spec.allowedNamespaces")
        )
        return
    labelled = manifests.get("Namespace", "", namespace)
    if identity.depends_on_labels(found, namespace) and (labelled is None or labelled.errors):
        cause = f"Namespace {namespace} isn't in the files, and is assumed to match {origin}"
        yield Finding(Reason.ASSUMED, cause, "add its file to have it checked", identity.FIELD)
        found = AzureClusterIdentity(found, spec=found["spec"] | {"allowedNamespaces": {}})
    labels = KubeObject(labelled.body).labels if labelled and not labelled.errors else {}
    identity.check_usable(found, origin, namespace, labelled_namespace(namespace, labels).labels)


def _is_well_formed(found: AzureClusterIdentity) -> bool:
    allowed = found.allowed_namespaces
    selector = allowed.get("selector", {})
    terms = dig(selector, "matchExpressions") or []
    shapes = (allowed.get("list", []), list), (selector, dict), (terms, list)
    if not all(isinstance(value, shape) for value, shape in shapes):
        return False
    return isinstance(selector.get("matchLabels", {}), dict) and all(
        isinstance(dig(term, "key"), str)
        and isinstance(term.get("operator"), str)
        and isinstance(term.get("values", []), list)
        for term in terms
    )
