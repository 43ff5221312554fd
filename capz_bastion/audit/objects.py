"""Views of the Kubernetes objects that only an audit reads in detail."""

from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import View, many, one, text, texts
from capz_bastion.clients.kube.kinds import kind_of
from capz_bastion.clients.kube.object_index import ObjectIndex as ObjectIndex  # A released name.
from capz_bastion.model.capi import MachineSpec, VmSpec
from capz_bastion.model.cluster_key import ClusterKey as ClusterKey  # `compat` takes it from here.


class AzureMachinePool(KubeObject):
    provider_id = text("spec", "providerID")
    orchestration_mode = text("spec", "orchestrationMode")
    vm_spec = one(VmSpec, "spec", "template")


class MachinePool(KubeObject):
    machine_spec = one(MachineSpec, "spec", "template", "spec")


class KubeadmConfig(KubeObject):
    users = many(View, "spec", "users")
    files = many(View, "spec", "files")
    ignition = text("spec", "ignition", "containerLinuxConfig", "additionalConfig")
    boot_commands = texts("spec", "bootCommands")
    pre_commands = texts("spec", "preKubeadmCommands")
    post_commands = texts("spec", "postKubeadmCommands")


AZURE_POOL = kind_of(AzureMachinePool, marks.CAPZ_GROUP, "v1beta1")
MACHINE_POOL = kind_of(MachinePool, marks.CAPI_GROUP, None)
KUBEADM_CONFIG = kind_of(KubeadmConfig, f"bootstrap.{marks.CAPI_GROUP}", None)
