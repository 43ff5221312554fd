"""Generated files are current, every field is described, and the examples can be built."""

import json
import re
import subprocess
import sys

import pytest

from capz_bastion.api import crds, spec
from capz_bastion.api.base import Model, wire_name
from capz_bastion.api.spec import STRATEGIES
from tests.generated import REPAIR, ROOT, files, repair, stale, walk

EXAMPLES = {
    "azureBastion": "azure-bastion.yaml",
    "azureMachine": "azure-machine.yaml",
    "controlPlaneNode": "control-plane-node.yaml",
}


def test_generated_files_are_current():
    assert stale(ROOT) == {}, f"run `{REPAIR}`"


def test_a_changed_a_missing_and_an_extra_file_are_found_and_repaired(tmp_path):
    repair(tmp_path)
    changed, missing, *_ = files()
    (tmp_path / changed).write_text("edited")
    (tmp_path / missing).unlink()
    (tmp_path / "crds/old.yaml").touch()

    assert repair(tmp_path) == {changed: "changed", missing: "missing", "crds/old.yaml": "extra"}
    assert stale(tmp_path) == {}


def test_every_field_has_a_description():
    schemas = [*map(crds.root_schema, crds.own_crds()), crds.extension()]
    fields = [(path, field) for schema in schemas for path, field, _ in walk(schema)]

    assert "spec.azureMachine.securityGroup.ingressRules[].priority" in dict(fields)
    assert [path for path, field in fields if not field.get("description", "").strip()] == []


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_plan_builds_each_example_with_no_warning_that_it_could_avoid(strategy):
    example = ROOT / "templates/examples" / EXAMPLES[strategy]
    command = [sys.executable, "-m", "capz_bastion", "plan", "-o", "json", example]

    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
    [bastion] = json.loads(done.stdout)["bastions"]
    assert bastion["strategy"] == strategy
    unavoidable = ["BlocksMove"] if strategy == "azureMachine" else []
    assert [warning["reason"] for warning in bastion["warnings"]] == unavoidable
    assert any(step["name"].endswith("_close_deny") for step in bastion["steps"])


def test_every_constraint_names_fields_of_its_model():
    models = [m for m in vars(spec).values() if isinstance(m, type) and issubclass(m, Model)]
    constrained = [(model, rule) for model in models for rule in model.constraints]

    assert constrained
    for model, rule in constrained:
        named = set(re.findall(r"self\.(\w+)", rule.cel))
        assert named <= {wire_name(field) for field in model.model_fields}, model
