"""The output of `status`. It is a separate module so that `--help` doesn't import the models."""

from dataclasses import asdict

import typer

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.raw import Json
from capz_bastion.api.status import ConditionType
from capz_bastion.cli.grants import state_word, targets_text
from capz_bastion.cli.hints import runnable
from capz_bastion.cli.options import Format
from capz_bastion.cli.output import person, print_json, print_notice, print_table, scope_text
from capz_bastion.doctor.standing import Standing
from capz_bastion.model.capi import Cluster
from capz_bastion.text import printable

_OUTDATED = "The controller hasn't seen this spec yet: is it down, or is the cluster paused?"
_CONTROLLER_IS = {
    "running": "The controller runs",
    "down": "The controller is down",
    "unknown": "Whether the controller is at work can't be told",
}
_HEADER = ("NAMESPACE", "CLUSTER", "STRATEGY", "READY", "PUBLIC-SSH", "ADDRESSES")
_GRANT_HEADER = ("NAMESPACE", "CLUSTER", "GRANT", "USER", "STATE", "EXPIRES", "SOURCES", "TARGETS")
_PROBLEMS = ((ConditionType.READY, "False"), (ConditionType.SOURCE_LOST, "True"))


def print_bastions(bastions: list[Bastion], *, in_full: bool) -> None:
    """With only what the Bastions themselves say."""
    print_table(_HEADER, map(_row, bastions))
    for bastion in bastions:
        _print_details(bastion, [] if bastion.is_current else [_OUTDATED], in_full=in_full)


def print_standings(standings: list[Standing], *, in_full: bool) -> None:
    print_table(_HEADER, (_row(found.bastion) for found in standings))
    # What holds for all of them is said once.
    is_shared = len({found.controller for found in standings}) == 1
    for found in standings:
        notes = _notes(found) + ([] if is_shared else _controller_note(found, in_full=in_full))
        _print_details(found.bastion, notes, in_full=in_full)
    shared = (note for s in standings if is_shared for note in _controller_note(s, in_full=in_full))
    if note := next(shared, ""):
        typer.echo(f"\n{printable(runnable(note))}")
    # Two Bastions of one cluster list the same grants.
    if grants := {g.uid: g for found in standings for g in found.grants or ()}:
        typer.echo()
        print_table(_GRANT_HEADER, map(_grant_row, grants.values()))
    elif standings[0].grants is None:
        typer.echo("\nYou may not list grants.")
    elif in_full:
        typer.echo("\nNo grant is open or pending.")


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


def standing_as_json(standing: Standing) -> Json:
    grants = standing.grants
    return as_json(standing.bastion) | {
        "paused": standing.paused,
        "pausedBy": standing.paused_by,
        "controller": asdict(standing.controller),
        "grants": None if grants is None else list(map(_grant_as_json, grants)),
    }


def _grant_as_json(grant: BastionGrant) -> Json:
    """Some of the keys of `grants -o json`."""
    return {
        "grant": grant.name,
        "user": grant.user,
        "verified": grant.is_verified,
        "state": state_word(grant),
        "reason": grant.reason,
        "cidrs": grant.cidrs,
        "targets": grant.targets,
        "expiresAt": grant.expires_at,
    }


def _grant_row(grant: BastionGrant) -> tuple[str, ...]:
    return (
        *(grant.namespace, grant.cluster_name, grant.name),
        person(grant.user, verified=grant.is_verified),
        *(state_word(grant), grant.expires_at, ",".join(grant.cidrs)),
        targets_text(grant.targets, has_key=bool(grant.public_key)),
    )


def _notes(standing: Standing) -> list[str]:
    if standing.paused:
        waits = "" if standing.is_current else ", and the latest spec waits"
        return [f"{standing.paused_by} is paused: nothing is repaired, no grant opens{waits}."]
    if standing.is_current:
        return []
    pause = "Nothing is paused."
    if standing.paused is None:
        pause = "You may not read its cluster, which may be paused."
    return [f"The controller hasn't seen this spec yet. {pause}"]


def _controller_note(standing: Standing, *, in_full: bool) -> list[str]:
    controller, bastion = standing.controller, standing.bastion
    note = f"{_CONTROLLER_IS[controller.state]}: {controller.message}."
    if controller.state == "down":
        doctor = f"capz-bastion doctor {bastion.namespace}/{bastion.cluster_name}"
        return [f"{note} What is shown may be out of date. `{doctor}` has the fix."]
    return [note] if in_full or standing.paused or not standing.is_current else []


def _row(bastion: Bastion) -> tuple[object, ...]:
    status = bastion.status
    closed = status.condition(ConditionType.PUBLIC_SSH_CLOSED)
    ssh = {"True": "closed", "False": "open"}.get(closed.status if closed else "", "unknown")
    ready = ",".join(f"{e.address}:{e.port}" for e in status.endpoints if e.ready)
    ready = "idle" if bastion.is_idle else ready
    return bastion.namespace, bastion.cluster_name, status.strategy, bastion.is_ready, ssh, ready


def _print_details(bastion: Bastion, first: list[str], *, in_full: bool) -> None:
    status = bastion.status
    notes = first + [
        f"{c.type}={c.status} ({c.reason}): {c.message}"
        for c in status.conditions
        if in_full or (c.type, c.status) in _PROBLEMS
    ]
    notes += [f"warning ({warning.reason}): {warning.message}" for warning in status.warnings]
    if notes:
        typer.echo(f"\n{bastion.namespace}/{bastion.name}")
        typer.echo("\n".join(f"  {printable(runnable(note))}" for note in notes))
    if in_full and status.endpoints:
        typer.echo()
        rows = ((e.name, e.address, e.port, e.user, e.zone, e.ready) for e in status.endpoints)
        print_table(("NAME", "ADDRESS", "PORT", "USER", "ZONE", "READY"), rows, "  ")
