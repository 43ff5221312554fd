"""`status`: bastions, their endpoints, and what is wrong with them."""

from typing import Annotated, Any

import typer

from capz_bastion.cli.options import AllNamespaces, Context, Format, Kubeconfig, Namespace, Output
from capz_bastion.cli.output import print_json, print_table
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason
from capz_bastion.text import printable


def status(
    cluster: Annotated[str | None, typer.Argument(help="Show only this one, in full.")] = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show bastions and why any isn't ready.

    Example: capz-bastion status -A
    """
    import asyncio

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.clients.kube.kinds import BASTION

    async def read() -> tuple[str, list[Any]]:
        async with Kube.connect(kubeconfig, context) as kube:
            where = None if all_namespaces else namespace or kube.namespace
            return f"namespace {where}" if where else "any namespace", await kube.list(
                BASTION, where
            )

    where, found = asyncio.run(read())
    rows = [_summary(b) for b in found if cluster in (None, b["spec"]["clusterName"])]
    if cluster and not rows:
        cause = f"no cluster {cluster} in {where} has a bastion"
        raise BastionError(Reason.NO_BASTION, cause, "check the name and -n, or list all with -A")
    if output is Format.JSON:
        print_json({"version": 1, "bastions": rows})
    elif not rows:
        typer.echo(f"No bastions in {where}.", err=True)
    else:
        _print(rows, in_full=cluster is not None)


def _summary(bastion: dict[str, Any]) -> dict[str, Any]:
    metadata, observed = bastion["metadata"], bastion.get("status") or {}
    conditions = observed.get("conditions") or []
    current = observed.get("observedGeneration") == metadata["generation"]
    return {
        "namespace": metadata["namespace"],
        "name": metadata["name"],
        "cluster": bastion["spec"]["clusterName"],
        "strategy": observed.get("strategy", ""),
        "ready": current
        and any(c["type"] == "Ready" and c["status"] == "True" for c in conditions),
        "current": current,
        "endpoints": observed.get("endpoints") or [],
        "conditions": conditions,
        "warnings": observed.get("warnings") or [],
    }


def _print(rows: list[dict[str, Any]], *, in_full: bool) -> None:
    def cells(row: dict[str, Any]) -> tuple[object, ...]:
        closed = next(
            (c["status"] for c in row["conditions"] if c["type"] == "PublicSSHClosed"), ""
        )
        ready = (f"{e.get('address')}:{e['port']}" for e in row["endpoints"] if e["ready"])
        ssh = {"True": "closed", "False": "open"}.get(closed, "unknown")
        return row["namespace"], row["cluster"], row["strategy"], row["ready"], ssh, ",".join(ready)

    header = ("NAMESPACE", "CLUSTER", "STRATEGY", "READY", "PUBLIC-SSH", "ADDRESSES")
    print_table(header, map(cells, rows))
    for row in rows:
        if notes := _notes(row, in_full=in_full):
            typer.echo(f"\n{row['namespace']}/{row['name']}")
            typer.echo("\n".join(f"  {printable(note)}" for note in notes))
        if in_full and row["endpoints"]:
            typer.echo()
            columns = ("name", "address", "port", "user", "zone", "ready")
            endpoints = ([e.get(column, "") for column in columns] for e in row["endpoints"])
            print_table([column.upper() for column in columns], endpoints, "  ")


def _notes(row: dict[str, Any], *, in_full: bool) -> list[str]:
    notes = (
        []
        if row["current"]
        else ["The spec is unseen: is the cluster paused, or the controller down?"]
    )
    notes += [
        f"{c['type']}={c['status']} ({c['reason']}): {c.get('message', '')}"
        for c in row["conditions"]
        if in_full or (c["type"], c["status"]) in (("Ready", "False"), ("SourceLost", "True"))
    ]
    return notes + [f"warning ({w['reason']}): {w['message']}" for w in row["warnings"]]
