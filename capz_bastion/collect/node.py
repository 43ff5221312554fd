"""What a machine has logged, read over SSH. Only these commands run, so no key is ever read."""

from capz_bastion.collect.archive import MOST_BYTES, Archive
from capz_bastion.connect import remote
from capz_bastion.connect.link import Link
from capz_bastion.connect.targets import Target

_LAST_LINES = "10000"
_JOURNAL = ("journalctl", "--no-pager", "--utc", "--output=short-iso", f"--lines={_LAST_LINES}")
COMMANDS = {
    "cloud-init-output.log": ("tail", "-n", _LAST_LINES, "/var/log/cloud-init-output.log"),
    "cloud-init-status.txt": ("cloud-init", "status", "--long"),
    "kubelet.log": (*_JOURNAL, "--unit=kubelet"),
    "containerd.log": (*_JOURNAL, "--unit=containerd"),
}


async def add_logs(archive: Archive, target: Target, link: Link, seconds: float) -> bool:
    """False if the machine gave nothing."""
    has_any, unreachable = False, ""
    for name, words in COMMANDS.items():
        if unreachable:
            archive.note_missing(target, name, unreachable)
            continue
        stdout, stderr = remote.Buffer(MOST_BYTES, stops=True), remote.Buffer(4096)
        line = remote.remote_line(target, ["sudo", "-n", *words])
        outcome = await remote.run(link, line, stdout, stderr, seconds)
        # A line that was cut off could end in a part of a secret, which no pattern would match.
        text = stdout.text[: stdout.text.rfind("\n") + 1] if outcome.error else stdout.text
        if text or not outcome.problem:
            archive.add(target, name, text)
            has_any = True
        why = ": ".join(filter(None, [outcome.problem, stderr.text.strip()]))
        # cloud-init exits with 1 or 2 to report the very failure that we are looking for.
        if outcome.error or (outcome.problem and not text):
            archive.note_missing(target, name, f"incomplete: {why}" if text else why)
        unreachable = why if outcome.is_ssh_failure and not text else ""
    return has_any


def note_unreachable(archive: Archive, target: Target, why: str) -> None:
    for name in COMMANDS:
        archive.note_missing(target, name, why)
