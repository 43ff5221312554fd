"""The names that we choose. They are a stored format, so none holds a UID."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from capz_bastion.api.inventory import Component

RULE_PREFIX = "capz-bastion_"


def digest(value: Any, length: int = 10) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def clip(name: str, limit: int) -> str:
    """Shorten a name without making two names alike."""
    return name if len(name) <= limit else f"{name[: limit - 7].rstrip('.-')}-{digest(name, 6)}"


def numbered(name: str, index: int, limit: int = 80) -> str:
    return clip(f"{name}-{index}", limit) if index else name


@dataclass(frozen=True)
class ClusterKey:
    """The cluster in whose name we act."""

    namespace: str
    cluster: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.cluster}"

    @property
    def jump(self) -> str:
        # Cluster API adds 12 characters to a deployment's name, and a VM's name holds 63.
        return f"{clip(self.cluster, 40)}-bastion"

    @property
    def host(self) -> str:
        return f"{clip(self.cluster, 60)}-azure-bastion"

    def replica(self, index: int) -> str:
        return f"{self.jump}-{index}"

    @property
    def rule_prefix(self) -> str:
        # Long enough that no tenant can find a cluster name with another's prefix.
        return f"{RULE_PREFIX}{digest(str(self), 20)}_"

    def rule(self, part: Component, label: str = "") -> str:
        """A rule's name; without a label, what the names of a part's rules start with."""
        return clip(f"{self.rule_prefix}{part}_{label}", 80)
