"""Typed views of Cluster API's and CAPZ's objects, and of Secrets."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from capz_bastion.api import marks
from capz_bastion.api.meta import ConditionView, KubeObject, Reference
from capz_bastion.api.parse import without_nulls
from capz_bastion.api.raw import (
    Attribute,
    View,
    dig,
    flag,
    many,
    number,
    one,
    present,
    text,
    text_map,
    texts,
)
from capz_bastion.text import decode_base64

# The admin user that CAPZ gives every VM.
ADMIN_USER = "capi"
PUBLIC_CLOUD = "AzurePublicCloud"

# The fields of CAPZ's `azureBastion` that only CAPZ reads, by the path that leads to them.
_CAPZ_ONLY = {
    (): (),
    ("publicIP",): ("ipTags",),
    ("subnet",): ("id", "role", "routeTable", "natGateway", "serviceEndpoints", "privateEndpoints"),
    ("subnet", "securityGroup"): ("id", "securityRules", "tags"),
}

# These conditions only repeat another's message, often cut short.
_SUMMARIES = ("Ready", "NetworkInfrastructureReady")
_LONGEST_CAUSE = 1000


def most_specific(conditions: Iterable[ConditionView]) -> str:
    """The message that says most about the cause, on one line."""
    found = sorted((c for c in conditions if c.message), key=lambda c: c.type in _SUMMARIES)
    # The Azure SDK spreads an error over many lines, between rows of dashes.
    words = (word for first in found[:1] for word in first.message.split())
    return " ".join(word for word in words if not word.startswith("-----"))[:_LONGEST_CAUSE]


def capz_says(message: str) -> str:
    """To append to a cause."""
    return f" (CAPZ says: {message})" if message else ""


class Secret(KubeObject):
    data = text_map("data")

    def decoded(self, key: str) -> str:
        return decode_base64(self.data.get(key))


class Topology(View):
    """A Cluster's reference to its ClusterClass. v1beta2 moved it into `classRef`."""

    _reference = one(Reference, "classRef")
    _name = text("class")
    _namespace = text("classNamespace")

    @property
    def class_name(self) -> str:
        return self._reference.name or self._name

    def class_namespace(self, cluster_namespace: str) -> str:
        return self._reference.namespace or self._namespace or cluster_namespace


class Cluster(KubeObject):
    infrastructure_ref = one(Reference, "spec", "infrastructureRef")
    control_plane_ref = one(Reference, "spec", "controlPlaneRef")
    topology = one(Topology, "spec", "topology")
    pod_cidrs = texts("spec", "clusterNetwork", "pods", "cidrBlocks")
    service_cidrs = texts("spec", "clusterNetwork", "services", "cidrBlocks")
    _paused = flag("spec", "paused")

    @property
    def paused(self) -> bool:
        return self._paused or super().paused


class CapzRule(View):
    """An NSG rule in an AzureCluster's spec."""

    direction = text("direction")
    priority = number("priority")


class CapzFrontend(View):
    public_ip_name = text("publicIP", "name")


class CapzSubnet(View):
    """A subnet in an AzureCluster's spec."""

    name = text("name")
    role = text("role")
    cidrs = texts("cidrBlocks")
    security_group = text("securityGroup", "name")
    rules = many(CapzRule, "securityGroup", "securityRules")


class AzureCluster(KubeObject):
    location = text("spec", "location")
    subscription_id = text("spec", "subscriptionID")
    resource_group = text("spec", "resourceGroup")
    environment = Attribute[str](lambda name: name or PUBLIC_CLOUD, "spec", "azureEnvironment")
    identity_ref = one(Reference, "spec", "identityRef")
    additional_tags = text_map("spec", "additionalTags")
    has_control_plane = Attribute(lambda on: on is not False, "spec", "controlPlaneEnabled")
    vnet_name = text("spec", "networkSpec", "vnet", "name")
    vnet_resource_group = text("spec", "networkSpec", "vnet", "resourceGroup")
    vnet_cidrs = texts("spec", "networkSpec", "vnet", "cidrBlocks")
    subnets = many(CapzSubnet, "spec", "networkSpec", "subnets")
    api_server_lb_name = text("spec", "networkSpec", "apiServerLB", "name")
    api_server_lb_type = text("spec", "networkSpec", "apiServerLB", "type")
    api_server_frontends = many(CapzFrontend, "spec", "networkSpec", "apiServerLB", "frontendIPs")
    has_node_outbound_lb = present("spec", "networkSpec", "nodeOutboundLB")
    bastion_spec = Attribute[Any](lambda spec: spec, "spec", "bastionSpec")
    has_azure_bastion = present("spec", "bastionSpec", "azureBastion")
    azure_bastion_route_table = text(
        "spec", "bastionSpec", "azureBastion", "subnet", "routeTable", "name"
    )
    edge_zone = text("spec", "extendedLocation", "name")
    ready = flag("status", "ready")
    zones = Attribute(lambda zones: sorted(map(str, zones or ())), "status", "failureDomains")

    @property
    def managed_by_capz(self) -> bool:
        return marks.MANAGED_BY not in self.annotations

    @property
    def failure(self) -> str:
        """What CAPZ last failed to build, and why."""
        failed = (c for c in self.conditions if (c.status, c.reason) == ("False", "Failed"))
        return most_specific(failed)

    @property
    def bastion_config(self) -> Any:
        """A copy of `bastionSpec` to parse as a BastionConfig. In a file it can be anything."""
        config = without_nulls(self.bastion_spec) or {}
        for path, ignored in _CAPZ_ONLY.items():
            if isinstance(fields := dig(config, "azureBastion", *path), dict):
                # CAPZ writes "" for a name that isn't set.
                names = ("name", "dnsName") if path == ("publicIP",) else ("name",)
                for key in (*ignored, *(name for name in names if fields.get(name) == "")):
                    fields.pop(key, None)
        return config


class AzureClusterTemplate(KubeObject):
    bastion_spec = one(View, "spec", "template", "spec", "bastionSpec")


class AzureClusterIdentity(KubeObject):
    type = text("spec", "type")
    tenant_id = text("spec", "tenantID")
    client_id = text("spec", "clientID")
    secret_ref = one(Reference, "spec", "clientSecret")
    has_allowed_namespaces = present("spec", "allowedNamespaces")
    allowed_namespaces = one(View, "spec", "allowedNamespaces")


class KubeadmControlPlane(KubeObject):
    _v1beta1 = one(Reference, "spec", "machineTemplate", "infrastructureRef")
    _v1beta2 = one(Reference, "spec", "machineTemplate", "spec", "infrastructureRef")

    @property
    def infrastructure_ref(self) -> Reference:
        return self._v1beta2 or self._v1beta1


@dataclass(frozen=True)
class Revision:
    """What a Machine is built from. Cluster API replaces it when any of these changes."""

    secret: str
    template: str
    zone: str


class MachineSpec(View):
    cluster_name = text("clusterName")
    infrastructure_ref = one(Reference, "infrastructureRef")
    bootstrap_ref = one(Reference, "bootstrap", "configRef")
    bootstrap_secret = text("bootstrap", "dataSecretName")
    provider_id = text("providerID")
    zone = text("failureDomain")


class Machine(KubeObject):
    spec = one(MachineSpec, "spec")


class MachineDeployment(KubeObject):
    replicas = number("spec", "replicas")
    machine_spec = one(MachineSpec, "spec", "template", "spec")

    @property
    def revision(self) -> Revision:
        spec = self.machine_spec
        return Revision(spec.bootstrap_secret, spec.infrastructure_ref.name, spec.zone)


class VmSpec(View):
    """The spec of an AzureMachine, or of the machines of a template or a pool."""

    vm_size = text("vmSize")
    os_type = text("osDisk", "osType")
    zone = text("failureDomain")
    provider_id = text("providerID")
    interfaces = many(View, "networkInterfaces")
    ssh_public_key = Attribute(decode_base64, "sshPublicKey")


class AzureMachineTemplate(KubeObject):
    vm_spec = one(VmSpec, "spec", "template", "spec")


class AzureMachine(KubeObject):
    vm_spec = one(VmSpec, "spec")
    ready = flag("status", "ready")
    vm_state = text("status", "vmState")
    addresses = many(View, "status", "addresses")
    _failure_message = text("status", "failureMessage")
    _failure_reason = text("status", "failureReason")

    @property
    def template_name(self) -> str:
        return self.annotations.get(marks.CLONED_FROM, "")

    @property
    def failure(self) -> str:
        """Why CAPZ has given up on the machine, if it has."""
        failed = "the VM is in state Failed" if self.vm_state == "Failed" else ""
        return self._failure_message or self._failure_reason or failed

    @property
    def complaint(self) -> str:
        """Azure's own refusals, such as a quota, show only in CAPZ's conditions."""
        return most_specific(c for c in self.conditions if c.status == "False")

    @property
    def failure_in_full(self) -> str:
        """`failure` can be a single word, with the cause in a condition."""
        is_brief = self.failure and not self._failure_message
        return self.failure + capz_says(self.complaint if is_brief else "")

    @property
    def healthy(self) -> bool:
        # `ready` alone can be true for a VM that failed.
        provisioned = self.ready and self.vm_state == "Succeeded"
        return provisioned and not self.failure and not self.deleting

    @property
    def internal_address(self) -> str:
        internal = (entry for entry in self.addresses if entry["type"] == "InternalIP")
        return next((str(entry["address"]) for entry in internal), "")

    @property
    def nic_name(self) -> str:
        """The name that CAPZ gives the first NIC."""
        return f"{self.name}-nic{'-0' if len(self.vm_spec.interfaces) > 1 else ''}"


# The kinds that a jump VM consists of.
JUMP_VM_KINDS: dict[str, type[KubeObject]] = {
    view.__name__: view
    for view in (Secret, AzureMachineTemplate, MachineDeployment, Machine, AzureMachine)
}
