"""What `plan` says besides its steps: exposure, cost, traps, --strict and the drawing."""

import pytest

from capz_bastion.preview.render import mermaid
from tests.support.flavors import UPSTREAM, flavor
from tests.support.plan import (
    CAPI,
    CAPZ,
    KEY,
    OFFICE,
    azure_cluster,
    bastion,
    dump,
    encoded,
    jump,
    manifest,
    plan,
    run,
)

INTERNET, VNET, PRIVATE = "the internet", "the vnet", "other private networks"


def who(result, target, when):
    """Whether the world gets in, and the sources that do."""
    (door,) = (door for door in result.bastion["exposure"] if door["target"] == target)
    access = door[when]
    return access and (access["world"], {s for a in access["admitted"] for s in a["sources"]})


def test_exposure_after_counts_the_deny_that_waits():
    result = plan(azure_cluster(jump()))

    assert who(result, "controlPlane", "before") == ("open", {INTERNET, VNET, PRIVATE})
    assert who(result, "controlPlane", "after") == ("closed", {VNET, PRIVATE})
    assert who(result, "jumpVMs", "before") is None
    assert who(result, "jumpVMs", "after") == ("closed", {OFFICE})


@pytest.mark.parametrize(
    ("union", "target", "after"),
    [
        (
            {"controlPlaneNode": {"allowedCIDRs": [OFFICE]}},
            "controlPlane",
            ("closed", {OFFICE, VNET, PRIVATE}),
        ),
        (jump() | {"closePublicSSH": False}, "controlPlane", ("open", {INTERNET, VNET, PRIVATE})),
        (jump(allowedCIDRs=None), "jumpVMs", ("closed", set())),
        (jump(allowedCIDRs=["Internet"]), "jumpVMs", ("open", {INTERNET})),
        (jump(machineRef={"name": "m"}, sshPublicKeys=None), "machine", ("closed", {OFFICE})),
        ({"azureBastion": {"allowedCIDRs": [OFFICE]}}, "azureBastion", ("closed", {OFFICE, VNET})),
    ],
)
def test_exposure_follows_the_spec(union, target, after):
    assert who(plan(azure_cluster(), bastion(**union)), target, "after") == after


def test_an_unfamiliar_tag_is_unknown_and_never_closed():
    rule = {"name": "r", "source": "AzureCloud"}
    union = jump(allowedCIDRs=None, securityGroup={"ingressRules": [rule]})
    assert who(plan(azure_cluster(union)), "jumpVMs", "after")[0] == "unknown"


@pytest.mark.parametrize(
    ("objects", "hourly"),
    [
        ([azure_cluster(jump(replicas=2))], 2 * (0.0376 + 0.005)),
        ([azure_cluster(jump(publicIP={"enabled": False}))], 0.0376),
        ([azure_cluster({"azureBastion": {}})], 0.19 + 0.005),
        ([azure_cluster(), bastion(azureBastion={})], 0.29 + 0.005),
        ([azure_cluster({"controlPlaneNode": {}})], 0),
    ],
)
def test_the_cost_is_that_of_the_end_state(objects, hourly):
    cost = plan(*objects).bastion["cost"]
    assert (cost["monthlyBefore"], cost["monthly"]) == (0, pytest.approx(hourly * 730, abs=0.01))


def test_an_unlisted_size_has_no_price():
    text = plan(azure_cluster(jump(vmSize="Standard_M8ms")), output="text").output
    assert "1 x VM Standard_M8ms  no price known" in text
    assert "Cost: at least $3.65 a month" in text


@pytest.mark.skipif(UPSTREAM is None, reason="CAPZ's templates are not beside the repository")
def test_capzs_own_flavor_falls_into_every_trap():
    objects = flavor("azure-bastion", cluster="demo", namespace="default", subscription_id="s")
    expected = {"SubnetTooSmall", "PortalOnly", "NeverRemovable", "NodesWithoutKey"}
    assert set(plan(*objects).warned) == expected
    assert len(plan(*objects).warnings("NodesWithoutKey")) == 2


@pytest.mark.parametrize(
    ("key", "users", "warned"),
    [("", [], True), (encoded(KEY), [], False), ("", [{"sshAuthorizedKeys": [KEY]}], False)],
)
def test_a_pool_needs_a_key_in_its_template_or_its_bootstrap_data(key, users, warned):
    machine = {
        "bootstrap": {"configRef": {"kind": "KubeadmConfig", "name": "pool"}},
        "infrastructureRef": {"kind": "AzureMachinePool", "name": "pool"},
    }
    result = plan(
        azure_cluster(jump()),
        manifest(CAPI, "MachinePool", "pool", clusterName="prod", template={"spec": machine}),
        manifest(CAPZ, "AzureMachinePool", "pool", template={"sshPublicKey": key}),
        manifest(f"bootstrap.{CAPI}", "KubeadmConfig", "pool", users=users),
    )
    assert ("NodesWithoutKey" in result.warned) == warned


@pytest.mark.parametrize(
    ("sources", "options", "status"),
    [
        ([OFFICE], ["--strict"], 0),
        (["*"], [], 0),
        (["*"], ["--strict"], 1),
        (["*"], ["--strict", "--ignore", "PortalOnly"], 1),
        (["*"], ["--strict", "--ignore", "PortalOnly,OpenToWorld"], 0),
    ],
)
def test_strict_fails_on_warnings_but_not_on_notices(sources, options, status):
    result = run("-", *options, stdin=dump(azure_cluster(jump(allowedCIDRs=sources))))
    assert result.status == status
    assert result.warnings("BlocksMove")[0]["level"] == "notice"


def test_it_needs_a_file_or_a_cluster():
    assert run().status == 2


def test_the_drawing_leads_from_the_sources_to_the_nodes():
    lines = [
        line.strip() for line in plan(azure_cluster(jump()), output="mermaid").output.split("\n")
    ]

    assert lines[0] == "flowchart LR"
    assert 'b0n0["jump VMs<br>prod-bastion-0"]' in lines
    assert f'b0n1(["{OFFICE}"]) -->|22| b0n0' in lines
    assert 'b0n0 -->|22| b0n3["nodes"]' in lines
    assert not any(INTERNET in line for line in lines)


def test_names_stay_text_in_the_drawing():
    assert mermaid._label('a"]\n<b>_`') == '"a#34;#93;#10;#60;b#62;#95;#96;"'


def test_the_control_plane_is_drawn_as_a_hop_beside_capzs_host():
    ours = bastion(controlPlaneNode={"allowedCIDRs": [OFFICE]})
    drawn = plan(azure_cluster({"azureBastion": {}}), ours, output="mermaid").output
    assert 'b1n2["control plane"]' in drawn and 'b1n4["nodes"]' in drawn
    assert "b1n2 -->|22| b1n4" in drawn


def test_a_namespace_that_kubernetes_would_refuse_is_wrong_usage():
    assert run("-", "-n", "Team/a", stdin=dump(azure_cluster(jump()))).status == 2
