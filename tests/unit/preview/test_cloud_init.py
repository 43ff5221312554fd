"""Planning `cloudInit` additions from files."""

import pytest

from tests.support.plan import (
    JUMP,
    PRIVATE_KEY,
    azure_cluster,
    bastion_set,
    encoded,
    jump,
    plan,
)

VALUE = "hunter2-${TOKEN}"


def from_secret(*keys):
    sources = ({"secret": {"name": "agent", "key": key}} for key in keys)
    files = [{"path": f"/etc/agent/{n}", "contentFrom": one} for n, one in enumerate(sources)]
    return azure_cluster(jump(cloudInit={"files": files}))


def secret(**fields):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "agent"}, **fields}


def revision(*objects):
    return plan(*objects).steps("Secret")[-1]["name"]


def test_a_secret_outside_the_files_is_assumed_to_exist():
    result = plan(from_secret("token", "other"))
    (assumed,) = result.warnings("Assumed")
    assert assumed["field"] == f"{JUMP}.cloudInit.files[0].contentFrom.secret.name"
    assert result.steps("MachineDeployment")


def test_a_secret_in_the_files_decides_the_revision_in_either_form():
    plain, stored = secret(stringData={"token": VALUE}), secret(data={"token": encoded(VALUE)})
    assert plan(from_secret("token"), plain).warnings("Assumed") == []
    assert (
        revision(from_secret("token"), plain)
        == revision(from_secret("token"), stored)
        != revision(from_secret("token"), secret(stringData={"token": "other"}))
    )


@pytest.mark.parametrize(
    ("data", "field"),
    [
        ({"other": VALUE}, f"{JUMP}.cloudInit.files[0].contentFrom.secret.key"),
        ({"token": [VALUE]}, "stringData.token"),
        ({"token": VALUE * 5000}, f"{JUMP}.cloudInit"),
    ],
    ids=["missing key", "not text", "too large"],
)
def test_an_unusable_secret_is_an_error_that_shows_no_value(data, field):
    result = plan(from_secret("token"), secret(stringData=data))
    assert result.error["field"] == field
    assert "hunter2" not in result.output


@pytest.mark.parametrize("output", ["json", "text", "mermaid"])
def test_a_plan_shows_no_value_of_a_secret(output):
    result = plan(from_secret("token"), secret(stringData={"token": VALUE}), output=output)
    assert result.status == 0
    assert "hunter2" not in result.output and encoded(VALUE) not in result.output


def test_a_private_key_in_a_file_counts_as_written_and_is_never_shown():
    def written(content):
        return azure_cluster(jump(cloudInit={"files": [{"path": "/etc/key", "content": content}]}))

    assert revision(written(PRIVATE_KEY)) != revision(written(f"{PRIVATE_KEY}\n"))
    misplaced = plan(azure_cluster(jump(cloudInit={"caCerts": [PRIVATE_KEY]})))
    assert "private key" in misplaced.error["message"]
    assert PRIVATE_KEY.splitlines()[1] not in misplaced.output + plan(written(PRIVATE_KEY)).output


def test_shell_variables_are_no_unfilled_variables():
    added = {"commands": ["echo ${HOME}"], "files": [{"path": "/etc/a", "content": "${PATH}"}]}
    assert plan(azure_cluster(jump(cloudInit=added))).steps("MachineDeployment")
    assert plan(bastion_set(jump(cloudInit=added))).errors == []
    unfilled = plan(azure_cluster(jump(cloudInit={"packages": ["${TOOL}"]})))
    assert unfilled.error["reason"] == "UnresolvedVariable"


def test_additions_over_azures_limit_are_an_error():
    added = {"commands": ["x" * 30_000] * 2}
    assert plan(azure_cluster(jump(cloudInit=added))).error["reason"] == "SpecTooLarge"
    assert plan(bastion_set(jump(cloudInit=added))).error["reason"] == "SpecTooLarge"


DUAL_STACK = {
    "vnet": {"cidrBlocks": ["10.0.0.0/8", "2001:1234:5678:9a00::/56"]},
    "subnets": [
        {"role": "control-plane", "cidrBlocks": ["10.0.0.0/16", "2001:1234:5678:9abc::/64"]},
        {"role": "node", "cidrBlocks": ["10.1.0.0/16", "2001:1234:5678:9abd::/64"]},
    ],
}


@pytest.mark.parametrize(
    ("fields", "network", "is_cut_off"),
    [
        ({}, None, True),
        ({"subnet": {"name": "prod-controlplane-subnet"}}, None, True),
        ({"publicIP": {"enabled": True}}, None, False),
        ({"cloudInit": {"commands": ["true"]}}, None, False),
        ({"subnet": {"name": "prod-node-subnet"}}, None, False),
        ({"subnet": {"routeTable": {"name": "to-firewall"}}}, None, False),
        ({}, {"nodeOutboundLB": {}}, False),
        ({}, DUAL_STACK, False),
    ],
)
def test_packages_get_a_warning_only_without_a_route_out(fields, network, is_cut_off):
    private = {"publicIP": {"enabled": False}, "cloudInit": {"packages": ["jq"]}}
    result = plan(azure_cluster(jump(**private | fields), networkSpec=network))
    assert result.errors == []
    assert ("NoOutboundAccess" in result.warned) == is_cut_off
