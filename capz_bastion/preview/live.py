"""Running the controller's planner on a live cluster. Nothing here writes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.spec import strategy_named_in
from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.cluster_objects import read_azure_cluster, read_cluster_objects
from capz_bastion.clients.kube.kinds import CLUSTER, SECRET
from capz_bastion.clients.kube.object_index import read_node_objects
from capz_bastion.errors import BastionError, Finding, SpecError
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.holders import holders_among
from capz_bastion.model.identity import azure_access
from capz_bastion.model.node_groups import NodeGroup, NodeObjects, node_groups
from capz_bastion.planner.access.authority import plan_authority
from capz_bastion.planner.action import (
    ActionInput,
    Decision,
    action_when_unpaused,
    decide,
    inventory_or_empty,
)
from capz_bastion.planner.nsg.grants import GrantReview
from capz_bastion.planner.observed import ObjectQuery
from capz_bastion.preview.access import PeopleAccess, missing_secrets
from capz_bastion.preview.advisories import PAUSED, advisories
from capz_bastion.preview.assumptions import placeholder_ca
from capz_bastion.preview.edits import EditedCluster, edit
from capz_bastion.preview.effect import effect_of
from capz_bastion.preview.forecast import downtime, forecast
from capz_bastion.preview.loading.manifests import Manifests
from capz_bastion.preview.node_keys import NodeKeys
from capz_bastion.preview.node_objects import WrittenNodes
from capz_bastion.preview.report import BastionPlan, PlanReport
from capz_bastion.preview.sets.one_cluster import apply_sets
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.identity import usable_identity
from capz_bastion.reconcile.observe import Observer
from capz_bastion.reconcile.reader import LiveReader, open_reader

_NOT_INSTALLED = Finding(
    Reason.NOT_INSTALLED,
    "capz-bastion is not installed, so nothing would carry out these steps",
    "run `capz-bastion manifests | kubectl apply -f -`",
)


async def plan_live(
    cluster: str,
    namespace: str | None,
    files: list[str],
    *,
    kubeconfig: Path | None,
    context: str | None,
    endpoints: CloudUrls,
    use_cluster_identity: bool,
) -> PlanReport:
    async with open_reader(
        kubeconfig, context, endpoints, use_cluster_identity=use_cluster_identity
    ) as reader:
        owner = ClusterKey(namespace or reader.kube.namespace, cluster)
        objects, installed = await _read_objects(reader.kube, owner)
        if objects.cluster is None:
            cause = f"namespace {owner.namespace} has no Cluster {cluster}"
            raise BastionError(Reason.CLUSTER_NOT_FOUND, cause, "check the name, or pass -n")
        objects.require_clusters()
        manifests = Manifests.read(files, owner.namespace) if files else None
        edited = edit(objects, manifests)
        sets = await apply_sets(reader.kube, objects, edited, manifests)
        nodes: NodeObjects = await read_node_objects(reader.kube, owner)
        nodes = WrittenNodes(manifests).of(owner, nodes) if manifests else nodes
        # Without a bastion there is still the cluster's exposure to show.
        bastions = sorted(edited.objects.bastions, key=lambda found: found.name) or [Bastion()]
        results = await plan_bastions(reader, edited, bastions, nodes, manifests)
    return PlanReport(results if installed else [*map(_not_installed, results)], sets=sets)


async def plan_bastions(
    reader: LiveReader,
    edited: EditedCluster,
    bastions: list[Bastion],
    nodes: NodeObjects,
    manifests: Manifests | None,
) -> list[BastionPlan]:
    """A plan for each of these Bastions of one cluster."""
    objects, results = edited.objects, []
    cluster = objects.require_clusters()[0]
    plane, namespace = cluster.control_plane_ref, objects.owner.namespace
    file = manifests and manifests.get(plane.kind, namespace, plane.name)
    groups = node_groups(objects.owner, cluster, nodes, control_plane=file.body if file else None)
    observer = reader.observer(objects)
    for bastion in bastions:
        result = await _plan(observer, edited, bastion, groups, manifests)
        source = edited.from_sets.get(bastion.name)
        results.append(source(result) if source else result)
    missing = await _missing_secrets(reader.kube, objects, groups, manifests)
    if any(bastions) and not reader.use_cluster_identity:
        missing += await _identity_warnings(reader.kube, objects)
    results[0] = replace(results[0], warnings=[*results[0].warnings, *missing])
    return results


async def _read_objects(kube: Kube, owner: ClusterKey) -> tuple[ClusterObjects, bool]:
    """The cluster's objects, and whether our CRDs are installed."""
    try:
        return await read_cluster_objects(kube, owner), True
    except BastionError as error:
        if error.reason != Reason.NOT_INSTALLED:
            raise
    cluster = await kube.get(CLUSTER, owner.namespace, owner.cluster)
    return ClusterObjects(owner, cluster, await read_azure_cluster(kube, cluster), [], []), False


def _not_installed(result: BastionPlan) -> BastionPlan:
    notices = [_NOT_INSTALLED] if result.plan.steps else []
    return replace(result, warnings=[*result.warnings, *notices])


async def _identity_warnings(kube: Kube, objects: ClusterObjects) -> Sequence[Finding]:
    """We read Azure as the caller, so nothing else shows that the controller can't."""
    try:
        reference = azure_access(objects.require_clusters()[1]).identity
        await usable_identity(kube, reference, objects.owner.namespace)
    except Forbidden:
        pass  # Few users may read an identity, and the Bastion's status would show its fault.
    except BastionError as error:
        return error.findings
    return ()


async def _ca_warnings(
    observer: Observer, objects: ClusterObjects, bastion: Bastion
) -> Sequence[Finding]:
    """Of a rotation, which the controller sees to before it plans."""
    if not bastion.uses_ca:
        return ()
    rotation = partial(plan_authority, objects, bastion, datetime.now(UTC))
    return (await observer.run(rotation)).warnings


async def _missing_secrets(
    kube: Kube, objects: ClusterObjects, groups: list[NodeGroup], manifests: Manifests | None
) -> list[Finding]:
    owner, existing = objects.owner, set[str]()
    for name in {group.config.ca_secret for group in groups if group.config} - {""}:
        # The CA outlives its bastion. A Secret that we can't see is reported as missing.
        with suppress(Forbidden):
            if await kube.get(SECRET, owner.namespace, name, metadata_only=True):
                existing.add(name)
    uses_ca = any(bastion.uses_ca and not bastion.deleting for bastion in objects.bastions)
    return list(missing_secrets(owner, groups, manifests, uses_ca=uses_ca, existing=existing))


async def _plan(
    observer: Observer,
    edited: EditedCluster,
    bastion: Bastion,
    groups: list[NodeGroup],
    manifests: Manifests | None,
) -> BastionPlan:
    objects, owner, locate = edited.objects, edited.objects.owner, edited.locator(bastion)
    # This needs neither Secrets nor Azure, so it is shown even if the plan is refused.
    access = _access(objects, bastion, groups)
    strategy = strategy_named_in(bastion.raw_spec)
    result = BastionPlan(owner.namespace, owner.cluster, strategy, access=access)
    try:
        assumed = await _assume_unreadable_ca(observer, objects.owner, bastion) if access else []
        decision = await _decide(observer, objects, bastion) if bastion else Decision()
        plan, inputs = decision.plan or result.plan, decision.inputs
        if decision.error:
            # The steps are those that the controller carries out despite the error.
            errors, warnings = (
                [*map(locate, decision.error.findings)],
                [*map(locate, plan.warnings)],
            )
            return replace(result, plan=plan, errors=errors, warnings=warnings)
        cluster, azure_cluster = objects.require_clusters()
        info, inventory = AzureClusterInfo.of(azure_cluster, cluster), inventory_or_empty(bastion)
        effect = await observer.run(partial(effect_of, owner, info, inventory, plan, inputs))
        status = await observer.run(partial(forecast, plan, inputs))
        rotation = await _ca_warnings(observer, objects, bastion) if access and not assumed else ()
    except BastionError as error:
        return replace(result, errors=[*map(locate, error.findings)])
    found = (*status.warnings, *plan.stuck, *downtime(plan, inputs))
    warnings = [*map(locate, found), *rotation, *edited.warnings, *assumed]
    warnings += access.warnings(manifests, owner.namespace) if access else ()
    warnings += advisories(inputs) if inputs else ()
    if manifests and edited.cluster:
        warnings += NodeKeys(manifests).without_key(edited.cluster, access=access)
    if plan.steps and objects.is_paused(bastion):
        warnings.append(PAUSED)
    return replace(
        result, plan=plan, effect=effect, warnings=warnings, conditions=status.conditions
    )


def _access(
    objects: ClusterObjects, bastion: Bastion, groups: list[NodeGroup]
) -> PeopleAccess | None:
    if not bastion or bastion.deleting or not objects.is_serving(bastion):
        return None
    now = datetime.now(UTC)
    active = {grant.name for grant in GrantReview.of(objects, now).active}
    try:
        return PeopleAccess.of(bastion.spec, groups, holders_among(objects.grants, active, now))
    except SpecError:
        return None  # The plan reports it.


async def _assume_unreadable_ca(
    observer: Observer, owner: ClusterKey, bastion: Bastion
) -> list[Finding]:
    """Only jump VMs depend on the CA's key, so any other plan can do without its Secret."""
    machine, query = bastion.spec.azure_machine, ObjectQuery(SECRET.name, owner.ca_secret)
    if not bastion.uses_ca or (machine and not machine.machine_ref):
        return []
    try:
        await observer.run(lambda observed: observed.ask(query))
    except Forbidden:
        exists = bool(bastion.status.user_ca)
        observer.observed.answers[query] = placeholder_ca(owner) if exists else None
        state = "intact" if exists else "absent"
        cause = f"you may not read Secret {owner.ca_secret}, so it is assumed to be {state}"
        return [Finding(Reason.ASSUMED, cause, "plan with that right to have it checked")]
    return []


async def _decide(observer: Observer, objects: ClusterObjects, bastion: Bastion) -> Decision:
    now, action = datetime.now(UTC), action_when_unpaused(objects, bastion)
    await observer.read_ahead(inventory_or_empty(bastion))
    request = ActionInput(action, objects, bastion, GrantReview.of(objects, now), now)
    return await observer.run(partial(decide, request))
