"""`tunnel`: a loopback port that leads to a machine, or to a private API server."""

import shlex
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer

from capz_bastion.cli import connect_options
from capz_bastion.cli.options import Context, Kubeconfig, Namespace
from capz_bastion.reasons import Reason


def tunnel(
    cluster: connect_options.Cluster,
    target: connect_options.TargetName = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The target's port, if not 22.")
    ] = None,
    api: Annotated[
        bool,
        typer.Option(
            "--api",
            help="Lead to the API server, through TARGET if given. It needs the right to read "
            "the Secret CLUSTER-kubeconfig.",
        ),
    ] = False,
    local_port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    write_kubeconfig: Annotated[
        Path | None, typer.Option(help="Where --api puts its kubeconfig; a new file.")
    ] = None,
    grant: connect_options.Grant = None,
    reason: connect_options.Reason = "",
    via: connect_options.Via = None,
    user: connect_options.Login = None,
    identities: connect_options.Identities = None,
    config: connect_options.SshConfig = None,
    overrides: connect_options.SshOverrides = None,
    options: connect_options.SshOptions = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Forward a loopback port to a machine or the API server, until Ctrl-C.

    Example: capz-bastion tunnel prod prod-md-win --port 3389 --local-port 13389
    """
    if api and port:
        raise typer.BadParameter("--api finds the port by itself, so it can't go with --port")
    if not api and (target is None or write_kubeconfig):
        raise typer.BadParameter("--write-kubeconfig needs --api" if target else "name a TARGET")
    from tempfile import TemporaryDirectory

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.kubeconfig import ApiServer
    from capz_bastion.connect.processes import LOOPBACK, exit_status, free_port, run_until_signalled
    from capz_bastion.connect.ssh_config import Preferences
    from capz_bastion.connect.targets import choose
    from capz_bastion.connect.tunnels import Tunnel
    from capz_bastion.errors import BastionError

    preferences = Preferences(config, overrides, options or (), identities or (), user)

    async def main() -> int:
        async with Kube.connect(kubeconfig, context) as kube, AsyncExitStack() as stack:
            entrance = await connect_options.find_entrance(kube, namespace, cluster, via)
            chosen = None if target is None else choose(entrance.targets, target)
            local = free_port(local_port)
            if api:
                server = await ApiServer.read(kube, entrance.owner)
                way = Tunnel.to_api(entrance, chosen, server, preferences, connect_options.say)
                folder = stack.enter_context(TemporaryDirectory(prefix="capz-"))
                path = (write_kubeconfig or Path(folder, "kubeconfig")).absolute()
                stack.enter_context(server.kubeconfig(path, cluster, local))
                answer = f"export KUBECONFIG={shlex.quote(str(path))}"
            else:
                way = Tunnel.to_machine(
                    entrance, chosen, port or 22, preferences, connect_options.say
                )
                answer = f"{LOOPBACK}:{local}"
            way.session.check_programs()
            await stack.enter_async_context(
                connect_options.granted(kube, entrance.owner, grant, reason)
            )
            process = await stack.enter_async_context(way.open(local))
            where = "the API server" if api or not chosen else f"{chosen.name}:{way.port}"
            connect_options.say(f"{LOOPBACK}:{local} leads to {where}. Ctrl-C closes it.")
            typer.echo(answer)
            cause = f"the tunnel ended with status {await exit_status(process)}"
            raise BastionError(Reason.TUNNEL_CLOSED, cause, "run the command again")

    raise typer.Exit(run_until_signalled(main()))
