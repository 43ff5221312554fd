"""What a machine has logged, read over SSH. Only these commands run, so no key is ever read."""

from capz_bastion.collect.archive import MOST_BYTES, ONLY_THE_END, Archive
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


class _Tail:
    """A sink that keeps the last bytes, and stops a machine that sends far more."""

    def __init__(self) -> None:
        self._data, self._received = bytearray(), 0

    def __call__(self, piece: bytes) -> bool:
        self._data += piece
        del self._data[:-MOST_BYTES]
        self._received += len(piece)
        return self._received <= 4 * MOST_BYTES

    @property
    def is_cut(self) -> bool:
        return self._received > MOST_BYTES

    def text(self, *, has_ended: bool) -> str:
        """Without a line that was cut: no pattern would match a part of a secret."""
        data = self._data.partition(b"\n")[2] if self.is_cut else self._data
        return (data if has_ended else data[: data.rfind(b"\n") + 1]).decode(errors="replace")


async def add_logs(archive: Archive, target: Target, link: Link, seconds: float) -> bool:
    """False if the machine gave nothing."""
    has_any, unreachable = False, ""
    for name, words in COMMANDS.items():
        if unreachable:
            archive.note_missing(target, name, unreachable)
            continue
        stdout, stderr = _Tail(), remote.Buffer(4096)
        line = remote.remote_line(target, ["sudo", "-n", *words])
        outcome = await remote.run(link, line, stdout, stderr, seconds)
        text = stdout.text(has_ended=not outcome.error)
        if text or not outcome.problem:
            await archive.add(target, name, text)
            has_any = True
        why = ": ".join(filter(None, [outcome.problem, stderr.text.strip()]))
        # cloud-init exits with 1 or 2 to report the very failure that we are looking for.
        if outcome.error or (outcome.problem and not text):
            archive.note_missing(target, name, f"incomplete: {why}" if text else why)
        elif stdout.is_cut:
            archive.note_missing(target, name, ONLY_THE_END)
        unreachable = why if outcome.is_ssh_failure and not text else ""
    return has_any


def note_unreachable(archive: Archive, target: Target, why: str) -> None:
    for name in COMMANDS:
        archive.note_missing(target, name, why)
