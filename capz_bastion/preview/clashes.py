"""Warning of clusters in one namespace that need the same ASO object for different resources.

CAPZ takes an object that another cluster made for its own, so the second resource is never built.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from capz_bastion.errors import Finding
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.preview.aso_objects import SUBNET_KIND, VNET_KIND, AsoObject, aso_objects
from capz_bastion.preview.clusters import WrittenCluster
from capz_bastion.preview.loading.lines import Located
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class _Claim:
    cluster: WrittenCluster
    wanted: AsoObject

    @property
    def subscription(self) -> str:
        """Empty if the files don't tell."""
        is_patched = self.cluster.may_be_patched("spec.subscriptionID")
        return "" if is_patched else self.cluster.azure_cluster.subscription_id.lower()

    @property
    def path(self) -> list[str]:
        """Azure ignores case."""
        return [part.text.lower() for part in self.wanted.path]

    def describe(self, *, with_subscription: bool) -> str:
        *parents, own = (part.text for part in self.wanted.path)
        place = ["subscription " + self.subscription] if with_subscription else []
        place += map(" ".join, zip(("resource group", "vnet"), parents, strict=False))
        return " in ".join([f"{self.wanted.kind} {own}", *reversed(place)])


def name_clashes(clusters: Iterable[WrittenCluster]) -> dict[ClusterKey, list[Located]]:
    """The oldest cluster is taken to get the object, or else the first by name."""
    by_object: dict[tuple[str, str, str], list[_Claim]] = {}
    for cluster in sorted((one for one in clusters if not one.source.errors), key=_seniority):
        for wanted in aso_objects(cluster.azure_cluster):
            if not any(map(cluster.may_be_patched, wanted.fields)):
                key = cluster.owner.namespace, wanted.kind, wanted.name
                by_object.setdefault(key, []).append(_Claim(cluster, wanted))
    lost: dict[ClusterKey, dict[tuple[str, str], Located]] = {}
    for (_, kind, name), claims in by_object.items():
        for claim, holder in _losers(claims):
            found = claim.cluster.locate(_warning(claim, holder))
            lost.setdefault(claim.cluster.owner, {}).setdefault((kind, name), found)
    return {owner: _without_consequences(found) for owner, found in lost.items()}


def _seniority(cluster: WrittenCluster) -> tuple[bool, str, str]:
    dated = cluster.cluster or cluster.source
    created = dated.text("metadata", "creationTimestamp")
    return not created, created, cluster.owner.cluster


def _losers(claims: list[_Claim]) -> Iterator[tuple[_Claim, _Claim]]:
    """Each claim that means another resource than the first, and one that it conflicts with."""
    first = claims[0]
    # An unknown subscription may be any, so it conflicts with none.
    placed = next((one for one in claims if one.subscription and one.path == first.path), first)
    for claim in claims[1:]:
        if claim.path != first.path:
            yield claim, first
        elif claim.subscription not in ("", placed.subscription):
            yield claim, placed


def _warning(claim: _Claim, holder: _Claim) -> Finding:
    wanted, same_path = claim.wanted, claim.path == holder.path
    cause = (
        f"{claim.describe(with_subscription=same_path)} and cluster "
        f"{holder.cluster.owner.cluster}'s {holder.describe(with_subscription=same_path)} both "
        f"need the ASO object {wanted.name} in this namespace, so CAPZ builds only one of them"
    )
    how = " with a patch" if claim.cluster.source.kind == "AzureClusterTemplate" else ""
    fix = (
        f"before you create the cluster, give its {wanted.kind} a name of its own{how}, "
        "or put the cluster in another namespace"
    )
    return Finding(Reason.NAME_CLASH, cause, fix, wanted.own.field)


def _without_consequences(found: dict[tuple[str, str], Located]) -> list[Located]:
    """A subnet's object is named after its vnet too, so renaming the vnet cures both."""
    has_vnet = any(kind == VNET_KIND for kind, _ in found)
    return [one for (kind, _), one in found.items() if not (has_vnet and kind == SUBNET_KIND)]
