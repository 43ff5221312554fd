"""Files that copying has damaged get their cause named, and huge ones a bounded answer."""

import json
import resource
import subprocess
import sys

import pytest

from capz_bastion.api.parse import MOST_ERRORS
from capz_bastion.preview.loading import documents
from tests.support.plan import CAPZ, KEY, OFFICE, azure_cluster, dump, jump, run

NBSP = "\u00a0"
CLEAN = f"""\
apiVersion: {CAPZ}
kind: AzureCluster
metadata:
  name: prod
spec:
  location: eastus
  bastionSpec:
    azureMachine:
      allowedCIDRs:
        - {OFFICE}
      sshPublicKeys: ["{KEY}"]
"""
NO_BREAK = "a no-break space (U+00A0)"
DAMAGED = {
    "tabs": (CLEAN.replace("  ", "\t"), 4, "indented with a tab"),
    "one tab": (CLEAN.replace("  bastionSpec", "\tbastionSpec"), 7, "indented with a tab"),
    "spaces, then a tab": (CLEAN.replace("    azureM", "  \tazureM"), 8, "indented with a tab"),
    "fence": (f"```yaml\n{CLEAN}```\n", 1, "Markdown code fence"),
    "tilde fence": (f"~~~\n{CLEAN}~~~\n", 1, "Markdown code fence"),
    "fence in prose": (f"Try this\n\n```\n{CLEAN}```\nGood luck", 3, "Markdown code fence"),
    "closing fence": (f"{CLEAN}```\n", 12, "Markdown code fence"),
    "fenced JSON": ('```json\n{"kind": "A"}\n```', 1, "Markdown code fence"),
    "every indent": (CLEAN.replace("  ", NBSP * 2), 4, NO_BREAK),
    "every space": (CLEAN.replace(" ", NBSP), 1, NO_BREAK),
    "one indent": (CLEAN.replace("  bastionSpec", f"{NBSP} bastionSpec"), 7, NO_BREAK),
    "after a colon": (CLEAN.replace("location: ", f"location:{NBSP}"), 6, NO_BREAK),
    "after the only colon": (CLEAN.replace("name: ", f"name:{NBSP}"), 4, NO_BREAK),
    "at a line's end": (CLEAN.replace("bastionSpec:", f"bastionSpec:{NBSP}"), 7, NO_BREAK),
    "after a dash": (CLEAN.replace("- ", f"-{NBSP}"), 10, NO_BREAK),
    "after a bracket": (CLEAN.replace('"]', f'"]{NBSP}'), 11, NO_BREAK),
    "a blank line": (CLEAN.replace("spec:\n", f"{NBSP}\nspec:\n"), 5, NO_BREAK),
    "after a name": (CLEAN.replace("prod", f"prod{NBSP}"), 4, NO_BREAK),
    "after the kind": (CLEAN.replace("AzureCluster", f"AzureCluster{NBSP}"), 2, NO_BREAK),
    "in JSON": (f'{{\n{NBSP}{NBSP}"kind": "A"\n}}', 2, NO_BREAK),
    "zero width": (CLEAN.replace("bastionSpec", "\u200bbastionSpec"), 7, "a zero width space"),
    "ideographic": (CLEAN.replace("  name", "\u3000name"), 4, "an ideographic space (U+3000)"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_the_damage_is_named_with_its_line(case):
    text, line, cause = DAMAGED[case]
    error = run("-", stdin=text).error
    assert cause in json.dumps(error)
    assert error["line"] == line


def test_the_same_characters_are_fine_in_texts_and_comments():
    notes = (
        f"kind: ConfigMap\n#{NBSP}a:{NBSP}b\ndata:\n  plain: Note:{NBSP}oui{NBSP}\n"
        f'  "quoted{NBSP}": x\n  readme: |\n    ```\n    {NBSP}a:{NBSP}b\n    \tc\n    ```\n'
    )
    assert run("-", stdin=f"{notes}---\n{CLEAN}").errors == []
    assert "not valid YAML" in json.dumps(run("-", stdin=f"{notes}  broken: [\n").error)


def test_tabs_are_not_blamed_for_a_mistake_in_json():
    assert "not valid YAML" in json.dumps(run("-", stdin='{\n\t"a": 1\n\t"b": 2\n}').error)


@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [("[", "{},", "]"), ("[", "[],", "1]"), ("", "{},", ""), ("", "{}", "")],
)
def test_63_mib_of_tiny_values_is_refused_within_1_gib(tmp_path, start, unit, end):
    (file := tmp_path / "huge.yaml").write_text(start + unit * ((63 << 20) // len(unit)) + end)
    done = subprocess.run(
        [sys.executable, "-m", "capz_bastion", "plan", file, "-o", "json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)),
        capture_output=True,
        text=True,
    )
    file.unlink()
    assert (done.returncode, done.stderr) == (1, "")
    (error,) = json.loads(done.stdout)["errors"]
    assert error["reason"] == ("InputTooLarge" if start else "InvalidYAML")


@pytest.mark.parametrize("text", ["--- [[], []]\n" * 200, f"a: &a {[1] * 50}\nb: [{'*a, ' * 50}]"])
def test_documents_and_aliases_share_one_limit_on_values(monkeypatch, text):
    monkeypatch.setattr(documents, "MOST_VALUES", 1000)
    assert run("-", stdin=text).error["reason"] == "InputTooLarge"


def test_empty_documents_count_towards_that_limit(monkeypatch):
    monkeypatch.setattr(documents, "MOST_VALUES", 1000)
    assert run("-", stdin="---\n" * 100).error["reason"] == "InputTooLarge"


def test_another_projects_object_may_hold_odd_spaces():
    other = f"apiVersion: v1\nkind: ConfigMap\nnotes:\n- Note:{NBSP}hello\n"
    assert run("-", stdin=f"{other}---\n{CLEAN}").errors == []


def test_an_object_too_large_to_store_is_refused_before_its_values_are_checked():
    subnets = [{"cidrBlocks": [1] * 1000}] * 201
    text = json.dumps(azure_cluster(jump(), networkSpec={"subnets": subnets}))
    assert run("-", stdin=text).error["reason"] == "InputTooLarge"


MANY = range(5000)
FLOODS = {
    "duplicate keys": "a: 1\n" * 400_000,
    "texts": "--- a\n" * len(MANY),
    "no kind": dump([{"apiVersion": CAPZ} for _ in MANY]),
    "unknown fields": json.dumps(azure_cluster(jump(**{f"x{n}": 1 for n in MANY}))),
    "variables": json.dumps(azure_cluster(jump(allowedCIDRs=["${A}" for _ in MANY]))),
    "wrong types": json.dumps(azure_cluster(jump(), additionalTags={n: [] for n in MANY})),
    "versions": dump(*(azure_cluster(jump(replicas=n)) for n in range(300))),
}


@pytest.mark.parametrize("case", FLOODS)
def test_a_list_of_errors_is_capped_and_says_so(case):
    errors = run("-", stdin=FLOODS[case]).errors
    assert len(errors) == MOST_ERRORS + 1
    assert "the rest are not listed" in json.dumps(errors)
