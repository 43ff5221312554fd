"""The files that are generated from the code. `make generate` rewrites them."""

import json
from pathlib import Path

from capz_bastion.api import crds, limits
from capz_bastion.install import azure_role, manifests, release
from capz_bastion.install.chart import package
from tests import flavor_source

ROOT = Path(__file__).parent.parent
REPAIR = "make generate"
NOTICE = f"Generated from capz_bastion/api by `{REPAIR}`. Do not edit."
# These hold generated files only, so any other file in them is stale.
FOLDERS = ("crds", "templates/install", "templates/chart")


def files():
    """The text of every generated file, by its path in the repository."""
    return {
        **{f"crds/{crd['metadata']['name']}.yaml": as_yaml(crd) for crd in crds.own_crds()},
        "crds/admission-policy.yaml": f"# {NOTICE}\n{manifests.as_yaml(manifests.admission())}",
        # In a folder of its own, where `kubectl apply -f crds/` doesn't look.
        "crds/extension/bastion-spec.yaml": as_yaml(
            crds.extension(),
            "Not a manifest: `capz-bastion extend-crd` merges it into the schema of bastionSpec in",
            *(f"  {name}" for name in crds.EXTENDED),
        ),
        "docs/fields.md": field_reference(),
        **{f"templates/install/{name}": text for name, text in install_files().items()},
        **{f"templates/chart/{n}": text for n, text in package.files(release.alerts()).items()},
        **flavor_source.files(),
    }


def install_files():
    """A Kustomize base, which can't refer to files outside its folder, and the Azure role."""
    install = manifests.Install()
    base = {
        "crds.yaml": crds.own_crds(),
        "policy.yaml": manifests.admission(),
        "namespace.yaml": manifests.namespace(install),
        "rbac.yaml": manifests.permissions(install),
        "deployment.yaml": [manifests.deployment(install)],
    }
    kustomization = {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": list(base),
    }
    header = f"# Generated from capz_bastion/install by `{REPAIR}`. Do not edit.\n"
    return {
        **{name: header + manifests.as_yaml(objects) for name, objects in base.items()},
        "kustomization.yaml": header + manifests.as_yaml([kustomization]),
        "azure-role.json": json.dumps(azure_role.definition("SUBSCRIPTION_ID"), indent=2) + "\n",
    }


def as_yaml(document, *comments):
    header = "".join(f"# {line}\n" for line in (NOTICE, *comments))
    return header + manifests.as_yaml([document])


def walk(schema, path=""):
    """Each field under a schema, as (path, its schema, whether it is required)."""
    for name, field in schema.get("properties", {}).items():
        yield path + name, field, name in schema.get("required", ())
        yield from walk(field, f"{path}{name}.")
        yield from walk(field.get("items", {}), f"{path}{name}[].")


def field_reference():
    ours = ", ".join(f"`{name}`" for name in crds.OUR_FIELDS)
    lines = [
        f"<!-- {NOTICE} -->",
        "# Fields",
        "",
        "After `capz-bastion extend-crd`, the `bastionSpec` of an AzureCluster or an",
        "AzureClusterTemplate takes these fields of a Bastion's `spec`:",
        f"{ours}.",
        "There, `azureBastion` keeps CAPZ's own schema.",
        *_size_limits(),
    ]
    for crd in crds.own_crds():
        root, group, version = crds.root_schema(crd), crd["spec"]["group"], crd["spec"]["versions"]
        lines += ["", f"## {crd['spec']['names']['kind']}", ""]
        lines += [f"`{group}/{version[0]['name']}`. {root['description']}"]
        for name, schema in root["properties"].items():
            lines += _section(name, _without_template(schema), split=name == "spec")
    return "\n".join(lines) + "\n"


def _without_template(schema):
    """A set's template has the fields of a Bastion, which are listed once."""
    if template := schema["properties"].get("template"):
        about = template["properties"]["spec"]["description"]
        template["properties"]["spec"] = {"type": "object", "description": about}
    return schema


def _size_limits():
    rows = [
        f"| `{'.'.join(limit.path) or 'spec'}` | {limit.most:,} {limit.unit} |"
        for limit in limits.LIMITS
    ]
    return [
        "",
        "## Size limits",
        "",
        "The tables below give the length of each list and text. The API server also enforces",
        "these limits, on a Bastion and on `bastionSpec`. `plan` reports them as `SpecTooLarge`.",
        "",
        "| Field | At most |",
        "|---|---|",
        *rows,
        "",
        "Azure takes 4,000 source prefixes in an NSG, and grants may need 400 of them. Other",
        "people's rules in a shared NSG count too, so Azure may refuse a spec within the limit.",
        "An object [stored over a limit](upgrades.md#specs-over-a-size-limit) keeps working.",
    ]


def _section(title, schema, *, split=False):
    """A table of fields. With `split`, each object among them gets a table of its own."""
    apart = {n: f for n, f in schema["properties"].items() if split and "properties" in f}
    lines = ["", f"### `{title}`", "", _about(schema), ""]
    lines += ["| Field | Type | Description |", "|---|---|---|"]
    for path, field, required in walk(schema):
        if path in apart or path.partition(".")[0] not in apart:
            kind = _type(field) + (", required" if required else "")
            about = field["description"] if path in apart else _about(field)
            lines.append(f"| `{path}` | {kind} | {about} |")
    return lines + [line for n, f in apart.items() for line in _section(f"{title}.{n}", f)]


def _about(field):
    rules = [
        r for s in (field, field.get("items", {})) for r in s.get("x-kubernetes-validations", ())
    ]
    stated = dict.fromkeys(f"Rule: {r['message']}." for r in rules if not limits.is_limit(r))
    limited = ["It has a [size limit](#size-limits)."] if any(map(limits.is_limit, rules)) else []
    text = " ".join([field["description"], *stated, *limited])
    return "".join(f"\\{char}" if char in "<|*" else char for char in text)


def _type(field):
    if "enum" in field:
        return " or ".join(f"`{value}`" for value in field["enum"])
    if "items" in field:
        most = f"up to {field['maxItems']} " if "maxItems" in field else ""
        kind, comma, length = _type(field["items"]).partition(", ")
        return f"list of {most}{kind}s{comma and ', each '}{length}"
    if "maxLength" in field:
        return f"string, up to {field['maxLength']} characters"
    if "additionalProperties" in field:
        return f"map of {_type(field['additionalProperties'])}s"
    if "maximum" in field:
        return f"{field['type']}, {field['minimum']} to {field['maximum']}"
    return "string/integer" if field.get("x-kubernetes-int-or-string") else field["type"]


def extra(root, wanted):
    found = (path for folder in FOLDERS for path in (root / folder).rglob("*") if path.is_file())
    return sorted({path.relative_to(root).as_posix() for path in found} - set(wanted))


def stale(root):
    """What is wrong with each file that is not as it would be generated."""
    wanted = files()
    wrong = dict.fromkeys(extra(root, wanted), "extra")
    for name, text in wanted.items():
        if not (root / name).is_file():
            wrong[name] = "missing"
        elif (root / name).read_text() != text:
            wrong[name] = "changed"
    return wrong


def repair(root):
    wanted, wrong = files(), stale(root)
    for name in wrong:
        if name in wanted:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(wanted[name])
        else:
            (root / name).unlink()
    return wrong


if __name__ == "__main__":
    for name, fault in repair(ROOT).items():
        print("removed" if fault == "extra" else "wrote", name)
