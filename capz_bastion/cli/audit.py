"""`audit`: who can reach SSH or RDP, who can log in, and which machines trust a key."""

import sys
from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

import typer

from capz_bastion.cli import options
from capz_bastion.cli.output import print_findings, print_json, print_table

if TYPE_CHECKING:
    from capz_bastion.audit.report import AuditReport

# From this many clusters on, progress is printed even if stderr is not a terminal.
_LARGE_FLEET = 20


class AuditFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def _fingerprint(text: str) -> str:
    from capz_bastion.audit.wanted_key import fingerprint_of

    try:
        return fingerprint_of(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--key") from None


def audit(
    cluster: Annotated[
        str | None, typer.Argument(help="Defaults to every cluster in the namespace.")
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(
            "--key",
            metavar="KEY",
            help="Find the machines that trust this key instead: a .pub file, the line in it, "
            "or a SHA256 fingerprint.",
        ),
    ] = None,
    subscription: Annotated[
        list[UUID] | None, typer.Option(help="Also search this subscription for leftovers.")
    ] = None,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    output: Annotated[
        AuditFormat, typer.Option("--output", "-o", help="The output format.")
    ] = AuditFormat.TEXT,
    use_cluster_identity: options.UseClusterIdentity = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    arm_endpoint: options.ArmEndpoint = None,
    authority_host: options.AuthorityHost = None,
    azure_ca_file: options.AzureCaFile = None,
) -> None:
    """Show who can reach SSH or RDP on which machines, and who can log in. It only reads.

    Exits 1 if a port is open to the world, a grant is overdue, a running machine trusts --key,
    or any of that can't be determined.

    Example: capz-bastion audit -A
    """
    fingerprint = None if key is None else _fingerprint(key)
    if subscription and (fingerprint or use_cluster_identity):
        why = "it can't be used with --key or --use-cluster-identity"
        raise typer.BadParameter(why, param_hint="--subscription")

    import asyncio

    from capz_bastion.audit import formats
    from capz_bastion.audit.fleet import Audit, AuditScope
    from capz_bastion.clients.azure.clouds import CloudUrls
    from capz_bastion.reconcile.reader import open_reader

    endpoints = CloudUrls(arm_endpoint, authority_host, azure_ca_file)

    async def read() -> "AuditReport":
        async with open_reader(
            kubeconfig, context, endpoints, use_cluster_identity=use_cluster_identity
        ) as live:
            where = None if all_namespaces else namespace or live.kube.namespace
            scope = AuditScope(where, cluster, fingerprint, list(map(str, subscription or [])))
            return await Audit(live, scope).run(show_progress)

    report = asyncio.run(read())
    if output is AuditFormat.JSON:
        print_json(formats.as_json(report))
    elif output is AuditFormat.CSV:
        typer.echo(formats.as_csv(report), nl=False)
    else:
        for index, (header, rows) in enumerate(formats.as_tables(report)):
            if index:
                typer.echo()
            print_table(header.split(), rows)
        _print_notes(report)
    raise typer.Exit(0 if report.verdict == "ok" else 1)


def show_progress(done: int, total: int) -> None:
    line = f"Audited {done} of {total} clusters"
    if sys.stderr.isatty():
        typer.echo(f"\r{line if done < total else ' ' * len(line)}\r", err=True, nl=False)
    elif total >= _LARGE_FLEET and done * 10 // total > (done - 1) * 10 // total:
        typer.echo(line, err=True)


def _print_notes(report: "AuditReport") -> None:
    for cluster in report.clusters:
        problems = (replace(problem, field=str(cluster.owner)) for problem in cluster.problems)
        print_findings("warning" if cluster.verdict == "skipped" else "error", problems)
        notes = (replace(note, field=str(cluster.owner)) for note in cluster.people.notes)
        print_findings("warning", notes)
    print_findings("warning", report.warnings)
    if report.leftovers:
        note = "A leftover has no Cluster here, but another management cluster may own it."
        typer.echo(note, err=True)
