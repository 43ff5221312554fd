"""Resources and NSG rules that we created for a cluster that no longer exists. No I/O."""

from collections.abc import Collection, Iterable, Iterator

from capz_bastion.audit.report import Leftover
from capz_bastion.model import ids
from capz_bastion.model.azure import AzureResource, SecurityGroup
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.names import RULE_PREFIX

# The types of resource that get our owner tag, and the kind that a plan shows for each.
TAGGED = {
    "networkSecurityGroups": "SecurityGroup",
    "publicIPAddresses": "PublicIP",
    "bastionHosts": "BastionHost",
}
_KINDS = {collection.lower(): kind for collection, kind in TAGGED.items()}


def leftovers_in(
    resources: Iterable[AzureResource], clusters: Collection[ClusterKey], namespace: str | None
) -> Iterator[Leftover]:
    """`clusters` are all that exist in `namespace`, or in every namespace if that is None."""
    names, prefixes = set(map(str, clusters)), tuple(owner.rule_prefix for owner in clusters)
    for resource in resources:
        group, owner = ids.group_of(resource.id).name, resource.owner_tag
        if owner and owner not in names and namespace in (None, owner.partition("/")[0]):
            kind = _KINDS[ids.type_of(resource.id)]
            yield Leftover(kind, resource.name, group, owner, resource.id)
        elif namespace is None:
            # A rule's name has only a hash of its cluster, so it could be from any namespace.
            for rule in SecurityGroup(resource).rules:
                name = rule.name.lower()
                if name.startswith(RULE_PREFIX) and not name.startswith(prefixes):
                    shown = f"{resource.name}/{rule.name}"
                    yield Leftover("SecurityRule", shown, group, "", rule.id)
