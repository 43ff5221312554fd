"""What the sandbox can't show: scale sets, absent CRDs, narrow rights and spreadsheets."""

import base64
import csv
import io

import pytest

from capz_bastion.api import marks
from capz_bastion.audit.exposure import doors_of
from capz_bastion.audit.formats import as_csv
from capz_bastion.audit.keys import find_holders
from capz_bastion.audit.leftovers import leftovers_in
from capz_bastion.audit.machines import Machine, find_machines
from capz_bastion.audit.objects import KUBEADM_CONFIG, MACHINE_POOL, Objects
from capz_bastion.audit.reader import Listings, Survey
from capz_bastion.audit.report import ClusterReport, Leftover, Report
from capz_bastion.cli.audit import show_progress
from capz_bastion.clients.kube.kinds import AZURE_MACHINE_POOL, BASTION, MACHINE
from capz_bastion.errors import BastionError
from capz_bastion.model.capi import AzureCluster
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.keys import PublicKey
from capz_bastion.reconcile.observe import Observer
from tests.support.keys import KEY
from tests.support.network import GROUP, Network, allow

OWNER = ClusterKey("team", "demo")
SCALE_SET = f"{GROUP}/providers/Microsoft.Compute/virtualMachineScaleSets/pool"
NICS = f"{GROUP}/providers/Microsoft.Network/networkInterfaces"


class Lists:
    """An Azure that answers these lists, and refuses all others."""

    def __init__(self, lists):
        self.lists = lists

    async def list(self, path, query=""):
        if path not in self.lists:
            raise BastionError("AuthorizationFailed", f"listing {path}")
        return self.lists[path]


def surveyed(lists):
    spec = {"subscriptionID": "s", "networkSpec": {"vnet": {"name": "vnet"}}}
    cluster = AzureClusterInfo.of(AzureCluster(metadata={"name": "demo"}, spec=spec))
    observer = Observer(None, None, None, OWNER, "s")
    return Survey(OWNER, cluster, Lists(lists), observer, Listings())


def with_pool():
    metadata = {"namespace": "team", "name": "pool", "labels": {marks.CLUSTER_NAME: "demo"}}
    template = {"sshPublicKey": base64.b64encode(KEY.encode()).decode()}
    objects = Objects()
    objects.add(AZURE_MACHINE_POOL, [{"metadata": metadata, "spec": {"template": template}}])
    return objects


def held_by(vm_id, nic, **fields):
    return nic | fields | {"properties": nic["properties"] | {"virtualMachine": {"id": vm_id}}}


async def test_a_pools_instances_have_doors_and_keys():
    network, instance = Network([allow("*")]), f"{SCALE_SET}/virtualMachines/7"
    network.forward(outer=50007)
    view = {"instanceView": {"statuses": [{"code": "PowerState/running"}]}}
    lists = {
        NICS: [],
        f"{SCALE_SET}/networkInterfaces": [held_by(instance, network.nic)],
        f"{SCALE_SET}/virtualMachines": [{"id": instance, "properties": view}],
    }
    survey = surveyed(lists)

    (machine,) = await find_machines(survey, with_pool())
    (door,) = (d for d in doors_of(machine, network.look_up) if d.exposure == "world")
    assert (door.machine, door.port, door.address_port) == ("pool_7", 22, 50007)
    fingerprint = PublicKey(*KEY.split()).fingerprint
    (holder,) = await find_holders(survey, with_pool(), [machine], fingerprint)
    assert (holder.trust, holder.power, holder.evidence) == (
        "trusted",
        "running",
        "AzureMachinePool",
    )
    assert survey.problems == []


async def test_a_pool_that_cannot_be_read_is_unknown():
    survey = surveyed({NICS: []})
    (machine,) = await find_machines(survey, with_pool())
    assert {door.exposure for door in doors_of(machine, {}.get)} == {"unknown"}
    assert "pool" in survey.problems[0].cause


async def test_a_shared_resource_group_is_divided_by_tag_then_by_vnet():
    nic, vms = Network().nic, f"{GROUP}/providers/Microsoft.Compute/virtualMachines"
    nics = [
        held_by(f"{vms}/{name}", nic, tags={marks.CAPZ_OWNER_TAG_PREFIX + name: "owned"})
        for name in ("demo", "other")
    ]
    nics += [held_by(f"{vms}/by-hand", nic), held_by(f"{vms}/far", nic | {"properties": {}}), nic]
    found = await find_machines(surveyed({NICS: nics}), Objects())
    assert [machine.name for machine in found] == ["by-hand", "demo"]


@pytest.mark.parametrize(
    ("sources", "exposure"),
    [
        (["203.0.113.0/24"], "restricted"),
        (["0.0.0.0/1", "128.0.0.0/1"], "world"),
        (["AzureCloud"], "unknown"),
        (["10.0.0.0/8"], "closed"),
    ],
)
def test_a_public_doors_exposure(sources, exposure):
    network = Network(list(map(allow, sources)))
    network.attach(4)
    doors = doors_of(Machine("vm", "", [network.nic]), network.look_up)
    assert {d.port: d.exposure for d in doors if d.address == "20.0.0.1"} == {
        22: exposure,
        3389: "closed",
    }


async def test_a_machines_second_nic_counts_wherever_it_lies():
    nic, vm = Network().nic, f"{GROUP}/providers/Microsoft.Compute/virtualMachines/node"
    nics = [held_by(vm, nic), held_by(vm, {"id": f"{NICS}/second", "properties": {}})]
    (machine,) = await find_machines(surveyed({NICS: nics}), Objects())
    assert machine.nics == nics


def exposure_of(network):
    network.attach(4)
    doors = doors_of(Machine("vm", "", [network.nic]), network.look_up)
    return next(d.exposure for d in doors if (d.address, d.port) == ("20.0.0.1", 22))


@pytest.mark.parametrize(
    ("source", "exposure"),
    [("0.0.0.0/0 ", "world"), ("", "unknown"), ("1.0.0.0-99.0.0.0", "unknown")],
)
def test_an_oddly_spelt_source_is_no_crash(source, exposure):
    assert exposure_of(Network([allow(source)])) == exposure


@pytest.mark.parametrize(
    ("prefix", "hop", "rules", "exposure"),
    [
        ("0.0.0.0/0", "Internet", [], "unknown"),
        ("0.0.0.0/0", "Internet", [allow("*") | {"access": "Deny"}], "closed"),
        ("0.0.0.0/0", "VirtualAppliance", [], "closed"),
        ("AzureMonitor", "Internet", [], "closed"),
    ],
)
def test_a_route_may_widen_the_virtual_network_tag(prefix, hop, rules, exposure):
    network = Network(rules)
    route = {"properties": {"addressPrefix": prefix, "nextHopType": hop}}
    network.resources["table"] = {"properties": {"routes": [route]}}
    vnet = network.look_up(f"{GROUP}/providers/Microsoft.Network/virtualNetworks/vnet")
    vnet["properties"]["subnets"][0]["properties"]["routeTable"] = {"id": "table"}
    assert exposure_of(network) == exposure


KEYS = "/home/capi/.ssh/authorized_keys"


@pytest.mark.parametrize(
    ("spec", "trust"),
    [
        ({"files": [{"path": KEYS, "content": KEY}]}, ["trusted"]),
        ({"files": [{"path": KEYS, "contentFrom": {"secret": {"name": "keys"}}}]}, ["unknown"]),
        ({"files": [{"path": KEYS, "content": "H4sI", "encoding": "gzip+base64"}]}, ["unknown"]),
        ({"files": [{"path": "/etc/azure.json", "contentFrom": {"secret": {"name": "a"}}}]}, []),
        ({"preKubeadmCommands": [f"echo '{KEY}' >> {KEYS}"]}, ["trusted"]),
        ({"postKubeadmCommands": [f"curl keys.example >> {KEYS}"]}, ["unknown"]),
        ({"ignition": {"containerLinuxConfig": {"additionalConfig": f"- {KEY}"}}}, ["trusted"]),
    ],
)
async def test_a_key_in_bootstrap_data_is_found_or_doubted(spec, trust):
    metadata = {"namespace": "team", "name": "pool", "labels": {marks.CLUSTER_NAME: "demo"}}
    bootstrap = {"configRef": {"kind": "KubeadmConfig", "name": "pool"}}
    template = {"spec": {"infrastructureRef": {"name": "pool"}, "bootstrap": bootstrap}}
    objects, instance = Objects(), f"{SCALE_SET}/virtualMachines/7"
    objects.add(AZURE_MACHINE_POOL, [{"metadata": metadata}])
    objects.add(MACHINE_POOL, [{"metadata": metadata, "spec": {"template": template}}])
    objects.add(KUBEADM_CONFIG, [{"metadata": metadata, "spec": spec}])
    vm = {"id": instance, "properties": {"instanceView": {"statuses": []}}}
    survey = surveyed({f"{SCALE_SET}/virtualMachines": [vm]})
    machines = [Machine("pool_7", instance, [Network().nic])]
    holders = await find_holders(survey, objects, machines, PublicKey(*KEY.split()).fingerprint)
    assert [holder.trust for holder in holders] == trust


async def test_an_absent_kind_is_empty_but_a_forbidden_one_is_not():
    class Kube:
        async def list(self, kind, namespace):
            raise BastionError("NotInstalled" if kind is BASTION else "KubernetesForbidden", "no")

    objects = Objects()
    await objects.read(Kube(), [BASTION, MACHINE], None)
    assert objects.of(BASTION, OWNER) == []
    with pytest.raises(BastionError):
        objects.of(MACHINE, OWNER)


def test_with_one_namespace_in_sight_no_other_namespaces_things_are_leftovers():
    def nsg(name, owner):
        rules = [{"name": ClusterKey("else", "gone").rule_name("close", "deny"), "id": "rule"}]
        found = {"id": f"{GROUP}/providers/Microsoft.Network/networkSecurityGroups/{name}"}
        tags = {"tags": {marks.OWNER_TAG: owner}}
        return found | tags | {"name": name, "properties": {"securityRules": rules}}

    nsgs = [nsg("a", "team/gone"), nsg("b", "else/gone"), nsg("c", "team/demo")]
    assert [left.owner for left in leftovers_in(nsgs, [OWNER], "team")] == ["team/gone"]
    everywhere = leftovers_in(nsgs, [OWNER], None)
    assert [left.owner for left in everywhere] == ["team/gone", "else/gone", ""]


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", "\r\n=1", "\uff1d1", '=",1']
)
def test_a_cell_is_never_a_formula(text):
    report = Report([ClusterReport(OWNER)], [Leftover("PublicIP", "ip", "g", f"{text}/x", "id")])
    _, row = csv.DictReader(io.StringIO(as_csv(report)))
    assert row["namespace"][0] == "'" and row["namespace"].endswith(text.strip())


def test_a_log_hears_of_a_large_fleet_in_ten_steps(capsys):
    for total in (3, 500):
        for done in range(1, total + 1):
            show_progress(done, total)
    lines = capsys.readouterr().err.splitlines()
    assert lines == [f"Audited {done} of 500 clusters" for done in range(50, 501, 50)]
