"""Finding the sandbox's programs, and running them as children that end with their parent."""

import asyncio
import os
import platform
import sys

import pytest

from capz_bastion.errors import BastionError
from capz_bastion.sandbox.binaries import ASSETS, KUBERNETES, ensure_binaries
from capz_bastion.sandbox.processes import Child, PortTaken


async def test_a_folder_that_the_user_names_must_hold_every_program(tmp_path, monkeypatch):
    monkeypatch.setenv(ASSETS, str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    with pytest.raises(BastionError, match="etcd is neither in"):
        await ensure_binaries()

    for program in KUBERNETES:
        (tmp_path / program).touch(mode=0o755)

    assert (await ensure_binaries()).path("kubectl") == tmp_path / "kubectl"


async def test_an_unsupported_platform_is_told_to_supply_the_programs(monkeypatch):
    monkeypatch.delenv(ASSETS, raising=False)
    monkeypatch.setattr(platform, "system", lambda: "Darwin")

    with pytest.raises(BastionError, match=f"Darwin.*Fix: set {ASSETS}"):
        await ensure_binaries()


async def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv(ASSETS, raising=False)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)

    with pytest.raises(BastionError, match=r"capz-bastion\[sandbox\]"):
        await ensure_binaries()


async def test_a_child_whose_port_is_taken_raises_port_taken(tmp_path):
    command = ["sh", "-c", "echo bind: address already in use; exit 1"]
    child = await Child.start(command, tmp_path / "server.log")

    with pytest.raises(PortTaken, match="server exited with status 1"):
        await child.wait_until(lambda: asyncio.sleep(0, False))


async def test_a_child_dies_with_a_parent_that_is_killed(tmp_path):
    # The child logs to a pipe, which reads as ended only when all of its writers are gone.
    log = tmp_path / "pipe"
    os.mkfifo(log)
    script = (
        "import asyncio, os, pathlib, sys\n"
        "from capz_bastion.sandbox.processes import Child\n"
        "async def main():\n"
        "    command = ['sh', '-c', 'echo started; sleep 20; echo survived']\n"
        "    child = await Child.start(command, pathlib.Path(sys.argv[1]))\n"
        "    await child.process.wait()\n"
        "asyncio.run(main())"
    )
    parent = await asyncio.create_subprocess_exec(sys.executable, "-c", script, log)
    with log.open() as output:
        assert output.readline() == "started\n"

        parent.kill()
        await parent.wait()

        assert output.read() == ""
