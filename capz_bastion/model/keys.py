"""SSH keys: the users' public ones, and our host keys. No error repeats a key's text."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from capz_bastion.errors import Finding, SpecError
from capz_bastion.reasons import Reason

_TYPES = (
    "ssh-ed25519",
    "ssh-rsa",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "sk-ssh-ed25519@openssh.com",
    "sk-ecdsa-sha2-nistp256@openssh.com",
)


@dataclass(frozen=True, order=True)
class PublicKey:
    type: str
    blob: str
    comment: str = ""

    @property
    def bare(self) -> str:
        return f"{self.type} {self.blob}"

    @property
    def line(self) -> str:
        return f"{self.bare} {self.comment}".rstrip()

    @property
    def fingerprint(self) -> str:
        sha = hashlib.sha256(base64.b64decode(self.blob)).digest()
        return f"SHA256:{base64.b64encode(sha).decode().rstrip('=')}"

    @property
    def azure_accepts(self) -> bool:
        return self.type in ("ssh-rsa", "ssh-ed25519")


def is_private(text: str) -> bool:
    return "PRIVATE KEY" in text or "PuTTY-User-Key-File" in text


def parse_keys(texts: Mapping[str, str]) -> list[PublicKey]:
    """The distinct keys in texts that are keyed by their field, in an order of our own."""
    keys, findings = list[PublicKey](), list[Finding]()
    for at, text in texts.items():
        try:
            keys += _parse_item(text)
        except ValueError as error:
            fix = "paste the whole line of a .pub file, such as ~/.ssh/id_ed25519.pub"
            findings.append(Finding(Reason.INVALID_SSH_KEY, str(error), fix, at))
    SpecError.check(findings)
    return list({key.bare: key for key in sorted(keys)}.values())


def _parse_item(text: str) -> list[PublicKey]:
    if is_private(text):
        raise ValueError("this is a private key, which should now be replaced")
    lines = [line.strip() for line in text.removeprefix("\ufeff").split("\n")]
    keys = [_parse_line(line) for line in lines if line and not line.startswith("#")]
    if not keys:
        raise ValueError("this is empty")
    return keys


@lru_cache(maxsize=1024)  # Every run of the planner checks the same keys again.
def _parse_line(line: str) -> PublicKey:
    kind, blob, comment = [*line.split(None, 2), "", ""][:3]
    if kind not in _TYPES:
        raise ValueError("this doesn't start with an Ed25519, RSA, ECDSA or sk- key type")
    try:
        base64.b64decode(blob, validate=True)
        key = serialization.load_ssh_public_key(f"{kind} {blob}".encode())
    except (ValueError, UnsupportedAlgorithm, NotImplementedError):
        raise ValueError("the key is cut off or damaged") from None
    if isinstance(key, rsa.RSAPublicKey) and key.key_size < 2048:
        raise ValueError("an RSA key needs at least 2048 bits")
    return PublicKey(kind, blob, "".join(c if c.isprintable() else " " for c in comment))


@dataclass(frozen=True)
class HostKey:
    private: str = field(repr=False)
    public: str

    @classmethod
    def load(cls, private: str) -> "HostKey | None":
        try:
            key = serialization.load_ssh_private_key(private.encode(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            return None
        if not isinstance(key, ed25519.Ed25519PrivateKey):
            return None
        form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        return cls(private, key.public_key().public_bytes(*form).decode())


def encode_host_key(seed: bytes) -> str:
    """The private key for 32 random bytes, in OpenSSH's format."""
    form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
    key = ed25519.Ed25519PrivateKey.from_private_bytes(seed)
    return key.private_bytes(*form, serialization.NoEncryption()).decode()
