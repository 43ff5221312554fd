"""How `exec` scales: `sleep 1` on many loopback nodes, against the same on one.

Each time is the whole command's, from its start to its exit, through a real jump host.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from tests.integration.connect.support import OnCallUser
from tests.support.lab import Lab
from tests.support.site import Site, spec_for

TARGET = 3
JUMP = "demo-bastion-0"


def measure(site: Site, home: Path, nodes: int, runs: int) -> dict[int, float]:
    """The median seconds for one node, and for all."""
    with OnCallUser(site.start(workers=nodes), home) as user:
        site.converge(spec_for("azureMachine", sshPublicKeys=[user.key]))
        listed = json.loads(user.cli("targets", "-o", "json").stdout)["targets"]
        names = [target["name"] for target in listed if target["role"] == "worker"]
        user.route({JUMP: user.jump_host("jump", JUMP)} | {name: user.node(name) for name in names})

        def once(count: int) -> float:
            start = time.monotonic()
            result = user.cli("exec", *names[:count], "-o", "json", "--", "sleep", "1")
            seconds = time.monotonic() - start
            if result.returncode or len(json.loads(result.stdout)["results"]) != count:
                raise SystemExit(f"exec failed: {result.stdout}{result.stderr}")
            return seconds

        # In turns, so that a busy spell of the machine counts against both.
        rounds = [(once(1), once(nodes)) for _ in range(runs)]
    one, many = map(statistics.median, zip(*rounds, strict=True))
    return {1: one, nodes: many}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=20)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder, "lab")) as lab:
        lab.start_controller()
        (home := Path(folder, "home")).mkdir()
        found = measure(Site(lab), home, options.nodes, options.runs)
    for count, seconds in found.items():
        print(f"exec on {count:3}: {seconds:5.2f} s")
    ratio = found[options.nodes] / found[1]
    print(f"ratio {ratio:.2f}, target {TARGET}, {'met' if ratio <= TARGET else 'missed'}")


if __name__ == "__main__":
    main()
