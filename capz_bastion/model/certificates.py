"""A cluster's user CA, and the SSH certificates that it signs.

No user's text becomes a principal: each is a constant, a VM's host name or a UID, with a prefix
that no account's name can have.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Self
from urllib.parse import quote

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from capz_bastion.errors import SpecError
from capz_bastion.model.capi import Secret
from capz_bastion.model.keys import HostKey, PublicKey, parse_keys
from capz_bastion.reasons import Reason

# The keys of the CA's Secret. Nodes read the last, which lists every key to trust.
SIGNING_KEY, NEXT_KEY, PUBLIC_KEYS = "ssh-privatekey", "next-ssh-privatekey", "ca.pub"

# The account on a jump VM that only forwards, and so also its principal.
JUMP_USER = "capz-jump"
# Logs in to every node that trusts the CA.
ANY_NODE = "capz-bastion:any-node"
# Followed by a host name: logs in to that node, or only forwards through it.
NODE_PREFIX, HOP_PREFIX = "capz-bastion:node:", "capz-bastion:hop:"

LIFETIME = timedelta(minutes=5)
# A certificate's lifetime starts this early, for a host whose clock is behind.
CLOCK_SKEW = timedelta(seconds=30)


def grant_principal(uid: str) -> str:
    """Logs in wherever Run Command has installed this grant's key."""
    return f"capz-bastion:grant:{uid}"


def key_id(user: str, namespace: str, grant: str) -> str:
    """What sshd logs. Percent-encoding keeps a name from adding a word or a field."""
    return f"user={quote(user, safe='@:/#+')},grant={namespace}/{grant}"


def grant_key(text: str, field: str = "spec.publicKey") -> PublicKey:
    """The one key in the text. Raises SpecError if it can't be certified."""
    first, *more = parse_keys({field: text})
    if more or first.type.startswith("sk-"):
        cause = "this holds several keys" if more else "a hardware key can't be certified"
        raise SpecError(Reason.INVALID_SSH_KEY, cause, "give one Ed25519, ECDSA or RSA key", field)
    # Encoded anew, as in a certificate: padding would give the same key another fingerprint.
    return _public(serialization.load_ssh_public_key(first.bare.encode()))


@dataclass(frozen=True)
class Certificate:
    """What a certificate says. Two that differ only in their times are equal."""

    key: PublicKey
    key_id: str
    principals: frozenset[str]
    ca: PublicKey
    # None until it is signed.
    end: datetime | None = field(default=None, compare=False)

    @classmethod
    def read(cls, text: str) -> Self | None:
        try:
            found = serialization.load_ssh_public_identity(text.encode())
        except ValueError:
            return None
        if not isinstance(found, serialization.SSHCertificate):
            return None
        principals = frozenset(name.decode() for name in found.valid_principals)
        key, ca = _public(found.public_key()), _public(found.signature_key())
        end = datetime.fromtimestamp(found.valid_before, UTC)
        return cls(key, found.key_id.decode(), principals, ca, end)


@dataclass(frozen=True)
class UserCA:
    signing: HostKey
    # During a rotation: the key that hosts come to trust before it signs anything.
    next: HostKey | None = None

    @classmethod
    def load(cls, secret: Secret) -> Self | None:
        """None if the Secret holds no Ed25519 signing key."""
        signing = HostKey.load(secret.decoded(SIGNING_KEY))
        return cls(signing, HostKey.load(secret.decoded(NEXT_KEY))) if signing else None

    @property
    def trusted(self) -> list[PublicKey]:
        """The signing key comes first."""
        return [PublicKey(*key.public.split()) for key in (self.signing, self.next) if key]

    @property
    def public_text(self) -> str:
        return "".join(f"{key.bare}\n" for key in self.trusted)

    def describe(self, key: PublicKey, identity: str, principals: Iterable[str]) -> Certificate:
        bare = PublicKey(key.type, key.blob)
        return Certificate(bare, identity, frozenset(principals), self.trusted[0])

    def sign(self, wanted: Certificate, start: datetime, end: datetime) -> str:
        key = serialization.load_ssh_public_key(wanted.key.bare.encode())
        signer = serialization.load_ssh_private_key(self.signing.private.encode(), None)
        assert isinstance(signer, ed25519.Ed25519PrivateKey)
        assert isinstance(
            key, ed25519.Ed25519PublicKey | ec.EllipticCurvePublicKey | rsa.RSAPublicKey
        )
        certificate = (
            serialization.SSHCertificateBuilder()
            .type(serialization.SSHCertificateType.USER)
            .public_key(key)
            .key_id(wanted.key_id.encode())
            .serial(int(start.timestamp()))
            .valid_principals([name.encode() for name in sorted(wanted.principals)])
            .valid_after(int(start.timestamp()))
            .valid_before(int(end.timestamp()))
            .add_extension(b"permit-port-forwarding", b"")
            .add_extension(b"permit-pty", b"")
            .sign(signer)
        )
        return certificate.public_bytes().decode()


def _public(key: serialization.SSHPublicKeyTypes) -> PublicKey:
    form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    return PublicKey(*key.public_bytes(*form).decode().split())
