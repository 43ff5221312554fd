"""How the objects in the files make up clusters, and what is assumed of those that are missing."""

from copy import deepcopy

import pytest

from tests.support.flavors import UPSTREAM, flavor
from tests.support.plan import (
    CAPI,
    CAPZ,
    JUMP,
    KEY,
    OFFICE,
    SUBSCRIPTION,
    azure_cluster,
    bastion,
    cluster,
    encoded,
    jump,
    manifest,
    plan,
)

NODES = {"controlPlaneNode": {"allowedCIDRs": [OFFICE]}}
HUB = (
    f"/subscriptions/{SUBSCRIPTION}/resourceGroups/hub/providers/Microsoft.Network/bastionHosts/hub"
)


def machine_template(name, **spec):
    return manifest(CAPZ, "AzureMachineTemplate", name, template={"spec": spec})


def with_class(config, *paths):
    patch = {
        "selector": {"kind": "AzureClusterTemplate"},
        "jsonPatches": [{"op": "add", "path": f"/spec/template/spec/{path}"} for path in paths],
    }
    infrastructure = {"ref": {"kind": "AzureClusterTemplate", "name": "azure"}}
    patches = [{"name": "patch", "definitions": [patch]}]
    return [
        manifest(CAPI, "Cluster", "prod", topology={"class": "standard"}),
        manifest(CAPI, "ClusterClass", "standard", infrastructure=infrastructure, patches=patches),
        manifest(
            CAPZ, "AzureClusterTemplate", "azure", template={"spec": azure_cluster(config)["spec"]}
        ),
    ]


def test_the_cluster_names_the_owner_and_the_azure_cluster_names_the_group():
    result = plan(azure_cluster(jump(), name="infra"), cluster("shop", "infra"))
    (group,) = result.steps("SecurityGroup")

    assert (result.bastion["cluster"], group["resourceGroup"]) == ("shop", "infra")
    assert group["body"]["tags"]["capz-bastion_owner"] == "default/shop"


def test_a_written_bastion_gets_the_same_steps_as_bastion_spec():
    assert plan(bastion(**jump()), azure_cluster()).steps() == plan(azure_cluster(jump())).steps()


def test_a_written_bastion_needs_its_azure_cluster():
    error = plan(bastion(**jump())).error
    assert (error["reason"], error["field"]) == ("NotFound", "spec.clusterName")


@pytest.mark.parametrize(
    ("metadata", "refused"),
    [
        ({}, [False, True]),
        ({"creationTimestamp": "2026-01-01T00:00:00Z"}, [True, False]),
        ({"annotations": {"bastion.cluster.x-k8s.io/record": "{}"}}, [True, False]),
    ],
)
def test_only_one_of_two_bastions_is_active(metadata, refused):
    second = bastion("b", **NODES)
    second["metadata"] |= metadata
    result = plan(second, bastion("a", **jump()), azure_cluster())

    assert result.error["reason"] == "Conflict"
    assert [not one["steps"] for one in result.json["bastions"]] == refused


def test_a_bastion_is_allowed_in_addition_to_the_one_that_capz_builds():
    result = plan(azure_cluster({"azureBastion": {}}), bastion(**jump()))
    assert result.status == 0
    assert [one["strategy"] for one in result.json["bastions"]] == ["azureBastion", "azureMachine"]


def test_the_controllers_copy_is_not_a_duplicate():
    copy = bastion(**jump())
    copy["metadata"]["annotations"] = {"bastion.cluster.x-k8s.io/source": "{}"}
    assert plan(azure_cluster(jump()), copy).steps() == plan(azure_cluster(jump())).steps()


def test_a_bastion_with_the_clusters_name_is_active_before_the_copy_that_gets_a_suffix():
    error = plan(azure_cluster(jump()), bastion("prod", **NODES)).error
    assert (error["reason"], error["field"]) == ("Conflict", "spec.bastionSpec")
    assert "Bastion prod" in error["message"]


def test_invalid_annotations_do_not_crash_the_search_for_duplicates():
    written = azure_cluster({"azureBastion": {}})
    written["metadata"]["annotations"] = 7
    errors = plan(written, bastion(**NODES)).errors
    assert {error["field"] for error in errors} == {"metadata.annotations"}


def test_aks_is_ignored():
    aks = cluster("${X}", infrastructureRef={"kind": "AzureManagedCluster", "name": "aks"})
    result = plan(aks, manifest(CAPZ, "AzureManagedCluster", "aks"))
    assert (result.status, result.json["bastions"]) == (0, [])


@pytest.mark.parametrize(
    ("objects", "field"),
    [
        ([azure_cluster(jump(), subscriptionID=None)], "spec.subscriptionID"),
        ([azure_cluster(jump(sshPublicKeys=None))], f"{JUMP}.sshPublicKeys"),
        (
            [azure_cluster(jump(sshPublicKeys=None, bootstrapDataSecretName="own"))],
            f"{JUMP}.bootstrapDataSecretName",
        ),
        (
            [azure_cluster(jump(replicas=2, azureMachineTemplates=[{"name": "own"}]))],
            f"{JUMP}.azureMachineTemplates[0].name",
        ),
        (
            [azure_cluster(jump(sshPublicKeys=None, machineRef={"name": "own"}))],
            f"{JUMP}.machineRef.name",
        ),
        (
            [azure_cluster(jump(subnet={"routeTable": {"name": "own"}}))],
            f"{JUMP}.subnet.routeTable.name",
        ),
        (
            [azure_cluster(), bastion(azureBastion={"existing": {"id": HUB}})],
            "spec.azureBastion.existing.id",
        ),
    ],
)
def test_what_the_files_lack_is_assumed_with_one_warning(objects, field):
    result = plan(*objects)
    assert result.steps()
    assert [found["field"] for found in result.warnings("Assumed")] == [field]


def test_a_template_in_the_files_is_used():
    written = azure_cluster(jump(azureMachineTemplates=[{"name": "own"}]))
    result = plan(written, machine_template("own", vmSize="Standard_D4s_v5"))
    (copy,) = result.steps("AzureMachineTemplate")

    assert copy["body"]["spec"]["template"]["spec"]["vmSize"] == "Standard_D4s_v5"
    assert result.warned == ["BlocksMove"]


@pytest.mark.parametrize(
    ("key", "reasons"), [(encoded(KEY), ["DefaultSSHKey"]), ("", ["DefaultSSHKey", "NoSSHKey"])]
)
def test_the_control_planes_key_is_borrowed_with_a_warning(key, reasons):
    result = plan(
        azure_cluster(jump(sshPublicKeys=None)),
        cluster(controlPlaneRef={"kind": "KubeadmControlPlane", "name": "plane"}),
        manifest(
            f"controlplane.{CAPI}",
            "KubeadmControlPlane",
            "plane",
            machineTemplate={"infrastructureRef": {"name": "plane"}},
        ),
        machine_template("plane", sshPublicKey=key),
    )
    assert result.steps()
    assert result.warned == [*reasons, "BlocksMove"]


@pytest.mark.parametrize(("own_rule", "ahead_of"), [(None, 2200), (300, 300)])
def test_the_deny_outranks_the_rule_that_opens_ssh(own_rule, ahead_of):
    rule = {"name": "ssh", "priority": own_rule, "source": "*", "destinationPorts": 22}
    subnet = {"role": "control-plane", "securityGroup": {"securityRules": [rule][: own_rule or 0]}}
    allow, deny = plan(azure_cluster(NODES, networkSpec={"subnets": [subnet]})).steps()

    assert (
        allow["body"]["properties"]["priority"] < deny["body"]["properties"]["priority"] < ahead_of
    )
    assert (deny["parent"], deny["waitsFor"]) == (
        "prod-controlplane-nsg",
        "the bastion to be ready",
    )


def test_a_cluster_class_is_planned_from_its_template():
    result = plan(*with_class(jump(), "identityRef/name", "networkSpec/subnets/0/natGateway"))
    expected = plan(azure_cluster(jump()), cluster())
    assert result.steps() == expected.steps()


@pytest.mark.parametrize(
    ("config", "path"),
    [(jump(), "location"), (jump(), "networkSpec"), (None, "bastionSpec/azureMachine/replicas")],
)
def test_a_patch_to_what_we_read_needs_a_live_plan(config, path):
    error = plan(*with_class(config, path)).error
    assert error["reason"] == "NeedsLivePlan"
    assert error["field"] == "spec.patches[0].definitions[0].jsonPatches[0].path"


def test_a_patch_does_not_matter_without_a_bastion():
    assert plan(*with_class(None, "location")).status == 0


@pytest.mark.parametrize("missing", [1, 2])
def test_a_class_with_a_missing_file_needs_a_live_plan(missing):
    objects = with_class(jump())
    del objects[missing]
    assert plan(*objects).error["reason"] == "NeedsLivePlan"


def test_an_error_in_a_template_names_the_templates_field():
    error = plan(*with_class(jump(replicas=11))).error
    assert error["field"] == f"spec.template.{JUMP}.replicas"


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield (key,)
        if isinstance(value[key], dict | list):
            yield from ((key, *below) for below in _places(value[key]))


@pytest.mark.parametrize("wrong", [7, "1 x", [[]], {"a": 1}], ids=repr)
@pytest.mark.parametrize("through_class", [False, True])
def test_a_wrong_type_anywhere_is_a_finding_and_no_traceback(wrong, through_class):
    rule = {"name": "r", "priority": 200, "source": "*", "destinationPorts": "22"}
    subnet = {
        "role": "control-plane",
        "cidrBlocks": ["10.0.0.0/16"],
        "securityGroup": {"name": "nsg", "securityRules": [rule]},
    }
    network = {"vnet": {"cidrBlocks": ["10.0.0.0/8"]}, "subnets": [subnet]}
    config = jump(azureMachineTemplates=[{"name": "own"}])
    objects = [
        azure_cluster(config, networkSpec=network, additionalTags={"team": "a"}),
        cluster(clusterNetwork={"pods": {"cidrBlocks": ["192.168.0.0/16"]}}),
        machine_template("own", vmSize="Standard_D2s_v5", osDisk={"osType": "Linux"}),
    ]
    objects = with_class(NODES, "identityRef") if through_class else objects
    for *path, key in _places(objects):
        holder = broken = deepcopy(objects)
        for step in path:
            holder = holder[step]
        was, holder[key] = holder[key], wrong
        result = plan(*broken)

        assert result.status == bool(result.errors)
        unread = not path or key in ("kind", "op", "destinationPorts")
        assert result.errors or unread or type(was) is type(wrong), (*path, key)


@pytest.mark.skipif(UPSTREAM is None, reason="CAPZ's own templates are not on this machine")
@pytest.mark.parametrize(
    ("config", "kinds"),
    [
        (jump(), {"SecurityGroup", "Subnet", "PublicIP", "Secret", "MachineDeployment"}),
        ({"azureBastion": {}}, {"SecurityGroup", "Subnet", "PublicIP", "BastionHost"}),
        (NODES, set()),
    ],
    ids=["azureMachine", "azureBastion", "controlPlaneNode"],
)
@pytest.mark.parametrize(
    "names",
    [
        "default",
        "azure-bastion",
        "dual-stack",
        "ipv6",
        "machinepool",
        "private",
        "clusterclass topology",
    ],
)
def test_every_upstream_flavor_plans_with_every_strategy(names, config, kinds):
    objects = [
        obj
        for name in names.split()
        for obj in flavor(name, cluster="prod", namespace="default", subscription_id=SUBSCRIPTION)
    ]
    result = plan(*objects, bastion("ours", **config))

    if "azureBastion" in config and names in ("azure-bastion", "private"):
        assert result.error["reason"] == "Conflict"  # CAPZ builds the one that a vnet can hold.
    else:
        assert result.errors == []
        assert {step["kind"] for step in result.json["bastions"][-1]["steps"]} >= {
            "SecurityRule",
            *kinds,
        }
