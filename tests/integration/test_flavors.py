"""Our clusterctl flavors: current, free of warnings, and never open to the world."""

import json
import re
from functools import partial, reduce
from pathlib import Path

import pytest
import yaml

from capz_bastion.model import node_trust
from capz_bastion.sandbox.examples import IDENTITY_REF, KUBERNETES_VERSION, TENANT_ID, VM_SIZE
from tests import flavor_source
from tests.support.flavors import render
from tests.support.keys import KEY, OTHER_KEY
from tests.support.lab import eventually
from tests.support.objects import condition_of
from tests.support.plan import encoded, plan
from tests.support.site import IN_OFFICE, OFFICE, STRANGER

ROOT = Path(__file__).parents[2]
STRATEGIES = {
    "azure": "azureBastion",
    "azure-certificates": "azureBastion",
    "machine": "azureMachine",
    "control-plane": "controlPlaneNode",
    "private": "azureMachine",
}
# What CAPZ's default flavor asks for.
USUAL = {
    "CLUSTER_NAME": "demo",
    "CLUSTER_IDENTITY_NAME": "identity",
    "KUBERNETES_VERSION": KUBERNETES_VERSION,
    "AZURE_SUBSCRIPTION_ID": "11111111-1111-1111-1111-111111111111",
    "AZURE_TENANT_ID": TENANT_ID,
    "AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY": "client",
    "AZURE_LOCATION": "eastus",
    "AZURE_CONTROL_PLANE_MACHINE_TYPE": VM_SIZE,
    "AZURE_NODE_MACHINE_TYPE": VM_SIZE,
}
KEYS = {
    "AZURE_SSH_PUBLIC_KEY_B64": encoded(OTHER_KEY),
    "BASTION_SSH_PUBLIC_KEYS": json.dumps([KEY]),
}
SOURCES = {"BASTION_ALLOWED_CIDRS": f"[{OFFICE}]"}


def load(file, variables):
    return list(yaml.safe_load_all(render((ROOT / "templates" / file).read_text(), variables)))


def flavor(name, **variables):
    return load(f"cluster-template-bastion-{name}.yaml", USUAL | variables)


def only(kind, objects):
    (found,) = (obj for obj in objects if obj["kind"] == kind)
    return found


def assert_plans_cleanly(objects, strategy):
    result = plan(*objects)
    assert result.status == 0, result.output
    assert result.bastion["strategy"] == strategy
    # True of every jump VM and every host of CAPZ's, however it is set up.
    expected = {"azureMachine": {"BlocksMove"}, "azureBastion": {"NeverRemovable"}}.get(
        strategy, set()
    )
    assert {warning["reason"] for warning in result.bastion["warnings"]} == expected


def test_the_templates_are_as_generated():
    found = (ROOT / "templates").glob("cluster*.yaml")
    on_disk = {f"templates/{path.name}": path.read_text() for path in found}
    assert on_disk == flavor_source.files(), "run `make generate`"


def test_the_manual_names_every_variable():
    used = set(re.findall(r"\$\{(\w+)", "".join(flavor_source.files().values())))
    assert used <= set(re.findall(r"`(\w+)`", (ROOT / "docs/flavors.md").read_text()))


@pytest.mark.parametrize("sources", [{}, SOURCES], ids=["closed", "office"])
@pytest.mark.parametrize("name", STRATEGIES)
def test_each_flavor_plans_without_an_avoidable_warning(name, sources):
    assert_plans_cleanly(flavor(name, **KEYS, **sources), STRATEGIES[name])


@pytest.mark.parametrize("name", [name for name in STRATEGIES if name != "azure"])
def test_a_flavor_with_certificates_needs_no_key_and_all_its_nodes_trust_the_ca(name):
    objects = flavor(name)
    assert_plans_cleanly(objects, STRATEGIES[name])
    access = plan(*objects).bastion["access"]
    assert [group["newNodes"] for group in access["nodeGroups"]] == ["trusted", "trusted"]
    assert (access["certificates"], access["staticKeys"]) == (True, [])


def test_azure_bastion_needs_no_setting_and_no_field_of_ours():
    subnet = {
        "name": "AzureBastionSubnet",
        "role": "bastion",
        "cidrBlocks": ["10.255.255.192/26"],
        "securityGroup": {"name": "demo-azure-bastion-nsg"},
    }
    assert only("AzureCluster", flavor("azure"))["spec"]["bastionSpec"] == {
        "azureBastion": {"sku": "Standard", "enableTunneling": True, "subnet": subnet}
    }


@pytest.mark.parametrize("name", STRATEGIES)
def test_each_flavor_converges_and_keeps_strangers_out(site, name):
    objects = flavor(name, **KEYS, **SOURCES, AZURE_SUBSCRIPTION_ID=site.subscription)
    objects.remove(only("AzureClusterIdentity", objects))
    for obj in objects:
        obj["metadata"]["namespace"] = site.namespace
    site.start(objects, spec={"identityRef": IDENTITY_REF})

    status = site.ready()

    assert status["strategy"] == STRATEGIES[name]
    assert [endpoint["ready"] for endpoint in status["endpoints"]] == [True]
    assert "allow_ssh" not in site.rules(), "CAPZ opened SSH, if only until our deny went in"
    assert (site.get("Secret", "demo-bastion-ca") is None) == (name == "azure")
    assert not site.admits(STRANGER)
    assert site.admits("10.255.255.196")
    assert site.admits(IN_OFFICE) == (name == "control-plane")
    if STRATEGIES[name] == "azureMachine":
        assert site.admits(IN_OFFICE, "demo-bastion-nsg", to="10.255.255.244")
        assert not site.admits(STRANGER, "demo-bastion-nsg", to="10.255.255.244")


def patched(kind, cluster):
    """The spec that the class's patches make. Knows only the Go templates that it uses."""
    blueprint = load("clusterclass-bastion.yaml", {})
    values = {v["name"]: v["value"] for v in cluster["spec"]["topology"]["variables"]}
    declared = only("ClusterClass", blueprint)["spec"]["variables"]
    assert {v["name"] for v in declared if v["required"]} <= set(values)
    assert set(values) <= {v["name"] for v in declared}
    name = cluster["metadata"]["name"]
    template, access = only(kind, blueprint), values["bastion"].get("access")

    def value_of(operation):
        source = operation.get("valueFrom", {})
        if "variable" in source:
            return reduce(dict.__getitem__, source["variable"].split("."), values)
        if "template" in source:
            text = re.sub(r"\{\{ \.builtin\S+ \}\}", name, source["template"])
            gateway = values.get("natGatewayName", "")
            return yaml.safe_load(text.replace("{{ .natGatewayName }}", gateway))
        return operation["value"]

    enabled = {
        None: True,
        f'{{{{ eq .bastion.strategy "{values["bastion"]["strategy"]}" }}}}': True,
        "{{ if .bastion.access }}true{{ end }}": access,
        "{{ if .natGatewayName }}true{{ end }}": values.get("natGatewayName"),
        "{{ with .bastion.access }}{{ .certificates }}{{ end }}": access and access["certificates"],
    }
    for patch in only("ClusterClass", blueprint)["spec"]["patches"]:
        (definition,) = patch["definitions"]
        if enabled.get(patch.get("enabledIf")) and definition["selector"]["kind"] == kind:
            for operation in definition["jsonPatches"]:
                *path, last = operation["path"].split("/")[1:]
                holder = reduce(lambda at, k: at[int(k) if k.isdigit() else k], path, template)
                if last == "-":
                    holder.append(value_of(operation))
                else:
                    holder[last] = value_of(operation)
    return template["spec"]["template"]["spec"]


@pytest.mark.parametrize("name", ["azure-certificates", "machine", "control-plane"])
def test_the_class_makes_the_same_azure_cluster_as_the_plain_flavor(name):
    variables = KEYS | SOURCES | {"BASTION_STRATEGY": STRATEGIES[name], "BASTION_REPLICAS": "2"}
    made = patched("AzureClusterTemplate", only("Cluster", flavor("topology", **variables)))

    plain = only("AzureCluster", flavor(name, **variables))
    del plain["spec"]["resourceGroup"], plain["spec"]["networkSpec"]["vnet"]
    assert made == plain["spec"]
    assert_plans_cleanly([plain], STRATEGIES[name])


def gateway(spec):
    return spec["networkSpec"]["subnets"][1]["natGateway"]["name"]


@pytest.mark.parametrize("name", [*STRATEGIES, "topology"])
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"CLUSTER_NAME": "shop"}, "shop-node-natgw"),
        ({"AZURE_NAT_GATEWAY_NAME": "node-nat-gateway"}, "node-nat-gateway"),
    ],
    ids=["new", "old"],
)
def test_a_gateway_is_named_after_its_cluster_unless_it_keeps_a_name(name, variables, expected):
    objects = flavor(name, **variables)
    if name == "topology":
        assert gateway(patched("AzureClusterTemplate", only("Cluster", objects))) == expected
    else:
        assert gateway(only("AzureCluster", objects)["spec"]) == expected


def network_of(name, cluster, **variables):
    """A flavor's Cluster and AzureCluster, which are all that CAPZ needs to build a network."""
    objects = flavor(name, CLUSTER_NAME=cluster, **variables)
    if name != "topology":
        return [only("Cluster", objects), only("AzureCluster", objects)]
    made = network_of("machine", cluster)
    made[1]["spec"] = patched("AzureClusterTemplate", only("Cluster", objects))
    return made


def twice_each(**variables):
    names = [(name, f"{name}-{n}") for name in (*STRATEGIES, "topology") for n in (1, 2)]
    return {cluster: network_of(name, cluster, **variables) for name, cluster in names}


def clashing(*objects):
    plans = plan(*objects).json["bastions"]
    return [p["cluster"] for p in plans for w in p["warnings"] if w["reason"] == "NameClash"]


@pytest.mark.parametrize("variables", [{}, {"AZURE_RESOURCE_GROUP": "shared"}], ids=str)
def test_two_clusters_of_each_flavor_plan_without_a_clash(variables):
    objects = [obj for pair in twice_each(**variables).values() for obj in pair]
    assert len(plan(*objects).json["bastions"]) == 12
    assert clashing(*objects) == []


def test_plan_warns_of_all_but_one_cluster_with_the_old_gateway():
    clusters = twice_each(AZURE_NAT_GATEWAY_NAME="node-nat-gateway")
    assert clashing(*(obj for pair in clusters.values() for obj in pair)) == sorted(clusters)[1:]


def test_two_clusters_of_each_flavor_get_their_networks_in_one_namespace(site):
    clusters = twice_each(AZURE_SUBSCRIPTION_ID=site.subscription)
    for objects in clusters.values():
        for obj in objects:
            obj["metadata"]["namespace"] = site.namespace
        # Without a control plane no VM is built, and the jump VMs are tested above.
        objects[1]["spec"]["bastionSpec"].get("azureMachine", {}).update(replicas=0)
        site.start(objects, spec={"identityRef": IDENTITY_REF}, wait=False)

    def is_built(name):
        azure_cluster = site.get("AzureCluster", name)
        assert azure_cluster.get("status", {}).get("ready"), condition_of(azure_cluster, "Ready")
        return True

    for name in clusters:
        eventually(partial(is_built, name))
        subnet = site.azure(site.network(f"virtualNetworks/{name}-vnet/subnets/node-subnet", name))
        own = site.network(f"natGateways/{name}-node-natgw", name)
        assert subnet["properties"]["natGateway"]["id"] == own
    assert len(site.resources("bastionHosts")) == 4
    for name in clusters:
        site.delete("Cluster", name)
    for name in clusters:
        site.gone("Cluster", name)


def without_a_gateway_name(name):
    cluster = only("Cluster", flavor("topology", CLUSTER_NAME=name))
    assert cluster["spec"]["topology"]["variables"].pop()["name"] == "natGatewayName"
    return cluster


def test_a_cluster_of_the_released_class_keeps_its_gateway():
    """CAPZ would refuse a new name, and Cluster API would then apply no change at all."""
    cluster = without_a_gateway_name("demo")
    assert gateway(patched("AzureClusterTemplate", cluster)) == "node-nat-gateway"


def test_plan_warns_of_clusters_of_the_class_that_name_no_gateway():
    named = only("Cluster", flavor("topology", CLUSTER_NAME="named"))
    clusters = [named, *map(without_a_gateway_name, ("cart", "shop"))]
    assert clashing(*load("clusterclass-bastion.yaml", {}), *clusters) == ["shop"]


def test_no_patch_uses_an_index_that_cluster_api_refuses():
    patches = only("ClusterClass", load("clusterclass-bastion.yaml", {}))["spec"]["patches"]
    changes = [c for patch in patches for d in patch["definitions"] for c in d["jsonPatches"]]
    used = {(c["op"], step) for c in changes for step in c["path"].split("/") if step.isdigit()}
    assert used == {("add", "0")}


def test_the_class_writes_no_empty_key_which_would_fail_a_second_apply():
    objects = load("clusterclass-bastion.yaml", {})
    specs = [o["spec"]["template"]["spec"] for o in objects if o["kind"] == "AzureMachineTemplate"]
    assert ["sshPublicKey" in spec for spec in specs] == [False, False]


def test_the_class_can_be_applied_over_the_released_one():
    """CAPZ refuses any change to the spec of an AzureClusterTemplate."""
    template = only("AzureClusterTemplate", load("clusterclass-bastion.yaml", {}))
    assert gateway(template["spec"]["template"]["spec"]) == "node-nat-gateway"


@pytest.mark.parametrize("kind", ["KubeadmControlPlaneTemplate", "KubeadmConfigTemplate"])
def test_the_class_adds_the_trust_patch_only_for_a_cluster_that_asks(kind):
    def config():
        spec = patched(kind, cluster)
        return spec.get("kubeadmConfigSpec", spec)

    cluster = only("Cluster", flavor("topology"))
    assert node_trust.trusted_secret(config()) == "demo-bastion-ca"
    assert config()["files"][0]["path"] == "/etc/kubernetes/azure.json"

    del cluster["spec"]["topology"]["variables"][0]["value"]["access"]
    assert "capz-bastion" not in str(config())
    assert "access" not in patched("AzureClusterTemplate", cluster)["bastionSpec"]
    bastion = only("ClusterClass", load("clusterclass-bastion.yaml", {}))["spec"]["variables"][0]
    assert "default" not in bastion["schema"]["openAPIV3Schema"]["properties"]["access"]


def test_an_offline_plan_of_the_topology_asks_for_a_live_one():
    result = plan(*flavor("topology", **KEYS), *load("clusterclass-bastion.yaml", {}))
    assert {error["reason"] for error in result.json["errors"]} == {"NeedsLivePlan"}
