"""The parts of the fake that only the real CAPZ and ASO call."""

import pytest

from tests.unit.sandbox.azure import support as a

COMPUTE = f"{a.GROUP}/providers/Microsoft.Compute"
SET = f"{COMPUTE}/availabilitySets/set"
ZONE = f"{a.NETWORK}/privateDnsZones/prod.capz.io"
TAGS = "/providers/Microsoft.Resources/tags/default"


async def with_nic(arm):
    await arm.create(a.VNET, a.vnet())
    await arm.create(a.SUBNET, a.subnet())
    await arm.create(a.NIC, a.nic())


@pytest.mark.parametrize(
    ("scope", "status"),
    [
        ("https://arm/.default openid offline_access profile", 200),
        ("https://arm/user_impersonation openid", 400),
        ("https://arm/.default https://vault/.default", 400),
        ("openid", 400),
    ],
)
async def test_a_token_is_for_one_default_scope_beside_the_openid_ones(arm, scope, status):
    form = {"grant_type": "client_credentials", "client_id": "app", "client_secret": "x"}
    answer = await arm.send("POST", "/tenant/oauth2/v2.0/token", form=form | {"scope": scope})
    assert answer.status == status


async def test_instance_discovery_leads_to_the_tenants_configuration(arm, fake):
    endpoint = f"{fake.endpoint}/tenant/oauth2/v2.0/authorize"
    found = await arm.get(f"/common/discovery/instance?authorization_endpoint={endpoint}")
    assert (await arm.get(found["tenant_discovery_endpoint"]))["authorization_endpoint"] == endpoint


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        ("Merge", {"team": "a", "ENV": "test"}),
        ("Replace", {"ENV": "test"}),
        ("Delete", {"team": "a"}),
    ],
)
async def test_the_tags_api_changes_a_resources_own_tags(arm, operation, expected):
    await arm.create(a.NSG, a.located() | {"tags": {"team": "a", "env": "test"}})

    patch = {"operation": operation, "properties": {"tags": {"ENV": "test"}}}
    await arm.ok("PATCH", a.NSG + TAGS, patch)

    assert (await arm.get(a.NSG))["tags"] == expected
    assert (await arm.properties(a.NSG + TAGS))["tags"] == expected
    assert (await arm.send("GET", a.IP + TAGS)).refusal == (404, "ResourceNotFound")


async def test_an_availability_set_lists_its_vms_and_cannot_go_before_them(arm):
    await with_nic(arm)
    await arm.create(SET, a.located())
    body = a.machine()
    body["properties"]["availabilitySet"] = a.ref(SET)

    in_both = await arm.send("PUT", a.VM, body | {"zones": ["1"]})
    await arm.create(a.VM, body)

    assert in_both.refusal == (400, "InvalidParameter")
    assert [vm["id"].lower() for vm in (await arm.properties(SET))["virtualMachines"]] == [
        a.VM.lower()
    ]
    assert (await arm.send("DELETE", SET)).refusal == (400, "OperationNotAllowed")


async def test_an_extension_keeps_its_secrets_and_outlasts_a_put_of_its_vm(arm):
    await with_nic(arm)
    await arm.create(a.VM, a.machine())
    await arm.create(f"{a.VM}/extensions/x", a.located(protectedSettings={"password": "secret"}))

    await arm.create(a.VM, a.machine())

    extension = await arm.get(f"{a.VM}/extensions/x")
    assert extension["location"] == "eastus"
    assert "secret" not in str(extension)
    assert "extensions" not in await arm.properties(a.VM)


async def test_a_private_zone_has_records_and_tagged_links_to_a_vnet_that_exists(arm):
    link = {
        "location": "global",
        "tags": {"a": "b"},
        "properties": {"virtualNetwork": a.ref(a.VNET)},
    }
    path = f"{ZONE}/virtualNetworkLinks/link"
    await arm.create(ZONE, {"location": "global"})
    assert (await arm.send("PUT", path, link)).refusal == (400, "InvalidResourceReference")

    await arm.create(a.VNET, a.vnet())
    await arm.create(path, link)
    await arm.create(f"{ZONE}/A/apiserver", {"properties": {"ttl": 300}})

    assert (await arm.properties(path + TAGS))["tags"] == {"a": "b"}
    assert (await arm.properties(f"{ZONE}/A/apiserver"))["ttl"] == 300


async def test_a_user_assigned_identity_keeps_its_client_id(arm):
    path = f"{a.GROUP}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/nodes"
    first = await arm.create(path, a.located(clientId="mine"))
    again = await arm.create(path, a.located())
    assert first["properties"]["clientId"] == again["properties"]["clientId"] != "mine"
