"""A workload cluster that the real Cluster API takes for a healthy one."""

import base64
from pathlib import Path

import yaml

from capz_bastion.api import marks
from capz_bastion.api.raw import dig
from capz_bastion.sandbox.standin.kinds import Kinds
from tests.support.lab import eventually
from tests.support.objects import condition_of, name_of


def start(site):
    site.start(wait=False)
    bring_up(site)


def bring_up(site):
    """Make a new cluster `Available`. Its control plane has no Machines."""
    site.create(
        "Secret",
        f"{site.name}-kubeconfig",
        {"labels": {marks.CLUSTER_NAME: site.name}},
        type="cluster.x-k8s.io/secret",
        stringData={"value": _kubeconfig(site.lab)},
    )
    report_control_plane(site)
    eventually(lambda: expect(site.get("Cluster"), "Available"))


def report_control_plane(site):
    """Say what the kubeadm provider would, which doesn't run here."""
    name = eventually(lambda: dig(site.get("Cluster"), "spec", "controlPlaneRef", "name"))
    available = {
        "type": "Available",
        "status": "True",
        "reason": "Available",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    status = {"initialization": {"controlPlaneInitialized": True}, "conditions": [available]}
    path = Kinds("v1beta2").control_plane.path(site.namespace, name) + "/status"
    site.lab.run(site.lab.kube.request("PATCH", path, {"status": status}))


def expect(obj, kind, status="True"):
    found = condition_of(obj, kind)
    assert dig(found, "status") == status, found or obj.get("status")
    return found


def names(objects):
    return sorted(map(name_of, objects))


def _kubeconfig(lab):
    """Cluster API dials the workload cluster, so the sandbox's own API server plays that too."""
    config = yaml.safe_load(lab.sandbox.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    authority = Path(cluster.pop("certificate-authority")).read_bytes()
    cluster["certificate-authority-data"] = base64.b64encode(authority).decode()
    return yaml.safe_dump(config)
