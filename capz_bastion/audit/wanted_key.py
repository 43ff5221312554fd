"""Reading `audit --key`. No error repeats the text, which may be a private key."""

import re
from base64 import b64decode
from pathlib import Path

from capz_bastion.model.authorized_keys import KEY, fingerprints_in
from capz_bastion.model.keys import is_private

_FINGERPRINT = re.compile(r"(?i:SHA256:)?([A-Za-z0-9+/]{43})=?")
# A line of `ssh-keygen -l` or `ssh-add -l`.
_LISTED = re.compile(r"\d+ SHA256:([A-Za-z0-9+/]{43})( .*)?")
_MOST_BYTES = 1 << 16
_CHOICES = "give a .pub file, the line in it, or a SHA256 fingerprint"


def fingerprint_of(given: str) -> str:
    """For a file, a public key's text or a fingerprint. Raises ValueError."""
    content = _content_of(given)
    text = (given if content is None else content).strip()
    if is_private(text):
        raise ValueError("this is a private key; give its .pub file instead")
    if match := _FINGERPRINT.fullmatch(text) or _LISTED.fullmatch(text):
        return f"SHA256:{match[1]}"
    text = "\n".join(line for line in text.splitlines() if not line.lstrip().startswith("#"))
    found = set(fingerprints_in([text]))
    if len(found) > 1:
        raise ValueError(f"this holds {len(found)} keys; give one at a time")
    # The fingerprint of anything else would match no machine, and so pass the audit.
    if "-cert-v01@" in text:
        raise ValueError("this is a certificate; give the .pub file of its key")
    if not all(map(_is_whole, KEY.findall(text))):
        raise ValueError(f"the key is cut off or damaged; {_CHOICES}")
    if not found:
        what = "there is no such file" if content is None else "the file holds no public key"
        raise ValueError(f"{what}; {_CHOICES}")
    return found.pop()


def _content_of(name: str) -> str | None:
    try:
        with Path(name).expanduser().open("rb") as file:
            data = file.read(_MOST_BYTES)
    except (PermissionError, IsADirectoryError) as error:
        raise ValueError(f"the file can't be read: {error.strerror}") from None
    except (OSError, ValueError, RuntimeError):
        return None
    # PowerShell's `>` writes UTF-16.
    return data.decode("utf-16" if data[:2] == b"\xff\xfe" else "utf-8-sig", "replace")


def _is_whole(blob: str) -> bool:
    """Whether it has all the fields of its type. A weak key counts, since sshd may trust it."""
    try:
        data, fields = b64decode(blob, validate=True), []
    except ValueError:
        return False
    while len(data) >= 4 + (length := int.from_bytes(data[:4])):
        fields.append(data[4 : 4 + length])
        data = data[4 + length :]
    kind = fields[0].decode(errors="replace") if fields else ""
    expected = 2 if "ed25519" in kind else 5 if kind == "ssh-dss" else 3
    return not data and len(fields) == expected + kind.startswith("sk-")
