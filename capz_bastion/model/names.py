"""Building names. They are a stored format and must survive a move, so none holds a UID."""

import hashlib
import json
from typing import Any

RULE_PREFIX = "capz-bastion_"


def digest(value: Any, length: int = 10) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def clip(name: str, limit: int) -> str:
    """Shorten a name without making two names alike."""
    return name if len(name) <= limit else f"{name[: limit - 7].rstrip('.-')}-{digest(name, 6)}"


def numbered(name: str, index: int, limit: int = 80) -> str:
    return clip(f"{name}-{index}", limit) if index else name
