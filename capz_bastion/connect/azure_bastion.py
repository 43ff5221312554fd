"""Connecting through Azure Bastion with `az network bastion tunnel`.

We run ssh over that tunnel ourselves, so that we decide how the host key is checked.
"""

import asyncio
import json
import shlex
import sys
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from capz_bastion.api.status import Endpoint
from capz_bastion.connect import sanitize
from capz_bastion.connect.az_front import Front
from capz_bastion.connect.az_process import START_SECONDS, az_failure, az_output, az_running
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

_IP_CONNECT_PORTS = (22, 3389)


def check_native_client(host: Endpoint) -> None:
    """Raise unless the host accepts connections from outside the Azure portal."""
    if not host.sku:
        cause = f"Azure Bastion host {host.name} doesn't exist yet"
        fix = "wait: Azure takes about 10 minutes to build one"
        raise BastionError(Reason.NO_ENDPOINT, cause, fix)
    if host.tunneling and host.sku not in ("Basic", "Developer"):
        return
    settings = "`sku: Standard` and `enableTunneling: true`"
    why, fix = f"is {host.sku}", f"set {settings} on it"
    if host.sku in ("Standard", "Premium"):
        why, fix = "has tunneling off", 'turn on "Native client support" on that host'
        # No spec can ask for Premium, so such a host is someone else's.
        fix += f", or if a spec builds it, have {settings} there" if host.sku == "Standard" else ""
    cause = f"Azure Bastion host {host.name} {why}, so it works only from the portal"
    raise BastionError(Reason.PORTAL_ONLY, cause, f"use the portal now; for ssh, {fix}")


async def check_ip_target(host: Endpoint, target: Target, port: int) -> None:
    """Raise if the target is only an address, and the host won't connect to that.

    It asks Resource Manager through az, so it works before a grant has opened the host.
    """
    tunnel_arguments(host, target, port)
    if target.resource_id:
        return
    show = ["az", "network", "bastion", "show", *_located(host), "--output=json"]
    what, fix = f"az couldn't read Azure Bastion host {host.name}", "name a machine that has a VM"
    try:
        live = json.loads(await az_output(show, what))
    except ValueError:
        raise az_failure(what, "its answer is not JSON") from None
    except BastionError as error:
        # An on-demand host is built anew each time, without IP connect.
        if host.ready or "ResourceNotFound" not in str(error):
            raise
    else:
        if live.get("enableIpConnect") is True:
            return
        # Without --location, az would send the resource group's.
        flags = [*_located(host), f"--location={live.get('location')}", "--enable-ip-connect=true"]
        fix += f", or run `az network bastion update {shlex.join(flags)}`"
    cause = f"Azure Bastion host {host.name} has IP connect off, so it can't reach {target.address}"
    raise BastionError(Reason.UNSUPPORTED_TARGET, cause, fix, "enableIpConnect")


def tunnel_arguments(host: Endpoint, target: Target, port: int) -> list[str]:
    """az's arguments, except the local port."""
    if target.resource_id:
        where = f"--target-resource-id={target.resource_id}"
    elif not sanitize.is_ip(target.address):
        raise BastionError(Reason.NO_ADDRESS, f"{target.name} has no VM yet", "give its IP address")
    elif port in _IP_CONNECT_PORTS:
        where = f"--target-ip-address={target.address}"
    else:
        cause = f"Azure Bastion reaches an address such as {target.address} only on 22 and 3389"
        fix = "use one of those ports, or name a machine that has a VM"
        raise BastionError(Reason.UNSUPPORTED_TARGET, cause, fix, "--port")
    return [*_located(host), where, f"--resource-port={port}"]


def tunnel_command(arguments: Sequence[str], local_port: int) -> list[str]:
    return ["az", "network", "bastion", "tunnel", *arguments, f"--port={local_port}"]


def _print_failure(text: str) -> None:
    print(f"capz-bastion: {text}", file=sys.stderr, flush=True)


@asynccontextmanager
async def tunnel(
    arguments: Sequence[str], local_port: int, *, notify: Callable[[str], None] = _print_failure
) -> AsyncIterator[Process]:
    """Yields once a connection has got through. `notify` hears of each later one that doesn't."""
    # Without --verbose, az doesn't say that a connection failed. --debug would print tokens.
    # az picks its own port, so that tunnels that start together can't pick the same.
    async with az_running(tunnel_command([*arguments, "--verbose"], 0)) as (az, log):
        with suppress(TimeoutError):
            async with asyncio.timeout(START_SECONDS):
                await log.until(lambda: log.port)
        if not log.port:
            what = "az opened no tunnel" + ("" if log.has_ended else f" in {START_SECONDS} seconds")
            raise az_failure(what, log.last_words)
        front = Front(log, notify, is_ssh="--resource-port=22" in arguments)
        async with front.listening(local_port):
            yield az


def _located(host: Endpoint) -> list[str]:
    """The host may be in another subscription's hub."""
    parts = host.resource_id.split("/")
    return [f"--subscription={parts[2]}", f"--resource-group={parts[4]}", f"--name={parts[-1]}"]
