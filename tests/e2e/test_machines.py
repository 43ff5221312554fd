"""Jump VMs under the real MachineDeployment, MachineHealthCheck and Cluster controllers."""

import copy
import re

import pytest

from capz_bastion.api import marks
from capz_bastion.api.raw import dig
from capz_bastion.sandbox.standin.kinds import Kind
from capz_bastion.sandbox.standin.kube import KubeError
from tests.e2e import workload
from tests.e2e.workload import expect, names
from tests.support.keys import OTHER_KEY
from tests.support.lab import eventually
from tests.support.objects import annotations_of, labels_of, name_of
from tests.support.site import JUMP_VM_KINDS, spec_for

pytestmark = pytest.mark.e2e

HEALTH_CHECK = Kind(f"{marks.CAPI_GROUP}/v1beta2", "MachineHealthCheck")


def jump(**fields):
    return spec_for("azureMachine", **fields)


def deployment_writes(lab):
    """As the API server counts them: a write that a webhook undoes leaves no other trace."""
    metrics = lab.kubectl("get", "--raw", "/metrics").stdout
    series = (
        r'^apiserver_request_total{.*"machinedeployments".*subresource="",verb="(\w+)".*} (\d+)'
    )
    found = re.findall(series, metrics, re.MULTILINE)
    return sum(int(count) for verb, count in found if verb not in ("GET", "LIST", "WATCH"))


def test_jump_vms_roll_one_at_a_time_and_go_with_a_cluster_that_stays_available(site):
    workload.start(site)

    before = site.converge(jump(replicas=2))["endpoints"]

    old = names(site.ours("Machine"))
    assert old == sorted(endpoint["machine"] for endpoint in before)
    assert len(old) == 2
    eventually(lambda: {m["status"]["phase"] for m in site.ours("Machine")} == {"Provisioned"})
    with pytest.raises(KubeError, match="admission webhook"):
        site.patch("MachineDeployment", before[0]["name"], {"spec": {"clusterName": "other"}})

    # Any new MachineDeployment makes it Unknown until its Machines have been counted once.
    eventually(lambda: all(expect(md, "Available") for md in site.ours("MachineDeployment")))
    eventually(lambda: dig(site.get("Cluster"), "status", "workers", "upToDateReplicas") == 2)
    available = eventually(lambda: expect(site.get("Cluster"), "Available"))
    seen = len(site.lab.fake("GET", "requests", subscription=site.subscription))
    site.write(jump(replicas=2, sshPublicKeys=[OTHER_KEY]))
    site.condition("UpToDate", status="True")
    after = site.ready()["endpoints"]

    assert not set(old) & set(names(site.ours("Machine")))
    for field in ("name", "address", "hostKey", "zone"):
        assert [e[field] for e in after] == [e[field] for e in before]
    steps = []
    for request in site.lab.fake("GET", "requests", subscription=site.subscription)[seen:]:
        if match := re.search(r"/(virtualMachines|networkInterfaces)/\D+(\d)-", request["path"]):
            call = (request["method"], match[1], request["caller"] == "stand-in")
            if call == ("DELETE", "virtualMachines", True):
                steps.append(("down", match[2]))
            elif call == ("PUT", "networkInterfaces", False):
                steps.append(("up", match[2]))
    steps = list(dict.fromkeys(steps))
    first, second = dict.fromkeys(replica for _, replica in steps)
    assert steps == [("down", first), ("up", first), ("down", second), ("up", second)]

    eventually(lambda: dig(site.get("Cluster"), "status", "workers", "upToDateReplicas") == 2)
    now = expect(site.get("Cluster"), "Available")
    assert now["lastTransitionTime"] == available["lastTransitionTime"]

    site.delete("Cluster")
    site.gone("Cluster")
    site.gone("Bastion")
    eventually(
        lambda: not any(site.ours(kind) for kind in (*JUMP_VM_KINDS, "Machine", "AzureMachine"))
    )
    assert site.resources() == []


def test_metadata_changes_in_place_and_a_converged_pass_writes_nothing(site):
    keys = ("plain", "example.com/team", "node-role.kubernetes.io/jump", "node.cluster.x-k8s.io/a")

    def shows(values):
        metadata = {"labels": values, "annotations": values}
        site.converge(jump(metadata=metadata))

        def look():
            [machine], [azure_machine] = site.ours("Machine"), site.ours("AzureMachine")
            for obj in (machine, azure_machine):
                for found in (labels_of(obj), annotations_of(obj)):
                    assert {key: found[key] for key in keys if key in found} == values
            return machine["metadata"]["uid"]

        return eventually(look)

    workload.start(site)
    machine = shows(dict.fromkeys(keys, "one"))
    assert shows(dict.fromkeys(keys[1:], "two")) == machine
    assert shows({}) == machine

    site.pass_again()
    in_kubernetes, in_azure = deployment_writes(site.lab), site.writes()
    site.pass_again()
    site.pass_again()
    assert deployment_writes(site.lab) == in_kubernetes > 0
    assert site.writes() == in_azure

    site.remove()
    eventually(
        lambda: not any(site.ours(kind) for kind in (*JUMP_VM_KINDS, "MachineSet", "Machine"))
    )
    assert site.resources("virtualMachines") == []


def test_a_jump_vm_is_built_replaced_and_removed_while_the_control_plane_never_answers(site):
    site.start(wait=False)

    [before] = site.converge(jump())["endpoints"]
    site.write(jump(sshPublicKeys=[OTHER_KEY]))
    site.condition("UpToDate", status="True")
    [after] = site.ready()["endpoints"]
    site.remove()

    assert after["machine"] != before["machine"]
    assert site.resources("virtualMachines") == []
    expect(site.get("Cluster"), "ControlPlaneInitialized", "False")


def test_a_health_check_replaces_a_machine_without_a_node_but_no_jump_vm(site):
    workload.start(site)
    site.converge(jump())
    [ours] = site.ours("Machine")

    # The same Machine without our annotation, and younger, so that its time runs out later.
    spec = copy.deepcopy(site.ours("MachineDeployment")[0]["spec"])
    labels = {marks.DEPLOYMENT_NAME: "twin"}
    spec["selector"], spec["template"]["metadata"] = {"matchLabels": labels}, {"labels": labels}
    unchecked = {"machineset.cluster.x-k8s.io/skip-preflight-checks": "All"}
    site.create("MachineDeployment", "twin", {"annotations": unchecked}, spec=spec)
    [twin] = eventually(lambda: site.all("Machine", f"{marks.DEPLOYMENT_NAME}=twin"))
    check = {
        "clusterName": site.name,
        "selector": {"matchLabels": {marks.CLUSTER_NAME: site.name}},
        "checks": {"nodeStartupTimeoutSeconds": 30},
    }
    metadata = {"namespace": site.namespace, "name": "all"}
    site.lab.run(site.lab.kube.create(HEALTH_CHECK.manifest(metadata, spec=check)))

    site.gone("Machine", name_of(twin))

    [still] = site.ours("Machine")
    assert still["metadata"]["uid"] == ours["metadata"]["uid"]
    assert "deletionTimestamp" not in still["metadata"]
    assert "HealthCheckSucceeded" not in {c["type"] for c in still["status"]["conditions"]}
    site.delete("Cluster")
    site.gone("Cluster")
