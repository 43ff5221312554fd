"""Every form of a file gives the same plan, or an error with its file and line."""

import json
import re

import pytest

from capz_bastion.preview.loading.files import MOST_BYTES
from tests.support.plan import (
    CAPZ,
    KEY,
    OFFICE,
    PRIVATE_KEY,
    SUBSCRIPTION,
    azure_cluster,
    cluster,
    dump,
    jump,
    manifest,
    plan,
    run,
)

OBJECTS = [azure_cluster(jump(failureDomains=["2"]), name="infra"), cluster("prod", "infra")]
CLEAN = dump(*OBJECTS)
LIVE = [
    obj
    | {
        "metadata": obj["metadata"]
        | {
            "namespace": "default",
            "annotations": {"note": "😀"},
            "managedFields": [{"fieldsV1": {"f:spec": {".": {}}}}],
        },
        "status": {"ready": False},
    }
    for obj in OBJECTS
]
WITH_ANCHORS = f"""
apiVersion: {CAPZ}
kind: AzureCluster
metadata: {{name: infra}}
x-defaults:
  - &place {{location: eastus, subscriptionID: overridden}}
  - &office {OFFICE}
spec:
  subscriptionID: {SUBSCRIPTION}
  identityRef: {{name: azure}}
  <<: [*place, {{location: westcentralus}}]
  bastionSpec:
    azureMachine: {{allowedCIDRs: [*office], sshPublicKeys: [{KEY}], failureDomains: [2]}}
---
{dump(OBJECTS[1])}"""
FORMS = {
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "joined files with marks": "---\n".join(f"\ufeff{dump(obj)}" for obj in OBJECTS),
    "UTF-16 from PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "empty documents": f"---\n# nothing\n---\n{CLEAN}---\n...\n",
    "reversed": dump(*reversed(OBJECTS)),
    "twice": dump(*OBJECTS, *OBJECTS),
    "unrelated": dump(
        {"values": 1}, manifest("postgresql.cnpg.io/v1", "Cluster", "prod", topology=3), *OBJECTS
    ),
    "anchors and merge keys": WITH_ANCHORS,
    "YAML list": dump({"kind": "List", "items": LIVE}),
    "JSON list": json.dumps({"kind": "List", "items": LIVE}, indent="\t"),
    "JSON array": json.dumps(LIVE),
    "JSON stream": "\n".join(map(json.dumps, LIVE)),
    "typed list": dump(
        {"apiVersion": CAPZ, "kind": "AzureClusterList"}
        | {"items": [{key: OBJECTS[0][key] for key in ("metadata", "spec")}]},
        OBJECTS[1],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_plan(form):
    result = run("-", stdin=FORMS[form])
    assert result.steps()
    assert result.json == plan(*OBJECTS).json


def test_files_and_folders_are_read_together_and_each_once(tmp_path):
    (tmp_path / "below").mkdir()
    (tmp_path / "below" / "azure.YML").write_text(dump(OBJECTS[0]))
    (tmp_path / "cluster.json").write_text(json.dumps(OBJECTS[1]))
    (tmp_path / "README.md").write_text("not: [yaml")

    assert run(tmp_path, tmp_path / "cluster.json").steps() == plan(*OBJECTS).steps()


def test_the_namespace_option_places_objects_that_name_none():
    assert run("-", "-n", "shop", stdin=CLEAN).bastion["namespace"] == "shop"


def test_an_ipv6_address_is_not_read_as_a_number():
    rules = run("-", stdin=CLEAN.replace(OFFICE, "2001:10:0:0:0:0:0:1")).rules
    assert rules[0]["sourceAddressPrefix"] == "2001:10::1/128"


def test_all_errors_come_at_once_with_file_line_and_field(tmp_path):
    (tmp_path / "a.yaml").write_text(f"""\
apiVersion: {CAPZ}
kind: AzureCluster
metadata: {{name: prod}}
spec:
  location: [eastus]
  bastionSpec:
    azureMachine:
      replica: 2
      allowedCIDRs:
        - {OFFICE}
        - 10.0.0.1/8
      metadata:
        labels:
          a: b
          example.com/team: not valid
""")
    (tmp_path / "b.yaml").write_text("kind: ConfigMap\nmetadata:\n  name: a\n  name: b\n")
    result = run(tmp_path, tmp_path / "c.yaml")

    def place(error):
        return (
            error["file"][-6:],
            error["line"],
            error["reason"],
            error["field"].split("Machine")[-1],
        )

    assert list(map(place, result.errors)) == [
        ("b.yaml", 4, "DuplicateKey", "metadata.name"),
        ("c.yaml", None, "UnreadableFile", ""),
        ("a.yaml", 5, "InvalidValue", "spec.location"),
        ("a.yaml", 8, "UnknownField", ".replica"),
        ("a.yaml", 11, "InvalidCIDR", ".allowedCIDRs[1]"),
        ("a.yaml", 15, "InvalidValue", ".metadata.labels[example.com/team]"),
    ]
    assert len(result.json["errors"]) == 2


def _alias_bomb(form):
    levels = (f"a{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 30))
    return "a0: &a0 {x: y}\n" + "\n".join(levels)


REFUSED = {
    "empty": ("", "NoManifests"),
    "prose": ("Error: no such flavor\n", "NoManifests"),
    "text": ("hello", "InvalidManifest"),
    "no kind": (CLEAN.replace("kind: AzureCluster\nmeta", "meta"), "MissingField"),
    "misspelt kind": (dump(azure_cluster(jump()) | {"kind": "azurecluster"}), "InvalidValue"),
    "tab": ("a:\n\tb: 1", "InvalidYAML"),
    "control character": ("a: \x1b[0m", "InvalidYAML"),
    "Latin-1": ("a: é\n".encode("latin-1"), "InvalidEncoding"),
    "duplicate key in JSON": ('{"kind": "A", "kind": "B"}', "DuplicateKey"),
    "two versions": (dump(azure_cluster(jump()), azure_cluster()), "DuplicateObject"),
    "alias to itself": ("a: &a [*a]", "InvalidYAML"),
    "deep brackets": ("[" * 1_000_000, "InputTooLarge"),
    "deep dashes": ("- " * 1_000_000, "InputTooLarge"),
    "deep through aliases": (
        "a0: &a0 []\n" + "\n".join(f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, 200)),
        "InputTooLarge",
    ),
    "alias bomb": (_alias_bomb("[{}]"), "InputTooLarge"),
    "merge bomb": (_alias_bomb("{{<<: [{}]}}"), "InputTooLarge"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_read_is_refused(case):
    text, reason = REFUSED[case]
    assert run("-", stdin=text).error["reason"] == reason


def test_too_much_input_is_refused(tmp_path):
    with (tmp_path / "huge.yaml").open("wb") as stream:
        stream.truncate(MOST_BYTES + 1)
    assert run(tmp_path).error["reason"] == "InputTooLarge"


SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: own}\nstringData:\n  value: "
OWN_BOOTSTRAP = dump(azure_cluster(jump(sshPublicKeys=None, bootstrapDataSecretName="own")))
LEAKS = {
    "pasted unindented": CLEAN.replace(KEY, PRIVATE_KEY),
    "as a source": dump(azure_cluster(jump(allowedCIDRs=["hunter2 PRIVATE KEY"]))),
    "as a key": dump(azure_cluster(jump(**{PRIVATE_KEY: 1}))),
    "Secret with an open quote": f'{SECRET}"hunter2',
    "Secret that looks like an alias": f"{SECRET}*hunter2",
    "Secret that looks like a mapping": f"{SECRET}{{hunter2, hunter2}}",
    "Secret of the wrong type": f"{OWN_BOOTSTRAP}---\n{SECRET}[hunter2]",
}


@pytest.mark.parametrize("case", LEAKS)
def test_no_error_echoes_a_secret(case):
    result = run("-", stdin=LEAKS[case])
    assert result.status == 1
    assert not re.search("hunter2|b3BlbnNzaC1rZXk", result.output)


def test_a_bootstrap_secret_may_hold_shell_variables():
    result = run("-", stdin=f"{OWN_BOOTSTRAP}---\n{SECRET}echo ${{HOME}} hunter2")
    assert result.steps("MachineDeployment") and result.warned == ["BlocksMove"]
    assert "hunter2" not in result.output
