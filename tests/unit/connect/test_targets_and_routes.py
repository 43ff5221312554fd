"""Targets and routes from a cluster's objects, whose values must never inject ssh syntax."""

import shlex

import pytest
import yaml

from capz_bastion.api import marks
from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.kubeconfig import ApiServer
from capz_bastion.connect.routes import all_hosts, routes_to
from capz_bastion.connect.session import Session
from capz_bastion.connect.ssh_config import Preferences, include_file
from capz_bastion.connect.targets import Target, choose_target, read_targets, targets_among
from capz_bastion.errors import BastionError
from capz_bastion.model.capi import Secret
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.text import encode_base64
from tests.support.keys import KEY

OWNER = ClusterKey("team", "prod")
HOST_KEY = KEY.rpartition(" ")[0]
JUMP_VM = {"name": "jump", "address": "192.0.2.1", "port": 22, "hostKey": HOST_KEY, "ready": True}
COMPUTE = "/subscriptions/s/resourceGroups/prod/providers/Microsoft.Compute"
HUB = {
    "resourceID": "/subscriptions/other/resourceGroups/hub(1)/providers/Microsoft.Network"
    "/bastionHosts/Hub_Host",
    "sku": "Standard",
    "tunneling": True,
}
NODE = Target("node", "10.1.0.4", machine="vm", resource_id=f"{COMPUTE}/virtualMachines/vm")
INJECTIONS = [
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


def access_with(*endpoints, targets=(NODE,)):
    return ClusterAccess.of(OWNER, {"status": {"endpoints": list(endpoints)}}, list(targets))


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
def test_an_endpoint_with_an_unsafe_value_is_skipped_with_a_warning(field):
    for text in [*INJECTIONS, f"{HOST_KEY}\n* {HOST_KEY}"]:
        found = access_with(JUMP_VM | {"name": "bad", field: text}, JUMP_VM)
        assert [endpoint.name for endpoint in found.endpoints] == ["jump"], text
        assert [warning.field for warning in found.warnings] == ["status.endpoints[0]"]


@pytest.mark.parametrize("text", INJECTIONS)
def test_unsafe_values_from_a_machine_or_host_never_reach_the_ssh_config(text, tmp_path):
    addresses = [{"type": "InternalIP", "address": text}]
    spec = {"providerID": f"azure://{NODE.resource_id}/x/{text}", "failureDomain": text}
    status = {"addresses": addresses, "phase": text}
    bad = machine("bad", metadata={"uid": text}, spec=spec, status=status)
    (target,) = targets_among("prod", [bad])
    assert (target.address, target.resource_id, target.uid) == ("", "", "")
    for endpoint in (JUMP_VM, HUB):
        hosts = all_hosts(access_with(endpoint, targets=[target, NODE]), None)
        config = include_file(hosts, Preferences(), tmp_path.parent)
        assert "node.prod.team.capz" in config
        assert "evil" not in config.lower()
    host = HUB | {"resourceID": f"{HUB['resourceID']}/x/{text}"}
    assert refused(access_with, host).reason == "NoEndpoint"
    assert refused(choose_target, [NODE], text).reason == "NoTarget"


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


def test_an_exact_name_wins_over_a_prefix():
    targets = [Target("mp-1", "10.1.0.1"), Target("mp-10", "10.1.0.10")]
    assert choose_target(targets, "mp-1") == choose_target(targets, "10.1.0.1") == targets[0]
    assert "mp-1, mp-10" in str(refused(choose_target, targets, "mp"))


def test_ready_endpoints_come_first_and_the_others_are_still_tried():
    unready, unbuilt = (
        JUMP_VM | {"name": "unready", "ready": False},
        {"name": "unbuilt", "port": 22},
    )
    routes = routes_to(access_with(unready, unbuilt, JUMP_VM), NODE)
    assert [last.jump for _, last in routes] == ["jump.prod.team.capz", "unready.prod.team.capz"]


@pytest.mark.parametrize(
    ("ready", "hosts_reason", "expected"),
    [
        ("True", "ScaledToZero", "is scaled to zero. Fix: set azureMachine.replicas to 1 or more"),
        ("True", "Ready", "no usable endpoint: its status lists no address"),
        ("False", "Suspended", "is suspended, so it has no jump VM. Fix: run `capz-bastion resume"),
        ("False", "HostFailed", "no usable endpoint: the message of Ready"),
    ],
)
def test_a_bastion_without_endpoints_says_why(ready, hosts_reason, expected):
    conditions = [
        {"type": "Ready", "status": ready, "reason": "Any", "message": "the message of Ready"},
        {"type": "HostsReady", "status": ready, "reason": hosts_reason},
    ]
    error = refused(ClusterAccess.of, OWNER, {"status": {"conditions": conditions}}, [])
    assert error.reason == "NoEndpoint"
    assert expected in str(error)


def test_a_new_machine_with_the_same_name_and_address_gets_a_new_host_key_alias():
    old, new = (Target("node", "10.1.0.4", uid=uid) for uid in ("1111", "2222"))
    aliases = {
        routes_to(access_with(JUMP_VM), target)[0][-1].host_key_alias for target in (old, new)
    }
    assert len(aliases) == 2


def test_a_host_in_a_hub_is_addressed_by_its_own_subscription_and_group():
    script = Session(access_with(HUB), NODE, Preferences(), print).script([], [])
    assert shlex.split(script)[4:7] == [
        "--subscription=other",
        "--resource-group=hub(1)",
        "--name=Hub_Host",
    ]


@pytest.mark.parametrize("change", [{"sku": "Basic"}, {"tunneling": False}])
def test_a_portal_only_host_is_refused_with_the_fix(change):
    error = refused(Session, access_with(HUB | change), NODE, Preferences(), print)
    assert error.reason == "PortalOnly"
    assert "`sku: Standard` and `enableTunneling: true`" in str(error)


def test_the_written_kubeconfig_drops_exec_plugins_and_verifies_tls(tmp_path):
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
    server = ApiServer.of(Secret(data={"value": encode_base64(yaml.safe_dump(theirs))}))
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
