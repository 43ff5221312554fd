"""`trust` without a cluster."""

import json
import shlex

import pytest
import yaml
from typer import Typer
from typer.testing import CliRunner

from capz_bastion.cli.trust import trust
from capz_bastion.errors import BastionError
from capz_bastion.model import node_trust
from tests.support.nodes import TRUSTING, control_plane, deployment, pool
from tests.support.plan import cluster, dump


def run(*arguments, objects=()):
    app = Typer()
    app.command()(trust)
    return CliRunner().invoke(app, arguments, input=dump(*objects), catch_exceptions=False)


def patched(result):
    return [shlex.split(line)[2].partition("/")[2] for line in result.stdout.splitlines()]


def test_the_fragment_needs_no_cluster_and_warns_that_nodes_wait(tmp_path):
    result = run("prod", "--kubeconfig", str(tmp_path / "none"))
    assert result.exit_code == 0
    assert node_trust.trusted_secret(yaml.safe_load(result.stdout)) == "prod-bastion-ca"
    assert "access.certificates" in result.stderr


@pytest.mark.parametrize("arguments", [["Prod"], ["a\nb: c"], ["prod", "cluster.yaml"]])
def test_wrong_usage_exits_2(arguments):
    assert run(*arguments).exit_code == 2


def test_only_configs_without_the_patch_get_one_and_the_command_goes_first():
    own = {"preKubeadmCommands": ["echo own"]}
    objects = *control_plane(TRUSTING), *deployment(own), *pool({})
    result = run("prod", "-", "-o", "kubectl", objects=objects)
    assert (result.exit_code, patched(result)) == (0, ["md", "pool"])
    operations = json.loads(shlex.split(result.stdout.splitlines()[0])[-1])
    assert operations[-1]["path"] == "/spec/template/spec/preKubeadmCommands/0"


def shared_with_stage():
    other = deployment({})[0]
    other["metadata"]["name"], other["spec"]["clusterName"] = "stage", "stage"
    return [*deployment({}), other]


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        (deployment({}, osDisk={"osType": "Windows"}), "Windows"),
        (deployment({})[:1], "can't be found"),
        (deployment({"files": TRUSTING["files"]}), "incomplete"),
        (deployment(node_trust.patch("stage-bastion-ca")), "stage-bastion-ca"),
        (shared_with_stage(), "cluster stage uses"),
    ],
)
def test_a_group_that_cannot_take_the_patch_is_named_and_the_others_get_it(objects, why):
    result = run("prod", "-", "-o", "kubectl", objects=[*control_plane({}), *objects])
    assert (result.exit_code, patched(result)) == (1, ["cp"])
    assert "MachineDeployment md gets no patch" in result.stderr and why in result.stderr


@pytest.mark.parametrize(
    ("objects", "why"),
    [([cluster(topology={"class": "c"})], "ClusterClass"), ([cluster("stage")], "named prod")],
)
def test_a_cluster_of_a_class_and_a_missing_one_are_refused(objects, why):
    with pytest.raises(BastionError, match=why):
        run("prod", "-", "-o", "kustomize", objects=objects)
