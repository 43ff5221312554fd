"""What an audit found, and what that amounts to."""

from dataclasses import dataclass, field
from typing import Literal

from capz_bastion.errors import Finding
from capz_bastion.model.cluster_key import ClusterKey

Exposure = Literal["world", "unknown", "restricted", "closed", "private"]
Verdict = Literal["world", "trusted", "overdue", "unreadable", "unknown", "ok", "skipped"]

# Worst first. Not knowing fails too: it must never look like a clean pass.
FAILING: tuple[Verdict, ...] = ("world", "trusted", "overdue", "unreadable", "unknown")
_OFF = ("stopped", "deallocated")


@dataclass(frozen=True)
class Ruling:
    """What one rule does with some sources."""

    verdict: str
    sources: tuple[str, ...]
    security_group: str
    rule: str
    priority: int


@dataclass(frozen=True)
class Door:
    """One way to one port of one machine."""

    machine: str
    port: int
    exposure: Exposure
    via: str
    address: str = ""
    # The port at that address, which NAT makes differ from the machine's.
    address_port: int = 0
    # Whom it admits or may admit; if nobody, what refuses them.
    rules: tuple[Ruling, ...] = ()


@dataclass(frozen=True)
class GrantRule:
    name: str
    state: Literal["open", "overdue"]
    sources: tuple[str, ...]
    expires_at: str
    security_group: str
    rule: str
    id: str


@dataclass(frozen=True)
class KeyHolder:
    machine: str
    trust: Literal["trusted", "unknown"]
    power: str
    # Where the key was found, or what couldn't be read.
    evidence: str

    @property
    def may_run(self) -> bool:
        return self.power not in _OFF


@dataclass(frozen=True)
class Leftover:
    kind: str
    name: str
    resource_group: str
    # Empty for a rule, whose name holds only a hash of it.
    owner: str
    id: str


@dataclass
class ClusterReport:
    owner: ClusterKey
    machines: int = 0
    doors: list[Door] = field(default_factory=list)
    grants: list[GrantRule] = field(default_factory=list)
    keys: list[KeyHolder] = field(default_factory=list)
    problems: list[Finding] = field(default_factory=list)
    # Why nothing was judged, if so.
    unjudged: Literal["unreadable", "skipped"] | None = None

    @property
    def verdict(self) -> Verdict:
        seen = {
            *(door.exposure for door in self.doors),
            *(grant.state for grant in self.grants),
            *(holder.trust for holder in self.keys if holder.may_run),
            *(["unknown"] if self.problems else []),
        }
        return self.unjudged or next((verdict for verdict in FAILING if verdict in seen), "ok")


@dataclass
class Report:
    clusters: list[ClusterReport]
    leftovers: list[Leftover] = field(default_factory=list)
    # Where the search for leftovers fell short.
    warnings: list[Finding] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        seen = {cluster.verdict for cluster in self.clusters}
        return next((verdict for verdict in FAILING if verdict in seen), "ok")
