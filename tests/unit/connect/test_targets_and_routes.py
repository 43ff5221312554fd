"""What the cluster says becomes targets and routes, and never syntax."""

import base64
import shlex

import pytest
import yaml

from capz_bastion.api import marks
from capz_bastion.connect.endpoints import ClusterEndpoints
from capz_bastion.connect.kubeconfig import ApiServer
from capz_bastion.connect.routes import all_hosts, routes_to
from capz_bastion.connect.session import Session
from capz_bastion.connect.ssh_config import Preferences, include_file
from capz_bastion.connect.targets import Target, choose, read_targets, targets_among
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_key import ClusterKey
from tests.support.keys import KEY

OWNER = ClusterKey("team", "prod")
HOST_KEY = KEY.rpartition(" ")[0]
DOOR = {"name": "door", "address": "192.0.2.1", "port": 22, "hostKey": HOST_KEY, "ready": True}
COMPUTE = "/subscriptions/s/resourceGroups/prod/providers/Microsoft.Compute"
HUB = {
    "resourceID": "/subscriptions/other/resourceGroups/hub(1)/providers/Microsoft.Network"
    "/bastionHosts/Hub_Host",
    "sku": "Standard",
    "tunneling": True,
}
NODE = Target("node", "10.1.0.4", machine="vm", resource_id=f"{COMPUTE}/virtualMachines/vm")
SYNTAX = [
    "-oEVIL=yes",
    "a\nLocalCommand EVIL",
    "a EVIL",
    "a;EVIL",
    "$(EVIL)",
    "`EVIL`",
    "a'EVIL",
    'a"EVIL',
    "%dEVIL",
    "*EVIL",
    "@EVIL",
    "fe80::1%$(EVIL)",
    "evil\n",
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def entrance(*endpoints, targets=(NODE,)):
    return ClusterEndpoints.of(OWNER, {"status": {"endpoints": list(endpoints)}}, list(targets))


def obj(kind, name, metadata=None, **fields):
    return {"kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def machine(name, kind="AzureMachine", cluster="prod", **fields):
    spec = {"clusterName": cluster, "infrastructureRef": {"kind": kind, "name": name}}
    return obj("Machine", name, spec=spec | fields.pop("spec", {}), **fields)


def refused(call, *arguments):
    with pytest.raises(BastionError) as caught:
        call(*arguments)
    return caught.value


@pytest.mark.parametrize("field", ["name", "address", "port", "user", "hostKey", "machine"])
def test_an_endpoint_that_holds_syntax_is_left_out(field):
    for text in [*SYNTAX, f"{HOST_KEY}\n* {HOST_KEY}"]:
        found = entrance(DOOR | {"name": "bad", field: text}, DOOR)
        assert [endpoint.name for endpoint in found.endpoints] == ["door"], text
        assert [warning.field for warning in found.warnings] == ["status.endpoints[0]"]


@pytest.mark.parametrize("text", SYNTAX)
def test_syntax_from_a_machine_or_host_reaches_no_config(text, tmp_path):
    addresses = [{"type": "InternalIP", "address": text}]
    spec = {"providerID": f"azure://{NODE.resource_id}/x/{text}", "failureDomain": text}
    status = {"addresses": addresses, "phase": text}
    bad = machine("bad", metadata={"uid": text}, spec=spec, status=status)
    (target,) = targets_among("prod", [bad])
    assert (target.address, target.resource_id, target.uid) == ("", "", "")
    for way in (DOOR, HUB):
        hosts = all_hosts(entrance(way, targets=[target, NODE]), None)
        config = include_file(hosts, Preferences(), tmp_path.parent)
        assert "node.prod.team.capz" in config
        assert "evil" not in config.lower()
    host = HUB | {"resourceID": f"{HUB['resourceID']}/x/{text}"}
    assert refused(entrance, host).reason == "NoEndpoint"
    assert refused(choose, [NODE], text).reason == "NoTarget"


@pytest.mark.parametrize(
    "option", ["stricthostkeychecking=no", "ForwardAgent=yes", "Host=*", "Port=1\nUser x", "Port"]
)
def test_an_option_can_neither_weaken_nor_restructure_the_config(option):
    assert refused(Preferences(options=[option]).lines).findings[0].field == "--ssh-option"


def test_targets_include_windows_pools_and_machines_that_never_came_up():
    pool = {
        "labels": {marks.CLUSTER_NAME: "prod"},
        "ownerReferences": [{"kind": "AzureMachinePool", "name": "mp"}],
    }
    instance = f"azure://{COMPUTE}/virtualMachineScaleSets/mp/virtualMachines"
    windows = {"osDisk": {"osType": "Windows"}}
    address = {"addresses": [{"type": "InternalIP", "address": "10.1.0.5"}]}
    objects = [
        machine("stuck"),
        machine("theirs", cluster="test"),
        machine("win", spec={"failureDomain": "2"}),
        obj("AzureMachine", "win", spec=windows, status=address),
        obj("AzureMachinePool", "mp", spec={"template": {"osDisk": {"osType": "Linux"}}}),
        machine("mp-1", "AzureMachinePoolMachine", status={"nodeRef": {"name": "joined"}}),
        obj("AzureMachinePoolMachine", "mp-1", pool, spec={"providerID": f"{instance}/1"}),
        obj("AzureMachinePoolMachine", "mp-46", pool, spec={"providerID": f"{instance}/46"}),
    ]
    assert [(t.name, t.address, t.role, t.os, t.zone) for t in targets_among("prod", objects)] == [
        ("mp-1", "joined", "pool", "linux", ""),
        ("mp-46", "mp00001a", "pool", "linux", ""),
        ("stuck", "", "worker", "", ""),
        ("win", "10.1.0.5", "worker", "windows", "2"),
    ]


async def test_a_cluster_may_lack_the_pool_kinds():
    class WithoutPools:
        async def list(self, kind, namespace):
            if "Pool" in kind.name:
                raise BastionError("NotInstalled", kind.plural)
            return [machine("node")] if kind.name == "Machine" else []

    assert [target.name for target in await read_targets(WithoutPools(), OWNER)] == ["node"]


def test_a_whole_name_beats_a_prefix():
    targets = [Target("mp-1", "10.1.0.1"), Target("mp-10", "10.1.0.10")]
    assert choose(targets, "mp-1") == choose(targets, "10.1.0.1") == targets[0]
    assert "mp-1, mp-10" in str(refused(choose, targets, "mp"))


def test_ready_endpoints_come_first_and_the_others_are_still_tried():
    sick, unbuilt = DOOR | {"name": "sick", "ready": False}, {"name": "unbuilt", "port": 22}
    routes = routes_to(entrance(sick, unbuilt, DOOR), NODE)
    assert [last.jump for _, last in routes] == ["door.prod.team.capz", "sick.prod.team.capz"]


def test_a_host_key_is_filed_under_the_machine_and_not_its_address_or_name():
    old, new = (Target("node", "10.1.0.4", uid=uid) for uid in ("1111", "2222"))
    identities = {routes_to(entrance(DOOR), target)[0][-1].identity for target in (old, new)}
    assert len(identities) == 2


def test_a_hub_is_addressed_by_its_own_id():
    script = Session(entrance(HUB), NODE, Preferences(), print).script([], [])
    assert shlex.split(script)[4:7] == [
        "--subscription=other",
        "--resource-group=hub(1)",
        "--name=Hub_Host",
    ]


@pytest.mark.parametrize("change", [{"sku": "Basic"}, {"tunneling": False}])
def test_a_portal_only_host_gets_the_fix(change):
    error = refused(Session, entrance(HUB | change), NODE, Preferences(), print)
    assert error.reason == "PortalOnly"
    assert "`sku: Standard` and `enableTunneling: true`" in str(error)


def test_a_kubeconfig_from_the_cluster_can_run_nothing_and_keeps_tls_on(tmp_path):
    cluster = {
        "server": "https://apiserver.prod.capz.io:6443",
        "certificate-authority-data": "Q0E=",
        "insecure-skip-tls-verify": True,
    }
    theirs = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": {"token": "t", "exec": {"command": "x"}}}],
    }
    server = ApiServer.of({"data": {"value": base64.b64encode(yaml.safe_dump(theirs).encode())}})
    path = tmp_path / "kubeconfig"
    with server.kubeconfig(path, "prod", 7000):
        ours = yaml.safe_load(path.read_text())
        assert refused(server.kubeconfig(path, "prod", 1).__enter__).reason == "Unwritable"
        assert path.exists()
    assert ours["users"][0]["user"] == {"token": "t"}
    assert ours["clusters"][0]["cluster"] == {
        "server": "https://127.0.0.1:7000",
        "tls-server-name": "apiserver.prod.capz.io",
        "certificate-authority-data": "Q0E=",
    }
