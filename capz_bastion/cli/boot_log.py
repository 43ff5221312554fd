"""`boot-log`: the serial log of a machine that SSH can't reach."""

from typing import Annotated

import typer

from capz_bastion.cli import options
from capz_bastion.cli.connect_options import ClusterName, complete_target
from capz_bastion.cli.output import print_notice

_MIB = 1 << 20


def boot_log(
    cluster: ClusterName,
    target: Annotated[
        str, typer.Argument(help="A machine's name or address.", autocompletion=complete_target)
    ],
    tail: Annotated[
        int, typer.Option(min=-1, metavar="LINES", help="Print only the last lines; -1 is all.")
    ] = -1,
    limit_bytes: Annotated[
        int,
        typer.Option(
            min=1, max=64 * _MIB, metavar="BYTES", help="Read this much of the log's end."
        ),
    ] = _MIB,
    use_cluster_identity: options.UseClusterIdentity = False,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    arm_endpoint: options.ArmEndpoint = None,
    authority_host: options.AuthorityHost = None,
    azure_ca_file: options.AzureCaFile = None,
) -> None:
    """Print a machine's serial log from Azure's boot diagnostics, when SSH can't reach it.

    It needs an Azure login, but no bastion and no grant. Join tokens are masked.

    Example: capz-bastion boot-log prod prod-md-0 --tail 100
    """
    from capz_bastion.cli.picker import pick_target
    from capz_bastion.clients.azure.clouds import CloudUrls
    from capz_bastion.connect.boot_log import read_boot_log_tail
    from capz_bastion.connect.console_text import console_lines
    from capz_bastion.connect.masking import mask
    from capz_bastion.connect.processes import run_until_signalled
    from capz_bastion.connect.targets import require_targets
    from capz_bastion.model.cluster_key import ClusterKey
    from capz_bastion.reconcile.reader import open_reader

    async def main() -> int:
        endpoints = CloudUrls(arm_endpoint, authority_host, azure_ca_file)
        async with open_reader(
            kubeconfig, context, endpoints, use_cluster_identity=use_cluster_identity
        ) as live:
            owner = ClusterKey(namespace or live.kube.namespace, cluster)
            chosen = pick_target(await require_targets(live.kube, owner), target)
            log = await read_boot_log_tail(live, owner, chosen, most_bytes=limit_bytes)
        # Masking comes after the escape codes, which may split a token, and before the last lines.
        lines = mask("\n".join(console_lines(log.data))).splitlines()
        if log.skipped and not 0 <= tail <= len(lines):
            print_notice(f"The first {log.skipped:,} bytes are left out. --limit-bytes reads more.")
        if shown := lines if tail < 0 else lines[max(0, len(lines) - tail) :]:
            typer.echo("\n".join(shown))
        return 0

    raise typer.Exit(run_until_signalled(main()))
