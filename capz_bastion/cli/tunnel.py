"""`tunnel`: forward a loopback port to a machine, or to a private API server."""

import shlex
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from capz_bastion.cli import connect_options
from capz_bastion.cli.options import Context, Kubeconfig, Namespace
from capz_bastion.cli.output import print_notice
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason


def tunnel(
    cluster: connect_options.ClusterName,
    target: connect_options.TargetName = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The target's port, if not 22.")
    ] = None,
    api: Annotated[
        bool,
        typer.Option(
            "--api",
            help="Forward to the API server, through TARGET if given. It needs the right to read "
            "the Secret CLUSTER-kubeconfig.",
        ),
    ] = False,
    local_port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    write_kubeconfig: Annotated[
        Path | None, typer.Option(help="Where --api puts its kubeconfig; a new file.")
    ] = None,
    grant: connect_options.GrantSources = None,
    reason: connect_options.GrantReason = "",
    via: connect_options.Via = None,
    user: connect_options.User = None,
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

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.kubeconfig import ApiServer
    from capz_bastion.connect.needs import Need
    from capz_bastion.connect.processes import LOOPBACK, exit_status, free_port, run_until_signalled
    from capz_bastion.connect.ssh_config import Preferences
    from capz_bastion.connect.targets import choose_target
    from capz_bastion.connect.tunnels import Tunnel

    preferences = Preferences(config, overrides, options or (), identities or (), user)

    async def main() -> int:
        async with Kube.connect(kubeconfig, context) as kube, AsyncExitStack() as stack:
            access = await connect_options.read_access(
                kube, namespace, cluster, via, will_wake=True
            )
            chosen = None if target is None else choose_target(access.targets, target)
            local = free_port(local_port)
            if api:
                server = await ApiServer.read(kube, access.owner)
                route = partial(Tunnel.to_api, through=chosen, api=server)
                folder = stack.enter_context(TemporaryDirectory(prefix="capz-"))
                path = (write_kubeconfig or Path(folder, "kubeconfig")).absolute()
                stack.enter_context(server.kubeconfig(path, cluster, local))
                result = f"export KUBECONFIG={shlex.quote(str(path))}"
            else:
                route = partial(Tunnel.to_machine, target=chosen, port=port or 22)
                result = f"{LOOPBACK}:{local}"
            forward = route(access, preferences=preferences, notify=print_notice)
            forward.session.check_programs()
            need = Need.to_forward(access, forward.session.target, None if api else chosen)
            way_in = connect_options.way_in(kube, access, via, grant, reason, need)
            current, own_grant = await stack.enter_async_context(way_in)
            if current is not access:
                forward = route(current, preferences=preferences, notify=print_notice)
            if access.is_asleep:
                forward.session.expect_boot()
            forward.session.use_grant(own_grant)
            process = await stack.enter_async_context(forward.open(local))
            where = "the API server" if api or not chosen else f"{chosen.name}:{forward.port}"
            print_notice(f"{LOOPBACK}:{local} leads to {where}. Ctrl-C closes it.")
            typer.echo(result)
            cause = f"the tunnel ended with status {await exit_status(process)}"
            raise BastionError(Reason.TUNNEL_CLOSED, cause, "run the command again")

    raise typer.Exit(run_until_signalled(main()))
