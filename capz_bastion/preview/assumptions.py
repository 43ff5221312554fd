"""The state that an offline plan assumes, in place of reading Azure and Kubernetes.

CAPZ has built the network that the AzureCluster describes, and nothing of ours exists yet.
Anything else that the spec refers to is assumed to exist, with a warning.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from capz_bastion.api import marks
from capz_bastion.api.raw import Json, dig, merged
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.errors import Finding
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.capi import AzureCluster, AzureMachine, AzureMachineTemplate, CapzRule
from capz_bastion.model.certificates import SIGNING_KEY
from capz_bastion.model.cluster_info import ClusterSubnet
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.keys import HostKey, encode_host_key
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.observed import (
    HostKeyQuery,
    ListQuery,
    ObjectQuery,
    Observed,
    Query,
    ResourceQuery,
)
from capz_bastion.planner.plan import Plan
from capz_bastion.planner.planner import plan_bastion
from capz_bastion.planner.strategies.azure_bastion import CAPZ_DEFAULT_RANGE, SUBNET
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
_NODE_ROLES = ("node", "cluster")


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
        zones = [] if region in REGIONS_WITHOUT_ZONES else ["1", "2", "3"]
    status = {"ready": True, "failureDomains": {zone: {} for zone in zones}}
    if _gets_outbound_balancer(written):
        spec = spec | {"networkSpec": {"nodeOutboundLB": {}} | spec["networkSpec"]}
    return AzureCluster(written, spec=spec, status=status), warnings


def _gets_outbound_balancer(written: AzureCluster) -> bool:
    """A NAT gateway carries no IPv6, so CAPZ gives such nodes of a public cluster a balancer."""
    has_ipv6 = any(":" in c for s in written.subnets if s.role in _NODE_ROLES for c in s.cidrs)
    return has_ipv6 and written.api_server_lb_type != "Internal"


def _way_out(subnet: ClusterSubnet, written: Json) -> Json:
    """A new subnet has no default outbound access. CAPZ gives one for nodes a NAT gateway."""
    by_default = subnet.role in _NODE_ROLES and not any(":" in cidr for cidr in subnet.cidrs)
    has_gateway = by_default or dig(written, "natGateway", "name")
    return {"natGateway": {"id": "assumed"}} if has_gateway else {"defaultOutboundAccess": False}


class Assumptions(Observed):
    """Answers each query at once. `look_up` finds an object in the files by kind and name."""

    def __init__(
        self, inputs: PlanInput, azure_cluster: Json, look_up: Callable[[str, str], Json | None]
    ) -> None:
        super().__init__()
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
            case ObjectQuery("KubeadmControlPlane" as kind, name):
                return self._look_up(kind, name)
            case ListQuery("AzureMachine", labels) if (marks.CONTROL_PLANE, None) in labels:
                return self._control_plane_machines()
            case HostKeyQuery():
                return _placeholder_key().private
        return None

    def _assume(self, cause: str, fix: str, at: str, reason: Reason = Reason.ASSUMED) -> None:
        self._warnings.append(Finding(reason, cause, fix, f"{self._inputs.strategy_path}.{at}"))

    # Azure.

    @cached_property
    def _network(self) -> dict[str, Json]:
        """The vnet, its subnets and their NSGs, by lower-case ID."""
        cluster, groups, subnets = self._cluster, dict[str, Json](), []
        written = self._azure_cluster.subnets
        # The subnets that CAPZ adds by default come after the written ones.
        for index, subnet in enumerate(cluster.subnets):
            nsg_id = cluster.vnet_group.network("networkSecurityGroups", subnet.security_group)
            rules = written[index].rules if index < len(written) else []
            if subnet is cluster.control_plane_subnet:
                rules = _with_default_rules(rules)
            nsg = groups.setdefault(nsg_id.lower(), _resource(nsg_id, securityRules=[]))
            nsg["properties"]["securityRules"] += map(_rule, rules)
            links = {"addressPrefixes": list(subnet.cidrs), "networkSecurityGroup": {"id": nsg_id}}
            way_out = _way_out(subnet, written[index] if index < len(written) else {})
            subnets.append(_resource(self._subnet_id(subnet.name), **links, **way_out))
        if cluster.has_capz_bastion:
            ranges = self._azure_cluster.azure_bastion_cidrs or [CAPZ_DEFAULT_RANGE]
            subnets.append(_resource(self._subnet_id(SUBNET), addressPrefixes=ranges))
        peering = {"peeringState": "Connected", "remoteVirtualNetwork": {"id": self._hub_vnet}}
        vnet = _resource(
            cluster.vnet_id,
            addressSpace={"addressPrefixes": list(cluster.vnet_cidrs)},
            subnets=subnets,
            virtualNetworkPeerings=[{"name": "hub", "properties": peering}] if self._hub else [],
        )
        return {found["id"].lower(): found for found in (vnet, *subnets, *groups.values())}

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
            self._assume(cause, "check it with `az network bastion show`", "existing.id")
            config = {"properties": {"subnet": {"id": f"{self._hub_vnet}/subnets/{SUBNET}"}}}
            host = _resource(resource_id, ipConfigurations=[config], enableTunneling=True)
            return host | {"sku": {"name": "Standard"}}
        if kind == "routetables":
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
        return _resource(table_id, routes=routes)

    def _interface(self, nic_id: str, machine_name: str) -> Json:
        vm = AzureMachine(self._look_up("AzureMachine", machine_name) or {}).vm_spec
        name, subnets = (vm.interfaces or [vm])[0].get("subnetName"), self._cluster.subnets
        # The subnet that the machine names, or else the first one for nodes.
        subnet = min(subnets, key=lambda s: (s.name != name, s.role not in _NODE_ROLES))
        network = next(AddressSet.of(subnet.cidrs).networks())
        # Azure reserves a subnet's first four addresses.
        address = str(network[min(4, network.num_addresses - 1)])
        cause = (
            f"AzureMachine {machine_name} is assumed to run with a NIC at {address} in "
            f"{subnet.name}, with no public IP and in no outbound pool"
        )
        self._assume(cause, "check it with `az network nic show`", "machineRef.name")
        config = {"privateIPAddress": address, "subnet": {"id": self._subnet_id(subnet.name)}}
        return _resource(nic_id, ipConfigurations=[{"name": "pipConfig", "properties": config}])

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
        """The planner asks for these when it finds no template to take a key from."""
        if not self._borrows_key or self._cluster.control_plane_subnet is None:
            return []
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


def _resource(resource_id: str, **properties: Any) -> Json:
    return {"id": resource_id, "name": ids.last(resource_id), "properties": properties}


def _with_default_rules(written: list[CapzRule]) -> list[CapzRule]:
    """CAPZ adds each of its two rules unless one is written for exactly that port."""
    ports = {str(rule.get("destinationPorts")) for rule in written}
    return written + [
        CapzRule(name=name, priority=priority, destinationPorts=port)
        for name, priority, port in (("allow_ssh", 2200, "22"), ("allow_apiserver", 2201, "6443"))
        if port not in ports
    ]


def _rule(written: CapzRule) -> Json:
    """The NSG rule that CAPZ creates for a rule in the AzureCluster."""
    sources = [source for source in written.get("sources") or [written.get("source")] if source]
    properties = {
        "priority": written.priority,
        "direction": written.direction or "Inbound",
        "access": written.get("action") or "Allow",
        "protocol": written.get("protocol") or "Tcp",
        "sourceAddressPrefixes": sources or ["*"],
        "sourcePortRange": str(written.get("sourcePorts") or "*"),
        "destinationAddressPrefix": written.get("destination") or "*",
        "destinationPortRange": str(written.get("destinationPorts") or "*"),
    }
    return {"name": written.get("name") or "", "properties": properties}
