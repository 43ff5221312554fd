"""A report as JSON, as CSV and as tables."""

import csv
import io
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from pydantic.alias_generators import to_camel

from capz_bastion.api.raw import Json
from capz_bastion.audit.exposure import PRIVATE_NETWORK
from capz_bastion.audit.report import ClusterReport, Door, Report, Ruling
from capz_bastion.errors import Finding

# A header, and rows.
Table = tuple[str, list[tuple[object, ...]]]

_COLUMNS = "record namespace cluster name verdict port address via sources rule detail"
_MOST_SOURCES = 4


def as_json(report: Report) -> Json:
    def cluster(found: ClusterReport) -> Json:
        return asdict(found.owner) | {
            "verdict": found.verdict,
            "machines": found.machines,
            "doors": list(map(_wire, found.doors)),
            "grants": list(map(_wire, found.grants)),
            "keys": list(map(_wire, found.keys)),
            "problems": list(map(_notice, found.problems)),
        }

    return {
        "version": 1,
        "verdict": report.verdict,
        "clusters": list(map(cluster, report.clusters)),
        "leftovers": list(map(_wire, report.leftovers)),
        "warnings": list(map(_notice, report.warnings)),
    }


def _wire(item: Any) -> Json:
    return asdict(item, dict_factory=lambda pairs: {to_camel(key): value for key, value in pairs})


def _notice(finding: Finding) -> Json:
    return {"reason": finding.reason, "message": finding.cause, "fix": finding.fix}


def as_csv(report: Report) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS.split(), quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _inert(cell) for key, cell in row.items()} for row in _records(report))
    return text.getvalue()


def _inert(cell: object) -> str:
    """Anyone who can tag a resource or describe a rule writes these, so none may be a formula."""
    text = "".join(char if char.isprintable() else " " for char in str(cell))
    # Some spreadsheets also take the full-width forms.
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text


def _records(report: Report) -> Iterator[Json]:
    for cluster in report.clusters:
        yield from (asdict(cluster.owner) | record for record in _cluster_records(cluster))
    for left in report.leftovers:
        namespace, _, name = left.owner.partition("/")
        owner = {"namespace": namespace, "cluster": name}
        yield {"record": "leftover", **owner, "name": left.name, "detail": left.id}
    for warning in report.warnings:
        yield {"record": "warning", "name": warning.reason, "detail": warning}


def _cluster_records(cluster: ClusterReport) -> Iterator[Json]:
    problems = " ".join(map(str, cluster.problems))
    yield {"record": "cluster", "verdict": cluster.verdict, "detail": problems}
    for door in cluster.doors:
        way = {"name": door.machine, "port": door.port, "address": _address(door), "via": door.via}
        rulings = [
            {"sources": " ".join(r.sources), "rule": _rule(r), "detail": r.verdict}
            for r in door.rules
        ]
        for ruling in rulings or [{}]:
            yield {"record": "door", "verdict": door.exposure, **way, **ruling}
    for grant in cluster.grants:
        rule = {"sources": " ".join(grant.sources), "rule": f"{grant.security_group}/{grant.rule}"}
        said = {"name": grant.name, "verdict": grant.state, "detail": grant.expires_at}
        yield {"record": "grant", **said, **rule}
    for key in cluster.keys:
        detail = f"{key.power}: {key.evidence}"
        yield {"record": "key", "name": key.machine, "verdict": key.trust, "detail": detail}


def as_tables(report: Report) -> list[Table]:
    """Those that have rows."""
    clusters = report.clusters
    doors = [(c.owner, *row) for c in clusters for row in _door_rows(c.doors)]
    keys = [(c.owner, k.machine, k.trust, k.power, k.evidence) for c in clusters for k in c.keys]
    grants = [
        (c.owner, g.name or g.rule, g.state, ",".join(g.sources), g.expires_at, g.security_group)
        for c in clusters
        for g in c.grants
    ]
    leftovers = [(x.name, x.kind, x.resource_group, x.owner) for x in report.leftovers]
    verdicts = [
        (c.owner, c.verdict, "" if c.unjudged else c.machines, ",".join(_reasons(c)))
        for c in clusters
    ]
    tables: list[tuple[str, list[Any]]] = [
        ("CLUSTER MACHINE PORT EXPOSURE ADDRESS FROM RULE", doors),
        ("CLUSTER MACHINE KEY POWER EVIDENCE", keys),
        ("CLUSTER GRANT STATE FROM EXPIRES NSG", grants),
        ("LEFTOVER KIND RESOURCE-GROUP OWNER", leftovers),
        ("CLUSTER VERDICT MACHINES PROBLEMS", verdicts),
    ]
    return [table for table in tables if table[1]]


def _reasons(cluster: ClusterReport) -> list[str]:
    return sorted({problem.reason for problem in cluster.problems})


def _door_rows(doors: list[Door]) -> Iterator[tuple[object, ...]]:
    """Public doors one by one. Machines that the private network reaches alike share a row."""
    alike: dict[tuple[object, ...], list[Door]] = {}
    for door in doors:
        if door.via == PRIVATE_NETWORK:
            alike.setdefault((door.port, door.exposure, door.rules), []).append(door)
        else:
            yield from _rows(door, door.machine, _address(door))
    for first, *others in alike.values():
        more = len({door.machine for door in others} - {first.machine})
        name = f"{first.machine} +{more}" if more else first.machine
        yield from _rows(first, name, "" if others else _address(first))


def _rows(door: Door, name: str, address: str) -> Iterator[tuple[object, ...]]:
    rulings = [(_sources(ruling), _rule(ruling)) for ruling in door.rules]
    for sources, rule in rulings or [("", door.via)]:
        yield name, door.port, door.exposure, address, sources, rule


def _address(door: Door) -> str:
    host = f"[{door.address}]" if ":" in door.address else door.address
    return f"{host}:{door.address_port}" if host else ""


def _sources(ruling: Ruling) -> str:
    if ruling.verdict == "closed":
        return "nobody"
    more = len(ruling.sources) - _MOST_SOURCES
    shown = ",".join(ruling.sources[:_MOST_SOURCES]) + (f" +{more}" if more > 0 else "")
    return shown if ruling.verdict == "open" else f"maybe {shown}"


def _rule(ruling: Ruling) -> str:
    return f"{ruling.security_group}/{ruling.rule}" if ruling.security_group else "(no NSG)"
