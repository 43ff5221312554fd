"""The results of an audit. Most field names are also the keys of `audit -o json`."""

from dataclasses import dataclass, field
from typing import Literal

from capz_bastion.errors import Finding
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.holders import Holder
from capz_bastion.model.node_groups import NodeGroup

ExposureLevel = Literal["world", "unknown", "restricted", "closed", "private"]
AuditVerdict = Literal["world", "trusted", "overdue", "unreadable", "unknown", "ok", "skipped"]

# The worst comes first. What we can't read or decide fails too, so that it is never overlooked.
FAILING: tuple[AuditVerdict, ...] = ("world", "trusted", "overdue", "unreadable", "unknown")


@dataclass(frozen=True)
class RuleVerdict:
    """Whether one NSG rule admits some sources."""

    verdict: str
    sources: tuple[str, ...]
    security_group: str
    rule: str
    priority: int


@dataclass(frozen=True)
class AccessPath:
    """One path to one port of one machine: by a public IP, a load balancer or the vnet."""

    machine: str
    port: int
    exposure: ExposureLevel
    via: str
    address: str = ""
    # The port at that address. Behind a NAT rule it differs from the machine's port.
    address_port: int = 0
    # The rules that admit a source or may do so. If there are none, the rules that deny.
    rules: tuple[RuleVerdict, ...] = ()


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
        return self.power not in ("stopped", "deallocated", "idle")


@dataclass(frozen=True)
class StaticKey:
    """A key that logs in without a grant."""

    # Empty for the machines of which some keys are unknown.
    fingerprint: str
    machines: tuple[str, ...]
    # For the first machine: where the key was found, or what couldn't be read.
    evidence: str


@dataclass
class PeopleAudit:
    """Who can log in. None of it changes a verdict."""

    uses_ca: bool = False
    # None if the grants can't be read.
    holders: list[Holder] | None = None
    static_keys: list[StaticKey] = field(default_factory=list)
    node_groups: list[NodeGroup] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Leftover:
    kind: str
    name: str
    resource_group: str
    # Empty for a rule, whose name has only a hash of the owner.
    owner: str
    id: str


@dataclass
class ClusterAudit:
    owner: ClusterKey
    machines: int = 0
    paths: list[AccessPath] = field(default_factory=list)
    grants: list[GrantRule] = field(default_factory=list)
    keys: list[KeyHolder] = field(default_factory=list)
    problems: list[Finding] = field(default_factory=list)
    not_audited: Literal["unreadable", "skipped"] | None = None
    people: PeopleAudit = field(default_factory=PeopleAudit)

    @property
    def verdict(self) -> AuditVerdict:
        seen = {
            *(path.exposure for path in self.paths),
            *(grant.state for grant in self.grants),
            *(holder.trust for holder in self.keys if holder.may_run),
            *(["unknown"] if self.problems else []),
        }
        return self.not_audited or next((verdict for verdict in FAILING if verdict in seen), "ok")


@dataclass
class AuditReport:
    clusters: list[ClusterAudit]
    leftovers: list[Leftover] = field(default_factory=list)
    # What couldn't be searched for leftovers.
    warnings: list[Finding] = field(default_factory=list)

    @property
    def verdict(self) -> AuditVerdict:
        seen = {cluster.verdict for cluster in self.clusters}
        return next((verdict for verdict in FAILING if verdict in seen), "ok")
