"""The `history` command over a fleet's records, and over ten times as many."""

import asyncio
import re
import statistics
import sys
import time
from datetime import UTC, datetime, timedelta

from benchmarks.fleet import clusters
from benchmarks.fleet.clusters import Member
from benchmarks.fleet.report import Report
from benchmarks.fleet.rig import Rig
from capz_bastion.api import marks
from capz_bastion.api.raw import Json
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason
from capz_bastion.sandbox.standin.kinds import Kind
from capz_bastion.text import timestamp

_RECORD = Kind(marks.API_VERSION, "BastionGrantRecord")
_FORMATS = ("text", "json", "csv")
_GROWTH = 10
# Each record has a user of its own, so that every format shows whether it is complete.
_USER = re.compile(r"person-\d+@example\.com")


async def measure(rig: Rig, report: Report) -> None:
    fleet = clusters.members(rig.method, rig.method.clusters)
    few, many, now = len(fleet), len(fleet) * _GROWTH, datetime.now(UTC)
    await clusters.create_namespaces(rig, fleet)

    async def add(number: int) -> None:
        await rig.kube.create(_record(fleet[number % few], number, now))

    seconds, stored = dict[int, dict[str, float]](), 0
    # With none, the time is that of starting the command.
    for count in (0, few, many):
        report.say(f"history: {count} records")
        await clusters.each(range(stored, count), add)
        stored = count
        seconds[count] = {output: await _median(rig, output, count) for output in _FORMATS}
        rounded = {f"{output}Seconds": round(took, 2) for output, took in seconds[count].items()}
        report.phase(f"history {count}", rounded)
    ratio = max(seconds[many][output] / seconds[few][output] for output in _FORMATS)
    report.figure(f"history over {many} records against {few}, worst format", ratio, at_most=10)


async def _median(rig: Rig, output: str, count: int) -> float:
    runs = range(rig.method.history_runs)
    return statistics.median([await _run(rig, output, count) for _ in runs])


async def _run(rig: Rig, output: str, count: int) -> float:
    began, pipe = time.monotonic(), asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "capz_bastion", "history", "-A", "-o", output),
        env=rig.controller.env | rig.sandbox.env,
        stdout=pipe,
        stderr=pipe,
    )
    printed, errors = await process.communicate()
    seconds = time.monotonic() - began
    shown = len(set(_USER.findall(printed.decode())))
    if process.returncode or shown != count:
        cause = f"history -o {output} showed {shown} of {count} records: {errors.decode()}"
        raise BastionError(Reason.SANDBOX_FAILED, cause)
    return seconds


def _record(member: Member, number: int, now: datetime) -> Json:
    """A grant that was approved and has expired. The API server lists them out of time order."""
    asked = now - timedelta(hours=2, minutes=number * 7919 % 100_000)
    ended = timestamp(asked + timedelta(hours=1))
    spec = {
        "clusterName": member.name,
        "grant": f"{member.name}-{number}",
        "grantUID": f"00000000-0000-4000-8000-{number:012}",
        "user": f"person-{number}@example.com",
        "verified": True,
        "approvedBy": "lead@example.com",
        "reason": f"incident {number}: the kubelet is down",
        "cidrs": [f"198.51.100.{number % 256}/32"],
        "targets": [f"{member.name}-md-0"],
        "keyFingerprint": f"SHA256:{number:043}",
        "state": Reason.EXPIRED,
        "requestedAt": timestamp(asked),
        "openedAt": timestamp(asked + timedelta(minutes=1)),
        **dict.fromkeys(("expiresAt", "endedAt", "closedAt"), ended),
    }
    metadata = {"namespace": member.namespace, "name": spec["grant"]}
    return _RECORD.manifest(metadata | {"labels": {marks.CLUSTER_NAME: member.name}}, spec=spec)
