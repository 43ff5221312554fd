"""Stands in for `az network bastion tunnel`: records its arguments, and forwards on loopback."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path


async def copy(source, sink):
    with suppress(ConnectionError):
        while data := await source.read(65536):
            sink.write(data)
    sink.close()


async def forward(reader, writer):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", os.environ["AZ_LEADS_TO"])
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def main():
    Path(os.environ["HOME"], "az.json").write_text(json.dumps(sys.argv[1:]))
    if refusal := os.environ.get("AZ_REFUSES"):
        sys.exit(refusal)
    port = int(sys.argv[-1].removeprefix("--port="))
    await (await asyncio.start_server(forward, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
