"""`tunnel`: forward a loopback port to a machine, or to a private API server."""

import shlex
from contextlib import AsyncExitStack
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from capz_bastion.cli import connect_options
from capz_bastion.cli.options import Context, Kubeconfig, Namespace
from capz_bastion.cli.output import print_notice
from capz_bastion.cli.picker import pick_target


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
            help="Forward to the API server, through TARGET if given. It uses the Secret "
            "CLUSTER-kubeconfig, or if you may not read that, your own context for the cluster.",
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
    workload_kubeconfig: Annotated[
        Path | None, typer.Option(help="Your own kubeconfig for the cluster, for --api.")
    ] = None,
    workload_context: Annotated[
        str | None, typer.Option(help="Your own context for the cluster, for --api.")
    ] = None,
    reconnect: Annotated[bool, typer.Option(help="Open it again if it drops.")] = True,
) -> None:
    """Forward a loopback port to a machine or the API server, until Ctrl-C.

    Example: capz-bastion tunnel prod prod-md-win --port 3389 --local-port 13389
    """
    if api and port:
        raise typer.BadParameter("--api finds the port by itself, so it can't go with --port")
    if not api and (target is None or write_kubeconfig):
        raise typer.BadParameter("--write-kubeconfig needs --api" if target else "name a TARGET")
    if not api and (workload_kubeconfig or workload_context):
        raise typer.BadParameter("--workload-kubeconfig and --workload-context need --api")

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.kubeconfig import ApiServer
    from capz_bastion.connect.needs import Need
    from capz_bastion.connect.own_login import OwnKubeconfig
    from capz_bastion.connect.processes import LOOPBACK, free_port, run_until_signalled
    from capz_bastion.connect.reconnect import Entering, HeldTunnel
    from capz_bastion.connect.ssh_config import Preferences
    from capz_bastion.connect.tunnels import Tunnel
    from capz_bastion.model.cluster_key import ClusterKey

    # ssh then notices a dead connection after 30 seconds. The user's own value comes first.
    ssh_options = [*(options or ()), "ServerAliveInterval=10"]
    preferences = Preferences(config, overrides, ssh_options, identities or (), user)

    async def api_server(kube: Kube, owner: ClusterKey) -> ApiServer:
        files = OwnKubeconfig.usual_files(workload_kubeconfig or kubeconfig)
        if workload_kubeconfig or workload_context:
            own = OwnKubeconfig(files)
            return ApiServer.of_own(own, workload_context or own.current_context)
        if (server := await ApiServer.find(kube, owner, files)).own_context:
            print_notice(f"Using the credentials of your context {server.own_context}.")
        return server

    async def main() -> int:
        async with Kube.connect(kubeconfig, context) as kube, AsyncExitStack() as stack:
            access = await connect_options.read_access(
                kube, namespace, cluster, via, will_wake=True
            )
            chosen = None if target is None else pick_target(access.targets, target)
            local = free_port(local_port)
            if api:
                server = await api_server(kube, access.owner)
                route = partial(Tunnel.to_api, through=chosen, api=server)
                folder = stack.enter_context(TemporaryDirectory(prefix="capz-"))
                path = (write_kubeconfig or Path(folder, "kubeconfig")).absolute()
                stack.enter_context(server.kubeconfig(path, cluster, local))
                result = f"export KUBECONFIG={shlex.quote(str(path))}"
            else:
                route = partial(Tunnel.to_machine, target=chosen, port=port or 22)
                result = f"{LOOPBACK}:{local}"
            route = partial(route, preferences=preferences, notify=print_notice)
            forward = route(access)
            await forward.session.check_connection(22 if forward.address else forward.port)
            need = Need.to_forward(access, forward.session.target, None if api else chosen)
            where = "the API server" if api or not chosen else f"{chosen.name}:{forward.port}"

            def announce() -> None:
                print_notice(f"{LOOPBACK}:{local} leads to {where}. Ctrl-C closes it.")
                typer.echo(result)

            def enter(sources: list[str] | None, until: datetime | None) -> Entering:
                return connect_options.enter(
                    kube, access, need, preferences, via, sources, reason, until
                )

            await HeldTunnel(enter, route, grant, via, local, reconnect).run(announce)

    raise typer.Exit(run_until_signalled(main()))
