"""The grants that were asked for on this machine: their keys, and which commands use them.

Each has a folder, named by its UID. A command that uses a grant holds a shared lock on the folder,
which the system drops even if the command is killed.
"""

import fcntl
import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

from capz_bastion.api.grant import LONGEST_GRANT, BastionGrant
from capz_bastion.connect import sanitize
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.keys import HostKey, encode_host_key
from capz_bastion.reasons import Reason

KEY_FILE, CERTIFICATE_FILE = "key", "key-cert.pub"
_SERVER_FILE, _TEMPORARY_FILE = "server", "temporary"


def state_path(owner: ClusterKey) -> Path:
    return _root() / sanitize.name(owner.namespace) / sanitize.name(owner.cluster)


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state").absolute()


def _root() -> Path:
    return state_home() / "capz-bastion"


def new_key() -> HostKey:
    key = HostKey.load(encode_host_key(secrets.token_bytes(32)))
    assert key
    return key


class LocalGrant:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The grant as it was last read, if this was made from one.
        self.grant: BastionGrant | None = None
        self._lock: int | None = None

    @classmethod
    def of(cls, grant: BastionGrant) -> Self:
        """The folder need not exist."""
        owner = ClusterKey(grant.namespace, grant.cluster_name)
        local = cls(state_path(owner) / "grants" / sanitize.name(grant.uid))
        local.grant = grant
        return local

    @classmethod
    def all_of(cls, owner: ClusterKey) -> list[Self]:
        return [cls(folder) for folder in state_path(owner).glob("grants/[!.]*")]

    @property
    def exists(self) -> bool:
        return os.access(self.folder, os.F_OK)

    @property
    def has_key(self) -> bool:
        return os.access(self.folder / KEY_FILE, os.F_OK)

    @property
    def is_temporary(self) -> bool:
        """Whether it ends with the last command that uses it."""
        return os.access(self.folder / _TEMPORARY_FILE, os.F_OK)

    def is_from(self, server: str) -> bool:
        """Two management clusters may each have a cluster of this name."""
        try:
            return (self.folder / _SERVER_FILE).read_text() == server
        except OSError:
            return False

    def save(self, server: str, key: HostKey | None, *, temporary: bool) -> None:
        """Other commands see the folder only once it is complete, and held by us."""
        files = {_SERVER_FILE: server} | ({KEY_FILE: key.private} if key else {})
        files |= {_TEMPORARY_FILE: ""} if temporary else {}
        try:
            for parent in (self.folder.parent.parent, self.folder.parent):
                parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = Path(mkdtemp(prefix=".", dir=self.folder.parent))
            for name, text in files.items():
                _write(draft / name, text)
            self._take_lock(draft, fcntl.LOCK_SH)
            draft.rename(self.folder)
        except OSError as error:
            raise _unwritable(error) from None

    def save_certificate(self, text: str) -> None:
        try:
            _write(self.folder / CERTIFICATE_FILE, f"{sanitize.certificate(text)}\n")
        except OSError as error:
            raise _unwritable(error) from None

    def link_from(self, link: Path) -> None:
        """Make a path that an ssh config names lead to this grant."""
        link.parent.mkdir(mode=0o700, exist_ok=True)
        draft = _draft_of(link)
        draft.symlink_to(self.folder)
        draft.replace(link)

    def join(self) -> bool:
        """Count this command as a user. False if the last one is ending the grant, or has."""
        return self._take_lock(self.folder, fcntl.LOCK_SH) and self.exists

    def leave(self) -> bool:
        """True if the grant is to end now. Its folder is then gone, so that nobody can join."""
        self.release()
        is_last = self.is_temporary and self._take_lock(self.folder, fcntl.LOCK_EX)
        if is_last:
            self.remove()
        return is_last

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.release()
        for link in self.folder.parent.parent.glob("logins/*"):
            with suppress(OSError):
                if link.readlink() == self.folder:
                    link.unlink()

    def _take_lock(self, folder: Path, kind: int) -> bool:
        try:
            self._lock = os.open(folder, os.O_RDONLY)
            fcntl.flock(self._lock, kind | fcntl.LOCK_NB)
        except (FileNotFoundError, BlockingIOError):
            self.release()
            return False
        return True


def login_link(owner: ClusterKey, name: str) -> Path:
    return state_path(owner) / "logins" / name


def remove_outlived() -> None:
    """Remove, for every cluster, the folders that are older than any grant can be."""
    for folder in _root().glob("*/*/grants/*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > LONGEST_GRANT.total_seconds():
                LocalGrant(folder).remove()


def _write(path: Path, text: str) -> None:
    """In one step, because an ssh may be reading the file."""
    draft = _draft_of(path)
    draft.touch(0o600)
    draft.write_text(text)
    draft.replace(path)


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(8)}")


def _unwritable(error: OSError) -> BastionError:
    fix = "point XDG_STATE_HOME at a folder that you can write to"
    return BastionError(Reason.UNWRITABLE, f"can't store the grant's key: {error}", fix)
