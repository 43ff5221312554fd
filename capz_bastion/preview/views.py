"""Typed views of the fields that only `plan` reads."""

import re
from collections.abc import Container, Iterator

from capz_bastion.api.meta import KubeObject, Reference
from capz_bastion.api.raw import Attribute, Json, View, dig, many, one, present, text, texts
from capz_bastion.model.capi import AzureCluster

_NAMING_WORD = re.compile(r"\{\{ *\.(cluster\.name|random) *\}\}")
_IF_SET = re.compile(r"\{\{ *if \.(\w+) *\}\}true\{\{ *end *\}\}")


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


def _naming_template(spec: Json | None) -> object:
    """v1beta2 moved it under `infrastructure`."""
    moved = dig(spec, "infrastructure", "naming", "template")
    return moved or dig(spec, "infrastructureNamingStrategy", "template")


class ClusterClass(KubeObject):
    infrastructure_ref = Attribute(_template_ref, "spec", "infrastructure")
    control_plane_ref = Attribute(_template_ref, "spec", "controlPlane")
    machine_template_ref = Attribute(_template_ref, "spec", "controlPlane", "machineInfrastructure")
    _naming = Attribute(_naming_template, "spec")
    _patches = many(View, "spec", "patches")

    def azure_cluster_name(self, cluster: str) -> str | None:
        """With x for each random character. None if the naming template is beyond us."""
        template = self._naming or "{{ .cluster.name }}-{{ .random }}"
        words = {"cluster.name": cluster, "random": "xxxxx"}
        name = _NAMING_WORD.sub(lambda found: words[found[1]], str(template))
        return None if "{{" in name else name

    def unset_variables(self, cluster: Json) -> set[str]:
        """Those that have no default, and that this Cluster doesn't set."""
        written = dig(cluster, "spec", "topology", "variables")
        named = [dig(one, "name") for one in written] if isinstance(written, list) else []
        declared = self["spec"].get("variables")
        return {
            str(name)
            for one in (declared if isinstance(declared, list) else ())
            if (name := dig(one, "name")) not in named
            and dig(one, "schema", "openAPIV3Schema", "default") is None
        }

    def patched_paths(
        self, kind: str, unset: Container[str] = ()
    ) -> Iterator[tuple[str, list[str]]]:
        """For each patch that may apply to this kind: its own field, and the path that it sets."""
        for number, patch in enumerate(self._patches):
            needs = _IF_SET.fullmatch(str(patch.get("enabledIf")).strip())
            if needs and needs[1] in unset:
                continue
            at, external = f"spec.patches[{number}]", patch.get("external", {})
            if external.get("generateExtension") or external.get("generatePatchesExtension"):
                yield f"{at}.external", []
            for index, definition in enumerate(patch.get("definitions", [])):
                if dig(definition, "selector", "kind") == kind:
                    for position, change in enumerate(definition.get("jsonPatches", [])):
                        path = change.get("path", "").split("/")[1:]
                        yield f"{at}.definitions[{index}].jsonPatches[{position}].path", path
