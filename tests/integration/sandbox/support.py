"""One test's namespace and subscription in a sandbox, and ways to look at both."""

import asyncio
import ssl
import uuid

import aiohttp

from capz_bastion.sandbox.examples import cluster_manifests
from capz_bastion.sandbox.standin.arm import Arm
from capz_bastion.sandbox.standin.kinds import (
    AZURE_CLUSTER,
    AZURE_MACHINE,
    AZURE_MACHINE_TEMPLATE,
    SECRET,
    Kind,
    Kinds,
)
from capz_bastion.sandbox.standin.objects import dig, labels


async def eventually(look, seconds=30):
    """Return the first true answer of an async function."""
    async with asyncio.timeout(seconds):
        while not (answer := await look()):
            await asyncio.sleep(0.05)
    return answer


class Tenant:
    """Its cluster is named `demo`."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.kube = sandbox.kube
        self.kinds = Kinds(sandbox.capi_version)
        self.subscription = str(uuid.uuid4())
        self.namespace = f"test-{self.subscription[:8]}"
        self.arm = Arm(sandbox.azure.endpoint, sandbox.azure.ca_file, sandbox.azure.token)

    async def __aenter__(self):
        await self.kube.create(Kind("v1", "Namespace").manifest({"name": self.namespace}))
        return self

    async def __aexit__(self, *_):
        await self.arm.close()

    def manifests(self, name="demo", **options):
        return cluster_manifests(
            name,
            namespace=self.namespace,
            subscription_id=self.subscription,
            capi_version=self.sandbox.capi_version,
            **options,
        )

    def group(self, name="demo"):
        return f"/subscriptions/{self.subscription}/resourceGroups/{name}"

    def network(self, path, group="demo"):
        return f"{self.group(group)}/providers/Microsoft.Network/{path}"

    def vm(self, name):
        return f"{self.group()}/providers/Microsoft.Compute/virtualMachines/{name}"

    async def create(self, manifests):
        for manifest in manifests:
            await self.kube.create(manifest)

    async def converge(self, manifests, nodes=1):
        await self.create(manifests)

        async def joined():
            machines = await self.all(self.kinds.machine)
            return sum(dig(m, "status", "phase") == "Running" for m in machines) == nodes

        await eventually(joined)

    async def get(self, kind, name="demo"):
        return await self.kube.get(kind, self.namespace, name)

    async def all(self, kind):
        return (await self.kube.request("GET", kind.path(self.namespace)))["items"]

    async def patch(self, kind, name, patch):
        return await self.kube.request("PATCH", kind.path(self.namespace, name), patch)

    async def gone(self, kind, name="demo"):
        async def missing():
            return await self.get(kind, name) is None

        await eventually(missing)

    async def condition(self, kind, name="demo"):
        conditions = dig(await self.get(AZURE_CLUSTER, name), "status", "conditions") or []
        return next((condition for condition in conditions if condition["type"] == kind), None)

    async def rules(self, nsg="demo-controlplane-nsg"):
        group = await self.arm.get(self.network(f"networkSecurityGroups/{nsg}"))
        return {rule["name"]: rule["properties"] for rule in group["properties"]["securityRules"]}

    async def fake(self, page):
        azure = self.sandbox.azure
        async with (
            aiohttp.ClientSession(headers={"Authorization": f"Bearer {azure.token}"}) as http,
            http.get(
                f"{azure.endpoint}/_fake/{page}",
                ssl=ssl.create_default_context(cafile=azure.ca_file),
            ) as response,
        ):
            entries = await response.json()
        return [e for e in entries if self.subscription in (e.get("id") or e["path"])]

    async def add_jump_host(self, size="Standard_B2als_v2", secret=True):
        """A MachineDeployment `jump` of one Machine that never becomes a Node."""
        metadata = {"namespace": self.namespace, "name": "jump"}
        image = {"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server"}
        machine = {
            "vmSize": size,
            "osDisk": {"osType": "Linux"},
            "image": {"marketplace": {**image, "version": "latest"}},
        }
        strategy = {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}}}
        spec = {
            "clusterName": "demo",
            "replicas": 1,
            "selector": {"matchLabels": {"role": "jump"}},
            "template": {
                "metadata": {"labels": {"role": "jump", "team": "red"}},
                "spec": {
                    "clusterName": "demo",
                    "failureDomain": "2",
                    "bootstrap": {"dataSecretName": "jump"},
                    "infrastructureRef": self.kinds.ref(AZURE_MACHINE_TEMPLATE, "jump"),
                },
            },
            **(strategy if self.kinds.v1beta1 else {"rollout": strategy}),
        }
        await self.create(
            [
                SECRET.manifest(
                    metadata, stringData={"value" if secret else "other": "#cloud-config"}
                ),
                AZURE_MACHINE_TEMPLATE.manifest(metadata, spec={"template": {"spec": machine}}),
                self.kinds.deployment.manifest(metadata, spec=spec),
            ]
        )

    async def jump_host(self, such_that=lambda machine: dig(machine, "status", "ready")):
        """Wait for the AzureMachine of `jump`."""

        async def look():
            machines = await self.all(AZURE_MACHINE)
            ours = (machine for machine in machines if labels(machine).get("role") == "jump")
            return next(filter(such_that, ours), None)

        return await eventually(look)
