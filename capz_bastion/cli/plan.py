"""`plan`: what would be built from some manifests, or would change in a live cluster."""

import re
from enum import StrEnum
from typing import Annotated

import typer

from capz_bastion.cli import options
from capz_bastion.errors import BastionError


class PlanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MERMAID = "mermaid"


def plan(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="YAML or JSON files, folders, or - for stdin."),
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="NAME", help="Compare with this live cluster.")
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="Namespace of the cluster, and default for files."),
    ] = None,
    output: Annotated[
        PlanFormat, typer.Option("--output", "-o", help="mermaid draws how users connect.")
    ] = PlanFormat.TEXT,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 on a warning. Notices don't count.")
    ] = False,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="REASON", help="Make this warning a notice.")
    ] = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    use_cluster_identity: options.UseClusterIdentity = False,
    arm_endpoint: options.ArmEndpoint = None,
    authority_host: options.AuthorityHost = None,
    azure_ca_file: options.AzureCaFile = None,
    set_name: Annotated[
        str | None,
        typer.Option("--set", metavar="NAME", help="Compare this BastionSet with the live fleet."),
    ] = None,
) -> None:
    """Show what would be built, who could then get in, and what it costs.

    Files alone need no cluster and no Azure: it assumes the network that CAPZ would build from
    them. With --cluster it shows drift, and the effect of any edited files. With --set it does
    so for every cluster that a BastionSet reaches. It never writes.

    Example: clusterctl generate cluster prod | capz-bastion plan -
    """
    if not files and cluster is None and set_name is None:
        raise typer.BadParameter("pass a file, - for standard input, --cluster NAME or --set NAME")
    if set_name is not None and (cluster is not None or namespace):
        cause = "a set spans namespaces; for one of its clusters, pass only --cluster and -n"
        raise typer.BadParameter(cause, param_hint="--set")
    if namespace and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise typer.BadParameter("use up to 63 lower-case letters, digits and -", param_hint="-n")
    from dataclasses import replace

    from capz_bastion.cli.hints import runnable
    from capz_bastion.cli.output import print_findings, print_json
    from capz_bastion.preview.render import mermaid, text
    from capz_bastion.preview.report import PlanReport

    if cluster is None and set_name is None:
        from capz_bastion.preview.loading.manifests import Manifests
        from capz_bastion.preview.offline import plan_manifests

        report = plan_manifests(Manifests.read(files or [], namespace or "default"))
    else:
        import asyncio
        from functools import partial

        from capz_bastion.clients.azure.clouds import CloudUrls
        from capz_bastion.preview.live import plan_live
        from capz_bastion.preview.sets.live import plan_live_set

        if cluster is None:
            planner = partial(plan_live_set, set_name or "")
        else:
            planner = partial(plan_live, cluster, namespace)
        try:
            planned = planner(
                files or [],
                kubeconfig=kubeconfig,
                context=context,
                endpoints=CloudUrls(arm_endpoint, authority_host, azure_ca_file),
                use_cluster_identity=use_cluster_identity,
            )
            report = asyncio.run(planned)
        except BastionError as error:
            report = PlanReport([], error.findings)

    report = replace(report, ignored=frozenset(r for item in ignore or () for r in item.split(",")))
    if output is PlanFormat.JSON:
        print_json(report.wire())
    elif output is PlanFormat.MERMAID:
        typer.echo(mermaid.draw(report))
        print_findings("warning", report.at_level("warning"))
        print_findings("error", report.all_errors)
    else:
        text.print_report(report, rewrite=runnable)
    if report.all_errors or (strict and report.at_level("warning")):
        raise typer.Exit(1)
