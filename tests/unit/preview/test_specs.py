"""The steps, warnings and errors that `plan` gives for each kind of spec."""

import base64
from ipaddress import ip_network

import pytest

from tests.support.plan import JUMP, KEY, OFFICE, PRIVATE_KEY, azure_cluster, bastion, jump, plan


def network(vnet, control_plane, node):
    subnets = [
        {"name": "planes", "role": "control-plane", "cidrBlocks": [control_plane]},
        {"name": "nodes", "role": "node", "cidrBlocks": [node]},
    ]
    return {"vnet": {"cidrBlocks": [vnet]}, "subnets": subnets}


def test_the_default_range_is_a_free_block_inside_the_vnet_and_always_the_same():
    written = azure_cluster(
        jump(), networkSpec=network("172.16.0.0/16", "172.16.0.0/24", "172.16.255.0/24")
    )
    (subnet,) = plan(written).steps("Subnet")

    chosen = ip_network(subnet["body"]["properties"]["addressPrefix"])
    assert chosen.subnet_of(ip_network("172.16.0.0/16"))
    assert not any(chosen.overlaps(ip_network(f"172.16.{n}.0/24")) for n in (0, 255))
    assert plan(written).steps("Subnet") == [subnet]


def test_an_overlap_names_both_subnets_and_a_range_that_works():
    error = plan(azure_cluster(jump(subnet={"cidrBlocks": ["10.1.0.0/24"]}))).error

    assert error["reason"] == "SubnetOverlap"
    assert "prod-bastion-subnet" in error["message"] and "prod-node-subnet" in error["message"]
    offered = error["fix"].split()[-1]
    assert plan(azure_cluster(jump(subnet={"cidrBlocks": [offered]}))).status == 0


def test_a_range_outside_the_vnet_is_refused():
    error = plan(azure_cluster(jump(subnet={"cidrBlocks": ["192.168.0.0/24"]}))).error
    assert (error["reason"], error["field"]) == (
        "SubnetOutsideVnet",
        f"{JUMP}.subnet.cidrBlocks[0]",
    )


def test_a_full_vnet_is_refused():
    full = network("10.0.0.0/23", "10.0.0.0/24", "10.0.1.0/24")
    assert plan(azure_cluster(jump(), networkSpec=full)).error["reason"] == "NoFreeRange"


def test_a_small_azure_bastion_subnet_is_an_error_for_ours_and_a_warning_for_capzs():
    config = {"azureBastion": {"subnet": {"cidrBlocks": ["10.9.0.0/27"]}}}

    assert plan(azure_cluster(), bastion(**config)).error["reason"] == "SubnetTooSmall"
    capzs = plan(azure_cluster(config))
    assert capzs.steps() == []
    assert len(capzs.warnings("SubnetTooSmall")) == 1


def test_an_azure_bastion_has_all_eight_flows_and_only_clients_are_narrowed():
    narrowed = plan(azure_cluster(), bastion(azureBastion={"allowedCIDRs": [OFFICE]})).rules

    def flow(rule):
        ports = rule.get("destinationPortRanges") or [rule["destinationPortRange"]]
        ends = rule["sourceAddressPrefix"], rule["destinationAddressPrefix"]
        return rule["direction"], rule["access"], *ends, " ".join(ports)

    assert sorted(map(flow, narrowed)) == [
        ("Inbound", "Allow", OFFICE, "*", "443"),
        ("Inbound", "Allow", "AzureLoadBalancer", "*", "443"),
        ("Inbound", "Allow", "GatewayManager", "*", "443"),
        ("Inbound", "Allow", "VirtualNetwork", "VirtualNetwork", "8080 5701"),
        ("Outbound", "Allow", "*", "AzureCloud", "443"),
        ("Outbound", "Allow", "*", "Internet", "80"),
        ("Outbound", "Allow", "*", "VirtualNetwork", "22 3389"),
        ("Outbound", "Allow", "VirtualNetwork", "VirtualNetwork", "8080 5701"),
    ]


@pytest.mark.parametrize(
    ("sources", "prefix"),
    [
        (["10.0.0.0/8", "10.0.0.0/16"], "10.0.0.0/8"),
        (["10.0.0.0/16", "10.0.0.0/8"], "10.0.0.0/8"),
        ([OFFICE, OFFICE], OFFICE),
        (["203.0.113.7"], "203.0.113.7/32"),
        (["  203.0.113.7 "], "203.0.113.7/32"),
    ],
)
def test_sources_are_normalised(sources, prefix):
    rules = plan(azure_cluster(jump(allowedCIDRs=sources))).rules
    assert [rule["sourceAddressPrefix"] for rule in rules if rule["access"] == "Allow"] == [prefix]


def test_host_bits_are_refused_with_a_fix_for_the_range_and_for_the_address():
    error = plan(azure_cluster(jump(allowedCIDRs=["203.0.113.7/24"]))).error
    assert (error["reason"], error["field"]) == ("InvalidCIDR", f"{JUMP}.allowedCIDRs[0]")
    assert OFFICE in error["fix"] and "203.0.113.7/32" in error["fix"]


def test_the_whole_internet_gets_a_warning():
    result = plan(azure_cluster(jump(allowedCIDRs=[OFFICE, "0.0.0.0/0"])))
    assert [found["field"] for found in result.warnings("OpenToWorld")] == [
        f"{JUMP}.allowedCIDRs[1]"
    ]


def test_a_key_with_crlf_and_an_odd_comment_reaches_the_vm():
    keys = [f'{KEY} Zoë\'s "laptop" #1: home\r\n']
    (template,) = plan(azure_cluster(jump(sshPublicKeys=keys))).steps("AzureMachineTemplate")
    installed = template["body"]["spec"]["template"]["spec"]["sshPublicKey"]
    assert base64.b64decode(installed).decode() == KEY


@pytest.mark.parametrize("output", ["json", "text"])
@pytest.mark.parametrize("bad", [PRIVATE_KEY, KEY[:-9]], ids=["private", "cut off"])
def test_a_bad_key_is_named_by_its_index_and_never_echoed(bad, output):
    result = plan(azure_cluster(jump(sshPublicKeys=[KEY, bad])), output=output)

    assert result.status == 1
    assert "InvalidSSHKey" in result.output and "sshPublicKeys[1]" in result.output
    assert not any(word in result.output for word in bad.split() if len(word) > 30)


def zones(result):
    machines = (s["body"]["spec"]["template"]["spec"] for s in result.steps("MachineDeployment"))
    addresses = [step["body"].get("zones") for step in result.steps("PublicIP")]
    return [machine.get("failureDomain") for machine in machines], addresses


@pytest.mark.parametrize("region", ["westcentralus", "northcentralus", "North Central US"])
def test_nothing_has_a_zone_in_a_region_without_zones(region):
    result = plan(azure_cluster(jump(replicas=2), location=region))
    assert zones(result) == ([None, None], [None, None])


def test_replicas_spread_over_the_zones_in_status_or_else_three():
    written = azure_cluster(jump(replicas=3))
    assert zones(plan(written))[0] == ["1", "2", "3"]
    live = written | {"status": {"failureDomains": {2: {}, "3": {}}}}
    assert zones(plan(live))[0] == ["2", "3", "2"]


def test_an_unknown_zone_is_refused_with_the_real_ones():
    error = plan(azure_cluster(jump(failureDomains=[4]))).error
    assert error["reason"] == "UnknownZone" and "1, 2, 3" in error["fix"]


def test_two_strategies_are_refused():
    error = plan(azure_cluster(jump() | {"controlPlaneNode": {}})).error
    assert error["reason"] == "MultipleStrategies"


@pytest.mark.parametrize("config", [{}, None, {"deletionPolicy": "Orphan"}])
def test_without_a_strategy_nothing_is_planned(config):
    result = plan(azure_cluster(config))
    assert (result.status, result.errors, result.json["bastions"]) == (0, [], [])


def test_a_misspelt_field_is_offered_the_right_name():
    error = plan(azure_cluster(jump(allowedCidrs=[OFFICE]))).error
    assert error["reason"] == "UnknownField" and "allowedCIDRs" in error["fix"]


def test_a_misspelt_bastion_spec_is_an_error():
    error = plan(azure_cluster(bastionspec=jump())).error
    assert (error["reason"], error["fix"]) == ("UnknownField", "write bastionSpec")


@pytest.mark.parametrize(
    ("written", "field"),
    [
        (azure_cluster(jump(replicas="${X}")), f"{JUMP}.replicas"),
        (azure_cluster(jump(allowedCIDRs=["${X}"])), f"{JUMP}.allowedCIDRs[0]"),
        (azure_cluster(jump(), name="${X}"), "metadata.name"),
        (azure_cluster(jump(), location="${X}"), "spec.location"),
        (azure_cluster(jump(), subscriptionID="${X}"), "spec.subscriptionID"),
        (
            azure_cluster(jump(), networkSpec={"vnet": {"name": "${X:=${Y}-vnet}"}}),
            "spec.networkSpec.vnet.name",
        ),
    ],
)
def test_a_variable_in_a_field_that_we_read_is_refused(written, field):
    error = plan(written).error
    assert (error["reason"], error["field"]) == ("UnresolvedVariable", field)
    assert "clusterctl generate" in error["fix"]


def test_a_variable_in_a_field_that_we_do_not_read_is_ignored():
    assert plan(azure_cluster(jump(), identityRef={"name": "${X}"})).steps()


def test_an_old_api_version_is_refused():
    old = azure_cluster(jump()) | {"apiVersion": "infrastructure.cluster.x-k8s.io/v1alpha3"}
    error = plan(old).error
    assert error["reason"] == "UnsupportedVersion" and "v1beta1" in error["fix"]
