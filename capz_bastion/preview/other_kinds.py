"""Manifests that also keep the kinds for which we have no schema: `plan` only peeks into them."""

from capz_bastion.api import marks
from capz_bastion.api.parse import without_nulls
from capz_bastion.api.raw import dig
from capz_bastion.model import control_planes
from capz_bastion.preview.loading.documents import Document
from capz_bastion.preview.loading.manifests import Manifest, Manifests

_BOOTSTRAP_GROUP = f"bootstrap.{marks.CAPI_GROUP}"


class PlanManifests(Manifests):
    """With identities, and with every provider's control planes and bootstrap configs."""

    def _add(self, document: Document, namespace: str) -> None:
        super()._add(document, namespace)
        value, kind = document.value, document.value["kind"]
        group = str(value.get("apiVersion")).rpartition("/")[0]
        is_wanted = kind == "AzureClusterIdentity" or group in (
            control_planes.GROUP,
            _BOOTSTRAP_GROUP,
        )
        name, namespace = (
            dig(value, "metadata", "name"),
            dig(value, "metadata", "namespace") or namespace,
        )
        if is_wanted and isinstance(name, str) and isinstance(namespace, str):
            key = kind, namespace, name
            if key not in self._found:
                self._found[key] = Manifest(*key, without_nulls(value), document)
