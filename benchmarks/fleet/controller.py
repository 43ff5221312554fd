"""The controller's process, and what /proc and its metrics say about it."""

import asyncio
import os
import re
import sys
from collections import Counter
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.fleet.method import Method
from capz_bastion.sandbox.processes import Child, free_port


class Controller:
    def __init__(self, method: Method, env: dict[str, str], log: Path) -> None:
        self._method, self._log = method, log
        self.env = {k: v for k, v in (os.environ | env).items() if k != "PYTHONDONTWRITEBYTECODE"}
        self._child: Child | None = None

    async def precompile(self) -> None:
        modules = "import capz_bastion.cli.run, capz_bastion.controller.manager"
        process = await asyncio.create_subprocess_exec(sys.executable, "-c", modules, env=self.env)
        await process.wait()

    async def start(self, *, scaled_sweep: bool = True) -> None:
        """Times and CPU costs that are not scaled are measured with the default sweep."""
        self._address = f"127.0.0.1:{free_port()}"
        self.health_port = free_port()
        command = [
            *(sys.executable, "-m", "capz_bastion", "run", "--leader-elect"),
            *([f"--sweep={self._method.sweep}"] if scaled_sweep else []),
            f"--azure-refill={self._method.time_scale}",
            f"--metrics-address={self._address}",
            f"--health-address=127.0.0.1:{self.health_port}",
        ]
        self._child = await Child.start(command, self._log, env=self.env)

    async def stop(self) -> None:
        if self._child:
            await self._child.stop(grace=20)
            self._child = None

    def check(self) -> None:
        if self._child and self._child.process.returncode is not None:
            raise self._child.failure()

    @property
    def cpu_seconds(self) -> float:
        user, system = self._proc("stat").rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    @property
    def peak_mib(self) -> float:
        return round(int(re.findall(r"VmHWM:\s*(\d+)", self._proc("status"))[0]) / 1024, 1)

    async def metrics(self) -> Counter[str]:
        """Each metric, summed over its labels. All are 0 until the process serves them."""
        sums = Counter[str]()
        try:
            async with aiohttp.request("GET", f"http://{self._address}/metrics") as response:
                page = await response.text()
        except aiohttp.ClientConnectionError:
            return sums
        for family in text_string_to_metric_families(page):
            for sample in family.samples:
                sums[sample.name.removeprefix("capz_bastion_")] += int(sample.value)
        return sums

    async def passes(self) -> int:
        return (await self.metrics())["pass_seconds_count"]

    def _proc(self, name: str) -> str:
        self.check()
        assert self._child
        return Path(f"/proc/{self._child.process.pid}/{name}").read_text()
