"""`history`: who had access, when and why."""

import gc
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from capz_bastion.cli.grants import targets_text
from capz_bastion.cli.options import AllNamespaces, Context, Kubeconfig, Namespace
from capz_bastion.cli.output import (
    person,
    print_csv,
    print_json,
    print_notice,
    print_table,
    scope_text,
)
from capz_bastion.text import days_or_duration_of

if TYPE_CHECKING:
    from capz_bastion.api.grant_record import BastionGrantRecord

_HEADER = (
    *("NAMESPACE", "CLUSTER", "GRANT", "USER", "STATE", "REQUESTED", "OPENED", "CLOSED"),
    *("SOURCES", "TARGETS", "APPROVER", "REVOKER", "REASON"),
)
# The keys in JSON, and the columns in CSV.
_FIELDS = (
    *("namespace", "cluster", "grant", "grantUID", "user", "verified", "state", "reason"),
    *("cidrs", "targets", "keyFingerprint", "approvedBy", "revokedBy"),
    *("requestedAt", "expiresAt", "openedAt", "endedAt", "closedAt", "closesAt", "keysOn"),
)


class HistoryFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def parse_since(text: str) -> datetime:
    if (ago := days_or_duration_of(text)) is not None:
        return datetime.now(UTC) - ago
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        forms = "a duration such as 30d or 12h, or a date such as 2026-11-01 or 2026-11-01T08:00Z"
        raise typer.BadParameter(f"write {forms}") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def history(
    cluster: Annotated[str | None, typer.Argument(help="Show only this cluster's.")] = None,
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show only what this person asked for.")
    ] = None,
    since: Annotated[
        datetime | None,
        typer.Option(
            parser=parse_since,
            metavar="DURATION|DATE",
            help="Show what was open at any time since, such as 30d or 2026-11-01 (UTC).",
        ),
    ] = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Annotated[
        HistoryFormat, typer.Option("--output", "-o", help="The output format.")
    ] = HistoryFormat.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show who had access, when and why.

    Example: capz-bastion history -A --since 30d -o csv
    """
    import asyncio

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.history import read_history

    async def main() -> None:
        async with Kube.connect(kubeconfig, context) as kube:
            kube.lean = True
            scope = None if all_namespaces else namespace or kube.namespace
            records = await read_history(kube, scope, cluster, user, since)
        now = datetime.now(UTC)
        entries = [_entry(record, now) for record in records]
        if output is HistoryFormat.JSON:
            print_json({"version": 1, "records": entries})
        elif output is HistoryFormat.CSV:
            print_csv(_FIELDS, map(_cells, entries))
        elif entries:
            first = 0 if all_namespaces else 1
            print_table(_HEADER[first:], [_row(entry)[first:] for entry in entries])
        if not entries:
            filters = f"{f' of {user}' if user else ''}{' in that time' if since else ''}"
            print_notice(f"No records{filters} {scope_text(scope, cluster)}.")

    # Nothing here is garbage, and looking for some takes longer with each record that is held.
    gc.disable()
    try:
        asyncio.run(main())
    finally:
        gc.enable()


def _entry(record: "BastionGrantRecord", now: datetime) -> dict[str, Any]:
    from capz_bastion.connect.history import is_closed

    spec = record.spec
    values = spec.model_dump(by_alias=True)
    values |= {"namespace": record.namespace, "cluster": spec.cluster_name, "closesAt": ""}
    if not is_closed(spec, now):
        values |= {"closedAt": "", "closesAt": spec.closed_at}
    return {field: values[field] for field in _FIELDS}


def _cells(entry: dict[str, Any]) -> list[str]:
    cells = entry | {"verified": "verified" if entry["verified"] else "unverified"}
    cells["targets"] = entry["targets"] or targets_text([], has_key=bool(entry["keyFingerprint"]))
    return [" ".join(cell) if isinstance(cell, list) else cell for cell in cells.values()]


def _row(entry: dict[str, Any]) -> list[str]:
    verified = entry["verified"]
    others = entry["approvedBy"], entry["revokedBy"]
    return [
        *(entry["namespace"], entry["cluster"], entry["grant"]),
        person(entry["user"], verified=verified),
        *(entry["state"], entry["requestedAt"], entry["openedAt"]),
        f"not before {entry['closesAt']}" if entry["closesAt"] else entry["closedAt"],
        ",".join(entry["cidrs"]),
        targets_text(entry["targets"], has_key=bool(entry["keyFingerprint"])),
        *(name and person(name, verified=verified) for name in others),
        entry["reason"],
    ]
