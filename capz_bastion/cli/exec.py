"""`exec`: one command on many machines."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from capz_bastion.cli import connect_options
from capz_bastion.cli.options import Context, Format, Kubeconfig, Namespace, Output
from capz_bastion.cli.output import print_notice
from capz_bastion.cli.picker import pick_targets
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

if TYPE_CHECKING:
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.endpoints import ClusterAccess
    from capz_bastion.connect.targets import Target


class Role(StrEnum):
    CONTROL_PLANE = "control-plane"
    WORKER = "worker"
    POOL = "pool"
    BASTION = "bastion"


def exec(
    ctx: typer.Context,
    cluster: connect_options.ClusterName,
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]...",
            help="Machines or IP addresses. By default, all machines but the jump VMs.",
            autocompletion=connect_options.complete_target,
        ),
    ] = None,
    roles: Annotated[
        list[Role] | None, typer.Option("--role", help="The machines of this role; repeatable.")
    ] = None,
    selector: Annotated[
        str | None,
        typer.Option("--selector", "-l", metavar="LABELS", help="The Machines with these labels."),
    ] = None,
    parallel: connect_options.Parallel = None,
    timeout: Annotated[
        int, typer.Option(min=0, help="Seconds for each machine, or 0 for no limit.")
    ] = 300,
    output: Output = Format.TEXT,
    grant: connect_options.GrantSources = None,
    reason: connect_options.GrantReason = "",
    via: connect_options.Via = None,
    user: Annotated[str | None, typer.Option(help="The user on the targets, if not capi.")] = None,
    identities: connect_options.Identities = None,
    config: connect_options.SshConfig = None,
    overrides: connect_options.SshOverrides = None,
    options: connect_options.SshOptions = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run a command on many machines at once, through one grant.

    The words after -- arrive as they are; a single word is a line for the remote shell. It exits
    with 0 if the command succeeds on every machine, and otherwise with 1.

    Example: capz-bastion exec prod --role worker -- systemctl is-active kubelet
    """
    if targets and (roles or selector is not None):
        raise typer.BadParameter("name machines, or pass --role or --selector, but not both")
    if selector is not None and not selector.strip():
        raise typer.BadParameter("it is empty, and would select all", param_hint="--selector")

    from capz_bastion.cli.exec_output import Report
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect import remote
    from capz_bastion.connect.fan_out import check_many, on_each
    from capz_bastion.connect.link import Link
    from capz_bastion.connect.processes import run_until_signalled
    from capz_bastion.connect.ssh_config import Preferences

    preferences = Preferences(config, overrides, options or (), identities or (), user)

    async def main() -> int:
        async with Kube.connect(kubeconfig, context) as kube:
            access = await connect_options.read_access(
                kube, namespace, cluster, via, will_wake=True
            )
            chosen = pick_targets(access.targets, targets or ())
            chosen = chosen or await _select(kube, access, roles or [], selector)
            need = await check_many(access, chosen, preferences, print_notice)
            report = Report(chosen, output)

            async def run(target: "Target", link: Link) -> None:
                line, sinks = remote.remote_line(target, ctx.args), report.sinks(target)
                report.add(target, await remote.run(link, line, *sinks, timeout or None))

            def fail(target: "Target", error: BastionError) -> None:
                report.add(target, remote.Outcome(error=str(error)))

            entering = connect_options.enter(kube, access, need, preferences, via, grant, reason)
            async with entering as entry:
                try:
                    await on_each(entry, chosen, run, fail, parallel)
                finally:
                    report.print()
        if unreached := report.unreached:
            connect_options.explain_failed_login(entry, need, unreached[0])
        return 1 if report.failed else 0

    raise typer.Exit(run_until_signalled(main()))


async def _select(
    kube: "Kube", access: "ClusterAccess", roles: list[Role], selector: str | None
) -> list["Target"]:
    from capz_bastion.connect.targets import select_targets

    wanted = roles or [role for role in Role if role is not Role.BASTION]
    found = [target for target in access.targets if target.role in wanted]
    if selector:
        found = await select_targets(kube, access.owner, found, selector)
    if not found:
        fix = f"`capz-bastion targets {access.owner}` lists its machines and their roles"
        raise BastionError(Reason.NO_TARGET, f"no machine of {access.owner} matches", fix)
    return found
