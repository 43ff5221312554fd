"""What the controller has put into Azure, judged by Azure alone: grants and leftovers. Pure."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from capz_bastion.api.raw import Json, dig
from capz_bastion.audit.report import GrantRule, Leftover
from capz_bastion.model import ids
from capz_bastion.model.azure import SecurityRule
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.names import RULE_PREFIX
from capz_bastion.model.untyped import children, owner_of, values
from capz_bastion.planner.nsg.grants import expiry_of, is_grant_rule
from capz_bastion.text import timestamp

# The collections in which we tag things, and what a plan calls their members.
TAGGED = {
    "networkSecurityGroups": "SecurityGroup",
    "publicIPAddresses": "PublicIP",
    "bastionHosts": "BastionHost",
}
_KINDS = {collection.lower(): kind for collection, kind in TAGGED.items()}


def grants_in(resources: Iterable[Json], owner: ClusterKey, now: datetime) -> Iterator[GrantRule]:
    for nsg in resources:
        for rule in children(nsg, "securityRules"):
            if rule["name"].lower().startswith(owner.rule_prefix) and is_grant_rule(rule["name"]):
                expiry = expiry_of(SecurityRule(rule))
                description = dig(rule, "properties", "description") or ""
                yield GrantRule(
                    name=description.removeprefix("Grant ").rpartition(" expires ")[0],
                    # A rule that has lost its expiry can't show that it is still due.
                    state="open" if expiry and expiry > now else "overdue",
                    sources=tuple(values(rule, "sourceAddressPrefix", "sourceAddressPrefixes")),
                    expires_at=timestamp(expiry) if expiry else "",
                    security_group=nsg["name"],
                    rule=rule["name"],
                    id=rule["id"],
                )


def leftovers_in(
    resources: Iterable[Json], clusters: Collection[ClusterKey], seen_namespace: str | None
) -> Iterator[Leftover]:
    """`clusters` are all that there are, or with `seen_namespace` only all in that one."""
    names, prefixes = set(map(str, clusters)), tuple(owner.rule_prefix for owner in clusters)
    for resource in resources:
        group, owner = ids.group_of(resource["id"]).name, owner_of(resource)
        if owner and owner not in names and seen_namespace in (None, owner.partition("/")[0]):
            kind = _KINDS[ids.type_of(resource["id"])]
            yield Leftover(kind, resource["name"], group, owner, resource["id"])
        elif seen_namespace is None:
            # A rule's name doesn't tell its namespace, so only the whole fleet can disown it.
            for rule in children(resource, "securityRules"):
                name = rule["name"].lower()
                if name.startswith(RULE_PREFIX) and not name.startswith(prefixes):
                    shown = f"{resource['name']}/{rule['name']}"
                    yield Leftover("SecurityRule", shown, group, "", rule["id"])
