"""A report as a Mermaid flowchart of how users reach the nodes after the plan."""

import re
from collections.abc import Iterator

from capz_bastion.preview.exposure import OTHER_PRIVATE, TARGET_NAMES, VNET
from capz_bastion.preview.report import BastionPlan, PlanReport, listed

_SYNTAX = re.compile(r"[^A-Za-z0-9 ,./?-]")


def draw(report: PlanReport) -> str:
    lines = ["flowchart LR"]
    for number, bastion in enumerate(report.bastions):
        if bastion.effect:
            title = _label(f"{bastion.namespace}/{bastion.cluster}")
            inside = (f"    {line}" for line in _flowchart(bastion, f"b{number}"))
            lines += [f"  subgraph b{number}[{title}]", *inside, "  end"]
    return "\n".join(lines)


def _flowchart(bastion: BastionPlan, id_prefix: str) -> Iterator[str]:
    assert bastion.effect is not None
    nodes: dict[str, str] = {}

    def node(key: str, *label: str, shape: str = "[{}]") -> str:
        if key in nodes:
            return nodes[key]
        nodes[key] = f"{id_prefix}n{len(nodes)}"
        return nodes[key] + shape.format(_label(*label))

    def source(words: str) -> str:
        return node(words, words, shape="([{}])")

    endpoints = [f"{found.name} {found.address}".strip() for found in bastion.plan.endpoints]
    hops: list[str] = []
    for port in bastion.effect.ports:
        if port.after is None:
            continue
        # The endpoints aren't those of CAPZ's host if this bastion has another strategy.
        ours = (port.target == "azureBastion") == (bastion.strategy == "azureBastion")
        names = endpoints if ours and port.target != "controlPlane" else []
        private = ["no public address"] if port.target in bastion.effect.private else []
        yield node(port.target, TARGET_NAMES[port.target], *names, *private)
        if port.target != "controlPlane" or bastion.strategy == "controlPlaneNode":
            hops.append(port.target)
        for admitted in port.after.admitted:
            if outside := [s for s in admitted.sources if s not in (VNET, OTHER_PRIVATE)]:
                arrow = "-->" if admitted.verdict == "open" else "-.->"
                yield f"{source(listed(outside))} {arrow}|{port.port}| {nodes[port.target]}"
    if host := bastion.effect.shared_host:
        shared = node("shared", TARGET_NAMES["azureBastion"], host)
        yield f"{source('an Azure login')} -->|443| {shared}"
        hops = ["shared"]
    for hop in hops if bastion.strategy else ():
        yield f"{nodes[hop]} -->|22| {node('nodes', 'nodes')}"
        plane = next((p.after for p in bastion.effect.ports if p.target == "controlPlane"), None)
        if hop != "controlPlane" and plane and any(VNET in a.sources for a in plane.admitted):
            yield f"{nodes[hop]} -->|22| {nodes['controlPlane']}"


def _label(*lines: str) -> str:
    """A quoted label, with every character escaped that Mermaid, Markdown or HTML might read."""
    escaped = (_SYNTAX.sub(lambda found: f"#{ord(found[0])};", line) for line in lines)
    return f'"{"<br>".join(escaped)}"'
