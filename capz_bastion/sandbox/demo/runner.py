"""Running the stages in a temporary sandbox, and removing it afterwards."""

import asyncio
import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

from capz_bastion.errors import BastionError
from capz_bastion.sandbox.demo import screen
from capz_bastion.sandbox.demo.servers import Servers
from capz_bastion.sandbox.demo.stages import RESYNC_SECONDS, STAGES, Demo
from capz_bastion.sandbox.harness import Sandbox


async def run() -> None:
    task = asyncio.current_task()
    assert task is not None
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    os.environ["CAPZ_BASTION_RESYNC"] = str(RESYNC_SECONDS)  # The controller inherits it.

    directory, keep = Path(tempfile.mkdtemp(prefix="capz-bastion-demo-")), False
    try:
        await _run_stages(directory)
    except BastionError:
        if keep := any(directory.glob("*.log")):
            screen.say(f"The logs are kept in {directory}.")
        raise
    finally:
        if not keep:
            shutil.rmtree(directory, ignore_errors=True)


async def _run_stages(directory: Path) -> None:
    started, total = time.monotonic(), len(STAGES) + 1
    screen.heading(1, total, "Start a sandbox")
    screen.say("A real API server and controller; a fake Azure; a stand-in for CAPI and CAPZ.")
    async with Sandbox(directory) as sandbox, Servers(sandbox) as servers:
        version = (await sandbox.kube.request("GET", "/version"))["gitVersion"]
        screen.done(f"Kubernetes {version} is up, and the fake Azure at {sandbox.azure.endpoint}")
        demo = Demo(servers)
        for number, (title, stage) in enumerate(STAGES, 2):
            screen.heading(number, total, title)
            await stage(demo)
    screen.close(f"Every stage passed, in {time.monotonic() - started:.0f} s.")
    screen.say("To try your own manifests: capz-bastion sandbox up --dir DIR", indent="")
