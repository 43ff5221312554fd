"""Long operations, races, preconditions, locks and the deletion of a group."""

import pytest

from tests.unit.sandbox.azure import support as a
from tests.unit.sandbox.azure.support import ref

BUSY = (409, "AnotherOperationInProgress")
LOCKED = (409, "ScopeLocked")


@pytest.fixture(autouse=True)
async def network_in_place(arm):
    await arm.create(a.VNET, a.vnet())
    await arm.create(a.SUBNET, a.subnet())
    await arm.create(a.NSG, a.located())


async def test_writes_to_one_vnet_or_one_nsg_run_one_at_a_time(arm):
    await arm.configure(operationSeconds={"subnets": 60, "networkSecurityGroups": 60})
    accepted = await arm.send("PUT", f"{a.VNET}/subnets/one", a.subnet("10.0.1.0/24"))
    await arm.create(f"{a.NSG}/securityRules/one", a.rule())

    assert "Retry-After" not in accepted.headers
    assert accepted.body["properties"]["provisioningState"] == "Updating"
    assert (await arm.properties(a.VNET))["provisioningState"] == "Updating"
    assert (await arm.send("PUT", f"{a.VNET}/subnets/two", a.subnet("10.0.2.0/24"))).refusal == BUSY
    assert (await arm.send("DELETE", a.SUBNET)).refusal == BUSY
    assert (await arm.send("PUT", a.NSG, a.located())).refusal == BUSY
    assert (await arm.send("PUT", f"{a.VNET}2", a.vnet())).status == 201


async def test_a_busy_load_balancer_asks_for_a_retry(arm):
    await arm.configure(operationSeconds={"loadBalancers": 60})
    await arm.create(a.BALANCER, a.located())

    answer = await arm.send("PUT", a.POOL, {})

    assert answer.refusal == (429, "RetryableError")
    assert answer.details == ["RetryableErrorDueToAnotherOperation"]


async def test_a_resource_cannot_be_referred_to_until_it_is_provisioned(arm):
    await arm.configure(operationSeconds={"publicIPAddresses": 60})
    await arm.create(a.IP, a.public_ip())

    answer = await arm.send("PUT", a.NIC, a.nic(publicIPAddress=ref(a.IP)))

    assert answer.refusal == (429, "RetryableError")
    assert answer.details == ["ReferencedResourceNotProvisioned"]


async def test_a_later_write_to_a_nic_cancels_the_earlier(arm):
    await arm.configure(operationSeconds={"default": 60})
    first = await arm.send("PUT", a.NIC, a.nic())
    await arm.configure(operationSeconds={"default": 0.01})
    second = await arm.send("PUT", a.NIC, a.nic())

    canceled = await arm.outcome(first)
    assert canceled["status"] == "Canceled"
    assert canceled["error"]["details"][0]["code"] == "CanceledAndSupersededDueToAnotherOperation"
    assert (await arm.outcome(second))["status"] == "Succeeded"


async def test_a_resource_stays_visible_while_it_is_being_deleted(arm):
    await arm.create(a.NIC, a.nic())
    await arm.configure(operationSeconds={"default": 60})

    first, again = await arm.send("DELETE", a.NIC), await arm.send("DELETE", a.NIC)

    assert again.headers["Location"] == first.headers["Location"]
    assert (await arm.send("GET", first.headers["Location"])).status == 202
    assert (await arm.properties(a.NIC))["provisioningState"] == "Deleting"
    assert (await arm.send("PUT", a.NIC, a.nic())).refusal == BUSY
    assert (await arm.send("DELETE", a.SUBNET)).refusal == (400, "InUseSubnetCannotBeDeleted")
    assert (await arm.send("DELETE", f"{a.NIC}-absent")).status == 204


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        (a.NSG, {"If-None-Match": "*"}, 412),
        (f"{a.NSG}2", {"If-None-Match": "*"}, 201),
        (a.NSG, {"If-Match": "*"}, 200),
        (f"{a.NSG}2", {"If-Match": "*"}, 412),
    ],
)
async def test_preconditions_on_existence(arm, path, headers, status):
    assert (await arm.send("PUT", path, a.located(), headers=headers)).status == status


async def test_a_group_being_deleted_takes_no_writes(arm):
    await arm.configure(operationSeconds={"resourceGroups": 60})
    await arm.ok("DELETE", a.GROUP)

    assert (await arm.properties(a.GROUP))["provisioningState"] == "Deleting"
    for path, body in (a.IP, a.public_ip()), (a.GROUP, a.located()):
        assert (await arm.send("PUT", path, body)).refusal == (409, "ResourceGroupBeingDeleted")


async def test_a_group_is_deleted_with_its_contents_unless_another_group_uses_it(arm):
    other = a.GROUP.replace("prod", "other")
    await arm.create(other, a.located())
    await arm.create(a.NIC.replace(a.GROUP, other), a.nic())
    await arm.create(a.NIC, a.nic())

    blocked = await arm.outcome(await arm.send("DELETE", a.GROUP))
    assert blocked["error"]["code"] == "ResourceGroupDeletionBlocked"

    await arm.ok("DELETE", other)
    await arm.ok("DELETE", a.GROUP)
    assert await arm.get("/_fake/resources") == []
    assert (await arm.send("GET", a.NIC)).refusal == (404, "ResourceGroupNotFound")


async def test_a_delete_lock_is_inherited_and_still_allows_creation(arm):
    lock = f"{a.GROUP}/providers/Microsoft.Authorization/locks/keep"
    rule = f"{a.NSG}/securityRules/ssh"
    await arm.create(lock, {"properties": {"level": "CanNotDelete"}})

    assert (await arm.send("PUT", rule, a.rule())).status == 201
    assert (await arm.send("DELETE", rule)).refusal == LOCKED
    await arm.ok("DELETE", lock)
    assert (await arm.send("DELETE", rule)).status == 202


async def test_a_read_only_lock_protects_a_resource_and_blocks_deleting_its_group(arm):
    locks = "providers/Microsoft.Authorization/locks"
    lock = await arm.create(f"{a.NSG}/{locks}/freeze", {"properties": {"level": "ReadOnly"}})

    assert (await arm.get(f"{a.GROUP}/{locks}"))["value"] == [lock]
    assert (await arm.send("PUT", f"{a.NSG}/securityRules/ssh", a.rule())).refusal == LOCKED
    assert (await arm.send("DELETE", a.GROUP)).refusal == LOCKED
    assert (await arm.send("PUT", f"{a.NSG}2", a.located())).status == 201
