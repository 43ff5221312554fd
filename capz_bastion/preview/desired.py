"""The bastions that the manifests ask for, each with its parsed spec or all of its errors."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.limits import limit_errors
from capz_bastion.api.parse import parse
from capz_bastion.api.raw import Json, dig, merged
from capz_bastion.api.spec import STRATEGIES, BastionConfig, BastionSpec, spec_path
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.spec_copy import copy_names, new_copy
from capz_bastion.planner.strategies.select import check_spec
from capz_bastion.preview.clusters import WrittenCluster
from capz_bastion.preview.loading.lines import Located, follow
from capz_bastion.preview.loading.manifests import Manifest
from capz_bastion.reasons import Reason

# The time of what hasn't happened yet. A new Bastion must count as younger than every live one.
FUTURE = "9999-01-01T00:00:00Z"
# Dropping an invalid field can invalidate the mapping around it, so allow for a spec's depth.
_PARSE_ATTEMPTS = 5


@dataclass
class DesiredBastion:
    """An AzureCluster's `bastionSpec`, which the controller copies, or a Bastion in a file."""

    owner: ClusterKey
    cluster: WrittenCluster | None
    raw: Any
    copied: bool
    # The Bastion itself, or the controller's copy of `bastionSpec` if that is in the files.
    bastion: Manifest | None = None
    # None if the spec has errors.
    spec: BastionConfig | None = None
    errors: list[Located] = field(default_factory=list)
    # The BastionSet that writes it, or leaves it standing.
    set_name: str = ""

    @property
    def strategy(self) -> str | None:
        named = [name for name in STRATEGIES if dig(self.raw, name) is not None]
        return named[0] if len(named) == 1 else None

    @property
    def name(self) -> str:
        return self.bastion.name if self.bastion else self.owner.cluster

    def locate(self, found: Finding) -> Located:
        source = self.cluster if self.copied else self.bastion
        assert source is not None
        return source.locate(found)

    def size_errors(self, stored: Json | None = None) -> list[Located]:
        """The limits that the spec exceeds, as a new one or in place of the `stored` one."""
        errors = limit_errors(self.raw, spec_path(self.copied), stored) if self.spec else ()
        return list(map(self.locate, errors))


def is_exported_copy(bastion: Manifest) -> bool:
    """Whether a Bastion in the files is the controller's copy of a `bastionSpec`."""
    owner = ClusterKey(bastion.namespace, bastion.text("spec", "clusterName"))
    labelled = bastion.text("metadata", "labels", marks.COPY_OF) == owner.cluster
    annotated = bool(bastion.text("metadata", "annotations", marks.SOURCE))
    return annotated or (labelled and bastion.name in copy_names(owner))


def find_bastions(
    clusters: Iterable[WrittenCluster], bastions: Iterable[Manifest]
) -> list[DesiredBastion]:
    by_owner = {cluster.owner: cluster for cluster in clusters}
    found: dict[ClusterKey, list[DesiredBastion]] = {}
    for owner, cluster in by_owner.items():
        copy = _parsed(DesiredBastion(owner, cluster, cluster.azure_cluster.bastion_config, True))
        if copy.spec is None or copy.spec.strategy:
            found[owner] = [copy]
    for bastion in bastions:
        owner = ClusterKey(bastion.namespace, bastion.text("spec", "clusterName"))
        group, raw = found.setdefault(owner, []), bastion.body.get("spec", {})
        if group and group[0].copied and is_exported_copy(bastion):
            group[0].bastion = bastion
        else:
            group.append(_parsed(DesiredBastion(owner, by_owner.get(owner), raw, False, bastion)))
            group[-1].errors += bastion.errors
    for owner, group in found.items():
        if owner.cluster and len(group) > 1:
            _refuse_duplicates(owner, group)
    desired = (one for group in found.values() for one in group)
    return sorted(desired, key=lambda d: (d.owner.namespace, d.owner.cluster, not d.copied, d.name))


def _parsed(desired: DesiredBastion) -> DesiredBastion:
    """Report all errors at once: drop the fields that don't parse, and check the rest."""
    model, at = BastionConfig if desired.copied else BastionSpec, spec_path(desired.copied)
    raw, errors = deepcopy(desired.raw), list[Finding]()
    for _ in range(_PARSE_ATTEMPTS):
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
        desired.spec = None if errors else spec
        break
    desired.errors += map(desired.locate, errors)
    return desired


def _drop(raw: Any, fields: list[str]) -> None:
    # Drop a whole list, because dropping one item would change the indexes in later errors.
    paths = [[step for step in follow(raw, at) if isinstance(step[0], dict)] for at in fields]
    for mapping, key in (path[-1] for path in paths if path):
        mapping.pop(key, None)


def _refuse_duplicates(owner: ClusterKey, group: list[DesiredBastion]) -> None:
    """Add an error to each of a cluster's bastions that the controller would not build."""
    taken = any(desired.name == owner.cluster and not desired.copied for desired in group)
    bastions = [_as_bastion(desired, name_taken=taken) for desired in group]
    azure_cluster = group[0].cluster.azure_cluster if group[0].cluster else None
    objects = ClusterObjects(owner, None, azure_cluster, bastions, [])
    for desired, bastion in zip(group, bastions, strict=True):
        if objects.is_duplicate(bastion) and (active := objects.active):
            what = "its AzureCluster's bastionSpec" if active.is_copy else f"Bastion {active.name}"
            cause = f"cluster {owner.cluster} already has a bastion: {what}"
            at = "spec.bastionSpec" if desired.copied else "spec.clusterName"
            conflict = Finding(Reason.CONFLICT, cause, "remove one of them", at)
            desired.errors.append(desired.locate(conflict))


def _as_bastion(desired: DesiredBastion, *, name_taken: bool) -> Bastion:
    """Only the fields that decide which Bastion is active, because the rest may be invalid."""
    spec: Json = {desired.strategy: {}} if desired.strategy else {}
    metadata: Json = {"creationTimestamp": FUTURE}
    if written := desired.bastion:
        created = written.text("metadata", "creationTimestamp") or FUTURE
        metadata = {"name": written.name, "creationTimestamp": created}
        if written.text("metadata", "annotations", marks.RECORD):
            metadata["annotations"] = {marks.RECORD: "{}"}
    base = new_copy(desired.owner, spec, "", name_taken=name_taken) if desired.copied else {}
    return Bastion(merged(base, {"metadata": metadata}))
