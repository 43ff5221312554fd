"""`ssh`: a shell or a command on a machine, through the bastion."""

import sys
from typing import Annotated

import typer

from capz_bastion.cli import connect_options
from capz_bastion.cli.options import Context, Kubeconfig, Namespace


def ssh(
    cluster: connect_options.Cluster,
    target: connect_options.TargetName = None,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND]", help="In place of a shell.")
    ] = None,
    grant: connect_options.Grant = None,
    reason: connect_options.Reason = "",
    via: connect_options.Via = None,
    user: connect_options.Login = None,
    identities: connect_options.Identities = None,
    tty: Annotated[bool, typer.Option("--tty", "-t", help="Give the command a terminal.")] = False,
    only_print: Annotated[bool, typer.Option("--print", help="Show it, don't run it.")] = False,
    config: connect_options.SshConfig = None,
    overrides: connect_options.SshOverrides = None,
    options: connect_options.SshOptions = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Open a shell on a machine, or without one on the bastion itself.

    It runs your own OpenSSH, and exits as the remote command does.

    Example: capz-bastion ssh prod prod-md-0 -- sudo journalctl -u kubelet
    """
    if only_print and grant:
        raise typer.BadParameter("--print opens nothing, so it can't go with --grant")
    remote = command or []
    # The parser drops `--`, and so takes the first word of `CLUSTER -- uptime` for a target.
    if target is not None and "--" in sys.argv and _words_after_dashes() == len(remote) + 1:
        remote, target = [target, *remote], None

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.processes import exit_status, run_until_signalled
    from capz_bastion.connect.session import Session
    from capz_bastion.connect.ssh_config import Preferences
    from capz_bastion.connect.targets import choose

    preferences = Preferences(config, overrides, options or (), identities or (), user)
    flags = ["-t"] if tty else []

    async def main() -> int:
        async with Kube.connect(kubeconfig, context) as kube:
            entrance = await connect_options.find_entrance(kube, namespace, cluster, via)
            chosen = None if target is None else choose(entrance.targets, target)
            session = Session(entrance, chosen, preferences, connect_options.say)
            if only_print:
                typer.echo(session.script(flags, remote))
                return 0
            session.check_programs()
            async with (
                connect_options.granted(kube, entrance.owner, grant, reason),
                session.ssh(flags, remote) as process,
            ):
                status = await exit_status(process)
            if status == 255:
                connect_options.say(
                    f"If ssh couldn't connect, `capz-bastion doctor {cluster}` says why."
                )
            return status

    raise typer.Exit(run_until_signalled(main()))


def _words_after_dashes() -> int:
    return len(sys.argv) - sys.argv.index("--") - 1
