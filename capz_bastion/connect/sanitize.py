"""Validating text from a cluster before it is passed to ssh or az, or used in a file name.

Nothing is escaped: a value either is one harmless word, or is refused.
"""

import re
from contextlib import suppress
from ipaddress import ip_address

from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
_SEGMENT = r"[\w()][\w().-]*"


def name(value: object) -> str:
    return _matching(_NAME, value, "a name")


def user(value: object) -> str:
    return _matching(r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}", value, "a user name")


def address(value: object) -> str:
    """An IP address or a host name."""
    if isinstance(value, str) and is_ip(value):
        return str(ip_address(value))
    return _matching(r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}", value, "an address").lower()


def is_ip(text: str) -> bool:
    with suppress(ValueError):
        # Python takes any text at all as an IPv6 zone.
        return bool(ip_address(text)) and "%" not in text
    return False


def port(value: object) -> int:
    if type(value) is not int or not 0 < value < 65536:
        raise _unsafe(value, "a port")
    return value


def host_key(value: object) -> str:
    return _matching(r"ssh-ed25519 [A-Za-z0-9+/]{68}", value, "an Ed25519 host key")


def certificate(value: object) -> str:
    pattern = r"ssh-ed25519-cert-v01@openssh\.com [A-Za-z0-9+/]+=*"
    return _matching(pattern, value, "an Ed25519 certificate")


def resource_id(value: object) -> str:
    group = rf"/subscriptions/{_SEGMENT}/resourceGroups/[\w().-]+"
    pattern = rf"(?i){group}/providers/{_SEGMENT}(/{_SEGMENT}/{_SEGMENT})+"
    return _matching(pattern, value, "an Azure resource ID")


def _matching(pattern: str, value: object, what: str) -> str:
    if not (isinstance(value, str) and re.fullmatch(pattern, value)):
        raise _unsafe(value, what)
    return value


def _unsafe(value: object, what: str) -> BastionError:
    cause = f"{value!r:.100} is not {what}"
    return BastionError(Reason.INVALID_VALUE, cause, "correct it at its source")
