"""What we ship, checked without a cluster: the manifests, the release and the wheel."""

import json
import subprocess
import sys
import zipfile

import pytest
import yaml
from typer.testing import CliRunner

from capz_bastion.cli.commands import build_app
from capz_bastion.clients.azure.credentials import TOKEN_FILE
from capz_bastion.install import azure_role, rbac, release
from capz_bastion.install.manifests import IMAGE, VERSION
from tests.generated import ROOT


def printed(*arguments):
    done = CliRunner().invoke(build_app(), ["manifests", *arguments])
    assert done.exit_code == 0, done.output
    return list(yaml.safe_load_all(done.stdout))


def kinds(objects):
    return {obj["kind"] for obj in objects}


def test_no_permission_has_a_wildcard_and_crds_are_only_read_by_name():
    rules = rbac.rules((*rbac.CONTROLLER, *rbac.ON_CALL), namespaced=False)
    assert "*" not in json.dumps([rules, azure_role.ACTIONS])
    [on_crds] = [rule for rule in rules if "customresourcedefinitions" in rule["resources"]]
    assert (on_crds["verbs"], len(on_crds["resourceNames"])) == (["get"], 2)


def test_the_pod_has_flags_that_run_takes_and_the_token_where_the_controller_looks():
    *_, deployment = printed("--watch-namespace=a", "--watch-filter=0", "--image=example.com/b:1")
    pod = deployment["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert container["image"] == "example.com/b:1"
    assert container["args"] == [
        "--leader-elect",
        "--health-address=:9440",
        "--metrics-address=:8080",
        "--namespace=a",
        "--watch-filter=0",
    ]
    parsed = CliRunner().invoke(
        build_app(), [*container["command"][1:], *container["args"], "--help"]
    )
    assert parsed.exit_code == 0, parsed.output

    volume, mount = pod["volumes"][0], container["volumeMounts"][0]
    token = volume["projected"]["sources"][0]["serviceAccountToken"]
    assert (mount["name"], f"{mount['mountPath']}/{token['path']}") == (volume["name"], TOKEN_FILE)
    assert token["audience"] == "api://AzureADTokenExchange"


def test_options_choose_the_objects():
    whole = printed()
    assert printed("--crds-only") + printed("--skip-crds") == whole
    assert kinds(printed("--crds-only")) == {
        "CustomResourceDefinition",
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
        "ClusterRole",
        "ClusterRoleBinding",
    }
    assert printed("-o", "json")[0]["items"] == whole
    assert {obj["metadata"].get("namespace") for obj in printed("--watch-namespace=a")} == {"a"}
    assert kinds(whole) - kinds(printed("-n", "capz-system")) == {"Namespace"}
    subscription = "00000000-0000-4000-8000-00000000000A"
    [role] = printed("--azure-role", subscription)
    assert role["AssignableScopes"] == [f"/subscriptions/{subscription}"]
    assert role["Name"] == f"capz-bastion-{subscription}"


def test_the_azure_role_can_run_commands_only_on_request():
    flags = "--azure-role", "00000000-0000-4000-8000-00000000000A"
    [plain], [asked] = printed(*flags), printed(*flags, "--run-command")
    assert not [action for action in plain["Actions"] if "runcommand" in action.lower()]
    assert "Microsoft.Compute/virtualMachines/runCommand/action" in asked["Actions"]


@pytest.mark.parametrize(
    "wrong",
    [
        "--watch-namespace=",
        "--namespace=Team_A",
        "--watch-filter=a/b",
        "--image=",
        "--azure-role=prod",
        "--crds-only --skip-crds",
        "--run-command",
    ],
)
def test_wrong_usage_prints_nothing_to_apply(wrong):
    done = CliRunner().invoke(build_app(), ["manifests", *wrong.split()])
    assert (done.exit_code, done.stdout) == (2, "")


def test_the_release_holds_the_manifests_the_series_of_this_version_and_the_flavors(tmp_path):
    (release.write(tmp_path) / "cluster-template-withdrawn.yaml").touch()
    folder = release.write(tmp_path)

    assert folder == tmp_path / "addon-capz-bastion" / f"v{VERSION}"
    flavors = {path.name for path in (ROOT / "templates").glob("cluster*.yaml")}
    assert flavors
    assert {p.name for p in folder.iterdir()} == {
        "addon-components.yaml",
        "metadata.yaml",
    } | flavors
    text = (folder / "addon-components.yaml").read_text()
    assert text.count("${") == 1
    filled = text.replace(f"${{CAPZ_BASTION_IMAGE:={IMAGE}}}", "mine:1")
    assert list(yaml.safe_load_all(filled)) == printed("--image=mine:1")
    series = yaml.safe_load((folder / "metadata.yaml").read_text())["releaseSeries"]
    assert any(VERSION.startswith(f"{s['major']}.{s['minor']}.") for s in series)


def test_the_wheel_holds_the_crds_and_templates(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)

    [wheel] = tmp_path.glob("*.whl")
    wanted = {
        f"capz_bastion/_data/{path.relative_to(ROOT).as_posix()}"
        for folder in ("crds", "templates")
        for path in (ROOT / folder).rglob("*.*")
    }
    with zipfile.ZipFile(wheel) as archive:
        assert wanted and wanted <= set(archive.namelist())
