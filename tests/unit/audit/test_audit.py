"""Audit cases that the sandbox can't produce: scale sets, missing CRDs, denied reads and CSV."""

import base64
import csv
import io

import pytest

from capz_bastion.api import marks
from capz_bastion.audit.exposure import access_paths
from capz_bastion.audit.formats import as_csv
from capz_bastion.audit.keys import find_holders
from capz_bastion.audit.leftovers import leftovers_in
from capz_bastion.audit.machines import AuditedMachine, find_machines
from capz_bastion.audit.objects import KUBEADM_CONFIG, MACHINE_POOL, ObjectIndex
from capz_bastion.audit.reader import ClusterReader, ListCache
from capz_bastion.audit.report import AuditReport, ClusterAudit, Leftover
from capz_bastion.cli.audit import show_progress
from capz_bastion.clients.kube.kinds import AZURE_MACHINE_POOL, BASTION, MACHINE
from capz_bastion.errors import BastionError
from capz_bastion.model.azure import AzureResource, NetworkInterface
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


class ListOnlyArm:
    """An Azure that answers these lists, and refuses all others."""

    def __init__(self, lists):
        self.lists = lists

    async def list(self, path, query=""):
        if path not in self.lists:
            raise BastionError("AuthorizationFailed", f"listing {path}")
        return self.lists[path]


def reader_of(lists):
    spec = {"subscriptionID": "s", "networkSpec": {"vnet": {"name": "vnet"}}}
    cluster = AzureClusterInfo.of(AzureCluster(metadata={"name": "demo"}, spec=spec))
    observer = Observer(None, None, None, OWNER, "s")
    return ClusterReader(OWNER, cluster, ListOnlyArm(lists), observer, ListCache())


def with_pool():
    metadata = {"namespace": "team", "name": "pool", "labels": {marks.CLUSTER_NAME: "demo"}}
    template = {"sshPublicKey": base64.b64encode(KEY.encode()).decode()}
    objects = ObjectIndex()
    objects.add(AZURE_MACHINE_POOL, [{"metadata": metadata, "spec": {"template": template}}])
    return objects


def paths_to(network):
    machine = AuditedMachine("vm", "", [NetworkInterface(network.nic)])
    return list(access_paths(machine, network.look_up))


def attached_to(vm_id, nic, **fields):
    return nic | fields | {"properties": nic["properties"] | {"virtualMachine": {"id": vm_id}}}


async def test_a_pools_instances_are_audited_for_ports_and_keys():
    network, instance = Network([allow("*")]), f"{SCALE_SET}/virtualMachines/7"
    network.forward(outer=50007)
    view = {"instanceView": {"statuses": [{"code": "PowerState/running"}]}}
    lists = {
        NICS: [],
        f"{SCALE_SET}/networkInterfaces": [attached_to(instance, network.nic)],
        f"{SCALE_SET}/virtualMachines": [{"id": instance, "properties": view}],
    }
    reader = reader_of(lists)

    (machine,) = await find_machines(reader, with_pool())
    (path,) = (p for p in access_paths(machine, network.look_up) if p.exposure == "world")
    assert (path.machine, path.port, path.address_port) == ("pool_7", 22, 50007)
    fingerprint = PublicKey(*KEY.split()).fingerprint
    (holder,) = await find_holders(reader, with_pool(), [machine], fingerprint)
    assert (holder.trust, holder.power, holder.evidence) == (
        "trusted",
        "running",
        "AzureMachinePool",
    )
    assert reader.problems == []


async def test_a_pool_that_cannot_be_read_is_unknown():
    reader = reader_of({NICS: []})
    (machine,) = await find_machines(reader, with_pool())
    assert {path.exposure for path in access_paths(machine, {}.get)} == {"unknown"}
    assert "pool" in reader.problems[0].cause


async def test_a_shared_resource_group_is_divided_by_tag_then_by_vnet():
    nic, vms = Network().nic, f"{GROUP}/providers/Microsoft.Compute/virtualMachines"
    nics = [
        attached_to(f"{vms}/{name}", nic, tags={marks.CAPZ_OWNER_TAG_PREFIX + name: "owned"})
        for name in ("demo", "other")
    ]
    nics += [
        attached_to(f"{vms}/by-hand", nic),
        attached_to(f"{vms}/far", nic | {"properties": {}}),
        nic,
    ]
    found = await find_machines(reader_of({NICS: nics}), ObjectIndex())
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
def test_the_allowed_sources_decide_the_exposure_of_a_public_path(sources, exposure):
    network = Network(list(map(allow, sources)))
    network.attach(4)
    paths = paths_to(network)
    assert {p.port: p.exposure for p in paths if p.address == "20.0.0.1"} == {
        22: exposure,
        3389: "closed",
    }


async def test_a_machines_second_nic_is_audited_even_outside_the_clusters_vnet():
    nic, vm = Network().nic, f"{GROUP}/providers/Microsoft.Compute/virtualMachines/node"
    nics = [attached_to(vm, nic), attached_to(vm, {"id": f"{NICS}/second", "properties": {}})]
    (machine,) = await find_machines(reader_of({NICS: nics}), ObjectIndex())
    assert machine.nics == nics


def exposure_of(network):
    network.attach(4)
    paths = paths_to(network)
    return next(p.exposure for p in paths if (p.address, p.port) == ("20.0.0.1", 22))


@pytest.mark.parametrize(
    ("source", "exposure"),
    [("0.0.0.0/0 ", "world"), ("", "unknown"), ("1.0.0.0-99.0.0.0", "unknown")],
)
def test_a_malformed_source_does_not_crash_the_audit(source, exposure):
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


@pytest.mark.parametrize("source", ["100.64.0.0/10", "172.16.0.0/12"])
def test_carrier_grade_nat_counts_as_private_like_rfc_1918(source):
    network = Network([allow(source)])
    public = network.attach(4)
    ssh = {path.address: path for path in paths_to(network) if path.port == 22}

    assert ssh[public].exposure == "closed"
    private = ssh[network.private[4]]
    assert private.exposure == "private"
    assert {rule.rule: rule.sources for rule in private.rules}["rule-0"] == (source,)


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
async def test_a_key_in_bootstrap_data_is_found_or_reported_as_unknown(spec, trust):
    metadata = {"namespace": "team", "name": "pool", "labels": {marks.CLUSTER_NAME: "demo"}}
    bootstrap = {"configRef": {"kind": "KubeadmConfig", "name": "pool"}}
    template = {"spec": {"infrastructureRef": {"name": "pool"}, "bootstrap": bootstrap}}
    objects, instance = ObjectIndex(), f"{SCALE_SET}/virtualMachines/7"
    objects.add(AZURE_MACHINE_POOL, [{"metadata": metadata}])
    objects.add(MACHINE_POOL, [{"metadata": metadata, "spec": {"template": template}}])
    objects.add(KUBEADM_CONFIG, [{"metadata": metadata, "spec": spec}])
    vm = {"id": instance, "properties": {"instanceView": {"statuses": []}}}
    reader = reader_of({f"{SCALE_SET}/virtualMachines": [vm]})
    machines = [AuditedMachine("pool_7", instance, [NetworkInterface(Network().nic)])]
    holders = await find_holders(reader, objects, machines, PublicKey(*KEY.split()).fingerprint)
    assert [holder.trust for holder in holders] == trust


async def test_a_kind_that_is_not_installed_is_empty_and_a_forbidden_one_raises():
    class Kube:
        async def list(self, kind, namespace):
            raise BastionError("NotInstalled" if kind is BASTION else "KubernetesForbidden", "no")

    objects = ObjectIndex()
    await objects.read(Kube(), [BASTION, MACHINE], None)
    assert objects.of(BASTION, OWNER) == []
    with pytest.raises(BastionError):
        objects.of(MACHINE, OWNER)


def test_leftovers_are_reported_only_for_namespaces_whose_clusters_were_listed():
    def nsg(name, owner):
        rules = [{"name": ClusterKey("else", "gone").rule_name("close", "deny"), "id": "rule"}]
        found = {"id": f"{GROUP}/providers/Microsoft.Network/networkSecurityGroups/{name}"}
        tags = {"tags": {marks.OWNER_TAG: owner}}
        return AzureResource(found | tags, name=name, properties={"securityRules": rules})

    nsgs = [nsg("a", "team/gone"), nsg("b", "else/gone"), nsg("c", "team/demo")]
    assert [left.owner for left in leftovers_in(nsgs, [OWNER], "team")] == ["team/gone"]
    everywhere = leftovers_in(nsgs, [OWNER], None)
    assert [left.owner for left in everywhere] == ["team/gone", "else/gone", ""]


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", "\r\n=1", "\uff1d1", '=",1']
)
def test_a_csv_cell_is_never_a_formula(text):
    report = AuditReport(
        [ClusterAudit(OWNER)], [Leftover("PublicIP", "ip", "g", f"{text}/x", "id")]
    )
    _, row = csv.DictReader(io.StringIO(as_csv(report)))
    assert row["namespace"][0] == "'" and row["namespace"].endswith(text.strip())


def test_without_a_terminal_progress_is_printed_ten_times_and_only_for_a_large_fleet(capsys):
    for total in (3, 500):
        for done in range(1, total + 1):
            show_progress(done, total)
    lines = capsys.readouterr().err.splitlines()
    assert lines == [f"Audited {done} of 500 clusters" for done in range(50, 501, 50)]
