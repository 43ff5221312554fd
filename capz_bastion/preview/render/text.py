"""A report as text for people. Colour is dropped where the output is not a terminal."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import typer

from capz_bastion.errors import Finding
from capz_bastion.model.azure import BastionHost, SecurityGroup, SecurityRule, Subnet
from capz_bastion.model.capi import MachineDeployment
from capz_bastion.planner.plan import Step, Verb
from capz_bastion.preview.effect import Effect
from capz_bastion.preview.exposure import TARGET_NAMES, PortAccess
from capz_bastion.preview.render.access import access_lines
from capz_bastion.preview.render.cost import cost_lines, total_lines
from capz_bastion.preview.render.findings import finding_lines
from capz_bastion.preview.report import (
    BastionPlan,
    PlanReport,
    listed,
    parent,
    resource_group,
    truth,
)
from capz_bastion.text import printable

_SIGNS: dict[Verb, tuple[str, str]] = {
    "create": ("+", "green"),
    "update": ("~", "yellow"),
    "delete": ("-", "red"),
}
_TO_WORLD = {
    "open": ("open to the world", "red"),
    "unknown": ("perhaps open to the world", "yellow"),
    "closed": ("closed to the world", "green"),
}


def print_report(report: PlanReport, *, rewrite: Callable[[str], str] = str) -> None:
    """`rewrite` gets each line, to complete the commands that it suggests."""
    # Several clusters of a set get a row each. A single one has room for its whole plan.
    sizes = Counter(bastion.set_name for bastion in report.bastions)
    whole = [one for one in report.bastions if not one.set_name or sizes[one.set_name] == 1]
    blocks = [block for bastion in whole for block in _bastion(bastion, report)]
    if report.sets:
        from capz_bastion.preview.render.sets import set_blocks

        blocks += [block for one in report.sets for block in set_blocks(one, report)]
    if len(sizes) > 1 or sizes[""] > 1:
        blocks.append(list(total_lines("Total cost", report.bastions)))
    blocks += [
        list(finding_lines("error", report.errors)),
        [typer.style(_summary(report), bold=True)],
    ]
    typer.echo("\n\n".join("\n".join(map(rewrite, block)) for block in blocks if block))


def _bastion(bastion: BastionPlan, report: PlanReport) -> Iterator[list[str]]:
    title = f"{bastion.namespace}/{bastion.cluster}: {bastion.strategy or 'no strategy'}"
    title += f", from set {bastion.set_name}" if bastion.set_name else ""
    yield [typer.style(printable(title), bold=True)]
    places: dict[str, list[Step]] = {}
    for step in bastion.plan.steps:
        group = resource_group(step)
        place = f"Azure, resource group {group}" if group else f"namespace {bastion.namespace}"
        places.setdefault(place, []).append(step)
    for place, steps in sorted(places.items()):
        yield [f"  In {printable(place)}:", *(f"    {line}" for s in steps for line in _step(s))]
    if not places and not bastion.errors:
        yield ["  There is nothing for us to create or change."]
    if bastion.replaced:
        yield [typer.style(f"  VMs replaced: {printable(', '.join(bastion.replaced))}", fg="red")]
    if bastion.effect:
        yield [f"  {line}" for line in _exposure(bastion.effect)]
        yield [f"  {line}" for line in cost_lines(bastion.effect)]
    if bastion.access:
        yield [f"  {printable(line)}" for line in access_lines(bastion.access)]
    yield [f"  {printable(line)}" for line in _conditions(bastion)]
    for level in ("notice", "warning"):
        found = [warning for warning in bastion.warnings if report.level_of(warning) == level]
        yield [f"  {line}" for line in finding_lines(level, found)]
    yield [f"  {line}" for line in finding_lines("error", bastion.errors)]


def _conditions(bastion: BastionPlan) -> Iterator[str]:
    """Those that won't hold, unless a warning says why."""
    warned = {found.cause for found in bastion.warnings}
    for kind, result in bastion.conditions.items():
        if not result.holds and result.finding.cause not in warned:
            yield f"{kind} will be {truth(result)}: {result.finding.reason}: {result.finding}"


def _exposure(effect: Effect) -> Iterator[str]:
    if effect.ports:
        yield "Exposure:"
    for port in effect.ports:
        private = " (no public address)" if port.target in effect.private else ""
        is_idle = effect.is_idle and port.target == "jumpVMs"
        idle = ", once a grant wakes them" if is_idle else ""
        yield f"  {TARGET_NAMES[port.target]}, port {port.port}{private}{idle}"
        if port.before == port.after:
            yield from _access("stays: ", port.after)
        else:
            yield from _access("before:", port.before)
            yield from _access("after: ", port.after)


def _access(when: str, access: PortAccess | None) -> Iterator[str]:
    if access is None:
        yield f"    {when} not there"
        return
    if access.to_world == "unknown" and not access.admitted:
        yield f"    {when} {typer.style('unknown without a look at the NSG', fg='yellow')}"
        return
    words, colour = _TO_WORLD[access.to_world]
    nobody = "" if access.admitted else ", and to everyone else"
    yield f"    {when} {typer.style(words + nobody, fg=colour)}"
    for found in access.admitted:
        verb = "admits" if found.verdict == "open" else "may admit"
        rule = f"by {found.rule}" if found.rule else "because there is no NSG"
        yield f"            {verb} {listed(found.sources)} {typer.style(printable(rule), dim=True)}"


def _step(step: Step) -> Iterator[str]:
    sign, colour = _SIGNS[step.verb]
    title = typer.style(printable(f"{sign} {step.kind} {step.name}"), fg=colour)
    detail = _detail(step)
    yield f"{title} ({printable(detail)})" if detail else title
    yield typer.style(f"    {printable(step.why)}", dim=True)
    if step.kind == "SecurityRule" and step.body:
        yield f"    {printable(_rule(SecurityRule(step.body)))}"
    elif step.kind == "SecurityGroup" and step.verb == "create":
        rules = sorted(SecurityGroup(step.body or {}).rules, key=lambda rule: rule.direction)
        yield from (f"    {printable(_rule(rule))}" for rule in rules)
    if step.replaces_vm:
        yield typer.style("    replaces a VM", fg="red")
    if step.blocked_by:
        yield typer.style(f"    waits for {printable(step.blocked_by)}", fg="cyan")


def _detail(step: Step) -> str:
    match step.kind:
        case "SecurityRule":
            return f"in {parent(step)}"
        case "Subnet":
            return ", ".join(Subnet(step.body or {}).prefixes)
        case "BastionHost":
            return BastionHost(step.body or {}).sku
        case "MachineDeployment":
            zone = MachineDeployment(step.body or {}).machine_spec.zone
            return f"zone {zone}" if zone else ""
    return ""


def _rule(rule: SecurityRule) -> str:
    protocol = "any" if rule.protocol == "*" else rule.protocol.lower()
    return (
        f"{rule.priority or '<>':>4} {rule.access.lower():<5} {rule.direction.lower():<8} "
        f"{protocol}/{','.join(rule.destination_ports)} "
        f"from {', '.join(rule.sources)} to {', '.join(rule.destinations)}"
    )


def _summary(report: PlanReport) -> str:
    errors, warnings = report.all_errors, report.at_level("warning")
    if not (report.bastions or report.sets or errors):
        return "No cluster asks for a bastion, so there is nothing to create or change."
    counts = Counter(step.verb for bastion in report.bastions for step in bastion.plan.steps)
    steps = ", ".join(f"{counts[verb]} to {verb}" for verb in _SIGNS)
    verdict = "Refused" if errors and not counts else f"Plan: {steps}"
    return f"{verdict}. {_count(warnings, 'warning')}, {_count(errors, 'error')}."


def _count(items: Sequence[Finding], noun: str) -> str:
    return f"{len(items)} {noun}{'' if len(items) == 1 else 's'}"
