"""Names that CAPZ refuses, and names that two clusters in a namespace can't both have."""

import pytest

from capz_bastion.preview import clashes
from tests.support.plan import (
    CAPI,
    CAPZ,
    SUBSCRIPTION,
    azure_cluster,
    cluster,
    dump,
    jump,
    manifest,
    plan,
    run,
    with_metadata,
)

OTHER_SUBSCRIPTION = "22222222-2222-2222-2222-222222222222"
SUBNETS = "spec.networkSpec.subnets"


def subnet(vnet=None, **fields):
    nodes = {"name": "nodes", "role": "node"} | fields
    return {"networkSpec": {"vnet": vnet, "subnets": [nodes]}}


def gateway(name, **fields):
    return subnet(natGateway={"name": name}, **fields)


def vnet(name, **fields):
    return subnet({"name": name, **fields})


def host(**fields):
    return {"bastionSpec": {"azureBastion": fields}}


def pair(first, second=None):
    return azure_cluster(name="cart", **first), azure_cluster(name="shop", **(second or first))


def warned(result, reason="NameClash"):
    plans = result.json["bastions"]
    return [(p["cluster"], w) for p in plans for w in p["warnings"] if w["reason"] == reason]


def fields(*objects):
    return [(name, warning["field"]) for name, warning in warned(plan(*objects))]


def of_class(spec, *paths, names=("cart", "shop"), **class_spec):
    changes = [{"op": "add", "path": f"/spec/template/spec/{path}"} for path in paths]
    patch = {"selector": {"kind": "AzureClusterTemplate"}, "jsonPatches": changes}
    infrastructure = {"ref": {"kind": "AzureClusterTemplate", "name": "azure"}}
    class_spec |= {"infrastructure": infrastructure, "patches": [{"definitions": [patch]}]}
    template = {"spec": azure_cluster(**spec)["spec"]}
    return [
        *(manifest(CAPI, "Cluster", name, topology={"class": "standard"}) for name in names),
        manifest(CAPI, "ClusterClass", "standard", **class_spec),
        manifest(CAPZ, "AzureClusterTemplate", "azure", template=template),
    ]


def test_the_warning_names_the_line_both_resources_and_the_way_out():
    text = dump(*pair(gateway("nat")))
    result = run("-", stdin=text)

    [(name, warning)] = warned(result)
    assert (result.status, name, warning["level"]) == (0, "shop", "warning")
    assert text.splitlines()[warning["line"] - 1].strip() == "name: nat"
    assert warning["message"] == (
        "NAT gateway nat in resource group shop and cluster cart's NAT gateway nat in resource "
        "group cart both need the ASO object nat in this namespace, so CAPZ builds only one of them"
    )
    assert "a name of its own" in warning["fix"]
    assert run("-", "--strict", stdin=text).status == 1
    assert "NameClash" in run("-", stdin=text, output="text").output


@pytest.mark.parametrize(
    ("first", "second", "field"),
    [
        (gateway("nat"), None, f"{SUBNETS}[0].natGateway.name"),
        (gateway("way-out"), gateway("Way._Out_"), f"{SUBNETS}[0].natGateway.name"),
        ({}, gateway("cart-node-natgw"), f"{SUBNETS}[0].natGateway.name"),
        (subnet(), gateway("cart-node-natgw-1"), f"{SUBNETS}[0].natGateway.name"),
        (subnet(role="cluster"), gateway("cart-natgw"), f"{SUBNETS}[0].natGateway.name"),
        (vnet("net"), None, "spec.networkSpec.vnet.name"),
        ({}, vnet("cart-vnet"), "spec.networkSpec.vnet.name"),
        (
            subnet({"name": "a"}, name="b-c"),
            subnet({"name": "a-b"}, name="c"),
            f"{SUBNETS}[0].name",
        ),
        (host(name="door"), None, "spec.bastionSpec.azureBastion.name"),
        (host(), host(name="cart-azure-bastion"), "spec.bastionSpec.azureBastion.name"),
        (subnet(privateEndpoints=[{"name": "db"}]), None, f"{SUBNETS}[0].privateEndpoints[0].name"),
        ({"resourceGroup": "a.b"}, {"resourceGroup": "a_b"}, "spec.resourceGroup"),
        ({}, {"resourceGroup": "cart", "subscriptionID": OTHER_SUBSCRIPTION}, "spec.resourceGroup"),
        (
            vnet("one", resourceGroup="a.b"),
            vnet("two", resourceGroup="a_b"),
            "spec.networkSpec.vnet.resourceGroup",
        ),
    ],
)
def test_one_name_for_two_resources_is_one_warning(first, second, field):
    assert fields(*pair(first, second)) == [("shop", field)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, None),
        (host(), None),
        (subnet(), None),
        (vnet("hub", resourceGroup="network"), vnet("HUB", resourceGroup="Network")),
        (gateway("nat") | {"resourceGroup": "shared"}, None),
        ({"resourceGroup": "shared"}, {"resourceGroup": "shared", "subscriptionID": None}),
        (gateway("nat", role="control-plane"), None),
        (gateway("same"), vnet("same")),
        (subnet(id="existing"), gateway("cart-node-natgw-1")),
        (subnet(cidrBlocks=["10.1.0.0/16", "fd00::/64"]), gateway("cart-node-natgw-1")),
        (gateway("${NAME}"), None),
        (subnet(natGateway=[7], privateEndpoints=[7, {"name": {}}]), None),
    ],
)
def test_what_is_shared_on_purpose_or_not_at_all_gets_none(first, second):
    assert fields(*pair(first, second)) == []


@pytest.mark.parametrize(
    "metadata",
    [{"namespace": "other"}, {"annotations": {"cluster.x-k8s.io/managed-by": "terraform"}}],
)
def test_a_cluster_elsewhere_or_without_aso_objects_takes_no_name(metadata):
    cart, shop = pair(gateway("nat"))
    assert fields(with_metadata(cart, **metadata), shop) == []


def test_the_cluster_that_exists_keeps_the_name():
    cart, shop = pair(gateway("nat"))
    shop = with_metadata(shop, creationTimestamp="2026-01-01T00:00:00Z")
    assert [name for name, _ in fields(cart, shop)] == ["cart"]


def test_an_unknown_subscription_hides_no_clash_between_two_that_are_known():
    ids = {"aa": None, "bb": SUBSCRIPTION, "cc": OTHER_SUBSCRIPTION}
    objects = (azure_cluster(name=n, resourceGroup="rg", subscriptionID=s) for n, s in ids.items())
    [(name, warning)] = warned(plan(*objects))
    assert name == "cc"
    assert f"cluster bb's resource group rg in subscription {SUBSCRIPTION}" in warning["message"]


@pytest.mark.parametrize(
    "paths", [(), ("subscriptionID", "location"), ("networkSpec/subnets/0/securityGroup/name",)]
)
def test_a_name_in_a_class_clashes_even_if_the_rest_needs_a_live_plan(paths):
    objects = of_class(gateway("nat") | {"config": jump()}, *paths)
    assert fields(*objects) == [("shop", f"spec.template.{SUBNETS}[0].natGateway.name")]


@pytest.mark.parametrize(
    "path",
    [
        "networkSpec",
        "networkSpec/subnets/0/natGateway/name",
        "networkSpec/subnets/1",
        "resourceGroup",
    ],
)
def test_what_a_patch_may_set_is_not_compared(path):
    assert fields(*of_class(gateway("nat"), path)) == []


@pytest.mark.parametrize(
    ("schema", "written", "warns"),
    [({}, [], True), ({"default": "x"}, [], False), ({}, [{"name": "nat", "value": "x"}], False)],
)
def test_a_patch_that_needs_an_unset_variable_sets_nothing(schema, written, warns):
    declared = [{"name": "nat", "schema": {"openAPIV3Schema": schema}}]
    objects = of_class(gateway("nat"), "networkSpec", variables=declared)
    objects[1]["spec"]["topology"]["variables"] = written
    objects[2]["spec"]["patches"][0]["enabledIf"] = "{{ if .nat }}true{{ end }}"
    assert bool(fields(*objects)) == warns


def test_each_cluster_is_compared_with_one_other(monkeypatch):
    looks, path = [], clashes._Claim.path.fget
    monkeypatch.setattr(clashes._Claim, "path", property(lambda c: looks.append(1) or path(c)))

    def work(count):
        looks.clear()
        objects = (azure_cluster(name=f"c{n}", **gateway("nat")) for n in range(count))
        assert len(fields(*objects)) == count - 1
        return len(looks)

    assert work(200) < 11 * work(20)


@pytest.mark.parametrize(
    ("name", "refused"),
    [("a", True), ("a1", False), ("0" * 44, False), ("a" * 45, True), ("a.b", True)],
)
def test_capz_limits_the_name_of_the_azure_cluster_only(name, refused):
    found = warned(plan(azure_cluster(jump(), name)), "NameRefused")
    assert [warning["field"] for _, warning in found] == ["metadata.name"] * refused
    assert warned(plan(azure_cluster(jump()), cluster(name)), "NameRefused") == []


@pytest.mark.parametrize(
    ("template", "length", "refused"),
    [
        (None, 38, False),
        (None, 39, True),
        ("{{ .cluster.name }}", 44, False),
        ("{{.cluster.name}}", 45, True),
        ("{{ trunc 9 .cluster.name }}", 45, False),
    ],
)
def test_a_class_may_lengthen_the_name(template, length, refused):
    naming = {"infrastructureNamingStrategy": {"template": template}}
    result = plan(*of_class({"config": jump()}, names=["a" * length], **naming))
    assert result.steps()
    assert len(warned(result, "NameRefused")) == refused
