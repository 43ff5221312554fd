"""How network resources behave across several writes."""

import pytest

from tests.unit.sandbox.azure import support as a
from tests.unit.sandbox.azure.support import ref

NOT_COMPLIANT = (400, "NetworkSecurityGroupNotCompliantForAzureBastionSubnet")
BASTION_FLOWS = [
    ("Inbound", "203.0.113.0/24", "*", ["443"], "Tcp"),
    ("Inbound", "GatewayManager", "*", ["443"], "Tcp"),
    ("Inbound", "AzureLoadBalancer", "*", ["443"], "Tcp"),
    ("Inbound", "VirtualNetwork", "VirtualNetwork", ["8080", "5701"], "*"),
    ("Outbound", "*", "VirtualNetwork", ["22", "3389"], "*"),
    ("Outbound", "*", "AzureCloud", ["443"], "Tcp"),
    ("Outbound", "VirtualNetwork", "VirtualNetwork", ["8080", "5701"], "*"),
    ("Outbound", "*", "Internet", ["80"], "*"),
]


@pytest.fixture(autouse=True)
async def vnet(arm):
    await arm.create(a.VNET, a.vnet())
    await arm.create(a.SUBNET, a.subnet("10.0.0.0/29"))
    await arm.create(a.IP, a.public_ip())


def private_addresses(nic):
    return [c["properties"]["privateIPAddress"] for c in nic["properties"]["ipConfigurations"]]


async def test_a_put_drops_what_it_omits_and_keeps_what_azure_does_not_know(arm):
    await arm.create(a.NSG, a.located())
    await arm.create(a.SUBNET, a.subnet(networkSecurityGroup=ref(a.NSG.upper())))
    assert (await arm.properties(a.SUBNET))["networkSecurityGroup"] == ref(a.NSG)

    after = (await arm.create(a.SUBNET, a.subnet(novel=1)))["properties"]

    assert "networkSecurityGroup" not in after
    assert after["novel"] == 1
    assert "subnets" not in await arm.properties(a.NSG)


async def test_api_versions_decide_on_omitted_subnets_and_default_outbound_access(arm):
    kept = await arm.create(f"{a.VNET}?api-version=2023-09-01", a.vnet())
    dropped = await arm.create(f"{a.VNET}?api-version=2023-06-01", a.vnet())
    await arm.create(f"{a.VNET}-old?api-version=2024-05-01", a.vnet())
    in_old_vnet = await arm.create(f"{a.VNET}-old/subnets/one", a.subnet())

    assert kept["properties"]["subnets"][0]["properties"]["defaultOutboundAccess"] is False
    assert dropped["properties"]["subnets"] == []
    assert "defaultOutboundAccess" not in in_old_vnet["properties"]


async def test_a_subnet_fills_up_and_reuses_freed_addresses(arm):
    nics = [await arm.create(f"{a.NIC}{n}", a.nic()) for n in range(3)]
    assert [private_addresses(nic) for nic in nics] == [["10.0.0.4"], ["10.0.0.5"], ["10.0.0.6"]]
    assert len((await arm.properties(a.SUBNET))["ipConfigurations"]) == 3
    assert (await arm.send("PUT", a.NIC, a.nic())).refusal == (400, "SubnetIsFull")

    await arm.ok("DELETE", f"{a.NIC}0")

    assert private_addresses(await arm.create(f"{a.NIC}2", a.nic())) == ["10.0.0.6"]
    assert private_addresses(await arm.create(a.NIC, a.nic())) == ["10.0.0.4"]


async def test_a_dual_stack_nic_gets_an_address_of_each_family(arm):
    await arm.create(a.SUBNET, a.subnet(None, addressPrefixes=["10.0.0.0/24", "fd00::/64"]))
    body = a.nic()
    v6 = a.child("v6", subnet=ref(a.SUBNET), privateIPAddressVersion="IPv6")
    body["properties"]["ipConfigurations"].append(v6)

    assert private_addresses(await arm.create(a.NIC, body)) == ["10.0.0.4", "fd00::4"]


async def test_the_public_ip_quota_counts_per_region_and_does_not_block_updates(arm):
    await arm.configure(publicIPQuota={a.SUBSCRIPTION: 1})

    second = await arm.send("PUT", f"{a.IP}2", a.public_ip())
    updated = await arm.create(a.IP, a.public_ip(dnsSettings={"domainNameLabel": "jump"}))
    elsewhere = await arm.send("PUT", f"{a.IP}2", a.public_ip() | {"location": "West US 2"})

    assert second.refusal == (400, "PublicIPCountLimitReached")
    assert updated["properties"]["dnsSettings"]["fqdn"] == "jump.eastus.cloudapp.azure.com"
    assert elsewhere.status == 201


async def test_a_nat_rule_reserves_its_port_and_refers_to_its_nic(arm):
    rule = f"{a.BALANCER}/inboundNatRules/node"
    body = a.child("node", frontendIPConfiguration=ref(a.FRONTEND), frontendPort=22, backendPort=22)
    await arm.create(a.BALANCER, a.balancer(a.IP))
    await arm.create(rule, body)
    await arm.create(a.NIC, a.nic(loadBalancerInboundNatRules=[ref(rule)]))

    [listed] = (await arm.get(f"{a.BALANCER}/inboundNatRules"))["value"]
    clash = await arm.send("PUT", f"{rule}2", body)

    assert listed["properties"]["backendIPConfiguration"]["id"].startswith(a.NIC)
    assert clash.refusal == (400, "RulesUseSameFrontendPortAndProtocol")


async def test_an_outbound_rule_cannot_join_a_pool_whose_nic_has_a_public_ip(arm):
    await arm.create(f"{a.IP}-lb", a.public_ip())
    await arm.create(a.BALANCER, a.balancer(f"{a.IP}-lb", outbound=False))
    body = a.nic(publicIPAddress=ref(a.IP), loadBalancerBackendAddressPools=[ref(a.POOL)])
    await arm.create(a.NIC, body)

    answer = await arm.send("PUT", a.BALANCER, a.balancer(f"{a.IP}-lb"))

    assert answer.refusal == (400, "NicWithPublicIpCannotReferencePoolWithOutboundRule")


async def test_a_nat_gateway_uses_its_ip_and_cannot_be_deleted_while_a_subnet_uses_it(arm):
    gateway = f"{a.NETWORK}/natGateways/nat"
    await arm.create(gateway, a.located(publicIpAddresses=[ref(a.IP)]))
    await arm.create(a.SUBNET, a.subnet(natGateway=ref(gateway)))

    assert (await arm.properties(a.IP))["natGateway"] == ref(gateway)
    assert (await arm.send("DELETE", gateway)).refusal == (400, "InUseNatGatewayCannotBeDeleted")


async def test_a_peering_connects_only_while_both_sides_exist(arm):
    hub, peering = f"{a.VNET}-hub", f"{a.VNET}/virtualNetworkPeerings/hub"
    await arm.create(hub, a.vnet("10.9.0.0/16") | {"location": "westus2"})
    states = []
    for method, path, body in [
        ("PUT", peering, a.child("hub", remoteVirtualNetwork=ref(hub))),
        ("PUT", f"{hub}/virtualNetworkPeerings/b", a.child("b", remoteVirtualNetwork=ref(a.VNET))),
        ("DELETE", hub, None),
    ]:
        await arm.ok(method, path, body)
        states.append((await arm.properties(peering))["peeringState"])

    assert states == ["Initiated", "Connected", "Disconnected"]


async def test_the_nsg_of_a_bastion_subnet_must_keep_all_eight_flows(arm):
    rules = [
        a.rule(
            f"flow{n}",
            priority=200 + n,
            direction=direction,
            protocol=protocol,
            sourceAddressPrefix=source,
            destinationAddressPrefix=destination,
            destinationPortRange=None,
            destinationPortRanges=ports,
        )
        for n, (direction, source, destination, ports, protocol) in enumerate(BASTION_FLOWS)
    ]
    await arm.create(a.NSG, a.located(securityRules=rules))
    await arm.create(a.BASTION_SUBNET, a.subnet("10.0.1.0/26", networkSecurityGroup=ref(a.NSG)))

    for rule in rules:
        removal = await arm.send("DELETE", f"{a.NSG}/securityRules/{rule['name']}")
        assert removal.refusal == NOT_COMPLIANT
    deny = {"access": "Deny", "sourceAddressPrefix": "Internet", "destinationPortRange": "*"}
    path = f"{a.NSG}/securityRules/deny"
    assert (await arm.send("PUT", path, a.rule(priority=100, **deny))).refusal == NOT_COMPLIANT
    assert (await arm.send("PUT", path, a.rule(priority=4000, **deny))).status == 201


async def test_a_vnet_has_one_bastion_host_whose_sku_can_only_go_up(arm, network):
    await arm.create(a.BASTION_SUBNET, a.subnet("10.0.1.0/26"))
    await arm.create(f"{a.IP}2", a.public_ip())
    basic = await arm.create(a.BASTION, a.bastion("Basic"))
    begin = network.bastion_hosts.begin_create_or_update
    standard = await (await begin("prod", "bastion", a.bastion(enableTunneling=True))).result()

    downgrade = await arm.send("PUT", a.BASTION, a.bastion("Basic"))
    second = await arm.send("PUT", f"{a.BASTION}2", a.bastion(ip=f"{a.IP}2"))

    assert standard.dns_name == basic["properties"]["dnsName"]
    assert downgrade.refusal == (400, "BastionHostSkuDowngradeNotAllowed")
    assert second.refusal == (400, "BastionHostAlreadyExists")
    assert (await arm.send("DELETE", a.BASTION_SUBNET)).refusal[1] == "InUseSubnetCannotBeDeleted"


@pytest.mark.parametrize(
    ("prefix", "group", "code"),
    [
        ("10.0.1.0/27", "prod", "BastionHostSubnetTooSmall"),
        ("10.0.1.0/26", "other", "BastionHostNotInVirtualNetworkResourceGroup"),
    ],
)
async def test_only_the_stand_in_may_place_a_host_as_capz_does(arm, fake, prefix, group, code):
    await arm.create(a.GROUP.replace("prod", group), a.located())
    await arm.create(a.BASTION_SUBNET, a.subnet(prefix))
    path = a.BASTION.replace("/prod/", f"/{group}/")

    assert (await arm.send("PUT", path, a.bastion())).refusal == (400, code)
    assert (await arm.send("PUT", path, a.bastion(), token=fake.stand_in_token)).status == 201
