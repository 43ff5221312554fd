"""Reading the command's files, folders and standard input as text, in any Unicode encoding."""

import codecs
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from capz_bastion.preview.loading.lines import Located
from capz_bastion.reasons import Reason

MOST_BYTES = 64 << 20
_STDIN = "<stdin>"
_SUFFIXES = (".yaml", ".yml", ".json")
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True)
class FileText:
    file: str
    content: str


def read_texts(arguments: Iterable[str], errors: list[Located]) -> list[FileText]:
    """Read each file once. Nothing is parsed yet, so oversized input is refused quickly."""
    texts, bytes_left = [], MOST_BYTES
    for path in _paths(arguments, errors):
        file = _STDIN if path is None else str(path)
        try:
            data = _read(path, bytes_left + 1)
        except OSError as error:
            errors.append(_unreadable(error, file))
            continue
        if (bytes_left := bytes_left - len(data)) < 0:
            cause = f"the input is larger than {MOST_BYTES >> 20} MiB"
            fix = "plan fewer files at once"
            errors.append(Located(Reason.INPUT_TOO_LARGE, cause, fix, file=file))
            return []
        encoding = _encoding(data)
        try:
            texts.append(FileText(file, data.decode(encoding)))
        except UnicodeDecodeError as error:
            line = data[: error.start].decode(encoding, "replace").count("\n") + 1
            cause, fix = f"this is not {encoding.upper()} text", "save the file as UTF-8"
            errors.append(Located(Reason.INVALID_ENCODING, cause, fix, file=file, line=line))
    return texts


def _paths(arguments: Iterable[str], errors: list[Located]) -> Iterable[Path | None]:
    """The files to read, without repeats. None stands for standard input."""
    found: dict[str, Path | None] = {}
    for argument in arguments:
        if argument == "-":
            found[argument] = None
            continue
        # Unlike Path.is_dir, this never raises.
        is_folder = os.path.isdir(argument)  # noqa: PTH112
        for path in _files_in(argument, errors) if is_folder else [Path(argument)]:
            found.setdefault(os.path.realpath(path), path)
    return found.values()


def _files_in(folder: str, errors: list[Located]) -> Iterator[Path]:
    def report(error: OSError) -> None:
        errors.append(_unreadable(error, error.filename))

    for parent, folders, names in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield Path(parent, name)


def _read(path: Path | None, limit: int) -> bytes:
    if path is None:
        return sys.stdin.buffer.read(limit) if sys.stdin else b""
    with path.open("rb") as stream:
        return stream.read(limit)


def _unreadable(error: OSError, file: str) -> Located:
    cause = f"it can't be read: {error.strerror}"
    return Located(Reason.UNREADABLE_FILE, cause, "check the path and its permissions", file=file)


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # A manifest starts with ASCII, so UTF-16 without a mark shows in the first two bytes.
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data[:2].find(0), "utf-8")
