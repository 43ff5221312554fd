"""A report as a Mermaid flowchart of the way in, as it will be after the plan."""

import re
from collections.abc import Iterator

from capz_bastion.preview.exposure import PRIVATE, VNET
from capz_bastion.preview.report import DOOR_NAMES, Outcome, Report, listed

_SYNTAX = re.compile(r"[^A-Za-z0-9 ,./?-]")


def draw(report: Report) -> str:
    lines = ["flowchart LR"]
    for number, bastion in enumerate(report.bastions):
        if bastion.effect:
            title = _label(f"{bastion.namespace}/{bastion.cluster}")
            inside = (f"    {line}" for line in _way_in(bastion, f"b{number}"))
            lines += [f"  subgraph b{number}[{title}]", *inside, "  end"]
    return "\n".join(lines)


def _way_in(bastion: Outcome, stem: str) -> Iterator[str]:
    assert bastion.effect is not None
    nodes: dict[str, str] = {}

    def node(key: str, *label: str, shape: str = "[{}]") -> str:
        if key in nodes:
            return nodes[key]
        nodes[key] = f"{stem}n{len(nodes)}"
        return nodes[key] + shape.format(_label(*label))

    def source(words: str) -> str:
        return node(words, words, shape="([{}])")

    endpoints = [f"{found.name} {found.address}".strip() for found in bastion.plan.endpoints]
    hops: list[str] = []
    for door in bastion.effect.doors:
        if door.after is None:
            continue
        # CAPZ's host may stand beside a bastion of another strategy.
        ours = (door.target == "azureBastion") == (bastion.strategy == "azureBastion")
        names = endpoints if ours and door.target != "controlPlane" else []
        private = ["no public address"] if door.target in bastion.effect.private else []
        yield node(door.target, DOOR_NAMES[door.target], *names, *private)
        if door.target != "controlPlane" or bastion.strategy == "controlPlaneNode":
            hops.append(door.target)
        for admitted in door.after.admitted:
            if outside := [words for words in admitted.sources if words not in (VNET, PRIVATE)]:
                arrow = "-->" if admitted.verdict == "open" else "-.->"
                yield f"{source(listed(outside))} {arrow}|{door.port}| {nodes[door.target]}"
    if host := bastion.effect.shared_host:
        shared = node("shared", DOOR_NAMES["azureBastion"], host)
        yield f"{source('an Azure login')} -->|443| {shared}"
        hops = ["shared"]
    for hop in hops if bastion.strategy else ():
        yield f"{nodes[hop]} -->|22| {node('nodes', 'nodes')}"
        plane = next((d.after for d in bastion.effect.doors if d.target == "controlPlane"), None)
        if hop != "controlPlane" and plane and any(VNET in a.sources for a in plane.admitted):
            yield f"{nodes[hop]} -->|22| {nodes['controlPlane']}"


def _label(*lines: str) -> str:
    """Anything that Mermaid, Markdown or HTML might read becomes a character's number."""
    escaped = (_SYNTAX.sub(lambda found: f"#{ord(found[0])};", line) for line in lines)
    return f'"{"<br>".join(escaped)}"'
