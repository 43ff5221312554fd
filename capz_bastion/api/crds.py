"""The CRDs and the extension of CAPZ's, generated from the models."""

import json
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from capz_bastion.api import marks
from capz_bastion.api.base import Model
from capz_bastion.api.bastion_set import SetSpec, SetStatus
from capz_bastion.api.grant import GrantSpec, GrantStatus
from capz_bastion.api.grant_record import RecordSpec
from capz_bastion.api.limits import is_limit
from capz_bastion.api.parse import model_in
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.rules import add_config_rules, add_grant_rules, add_set_rules
from capz_bastion.api.spec import BastionConfig, BastionSpec
from capz_bastion.api.status import BastionStatus

AZURE_CLUSTER_CRD = f"azureclusters.{marks.CAPZ_GROUP}"
AZURE_CLUSTER_TEMPLATE_CRD = f"azureclustertemplates.{marks.CAPZ_GROUP}"

# The CRDs that we extend, and the fields that lead to `bastionSpec` in each.
EXTENDED = {
    AZURE_CLUSTER_CRD: ("spec", "bastionSpec"),
    AZURE_CLUSTER_TEMPLATE_CRD: ("spec", "template", "spec", "bastionSpec"),
}
OUR_FIELDS = ("azureMachine", "controlPlaneNode", "closePublicSSH", "deletionPolicy", "access")

_READY = '.status.conditions[?(@.type=="Ready")]'
_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def schema_of(model: type[Model]) -> Json:
    """The model as a structural schema: no references, no unions, no defaults."""
    document = model.model_json_schema(by_alias=True)
    return _structural(document, document.get("$defs", {}), model)


def _structural(node: Json, definitions: Json, model: type[Model] | None) -> Json:
    description = node.get("description")
    while "anyOf" in node or "$ref" in node:
        # The only unions are `X | None`.
        node = node["anyOf"][0] if "anyOf" in node else definitions[node["$ref"].split("/")[-1]]
    dropped = ("$defs", "title", "default", "description", "const")
    schema = {key: value for key, value in node.items() if key not in dropped}
    if description:
        schema["description"] = description
    if "const" in node:
        schema["enum"] = [node["const"]]
    if "items" in node:
        schema["items"] = _structural(node["items"], definitions, model)
    if model and "properties" in node:
        schema.pop("additionalProperties", None)
        nested = {field.alias: model_in(field.annotation) for field in model.model_fields.values()}
        schema["properties"] = {
            name: _structural(field, definitions, nested[name])
            for name, field in node["properties"].items()
        }
        if model.constraints:
            rules = [{"rule": one.cel, "message": one.message} for one in model.constraints]
            schema["x-kubernetes-validations"] = rules
    return schema


def own_crds() -> list[Json]:
    bastion = _crd_for_one_cluster(
        "Bastion",
        "A way in to one cluster.",
        BastionSpec,
        BastionStatus,
        [
            _column("Strategy", ".status.strategy"),
            _column("Ready", f"{_READY}.status"),
            _column("Address", ".status.endpoints[0].address"),
        ],
    )
    add_config_rules(root_schema(bastion)["properties"]["spec"])
    grant = _crd_for_one_cluster(
        "BastionGrant",
        "Opens a cluster's bastion to a person or a few sources until it expires.",
        GrantSpec,
        GrantStatus,
        [
            _column("From", ".spec.cidrs"),
            _column("Expires", ".spec.expiresAt"),
            _column("Ready", f"{_READY}.status"),
            _column("User", ".spec.user"),
        ],
    )
    add_grant_rules(root_schema(grant)["properties"]["spec"])
    record = _crd_for_one_cluster(
        "BastionGrantRecord",
        "Who asked for a grant, and what became of it. Only the controller writes it.",
        RecordSpec,
        None,
        [
            _column("User", ".spec.user"),
            _column("State", ".spec.state"),
            _column("Opened", ".spec.openedAt"),
            _column("Closed", ".spec.closedAt"),
        ],
    )
    return [bastion, grant, record, _set_crd()]


def _set_crd() -> Json:
    counts = {"Matched": "matched", "Available": "ready", "Up-to-date": "upToDate"}
    columns = [_column(name, f".status.{field}", type="integer") for name, field in counts.items()]
    columns += [_column("Ready", f"{_READY}.status"), _column("Reason", f"{_READY}.reason")]
    about = "Writes a Bastion for each cluster that it selects. It is cluster-scoped."
    crd = _crd("BastionSet", about, SetSpec, SetStatus, columns)
    crd["spec"]["scope"] = "Cluster"
    add_set_rules(root_schema(crd)["properties"]["spec"])
    root_schema(crd)["x-kubernetes-validations"] = [
        {
            "rule": "size(self.metadata.name) <= 63",
            "message": "the name becomes a label, so it has at most 63 characters",
        }
    ]
    return crd


def root_schema(crd: Json) -> Json:
    schema: Json = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return schema


def _column(name: str, path: str, **extra: Any) -> Json:
    return {"name": name, "type": "string", "jsonPath": path, **extra}


def _crd_for_one_cluster(
    kind: str, about: str, spec: type[Model], status: type[Model] | None, shown: list[Json]
) -> Json:
    reason = [_column("Reason", f"{_READY}.reason", priority=1)] if status else []
    crd = _crd(
        kind, about, spec, status, [_column("Cluster", ".spec.clusterName"), *shown, *reason]
    )
    crd["spec"]["versions"][0]["selectableFields"] = [{"jsonPath": ".spec.clusterName"}]
    name = root_schema(crd)["properties"]["spec"]["properties"]["clusterName"]
    name["x-kubernetes-validations"] = [
        {"rule": "self == oldSelf", "message": "clusterName is immutable"}
    ]
    return crd


def _crd(
    kind: str, about: str, spec: type[Model], status: type[Model] | None, shown: list[Json]
) -> Json:
    plural = f"{kind.lower()}s"
    wanted = {**schema_of(spec), "description": "What is wanted." if status else "What happened."}
    parts = {"spec": wanted}
    if status:
        parts["status"] = {**schema_of(status), "description": "What was observed."}
    version = {
        "name": marks.VERSION,
        "served": True,
        "storage": True,
        **({"subresources": {"status": {}}} if status else {}),
        "additionalPrinterColumns": [*shown, _AGE],
        "schema": {
            "openAPIV3Schema": {
                "type": "object",
                "description": about,
                "required": ["spec"],
                "properties": parts,
            }
        },
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # clusterctl moves only the kinds whose CRD has this label.
        "metadata": {
            "name": f"{plural}.{marks.GROUP}",
            "labels": {"clusterctl.cluster.x-k8s.io": ""},
        },
        "spec": {
            "group": marks.GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind,
                "plural": plural,
                "singular": kind.lower(),
                # Thousands of records would swamp `kubectl get cluster-api`.
                **({"categories": ["cluster-api"]} if status else {}),
            },
            "versions": [version],
        },
    }


def extension() -> Json:
    """What we add to the schema of CAPZ's `bastionSpec`."""
    config = add_config_rules(schema_of(BastionConfig))
    return {
        "properties": {name: config["properties"][name] for name in OUR_FIELDS},
        "x-kubernetes-validations": config["x-kubernetes-validations"],
    }


def kustomize_component() -> Json:
    """The extension as patches to CAPZ's CRDs, for those who deploy them with Kustomize."""
    ours, version, patches = extension(), "/spec/versions/0", []
    for name, fields in EXTENDED.items():
        at = f"{version}/schema/openAPIV3Schema" + "".join(f"/properties/{f}" for f in fields)
        added = {f"properties/{field}": schema for field, schema in ours["properties"].items()}
        added["x-kubernetes-validations"] = ours["x-kubernetes-validations"]
        operations = [
            # Fail the build rather than patch a version that we don't know.
            {"op": "test", "path": f"{version}/name", "value": "v1beta1"},
            *({"op": "add", "path": f"{at}/{key}", "value": value} for key, value in added.items()),
        ]
        target = {"kind": "CustomResourceDefinition", "name": name}
        patches.append({"target": target, "patch": json.dumps(operations)})
    return {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "patches": patches,
    }


def config_schemas(crd: Json) -> list[Json]:
    """The schema of `bastionSpec` in each version of one of CAPZ's CRDs."""
    path = [key for field in EXTENDED[crd["metadata"]["name"]] for key in ("properties", field)]
    versions = crd["spec"]["versions"]
    found = (dig(version, "schema", "openAPIV3Schema", *path) for version in versions)
    return [schema for schema in found if schema]


def is_extended(crd: Json, fields: Iterable[str] = OUR_FIELDS) -> bool:
    schemas, wanted = config_schemas(crd), set(fields)
    return bool(schemas) and all(wanted <= set(schema["properties"]) for schema in schemas)


def extended(crd: Json) -> Json:
    """A copy of one of CAPZ's CRDs with our fields. Rules that others added stay."""
    crd, ours = deepcopy(dict(crd)), extension()
    for schema in config_schemas(crd):
        schema["properties"].update(ours["properties"])
        rules = schema.setdefault("x-kubernetes-validations", [])
        rules[:] = [r for r in rules if not is_limit(r) or r in ours["x-kubernetes-validations"]]
        rules += [rule for rule in ours["x-kubernetes-validations"] if rule not in rules]
    return crd
