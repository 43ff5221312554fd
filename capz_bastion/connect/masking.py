"""Masking the secrets that a node's logs are known to hold.

A node chooses this text, so each pattern takes time in proportion to its length.
"""

import re

MASK = "[masked]"

_SECRET_NAME = (
    r"(?:password|passwd|secret|token|certificate[- ]?key|client-key-data|account-?key|api[-_]?key)"
)
_NAMED_VALUE = r"""(?:\\?"[^"\n]*"?|'[^'\n]*'?|[^\s"',]+)"""
# The first group of each stays.
_PATTERNS = [
    # A key whose end is missing takes the rest of the text with it.
    r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----)(?s:.*?)(?=-----END [A-Z ]{0,30}PRIVATE KEY|\Z)",
    # The lines of a key whose start was cut off. A digest in hex has no capital letter.
    r"(^|\s)(?=[a-z0-9+/]{0,63}[A-Z])(?![^\n]{0,40}/[a-z]+/[a-z]+/)[A-Za-z0-9+/]{64,}={0,2}(?=\s|\Z)",
    # Base64 of PEM, as in a kubeconfig, and of gzip, as in bootstrap data and k0s's join tokens.
    r"()(?:LS0tLS1CRUdJT|H4sIA)[A-Za-z0-9+/]+=*",
    # kubeadm prints the key for a control plane's certificates on a line of its own.
    r"(?i:(Using certificate key:[^\n]{0,10}\n[^\n]{0,200}?))[0-9a-f]{64}",
    # After a colon, a run of words is the rest of an error message.
    rf"""(?i:({_SECRET_NAME}\\?["']?(?:=|:[ \t]{{0,8}}(?![a-z]{{1,15}} [a-z]))))"""
    rf"(?![\[{{]){_NAMED_VALUE}",
    rf"(?i:(--[a-z-]{{0,30}}{_SECRET_NAME}[ \t]{{1,8}}))(?!-){_NAMED_VALUE}",
    # kubeadm's join token. The part before the dot is its public ID.
    r"([a-z0-9]{6}\.)[a-z0-9]{16}(?![a-z0-9])",
    # The join token of K3s and RKE2.
    r"(K10[0-9a-f]{64}::)\S+",
    r"(?i:(bearer[ \t]{1,8}))[\w.~+/=-]{16,}",
    r"(?<![\w-])()eyJ[\w-]{8,}\.[\w.-]+",
    # The password in a URL, and the signature of a SAS URL.
    r"(://[^\s:/@]{1,100}:)[^\s/@]{1,300}(?=@)",
    r"([?&]sig=)[\w%+/=]+",
]
_COMPILED = [re.compile(pattern, re.ASCII) for pattern in _PATTERNS]


def mask(text: str) -> str:
    for pattern in _COMPILED:
        text = pattern.sub(rf"\1{MASK}", text)
    return text
