"""Which sources `plan` says can connect, before and after its steps."""

import pytest

from tests.support.plan import (
    INTERNET,
    OFFICE,
    OTHER_PRIVATE,
    VNET,
    azure_cluster,
    bastion,
    jump,
    plan,
)


def test_exposure_after_includes_the_deny_that_is_still_blocked():
    result = plan(azure_cluster(jump()))

    assert result.access("controlPlane", "before") == ("open", {INTERNET, VNET, OTHER_PRIVATE})
    assert result.access("controlPlane", "after") == ("closed", {VNET, OTHER_PRIVATE})
    assert result.access("jumpVMs", "before") is None
    assert result.access("jumpVMs", "after") == ("closed", {OFFICE})


@pytest.mark.parametrize(
    ("config", "target", "after"),
    [
        (
            {"controlPlaneNode": {"allowedCIDRs": [OFFICE]}},
            "controlPlane",
            ("closed", {OFFICE, VNET, OTHER_PRIVATE}),
        ),
        (
            jump() | {"closePublicSSH": False},
            "controlPlane",
            ("open", {INTERNET, VNET, OTHER_PRIVATE}),
        ),
        (jump(allowedCIDRs=None), "jumpVMs", ("closed", set())),
        (jump(allowedCIDRs=["Internet"]), "jumpVMs", ("open", {INTERNET})),
        (jump(machineRef={"name": "m"}, sshPublicKeys=None), "machine", ("closed", {OFFICE})),
        ({"azureBastion": {"allowedCIDRs": [OFFICE]}}, "azureBastion", ("closed", {OFFICE, VNET})),
    ],
)
def test_exposure_follows_the_spec(config, target, after):
    assert plan(azure_cluster(), bastion(**config)).access(target, "after") == after


def test_an_unfamiliar_tag_is_unknown_and_never_closed():
    rule = {"name": "r", "source": "AzureCloud"}
    config = jump(allowedCIDRs=None, securityGroup={"ingressRules": [rule]})
    assert plan(azure_cluster(config)).access("jumpVMs", "after")[0] == "unknown"


def test_the_three_rfc_1918_ranges_are_summed_up_as_private_networks():
    sources = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"]
    result = plan(azure_cluster(jump(allowedCIDRs=sources)))
    assert result.access("jumpVMs", "after") == ("closed", {VNET, OTHER_PRIVATE})
