"""Clusters that aren't CAPZ's default one, planned from files and run by the controller."""

import asyncio
import json

import pytest

from capz_bastion.model.control_planes import ON_VMS
from capz_bastion.model.keys import parse_keys
from tests.support.keys import OTHER_KEY
from tests.support.memory.cluster import azure_bastion, control_plane_node, jump_vm, network_id
from tests.support.plan import (
    CAPI,
    CAPZ,
    KEY,
    azure_cluster,
    bastion,
    cluster,
    jump,
    manifest,
    plan,
)
from tests.support.shapes import PROVIDERS, Shape
from tests.support.site import HOME, STATIC_IP

EDGE = {"name": "perth", "type": "EdgeZone"}
IP = network_id("publicIPAddresses/demo-bastion-pip")
FINGERPRINT = parse_keys({"key": OTHER_KEY})[0].fingerprint


def warned(status):
    return [found["reason"] for found in status["warnings"]]


def test_an_edge_zones_ip_is_in_that_zone_and_nothing_has_an_availability_zone(applied):
    objects = Shape().edge_zone().bastion(jump_vm()).objects
    offline = plan(*objects)
    (step,) = offline.steps("PublicIP")
    applied.start_from(objects).converge()

    for body in (step["body"], applied.azure.get(IP)):
        assert (body["extendedLocation"], body.get("zones")) == (EDGE, None)
    assert "failureDomain" not in json.dumps(offline.steps("MachineDeployment"))
    assert not any(applied.endpoints("zone"))


def test_an_ip_that_an_earlier_release_put_in_the_region_is_left_alone(applied):
    applied.start_from(Shape().bastion(jump_vm()).objects).converge()
    applied.patch("AzureCluster", spec={"extendedLocation": EDGE})
    before = applied.writes(), applied.endpoints()

    applied.restart_controller()
    applied.converge()

    assert (applied.writes(), applied.endpoints()) == before


def test_a_borrowed_ip_outside_the_edge_zone_gets_a_warning(applied):
    applied.start_from(Shape().edge_zone().bastion(jump_vm(publicIP={"name": "theirs"})).objects)
    applied.azure.put(network_id("publicIPAddresses/theirs"), STATIC_IP)
    applied.hold_new_vms()
    assert warned(applied.status()) == ["UnsuitablePublicIP"]


@pytest.mark.parametrize("network", [Shape.existing_vnet, Shape.managed_elsewhere])
@pytest.mark.parametrize(
    "spec",
    [
        jump_vm(),
        jump_vm(subnet={"cidrBlocks": ["10.0.3.0/28"]}),
        jump_vm(subnet={"cidrBlocks": ["192.168.3.0/28", "fd12::/64"]}),
        jump_vm(subnet={"name": "admin"}),
        jump_vm(
            subnet={
                "name": "their-node",
                "cidrBlocks": ["172.20.1.0/24"],
                "routeTable": {"name": "out"},
            }
        ),
        jump_vm(sshPublicKeys=None, machineRef={"name": "worker"}),
        control_plane_node(securityGroup={"name": "locked-down"}),
        control_plane_node(
            securityGroup={
                "ingressRules": [
                    {
                        "name": "one",
                        "source": HOME,
                        "destination": "172.20.0.4",
                        "destinationPorts": "22",
                    }
                ]
            }
        ),
        azure_bastion(),
    ],
)
def test_a_network_that_files_dont_describe_gets_no_refusal_verdict_or_invented_value(
    network, spec
):
    objects = network(Shape()).bastion(spec).objects
    result = plan(*objects)

    assert result.steps()
    assert any("campus" in found["message"] for found in result.warnings("Assumed"))
    assert {found["level"] for found in result.bastion["warnings"]} == {"notice"}
    assert [result.access("controlPlane", when) for when in ("before", "after")] == [
        ("unknown", set())
    ] * 2
    for text in (result.output, plan(*objects, output="text").output):
        for invented in (
            "10.0.0.0",
            "10.1.0.0",
            "100.12",
            "controlplane-nsg",
            "node-nsg",
            "allow_ssh",
            "fdff",
        ):
            assert invented not in text


def test_only_an_nsg_that_we_create_gets_a_verdict_in_their_network():
    own, borrowed = (
        plan(*Shape().existing_vnet().bastion(jump_vm(subnet=s)).objects)
        for s in ({}, {"name": "admin"})
    )
    assert own.access("jumpVMs", "after")[0] == "closed"
    assert own.steps("Subnet")[0]["body"]["properties"]["addressPrefix"] == "<a free /28>"
    assert (borrowed.access("jumpVMs", "after")[0], borrowed.steps("Subnet")) == ("unknown", [])


def test_a_source_is_never_taken_for_a_placeholder():
    sources = ["10.255.0.0/24", "100.127.0.0/24"]
    result = plan(*Shape().existing_vnet().bastion(jump_vm(allowedCIDRs=sources)).objects)
    assert result.rules[0]["sourceAddressPrefixes"] == sources
    assert result.access("jumpVMs", "after") == ("closed", set(sources))


def test_ranges_that_are_written_still_count_in_their_network():
    shape = Shape().existing_vnet().bastion(jump_vm(subnet={"cidrBlocks": ["172.20.1.0/28"]}))
    shape.spec["networkSpec"]["subnets"][1]["cidrBlocks"] = ["172.20.1.0/24"]
    error = plan(*shape.objects).error
    assert (error["reason"], error["fix"]) == ("SubnetOverlap", "use a free range of the vnet")


def test_a_vnet_whose_range_leaves_out_capzs_defaults_exists_already():
    shape = Shape().existing_vnet().bastion(jump_vm())
    shape.spec["networkSpec"]["vnet"] = {"name": "campus", "cidrBlocks": ["172.20.0.0/16"]}
    result = plan(*shape.objects)
    assert result.access("controlPlane", "after")[0] == "unknown"
    assert result.steps("Subnet")[0]["body"]["properties"]["addressPrefix"] == "<a free /28>"


def test_a_vnet_with_a_name_of_its_own_keeps_the_rules_that_are_written_for_it():
    rules = [(101, "Allow", "*", 6443), (102, "Allow", "*", 80), (103, "Allow", "*", 22)]
    shape = Shape().rules(*rules).bastion(control_plane_node())
    shape.spec["networkSpec"]["vnet"] = {"name": "campus"}
    result = plan(*shape.objects)
    assert result.warnings("NoFreePriority")
    assert result.access("controlPlane", "after")[0] == "open"


def test_a_refusal_says_if_it_rests_on_capzs_default_range():
    error = plan(*Shape().bastion(jump_vm(subnet={"cidrBlocks": ["172.20.9.0/28"]})).objects).error
    assert "assuming CAPZ creates it" in error["message"]
    assert "networkSpec.vnet.cidrBlocks" in error["fix"]


def test_an_exported_vnet_with_capzs_tag_is_known():
    shape = Shape().existing_vnet().bastion(jump_vm())
    shape.spec["networkSpec"]["vnet"]["tags"] = {
        "sigs.k8s.io_cluster-api-provider-azure_cluster_demo": "owned"
    }
    assert plan(*shape.objects).access("controlPlane", "after")[0] == "closed"


HOSTED_NETWORKS = [
    lambda shape: shape,
    lambda shape: shape.with_spec(controlPlaneEnabled=False),
    lambda shape: shape.managed_elsewhere(["node"]),
]


@pytest.mark.parametrize("network", HOSTED_NETWORKS)
def test_a_hosted_control_plane_is_no_way_in(applied, network):
    objects = network(Shape().hosted()).bastion(control_plane_node()).objects
    offline = plan(*objects)
    applied.start_from(objects).settle()

    assert (offline.error["reason"], offline.bastion["exposure"]) == ("NoControlPlane", [])
    assert (applied.reason(), applied.writes()) == ("NoControlPlane", [])
    assert [error.reason for error in applied.plan().errors] == ["NoControlPlane"]


@pytest.mark.parametrize("network", HOSTED_NETWORKS)
def test_a_jump_vm_beside_a_hosted_control_plane_closes_nothing(applied, network):
    objects = network(Shape().hosted()).bastion(jump_vm()).objects
    offline = plan(*objects)
    applied.start_from(objects).converge()

    assert [port["target"] for port in offline.bastion["exposure"]] == ["jumpVMs"]
    assert offline.steps("SecurityRule") == []
    assert applied.reason("PublicSSHClosed") == "NoControlPlane"
    assert "close_deny" not in json.dumps(applied.azure.resources())


def test_a_deny_that_an_earlier_release_wrote_for_a_hosted_control_plane_stays(applied):
    applied.start_from(Shape().bastion(jump_vm()).objects).converge()
    applied.patch("Cluster", spec={"controlPlaneRef": {"kind": "KamajiControlPlane"}})
    writes = applied.writes()
    assert applied.converge().writes() == writes


def test_rules_for_a_control_plane_that_turns_out_hosted_dont_block_another_strategy(applied):
    applied.start_from(
        Shape().provider("K0sControlPlane").bastion(control_plane_node()).objects
    ).settle()
    assert "nodes_allow" in applied.our_rules()
    applied.patch("Cluster", spec={"controlPlaneRef": {"kind": "KamajiControlPlane"}})

    applied.converge(jump_vm())

    assert "nodes_allow" not in applied.our_rules()


def test_an_unknown_provider_is_assumed_to_run_on_vms_until_its_status_says_otherwise(applied):
    objects = Shape().provider("NimbusControlPlane").bastion(control_plane_node()).objects
    assert "assumed to run on VMs" in plan(*objects).warnings("Assumed")[0]["message"]

    applied.start_from(objects)
    applied.patch(
        "NimbusControlPlane", "demo-control-plane", status={"externalManagedControlPlane": True}
    )
    applied.settle()
    assert applied.reason() == "NoControlPlane"


def test_the_controller_may_read_each_provider_that_these_tests_cover():
    assert PROVIDERS.keys() <= set(ON_VMS)


@pytest.mark.parametrize("kind", PROVIDERS)
def test_any_providers_template_is_followed(applied, kind):
    keyless = plan(
        *Shape().provider(kind).control_plane_key("").bastion(control_plane_node()).objects
    )
    (warning,) = keyless.warnings("NodesWithoutKey")
    assert "demo-control-plane has no SSH key" in warning["message"]

    objects = (
        Shape()
        .provider(kind)
        .control_plane_key(OTHER_KEY)
        .bastion(jump_vm(sshPublicKeys=None))
        .objects
    )
    offline = plan(*objects)
    applied.start_from(objects).converge()
    assert offline.warned == ["DefaultSSHKey", "BlocksMove"]
    assert [step["name"] for step in offline.steps("Secret")] == sorted(
        applied.our_names("Secret"), key=lambda name: "host-key" not in name
    )
    assert applied.endpoints("keyFingerprints") == [[FINGERPRINT]]


def test_another_providers_running_machine_keeps_giving_the_key(applied):
    shape = Shape().provider("K0sControlPlane").control_plane_key(OTHER_KEY)
    applied.start_from(shape.bastion(jump_vm(sshPublicKeys=None)).objects).run_control_plane()
    before = applied.converge().endpoints()

    template = {"machineTemplate": {"infrastructureRef": {"name": "demo-md-0"}}}
    applied.patch("K0sControlPlane", "demo-control-plane", spec=template)

    assert applied.converge().endpoints() == before


def test_windows_nodes_need_a_user_whatever_their_template_says(applied):
    objects = Shape().windows().bastion(jump_vm()).objects
    (warning,) = plan(*objects).warnings("NodesWithoutKey")
    assert warning["field"] == "spec.template.spec.users"
    assert warned(applied.start_from(objects).status()) == ["NodesWithoutKey"]

    users = [{"name": "capi", "sshAuthorizedKeys": [KEY]}]
    applied.patch(
        "KubeadmConfigTemplate", "demo-md-0", spec={"template": {"spec": {"users": users}}}
    )
    applied.wait(minutes=10)
    assert warned(applied.status()) == []


def test_an_empty_key_lets_nobody_in_to_windows():
    shape = Shape().windows([{"name": "capi", "sshAuthorizedKeys": [""]}]).bastion(jump_vm())
    assert plan(*shape.objects).warnings("NodesWithoutKey")


def test_a_slow_look_at_windows_nodes_holds_up_no_rule_and_keeps_its_warning(applied):
    applied.start_from(Shape().windows().bastion(jump_vm()).objects).status()
    applied.api.holds = "GET .*kubeadmconfigtemplates"
    applied.wait(minutes=10)
    applied.patch("Bastion", "demo", spec={"azureMachine": {"allowedCIDRs": [HOME]}})
    applied.loop.run_until_complete(
        asyncio.wait_for(applied._reconciler.reconcile(applied.owner), 90)
    )
    assert HOME in json.dumps(applied.rules("demo-bastion-nsg"))
    assert warned(applied.status()) == ["NodesWithoutKey"]


def test_no_deny_is_written_behind_the_rule_that_it_should_override(applied):
    shape = Shape().rules(
        (101, "Allow", "*", 443), (102, "Allow", "*", 80), (103, "Allow", "*", 22)
    )
    objects = shape.bastion(control_plane_node()).objects
    offline = plan(*objects)
    applied.start_from(objects).converge()

    assert "rule-103" in offline.warnings("NoFreePriority")[0]["message"]
    assert not any("deny" in step["name"] for step in offline.steps())
    assert (applied.reason("PublicSSHClosed"), list(applied.our_rules())) == (
        "NoFreePriority",
        ["nodes_allow"],
    )

    applied.add_rule("rule-103", 3000)
    assert applied.converge().reason("PublicSSHClosed") == "Closed"


def test_a_deny_that_overrides_only_some_rules_doesnt_claim_to_close_ssh():
    result = plan(*Shape().rules((100, "Allow", "*", "20-30")).bastion(jump_vm()).objects)
    assert result.steps("SecurityRule")[0]["why"] == "Has no effect while rule-100 comes first"


def test_a_route_table_on_capzs_bastion_subnet_is_warned_of_and_then_blamed(applied):
    objects = Shape().capz_host(routeTable={"name": "firewall"}).objects
    assert plan(*objects).warnings("RouteTableNotAllowed")[0]["level"] == "warning"

    assert warned(applied.start_from(objects).status()) == ["RouteTableNotAllowed"]
    assert applied.reason() == "HostFailed"
    assert "CAPZ says" in applied.condition()["message"]
    assert "firewall" in applied.condition()["message"]


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        (Shape().no_identity(), "IdentityNotFound"),
        (Shape().identity(), "IdentityNotAllowed"),
        (Shape().identity(allowedNamespaces={"selector": {"matchLabels": {"a": "b"}}}), "Assumed"),
        (
            Shape().identity(allowedNamespaces={"selector": {"matchExpressions": [3]}}),
            "InvalidValue",
        ),
        (Shape().with_spec(azureEnvironment="AzureGermanCloud"), "UnknownCloud"),
    ],
)
def test_a_login_that_the_controller_cant_use_is_a_finding_beside_the_steps(shape, reason):
    result = plan(*shape.bastion(control_plane_node()).objects)
    assert result.steps()
    assert result.warned == [reason]


def test_an_identity_that_a_clusterclass_patches_in_is_not_missed():
    patch = {
        "selector": {"kind": "AzureClusterTemplate"},
        "jsonPatches": [{"path": "/spec/template/spec/identityRef"}],
    }
    template = {"kind": "AzureClusterTemplate", "name": "base"}
    result = plan(
        cluster(infrastructureRef=None, topology={"class": "base"}),
        manifest(
            CAPI,
            "ClusterClass",
            "base",
            infrastructure={"ref": template},
            patches=[{"definitions": [patch]}],
        ),
        manifest(
            CAPZ,
            "AzureClusterTemplate",
            "base",
            template={"spec": azure_cluster(jump(), identityRef=None)["spec"]},
        ),
    )
    assert result.steps()
    assert "IdentityNotFound" not in result.warned


def test_a_bastion_for_an_aks_cluster_is_refused_as_the_controller_would():
    aks = cluster(infrastructureRef={"kind": "AzureManagedCluster", "name": "prod"})
    assert plan(aks, bastion(**jump())).error["reason"] == "UnsupportedCluster"


def test_a_paused_cluster_gets_a_notice():
    assert "Paused" in plan(cluster(paused=True), azure_cluster(jump())).warned
