"""What `plan` says about people's access, from files."""

from pathlib import Path

import pytest

from capz_bastion.model import node_trust
from capz_bastion.model.keys import PublicKey
from tests.support.nodes import TRUSTING, control_plane, deployment, pool
from tests.support.plan import KEY, azure_cluster, encoded, jump, manifest, plan, run

CERTIFICATES, RUN_COMMAND = {"certificates": True}, {"nodeLogin": "RunCommand"}


def with_access(access, **fields):
    return azure_cluster(jump(**fields) | {"access": access})


def new_nodes(result):
    return {group["name"]: group["newNodes"] for group in result.bastion["access"]["nodeGroups"]}


def test_a_cluster_with_no_key_and_no_source_plans_a_hidden_ca_and_no_warning():
    nodes = *control_plane(TRUSTING), *deployment(TRUSTING), *pool(TRUSTING)
    result = plan(with_access(CERTIFICATES, sshPublicKeys=None, allowedCIDRs=None), *nodes)

    (ca,) = (step for step in result.steps("Secret") if step["name"] == "prod-bastion-ca")
    assert set(ca["body"]["data"].values()) == {"(hidden)"}
    assert encoded("-----BEGIN OPENSSH")[:20] not in result.output
    assert result.warned == ["BlocksMove"]
    assert new_nodes(result) == {"cp": "trusted", "md": "trusted", "pool": "trusted"}
    assert result.bastion["access"]["staticKeys"] == []
    assert result.access("controlPlane", "after")[0] == "closed"


@pytest.mark.parametrize(
    ("access", "untrusted", "keyless"),
    [({}, [], 3), (CERTIFICATES, ["cp", "md", "pool"], 3), (RUN_COMMAND, ["pool"], 1)],
)
def test_nodes_that_would_accept_no_certificate_are_named(access, untrusted, keyless):
    result = plan(with_access(access), *control_plane({}), *deployment({}), *pool({}))

    warnings = result.warnings("CANotTrusted")
    assert [warning["message"].split()[4] for warning in warnings] == untrusted
    assert all(warning["line"] and warning["field"].endswith(".files") for warning in warnings)
    assert len(result.warnings("NodesWithoutKey")) == keyless


@pytest.mark.parametrize(
    ("config", "state"),
    [
        (TRUSTING | {"preKubeadmCommands": []}, "unknown"),
        ({"preKubeadmCommands": TRUSTING["preKubeadmCommands"]}, "unknown"),
        ({"files": [{"path": "/etc/ssh/x", "content": "TrustedUserCAKeys /ca"}]}, "unknown"),
        (
            TRUSTING
            | {"files": [TRUSTING["files"][0], {"path": node_trust.CONFIG_FILE, "content": 1}]},
            "unknown",
        ),
        ({"files": [{"path": node_trust.CA_FILE, "contentFrom": {"secret": 5}}]}, "unknown"),
        (
            {"files": 5, "preKubeadmCommands": [None, {}], "users": [{"sshAuthorizedKeys": 1}]},
            "untrusted",
        ),
        (node_trust.patch("other-bastion-ca"), "untrusted"),
    ],
)
def test_only_the_whole_patch_for_this_cluster_counts_as_trusted(config, state):
    result = plan(with_access(CERTIFICATES), *deployment(config))
    assert new_nodes(result) == {"md": state}
    assert ("CANotTrusted" in result.warned) == (state == "untrusted")


def test_a_config_that_is_not_in_the_files_is_unknown_and_windows_is_untrusted():
    windows = deployment(TRUSTING, "win", osDisk={"osType": "Windows"})
    result = plan(with_access(CERTIFICATES), deployment({})[0], *windows)
    assert new_nodes(result) == {"md": "unknown", "win": "untrusted"}
    assert "CANotTrusted" not in result.warned


@pytest.mark.parametrize(
    ("objects", "secret", "warned"),
    [
        ([azure_cluster(jump())], "prod-bastion-ca", True),
        ([azure_cluster()], "prod-bastion-ca", True),
        ([with_access(RUN_COMMAND)], "prod-bastion-ca", False),
        ([with_access(CERTIFICATES)], "stage-bastion-ca", True),
        ([with_access(CERTIFICATES), manifest("v1", "Secret", "own")], "own", False),
    ],
    ids=["off", "no bastion", "on", "another cluster's", "in the files"],
)
def test_a_trust_patch_whose_secret_nothing_creates_is_a_warning(objects, secret, warned):
    result = plan(*objects, *deployment(node_trust.patch(secret)))
    assert [secret in w["message"] for w in result.warnings("NotFound")] == [True] * warned


def test_the_rules_and_the_remaining_static_keys_are_reported():
    rules = {"requireReason": True, "requireApproval": True, "maxDuration": "4h"}
    rules |= {"grantableCIDRs": ["203.0.113.0/24"], **CERTIFICATES, **RUN_COMMAND}
    users = {"users": [{"sshAuthorizedKeys": [f"no-pty {KEY}"]}]}
    objects = with_access(rules), *deployment({}, sshPublicKey=encoded(KEY)), *pool(users)

    access, text = plan(*objects).bastion["access"], plan(*objects, output="text").output

    assert rules.items() <= access.items() and access["holders"] is None
    assert access["staticKeys"] == [
        {"on": where, "fingerprints": [PublicKey(*KEY.split()).fingerprint]}
        for where in ("jump VMs", "MachineDeployment md", "MachinePool pool")
    ]
    assert "at most 4h, needs a reason, needs a second person's approval" in text
    assert "root on the nodes" in text
    assert "Access:" not in plan(azure_cluster(jump()), output="text").output


def test_the_example_passes_a_strict_plan():
    result = run(Path(__file__).parents[3] / "templates/examples/access", "--strict")
    assert (result.status, result.warned) == (0, ["BlocksMove"])
    assert result.bastion["access"]["certificates"]
