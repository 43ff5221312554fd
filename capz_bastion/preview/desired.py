"""The bastions that the manifests ask for, their specs, and which holds where two compete."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from capz_bastion.api import marks
from capz_bastion.api.parse import parse
from capz_bastion.api.raw import dig
from capz_bastion.api.spec import (
    STRATEGIES,
    BastionConfig,
    BastionSpec,
    spec_path,
)
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model.capi import (
    AzureCluster,
)
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.strategies.select import check_spec
from capz_bastion.preview.clusters import Site
from capz_bastion.preview.loading.lines import follow
from capz_bastion.preview.loading.manifests import Manifest
from capz_bastion.preview.report import Located
from capz_bastion.reasons import Reason

# Each round of dropping invalid fields can invalidate only the mapping around them.
_ROUNDS = 5


@dataclass
class Wish:
    """A union on an AzureCluster, or a written Bastion."""

    owner: ClusterKey
    site: Site | None
    raw: Any
    copied: bool
    # For a union, the copy that the controller made, if the files hold it.
    bastion: Manifest | None = None
    # None if the spec has errors.
    spec: BastionConfig | None = None
    errors: list[Located] = field(default_factory=list)

    @property
    def strategy(self) -> str | None:
        members = [name for name in STRATEGIES if dig(self.raw, name) is not None]
        return members[0] if len(members) == 1 else None

    @property
    def name(self) -> str:
        return self.bastion.name if self.bastion else self.owner.cluster

    def locate(self, found: Finding) -> Located:
        place = self.site if self.copied else self.bastion
        assert place is not None
        return place.locate(found)


def find_wishes(sites: Iterable[Site], bastions: Iterable[Manifest]) -> list[Wish]:
    by_owner = {site.owner: site for site in sites}
    copies = {}
    for site in by_owner.values():
        wish = _parsed(
            Wish(site.owner, site, AzureCluster(site.azure_cluster).bastion_config, copied=True)
        )
        if wish.spec is None or wish.spec.strategy:
            copies[site.owner] = wish

    wishes = list(copies.values())
    for bastion in bastions:
        owner = ClusterKey(bastion.namespace, bastion.text("spec", "clusterName"))
        if owner in copies and bastion.text("metadata", "annotations", marks.SOURCE):
            copies[owner].bastion = bastion
            continue
        raw = bastion.body.get("spec", {})
        wish = _parsed(Wish(owner, by_owner.get(owner), raw, copied=False, bastion=bastion))
        wish.errors += bastion.problems
        wishes.append(wish)
    _refuse_rivals(wishes)
    return sorted(wishes, key=lambda w: (w.owner.namespace, w.owner.cluster, not w.copied, w.name))


def _parsed(wish: Wish) -> Wish:
    """Find all errors at once: what parses is checked even if other fields don't."""
    model, at = BastionConfig if wish.copied else BastionSpec, spec_path(wish.copied)
    raw, errors = deepcopy(wish.raw), list[Finding]()
    for _ in range(_ROUNDS):
        try:
            spec = parse(model, raw, at)
        except SpecError as error:
            errors = errors or list(error.findings)
            _drop(raw, [found.field.removeprefix(at).lstrip(".") for found in error.findings])
            continue
        try:
            check_spec(spec, at)
        except SpecError as error:
            errors += error.findings
        wish.spec = None if errors else spec
        break
    wish.errors += map(wish.locate, errors)
    return wish


def _drop(raw: Any, fields: list[str]) -> None:
    # A list goes whole, because dropping an item would renumber the rest.
    paths = [[step for step in follow(raw, at) if isinstance(step[0], dict)] for at in fields]
    for mapping, key in (path[-1] for path in paths if path):
        mapping.pop(key, None)


def _refuse_rivals(wishes: list[Wish]) -> None:
    holders: dict[ClusterKey, Wish] = {}
    for wish in sorted(wishes, key=_seniority):
        if not wish.owner.cluster or _is_built_by_capz(wish):
            continue
        if (holder := holders.setdefault(wish.owner, wish)) is not wish:
            what = "its AzureCluster's bastionSpec" if holder.copied else f"Bastion {holder.name}"
            cause = f"cluster {wish.owner.cluster} already has a bastion: {what}"
            at = "spec.bastionSpec" if wish.copied else "spec.clusterName"
            wish.errors.append(
                wish.locate(Finding(Reason.CONFLICT, cause, "remove one of them", at))
            )


def _seniority(wish: Wish) -> tuple[bool, bool, str, str, bool]:
    """The one with a record, then the older, then by name. A copy that clashes gets a suffix."""
    recorded = wish.bastion and wish.bastion.text("metadata", "annotations", marks.RECORD)
    created = wish.bastion.text("metadata", "creationTimestamp") if wish.bastion else ""
    return not recorded, not created, created, wish.name, wish.copied


def _is_built_by_capz(wish: Wish) -> bool:
    if not (wish.copied and wish.site and wish.strategy == "azureBastion"):
        return False
    return dig(wish.site.azure_cluster, "metadata", "annotations", marks.MANAGED_BY) is None
