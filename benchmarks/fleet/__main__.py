"""The command: python -m benchmarks.fleet --clusters 2000 --json bench.json"""

import asyncio
import gc
import os
import sys
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Option

from benchmarks.fleet import burst, history, latency, planning, sets, stalls, wake
from benchmarks.fleet.method import Method
from benchmarks.fleet.report import Report
from benchmarks.fleet.rig import rig_in
from benchmarks.fleet.scale import Fleet
from capz_bastion.errors import BastionError


class Part(StrEnum):
    LATENCY = "latency"
    WAKE = "wake"
    BURST = "burst"
    PLANNING = "planning"
    STALLS = "stalls"
    HISTORY = "history"
    SET = "set"
    FLEET = "fleet"
    # The fleet's steady state and drift alone.
    SWEEP = "sweep"
    # The fleet's certificates alone.
    CERTIFICATES = "certificates"


_WITHIN_FLEET = {Part.SWEEP, Part.CERTIFICATES}


def main(
    clusters: Annotated[int, Option(min=4, help="The fleet's size.")] = 2000,
    json: Annotated[Path | None, Option(help="Where to write the figures.")] = None,
    only: Annotated[list[Part] | None, Option(help="Run this part. Can be repeated.")] = None,
    time_scale: Annotated[float, Option(min=1, max=300, help="How much faster Azure is.")] = 5,
    grants: Annotated[
        int, Option(min=1, help="How many rules to time, and half the certificates.")
    ] = 100,
    logs: Annotated[Path | None, Option(help="Keep the sandboxes' logs here.")] = None,
) -> None:
    """Measure the controller against a simulated Azure. A missed target is reported, not fatal."""
    method = Method(clusters, time_scale, grants)
    report = Report(method, json)
    parts = set(only or set(Part) - _WITHIN_FLEET)
    gc.set_threshold(50_000, 20, 100)  # The fake lives in this process, and must not stall.
    os.environ.setdefault("GOGC", "400")  # The API server trades memory for the CPU that we need.
    try:
        with TemporaryDirectory(prefix="capz-bastion-bench-") as scratch:
            asyncio.run(_run(method, report, parts, (logs or Path(scratch)).absolute()))
    except BastionError as error:
        sys.exit(str(error))
    finally:
        print(f"\n{report.table()}")


async def _run(method: Method, report: Report, parts: set[Part], directory: Path) -> None:
    if Part.PLANNING in parts:
        planning.measure(method, report)
    small_parts = {
        Part.LATENCY: latency.measure,
        Part.WAKE: wake.measure,
        Part.BURST: burst.measure,
        Part.STALLS: stalls.measure,
        Part.HISTORY: history.measure,
    }
    for part, measure in small_parts.items():
        if part in parts:
            async with rig_in(directory / part, method) as rig:
                await measure(rig, report)
    if parts & _WITHIN_FLEET and Part.FLEET not in parts:
        async with rig_in(directory / "large", method) as rig:
            fleet = Fleet(rig, report, method.clusters)
            await fleet.build()
            if Part.SWEEP in parts:
                await fleet.rest()
                await fleet.drift()
            if Part.CERTIFICATES in parts:
                await fleet.certificates()
    if Part.FLEET in parts:
        async with rig_in(directory / "small", method) as rig:
            small = await Fleet(rig, report, method.small_fleet).cost()
        async with rig_in(directory / "large", method) as rig:
            await Fleet(rig, report, method.clusters).measure(*small)
    if Part.SET in parts:
        async with rig_in(directory / Part.SET, method) as rig:
            await sets.measure(rig, report)


if __name__ == "__main__":
    typer.run(main)
