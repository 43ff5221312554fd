"""`doctor`: find out why a connection through the bastion fails."""

from typing import Annotated

import typer

from capz_bastion.cli import options
from capz_bastion.cli.hints import runnable
from capz_bastion.cli.options import Format
from capz_bastion.cli.output import print_json
from capz_bastion.cli.picker import pick_target
from capz_bastion.doctor.report import DoctorReport
from capz_bastion.text import printable

_MARKS = {
    "ok": ("ok", "green"),
    "warning": ("warn", "yellow"),
    "unknown": ("?", "yellow"),
    "failed": ("FAIL", "red"),
}


def doctor(
    cluster: Annotated[
        str | None, typer.Argument(help="Without one, only the install is checked.")
    ] = None,
    target: Annotated[str | None, typer.Argument(help="A machine or an address behind it.")] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="ADDRESS",
            help="The address that you connect from. `auto` asks the service in "
            "CAPZ_BASTION_ECHO_URL, by default api.ipify.org.",
        ),
    ] = None,
    probe: Annotated[
        bool, typer.Option("--probe", help="Also connect to each endpoint from this machine.")
    ] = False,
    controller_namespace: Annotated[
        str | None, typer.Option(help="Where the controller runs, if not in the usual place.")
    ] = None,
    use_cluster_identity: options.UseClusterIdentity = False,
    namespace: options.Namespace = None,
    output: options.Output = Format.TEXT,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    arm_endpoint: options.ArmEndpoint = None,
    authority_host: options.AuthorityHost = None,
    azure_ca_file: options.AzureCaFile = None,
) -> None:
    """Check each hop to a cluster, and say what blocks the connection and how to fix it.

    It changes nothing, and exits 1 if a hop fails.

    Example: capz-bastion doctor prod prod-md-0 --from 203.0.113.7
    """
    from capz_bastion.connect import sanitize

    if cluster is None and (source or probe):
        raise typer.BadParameter("--from and --probe need a cluster")
    if source not in (None, "auto") and not sanitize.is_ip(source or ""):
        raise typer.BadParameter("give one IP address, or auto", param_hint="--from")

    import asyncio

    from capz_bastion.clients.azure.clouds import CloudUrls
    from capz_bastion.connect.own_address import resolve_sources
    from capz_bastion.doctor.commands import FixCommands
    from capz_bastion.doctor.diagnose import DoctorOptions, diagnose
    from capz_bastion.doctor.keys import Keyring
    from capz_bastion.reconcile.reader import open_reader

    urls = {
        "arm-endpoint": arm_endpoint,
        "authority-host": authority_host,
        "azure-ca-file": azure_ca_file,
    }
    azure_flags = ["--use-cluster-identity"] if use_cluster_identity else []
    azure_flags += [f"--{flag}={value}" for flag, value in urls.items() if value]

    async def main() -> DoctorReport:
        endpoints = CloudUrls(arm_endpoint, authority_host, azure_ca_file)
        async with open_reader(
            kubeconfig, context, endpoints, use_cluster_identity=use_cluster_identity
        ) as live:
            settings = DoctorOptions(
                namespace=namespace or live.kube.namespace,
                cluster=cluster,
                target=target,
                source=(await resolve_sources([source]))[0] if source else "",
                keyring=await Keyring.read() if cluster else Keyring(),
                probe=probe,
                choose=pick_target,
                controller_namespace=controller_namespace,
                fixes=FixCommands(kubeconfig, context, azure_flags=tuple(azure_flags)),
            )
            return await diagnose(live, settings)

    report = asyncio.run(main())
    if output is Format.JSON:
        print_json(report.wire())
    else:
        _print(report)
    raise typer.Exit(1 if report.failure else 0)


def _print(report: DoctorReport) -> None:
    width = max(len(check.hop) for check in report.checks)
    for check in report.checks:
        word, colour = _MARKS[check.mark]
        mark = typer.style(word.ljust(4), fg=colour, bold=True)
        typer.echo(f"{mark}  {check.hop.ljust(width)}  {_shown(check.message)}")
    typer.echo()
    if failure := report.failure:
        typer.secho(f"First failure: {failure.hop} ({printable(failure.reason)})", bold=True)
        typer.echo(f"  cause: {_shown(failure.message)}\n  fix:   {_shown(failure.fix)}")
        for command in failure.commands:
            typer.echo(f"\n    {printable(command)}")
    else:
        unknown = sum(check.mark == "unknown" for check in report.checks)
        rest = f", but {unknown} of {len(report.checks)} checks couldn't be made" if unknown else ""
        typer.echo(f"No fault found{rest}.")
    for check in report.checks:
        # A boot log needs no way in, so it helps whichever hop fails first.
        logs = [line for line in check.commands if line.startswith("capz-bastion boot-log ")]
        if logs and check != failure:
            typer.echo(f"\n{check.hop}: {_shown(check.fix)}\n\n    {printable(logs[0])}")


def _shown(text: str) -> str:
    return printable(runnable(text))
