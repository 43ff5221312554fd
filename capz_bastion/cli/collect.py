"""`collect`: one archive that explains a node that never joined."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from capz_bastion.cli import connect_options, options
from capz_bastion.cli.output import print_notice
from capz_bastion.cli.picker import pick_targets


def collect(
    cluster: connect_options.ClusterName,
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="TARGET...",
            help="Machines or IP addresses.",
            autocompletion=connect_options.complete_target,
        ),
    ],
    file: Annotated[
        Path | None,
        typer.Option("--file", "-f", help="A new file; by default CLUSTER-TIME.tar.gz."),
    ] = None,
    parallel: connect_options.Parallel = None,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds for each log.")] = 60,
    grant: connect_options.GrantSources = None,
    reason: connect_options.GrantReason = "",
    via: connect_options.Via = None,
    user: connect_options.User = None,
    identities: connect_options.Identities = None,
    config: connect_options.SshConfig = None,
    overrides: connect_options.SshOverrides = None,
    ssh_options: connect_options.SshOptions = None,
    use_cluster_identity: options.UseClusterIdentity = False,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    arm_endpoint: options.ArmEndpoint = None,
    authority_host: options.AuthorityHost = None,
    azure_ca_file: options.AzureCaFile = None,
) -> None:
    """Save machines' logs, conditions and events in one archive, and print its name.

    Join tokens and keys are masked. A machine that SSH can't reach gives its boot log instead.

    Example: capz-bastion collect prod md-0-x7k2p --grant auto
    """
    from capz_bastion.clients.azure.clouds import CloudUrls
    from capz_bastion.collect import archive as archives
    from capz_bastion.collect.gather import gather
    from capz_bastion.connect.entry import Entry
    from capz_bastion.connect.fan_out import check_many
    from capz_bastion.connect.processes import run_until_signalled
    from capz_bastion.connect.ssh_config import Preferences
    from capz_bastion.connect.targets import Target, require_targets
    from capz_bastion.model.cluster_key import ClusterKey
    from capz_bastion.reconcile.reader import open_reader

    preferences = Preferences(config, overrides, ssh_options or (), identities or (), user)
    preferences.lines()  # Raises if an option is invalid.
    folder = f"{cluster}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    path = file or Path(f"{folder}.tar.gz")

    async def main() -> int:
        endpoints = CloudUrls(arm_endpoint, authority_host, azure_ca_file)
        async with open_reader(
            kubeconfig, context, endpoints, use_cluster_identity=use_cluster_identity
        ) as reader:
            kube = reader.kube
            owner = ClusterKey(namespace or kube.namespace, cluster)
            chosen = pick_targets(await require_targets(kube, owner), targets)

            @asynccontextmanager
            async def enter(machines: Sequence[Target]) -> AsyncIterator[Entry]:
                access = await connect_options.read_access(
                    kube, namespace, cluster, via, will_wake=True
                )
                need = await check_many(access, machines, preferences, print_notice)
                async with connect_options.enter(
                    kube, access, need, preferences, via, grant, reason
                ) as entry:
                    yield entry

            with archives.create(path, folder) as archive:
                unclosed = await gather(archive, reader, owner, chosen, enter, timeout, parallel)
            for line in archive.missing:
                print_notice(f"Missing {line}")
            typer.echo(path)
            if unclosed:
                raise unclosed
        return 0

    raise typer.Exit(run_until_signalled(main()))
