"""Each strategy from creation to removal, on a cluster that the real CAPZ builds."""

import pytest

from capz_bastion.api.raw import dig
from tests.capz import kubeadm
from tests.e2e.workload import names
from tests.support.keys import OTHER_KEY
from tests.support.lab import eventually
from tests.support.site import HOME, IN_OFFICE, JUMP_VM_KINDS, OFFICE, STRANGER, spec_for

WAY_IN = {
    "azureMachine": {"nsg": "demo-bastion-nsg", "to": "10.255.255.244"},
    "azureBastion": {"nsg": "demo-azure-bastion-nsg", "port": 443},
    "controlPlaneNode": {},
}


def start(site, **options):
    return kubeadm.bring_up(site.start(wait=False, **options))


def resync(site, provider):
    """Have CAPZ pass over the cluster and ASO write the vnet again, as both do regularly."""
    seen = len(provider.calls)
    site.patch("AzureCluster", site.name, {"metadata": {"annotations": {"resync": "now"}}})
    vnet = f"virtualnetworks.v1api20201101.network.azure.com/{site.name}-vnet"
    change = '{"spec": {"tags": {"resync": "now"}}}'
    patched = site.lab.kubectl("patch", vnet, "-n", site.namespace, "--type=merge", "-p", change)
    assert patched.returncode == 0, patched.stderr

    def sent(method, collection):
        return any(
            call.method == method and site.subscription in call.path
            for call in provider.calls[seen:]
            if call.path.split("/")[-2] == collection
        )

    eventually(lambda: sent("PUT", "virtualNetworks") and sent("GET", "loadBalancers"))
    site.quiet(3)


def ids(site):
    return set(site.snapshot())


@pytest.mark.parametrize("strategy", WAY_IN)
def test_a_bastion_is_built_survives_capz_admits_a_grant_and_is_removed(site, provider, strategy):
    start(site)
    before, their_rules = ids(site), site.rules()
    assert site.admits(STRANGER)

    status = site.converge(spec_for(strategy))

    assert [endpoint["ready"] for endpoint in status["endpoints"]] == [True]
    eventually(lambda: not site.admits(STRANGER))
    assert site.admits(IN_OFFICE, **WAY_IN[strategy])
    assert not site.admits(HOME, **WAY_IN[strategy])

    site.quiet(3)
    built, rules, seen = ids(site), site.rules(), len(provider.our_calls)
    resync(site, provider)
    site.pass_again()
    assert (ids(site), site.rules()) == (built, rules)
    assert {call.method for call in provider.our_calls[seen:]} == {"GET"}

    granted = site.lab.cli("grant", site.name, "--from", HOME, "-n", site.namespace)
    assert granted.returncode == 0, granted.stderr
    assert site.admits(HOME, **WAY_IN[strategy])
    [grant] = names(site.all("BastionGrant"))
    site.delete("BastionGrant", grant)
    site.gone("BastionGrant", grant)
    assert not site.admits(HOME, **WAY_IN[strategy])

    site.remove()

    assert (ids(site), site.rules()) == (before, their_rules)
    assert [site.ours(kind) for kind in JUMP_VM_KINDS] == [[], [], []]
    kubeadm.delete(site)
    assert site.resources() == []


def test_keys_and_strategies_change_through_the_azure_cluster_and_go_with_the_cluster(site):
    start(site)
    site.write_bastion_spec(spec_for("azureMachine"))
    [first] = site.ready()["endpoints"]

    site.write_bastion_spec(spec_for("azureMachine", sshPublicKeys=[OTHER_KEY]))
    site.condition("UpToDate", status="True")
    [second] = site.ready()["endpoints"]

    assert second["machine"] != first["machine"]
    assert (second["address"], second["hostKey"]) == (first["address"], first["hostKey"])
    eventually(lambda: site.azure(site.vm(first["machine"])) is None)

    site.write_bastion_spec(spec_for("controlPlaneNode"))
    eventually(lambda: site.azure(site.vm(second["machine"])) is None)
    assert site.ready()["strategy"] == "controlPlaneNode"

    site.write_bastion_spec(spec_for("azureMachine"))
    eventually(lambda: site.ready()["strategy"] == "azureMachine")
    kubeadm.delete(site)

    site.gone("Bastion")
    assert site.resources() == []


def test_in_a_region_without_zones_the_availability_set_goes_with_the_jump_vm(site):
    start(site, location="westcentralus")
    before = ids(site)

    site.converge(spec_for("azureMachine"))
    assert len(site.resources("availabilitySets")) == 2

    site.remove()
    assert ids(site) == before
    kubeadm.delete(site)


@pytest.mark.parametrize("strategy", WAY_IN)
def test_an_existing_vnet_is_left_as_it_was_when_the_cluster_goes(site, strategy):
    site.start_in_own_vnet(wait=False)
    theirs = site.azure(site.network("virtualNetworks/theirs"))["properties"]["subnets"]
    their_rules = site.rules()
    kubeadm.bring_up(site)

    site.converge(spec_for(strategy))
    assert len(site.rules()) > len(their_rules) or strategy != "controlPlaneNode"
    kubeadm.delete(site)

    site.gone("Bastion")
    assert sorted(r["name"] for r in site.resources()) == ["network", "their-nsg", "theirs"]
    left = site.azure(site.network("virtualNetworks/theirs"))["properties"]["subnets"]
    assert [subnet["name"] for subnet in left] == [subnet["name"] for subnet in theirs]
    assert site.rules() == their_rules


def test_a_private_cluster_gets_a_jump_vm_and_no_public_ssh(site):
    network = {
        "apiServerLB": {"type": "Internal"},
        "controlPlaneOutboundLB": {"frontendIPsCount": 1},
    }
    start(site, spec={"networkSpec": network})
    assert len(site.resources("privateDnsZones")) == 1

    [endpoint] = site.converge(spec_for("azureMachine"))["endpoints"]

    nic = site.azure(site.network(f"networkInterfaces/{endpoint['machine']}-nic"))
    [configuration] = nic["properties"]["ipConfigurations"]
    address = site.azure(configuration["properties"]["publicIPAddress"]["id"])
    assert address["properties"]["ipAddress"] == endpoint["address"]
    audit = site.lab.cli("audit", site.name, "-n", site.namespace, "--use-cluster-identity")
    assert audit.returncode == 0, audit.stdout
    assert OFFICE in audit.stdout
    kubeadm.delete(site)
    assert site.resources() == []


def test_a_host_that_capz_fails_to_build_is_reported_with_the_cause(site):
    """CAPZ's default range is a /27, and the fake holds ASO to the documented /26."""
    site.start(spec={"bastionSpec": {"azureBastion": {"sku": "Standard"}}}, wait=False)
    cause = "must be /26 or larger"
    eventually(lambda: cause in site.condition("HostsReady", "HostFailed")["message"])


def test_an_on_demand_bastion_has_a_vm_only_while_a_grant_needs_it(site):
    start(site)
    site.write(spec_for("azureMachine", onDemand={"idleAfter": "1m"}))
    site.condition("HostsReady", "Idle")
    assert len(site.resources("virtualMachines")) == 1

    granted = site.lab.cli("grant", site.name, "--from", HOME, "-n", site.namespace, timeout=300)

    assert granted.returncode == 0, granted.stderr
    [endpoint] = site.ready()["endpoints"]
    assert endpoint["ready"] and site.azure(site.vm(endpoint["machine"]))

    site.delete("BastionGrant", *names(site.all("BastionGrant")))
    eventually(lambda: site.azure(site.vm(endpoint["machine"])) is None)
    site.condition("HostsReady", "Idle")
    assert dig(site.get("Bastion"), "status", "endpoints")[0]["address"] == endpoint["address"]
    kubeadm.delete(site)
    assert site.resources() == []
