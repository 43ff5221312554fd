"""Writing the archive. All text is masked on its way in."""

import asyncio
import io
import os
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from capz_bastion.connect import sanitize
from capz_bastion.connect.console_text import console_lines
from capz_bastion.connect.masking import mask
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason
from capz_bastion.text import printable

MOST_BYTES = 8 << 20
MOST_LINES = 200_000
MISSING_FILE = "missing.txt"
ONLY_THE_END = "incomplete: only its end fits"


class Archive:
    def __init__(self, tar: tarfile.TarFile, folder: str) -> None:
        self._tar, self._folder = tar, folder
        # A line for each file that is absent or incomplete, which says why.
        self.missing: list[str] = []
        self._one_at_a_time = asyncio.Lock()

    async def add(self, target: Target, name: str, text: str) -> None:
        # Masking can take seconds, in which Ctrl-C must work and other machines must be read.
        async with self._one_at_a_time:
            data, is_cut = await asyncio.to_thread(_harmless, text)
        self._write(f"{sanitize.name(target.name)}/{name}", data)
        if is_cut:
            self.note_missing(target, name, ONLY_THE_END)

    def note_missing(self, target: Target, name: str, why: str) -> None:
        self.missing.append(printable(mask(f"{target.name}/{name}: {why}"))[:500])

    def finish(self) -> None:
        self.missing.sort()
        self._write(MISSING_FILE, "".join(f"{line}\n" for line in self.missing).encode())

    def _write(self, name: str, data: bytes) -> None:
        member = tarfile.TarInfo(f"{self._folder}/{name}")
        member.size, member.mode, member.mtime = len(data), 0o600, int(time.time())
        self._tar.addfile(member, io.BytesIO(data))


def _harmless(text: str) -> tuple[bytes, bool]:
    """The text's end, masked and without escape codes, and whether its start was left out."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n").rsplit("\n", MOST_LINES)
    # Escape codes go first, since one may split a token.
    plain = console_lines("\n".join(lines[-MOST_LINES:]).encode(errors="replace")) if text else []
    data = mask("".join(f"{line}\n" for line in plain)).encode()
    # Masks and replaced bytes can make a text longer than the node sent it.
    return data[-MOST_BYTES:], len(lines) > MOST_LINES or len(data) > MOST_BYTES


@contextmanager
def create(path: Path, folder: str) -> Iterator[Archive]:
    """It never overwrites a file, and removes its own if anything goes wrong."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise _unwritable(path, error, "name a file that doesn't exist yet") from None
    try:
        with (
            os.fdopen(descriptor, "wb") as file,
            tarfile.open(fileobj=file, mode="w:gz", compresslevel=6) as tar,
        ):
            yield (archive := Archive(tar, folder))
            archive.finish()
    except BaseException as error:
        with suppress(OSError):
            path.unlink()
        if isinstance(error, OSError):
            raise _unwritable(path, error, "name a file on a disk that has room") from None
        raise


def _unwritable(path: Path, error: OSError, fix: str) -> BastionError:
    return BastionError(Reason.UNWRITABLE, f"can't write {path}: {error.strerror}", fix, "--file")
