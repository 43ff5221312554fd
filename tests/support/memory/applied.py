"""Any cluster's manifests, applied in memory: what the controller and a live `plan` then say."""

from copy import deepcopy

from capz_bastion.api.bastion import Bastion
from capz_bastion.clients.kube.cluster_objects import read_cluster_objects
from capz_bastion.clients.kube.object_index import read_node_objects
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.preview.edits import edit
from capz_bastion.preview.live import plan_bastions
from capz_bastion.preview.node_objects import WrittenNodes
from capz_bastion.reconcile.reader import LiveReader
from capz_bastion.sandbox.examples import identity_manifests
from capz_bastion.sandbox.standin.capz import load_balancers, network
from capz_bastion.sandbox.standin.capz.site import Site
from capz_bastion.sandbox.standin.kinds import Kinds
from tests.support.memory.api_server import ApiServer
from tests.support.memory.azure import Azure, ControllerArm, StandInArm
from tests.support.memory.cluster import MemoryCluster
from tests.support.objects import name_of
from tests.support.site import rule


def only(kind, manifests):
    (found,) = (obj for obj in manifests if obj["kind"] == kind)
    return found


def their_network(azure_cluster, space="172.20"):
    """The IDs and bodies of a network as its AzureCluster names it, with SSH open to all."""
    spec = azure_cluster["spec"]
    written, place = spec["networkSpec"], {"location": spec["location"]}
    groups = f"/subscriptions/{spec['subscriptionID']}/resourceGroups"
    own = spec.get("resourceGroup", name_of(azure_cluster))
    group = f"{groups}/{written['vnet'].get('resourceGroup', own)}"
    nsg = f"{group}/providers/Microsoft.Network/networkSecurityGroups/theirs"
    subnets = [
        {
            "name": subnet["name"],
            "properties": {
                "addressPrefix": f"{space}.{index}.0/24",
                "networkSecurityGroup": {"id": nsg},
            },
        }
        for index, subnet in enumerate(written["subnets"])
    ]
    vnet = {"addressSpace": {"addressPrefixes": [f"{space}.0.0/16"]}, "subnets": subnets}
    rules = {"securityRules": [{"name": "their-ssh", "properties": rule(1000)}]}
    vnet_id = f"{group}/providers/Microsoft.Network/virtualNetworks/{written['vnet']['name']}"
    return {
        f"{groups}/{own}": place,
        group: place,
        nsg: place | {"properties": rules},
        vnet_id: place | {"properties": vnet},
    }


def is_managed_elsewhere(azure_cluster):
    return "cluster.x-k8s.io/managed-by" in azure_cluster["metadata"].get("annotations", {})


class AppliedCluster(MemoryCluster):
    def start_from(self, manifests):
        """A vnet in another resource group exists beforehand. No pass has run yet."""
        self.api, self.azure = ApiServer(self.loop.now, "v1beta2"), Azure()
        self.owner = ClusterKey("default", name_of(only("Cluster", manifests)))
        azure_cluster = only("AzureCluster", manifests)
        if "resourceGroup" in azure_cluster["spec"].get("networkSpec", {}).get("vnet", {}):
            for resource_id, body in their_network(azure_cluster).items():
                self.azure.put(resource_id, body)
        for obj in deepcopy([*identity_manifests(), *manifests]):
            obj["metadata"].setdefault("namespace", "default")
            self.api.create(obj)
        self._start_controllers()
        if is_managed_elsewhere(azure_cluster):
            self._finish_network(name_of(azure_cluster))
        return self

    def _finish_network(self, name):
        """As its manager would: add the load balancers, and report the AzureCluster ready."""
        arm, spec = StandInArm(self.azure), deepcopy(self.get("AzureCluster", name)["spec"])
        site = Site(self.owner.cluster, spec)
        self.loop.run_until_complete(network.ensure_public_ips(arm, site, ()))
        self.loop.run_until_complete(load_balancers.ensure(arm, site, 6443))
        self.patch("AzureCluster", name, status={"ready": True})
        self.loop.advance(10)

    def run_control_plane(self):
        """The stand-in knows only kubeadm's provider, so that builds the machines for any other."""
        cluster = self.get("Cluster", self.owner.cluster)
        owner = {"kind": "Cluster", "name": name_of(cluster), "uid": cluster["metadata"]["uid"]}
        template = {"kind": "AzureMachineTemplate", "name": f"{name_of(cluster)}-control-plane"}
        metadata = {"namespace": "default", "name": "stand-in", "ownerReferences": [owner]}
        spec = {"machineTemplate": {"infrastructureRef": template}}
        self.api.create(Kinds("v1beta2").control_plane.manifest(metadata, spec=spec))
        self.loop.advance(10)

    def reconcile(self):
        return self.loop.run_until_complete(self._reconciler.reconcile(self.owner))

    def status(self):
        """Once the controller has done what it can."""
        self.settle()
        self.wait(minutes=1)
        return only("Bastion", self.api.list("Bastion"))["status"]

    def plan(self, manifests=None):
        """As `plan --cluster`, of the cluster's one bastion."""

        async def run():
            edited = edit(await read_cluster_objects(self.kube, self.owner), manifests)
            nodes = await read_node_objects(self.kube, self.owner)
            nodes = WrittenNodes(manifests).of(self.owner, nodes) if manifests else nodes
            reader = LiveReader(self.kube, ControllerArm(self.azure), use_cluster_identity=False)
            bastions = edited.objects.bastions or [Bastion()]
            return await plan_bastions(reader, edited, bastions, nodes, manifests)

        (result,) = self.loop.run_until_complete(run())
        return result
