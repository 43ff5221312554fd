"""The real SDK clients work against the fake, unchanged."""

import base64
from ipaddress import ip_address, ip_network

import pytest
from azure.core.exceptions import HttpResponseError, ResourceNotFoundError

from tests.unit.sandbox.azure import support as a


async def done(begin):
    return await (await begin).result()


async def test_a_jump_host_is_built_and_torn_down(arm, network, compute):
    await arm.configure(operationSeconds={"default": 0.02})
    await done(network.virtual_networks.begin_create_or_update("prod", "vnet", a.vnet()))
    groups, nics = network.network_security_groups, network.network_interfaces
    await done(groups.begin_create_or_update("prod", "nsg", a.located(securityRules=[a.rule()])))
    body = a.subnet(networkSecurityGroup=a.ref(a.NSG))
    await done(network.subnets.begin_create_or_update("prod", "vnet", "nodes", body))
    ip = await done(network.public_ip_addresses.begin_create_or_update("prod", "ip", a.public_ip()))
    await done(nics.begin_create_or_update("prod", "nic", a.nic()))
    await done(compute.virtual_machines.begin_create_or_update("prod", "vm", a.machine()))

    nic = await nics.get("PROD", "NIC")
    nic.ip_configurations[0].public_ip_address = ip
    nic = await done(nics.begin_create_or_update("prod", "nic", nic))

    assert nic.provisioning_state == "Succeeded"
    assert nic.ip_configurations[0].private_ip_address == "10.0.0.4"
    assert nic.virtual_machine.id == a.VM.replace("/prod/", "/PROD/")
    assert ip_address(ip.ip_address) in ip_network("198.18.0.0/15")
    held = await network.public_ip_addresses.get("prod", "ip")
    assert held.ip_configuration.id.lower() == nic.ip_configurations[0].id.lower()
    group = await groups.get("prod", "nsg")
    assert [subnet.id for subnet in group.subnets] == [a.SUBNET]
    assert len(group.default_security_rules) == 6

    await done(compute.virtual_machines.begin_delete("prod", "vm"))
    await done(nics.begin_delete("prod", "nic"))
    await done(network.public_ip_addresses.begin_delete("prod", "ip"))
    await done(network.subnets.begin_delete("prod", "vnet", "nodes"))
    await done(groups.begin_delete("prod", "nsg"))
    await done(groups.begin_delete("prod", "nsg"))
    assert [r["id"] for r in await arm.get("/_fake/resources")] == [a.GROUP, a.VNET]
    with pytest.raises(ResourceNotFoundError):
        await groups.get("prod", "nsg")


async def test_paging_skips_nothing_when_items_vanish_between_pages(arm, network):
    names = [f"ip{n}" for n in range(8)]
    for n in range(8):
        await arm.create(f"{a.IP}{n}", a.public_ip())

    seen = []
    async for ip in network.public_ip_addresses.list_all():
        seen.append(ip.name)
        await arm.ok("DELETE", ip.id)

    assert seen == names
    assert len(await arm.get("/_fake/requests?caller=app")) == 3
    assert [ip async for ip in network.public_ip_addresses.list("prod")] == []


async def test_a_rule_write_makes_the_groups_etag_stale(arm, network):
    groups = network.network_security_groups
    before = await done(groups.begin_create_or_update("prod", "nsg", a.located()))
    await done(network.security_rules.begin_create_or_update("prod", "nsg", "ssh", a.rule()))

    with pytest.raises(HttpResponseError) as refusal:
        await groups.begin_create_or_update(
            "prod", "nsg", before, headers={"If-Match": before.etag}
        )
    assert (refusal.value.status_code, refusal.value.error.code) == (412, "PreconditionFailed")

    fresh = {"If-Match": (await groups.get("prod", "nsg")).etag}
    after = await done(groups.begin_create_or_update("prod", "nsg", before, headers=fresh))
    assert after.security_rules == []


async def test_tags_are_patched_without_changing_the_ip_address(arm, network):
    before = await arm.create(a.IP, a.public_ip() | {"tags": {"old": "1"}})

    after = await network.public_ip_addresses.update_tags("prod", "ip", {"tags": {"new": "2"}})

    assert (after.tags, after.ip_address) == ({"new": "2"}, before["properties"]["ipAddress"])


async def test_a_vm_reports_power_state_and_hides_custom_data(arm, compute):
    await arm.create(a.VNET, a.vnet(subnets=[a.subnet() | {"name": "nodes"}]))
    await arm.create(a.NIC, a.nic())
    await arm.create(a.VM, a.machine(customData=base64.b64encode(b"#cloud-config").decode()))
    machines = compute.virtual_machines

    await done(machines.begin_deallocate("prod", "vm"))
    stopped = await machines.get("prod", "vm", expand="instanceView")
    await done(machines.begin_start("prod", "vm"))
    started = await machines.instance_view("prod", "vm")

    assert stopped.instance_view.statuses[1].code == "PowerState/deallocated"
    assert started.statuses[1].code == "PowerState/running"
    assert stopped.os_profile.custom_data is None
    assert [vm.id async for vm in machines.list_all()] == [a.VM.replace("/prod/", "/PROD/")]


async def test_skus_show_zones_and_restrictions(arm, compute):
    async def skus(location):
        found = compute.resource_skus.list(filter=f"location eq '{location}'")
        return {sku.name: sku async for sku in found}

    await arm.configure(zones={"uksouth": ["1"]})
    east = await skus("eastus")

    assert east["Standard_B2als_v2"].location_info[0].zones == ["1", "2", "3"]
    assert east["Standard_M8ms"].restrictions[0].type == "Location"
    assert east["Standard_E2s_v5"].restrictions[0].restriction_info.zones == ["3"]
    arm64 = {c.name: c.value for c in east["Standard_B2pls_v2"].capabilities}
    assert (arm64["vCPUs"], arm64["CpuArchitectureType"]) == ("2", "Arm64")
    assert (await skus("westcentralus"))["Standard_B2s"].location_info[0].zones == []
    assert (await skus("uksouth"))["Standard_B2s"].location_info[0].zones == ["1"]


@pytest.mark.parametrize("code", ["AllocationFailed", "Canceled"])
async def test_a_failed_operation_leaves_a_failed_resource_that_a_put_repairs(arm, network, code):
    await arm.fault(when="operation", code=code)
    addresses = network.public_ip_addresses

    with pytest.raises(HttpResponseError) as failure:
        await done(addresses.begin_create_or_update("prod", "ip", a.public_ip()))

    assert (failure.value.status_code, failure.value.error.code) == (200, code)
    assert (await addresses.get("prod", "ip")).provisioning_state == "Failed"
    repaired = await done(addresses.begin_create_or_update("prod", "ip", a.public_ip()))
    assert repaired.provisioning_state == "Succeeded"


async def test_an_html_error_has_no_code(arm, network):
    await arm.fault(html="<h1>Bad gateway</h1>")

    with pytest.raises(HttpResponseError) as failure:
        await network.virtual_networks.get("prod", "vnet")

    assert (failure.value.status_code, failure.value.error) == (502, None)
