"""The world that a cluster's manifests let us assume, for a plan without Azure or a cluster.

CAPZ has built the network that the AzureCluster describes, and nothing of ours exists yet.
Whatever else the spec refers to is taken to exist, with a warning.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, TypeVar

from capz_bastion.api import marks
from capz_bastion.api.raw import Json, dig, merged
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.cluster_info import ClusterSubnet
from capz_bastion.model.keys import HostKey, encode_host_key
from capz_bastion.model.untyped import labels_of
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
from capz_bastion.reasons import Reason
from capz_bastion.text import encode_base64

T = TypeVar("T")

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


def as_built(azure_cluster: Json) -> tuple[Json, list[Finding]]:
    """The AzureCluster once CAPZ has made it ready, and what we had to guess."""
    spec, guesses = azure_cluster["spec"], []
    if not spec.get("subscriptionID"):
        spec = spec | {"subscriptionID": PLACEHOLDER_SUBSCRIPTION}
        cause = "there is no subscription, so this plan uses a placeholder"
        fix = "set it: the controller needs one"
        guesses.append(Finding(Reason.ASSUMED, cause, fix, "spec.subscriptionID"))
    zones = dig(azure_cluster, "status", "failureDomains")
    if zones is None:
        region = spec["location"].replace(" ", "").lower()
        zones = {} if region in REGIONS_WITHOUT_ZONES else {zone: {} for zone in "123"}
    status = {"ready": True, "failureDomains": zones}
    return azure_cluster | {"spec": spec, "status": status}, guesses


@dataclass
class _RecordingWorld(Observed):
    """An early run asks things that the last one doesn't, and those guesses go unused."""

    asked: dict[Query, None] = field(default_factory=dict)

    def ask(self, question: Query) -> Any:
        self.asked[question] = None
        return super().ask(question)


class Assumptions:
    """Answers the planner. `look_up` finds an object in the manifests by kind and name."""

    def __init__(
        self, subject: PlanInput, azure_cluster: Json, look_up: Callable[[str, str], Json | None]
    ) -> None:
        self._subject, self._cluster = subject, subject.cluster
        self._azure_cluster, self._look_up = azure_cluster, look_up
        self._jump = subject.spec.azure_machine or AzureMachineSpec()
        self._world = _RecordingWorld()
        self._guesses: dict[Query, list[Finding]] = {}
        self._pending: list[Finding] = []

    def plan(self) -> Plan:
        """The plan, with a warning for each guess that it rests on. Raises as the planner does."""
        plan = self.decide(partial(plan_bastion, self._subject))
        guesses = (guess for question in self._world.asked for guess in self._guesses[question])
        return replace(plan, warnings=(*plan.warnings, *guesses))

    def decide(self, planner: Callable[[Observed], T]) -> T:
        """Run a pure function until all that it asks for is answered."""

        def run() -> T:
            self._world.asked.clear()
            return planner(self._world)

        rounds = self._world.rounds(run)
        while True:
            try:
                questions = next(rounds)
            except StopIteration as settled:
                decision: T = settled.value
                return decision
            for question in questions:
                self._pending = self._guesses[question] = []
                try:
                    self._world.answers[question] = self._answer(question)
                except BastionError as error:
                    self._world.answers[question] = error

    def _answer(self, question: Query) -> Any:
        match question:
            case ResourceQuery():
                return self._network.get(question.key) or self._referred_to(question.id)
            case ObjectQuery(kind, name):
                return self._object(kind, name)
            case ListQuery("AzureMachine", labels) if (marks.CONTROL_PLANE, None) in labels:
                return self._control_plane_machines()
            case HostKeyQuery():
                return _stand_in_key().private
        return None

    def _assume(self, cause: str, fix: str, at: str, reason: Reason = Reason.ASSUMED) -> None:
        self._pending.append(Finding(reason, cause, fix, f"{self._subject.strategy_path}.{at}"))

    # Azure.

    @cached_property
    def _network(self) -> dict[str, Json]:
        """The vnet, its subnets and their NSGs, by lower-case ID."""
        cluster, groups, subnets = self._cluster, dict[str, Json](), []
        written = dig(self._azure_cluster, "spec", "networkSpec", "subnets") or []
        # The subnets that CAPZ adds by default come after the written ones.
        for index, subnet in enumerate(cluster.subnets):
            nsg_id = cluster.vnet_group.network("networkSecurityGroups", subnet.security_group)
            rules = index < len(written) and dig(written[index], "securityGroup", "securityRules")
            if subnet is cluster.control_plane_subnet:
                rules = _with_default_rules(rules or [])
            nsg = groups.setdefault(nsg_id.lower(), _resource(nsg_id, securityRules=[]))
            nsg["properties"]["securityRules"] += map(_rule, rules or [])
            links = {"addressPrefixes": list(subnet.cidrs), "networkSecurityGroup": {"id": nsg_id}}
            subnets.append(_resource(self._subnet_id(subnet.name), **links))
        if cluster.has_capz_bastion:
            host = dig(self._azure_cluster, "spec", "bastionSpec", "azureBastion")
            ranges = dig(host, "subnet", "cidrBlocks") or [CAPZ_DEFAULT_RANGE]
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
    def _hub(self) -> str:
        host = self._subject.spec.azure_bastion
        return host.existing.id if host and host.existing else ""

    @property
    def _hub_vnet(self) -> str:
        return self._hub and ids.group_of(self._hub).network("virtualNetworks", "hub")

    def _referred_to(self, resource_id: str) -> Json | None:
        name, kind = ids.last(resource_id), ids.type_of(resource_id)
        if ids.same(resource_id, self._hub):
            cause = f"host {name} is taken to exist, in a peered vnet and with tunnelling on"
            self._assume(cause, "check it with `az network bastion show`", "existing.id")
            config = {"properties": {"subnet": {"id": f"{self._hub_vnet}/subnets/{SUBNET}"}}}
            host = _resource(resource_id, ipConfigurations=[config], enableTunneling=True)
            return host | {"sku": {"name": "Standard"}}
        if kind == "routetables":
            fix = f"check that resource group {self._cluster.vnet_group.name} has it"
            self._assume(f"route table {name} is taken to exist", fix, "subnet.routeTable.name")
            return _resource(resource_id)
        if kind == "networkinterfaces" and self._jump.machine_ref:
            return self._interface(resource_id, self._jump.machine_ref.name)
        return None

    def _interface(self, nic_id: str, machine_name: str) -> Json:
        machine = self._look_up("AzureMachine", machine_name)
        subnet = self._subnet_of(dig(machine, "spec") or {})
        network = next(AddressSet.of(subnet.cidrs).networks())
        # Azure keeps a subnet's first four addresses.
        address = str(network[min(4, network.num_addresses - 1)])
        cause = (
            f"AzureMachine {machine_name} is taken to run with a NIC at {address} in "
            f"{subnet.name}, with no public IP and in no outbound pool"
        )
        self._assume(cause, "check it with `az network nic show`", "machineRef.name")
        config = {"privateIPAddress": address, "subnet": {"id": self._subnet_id(subnet.name)}}
        return _resource(nic_id, ipConfigurations=[{"name": "pipConfig", "properties": config}])

    def _subnet_of(self, machine: Json) -> ClusterSubnet:
        name = (machine.get("networkInterfaces") or [machine])[0].get("subnetName")
        return min(
            self._cluster.subnets,
            key=lambda subnet: (subnet.name != name, subnet.role not in ("node", "cluster")),
        )

    # Kubernetes.

    def _object(self, kind: str, name: str) -> Json | None:
        match kind:
            case "Secret" if name == self._jump.bootstrap_data_secret_name:
                return self._bootstrap_secret(name)
            case "AzureMachineTemplate":
                return self._template(name)
            case "AzureMachine":
                # Cluster API adds the label, and only a live object has a status to trust.
                machine = self._look_up(kind, name) or {}
                labels = {marks.CLUSTER_NAME: self._subject.owner.cluster} | labels_of(machine)
                metadata = {"name": name, "labels": labels}
                spec = machine.get("spec", {})
                zone = {"failureDomain": str(spec.get("failureDomain", ""))}
                return {"metadata": metadata, "spec": spec | zone}
            case "KubeadmControlPlane":
                return self._look_up(kind, name)
        return None

    def _bootstrap_secret(self, name: str) -> Json:
        secret = self._look_up("Secret", name)
        if secret is None:
            cause = f"Secret {name} isn't in the files, and is taken to exist"
            self._assume(cause, _ADD_IT, "bootstrapDataSecretName")
            secret = {"stringData": {"value": "#cloud-config\n"}}
        if text := dig(secret, "stringData", "value"):
            return merged(secret, {"data": {"value": encode_base64(text)}})
        return secret

    def _template(self, name: str) -> Json | None:
        template = self._look_up("AzureMachineTemplate", name)
        listed = [reference.name for reference in self._jump.azure_machine_templates]
        if template is None and name in listed:
            cause = f"AzureMachineTemplate {name} isn't in the files, and is taken to exist"
            self._assume(cause, _ADD_IT, f"azureMachineTemplates[{listed.index(name)}].name")
            template = {"metadata": {"name": name}}
        if template is None or marks.OWNER_LABEL in labels_of(template):
            return None
        if not self._borrows_key or dig(template, "spec", "template", "spec", "sshPublicKey"):
            return template
        if name not in listed:
            cause = f"{name} has no key, so CAPZ will make one up, and nobody can log in"
            self._assume(cause, "add your public key here", "sshPublicKeys", Reason.NO_SSH_KEY)
        return merged(template, {"spec": {"template": {"spec": _stand_in_login()}}})

    def _control_plane_machines(self) -> list[Json]:
        """The planner asks for these when it finds no template to take a key from."""
        if not self._borrows_key or self._cluster.control_plane_subnet is None:
            return []
        cause = "the control plane's template isn't in the files, so a placeholder key is shown"
        self._assume(cause, _ADD_IT, "sshPublicKeys")
        return [{"metadata": {"name": "control-plane"}, "spec": _stand_in_login()}]

    @property
    def _borrows_key(self) -> bool:
        jump = self._subject.spec.azure_machine
        return jump is not None and not (jump.ssh_public_keys or jump.bootstrap_data_secret_name)


@cache
def _stand_in_key() -> HostKey:
    """Anybody can derive this key. It only ever appears in a plan that isn't applied."""
    key = HostKey.load(encode_host_key(bytes(32)))
    assert key is not None
    return key


def _stand_in_login() -> Json:
    return {"sshPublicKey": encode_base64(_stand_in_key().public)}


def _resource(resource_id: str, **properties: Any) -> Json:
    return {"id": resource_id, "name": ids.last(resource_id), "properties": properties}


def _with_default_rules(written: list[Json]) -> list[Json]:
    """CAPZ adds each of its two rules unless one is written for exactly that port."""
    ports = {str(rule.get("destinationPorts")) for rule in written}
    return written + [
        {"name": name, "priority": priority, "destinationPorts": port}
        for name, priority, port in (("allow_ssh", 2200, "22"), ("allow_apiserver", 2201, "6443"))
        if port not in ports
    ]


def _rule(written: Json) -> Json:
    sources = [source for source in written.get("sources") or [written.get("source")] if source]
    properties = {
        "priority": written.get("priority") or 0,
        "direction": written.get("direction") or "Inbound",
        "access": written.get("action") or "Allow",
        "protocol": written.get("protocol") or "Tcp",
        "sourceAddressPrefixes": sources or ["*"],
        "sourcePortRange": str(written.get("sourcePorts") or "*"),
        "destinationAddressPrefix": written.get("destination") or "*",
        "destinationPortRange": str(written.get("destinationPorts") or "*"),
    }
    return {"name": written.get("name") or "", "properties": properties}
