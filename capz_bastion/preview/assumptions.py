"""The state that an offline plan assumes, in place of reading Azure and Kubernetes.

CAPZ has built the network that the AzureCluster describes, and nothing of ours exists yet.
Anything else that the spec refers to is assumed to exist, with a warning.
"""

import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from capz_bastion.api import marks
from capz_bastion.api.raw import Json, merged
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.errors import Finding
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.capi import AzureCluster, AzureMachine, AzureMachineTemplate
from capz_bastion.model.certificates import SIGNING_KEY
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.control_planes import ControlPlane
from capz_bastion.model.keys import HostKey, encode_host_key
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.observed import (
    ControlPlaneQuery,
    HostKeyQuery,
    ListQuery,
    ObjectQuery,
    Observed,
    Query,
    ResourceQuery,
)
from capz_bastion.planner.plan import Plan
from capz_bastion.planner.planner import plan_bastion
from capz_bastion.planner.strategies.azure_bastion import SUBNET
from capz_bastion.preview.assumed_network import NODE_ROLES, assumed_network, resource
from capz_bastion.preview.views import WrittenAzureCluster
from capz_bastion.reasons import Reason
from capz_bastion.text import encode_base64

PLACEHOLDER_SUBSCRIPTION = "00000000-0000-0000-0000-000000000000"
REGIONS_WITHOUT_ZONES = frozenset(
    {
        "australiacentral",
        "australiacentral2",
        "australiasoutheast",
        "canadaeast",
        "northcentralus",
        "ukwest",
        "westcentralus",
        "westindia",
        "westus",
    }
)
_ADD_IT = "add its file to have it checked"
_FIREWALL = "VirtualAppliance"


def as_built(azure_cluster: Json) -> tuple[AzureCluster, list[Finding]]:
    """The AzureCluster once CAPZ has made it ready, and a warning for each assumption."""
    written, spec, warnings = WrittenAzureCluster(azure_cluster), azure_cluster["spec"], []
    if not written.subscription_id:
        spec = spec | {"subscriptionID": PLACEHOLDER_SUBSCRIPTION}
        cause = "there is no subscription, so this plan uses a placeholder"
        fix = "set it: the controller needs one"
        warnings.append(Finding(Reason.ASSUMED, cause, fix, "spec.subscriptionID"))
    zones = written.zones
    if not written.reports_zones:
        region = written.location.replace(" ", "").lower()
        zones = [] if region in REGIONS_WITHOUT_ZONES or written.edge_zone else ["1", "2", "3"]
    status = {"ready": True, "failureDomains": {zone: {} for zone in zones}}
    if _gets_outbound_balancer(written):
        spec = spec | {"networkSpec": {"nodeOutboundLB": {}} | spec["networkSpec"]}
    return AzureCluster(written, spec=spec, status=status), warnings


def _gets_outbound_balancer(written: AzureCluster) -> bool:
    """A NAT gateway carries no IPv6, so CAPZ gives such nodes of a public cluster a balancer."""
    has_ipv6 = any(":" in c for s in written.subnets if s.role in NODE_ROLES for c in s.cidrs)
    return has_ipv6 and written.api_server_lb_type != "Internal"


class Assumptions(Observed):
    """Answers each query at once. `look_up` finds an object in the files by kind and name.

    `by_capz` says whether CAPZ builds the network, so that the files describe it.
    """

    def __init__(
        self,
        inputs: PlanInput,
        azure_cluster: Json,
        look_up: Callable[[str, str], Json | None],
        *,
        by_capz: bool = True,
    ) -> None:
        super().__init__()
        self._by_capz = by_capz
        self._inputs, self._cluster = inputs, inputs.cluster
        self._azure_cluster, self._look_up = WrittenAzureCluster(azure_cluster), look_up
        self._jump = inputs.spec.azure_machine or AzureMachineSpec()
        # Jump VMs without a key or bootstrap data of their own take a machine template's key.
        has_key = self._jump.ssh_public_keys or self._jump.bootstrap_data_secret_name
        needs_key = not (has_key or inputs.spec.access.certificates)
        self._borrows_key = inputs.spec.azure_machine is not None and needs_key
        # An existing Azure Bastion host is assumed to be in a peered hub vnet.
        host = inputs.spec.azure_bastion
        self._hub = host.existing.id if host and host.existing else ""
        self._warnings: list[Finding] = []

    def plan(self) -> Plan:
        """The plan, with a warning for each assumption behind it. Raises as the planner does."""
        plan = plan_bastion(self._inputs, self)
        self._assume_way_out()
        return replace(plan, warnings=(*plan.warnings, *self._warnings))

    def ask(self, query: Query) -> Any:
        if query not in self.answers:
            self.answers[query] = self._answer(query)
        return self.answers[query]

    def _answer(self, query: Query) -> Any:
        match query:
            case ResourceQuery():
                return self._network.get(query.key) or self._referred_to(query.id)
            case ObjectQuery("Secret", name) if name == self._jump.bootstrap_data_secret_name:
                return self._bootstrap_secret(name)
            case ObjectQuery("Secret", name) if name in self._file_sources:
                return self._secret(name)
            case ObjectQuery("AzureMachineTemplate", name):
                return self._template(name)
            case ObjectQuery("AzureMachine", name):
                return self._machine(name)
            case ObjectQuery("KubeadmControlPlane" as kind, name) | ControlPlaneQuery(kind, name):
                return self._look_up(kind, name)
            case ListQuery("AzureMachine", labels) if (marks.CONTROL_PLANE, None) in labels:
                return self._control_plane_machines()
            case HostKeyQuery():
                return _placeholder_key().private
        return None

    def _assume(self, cause: str, fix: str, at: str, reason: Reason = Reason.ASSUMED) -> None:
        self._warnings.append(Finding(reason, cause, fix, f"{self._inputs.strategy_path}.{at}"))

    def _assume_way_out(self) -> None:
        """Without packages to install, the controller judges this only from a running VM."""
        jump, added = self._jump, self._jump.cloud_init
        is_private = jump.replicas and not (jump.public_ip.enabled or jump.machine_ref)
        has_route = jump.subnet.route_table or self._cluster.has_node_outbound_lb
        if is_private and not has_route and not (added and added.packages):
            cause = "the jump VMs' subnet is assumed to have outbound access, for their updates"
            fix = "in a new vnet it has none: attach a NAT gateway, or set subnet.routeTable"
            self._assume(cause, fix, "publicIP.enabled")

    # Azure.

    @cached_property
    def _network(self) -> dict[str, Json]:
        cluster, hub = self._cluster, self._hub_vnet
        return assumed_network(cluster, self._azure_cluster, hub, by_capz=self._by_capz)

    def _subnet_id(self, name: str) -> str:
        return f"{self._cluster.vnet_id}/subnets/{name}"

    @property
    def _hub_vnet(self) -> str:
        return self._hub and ids.group_of(self._hub).network("virtualNetworks", "hub")

    def _referred_to(self, resource_id: str) -> Json | None:
        """A resource that the spec refers to, and that someone else has to create."""
        name, kind = ids.last(resource_id), ids.type_of(resource_id)
        if ids.same(resource_id, self._hub):
            cause = f"host {name} is assumed to exist, in a peered vnet and with tunnelling on"
            self._assume(
                cause,
                f"check it with `az network bastion show --ids {shlex.quote(resource_id)}`",
                "existing.id",
            )
            config = {"properties": {"subnet": {"id": f"{self._hub_vnet}/subnets/{SUBNET}"}}}
            host = resource(resource_id, ipConfigurations=[config], enableTunneling=True)
            return host | {"sku": {"name": "Standard"}}
        if kind == "routetables" and self._jump.subnet.route_table:
            return self._route_table(resource_id)
        if kind == "networkinterfaces" and self._jump.machine_ref:
            return self._interface(resource_id, self._jump.machine_ref.name)
        return None

    def _route_table(self, table_id: str) -> Json:
        cause, routes = f"route table {ids.last(table_id)} is assumed to exist", []
        added = self._jump.cloud_init
        if added and added.packages and not self._jump.public_ip.enabled:
            cause += ", and to lead to the package repositories"
            routes = [{"properties": {"addressPrefix": "0.0.0.0/0", "nextHopType": _FIREWALL}}]
        fix = f"check that resource group {self._cluster.vnet_group.name} has it"
        self._assume(cause, fix, "subnet.routeTable.name")
        return resource(table_id, routes=routes)

    def _interface(self, nic_id: str, machine_name: str) -> Json:
        vm = AzureMachine(self._look_up("AzureMachine", machine_name) or {}).vm_spec
        name, subnets = (vm.interfaces or [vm])[0].get("subnetName"), self._cluster.subnets
        # The subnet that the machine names, or else the first one for nodes.
        subnet = min(subnets, key=lambda s: (s.name != name, s.role not in NODE_ROLES))
        network = next(AddressSet.of(subnet.cidrs).networks())
        # Azure reserves a subnet's first four addresses.
        address = str(network[min(4, network.num_addresses - 1)])
        at = f" at {address}" if self._by_capz else ""
        cause = (
            f"AzureMachine {machine_name} is assumed to run with a NIC{at} in "
            f"{subnet.name}, with no public IP and in no outbound pool"
        )
        group = self._cluster.group
        show = f"az network nic show -g {shlex.quote(group.name)} -n {ids.last(nic_id)}"
        if group.subscription != PLACEHOLDER_SUBSCRIPTION:
            show += f" --subscription {group.subscription}"
        self._assume(cause, f"check it with `{show}`", "machineRef.name")
        config = {"privateIPAddress": address, "subnet": {"id": self._subnet_id(subnet.name)}}
        return resource(nic_id, ipConfigurations=[{"name": "pipConfig", "properties": config}])

    # Kubernetes.

    def _machine(self, name: str) -> Json:
        """With the label that Cluster API adds, and without a status, which may be stale."""
        machine = AzureMachine(self._look_up("AzureMachine", name) or {})
        labels = {marks.CLUSTER_NAME: self._inputs.owner.cluster} | machine.labels
        spec = machine.vm_spec | {"failureDomain": machine.vm_spec.zone}
        return {"metadata": {"name": name, "labels": labels}, "spec": spec}

    def _bootstrap_secret(self, name: str) -> Json:
        return self._stored_secret(name, "bootstrapDataSecretName", {"value": "#cloud-config\n"})

    @cached_property
    def _file_sources(self) -> dict[str, dict[str, int]]:
        """For each Secret that `cloudInit` reads: its keys, each with the index of a file."""
        found: dict[str, dict[str, int]] = {}
        for index, file in enumerate(self._jump.cloud_init.files if self._jump.cloud_init else ()):
            if source := file.content_from:
                found.setdefault(source.secret.name, {}).setdefault(source.secret.key, index)
        return found

    def _secret(self, name: str) -> Json:
        keys = self._file_sources[name]
        at = f"cloudInit.files[{min(keys.values())}].contentFrom.secret.name"
        return self._stored_secret(name, at, dict.fromkeys(keys, ""))

    def _stored_secret(self, name: str, at: str, placeholders: dict[str, str]) -> Json:
        """The Secret in the files as the API server would store it, or else one of placeholders."""
        secret = self._look_up("Secret", name)
        if secret is None:
            self._assume(f"Secret {name} isn't in the files, and is assumed to exist", _ADD_IT, at)
            secret = {"stringData": placeholders}
        texts = secret.get("stringData", {})
        return merged(secret, {"data": {key: encode_base64(text) for key, text in texts.items()}})

    def _template(self, name: str) -> Json | None:
        template = AzureMachineTemplate.wrap(self._look_up("AzureMachineTemplate", name))
        listed = [reference.name for reference in self._jump.azure_machine_templates]
        if template is None and name in listed:
            cause = f"AzureMachineTemplate {name} isn't in the files, and is assumed to exist"
            self._assume(cause, _ADD_IT, f"azureMachineTemplates[{listed.index(name)}].name")
            template = AzureMachineTemplate(metadata={"name": name})
        if template is None or marks.OWNER_LABEL in template.labels:
            return None
        if not self._borrows_key or template.vm_spec.get("sshPublicKey"):
            return template
        if name not in listed:
            cause = f"{name} has no key, so CAPZ will make one up, and nobody can log in"
            self._assume(cause, "add your public key here", "sshPublicKeys", Reason.NO_SSH_KEY)
        return merged(template, {"spec": {"template": {"spec": _placeholder_login()}}})

    def _control_plane_machines(self) -> list[Json]:
        """They are the hosts of `controlPlaneNode`, and have a key for a jump VM to borrow."""
        cluster, plane = self._cluster, self._cluster.control_plane_ref
        if cluster.control_plane_subnet is None or cluster.has_hosted_control_plane:
            return []
        written = ControlPlane(self._look_up(plane.kind, plane.name) or {})
        if written.is_hosted:
            return []
        if not self._borrows_key:
            return [{"metadata": {"name": "control-plane"}}]
        if self._look_up("AzureMachineTemplate", written.machine_template.name):
            return []  # The planner turns to that.
        cause = "the control plane's template isn't in the files, so a placeholder key is shown"
        self._assume(cause, _ADD_IT, "sshPublicKeys")
        return [{"metadata": {"name": "control-plane"}, "spec": _placeholder_login()}]


@cache
def _placeholder_key() -> HostKey:
    """Anybody can derive this key. It only ever appears in a plan that isn't applied."""
    key = HostKey.load(encode_host_key(bytes(32)))
    assert key is not None
    return key


def placeholder_ca(owner: ClusterKey) -> Json:
    """Stands in for a CA's Secret that exists but can't be read."""
    metadata = {"name": owner.ca_secret, "labels": {marks.CA_OF: owner.cluster}}
    return {"metadata": metadata, "data": {SIGNING_KEY: encode_base64(_placeholder_key().private)}}


def _placeholder_login() -> Json:
    return {"sshPublicKey": encode_base64(_placeholder_key().public)}
