"""Running the controller's planner on manifests, in the world that they let us assume."""

from collections.abc import Container, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from capz_bastion.api.meta import Reference
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.spec import BastionConfig
from capz_bastion.errors import BastionError, Finding, SpecError
from capz_bastion.model.capi import (
    AzureCluster,
    Cluster,
)
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.preview.advisories import traps
from capz_bastion.preview.assumptions import Assumptions, as_built
from capz_bastion.preview.clusters import Site, find_sites
from capz_bastion.preview.desired import Wish, find_wishes
from capz_bastion.preview.effect import effect_of
from capz_bastion.preview.loading.manifests import Manifest, Manifests
from capz_bastion.preview.node_keys import Nodes
from capz_bastion.preview.report import Located, Outcome, Report
from capz_bastion.reasons import Reason


def plan_manifests(manifests: Manifests) -> Report:
    sites, errors = find_sites(manifests)
    wishes = find_wishes(sites, manifests.of_kind("Bastion"))
    nodes = Nodes(manifests)
    bastions = [_plan(wish, manifests, nodes) for wish in wishes]
    errors += [problem for site in sites for problem in site.problems]
    told = {_place(error) for bastion in bastions for error in bastion.errors}
    return Report(bastions, _in_order([*manifests.errors, *errors], told))


def _plan(wish: Wish, manifests: Manifests, nodes: Nodes) -> Outcome:
    outcome = Outcome(wish.owner.namespace, wish.owner.cluster, wish.strategy)
    site, spec = wish.site, wish.spec
    errors = [*wish.errors, *_in_order(_obstacles(wish), set(map(_place, wish.errors)))]
    if errors or site is None or spec is None:
        return replace(outcome, errors=_in_order(errors))
    try:
        azure_cluster, guesses = as_built(site.azure_cluster)
        cluster = AzureClusterInfo.of(
            AzureCluster(azure_cluster), Cluster(site.cluster.body) if site.cluster else None
        )
    except BastionError as error:
        return replace(outcome, errors=_in_order(map(site.locate, error.findings)))

    subject = _subject(wish, site, spec, cluster)
    assumptions = Assumptions(subject, azure_cluster, partial(_look_up, manifests, site))
    try:
        plan = assumptions.plan()
        review = partial(effect_of, wish.owner, cluster, subject.inventory, plan, subject)
        effect = assumptions.decide(review)
    except BastionError as error:
        return replace(outcome, errors=_in_order(map(wish.locate, error.findings)))
    told = any(warning.reason == Reason.NO_SSH_KEY for warning in plan.warnings)
    warnings = [
        *map(wish.locate, plan.warnings),
        *map(site.locate, (*guesses, *site.warnings)),
        *nodes.without_key(site, control_plane=not told),
        *traps(subject),
    ]
    return replace(outcome, plan=plan, effect=effect, warnings=warnings)


def _obstacles(wish: Wish) -> list[Located]:
    if site := wish.site:
        found = [*site.problems, *site.obstacles]
        if not found and not dig(site.azure_cluster, "spec", "location"):
            missing = Finding(
                Reason.MISSING_FIELD, "the field is required", "add it", "spec.location"
            )
            found.append(site.locate(missing))
        return found
    if not wish.owner.cluster:
        return []  # Its spec already has an error for that.
    cause = f"the files hold no AzureCluster for cluster {wish.owner}"
    fix = "add its file, or correct the name or the namespace"
    return [wish.locate(Finding(Reason.NOT_FOUND, cause, fix, "spec.clusterName"))]


def _subject(wish: Wish, site: Site, spec: BastionConfig, cluster: AzureClusterInfo) -> PlanInput:
    if site.control_plane_template or not cluster.control_plane_ref.get("name"):
        # A ClusterClass's control plane has no name yet.
        reference = Reference(kind="KubeadmControlPlane", name="")
        cluster = replace(cluster, control_plane_ref=reference)
    subject = PlanInput(wish.owner, spec, cluster, datetime.now(UTC), copied=wish.copied)
    if site.cluster:
        return replace(subject, capi_version=site.cluster.text("apiVersion").rpartition("/")[2])
    return subject


def _look_up(manifests: Manifests, site: Site, kind: str, name: str) -> Json | None:
    """An object in the cluster's namespace. Its mistakes count only now that it is read."""
    found: Manifest | None = manifests.get(kind, site.owner.namespace, name)
    if template := site.control_plane_template:
        if kind == "KubeadmControlPlane":
            return {"spec": {"machineTemplate": {"infrastructureRef": {"name": template.name}}}}
        if (kind, name) == (template.kind, template.name):
            found = template
    if found is None:
        return None
    SpecError.check(found.problems)
    return found.body


def _place(found: Finding) -> tuple[str, int, str]:
    if isinstance(found, Located):
        return found.file, found.line or 0, found.field
    return "", 0, found.field


def _in_order(
    findings: Iterable[Located], told: Container[tuple[str, int, str]] = ()
) -> list[Located]:
    """Top to bottom, each once, less those at a place that already has its error."""
    return sorted((f for f in dict.fromkeys(findings) if _place(f) not in told), key=_place)
