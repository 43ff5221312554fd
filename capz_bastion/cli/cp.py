"""`cp`: copy files to or from a machine."""

from typing import Annotated

import typer

from capz_bastion.cli import connect_options
from capz_bastion.cli.options import Context, Kubeconfig, Namespace
from capz_bastion.cli.output import print_notice
from capz_bastion.cli.picker import pick_target


def cp(
    cluster: connect_options.ClusterName,
    paths: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE... DESTINATION", help="One side is TARGET:PATH."),
    ],
    recursive: Annotated[bool, typer.Option("--recursive", "-r", help="Copy folders.")] = False,
    preserve: Annotated[
        bool, typer.Option("--preserve", "-p", help="Keep times and modes.")
    ] = False,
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
    """Copy files to or from a machine.

    It runs your own scp, and exits as that does.

    Example: capz-bastion cp prod md-0-x7k2p:/var/log/cloud-init.log .
    """
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.copying import Copy
    from capz_bastion.connect.needs import Need
    from capz_bastion.connect.processes import exit_status, require, run_until_signalled, running
    from capz_bastion.connect.remote import SSH_FAILED
    from capz_bastion.connect.session import Session
    from capz_bastion.connect.ssh_config import Preferences

    copy = Copy.parse(paths)
    copy.check_local_side(recursive=recursive)
    preferences = Preferences(config, overrides, options or (), identities or (), copy.user or user)
    flags = [flag for flag, is_set in (("-r", recursive), ("-p", preserve)) if is_set]

    async def main() -> int:
        async with Kube.connect(kubeconfig, context) as kube:
            access = await connect_options.read_access(
                kube, namespace, cluster, via, will_wake=True
            )
            chosen = pick_target(access.targets, copy.target)
            session = Session(access, chosen, preferences, print_notice)
            session.check_shell()
            await session.check_connection()
            require("scp")
            need = Need() if session.ends_on_jump_vm else Need.to_log_in(access, [chosen])
            async with (
                connect_options.enter(kube, access, need, preferences, via, grant, reason) as entry,
                entry.session(chosen).link() as link,
                running(copy.command(link, flags)) as scp,
            ):
                status = await exit_status(scp)
            if status == SSH_FAILED:
                connect_options.explain_failed_login(entry, need, chosen)
            return status

    raise typer.Exit(run_until_signalled(main()))
