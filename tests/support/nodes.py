"""A cluster's kubeadm objects, with or without the trust patch, for files and for a sandbox."""

from capz_bastion.api import marks
from capz_bastion.model import node_trust
from capz_bastion.sandbox.standin.kinds import Kind
from tests.support.plan import CAPI, CAPZ, cluster, manifest

BOOTSTRAP, CONTROL_PLANE = f"bootstrap.{CAPI}", f"controlplane.{CAPI}"
TRUSTING = node_trust.patch("prod-bastion-ca")


def control_plane(config):
    """The Cluster `prod`, and its control plane without a key."""
    machines = {"infrastructureRef": {"kind": "AzureMachineTemplate", "name": "cp"}}
    return [
        cluster(controlPlaneRef={"kind": "KubeadmControlPlane", "name": "cp"}),
        manifest(
            CONTROL_PLANE,
            "KubeadmControlPlane",
            "cp",
            machineTemplate=machines,
            kubeadmConfigSpec=config,
        ),
        manifest(CAPZ, "AzureMachineTemplate", "cp", template={"spec": {}}),
    ]


def deployment(config, name="md", **vm):
    return [
        group("MachineDeployment", name, "KubeadmConfigTemplate", "AzureMachineTemplate"),
        manifest(BOOTSTRAP, "KubeadmConfigTemplate", name, template={"spec": config}),
        manifest(CAPZ, "AzureMachineTemplate", name, template={"spec": vm}),
    ]


def pool(config):
    return [
        group("MachinePool", "pool", "KubeadmConfig", "AzureMachinePool"),
        manifest(BOOTSTRAP, "KubeadmConfig", "pool", **config),
        manifest(CAPZ, "AzureMachinePool", "pool", template={}),
    ]


def group(kind, name, config, vm):
    machine = {
        "bootstrap": {"configRef": {"kind": config, "name": name}},
        "infrastructureRef": {"kind": vm, "name": name},
    }
    return manifest(CAPI, kind, name, clusterName="prod", template={"spec": machine})


def boot_from(site, machine, config):
    """Give a Machine a KubeadmConfig of its own, as Cluster API does and the stand-in doesn't."""
    lab, name, api_group = site.lab, machine["metadata"]["name"], f"bootstrap.{marks.CAPI_GROUP}"
    kind = Kind(f"{api_group}/{lab.sandbox.capi_version}", "KubeadmConfig")
    if lab.run(lab.kube.get(kind, site.namespace, name)):
        lab.run(lab.kube.request("DELETE", kind.path(site.namespace, name)))
    metadata = {"namespace": site.namespace, "name": name}
    lab.run(lab.kube.create(kind.manifest(metadata, spec=config)))
    reference = {"apiGroup": api_group, "kind": kind.name, "name": name}
    site.patch("Machine", name, {"spec": {"bootstrap": {"configRef": reference}}})
