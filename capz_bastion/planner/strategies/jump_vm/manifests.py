"""The manifests behind one jump VM: Secrets, an AzureMachineTemplate and a MachineDeployment."""

import base64
import json
from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.meta import annotations_of
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.model.azure import merged
from capz_bastion.model.keys import PublicKey
from capz_bastion.planner.inputs import PlanInput

DEFAULT_SIZE = "Standard_B2als_v2"
HOST_KEY_FIELD = "ssh-privatekey"

# What a jump VM must not inherit from a user's template: an identity, an address or a place.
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


@dataclass(frozen=True)
class Revision:
    """What a Machine is built from. Cluster API replaces it when any of these changes."""

    secret: str
    template: str
    zone: str

    @classmethod
    def of_deployment(cls, deployment: Json) -> "Revision":
        spec = dig(deployment, "spec", "template", "spec")
        return cls.of(spec, dig(spec, "infrastructureRef", "name"))

    @classmethod
    def of(cls, machine_spec: Json | None, template: str | None) -> "Revision":
        secret = dig(machine_spec, "bootstrap", "dataSecretName")
        return cls(secret or "", template or "", dig(machine_spec, "failureDomain") or "")


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def decode(value: str | None) -> str:
    try:
        return base64.b64decode(value or "").decode()
    except ValueError:
        return ""


def secret(name: str, data: dict[str, str], annotations: dict[str, str]) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "annotations": annotations},
        "type": "cluster.x-k8s.io/secret",
        "data": {key: encode(value) for key, value in data.items()},
    }


def machine_template(
    name: str,
    spec: AzureMachineSpec,
    base: Json,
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
    if keys:
        # Azure installs this key too, so it must be one of ours. Without one CAPZ makes one up.
        accepted = next((encode(key.bare) for key in keys if key.azure_accepts), None)
        machine = merged(machine, {"sshPublicKey": accepted})
    return {
        "apiVersion": marks.CAPZ_API_VERSION,
        "kind": "AzureMachineTemplate",
        "metadata": {"name": name},
        "spec": {"template": {"spec": machine}},
    }


def size_of(spec: AzureMachineSpec, base: Json) -> str:
    return spec.vm_size or base.get("vmSize") or DEFAULT_SIZE


def deployment(subject: PlanInput, name: str) -> Json:
    """The parts of a MachineDeployment that are set once."""
    return {
        "apiVersion": f"{marks.CAPI_GROUP}/{subject.capi_version}",
        "kind": "MachineDeployment",
        "metadata": {"name": name},
        "spec": {
            "clusterName": subject.owner.cluster,
            "selector": {"matchLabels": {marks.DEPLOYMENT_NAME: name}},
            "template": {"spec": {"clusterName": subject.owner.cluster}},
        },
    }


def deployment_settings(
    subject: PlanInput, spec: AzureMachineSpec, name: str, live: Json | None
) -> Json:
    """The changes that reach a running Machine in place."""
    metadata: dict[str, dict[str, str]] = {
        "labels": {
            **spec.metadata.labels,
            **({marks.WATCH_FILTER: f} if (f := subject.cluster.watch_filter) else {}),
            marks.OWNER_LABEL: subject.owner.cluster,
            marks.CLUSTER_NAME: subject.owner.cluster,
            marks.DEPLOYMENT_NAME: name,
        },
        # A MachineHealthCheck would replace a Machine that has no Node.
        "annotations": {**spec.metadata.annotations, "cluster.x-k8s.io/skip-remediation": ""},
    }
    applied = {kind: sorted(entries) for kind, entries in metadata.items()}
    # With every Machine allowed to be unavailable, one without a Node spoils no condition.
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": "100%"}}
    legacy = subject.capi_version == "v1beta1"
    return {
        "metadata": {
            "annotations": {
                # A way in is needed most while the control plane is not well.
                "machineset.cluster.x-k8s.io/skip-preflight-checks": "All",
                marks.APPLIED_METADATA: json.dumps(applied),
            }
        },
        "spec": {
            "replicas": 0 if subject.suspended else 1,
            **({"strategy": strategy} if legacy else {"rollout": {"strategy": strategy}}),
            "template": {
                "metadata": {
                    kind: dict.fromkeys(_applied_before(live, kind)) | entries
                    for kind, entries in metadata.items()
                }
            },
        },
    }


def _applied_before(live: Json | None, kind: str) -> list[str]:
    """The keys that we set last time. Keys that others added are not ours to remove."""
    try:
        return [str(key) for key in json.loads(annotations_of(live)[marks.APPLIED_METADATA])[kind]]
    except (KeyError, ValueError, TypeError):
        return []


def deployment_revision(subject: PlanInput, revision: Revision, derived_from: str) -> Json:
    """The changes that replace the Machine."""
    legacy = subject.capi_version == "v1beta1"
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
