"""Running the controller's planner on manifests alone, without Azure or a management cluster."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.meta import Reference
from capz_bastion.api.parse import capped
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.spec import BastionConfig
from capz_bastion.errors import BastionError, Finding, SpecError
from capz_bastion.model.capi import AzureCluster, Cluster
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.control_planes import HOSTED, KUBEADM, ON_VMS, ControlPlane
from capz_bastion.model.node_groups import NodeGroup, node_groups
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.preview.access import PeopleAccess, missing_secrets
from capz_bastion.preview.advisories import PAUSED, advisories
from capz_bastion.preview.assumptions import Assumptions, as_built
from capz_bastion.preview.clashes import name_clashes
from capz_bastion.preview.clusters import WrittenCluster, find_clusters, plan_live_fix
from capz_bastion.preview.desired import DesiredBastion, find_bastions
from capz_bastion.preview.effect import effect_of
from capz_bastion.preview.forecast import forecast
from capz_bastion.preview.identity import identity_warnings
from capz_bastion.preview.loading.lines import Located
from capz_bastion.preview.loading.manifests import Manifests, missing_field
from capz_bastion.preview.node_keys import NodeKeys
from capz_bastion.preview.report import BastionPlan, PlanReport, SetReport
from capz_bastion.preview.unknown_network import UnknownNetwork
from capz_bastion.reasons import Reason


def plan_manifests(manifests: Manifests) -> PlanReport:
    clusters, errors = find_clusters(manifests)
    desired, node_keys = find_bastions(clusters, manifests.of_kind("Bastion")), NodeKeys(manifests)
    sets = list[SetReport]()
    if manifests.of_kind("BastionSet"):
        # Imported late: most files hold no set, and `plan` has to start quickly.
        from capz_bastion.preview.sets.offline import apply_sets

        desired, sets = apply_sets(manifests, clusters, desired, errors)
    bastions = [_plan_as_written(one, manifests, node_keys) for one in desired]
    bastions = _with_cluster_warnings(bastions, clusters, manifests, node_keys)
    errors += [error for cluster in clusters for error in cluster.errors]
    reported = (error for bastion in bastions for error in bastion.errors)
    return PlanReport(bastions, _in_order([*manifests.errors, *errors], reported), sets=sets)


def _plan_as_written(desired: DesiredBastion, manifests: Manifests, keys: NodeKeys) -> BastionPlan:
    result = _plan(desired, manifests, keys)
    result = replace(result, warnings=[*_login_warnings(desired, manifests), *result.warnings])
    if not desired.set_name:
        return result
    warnings = list(map(desired.locate, result.warnings))
    return replace(result, warnings=warnings, set_name=desired.set_name)


def _login_warnings(desired: DesiredBastion, manifests: Manifests) -> list[Located]:
    """Also for a spec that is refused, because the controller would stop at the login first."""
    if (written := desired.cluster) is None or _cluster_errors(desired, manifests):
        return []
    built = as_built(written.azure_cluster)[0]
    return list(map(written.locate, identity_warnings(written, built, manifests)))


def _groups(cluster: WrittenCluster, node_keys: NodeKeys) -> list[NodeGroup]:
    nodes, plane = node_keys.nodes.of(cluster.owner), cluster.capi_cluster.control_plane_ref
    written = nodes.get(plane.kind, plane.name)
    return node_groups(cluster.owner, cluster.capi_cluster, nodes, control_plane=written)


def _with_cluster_warnings(
    bastions: list[BastionPlan],
    clusters: list[WrittenCluster],
    manifests: Manifests,
    node_keys: NodeKeys,
) -> list[BastionPlan]:
    """A cluster without any bastion can have these too. It then gets an empty plan."""
    plans: dict[ClusterKey, list[BastionPlan]] = {}
    for bastion in bastions:
        plans.setdefault(ClusterKey(bastion.namespace, bastion.cluster), []).append(bastion)
    clashes = name_clashes(clusters)
    for cluster in clusters:
        owner, own = cluster.owner, plans.get(cluster.owner, [])
        found: list[Finding] = [*clashes.pop(owner, ())]
        if not (cluster.errors or any(bastion.errors for bastion in own)):
            uses_ca = any(bastion.access and bastion.access.spec.uses_ca for bastion in own)
            groups = own[0].access.groups if own and own[0].access else _groups(cluster, node_keys)
            found += missing_secrets(owner, groups, manifests, uses_ca=uses_ca)
        if found:
            first = own[0] if own else BastionPlan(owner.namespace, owner.cluster, None)
            plans[owner] = [replace(first, warnings=[*first.warnings, *found]), *own[1:]]
    return [bastion for own in plans.values() for bastion in own]


def _plan(desired: DesiredBastion, manifests: Manifests, node_keys: NodeKeys) -> BastionPlan:
    owner, written, spec = desired.owner, desired.cluster, desired.spec
    result = BastionPlan(owner.namespace, owner.cluster, desired.strategy)
    errors = [*desired.errors, *_in_order(_cluster_errors(desired, manifests), desired.errors)]
    errors += desired.size_errors()
    if errors or written is None or spec is None:
        return replace(result, errors=_in_order(errors))
    azure_cluster, assumed = as_built(written.azure_cluster)
    try:
        info = _info(azure_cluster, written)
    except BastionError as error:
        return replace(result, errors=_in_order(map(written.locate, error.findings)))
    if unknown := UnknownNetwork.of(owner, azure_cluster, info, spec):
        azure_cluster, assumed = unknown.azure_cluster, [*assumed, unknown.notice]
        info = _info(azure_cluster, written)
    inputs = _inputs(desired, written, spec, info)
    look_up = partial(_look_up, manifests, written)
    assumptions = Assumptions(inputs, azure_cluster, look_up, by_capz=unknown is None)
    try:
        result = _with_steps(result, inputs, assumptions, unknown)
    except BastionError as error:
        qualify = unknown.blank_finding if unknown else partial(_on_default_range, written)
        found = map(qualify, error.findings)
        return replace(result, errors=_in_order(map(desired.locate, found)))
    already_warned = any(warning.reason == Reason.NO_SSH_KEY for warning in result.warnings)
    access = PeopleAccess.of(spec, _groups(written, node_keys))
    warnings = [
        *map(desired.locate, result.warnings),
        *map(written.locate, (*assumed, *written.warnings)),
        *_unknown_provider(written, manifests),
        *node_keys.without_key(written, control_plane=not already_warned, access=access),
        *access.warnings(manifests, owner.namespace),
        *advisories(inputs),
        *([PAUSED] if result.plan.steps and _is_paused(desired, written) else ()),
    ]
    return replace(result, access=access, warnings=warnings)


def _on_default_range(written: WrittenCluster, found: Finding) -> Finding:
    """Say so if a refusal rests on a vnet range that no file states."""
    if found.reason != Reason.SUBNET_OUTSIDE_VNET or written.azure_cluster.vnet_cidrs:
        return found
    fix = f"{found.fix}; or if the vnet exists already, write its networkSpec.vnet.cidrBlocks"
    return replace(found, cause=f"{found.cause}, assuming CAPZ creates it with that range", fix=fix)


def _annotated(desired: DesiredBastion) -> Bastion:
    """With only its annotations. An exported copy's errors don't stop a plan."""
    file = desired.bastion
    annotations = dig(file.body, "metadata", "annotations") if file and not file.errors else None
    return Bastion(metadata={"annotations": annotations})


def _is_paused(desired: DesiredBastion, written: WrittenCluster) -> bool:
    objects = ClusterObjects(desired.owner, written.capi_cluster, written.azure_cluster, [], [])
    return objects.is_paused(_annotated(desired))


def _info(azure_cluster: AzureCluster, written: WrittenCluster) -> AzureClusterInfo:
    info = AzureClusterInfo.of(azure_cluster, written.capi_cluster)
    if written.control_plane_template or not info.control_plane_ref.name:
        # A ClusterClass's control plane has no name yet.
        kind = written.control_plane_kind if written.control_plane_kind in HOSTED else KUBEADM
        info = replace(info, control_plane_ref=Reference(kind=kind, name=""))
    return info


def _inputs(
    desired: DesiredBastion, written: WrittenCluster, spec: BastionConfig, info: AzureClusterInfo
) -> PlanInput:
    inputs = PlanInput(desired.owner, spec, info, datetime.now(UTC), copied=desired.copied)
    if cluster := written.capi_cluster:
        inputs = replace(inputs, capi_version=cluster.api_version.rpartition("/")[2])
    return replace(inputs, suspended=_annotated(desired).suspended)


def _with_steps(
    result: BastionPlan, inputs: PlanInput, assumptions: Assumptions, unknown: UnknownNetwork | None
) -> BastionPlan:
    plan, nsg_ids = assumptions.plan(), unknown.nsg_ids if unknown else ()
    owner, cluster, inventory = inputs.owner, inputs.cluster, inputs.inventory
    effect = effect_of(owner, cluster, inventory, plan, inputs, assumptions, unknown_nsgs=nsg_ids)
    status = forecast(plan, inputs, assumptions)
    if unknown:
        plan, status = unknown.blank_plan(plan), unknown.blank_forecast(status)
    # No file tells how the hosts will fare, once they are built.
    conditions = {
        kind: found
        for kind, found in status.conditions.items()
        if found.finding.reason != Reason.WAITING_FOR_HOSTS
    }
    warnings = list(status.warnings)
    return replace(result, plan=plan, effect=effect, warnings=warnings, conditions=conditions)


def _unknown_provider(written: WrittenCluster, manifests: Manifests) -> Iterator[Finding]:
    """A notice if nothing says whether the control plane runs on VMs."""
    plane = written.capi_cluster.control_plane_ref
    if not (written.cluster and plane.kind) or plane.kind in (*ON_VMS, *HOSTED):
        return
    file = manifests.get(plane.kind, written.owner.namespace, plane.name)
    if not (file and ControlPlane(file.body).machine_template):
        cause = (
            f"no file shows a machine template of this {plane.kind}; it is assumed to run on VMs"
        )
        found = Finding(Reason.ASSUMED, cause, plan_live_fix(written.owner), "spec.controlPlaneRef")
        yield written.cluster.locate(found)


def _cluster_errors(desired: DesiredBastion, manifests: Manifests) -> list[Located]:
    if cluster := desired.cluster:
        errors = [*cluster.errors, *cluster.errors_if_planned]
        if not errors and not cluster.azure_cluster.location:
            errors.append(cluster.locate(missing_field("spec.location")))
        return errors
    if not desired.owner.cluster:
        return []  # Its spec already has an error for that.
    if other := manifests.get("Cluster", desired.owner.namespace, desired.owner.cluster):
        try:
            ClusterObjects(desired.owner, Cluster(other.body), None, [], []).require_clusters()
        except BastionError as error:
            if error.reason == Reason.UNSUPPORTED_CLUSTER:
                return list(map(desired.locate, error.findings))
    cause = f"the files hold no AzureCluster for cluster {desired.owner}"
    fix = "add its file, or correct the name or the namespace"
    return [desired.locate(Finding(Reason.NOT_FOUND, cause, fix, "spec.clusterName"))]


def _look_up(manifests: Manifests, cluster: WrittenCluster, kind: str, name: str) -> Json | None:
    """An object in the cluster's namespace. Its errors count only if the planner reads it."""
    found = manifests.get(kind, cluster.owner.namespace, name)
    if template := cluster.control_plane_template:
        if kind == "KubeadmControlPlane":
            return {"spec": {"machineTemplate": {"infrastructureRef": {"name": template.name}}}}
        if (kind, name) == (template.kind, template.name):
            found = template
    if found is None:
        return None
    SpecError.check(found.errors)
    return found.body


def _in_order(findings: Iterable[Located], reported: Iterable[Finding] = ()) -> list[Located]:
    """Sorted by file and line, without repeats, and without the fields in `reported`."""
    skipped = {found.position for found in reported if isinstance(found, Located)}
    kept = (found for found in dict.fromkeys(findings) if found.position not in skipped)
    return capped(sorted(kept, key=lambda found: found.position))
