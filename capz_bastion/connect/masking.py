"""Masking the secrets that a node's logs are known to hold.

A node chooses this text, so each pattern takes time in proportion to its length.
"""

import re

MASK = "[masked]"

_NAME = (
    r"(?i:password|passwd|secret|token|certificate[- ]?key|client-key-data"
    r"|(?:account|access|api)[-_]?key|\bauth)"
)
# In quotes, in quotes that a log has escaped, or bare.
_VALUE = r"""(?:"(?:\\.|[^"\\\n])*+"?|\\"[^\n]*?(?:(?<!\\)\\"|$)|'[^'\n]*'?|[^\s"']+)"""
# After a colon these are the rest of an error message.
_PROSE = r"(?:[A-Za-z][a-z]{0,14} [a-z]|(?:Unauthorized|Forbidden|Post|Get|EOF)\b)"
# kubelet names a Secret as secret="namespace/name".
_OBJECT = r"""secret="[a-z0-9-]+/[a-z0-9.-]+\""""
# Spaces, or a line break that the shell has continued.
_GAP = r"(?:[ \t]{1,8}\\\n[ \t]{0,20}|[ \t]{1,8})"

# The first group of each stays.
_PATTERNS = [
    # A key on one line, or up to the first line that doesn't end in base64, whatever its prefix.
    r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----)"
    r"(?:(?:\\+[rn]|[ \t])*+[A-Za-z0-9+/=]{16}[^\n-]*+"
    r"|(?:\r?\n(?:[^\n]{0,200} )?[A-Za-z0-9+/=]++(?=\r?$))++)",
    # The lines of a key whose start was cut off. Neither a digest in hex nor a path looks so.
    r"(^|\s)(?=[a-z0-9+/]{0,63}[A-Z])(?![^\n]{0,40}/[a-z]+/[a-z]+/)[A-Za-z0-9+/]{64,}+=*(?=\s|\Z)",
    # Base64 of PEM, as in a kubeconfig, and of gzip, as in bootstrap data and k0s's join tokens.
    r"()(?:LS0tLS1CRUdJT|H4sIA)[A-Za-z0-9+/]+=*",
    # kubeadm prints the key for a control plane's certificates on a line of its own.
    r"(Using certificate key:[^\n]{0,10}\n[^\n]{0,200}?)[0-9a-f]{64}",
    # kubelet prints the whole environment of a container that fails to start.
    r"(EnvVar\{Name:[^,\n]{0,200},Value:)(?!,ValueFrom:)(?:(?!,ValueFrom:)[^\n])++",
    rf"""({_NAME}\w{{0,40}}\\?", ?\\?"value\\?": ?){_VALUE}""",
    rf"""(?!{_OBJECT})({_NAME}\\?["']?(?: ?= ?|:[ \t]{{0,8}}+(?!{_PROSE})))(?![\[{{]){_VALUE}""",
    rf"(?<![\w-])(--[a-z-]{{0,30}}{_NAME}{_GAP})(?!-){_VALUE}",
    rf"( login [^\n]{{0,200}}?-p{_GAP}){_VALUE}",
    # kubeadm's join token. The part before the dot is its public ID.
    r"(\.)(?<=[a-z0-9]{6}\.)[a-z0-9]{16}(?![a-z0-9])",
    # The join token of K3s and RKE2.
    r"(K10[0-9a-f]{64}::)\S+",
    r"((?:[Bb]earer|Authorization: Basic)[ \t]{1,8})[\w.~+/=-]{12,}",
    r"(?<![\w-])()eyJ[\w-]{8,}+\.[\w.-]+",
    # The password in a URL, and the signature of a SAS URL.
    r"(://[^\s:/@]{1,100}:)[^\s/@]{1,300}(?=@)",
    r"((?:[?&;]|\\u0026)sig=)[\w%+/=]+",
]
_COMPILED = [re.compile(pattern, re.ASCII | re.MULTILINE) for pattern in _PATTERNS]


def mask(text: str) -> str:
    for pattern in _COMPILED:
        text = pattern.sub(rf"\1{MASK}", text)
    return text
