"""How `exec` scales: `sleep 1` on many loopback nodes, against the same on one.

Each time is the whole command's, from its start to its exit, through a jump VM's real sshd.
"""

import argparse
import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import AsyncExitStack
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from capz_bastion.api.bastion import Bastion
from capz_bastion.model.capi import Machine
from capz_bastion.sandbox.demo.servers import NAMESPACE, Servers
from capz_bastion.sandbox.demo.ssh_client import client_env, start_jump_hosts
from capz_bastion.sandbox.examples import SUBSCRIPTION_ID, cluster_manifests
from capz_bastion.sandbox.harness import Sandbox
from capz_bastion.sandbox.sshd import Sshd, write_identity

TARGET = 3
CLUSTER = "bench"


async def measure(folder: Path, nodes: int, runs: int) -> tuple[float, float]:
    """The median seconds for one node, and for all."""
    key = Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    async with AsyncExitStack() as stack:
        sandbox = await stack.enter_async_context(Sandbox(folder / "sandbox"))
        servers = await stack.enter_async_context(Servers(sandbox))
        names, bastion = await _build(servers, nodes, public)
        hosts = await start_jump_hosts(stack, servers, bastion, folder)
        for name in names:
            node = Sshd.node(sandbox.binaries, folder / name, [public])
            hosts[name] = await stack.enter_async_context(node)
        env = client_env(sandbox, folder, CLUSTER, hosts, write_identity(folder / "key", key))
        # In turns, so that a busy spell of the machine counts against both.
        rounds = [(await _time(names[:1], env), await _time(names, env)) for _ in range(runs)]
    one, many = map(statistics.median, zip(*rounds, strict=True))
    return one, many


async def _build(servers: Servers, nodes: int, key: str) -> tuple[list[str], Bastion]:
    """The workers' names, and their bastion."""
    config = {"allowedCIDRs": ["203.0.113.0/24"], "sshPublicKeys": [key]}
    bastion = servers.kind("Bastion").manifest(
        {"namespace": NAMESPACE, "name": CLUSTER},
        spec={"clusterName": CLUSTER, "azureMachine": config},
    )
    cluster = cluster_manifests(CLUSTER, subscription_id=SUBSCRIPTION_ID, workers=nodes)
    for manifest in (*cluster, bastion):
        await servers.kube.create(manifest)

    async def built() -> tuple[list[str], Bastion]:
        machines = map(Machine, await servers.objects("Machine"))
        workers = [m.name for m in machines if "-md-" in m.name and m.spec.provider_id]
        return workers, Bastion((await servers.objects("Bastion"))[0])

    async def missing() -> list[str]:
        workers, live = await built()
        is_done = live.is_ready and len(workers) == nodes
        return [] if is_done else [f"{len(workers)} workers, and Ready is {live.is_ready}"]

    await servers.until("the cluster and its bastion", missing)
    return await built()


async def _time(names: list[str], env: dict[str, str]) -> float:
    words = ("exec", CLUSTER, *names, "-F", os.devnull, "-o", "json", "--", "sleep", "1")
    start = time.monotonic()
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "capz_bastion", *words, env=env, stdin=DEVNULL, stdout=PIPE
    )
    output = (await process.communicate())[0]
    seconds = time.monotonic() - start
    if process.returncode or len(json.loads(output)["results"]) != len(names):
        raise SystemExit(f"exec failed: {output.decode()}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=20)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        one, many = asyncio.run(measure(Path(folder), options.nodes, options.runs))
    verdict = "met" if many / one <= TARGET else "missed"
    print(f"exec on 1 node: {one:.2f} s, on {options.nodes}: {many:.2f} s")
    print(f"ratio {many / one:.2f}, target {TARGET}, {verdict}")


if __name__ == "__main__":
    main()
