"""Reading `cp`'s paths as scp does, and the scp command for them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from capz_bastion.connect.link import Link
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

# As in scp, a slash before the first colon makes a path local, and brackets hold an IPv6 address.
_REMOTE = re.compile(
    r"(?:(?P<user>[^/:\[]+)@)?(?:\[(?P<ipv6>[^\]/]+)\]|(?P<name>[^/:]+)):(?P<path>.*)", re.DOTALL
)


@dataclass(frozen=True)
class Copy:
    # As the user wrote it.
    target: str
    user: str | None
    sources: Sequence[str]
    destination: str
    is_upload: bool

    @classmethod
    def parse(cls, paths: Sequence[str]) -> Self:
        *sources, destination = [_REMOTE.fullmatch(path) for path in paths]
        remote = [found for found in (*sources, destination) if found]
        if not sources:
            raise _invalid("there is no destination")
        if not remote:
            raise _invalid("no path is on a machine")
        if not (all(sources) if destination is None else len(remote) == 1):
            raise _invalid("either all sources or the destination must be on a machine, not both")
        hosts = {(found["ipv6"] or found["name"], found["user"]) for found in remote}
        if len(hosts) > 1:
            raise _invalid("the sources are on different machines, so one may overwrite another")
        *names, last = [m["path"] if (m := _REMOTE.fullmatch(p)) else p for p in paths]
        return cls(*hosts.pop(), names, last, is_upload=destination is not None)

    def check_local_side(self, *, recursive: bool) -> None:
        """Find out before a grant is opened, which can take minutes."""
        for path in map(Path, self.sources) if self.is_upload else ():
            if not path.exists():
                raise BastionError(Reason.UNREADABLE_FILE, f"there is no {path}", "check the path")
            if path.is_dir() and not recursive:
                raise BastionError(Reason.UNREADABLE_FILE, f"{path} is a folder", "pass -r")
        if not (self.is_upload or (folder := Path(self.destination).parent).is_dir()):
            raise BastionError(Reason.UNWRITABLE, f"there is no folder {folder}", "create it")

    def command(self, link: Link, flags: Sequence[str]) -> list[str]:
        host = f"{link.host.alias}:"
        source_side, other_side = ("", host) if self.is_upload else (host, "")
        paths = [*(source_side + path for path in self.sources), other_side + self.destination]
        # Without -S, scp runs the ssh that it was built with, not the one on the PATH.
        return ["scp", "-S", "ssh", "-F", str(link.config), *flags, "--", *paths]


def _invalid(cause: str) -> BastionError:
    fix = "write TARGET:PATH LOCAL or LOCAL TARGET:PATH, and ./ before a local name with a colon"
    return BastionError(Reason.INVALID_VALUE, cause, fix, "PATH")
