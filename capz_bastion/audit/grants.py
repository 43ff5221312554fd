"""The grant rules that are in Azure, and whether each should be gone by now. No I/O."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from capz_bastion.audit.report import GrantRule
from capz_bastion.model.azure import SecurityGroup
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.nsg.grants import expiry_of, is_grant_rule
from capz_bastion.text import timestamp


def grants_in(
    resources: Iterable[SecurityGroup], owner: ClusterKey, now: datetime
) -> Iterator[GrantRule]:
    for nsg in resources:
        for rule in nsg.rules:
            if rule.name.lower().startswith(owner.rule_prefix) and is_grant_rule(rule.name):
                expiry = expiry_of(rule)
                yield GrantRule(
                    name=rule.description.removeprefix("Grant ").rpartition(" expires ")[0],
                    # A rule whose description has lost the expiry counts as overdue.
                    state="open" if expiry and expiry > now else "overdue",
                    sources=tuple(rule.sources),
                    expires_at=timestamp(expiry) if expiry else "",
                    security_group=nsg.name,
                    rule=rule.name,
                    id=rule.id,
                )
