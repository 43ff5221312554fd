"""Planned bodies match the SDK's models, and the checker that says so can fail.

The sandbox tests apply the same checker to every PUT, which covers updates too.
"""

from types import SimpleNamespace

import pytest

from tests.support.azure_bodies import SentBodies, problems_in
from tests.support.plan import KEY, OFFICE, azure_cluster, bastion, cluster, plan

RULE = "/networkSecurityGroups/nsg/securityRules/ssh"
MODELS = {
    "BastionHost": "BastionHost",
    "NetworkInterface": "NetworkInterface",
    "PublicIP": "PublicIPAddress",
    "SecurityGroup": "NetworkSecurityGroup",
    "SecurityRule": "SecurityRule",
    "Subnet": "Subnet",
}
ACCESS = {
    "allowedCIDRs": [OFFICE, "198.51.100.7/32"],
    "securityGroup": {
        "ingressRules": [
            {"name": "vpn", "protocol": "Udp", "source": OFFICE, "destinationPorts": 1194}
        ]
    },
}
DNS = {"publicIP": {"dnsName": "prod-bastion"}}


@pytest.mark.parametrize(
    ("config", "kinds"),
    [
        (
            {"azureBastion": {"allowedCIDRs": [OFFICE], "sku": "Standard", **DNS}},
            {"SecurityGroup", "Subnet", "PublicIP", "BastionHost"},
        ),
        (
            {"azureMachine": {"sshPublicKeys": [KEY], **ACCESS, **DNS}},
            {"SecurityGroup", "Subnet", "PublicIP", "NetworkInterface"},
        ),
        ({"controlPlaneNode": ACCESS, "closePublicSSH": True}, {"SecurityRule"}),
    ],
    ids=["azureBastion", "azureMachine", "controlPlaneNode"],
)
def test_planned_bodies_match_the_sdks_models(config, kinds):
    planned = plan(
        cluster(), azure_cluster(additionalTags={"team": "a"}), bastion(**config)
    ).steps()
    bodies = [(step["kind"], step["body"]) for step in planned if step["kind"] in MODELS]

    assert {kind for kind, _ in bodies} >= kinds
    assert [problem for kind, body in bodies for problem in problems_in(MODELS[kind], body)] == []


@pytest.mark.parametrize(
    ("properties", "problem"),
    [
        ({"sourceAdressPrefix": "*"}, "sourceAdressPrefix is not a property of SecurityRule"),
        ({"source_address_prefix": "*"}, "source_address_prefix is not a property"),
        ({"etag": "x"}, "etag is not a property"),
        ({"priority": "100"}, "priority is '100', not of type int"),
        ({"priority": True}, "priority is True, not of type int"),
        ({"access": "Permit"}, "access is 'Permit', not one of ['Allow', 'Deny']"),
        ({"sourcePortRanges": [22]}, "sourcePortRanges[0] is 22, not of type str"),
        ({"sourceApplicationSecurityGroups": [{"ID": "x"}]}, "Groups[0].ID is not a property"),
    ],
)
def test_the_checker_names_a_wrong_property_type_or_enum_value(properties, problem):
    (found,) = problems_in("SecurityRule", {"properties": {"protocol": "Tcp", **properties}})
    assert problem in found


def test_a_misspelt_property_in_a_put_fails_the_sandbox_check():
    sent = SentBodies()
    sent.record(SimpleNamespace(method="PUT", caller="controller", path=RULE, body={"nmae": "ssh"}))
    with pytest.raises(AssertionError, match="nmae is not a property"):
        sent.check()
