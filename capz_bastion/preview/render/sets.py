"""A BastionSet as text: a row for each cluster, and once what they have in common."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import typer

from capz_bastion.errors import Finding
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.preview.cost import CostItem, total
from capz_bastion.preview.reach import Outcome, Reach
from capz_bastion.preview.render.cost import total_lines
from capz_bastion.preview.render.findings import finding_lines
from capz_bastion.preview.report import BastionPlan, PlanReport, SetReport, listed
from capz_bastion.text import printable, some_of

# The words in a row, those after a count, and the colour.
_OUTCOMES: dict[Outcome, tuple[str, str, str | None]] = {
    "create": ("create", "to create", "green"),
    "update": ("update", "to update", "yellow"),
    "keep": ("keep", "up to date", None),
    "skip": ("skip", "skipped", "cyan"),
    "leave": ("leave", "left standing", "cyan"),
    "handOver": ("hand over", "to hand over", "yellow"),
    "prune": ("prune", "to prune", "red"),
}
_TURNS = {True: "has its turn now", False: "waits for its turn", None: "needs a turn"}


def set_blocks(bastion_set: SetReport, report: PlanReport) -> Iterator[list[str]]:
    bastions, counts = report.bastions_of(bastion_set), Counter[Outcome]()
    counts.update(reach.outcome for reach in bastion_set.clusters)
    summary = ", ".join(f"{counts[key]} {w[1]}" for key, w in _OUTCOMES.items() if counts[key])
    title = f"BastionSet {bastion_set.name}{summary and ': '}{summary}"
    yield [typer.style(printable(title), bold=True)]
    blocks = [_rows(bastion_set.clusters, bastions), _rollout(bastion_set)]
    # A single plan is printed whole, with its cost and findings.
    shared = bastions if len(bastions) > 1 else []
    blocks.append(total_lines("Cost", shared))
    for level in ("notice", "warning", "error"):
        blocks.append(finding_lines(level, _at_level(bastion_set, level, report)))
        blocks.append(_grouped(shared, level, report))
    yield from ([f"  {line}" for line in block] for block in blocks)


def _rows(clusters: Sequence[Reach], bastions: Sequence[BastionPlan]) -> Iterator[str]:
    plans = {ClusterKey(one.namespace, one.cluster): one for one in bastions}
    rows = [_cells(reach, plans.get(reach.cluster)) for reach in clusters]
    header = ["CLUSTER", "BASTION", "STEPS", "VMS REPLACED", "A MONTH", "IDLE", "NOTE"]
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    widths = {index: max(len(row[index]) for row in (header, *rows)) for index in used}
    colours = [None, *(_OUTCOMES[reach.outcome][2] for reach in clusters)]
    for row, colour in zip((header, *rows), colours, strict=True) if rows else ():
        line = "  ".join(row[index].ljust(widths[index]) for index in used).rstrip()
        yield typer.style(printable(line), fg=colour)


def _cells(reach: Reach, plan: BastionPlan | None) -> list[str]:
    notes = [reach.why, _TURNS[reach.has_turn] if reach.paced else ""]
    steps = replaced = awake = idle = ""
    if plan:
        verbs = Counter(step.verb for step in plan.plan.steps)
        signs = (("+", verbs["create"]), ("~", verbs["update"]), ("-", verbs["delete"]))
        steps = " ".join(f"{sign}{count}" for sign, count in signs if count)
        replaced = str(len(plan.replaced) or "")
        notes += [f"error: {plan.errors[0].reason}"] if plan.errors else []
    if plan and plan.effect:
        bill = plan.effect.bill
        awake = _price(bill.awake)
        idle = _price(bill.idle) if bill.idle != bill.awake else ""
    note = "; ".join(filter(None, notes))
    return [str(reach.cluster), _OUTCOMES[reach.outcome][0], steps, replaced, awake, idle, note]


def _price(items: Sequence[CostItem]) -> str:
    return f"${total(items):,.2f}{'+' if any(item.hourly is None for item in items) else ''}"


def _rollout(bastion_set: SetReport) -> Iterator[str]:
    rollout, lines = bastion_set.rollout, []
    if at_once := [reach for reach in bastion_set.clusters if reach.at_once]:
        lines.append(f"at once, in {_count(at_once)}: {_fields(r.at_once for r in at_once)}")
    if together := [reach for reach in at_once if reach.replaces_at_once]:
        words = f"  a login ends, so the jump VMs of {_count(together)} are replaced with no pacing"
        lines.append(typer.style(words, fg="red"))
    if paced := [reach for reach in bastion_set.clusters if reach.paced]:
        lines.append(f"in turns, in {_count(paced)}: {_fields(r.paced for r in paced)}")
    if paced and rollout:
        lines.append(f"  {rollout.at_a_time} at a time (maxUnavailable: {rollout.max_unavailable})")
        if down := [str(key) for key in rollout.unavailable]:
            lines.append(printable(f"  unavailable already: {some_of(down)}"))
    if lines:
        yield "Rollout:"
        yield from (f"  {line}" for line in lines)


def _count(clusters: Sequence[Reach]) -> str:
    return f"{len(clusters)} cluster{'' if len(clusters) == 1 else 's'}"


def _fields(changes: Iterable[Sequence[str]]) -> str:
    return printable(listed(sorted({field for fields in changes for field in fields})))


def _at_level(part: SetReport | BastionPlan, level: str, report: PlanReport) -> Sequence[Finding]:
    if level == "error":
        return part.errors
    return [warning for warning in part.warnings if report.level_of(warning) == level]


def _grouped(bastions: Sequence[BastionPlan], level: str, report: PlanReport) -> Iterator[str]:
    """Findings that differ only in their cluster's name are shown once, as the first has them."""
    groups: dict[tuple[str, str, str], tuple[Finding, dict[str, None]]] = {}
    nameless: dict[str, str] = {}
    for bastion in bastions:
        names = "|".join(map(re.escape, (bastion.cluster, bastion.namespace)))
        for found in _at_level(bastion, level, report):
            # A cluster may be named like a word in a cause that names none.
            cause = nameless.setdefault(found.cause, re.sub(rf"\b({names})\b", "", found.cause))
            key = found.reason, found.field, cause
            groups.setdefault(key, (found, {}))[1][f"{bastion.namespace}/{bastion.cluster}"] = None
    for found, clusters in groups.values():
        yield from finding_lines(level, [found])
        yield f"  in:  {printable(some_of(list(clusters)))}"
