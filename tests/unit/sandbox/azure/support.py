"""A plain HTTP client for the fake, and small valid request bodies to vary."""

import asyncio
import ssl
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp

from capz_bastion.sandbox.azure import FakeAzure

SUBSCRIPTION = "00000000-0000-0000-0000-000000000001"
GROUP = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/prod"
NETWORK = f"{GROUP}/providers/Microsoft.Network"
VNET = f"{NETWORK}/virtualNetworks/vnet"
SUBNET = f"{VNET}/subnets/nodes"
BASTION_SUBNET = f"{VNET}/subnets/AzureBastionSubnet"
NSG = f"{NETWORK}/networkSecurityGroups/nsg"
IP = f"{NETWORK}/publicIPAddresses/ip"
NIC = f"{NETWORK}/networkInterfaces/nic"
BALANCER = f"{NETWORK}/loadBalancers/lb"
FRONTEND = f"{BALANCER}/frontendIPConfigurations/front"
POOL = f"{BALANCER}/backendAddressPools/pool"
BASTION = f"{NETWORK}/bastionHosts/bastion"
VM = f"{GROUP}/providers/Microsoft.Compute/virtualMachines/vm"


def credential_options(fake):
    return {
        "authority": fake.endpoint,
        "connection_verify": str(fake.ca_file),
        "use_env_settings": False,
        "retry_total": 0,
    }


@dataclass
class Answer:
    status: int
    body: Any
    headers: Any

    @property
    def refusal(self):
        return self.status, self.body["error"]["code"] if self.status >= 400 else None

    @property
    def details(self):
        return [detail["code"] for detail in self.body["error"]["details"]]


class Arm:
    def __init__(self, fake):
        self.fake = fake
        context = ssl.create_default_context(cafile=fake.ca_file)
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context))

    async def close(self):
        await self._session.close()

    async def send(self, method, path, body=None, *, token=None, headers=None, form=None):
        url = self.fake.endpoint + path.removeprefix(self.fake.endpoint)
        headers = {"Authorization": f"Bearer {token or self.fake.token}", **(headers or {})}
        async with self._session.request(method, url, json=body, data=form, headers=headers) as got:
            content = await (got.json() if got.content_type == "application/json" else got.text())
            return Answer(got.status, content, got.headers)

    async def ok(self, method, path, body=None, **options):
        answer = await self.send(method, path, body, **options)
        assert answer.status < 300, answer.body
        return answer.body

    async def create(self, path, body, **options):
        return await self.ok("PUT", path, body, **options)

    async def get(self, path):
        return await self.ok("GET", path)

    async def properties(self, path):
        return (await self.get(path))["properties"]

    async def configure(self, **settings):
        await self.ok("PATCH", "/_fake/settings", settings)

    async def fault(self, **fault):
        return (await self.ok("POST", "/_fake/faults", fault))["id"]

    async def sign_in(self, client, **principal):
        await self.create(f"/_fake/principals/{client}", principal)
        form = {"grant_type": "client_credentials", "client_id": client, "client_secret": "x"}
        form["scope"] = f"{self.fake.endpoint}/.default"
        return (await self.ok("POST", "/tenant/oauth2/v2.0/token", form=form))["access_token"]

    async def outcome(self, accepted):
        async with asyncio.timeout(5):
            while True:
                report = await self.get(accepted.headers["Azure-AsyncOperation"])
                if report["status"] != "InProgress":
                    return report
                await asyncio.sleep(0.01)


@asynccontextmanager
async def running_fake(directory):
    fake = FakeAzure(directory, operation_seconds=0, page_size=3)
    await fake.start()
    yield fake
    await fake.stop()


@asynccontextmanager
async def admin_client(fake):
    """Plain HTTP as the admin, with one resource group in place."""
    arm = Arm(fake)
    await arm.create(GROUP, {"location": "eastus"})
    yield arm
    await arm.close()


def ref(id):
    return {"id": id}


def located(**properties):
    return {"location": "eastus", "properties": properties}


def child(name, **properties):
    return {"name": name, "properties": properties}


def vnet(*prefixes, **properties):
    space = {"addressPrefixes": list(prefixes) or ["10.0.0.0/16", "fd00::/48"]}
    return located(addressSpace=space, **properties)


def subnet(prefix="10.0.0.0/24", **properties):
    return {"properties": {"addressPrefix": prefix, **properties}}


def rule(name="ssh", **changes):
    properties = {
        "priority": 100,
        "direction": "Inbound",
        "access": "Allow",
        "protocol": "Tcp",
        "sourceAddressPrefix": "203.0.113.0/24",
        "sourcePortRange": "*",
        "destinationAddressPrefix": "*",
        "destinationPortRange": "22",
    }
    return child(name, **properties | changes)


def public_ip(**properties):
    body = located(**{"publicIPAllocationMethod": "Static"} | properties)
    return body | {"sku": {"name": "Standard"}}


def nic(**configuration):
    return located(ipConfigurations=[child("pipConfig", **{"subnet": ref(SUBNET)} | configuration)])


def balancer(ip, *, outbound=True):
    egress = child("out", frontendIPConfigurations=[ref(FRONTEND)], backendAddressPool=ref(POOL))
    return located(
        frontendIPConfigurations=[child("front", publicIPAddress=ref(ip))],
        backendAddressPools=[child("pool")],
        outboundRules=[egress] if outbound else [],
    )


def bastion(sku="Standard", subnet=BASTION_SUBNET, ip=IP, **properties):
    configuration = child("ip", subnet=ref(subnet), publicIPAddress=ip and ref(ip))
    return located(ipConfigurations=[configuration], **properties) | {"sku": {"name": sku}}


def machine(size="Standard_B2als_v2", image="server", **os_profile):
    return located(
        hardwareProfile={"vmSize": size},
        storageProfile={"imageReference": {"publisher": "Canonical", "sku": image}},
        osProfile={"adminUsername": "capi", **os_profile},
        networkProfile={"networkInterfaces": [ref(NIC)]},
    )
