"""A plan applied the plain way: step by step, through the SDK's pollers."""

from collections.abc import Iterable
from typing import Any

from azure.mgmt.network.aio import NetworkManagementClient

from benchmarks.fleet.clusters import Member
from benchmarks.fleet.rig import Rig
from capz_bastion.api import marks
from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.azure.principal import Principal
from capz_bastion.model import capi
from capz_bastion.model.azure import NetworkInterface
from capz_bastion.model.capi import PUBLIC_CLOUD
from capz_bastion.planner.plan import Step
from capz_bastion.planner.resources.public_ips import with_public_ip
from capz_bastion.sandbox.examples import TENANT_ID
from capz_bastion.sandbox.standin.kinds import AZURE_MACHINE

_OPERATIONS = {
    "SecurityGroup": "network_security_groups",
    "SecurityRule": "security_rules",
    "Subnet": "subnets",
    "PublicIP": "public_ip_addresses",
    "BastionHost": "bastion_hosts",
    "NetworkInterface": "network_interfaces",
}


async def apply_in_sequence(rig: Rig, member: Member, steps: Iterable[Step]) -> None:
    fake = rig.sandbox.azure
    endpoints = CloudUrls(fake.endpoint, fake.endpoint, fake.ca_file)
    cloud, who = endpoints.cloud(PUBLIC_CLOUD), Principal("secret", TENANT_ID, "baseline", b"any")
    async with ArmPool(endpoints) as pool:
        network = NetworkManagementClient(
            pool.client(who, PUBLIC_CLOUD).credential,
            member.subscription,
            base_url=cloud.endpoint,
            credential_scopes=[cloud.scope],
            transport=pool.transport,
            polling_interval=rig.method.sdk_polling_seconds / rig.method.time_scale,
        )
        for step in steps:
            body = step.body or {}
            if not step.in_azure:
                await rig.kube.create(body)
                continue
            # The resource group, then the parent's name, if any, and its own.
            group, _, *names = step.id.split("/")[4::2]
            if step.kind == "NetworkInterface":
                names = [f"{await _jump_vm(rig, member)}-nic"]
                nic = await network.network_interfaces.get(group, names[0])
                address = NetworkInterface(body).primary_configuration.public_ip_id
                body = with_public_ip(NetworkInterface(nic.as_dict()), address, drop_pools=True)
            operations: Any = getattr(network, _OPERATIONS[step.kind])
            poller = await operations.begin_create_or_update(group, *names, body)
            await poller.result()


async def _jump_vm(rig: Rig, member: Member) -> str:
    path = f"{AZURE_MACHINE.path(member.namespace)}?labelSelector={marks.OWNER_LABEL}={member.name}"
    built: list[capi.AzureMachine] = []

    async def is_built() -> bool:
        machines = map(capi.AzureMachine, (await rig.kube.request("GET", path))["items"])
        built.extend(machine for machine in machines if machine.healthy)
        return bool(built)

    await rig.until("the baseline's VM", is_built, 600)
    return built[0].name
