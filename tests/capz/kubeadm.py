"""What the kubeadm control plane provider would do. It can't run here: it dials its nodes."""

from capz_bastion.api import marks
from capz_bastion.api.raw import dig
from capz_bastion.sandbox.standin.kinds import Kinds
from tests.e2e import workload
from tests.support.lab import eventually
from tests.support.objects import name_of

KINDS = Kinds("v1beta2")
FINALIZER = "kubeadm.controlplane.cluster.x-k8s.io"


def bring_up(site):
    """Wait for CAPZ's network, and then for its VM for one control plane Machine."""
    eventually(lambda: provisioned(site.get("Cluster")))
    control_plane = _patch(site, {"metadata": {"finalizers": [FINALIZER]}})
    reference = control_plane["spec"]["machineTemplate"]["spec"]["infrastructureRef"]
    template = site.get("AzureMachineTemplate", reference["name"])
    name = machine_name(site)
    labels = {marks.CLUSTER_NAME: site.name, "cluster.x-k8s.io/control-plane": ""}
    owner = {key: control_plane[key] for key in ("apiVersion", "kind")}
    owner |= {key: control_plane["metadata"][key] for key in ("name", "uid")}

    site.create("Secret", name, stringData={"value": "#cloud-config\n"})
    site.create("AzureMachine", name, {"labels": labels}, spec=template["spec"]["template"]["spec"])
    zones = dig(site.get("Cluster"), "status", "failureDomains") or []
    spec = {
        "clusterName": site.name,
        "version": control_plane["spec"]["version"],
        "bootstrap": {"dataSecretName": name},
        "infrastructureRef": KINDS.ref(site.kind("AzureMachine"), name),
        **({"failureDomain": zones[0]["name"]} if zones else {}),
    }
    metadata = {"labels": labels, "ownerReferences": [owner | {"controller": True}]}
    site.create("Machine", name, metadata, spec=spec)
    eventually(lambda: provisioned(site.get("Machine", name)))
    workload.bring_up(site)
    return site


def delete(site):
    """Delete the Cluster, and its control plane's Machine when Cluster API asks for that."""
    path = _path(site)
    site.delete("Cluster")
    eventually(lambda: "deletionTimestamp" in _request(site, "GET", path)["metadata"])
    site.delete("Machine", machine_name(site))
    site.gone("Machine", machine_name(site))
    _request(site, "PATCH", path, {"metadata": {"finalizers": None}})
    site.gone("Cluster")


def machine_name(site):
    return f"{site.name}-control-plane-0"


def provisioned(obj):
    done = dig(obj, "status", "initialization", "infrastructureProvisioned")
    conditions = dig(obj, "status", "conditions") or []
    assert done, (name_of(obj), [c for c in conditions if c["type"] == "InfrastructureReady"])
    return True


def _patch(site, changes):
    return _request(site, "PATCH", _path(site), changes)


def _path(site):
    name = site.get("Cluster")["spec"]["controlPlaneRef"]["name"]
    return KINDS.control_plane.path(site.namespace, name)


def _request(site, method, path, body=None):
    return site.lab.run(site.lab.kube.request(method, path, body))
