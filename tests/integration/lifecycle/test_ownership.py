"""What we own, what we borrow, and what we leave alone."""

import json

from capz_bastion.api import marks
from tests.support.lab import eventually
from tests.support.site import IN_OFFICE, JUMP_VM_KINDS, STATIC_IP, STRANGER, Site, spec_for

EAST = {"location": "eastus"}


def jump(**fields):
    return spec_for("azureMachine", **fields)


def test_what_the_user_names_is_borrowed_and_survives(site):
    site.start_in_own_vnet()
    theirs = site.put(site.network("publicIPAddresses/theirs"), STATIC_IP)
    table = site.put(site.network("routeTables/firewall"), EAST)
    before = site.snapshot()
    borrowed = {
        "publicIP": {"name": "theirs"},
        "securityGroup": {"name": "their-nsg"},
        "subnet": {"routeTable": {"name": "firewall"}},
    }
    site.converge(jump(**borrowed))
    (endpoint,) = site.converge(jump(**borrowed, vmSize="Standard_B2s"))["endpoints"]
    assert endpoint["address"] == theirs["properties"]["ipAddress"]
    subnet = site.azure(site.network("virtualNetworks/theirs/subnets/demo-bastion-subnet"))[
        "properties"
    ]
    assert subnet["routeTable"]["id"].lower() == table["id"].lower()
    targets = {r["destinationAddressPrefix"] for r in site.our_rules().values()}
    assert targets == {"172.16.0.0/24", subnet["addressPrefix"]}
    assert site.admits(IN_OFFICE, to="172.16.255.244")
    assert not site.admits(STRANGER, to="172.16.255.244")
    assert site.admits(STRANGER, to="172.16.1.4"), "the nodes' subnet is none of our business"
    site.remove()
    assert site.snapshot() == before


def test_in_a_borrowed_subnet_rules_follow_our_vms_and_our_nsg_comes_off_again(site):
    site.start(workers=1)
    empty = site.network("virtualNetworks/demo-vnet/subnets/spare")
    site.put(empty, {"properties": {"addressPrefix": "10.9.0.0/24"}})
    before = site.snapshot()
    site.converge(jump(subnet={"name": "demo-node-subnet"}))
    assert {r["destinationAddressPrefix"] for r in site.our_rules("demo-node-nsg").values()} == {
        "10.1.0.5/32"
    }

    site.converge(jump(subnet={"name": "spare"}))
    assert site.our_rules("demo-node-nsg") == {}
    assert site.azure(empty)["properties"]["networkSecurityGroup"]["id"].endswith(
        "/demo-bastion-nsg"
    )
    site.remove()
    assert site.snapshot() == before


def test_an_existing_azure_bastion_subnet_is_borrowed(site):
    site.start()
    subnet = site.network("virtualNetworks/demo-vnet/subnets/AzureBastionSubnet")
    site.put(subnet, {"properties": {"addressPrefix": "10.9.0.0/26"}})
    before = site.snapshot()
    site.converge(spec_for("azureBastion", sku="Standard"))
    writes = site.writes()
    site.write(spec_for("azureBastion", sku="Basic"))
    assert "remove" in site.condition(reason="Immutable")["message"]
    assert site.writes() == writes
    site.remove()
    assert site.snapshot() == before


def test_a_name_that_we_would_have_chosen_is_not_ours_until_it_has_our_tag(site):
    site.start(spec={"additionalTags": {"team": "a", marks.OWNER_TAG: "someone/else"}})
    ip_id = site.network("publicIPAddresses/demo-bastion-pip")
    theirs = site.put(ip_id, STATIC_IP)
    site.write(jump())
    assert (
        f"{marks.OWNER_TAG}={site.namespace}/demo" in site.condition(reason="NotOwned")["message"]
    )
    assert site.writes() == []

    ours = {marks.OWNER_TAG: f"{site.namespace}/demo"}
    site.put(ip_id, STATIC_IP | {"tags": ours | {"policy": "x"}})
    site.nudge()
    assert site.ready()["endpoints"][0]["address"] == theirs["properties"]["ipAddress"]
    assert site.azure(ip_id)["tags"] == ours | {"policy": "x", "team": "a"}
    site.patch("AzureCluster", "demo", {"spec": {"additionalTags": {"team": None, "cost": "b"}}})
    eventually(lambda: site.azure(ip_id)["tags"] == ours | {"policy": "x", "cost": "b"})
    site.remove()
    assert site.azure(ip_id) is None


def test_a_forged_inventory_deletes_nothing(lab, site):
    site.start().converge(jump())
    spare = site.network("virtualNetworks/demo-vnet/subnets/spare")
    site.put(spare, {"properties": {"addressPrefix": "10.9.0.0/24"}})
    loose = site.put(site.network("publicIPAddresses/loose"), STATIC_IP)["id"]
    victims = json.loads(site.get("Bastion")["metadata"]["annotations"][marks.RECORD])
    before = site.snapshot()

    forger = Site(lab).start()
    forger.create("Secret", "precious", stringData={"a": "b"})
    node_subnet = site.network("virtualNetworks/demo-vnet/subnets/demo-node-subnet")
    node_nsg = site.network("networkSecurityGroups/demo-node-nsg")
    victims["claims"] += [
        {"kind": "Subnet", "id": spare, "part": "jump"},
        {
            "kind": "Subnet",
            "id": node_subnet,
            "part": "jump",
            "holds": "attachment",
            "linked": node_nsg,
        },
        {"kind": "PublicIP", "id": loose, "part": "jump"},
        {"kind": "PublicIP", "id": site.group(), "part": "jump"},
        {"kind": "PublicIP", "id": f"{loose}/../../virtualNetworks/demo-vnet", "part": "jump"},
        {"kind": "Secret", "id": "precious", "part": "jump"},
    ]
    metadata = {"annotations": {marks.RECORD: json.dumps(victims)}}
    forger.create(
        "Bastion", "demo", metadata, spec={"clusterName": "demo", **spec_for("controlPlaneNode")}
    )
    forger.ready()
    forger.remove()
    assert site.snapshot() == before
    assert forger.get("Secret", "precious")


def test_an_inventory_of_a_newer_release_stops_everything(site):
    site.start().converge(spec_for("controlPlaneNode"))
    writes = site.writes()
    site.patch("Bastion", "demo", {"metadata": {"annotations": {marks.RECORD: '{"version":2}'}}})
    site.write(jump())
    site.condition(reason="InvalidRecord")
    assert site.writes() == writes


def test_a_second_bastion_gets_a_conflict_and_touches_nothing(site):
    site.start().converge(spec_for("controlPlaneNode"))
    converged = site.snapshot()
    site.write(jump(), "a-second")
    assert "Bastion demo" in site.condition(reason="Conflict", name="a-second")["message"]
    site.remove("a-second")
    assert site.snapshot() == converged


def test_removal_waits_while_a_foreign_resource_uses_ours(site):
    site.start().converge(jump())
    subnet = {"id": site.network("virtualNetworks/demo-vnet/subnets/demo-bastion-subnet")}
    configs = [{"name": "a", "properties": {"subnet": subnet}}]
    squatter = site.put(
        site.network("networkInterfaces/squatter"),
        EAST | {"properties": {"ipConfigurations": configs}},
    )
    site.delete("Bastion")
    assert "squatter" in site.condition(reason="InUse")["message"]
    assert not site.admits(STRANGER)
    site.destroy(squatter["id"])
    site.nudge()
    site.gone("Bastion")


def test_two_clusters_share_a_vnet_and_an_nsg(lab, site):
    site.start_in_own_vnet()
    other = Site(lab, "other", subscription=site.subscription)
    network = site.get("AzureCluster")["spec"]["networkSpec"]
    roles = {"control-plane": "node", "node": "control-plane"}
    subnets = [
        {"name": s["name"], "role": roles[s["role"]], "cidrBlocks": s["cidrBlocks"]}
        for s in network["subnets"]
    ]
    other.start(spec={"networkSpec": {"vnet": network["vnet"], "subnets": subnets}})
    before = site.snapshot()
    for each in (site, other):
        each.write(jump())
    site.ready(), other.ready()
    assert not site.admits(STRANGER, to="172.16.1.4")

    other.write(jump(securityGroup={"name": "demo-bastion-nsg"}))
    assert f"{site.namespace}/demo" in other.condition(reason="NotOwned")["message"]
    other.remove()
    assert site.admits(STRANGER, to="172.16.1.4")
    assert not site.admits(STRANGER)
    site.remove()
    assert site.snapshot() == before


def test_a_pause_and_a_copy_with_new_uids_keep_addresses_and_host_keys(site):
    site.start(bastion=jump(replicas=2))
    first = site.ready()
    site.patch("Cluster", "demo", {"spec": {"paused": True}})
    site.patch("AzureCluster", "demo", {"spec": {"bastionSpec": jump(replicas=3)}})
    site.pass_again()
    writes, versions = site.writes(), site.versions()
    site.pass_again()
    assert {key: v for key, v in site.versions().items() if v != versions.get(key)}.keys() == {
        ("Bastion", "demo")
    }
    assert site.get("Bastion")["spec"]["azureMachine"]["replicas"] == 2

    moved = [("Bastion", site.get("Bastion")), *(("Secret", s) for s in site.ours("Secret"))]
    for kind, obj in moved:
        name = obj["metadata"]["name"]
        site.patch(kind, name, {"metadata": {"annotations": {marks.DELETE_FOR_MOVE: ""}}})
        site.delete(kind, name)
        site.gone(kind, name)
    for kind, obj in moved:
        kept = {key: obj["metadata"].get(key) for key in ("labels", "annotations", "finalizers")}
        kept["ownerReferences"] = [
            o for o in obj["metadata"]["ownerReferences"] if o["kind"] == "Cluster"
        ]
        fields = {key: obj[key] for key in ("spec", "data", "type") if key in obj}
        site.create(kind, obj["metadata"]["name"], kept, **fields)
    site.patch("AzureCluster", "demo", {"spec": {"bastionSpec": jump(replicas=2)}})
    site.patch("Cluster", "demo", {"spec": {"paused": False}})
    assert site.ready()["endpoints"] == first["endpoints"]
    assert site.writes() == writes


def test_nothing_is_created_for_a_paused_cluster(site):
    site.start().patch("Cluster", "demo", {"spec": {"paused": True}})
    site.patch("AzureCluster", "demo", {"spec": {"bastionSpec": spec_for("controlPlaneNode")}})
    site.quiet()
    assert site.all("Bastion") == []
    site.patch("Cluster", "demo", {"spec": {"paused": False}})
    site.ready()


def test_applying_the_same_azure_cluster_again_causes_no_write(site):
    site.start(bastion=jump()).ready()
    site.quiet()
    writes, versions = site.writes(), site.versions()
    metadata = {"name": "demo", "namespace": site.namespace}
    for round_ in range(2):
        metadata["annotations"] = {"applied": str(round_)}
        applied = site.kind("AzureCluster").manifest(
            metadata, spec={"location": "eastus", "bastionSpec": jump()}
        )
        flags = "--server-side", "--force-conflicts", "--field-manager=capi-topology"
        assert (
            site.lab.kubectl("apply", *flags, "-f", "-", stdin=json.dumps(applied)).returncode == 0
        )
        site.quiet()
    assert site.writes() == writes
    changed = {key for key, version in site.versions().items() if version != versions.get(key)}
    assert changed == {("AzureCluster", "demo")}
    assert [len(site.ours(kind)) for kind in JUMP_VM_KINDS] == [2, 1, 1]


def test_a_new_subnet_behind_a_borrowed_nsg_leaves_no_old_one(site):
    before = site.start_in_own_vnet().snapshot()
    shared = {"securityGroup": {"name": "their-nsg"}}
    site.converge(jump(**shared))
    site.converge(jump(**shared, subnet={"name": "second"}))
    (vnet,) = site.resources("virtualNetworks")
    assert {subnet["name"] for subnet in vnet["properties"]["subnets"]} == {
        "control-plane",
        "node",
        "second",
    }
    site.remove()
    assert site.snapshot() == before


def test_orphan_counts_also_in_the_edit_that_removes_the_strategy(site):
    site.start(bastion=jump()).ready()
    standing = site.snapshot()
    site.patch(
        "AzureCluster",
        "demo",
        {"spec": {"bastionSpec": {"azureMachine": None, "deletionPolicy": "Orphan"}}},
    )
    site.gone("Bastion")
    eventually(lambda: len(site.ours("Secret")[0]["metadata"]["ownerReferences"]) == 1)
    assert site.snapshot() == standing
    assert [len(site.ours(kind)) for kind in JUMP_VM_KINDS] == [2, 1, 1]
