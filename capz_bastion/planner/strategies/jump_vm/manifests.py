"""The manifests behind one jump VM: Secrets, an AzureMachineTemplate and a MachineDeployment."""

import json

from capz_bastion.api import marks
from capz_bastion.api.raw import Json, merged
from capz_bastion.api.spec import AzureMachineSpec, Metadata
from capz_bastion.model.capi import MachineDeployment, Revision, VmSpec
from capz_bastion.model.keys import PublicKey
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.text import encode_base64

DEFAULT_SIZE = "Standard_B2als_v2"
HOST_KEY_FIELD = "ssh-privatekey"

# What a jump VM doesn't inherit from a user's template: an identity, an address, a subnet, a zone.
_NOT_INHERITED = (
    "identity",
    "userAssignedIdentities",
    "systemAssignedIdentityRole",
    "roleAssignmentName",
    "providerID",
    "allocatePublicIP",
    "subnetName",
    "acceleratedNetworking",
    "enableIPForwarding",
    "failureDomain",
)


def secret(name: str, data: dict[str, str], annotations: dict[str, str]) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "annotations": annotations},
        "type": "cluster.x-k8s.io/secret",
        "data": {key: encode_base64(value) for key, value in data.items()},
    }


def machine_template(
    name: str,
    spec: AzureMachineSpec,
    base: VmSpec,
    subnet: str,
    keys: list[PublicKey],
    *,
    arm64: bool,
) -> Json:
    """`base` is the machine spec in one of the user's templates, or empty."""
    ubuntu = {"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "version": "latest"}
    default_image = {"marketplace": ubuntu | {"sku": "server-arm64" if arm64 else "server"}}
    machine = {
        **{key: value for key, value in base.items() if key not in _NOT_INHERITED},
        "vmSize": size_of(spec, base),
        # CAPZ's default image needs a Kubernetes version, which a jump VM doesn't have.
        "image": spec.image.wire() if spec.image else base.get("image") or default_image,
        "osDisk": base.get("osDisk") or {"osType": "Linux", "diskSizeGB": 30},
        "networkInterfaces": [{"subnetName": subnet}],
        # The extension waits for kubeadm, which never runs here.
        "disableVMBootstrapExtension": True,
    }
    if not spec.bootstrap_data_secret_name:
        # Azure installs this key too, so it must be one of ours. Without one CAPZ generates one.
        accepted = next((encode_base64(key.bare) for key in keys if key.azure_accepts), None)
        machine = merged(machine, {"sshPublicKey": accepted})
    return {
        "apiVersion": marks.CAPZ_API_VERSION,
        "kind": "AzureMachineTemplate",
        "metadata": {"name": name},
        "spec": {"template": {"spec": machine}},
    }


def size_of(spec: AzureMachineSpec, base: VmSpec) -> str:
    return spec.vm_size or base.vm_size or DEFAULT_SIZE


def deployment(inputs: PlanInput, name: str) -> Json:
    """The parts of a MachineDeployment that are set once."""
    return {
        "apiVersion": f"{marks.CAPI_GROUP}/{inputs.capi_version}",
        "kind": "MachineDeployment",
        "metadata": {"name": name},
        "spec": {
            "clusterName": inputs.owner.cluster,
            "selector": {"matchLabels": {marks.DEPLOYMENT_NAME: name}},
            "template": {"spec": {"clusterName": inputs.owner.cluster}},
        },
    }


def deployment_settings(
    inputs: PlanInput,
    extra: Metadata,
    name: str,
    live: MachineDeployment | None,
    *,
    asleep: bool = False,
) -> Json:
    """The merge patch for what reaches a running Machine in place."""
    metadata: dict[str, dict[str, str]] = {
        "labels": {
            **extra.labels,
            **({marks.WATCH_FILTER: f} if (f := inputs.cluster.watch_filter) else {}),
            marks.OWNER_LABEL: inputs.owner.cluster,
            marks.CLUSTER_NAME: inputs.owner.cluster,
            marks.DEPLOYMENT_NAME: name,
        },
        # A MachineHealthCheck would replace a Machine that has no Node.
        "annotations": {**extra.annotations, "cluster.x-k8s.io/skip-remediation": ""},
    }
    applied = {kind: sorted(entries) for kind, entries in metadata.items()}
    # A Machine without a Node counts as unavailable. Allow that, or the Cluster would report it.
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": "100%"}}
    legacy = inputs.capi_version == "v1beta1"
    return {
        "metadata": {
            "annotations": {
                # These checks wait for a healthy control plane, and a bastion must not.
                "machineset.cluster.x-k8s.io/skip-preflight-checks": "All",
                marks.APPLIED_METADATA: json.dumps(applied),
            }
        },
        "spec": {
            "replicas": 0 if inputs.suspended or asleep else 1,
            **({"strategy": strategy} if legacy else {"rollout": {"strategy": strategy}}),
            "template": {
                "metadata": {
                    kind: dict.fromkeys(_applied_before(live, kind)) | entries
                    for kind, entries in metadata.items()
                }
            },
        },
    }


def _applied_before(live: MachineDeployment | None, kind: str) -> list[str]:
    """The keys that we set last time. Keys that others added are not ours to remove."""
    annotations = live.annotations if live else {}
    try:
        return [str(key) for key in json.loads(annotations[marks.APPLIED_METADATA])[kind]]
    except (KeyError, ValueError, TypeError):
        return []


def deployment_revision(inputs: PlanInput, revision: Revision, derived_from: str) -> Json:
    """The merge patch for what replaces the Machine."""
    legacy = inputs.capi_version == "v1beta1"
    group = {"apiVersion": marks.CAPZ_API_VERSION} if legacy else {"apiGroup": marks.CAPZ_GROUP}
    machine = {
        "bootstrap": {"dataSecretName": revision.secret, "configRef": None},
        "infrastructureRef": {**group, "kind": "AzureMachineTemplate", "name": revision.template},
        "failureDomain": revision.zone or None,
    }
    return {
        "metadata": {"annotations": {marks.DERIVED_FROM: derived_from or None}},
        "spec": {"template": {"spec": machine}},
    }
