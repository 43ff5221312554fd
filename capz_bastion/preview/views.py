"""Typed views of the fields that only `plan` reads."""

from collections.abc import Iterator

from capz_bastion.api.meta import KubeObject, Reference
from capz_bastion.api.raw import Attribute, Json, View, dig, many, one, present, text, texts
from capz_bastion.model.capi import AzureCluster


class WrittenAzureCluster(AzureCluster):
    """An AzureCluster from a file."""

    # The search for duplicate Bastions reads these even if the file is invalid.
    annotations = Attribute(lambda v: v if isinstance(v, dict) else {}, "metadata", "annotations")
    reports_zones = present("status", "failureDomains")
    vnet_id = text("spec", "networkSpec", "vnet", "id")
    vnet_tags = one(View, "spec", "networkSpec", "vnet", "tags")
    azure_bastion_cidrs = texts("spec", "bastionSpec", "azureBastion", "subnet", "cidrBlocks")


def labelled_namespace(name: str, labels: dict[str, str]) -> KubeObject:
    """A Namespace with the label that the API server adds to each."""
    labels = labels | {"kubernetes.io/metadata.name": name}
    return KubeObject(metadata={"name": name, "labels": labels})


def _template_ref(parent: Json | None) -> Reference:
    """v1beta2 renamed `ref` to `templateRef`."""
    return Reference((parent and (parent.get("templateRef") or parent.get("ref"))) or {})


class ClusterClass(KubeObject):
    infrastructure_ref = Attribute(_template_ref, "spec", "infrastructure")
    control_plane_ref = Attribute(_template_ref, "spec", "controlPlane")
    machine_template_ref = Attribute(_template_ref, "spec", "controlPlane", "machineInfrastructure")
    _patches = many(View, "spec", "patches")

    def patched_paths(self, kind: str) -> Iterator[tuple[str, list[str]]]:
        """For each patch that may apply to this kind: its own field, and the path that it sets."""
        for number, patch in enumerate(self._patches):
            at, external = f"spec.patches[{number}]", patch.get("external", {})
            if external.get("generateExtension") or external.get("generatePatchesExtension"):
                yield f"{at}.external", []
            for index, definition in enumerate(patch.get("definitions", [])):
                if dig(definition, "selector", "kind") == kind:
                    for position, change in enumerate(definition.get("jsonPatches", [])):
                        path = change.get("path", "").split("/")[1:]
                        yield f"{at}.definitions[{index}].jsonPatches[{position}].path", path
