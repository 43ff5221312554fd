"""The output of `status`. It is a separate module so that `--help` doesn't import the models."""

import typer

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import Json
from capz_bastion.api.status import ConditionType
from capz_bastion.cli.options import Format
from capz_bastion.cli.output import print_json, print_notice, print_table, scope_text
from capz_bastion.model.capi import Cluster
from capz_bastion.text import printable

_OUTDATED = "The controller hasn't seen this spec yet: is it down, or is the cluster paused?"
_PROBLEMS = ((ConditionType.READY, "False"), (ConditionType.SOURCE_LOST, "True"))


def print_bastions(bastions: list[Bastion], *, in_full: bool) -> None:
    header = ("NAMESPACE", "CLUSTER", "STRATEGY", "READY", "PUBLIC-SSH", "ADDRESSES")
    print_table(header, map(_row, bastions))
    for bastion in bastions:
        _print_details(bastion, in_full=in_full)


def print_missing(clusters: list[Cluster], namespace: str | None, output: Format) -> None:
    if output is Format.JSON:
        rows = [{"namespace": c.namespace, "cluster": c.name, "labels": c.labels} for c in clusters]
        print_json({"version": 1, "clusters": rows})
    elif clusters:
        # The labels are what a BastionSet selects by.
        labels = (",".join(map("=".join, sorted(c.labels.items()))) for c in clusters)
        cells = ((c.namespace, c.name, text) for c, text in zip(clusters, labels, strict=True))
        print_table(("NAMESPACE", "CLUSTER", "LABELS"), cells)
    else:
        print_notice(f"No Azure cluster {scope_text(namespace, None)} lacks a bastion.")


def as_json(bastion: Bastion) -> Json:
    # The lists are passed on as stored, with any fields that a newer controller wrote.
    stored = bastion.get("status") or {}
    return {
        "namespace": bastion.namespace,
        "name": bastion.name,
        "cluster": bastion.cluster_name,
        "strategy": bastion.status.strategy,
        "ready": bastion.is_ready,
        "current": bastion.is_current,
        "idle": bastion.is_idle,
        "set": bastion.set_name,
        **{key: stored.get(key) or [] for key in ("endpoints", "conditions", "warnings")},
    }


def _row(bastion: Bastion) -> tuple[object, ...]:
    status = bastion.status
    closed = status.condition(ConditionType.PUBLIC_SSH_CLOSED)
    ssh = {"True": "closed", "False": "open"}.get(closed.status if closed else "", "unknown")
    ready = ",".join(f"{e.address}:{e.port}" for e in status.endpoints if e.ready)
    ready = "idle" if bastion.is_idle else ready
    return bastion.namespace, bastion.cluster_name, status.strategy, bastion.is_ready, ssh, ready


def _print_details(bastion: Bastion, *, in_full: bool) -> None:
    status = bastion.status
    notes = [] if bastion.is_current else [_OUTDATED]
    notes += [
        f"{c.type}={c.status} ({c.reason}): {c.message}"
        for c in status.conditions
        if in_full or (c.type, c.status) in _PROBLEMS
    ]
    notes += [f"warning ({warning.reason}): {warning.message}" for warning in status.warnings]
    if notes:
        typer.echo(f"\n{bastion.namespace}/{bastion.name}")
        typer.echo("\n".join(f"  {printable(note)}" for note in notes))
    if in_full and status.endpoints:
        typer.echo()
        rows = ((e.name, e.address, e.port, e.user, e.zone, e.ready) for e in status.endpoints)
        print_table(("NAME", "ADDRESS", "PORT", "USER", "ZONE", "READY"), rows, "  ")
