"""Plans that depend on an existing Azure Bastion host, or on a write that is under way."""

import pytest

from capz_bastion.api.inventory import Inventory
from capz_bastion.errors import SpecError
from capz_bastion.model.azure import SecurityRule
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.ids import ResourceGroup
from capz_bastion.planner.builder import PlanBuilder
from capz_bastion.planner.observed import Observed, ResourceQuery
from capz_bastion.planner.plan import Step
from capz_bastion.planner.planner import plan_bastion
from tests.unit.planner.support import CLUSTER, plan_input

HOST = CLUSTER.group.network("bastionHosts", "prod-azure-bastion")
ADDRESS = CLUSTER.group.network("publicIPAddresses", "prod-azure-bastion-pip")


def observed_with_host(prefix):
    subnet = {
        "name": "AzureBastionSubnet",
        "properties": {
            "addressPrefix": prefix,
            "ipConfigurations": [{"id": f"{HOST}/bastionHostIpConfigurations/ipconfig"}],
            "networkSecurityGroup": {"id": CLUSTER.group.network("networkSecurityGroups", "nsg")},
        },
    }
    vnet = {
        "properties": {"addressSpace": {"addressPrefixes": ["10.0.0.0/8"]}, "subnets": [subnet]}
    }
    host = {
        "name": "prod-azure-bastion",
        "sku": {"name": "Standard"},
        "tags": {"capz-bastion_owner": "default/prod"},
        "properties": {
            "enableTunneling": True,
            "ipConfigurations": [{"properties": {"publicIPAddress": {"id": ADDRESS}}}],
        },
    }
    return Observed({ResourceQuery(CLUSTER.vnet_id): vnet, ResourceQuery(HOST): host})


def test_standard_cannot_become_basic():
    with pytest.raises(SpecError) as refusal:
        plan_bastion(
            plan_input({"azureBastion": {"sku": "Basic"}}), observed_with_host("10.9.0.0/26")
        )

    (found,) = refusal.value.findings
    assert (found.reason, found.field) == ("Immutable", "spec.azureBastion.sku")
    assert "remove" in found.fix and "add" in found.fix


def test_a_small_subnet_that_already_works_is_only_a_warning():
    plan = plan_bastion(plan_input({"azureBastion": {}}), observed_with_host("10.9.0.0/27"))

    assert [warning.reason for warning in plan.warnings] == ["SubnetTooSmall"]
    assert not {"Subnet", "BastionHost"} & {step.kind for step in plan.steps}


def test_a_subnet_waits_while_one_of_our_rules_in_its_nsg_is_being_written():
    builder = PlanBuilder(ClusterKey("default", "prod"), Inventory(), Observed())
    group = ResourceGroup("s", "g")
    nsg = group.network("networkSecurityGroups", "ours")
    subnet = group.network("virtualNetworks", "v") + "/subnets/new"
    builder.add(
        Step("create", "Subnet", subnet, "jump", "", {}, depends_on=frozenset([nsg.lower()]))
    )
    builder.wait_if_busy(
        f"{nsg}/securityRules/allow", SecurityRule(properties={"provisioningState": "Updating"})
    )
    assert [step.blocked_by for step in builder.ordered_steps()] == ["allow to settle"]
