"""`ssh`: a shell or a command on a machine, through the bastion."""

from typing import Annotated

import typer

from capz_bastion.cli import connect_options
from capz_bastion.cli.options import Context, Kubeconfig, Namespace
from capz_bastion.cli.output import print_notice
from capz_bastion.cli.picker import pick_target


def ssh(
    cluster: connect_options.ClusterName,
    target: connect_options.TargetName = None,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND]", help="In place of a shell.")
    ] = None,
    grant: connect_options.GrantSources = None,
    reason: connect_options.GrantReason = "",
    via: connect_options.Via = None,
    user: connect_options.User = None,
    identities: connect_options.Identities = None,
    tty: Annotated[bool, typer.Option("--tty", "-t", help="Give the command a terminal.")] = False,
    only_print: Annotated[bool, typer.Option("--print", help="Only print the command.")] = False,
    config: connect_options.SshConfig = None,
    overrides: connect_options.SshOverrides = None,
    options: connect_options.SshOptions = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Open a shell on a machine, or on the bastion if you name none.

    It runs your own OpenSSH, and exits as the remote command does.

    Example: capz-bastion ssh prod prod-md-0 -- sudo journalctl -u kubelet
    """
    if only_print and grant:
        raise typer.BadParameter("--print doesn't connect, so it can't go with --grant")
    remote = command or []

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.needs import Need
    from capz_bastion.connect.processes import exit_status, run_until_signalled
    from capz_bastion.connect.refresh import refreshing_logins
    from capz_bastion.connect.remote import SSH_FAILED
    from capz_bastion.connect.session import Session
    from capz_bastion.connect.ssh_config import Preferences

    preferences = Preferences(config, overrides, options or (), identities or (), user)
    flags = ["-t"] if tty else []

    async def main() -> int:
        async with Kube.connect(kubeconfig, context) as kube:
            access = await connect_options.read_access(
                kube, namespace, cluster, via, will_wake=not only_print
            )
            chosen = None if target is None else pick_target(access.targets, target)
            session = Session(access, chosen, preferences, print_notice)
            session.check_shell()
            if only_print:
                if access.rules.uses_ca:
                    session.use_certificates(refreshing_logins(access, kube, kubeconfig))
                typer.echo(session.script(flags, remote))
                return 0
            await session.check_connection()
            need = Need() if session.ends_on_jump_vm else Need.to_log_in(access, [chosen])
            entering = connect_options.enter(kube, access, need, preferences, via, grant, reason)
            async with entering as entry, entry.session(chosen).ssh(flags, remote) as process:
                status = await exit_status(process)
            if status == SSH_FAILED:
                if session.ends_on_jump_vm:
                    print_notice("A shell on a jump VM takes a static key, not a certificate.")
                connect_options.explain_failed_login(entry, need, chosen)
            return status

    raise typer.Exit(run_until_signalled(main()))
