"""The ProxyCommand that `ssh-config` writes for Azure Bastion. Its arguments are passed to az.

az offers only a local port, and ssh expects standard input and output, so we copy between them.
"""

import asyncio
import os
import sys
from pathlib import Path
from typing import BinaryIO

from capz_bastion.connect.az_front import copy
from capz_bastion.connect.azure_bastion import tunnel
from capz_bastion.connect.processes import LOOPBACK, free_port, run_until_signalled
from capz_bastion.errors import BastionError


async def relay(arguments: list[str]) -> int:
    loop, port, from_ssh = asyncio.get_running_loop(), free_port(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(from_ssh), sys.stdin)
    # Nothing is read here. The protocol makes `drain` wait while ssh is slow to read.
    flow_control = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    pipe = await loop.connect_write_pipe(lambda: flow_control, _take_stdout())
    to_ssh = asyncio.StreamWriter(*pipe, None, loop)
    async with tunnel(arguments, port):
        from_host, to_host = await asyncio.open_connection(LOOPBACK, port)
        await asyncio.gather(copy(from_ssh, to_host), copy(from_host, to_ssh))
    return 0


def _take_stdout() -> BinaryIO:
    """Standard output as a file whose closing ssh sees. Closing `sys.stdout` leaves it open."""
    taken = os.dup(sys.stdout.fileno())
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
    return os.fdopen(taken, "wb", buffering=0)


if __name__ == "__main__":
    try:
        sys.exit(run_until_signalled(relay(sys.argv[1:])))
    except BastionError as error:
        sys.exit(f"capz-bastion: {error}")
