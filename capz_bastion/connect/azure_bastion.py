"""Connecting through Azure Bastion with `az network bastion tunnel`.

We run ssh over that tunnel ourselves, so that we decide how the host key is checked.
"""

from asyncio.subprocess import DEVNULL, Process
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from tempfile import TemporaryFile

from capz_bastion.api.status import Endpoint
from capz_bastion.connect import sanitize
from capz_bastion.connect.processes import running, wait_for_port
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason


def check_native_client(host: Endpoint) -> None:
    """Raise unless the host accepts connections from outside the Azure portal."""
    if not host.sku:
        cause = f"Azure Bastion host {host.name} doesn't exist yet"
        fix = "wait: Azure takes about 10 minutes to build one"
        raise BastionError(Reason.NO_ENDPOINT, cause, fix)
    if host.sku in ("Basic", "Developer") or not host.tunneling:
        why = "has tunneling off" if host.sku in ("Standard", "Premium") else f"is {host.sku}"
        cause = f"Azure Bastion host {host.name} {why}, so it works only from the portal"
        fix = "use the portal now; for ssh, set `sku: Standard` and `enableTunneling: true` on it"
        raise BastionError(Reason.PORTAL_ONLY, cause, fix)


def tunnel_arguments(host: Endpoint, target: Target, port: int) -> list[str]:
    """az's arguments, except the local port. The host may be in another subscription's hub."""
    if target.resource_id:
        where = f"--target-resource-id={target.resource_id}"
    elif sanitize.is_ip(target.address):
        where = f"--target-ip-address={target.address}"
    else:
        raise BastionError(Reason.NO_ADDRESS, f"{target.name} has no VM yet", "give its IP address")
    parts = host.resource_id.split("/")
    located = [f"--subscription={parts[2]}", f"--resource-group={parts[4]}", f"--name={parts[-1]}"]
    return [*located, where, f"--resource-port={port}"]


def tunnel_command(arguments: Sequence[str], local_port: int) -> list[str]:
    return ["az", "network", "bastion", "tunnel", *arguments, f"--port={local_port}"]


@asynccontextmanager
async def tunnel(arguments: Sequence[str], local_port: int) -> AsyncIterator[Process]:
    command = tunnel_command(arguments, local_port)
    with TemporaryFile() as log:
        # az is a script that starts Python, so stopping it alone would leave the tunnel open.
        async with running(command, detached=True, stdin=DEVNULL, stdout=log, stderr=log) as az:
            if not await wait_for_port(az, local_port):
                log.seek(0)
                output = log.read().decode(errors="replace").strip()[-1000:]
                fix = (
                    "run `az login` and `az extension add --name bastion`; you need Reader on "
                    "the host, the VM, its NIC and its vnet"
                )
                raise BastionError(Reason.TUNNEL_FAILED, f"az opened no tunnel: {output}", fix)
            yield az
