"""The `plan` command: its arguments, its text and JSON output, and what it imports."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from capz_bastion.cli.commands import build_app
from tests.support.plan import JUMP, OFFICE, azure_cluster, dump, jump, plan, run


def test_json_has_the_published_shape():
    result = plan(azure_cluster(jump(allowedCIDRs=["*"])))
    (subnet,), (rule,) = result.steps("Subnet"), result.steps("SecurityRule")

    assert list(result.json) == ["version", "errors", "bastions", "sets", "cost"]
    assert list(result.bastion) == [
        "namespace",
        "cluster",
        "strategy",
        "steps",
        "warnings",
        "errors",
        "replaces",
        "exposure",
        "cost",
        "access",
        "set",
        "conditions",
    ]
    assert list(subnet) == ["action", "kind", "name", "resourceGroup", "why", "body"]
    assert rule.keys() - subnet.keys() == {"parent", "waitsFor"}
    warning, about_moves = result.bastion["warnings"]
    assert "capz-bastion suspend" in about_moves["fix"]
    assert list(warning) == ["reason", "field", "message", "fix", "file", "line", "level"]


def test_secrets_are_hidden():
    secrets = plan(azure_cluster(jump())).steps("Secret")
    assert {value for step in secrets for value in step["body"]["data"].values()} == {"(hidden)"}
    assert {step["resourceGroup"] for step in secrets} == {None}


def test_text_groups_the_steps_and_lists_rules_waits_and_a_summary():
    text = plan(azure_cluster(jump()), output="text").output

    for expected in (
        "default/prod: azureMachine",
        "In Azure, resource group prod:",
        "In namespace default:",
        f"allow inbound  tcp/22 from {OFFICE} to *",
        "waits for the VM of prod-bastion-0",
        "Plan: 8 to create, 1 to update, 0 to delete. 0 warnings, 0 errors.",
    ):
        assert expected in text


def test_text_says_where_an_error_is_and_how_to_fix_it():
    text = plan(azure_cluster(jump(replica=2)), output="text").output
    assert f"at:  <stdin>:14: {JUMP}.replica\n    fix: write replicas" in text


@pytest.mark.parametrize("terminal", [False, True])
def test_colour_is_for_terminals_and_never_comes_from_a_file(terminal):
    rule = {"name": "r", "source": OFFICE, "description": "\x1b[2J"}
    config = {"controlPlaneNode": {"securityGroup": {"ingressRules": [rule]}}}
    result = CliRunner().invoke(
        build_app(), ["plan", "-"], dump(azure_cluster(config)), color=terminal
    )

    assert ("\x1b[" in result.output) == terminal
    assert "[2J" in result.output and "\x1b[2J" not in result.output


@pytest.mark.parametrize("arguments", [["--help"], ["plan", "-"]])
def test_no_client_library_is_imported(arguments):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "capz_bastion", *arguments],
        input=dump(azure_cluster(jump())),
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip().split(".")[0] for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"kopf", "azure", "lightkube", "aiohttp"}


def test_plan_needs_a_file_or_a_cluster():
    assert run().status == 2


def test_a_namespace_that_kubernetes_would_refuse_is_wrong_usage():
    assert run("-", "-n", "Team/a", stdin=dump(azure_cluster(jump()))).status == 2
