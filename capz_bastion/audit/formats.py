"""Rendering an audit as JSON, CSV or tables. JSON and CSV call an access path a "door"."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from pydantic.alias_generators import to_camel

from capz_bastion.api.raw import Json
from capz_bastion.audit.exposure import PRIVATE_NETWORK
from capz_bastion.audit.report import (
    AccessPath,
    AuditReport,
    ClusterAudit,
    GrantRule,
    PeopleAudit,
    RuleVerdict,
)
from capz_bastion.errors import Finding
from capz_bastion.model.holders import Holder
from capz_bastion.text import printable

# A header, and rows.
Table = tuple[str, Sequence[tuple[object, ...]]]

_COLUMNS = "record namespace cluster name verdict port address via sources rule detail"
_SOURCES_SHOWN = 4


def as_json(report: AuditReport) -> Json:
    def cluster(found: ClusterAudit) -> Json:
        people, holders = found.people, found.people.holders
        return asdict(found.owner) | {
            "verdict": found.verdict,
            "machines": found.machines,
            "doors": list(map(_camel_case, found.paths)),
            "grants": list(map(_camel_case, found.grants)),
            "keys": list(map(_camel_case, found.keys)),
            "problems": list(map(_finding, found.problems)),
            "holders": None if holders is None else list(map(_camel_case, holders)),
            "staticKeys": list(map(_camel_case, people.static_keys)),
            "nodeGroups": [group.wire() for group in people.node_groups],
            "notes": list(map(_finding, people.notes)),
        }

    return {
        "version": 1,
        "verdict": report.verdict,
        "clusters": list(map(cluster, report.clusters)),
        "leftovers": list(map(_camel_case, report.leftovers)),
        "warnings": list(map(_finding, report.warnings)),
    }


def _camel_case(item: Any) -> Json:
    return asdict(item, dict_factory=lambda pairs: {to_camel(key): value for key, value in pairs})


def _finding(finding: Finding) -> Json:
    return {"reason": finding.reason, "message": finding.cause, "fix": finding.fix}


def as_csv(report: AuditReport) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS.split(), quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _escape(cell) for key, cell in row.items()} for row in _records(report))
    return text.getvalue()


def _escape(cell: object) -> str:
    """Cells hold tags and descriptions that others wrote, which a spreadsheet must not run."""
    text = printable(cell)
    # Some spreadsheets also start a formula at the full-width forms of these signs.
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text


def _records(report: AuditReport) -> Iterator[Json]:
    for cluster in report.clusters:
        yield from (asdict(cluster.owner) | record for record in _cluster_records(cluster))
    for left in report.leftovers:
        namespace, _, name = left.owner.partition("/")
        owner = {"namespace": namespace, "cluster": name}
        yield {"record": "leftover", **owner, "name": left.name, "detail": left.id}
    for warning in report.warnings:
        yield {"record": "warning", "name": warning.reason, "detail": warning}


def _cluster_records(cluster: ClusterAudit) -> Iterator[Json]:
    problems = " ".join(map(str, cluster.problems))
    yield {"record": "cluster", "verdict": cluster.verdict, "detail": problems}
    for path in cluster.paths:
        row = {"name": path.machine, "port": path.port, "address": _address(path), "via": path.via}
        for rule in [_rule_cells(r) | {"detail": r.verdict} for r in path.rules] or [{}]:
            yield {"record": "door", "verdict": path.exposure, **row, **rule}
    for grant in cluster.grants:
        row = {"name": grant.name, "verdict": grant.state, "detail": grant.expires_at}
        yield {"record": "grant", **row, **_rule_cells(grant)}
    for key in cluster.keys:
        detail = f"{key.power}: {key.evidence}"
        yield {"record": "key", "name": key.machine, "verdict": key.trust, "detail": detail}
    yield from _people_records(cluster.people)


def _people_records(people: PeopleAudit) -> Iterator[Json]:
    for held in people.holders or ():
        facts = f"{held.who}, until {held.expires_at}, on {_targets(held)}"
        approval = f", approved by {held.approved_by}" if held.approved_by else ""
        row = {"name": held.grant, "verdict": held.state, "sources": " ".join(held.sources)}
        yield {"record": "holder", **row, "detail": facts + approval}
    for key in people.static_keys:
        row = {"name": key.fingerprint, "verdict": "trusted" if key.fingerprint else "unknown"}
        yield {"record": "staticKey", **row, "detail": " ".join(key.machines)}
    for group in people.node_groups:
        for name, trust in {str(group): group.new_nodes, **group.machines}.items():
            yield {"record": "ca", "name": name, "verdict": trust.state, "detail": trust.evidence}
    for note in people.notes:
        yield {"record": "note", "name": note.reason, "detail": note}


def _targets(held: Holder) -> str:
    return ",".join(held.targets) or "all"


def _rule_cells(rule: RuleVerdict | GrantRule) -> Json:
    return {"sources": " ".join(rule.sources), "rule": _rule(rule)}


def as_tables(report: AuditReport) -> list[Table]:
    """The tables that have rows."""
    clusters = report.clusters
    paths = [(c.owner, *row) for c in clusters for row in _path_rows(c.paths)]
    keys = [(c.owner, k.machine, k.trust, k.power, k.evidence) for c in clusters for k in c.keys]
    grants = [
        (c.owner, g.name or g.rule, g.state, ",".join(g.sources), g.expires_at, g.security_group)
        for c in clusters
        for g in c.grants
    ]
    leftovers = [(x.name, x.kind, x.resource_group, x.owner) for x in report.leftovers]
    tables: list[Table] = [
        ("CLUSTER MACHINE PORT EXPOSURE ADDRESS FROM RULE", paths),
        ("CLUSTER MACHINE KEY POWER EVIDENCE", keys),
        ("CLUSTER GRANT STATE FROM EXPIRES NSG", grants),
        *_people_tables(clusters),
        ("LEFTOVER KIND RESOURCE-GROUP OWNER", leftovers),
        ("CLUSTER VERDICT MACHINES PROBLEMS", list(map(_verdict_row, clusters))),
    ]
    return [table for table in tables if table[1]]


def _people_tables(clusters: list[ClusterAudit]) -> list[Table]:
    holders = [
        (
            *(c.owner, h.user, "yes" if h.verified else "no", h.approved_by),
            *(_targets(h), h.state, h.expires_at, h.grant),
        )
        for c in clusters
        for h in c.people.holders or ()
    ]
    keys = [
        (c.owner, k.fingerprint or "unknown", _first_of(k.machines), k.evidence)
        for c in clusters
        for k in c.people.static_keys
    ]
    groups = [
        (
            *(c.owner, f"{g.kind}/{g.name or '*'}", g.new_nodes.state),
            *(len(g.machines_that_are(state)) for state in ("trusted", "untrusted", "unknown")),
            g.new_nodes.evidence,
        )
        for c in clusters
        for g in c.people.node_groups
        if c.people.uses_ca or g.new_nodes.state == "trusted" or g.machines_that_are("trusted")
    ]
    return [
        ("CLUSTER USER VERIFIED APPROVER TARGETS STATE UNTIL GRANT", holders),
        ("CLUSTER STATIC-KEY MACHINE EVIDENCE", keys),
        ("CLUSTER NODES CA-ON-NEW TRUSTED UNTRUSTED UNKNOWN EVIDENCE", groups),
    ]


def _first_of(names: Sequence[str]) -> str:
    return f"{names[0]} +{len(names) - 1}" if len(names) > 1 else names[0]


def _verdict_row(cluster: ClusterAudit) -> tuple[object, ...]:
    reasons = ",".join(sorted({problem.reason for problem in cluster.problems}))
    return cluster.owner, cluster.verdict, "" if cluster.not_audited else cluster.machines, reasons


def _path_rows(paths: list[AccessPath]) -> Iterator[tuple[object, ...]]:
    """Each public path has its own rows. Private paths with the same rules share theirs."""
    alike: dict[tuple[object, ...], list[AccessPath]] = {}
    for path in paths:
        if path.via == PRIVATE_NETWORK:
            alike.setdefault((path.port, path.exposure, path.rules), []).append(path)
        else:
            yield from _rows(path, path.machine, _address(path))
    for first, *others in alike.values():
        name = _first_of(list(dict.fromkeys(path.machine for path in (first, *others))))
        yield from _rows(first, name, "" if others else _address(first))


def _rows(path: AccessPath, name: str, address: str) -> Iterator[tuple[object, ...]]:
    for sources, rule in [(_sources(r), _rule(r)) for r in path.rules] or [("", path.via)]:
        yield name, path.port, path.exposure, address, sources, rule


def _address(path: AccessPath) -> str:
    host = f"[{path.address}]" if ":" in path.address else path.address
    return f"{host}:{path.address_port}" if host else ""


def _sources(rule: RuleVerdict) -> str:
    if rule.verdict == "closed":
        return "nobody"
    more = len(rule.sources) - _SOURCES_SHOWN
    shown = ",".join(rule.sources[:_SOURCES_SHOWN]) + (f" +{more}" if more > 0 else "")
    return shown if rule.verdict == "open" else f"maybe {shown}"


def _rule(rule: RuleVerdict | GrantRule) -> str:
    return f"{rule.security_group}/{rule.rule}" if rule.security_group else "(no NSG)"
