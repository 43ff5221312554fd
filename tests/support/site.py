"""One test's namespace, subscription and cluster in a Lab, and ways to change and read them."""

import time
import uuid
from ipaddress import ip_address, ip_network

from capz_bastion.api import marks
from capz_bastion.api.raw import dig
from capz_bastion.sandbox.examples import CLIENT_ID, cluster_manifests
from capz_bastion.sandbox.standin.kinds import Kind
from tests.support.keys import KEY
from tests.support.lab import eventually
from tests.support.objects import condition_of

OFFICE, HOME, STRANGER = "203.0.113.0/24", "198.51.100.7", "192.0.2.99"
IN_OFFICE = "203.0.113.10"

# A working spec for each strategy.
WORKING_SPECS = {
    "azureMachine": {"allowedCIDRs": [OFFICE], "sshPublicKeys": [KEY]},
    "azureBastion": {"allowedCIDRs": [OFFICE]},
    "controlPlaneNode": {"allowedCIDRs": [OFFICE]},
}
JUMP_VM_KINDS = ("Secret", "AzureMachineTemplate", "MachineDeployment")
STATIC_IP = {
    "location": "eastus",
    "sku": {"name": "Standard"},
    "properties": {"publicIPAllocationMethod": "Static"},
}


def spec_for(strategy, **fields):
    return {
        strategy: {k: v for k, v in (WORKING_SPECS[strategy] | fields).items() if v is not None}
    }


class Site:
    def __init__(self, lab, name="demo", *, namespace=None, subscription=None):
        self.lab, self.name = lab, name
        self.subscription = subscription or str(uuid.uuid4())
        self.namespace = namespace or f"test-{uuid.uuid4().hex[:8]}"
        # Where the vnet, its subnets and their NSGs are.
        self.network_group = name
        self.control_plane_nsg = f"{name}-controlplane-nsg"
        if namespace is None:
            lab.run(lab.kube.create(Kind("v1", "Namespace").manifest({"name": self.namespace})))

    # Kubernetes

    def kind(self, name):
        if name.startswith("Bastion"):
            return Kind(marks.API_VERSION, name)
        if name in ("Cluster", "Machine", "MachineDeployment", "MachineSet", "MachinePool"):
            return Kind(f"{marks.CAPI_GROUP}/{self.lab.sandbox.capi_version}", name)
        return Kind(marks.CAPZ_API_VERSION if name.startswith("Azure") else "v1", name)

    def get(self, kind, name=None):
        return self.lab.run(self.lab.kube.get(self.kind(kind), self.namespace, name or self.name))

    def all(self, kind, selector=""):
        path = f"{self.kind(kind).path(self.namespace)}?labelSelector={selector}"
        return self.lab.run(self.lab.kube.request("GET", path))["items"]

    def ours(self, kind):
        return self.all(kind, marks.OWNER_LABEL)

    def create(self, kind, name, metadata=None, **fields):
        metadata = {"namespace": self.namespace, "name": name, **(metadata or {})}
        return self.lab.run(self.lab.kube.create(self.kind(kind).manifest(metadata, **fields)))

    def patch(self, kind, name, changes, subresource=""):
        path = self.kind(kind).path(self.namespace, name) + subresource
        return self.lab.run(self.lab.kube.request("PATCH", path, changes))

    def delete(self, kind, name=None):
        path = self.kind(kind).path(self.namespace, name or self.name)
        self.lab.run(self.lab.kube.request("DELETE", path))

    def events(self, reason):
        return [event["message"] for event in self.all("Event") if event["reason"] == reason]

    def versions(self):
        """The resourceVersion of everything that we might write to."""
        kinds = ("Bastion", "BastionGrant", "AzureCluster", "Event", *JUMP_VM_KINDS)
        found = ((kind, obj["metadata"]) for kind in kinds for obj in self.all(kind))
        return {(kind, meta["name"]): meta["resourceVersion"] for kind, meta in found}

    # The cluster

    def manifests(self, **options):
        return cluster_manifests(
            self.name,
            namespace=self.namespace,
            subscription_id=self.subscription,
            capi_version=self.lab.sandbox.capi_version,
            **options,
        )

    def start(self, manifests=None, *, spec=None, wait=True, **options):
        """Create the cluster, with `spec` added to the AzureCluster's, and wait for its nodes."""
        manifests = manifests or self.manifests(**options)
        for manifest in manifests:
            if manifest["kind"] == "AzureCluster":
                manifest["spec"] |= spec or {}
            self.lab.run(self.lab.kube.create(manifest))
        machines = ("KubeadmControlPlane", "MachineDeployment")
        nodes = sum(int(m["spec"]["replicas"]) for m in manifests if m["kind"] in machines)
        selector = f"{marks.CLUSTER_NAME}={self.name}"
        if wait:
            eventually(
                lambda: (
                    sum(bool(dig(m, "status", "nodeRef")) for m in self.all("Machine", selector))
                    == nodes
                )
            )
        return self

    def start_in_own_vnet(self, *, rules=(), **options):
        """A cluster in a vnet that already exists in another resource group, with SSH open."""
        self.network_group, self.control_plane_nsg = "network", "their-nsg"
        self.put(self.group("network"), {"location": "eastus"})
        theirs = [{"name": "their-ssh", "properties": rule(1000)}, *rules]
        nsg = self.network("networkSecurityGroups/their-nsg")
        self.put(nsg, {"location": "eastus", "properties": {"securityRules": theirs}})
        ranges = {"control-plane": "172.16.0.0/24", "node": "172.16.1.0/24"}
        subnets = [
            {
                "name": role,
                "properties": {"addressPrefix": cidr, "networkSecurityGroup": {"id": nsg}},
            }
            for role, cidr in ranges.items()
        ]
        properties = {"addressSpace": {"addressPrefixes": ["172.16.0.0/16"]}, "subnets": subnets}
        self.put(
            self.network("virtualNetworks/theirs"), {"location": "eastus", "properties": properties}
        )
        network = {
            "vnet": {"name": "theirs", "resourceGroup": "network", "cidrBlocks": ["172.16.0.0/16"]},
            "subnets": [{"name": r, "role": r, "cidrBlocks": [cidr]} for r, cidr in ranges.items()],
        }
        return self.start(spec={"networkSpec": network}, **options)

    # The bastion

    def write(self, spec, name=None):
        """Create or replace a Bastion that is written directly."""
        name, spec = name or self.name, {"clusterName": self.name, **spec}
        if live := self.get("Bastion", name):
            return self.patch("Bastion", name, {"spec": replacing(live["spec"], spec)})
        return self.create("Bastion", name, spec=spec)

    def write_bastion_spec(self, spec):
        """Replace the AzureCluster's `bastionSpec`."""
        live = dig(self.get("AzureCluster"), "spec", "bastionSpec") or {}
        self.patch("AzureCluster", self.name, {"spec": {"bastionSpec": replacing(live, spec)}})
        copied = {"clusterName": self.name, **spec}
        if spec and "azureBastion" not in spec:
            eventually(lambda: any(bastion["spec"] == copied for bastion in self.all("Bastion")))

    def converge(self, spec):
        self.write(spec)
        return self.ready()

    def condition(self, kind="Ready", reason=None, *, status=None, name=None):
        """Wait until a condition of the current generation has this reason or status."""

        def look():
            bastion = self.get("Bastion", name)
            found = condition_of(bastion, kind)
            assert found, bastion
            assert found["observedGeneration"] == bastion["metadata"]["generation"], found
            assert reason in (None, found["reason"]), found
            assert status in (None, found["status"]), found
            return found

        return eventually(look)

    def ready(self, name=None):
        self.condition(status="True", name=name)
        return self.get("Bastion", name)["status"]

    def remove(self, name=None):
        self.delete("Bastion", name)
        self.gone("Bastion", name)

    def gone(self, kind, name=None):
        def look():
            assert (found := self.get(kind, name)) is None, found.get("status")
            return True

        eventually(look)

    def nudge(self, name=None):
        """Start a pass, as a resync would."""
        self.patch(
            "Bastion", name or self.name, {"metadata": {"annotations": {"nudge": uuid.uuid4().hex}}}
        )

    def pass_again(self, name=None):
        """Start a pass, and wait until it has read Azure and the controller has gone quiet."""
        before = len(self.requests())
        self.nudge(name)
        eventually(lambda: len(self.requests()) > before)
        self.quiet()

    def quiet(self, seconds=0.7):
        seen = None
        while seen != (seen := len(self.requests())):
            time.sleep(seconds)

    # Azure

    def group(self, name=None):
        return f"/subscriptions/{self.subscription}/resourceGroups/{name or self.name}"

    def network(self, path, group=None):
        """An ID. Public IPs and NICs are in the cluster's group, the rest in the vnet's."""
        with_vms = path.startswith(("publicIPAddresses", "networkInterfaces", "loadBalancers"))
        group = group or (self.name if with_vms else self.network_group)
        return f"{self.group(group)}/providers/Microsoft.Network/{path}"

    def vm(self, name):
        return f"{self.group()}/providers/Microsoft.Compute/virtualMachines/{name}"

    def azure(self, resource_id):
        return self.lab.run(self.lab.arm.get(resource_id))

    def put(self, resource_id, body):
        return self.lab.run(self.lab.arm.put(resource_id, body))

    def post(self, path):
        self.lab.run(self.lab.arm._write("POST", path, None, {}))

    def destroy(self, resource_id):
        self.lab.run(self.lab.arm.delete(resource_id))

    def resources(self, kind=None):
        found = self.lab.fake("GET", "resources", subscription=self.subscription)
        return [r for r in found if kind is None or r["type"].lower().endswith(f"/{kind.lower()}")]

    def snapshot(self):
        return snapshot_of(self.resources())

    def requests(self):
        """The controller's calls to Azure."""
        found = self.lab.fake("GET", "requests", subscription=self.subscription)
        return [request for request in found if request["caller"] not in ("stand-in", "admin")]

    def writes(self):
        return [request for request in self.requests() if request["method"] != "GET"]

    def fault(self, path, **fault):
        """Inject a fault into the controller's calls. Returns a function that lifts it."""
        fault = {"path": f"{self.subscription}.*{path}", "caller": CLIENT_ID, **fault}
        created = self.lab.fake("POST", "faults", fault)
        return lambda: self.lab.fake("DELETE", f"faults/{created['id']}")

    def rules(self, nsg=None):
        found = self.azure(self.network(f"networkSecurityGroups/{nsg or self.control_plane_nsg}"))
        return {rule["name"]: rule["properties"] for rule in found["properties"]["securityRules"]}

    def our_rules(self, nsg=None):
        """By what follows the prefix, such as `close_deny`."""
        found = self.rules(nsg).items()
        return {
            n.split("_", 2)[2]: {"name": n, **r} for n, r in found if n.startswith("capz-bastion_")
        }

    def rule_id(self, name, nsg=None):
        return self.network(
            f"networkSecurityGroups/{nsg or self.control_plane_nsg}/securityRules/{name}"
        )

    def add_rule(self, name, priority, nsg=None, **properties):
        self.put(self.rule_id(name, nsg), {"properties": rule(priority, **properties)})

    def admits(self, source, nsg=None, *, to=None, port=22):
        """Whether an NSG lets an address in, judged without the product's evaluator."""
        to = to or ("172.16.0.4" if self.network_group == "network" else "10.0.0.4")
        inbound = [r for r in self.rules(nsg).values() if r["direction"] == "Inbound"]
        for found in sorted(inbound, key=lambda r: r["priority"]):
            ports = found.get("destinationPortRanges") or [found["destinationPortRange"]]
            if (
                {"*", str(port)} & set(ports)
                and _names(found, "source", source)
                and _names(found, "destination", to)
            ):
                return found["access"] == "Allow"
        return _is_internal(source)


def rule(priority, **properties):
    """The properties of a rule that opens SSH to everyone."""
    ends = {"sourceAddressPrefix": "*", "sourcePortRange": "*", "destinationAddressPrefix": "*"}
    allow = {"access": "Allow", "direction": "Inbound", "protocol": "Tcp", "priority": priority}
    return {**allow, **ends, "destinationPortRange": "22", **properties}


def snapshot_of(resources):
    """Azure's resources by ID, without what changes on every write."""
    return {resource["id"].lower(): _steady(resource) for resource in resources}


def replacing(old, new):
    """The merge patch that turns `old` into `new`."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {key: replacing(old.get(key), new[key]) if key in new else None for key in {*old, *new}}


def _is_internal(address):
    return address.startswith(("10.", "172.16."))


def _names(found, side, address):
    def holds(prefix):
        if prefix[0].isdigit() or ":" in prefix:
            return ip_address(address) in ip_network(prefix)
        internal = _is_internal(address)
        return {"*": True, "Internet": not internal, "VirtualNetwork": internal}.get(prefix, False)

    return any(map(holds, found.get(f"{side}AddressPrefixes") or [found[f"{side}AddressPrefix"]]))


def _steady(value):
    if isinstance(value, dict):
        return {
            k: _steady(v) for k, v in sorted(value.items()) if k != "etag" and v not in ({}, [])
        }
    # Azure keeps no order among rules or back references.
    return sorted(map(_steady, value), key=repr) if isinstance(value, list) else value
