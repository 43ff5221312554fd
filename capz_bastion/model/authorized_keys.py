"""Finding the public keys in text that may end up in an authorized_keys file."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from capz_bastion.model.keys import PublicKey

# More lenient than `parse_keys`, because sshd also trusts a weak key or one that follows options.
KEY = re.compile(r"(?:ssh|ecdsa|sk)-[\w@.-]+\s+(AAAA[A-Za-z0-9+/]+=*)")


def fingerprints_in(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        for blob in KEY.findall(text):
            with suppress(ValueError):
                yield PublicKey("", blob).fingerprint
