"""Each strategy from creation to removal, in CAPZ's vnet and in the user's own."""

from itertools import pairwise, permutations

import pytest

from capz_bastion.api import marks
from capz_bastion.api.raw import dig
from tests.support.flavors import UPSTREAM, flavor
from tests.support.lab import eventually
from tests.support.site import (
    HOME,
    IN_OFFICE,
    JUMP_VM_KINDS,
    STRANGER,
    WORKING_SPECS,
    Site,
    spec_for,
)


@pytest.fixture(params=["managed-vnet", "own-vnet"])
def cluster(request, site):
    return site.start() if request.param == "managed-vnet" else site.start_in_own_vnet()


def inbound_nsg_and_port(site, strategy):
    """The NSG and port that clients come in through."""
    return {
        "azureMachine": ("demo-bastion-nsg", 22),
        "azureBastion": ("demo-azure-bastion-nsg", 443),
        "controlPlaneNode": (site.control_plane_nsg, 22),
    }[strategy]


def let_in(site, strategy):
    nsg, port = inbound_nsg_and_port(site, strategy)
    return [source for source in (IN_OFFICE, HOME, STRANGER) if site.admits(source, nsg, port=port)]


@pytest.mark.parametrize("strategy", WORKING_SPECS)
def test_create_edit_drift_and_delete(cluster, strategy):
    before = cluster.snapshot()
    assert cluster.admits(STRANGER)

    status = cluster.converge(spec_for(strategy))
    assert status["strategy"] == strategy
    assert [(bool(e["address"]), e["ready"]) for e in status["endpoints"]] == [(True, True)]
    assert {c["type"]: c["status"] for c in status["conditions"]} == dict.fromkeys(
        ("Ready", "NetworkReady", "HostsReady", "UpToDate", "PublicSSHClosed"), "True"
    )
    assert let_in(cluster, strategy) == [IN_OFFICE]
    assert not cluster.admits(STRANGER)
    written = [request["path"].lower() for request in cluster.writes()]
    assert len(written) == len(set(written))

    edited = cluster.converge(spec_for(strategy, allowedCIDRs=[HOME]))
    assert let_in(cluster, strategy) == [HOME]
    assert edited["endpoints"] == status["endpoints"]

    converged = cluster.snapshot()
    nsg, _ = inbound_nsg_and_port(cluster, strategy)
    allow = next(r for label, r in cluster.our_rules(nsg).items() if label.endswith("_allow"))
    widened = allow | {"sourceAddressPrefix": "*"}
    cluster.put(cluster.rule_id(allow["name"], nsg), {"properties": widened})
    cluster.destroy(cluster.rule_id(cluster.our_rules()["close_deny"]["name"]))
    cluster.nudge()
    eventually(lambda: cluster.snapshot() == converged)

    cluster.remove()
    assert cluster.snapshot() == before
    assert [obj for kind in (*JUMP_VM_KINDS, "Machine") for obj in cluster.ours(kind)] == []
    assert cluster.writes()[-1]["path"].endswith("_close_deny")
    assert cluster.events("ReopensSSH")


def test_every_switch_is_one_edit_that_leaves_nothing_over(cluster):
    before = cluster.snapshot()
    machine, host, node = WORKING_SPECS
    tour = [machine, host, node, machine, node, host, machine]
    assert set(pairwise(tour)) == set(permutations(WORKING_SPECS, 2))
    held = {}
    for strategy in tour:
        cluster.converge(spec_for(strategy))
        assert let_in(cluster, strategy) == [IN_OFFICE]
        lasting = {key for key in cluster.snapshot() if "demo-bastion-0-" not in key}
        holding = (
            lasting,
            set(cluster.our_rules()),
            [len(cluster.ours(kind)) for kind in JUMP_VM_KINDS],
        )
        assert held.setdefault(strategy, holding) == holding
    assert held[node] == (set(before), {"nodes_allow", "close_deny"}, [0, 0, 0])
    deny = [w["method"] for w in cluster.writes() if w["path"].endswith("_close_deny")]
    assert deny == ["PUT"]
    cluster.remove()
    assert cluster.snapshot() == before


def test_the_old_strategy_stays_until_the_new_one_is_ready(site):
    site.start().converge(spec_for("controlPlaneNode"))
    lift = site.fault(
        "bastionHosts", method="PUT", status=403, code="RequestDisallowedByPolicy", times=None
    )
    site.write(spec_for("azureBastion"))
    site.condition(reason="RequestDisallowedByPolicy")
    assert site.admits(IN_OFFICE)
    lift()
    site.ready()
    assert not site.admits(IN_OFFICE)


@pytest.mark.parametrize("strategy", ["azureMachine", "controlPlaneNode"])
def test_bastion_spec_can_be_added_removed_and_added_again(cluster, strategy):
    before = cluster.snapshot()
    for _ in range(2):
        cluster.write_bastion_spec(spec_for(strategy))
        assert cluster.ready()["strategy"] == strategy
        owners = cluster.get("Bastion")["metadata"]["ownerReferences"]
        assert [(owner["kind"], owner["name"]) for owner in owners] == [("Cluster", "demo")]
        cluster.write_bastion_spec({})
        cluster.gone("Bastion")
        assert cluster.snapshot() == before
    managers = {
        entry["manager"] for entry in cluster.get("AzureCluster")["metadata"]["managedFields"]
    }
    assert "capz-bastion" not in managers


def test_an_empty_bastion_spec_builds_nothing(site):
    site.start(bastion={})
    site.quiet()
    assert site.all("Bastion") == []
    assert site.requests() == []


def test_we_build_the_azure_bastion_of_a_cluster_that_capz_does_not_manage(site):
    before = site.start().snapshot()
    site.patch("AzureCluster", "demo", {"metadata": {"annotations": {marks.MANAGED_BY: "us"}}})
    site.write_bastion_spec(CAPZ_HOST)
    assert site.ready()["endpoints"][0]["tunneling"]
    assert [host["tags"][marks.OWNER_TAG] for host in site.resources("bastionHosts")] == [
        f"{site.namespace}/demo"
    ]
    site.write_bastion_spec({})
    site.gone("Bastion")
    assert site.snapshot() == before


CAPZ_HOST = {
    "azureBastion": {
        "sku": "Standard",
        "enableTunneling": True,
        "subnet": {
            "name": "AzureBastionSubnet",
            "role": "bastion",
            "cidrBlocks": ["10.255.255.192/26"],
            "securityGroup": {"name": "host-nsg"},
        },
    }
}


def test_where_capz_builds_the_host_we_create_only_its_nsg(site):
    site.start(bastion=CAPZ_HOST)
    status = site.ready()
    assert [write["path"].rpartition("/")[2] for write in site.writes()] == ["host-nsg"]
    assert len(site.our_rules("host-nsg")) == 8
    assert status["endpoints"][0]["name"] == "demo-azure-bastion"
    assert site.admits(STRANGER), "installing us must not change who reaches a cluster"
    assert site.condition("PublicSSHClosed")["reason"] == "NotRequested"

    site.patch("AzureCluster", "demo", {"spec": {"bastionSpec": {"closePublicSSH": True}}})
    site.condition("PublicSSHClosed", status="True")
    assert not site.admits(STRANGER)


def test_a_bastion_can_coexist_with_the_host_that_capz_builds(site):
    site.write(spec_for("azureMachine"))
    site.start(bastion={"azureBastion": {}})
    site.ready()
    copy = eventually(lambda: [b for b in site.all("Bastion") if "azureBastion" in b["spec"]])[0]
    assert copy["metadata"]["name"].startswith("demo-")
    status = site.ready(copy["metadata"]["name"])
    assert {warning["reason"] for warning in status["warnings"]} == {"SubnetTooSmall", "PortalOnly"}
    assert not site.admits(STRANGER)


@pytest.mark.parametrize("strategy", WORKING_SPECS)
def test_deleting_the_cluster_leaves_only_what_was_not_its_own(cluster, strategy):
    cluster.converge(spec_for(strategy))
    cluster.delete("Cluster")
    cluster.gone("Cluster")
    cluster.gone("Bastion")
    left = {resource["name"] for resource in cluster.resources()}
    if cluster.network_group == "network":
        assert left == {"network", "theirs", "their-nsg"}
        assert list(cluster.rules()) == ["their-ssh"]
        assert len(cluster.resources("virtualNetworks")[0]["properties"]["subnets"]) == 2
    else:
        assert left == set()


FLAVORS = ["default", "private", "ipv6", "dual-stack", "machinepool", "azure-bastion"]
WITH_CAPZ_HOST = ("private", "azure-bastion")


@pytest.mark.skipif(UPSTREAM is None, reason="CAPZ's templates are not beside the repository")
@pytest.mark.parametrize("name", FLAVORS)
def test_each_upstream_flavor_converges_with_each_strategy(site, name):
    site.start(
        flavor(name, cluster="demo", namespace=site.namespace, subscription_id=site.subscription)
    )
    written = "written" if name in WITH_CAPZ_HOST else "demo"
    if name in WITH_CAPZ_HOST:
        assert site.ready()["strategy"] == "azureBastion"
    for strategy in WORKING_SPECS:
        if name not in WITH_CAPZ_HOST and strategy != "azureBastion":
            site.write_bastion_spec(spec_for(strategy))
        elif strategy != "azureBastion" or name not in WITH_CAPZ_HOST:
            site.write(spec_for(strategy), written)
        else:
            continue
        (endpoint,) = site.ready(written)["endpoints"]
        site.condition("PublicSSHClosed", status="True", name=written)
        private = name == "private" and strategy == "controlPlaneNode"
        assert endpoint["address"].startswith("10.") == private
        if name in ("ipv6", "dual-stack"):
            assert not site.admits("2001:db8::1", to="2001:1234:5678:9abc::4")
        if dig(site.get("AzureCluster"), "spec", "bastionSpec", strategy):
            site.write_bastion_spec({})
            site.gone("Bastion")
        else:
            site.remove(written)


def test_converged_bastions_write_nothing_on_resync_or_restart(lab, site):
    sites = [site, Site(lab), Site(lab), Site(lab)]
    sites[0].start(bastion=spec_for("azureMachine", replicas=2))
    sites[1].start(bastion=spec_for("controlPlaneNode"))
    sites[2].start(bastion=CAPZ_HOST)
    sites[3].start_in_own_vnet().write(spec_for("azureBastion"))
    for each in sites:
        each.ready()
        each.quiet()
    before = [(each.writes(), each.versions()) for each in sites]

    def vnet_reads(each):
        return sum("/virtualnetworks/" in r["path"].lower() for r in each.requests())

    for each in sites:
        seen = vnet_reads(each)
        lab.start_controller("--resync", "1", "--namespace", each.namespace)
        eventually(lambda each=each, seen=seen: vnet_reads(each) >= seen + 3)
    assert [(each.writes(), each.versions()) for each in sites] == before
