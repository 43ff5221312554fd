"""The shapes that clusters have in the field. Each function edits a cluster's manifests."""

from capz_bastion.sandbox.examples import SUBSCRIPTION_ID, cluster_manifests
from tests.support.plan import CAPZ, KEY, OURS, encoded, manifest

CONTROL_PLANE = "controlplane.cluster.x-k8s.io"
# Each provider's version, and where it names its machine template.
PROVIDERS = {
    "K0sControlPlane": ("v1beta1", "machineTemplate.infrastructureRef"),
    "KThreesControlPlane": ("v1beta2", "machineTemplate.spec.infrastructureRef"),
    "MicroK8sControlPlane": ("v1beta1", "machineTemplate.infrastructureTemplate"),
    "RKE2ControlPlane": ("v1beta1", "infrastructureRef"),
    "TalosControlPlane": ("v1alpha3", "infrastructureTemplate"),
}


class Shape:
    """The cluster `demo`, with one worker and a key on every node. The methods chain."""

    def __init__(self, objects=None):
        self.objects = objects or cluster_manifests(
            "demo", subscription_id=SUBSCRIPTION_ID, workers=1, ssh_public_key=KEY
        )
        self.spec = self.get("AzureCluster")["spec"]

    def get(self, kind, name=None):
        found = (obj for obj in self.objects if obj["kind"] == kind)
        return next(obj for obj in found if name in (None, obj["metadata"]["name"]))

    def add(self, obj):
        obj["metadata"].setdefault("namespace", self.get("Cluster")["metadata"]["namespace"])
        self.objects.append(obj)
        return self

    def vm(self, name):
        return self.get("AzureMachineTemplate", name)["spec"]["template"]["spec"]

    def bastion(self, spec):
        return self.add(manifest(OURS, "Bastion", "demo", clusterName="demo", **spec))

    def with_spec(self, **fields):
        self.spec |= fields
        return self

    def edge_zone(self):
        return self.with_spec(extendedLocation={"name": "perth", "type": "EdgeZone"})

    def existing_vnet(self, roles=("control-plane", "node")):
        subnets = [{"name": f"their-{role}", "role": role} for role in roles]
        vnet = {"name": "campus", "resourceGroup": "networking"}
        return self.with_spec(networkSpec={"vnet": vnet, "subnets": subnets})

    def managed_elsewhere(self, roles=("control-plane", "node")):
        self.get("AzureCluster")["metadata"]["annotations"] = {"cluster.x-k8s.io/managed-by": "tf"}
        return self.existing_vnet(roles)

    def rules(self, *rules):
        """Each is a priority, an action, a source and a port on the control plane."""
        written = [
            {"name": f"rule-{priority}", "description": "theirs", "priority": priority}
            | {"protocol": "Tcp", "direction": "Inbound", "action": action, "source": source}
            | {"sourcePorts": "*", "destination": "*", "destinationPorts": str(port)}
            for priority, action, source, port in rules
        ]
        nsg = {"name": "demo-controlplane-nsg", "securityRules": written}
        subnets = [{"name": "masters", "role": "control-plane", "securityGroup": nsg}]
        return self.with_spec(networkSpec={"subnets": subnets})

    def provider(self, kind, version="v1beta1", path=None):
        """Without a `path` to its machine template, the control plane has no machines."""
        version, path = PROVIDERS.get(kind, (version, path))
        self.objects.remove(self.get("KubeadmControlPlane"))
        self.get("Cluster")["spec"]["controlPlaneRef"]["kind"] = kind
        spec = {"apiVersion": CAPZ, "kind": "AzureMachineTemplate", "name": "demo-control-plane"}
        for field in reversed(path.split(".")) if path else ():
            spec = {field: spec}
        spec = spec if path else {}
        return self.add(manifest(f"{CONTROL_PLANE}/{version}", kind, "demo-control-plane", **spec))

    def hosted(self):
        return self.provider("K0smotronControlPlane")

    def windows(self, users=()):
        self.vm("demo-md-0")["osDisk"]["osType"] = "Windows"
        self.get("KubeadmConfigTemplate")["spec"]["template"]["spec"]["users"] = list(users)
        return self

    def control_plane_key(self, key):
        self.vm("demo-control-plane")["sshPublicKey"] = encoded(key)
        return self

    def no_identity(self):
        del self.spec["identityRef"]
        return self

    def identity(self, **fields):
        spec = {"type": "WorkloadIdentity", "tenantID": "t", "clientID": "c"} | fields
        self.spec["identityRef"] = {"kind": "AzureClusterIdentity", "name": "own"}
        return self.add(manifest(CAPZ, "AzureClusterIdentity", "own", **spec))

    def capz_host(self, **subnet):
        subnet = {"cidrBlocks": ["10.255.255.192/26"]} | subnet
        host = {"sku": "Standard", "enableTunneling": True, "subnet": subnet}
        return self.with_spec(bastionSpec={"azureBastion": host})
