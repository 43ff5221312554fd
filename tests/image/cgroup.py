"""A memory cgroup for one container. crun's own handling refuses a hybrid cgroup mount."""

from pathlib import Path

from tests.support.lab import eventually

_MOUNT = Path("/sys/fs/cgroup")
_V1 = (_MOUNT / "memory").is_dir()
_LIMIT, _SWAP, _PEAK, _EVENTS = (
    ("limit_in_bytes", "swappiness", "max_usage_in_bytes", "oom_control")
    if _V1
    else ("max", "swap.max", "peak", "events")
)


def cgroup_of(pid):
    """The folder of a process's memory cgroup."""
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    paths = dict(line.split(":", 2)[1:] for line in lines)
    return _MOUNT / (f"memory{paths['memory']}" if _V1 else paths[""].lstrip("/"))


def limit_of(pid):
    return int((cgroup_of(pid) / f"memory.{_LIMIT}").read_text())


class MemoryCgroup:
    def __init__(self, name, limit):
        # Below ours, so that our own limit still holds. Version 2 allows no such child.
        self.path = (cgroup_of("self") if _V1 else _MOUNT) / name
        self.path.mkdir()
        self._file(_LIMIT).write_text(str(limit))
        if self._file(_SWAP).exists():
            self._file(_SWAP).write_text("0")

    def close(self):
        eventually(lambda: not (self.path / "cgroup.procs").read_text())
        self.path.rmdir()

    @property
    def peak(self):
        return int(self._file(_PEAK).read_text())

    @property
    def kills(self):
        return int(dict(map(str.split, self._file(_EVENTS).read_text().splitlines()))["oom_kill"])

    def _file(self, name):
        return self.path / f"memory.{name}"
