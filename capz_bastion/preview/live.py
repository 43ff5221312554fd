"""Running the controller's planner on what is live. Nothing here writes."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import Inventory
from capz_bastion.api.meta import is_deleting, name_of
from capz_bastion.api.spec import STRATEGIES
from capz_bastion.clients.azure.clouds import Endpoints
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import AZURE_CLUSTER, CLUSTER
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.names import ClusterKey
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.nsg.grants import validate_grants
from capz_bastion.planner.plan import Plan
from capz_bastion.planner.planner import plan_bastion, plan_removal, plan_safety
from capz_bastion.preview.advisories import traps
from capz_bastion.preview.edits import Edited, edit
from capz_bastion.preview.effect import effect_of
from capz_bastion.preview.loading.manifests import Manifests
from capz_bastion.preview.report import Outcome, Report
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.cluster_objects import ClusterObjects, is_copy, is_paused
from capz_bastion.reconcile.inputs import require_clusters, subject_of
from capz_bastion.reconcile.observe import Observer
from capz_bastion.reconcile.reader import open_reader

_NOT_INSTALLED = Finding(
    Reason.NOT_INSTALLED,
    "capz-bastion is not installed, so nothing would take these steps",
    "run `capz-bastion manifests | kubectl apply -f -`",
)
_PAUSED = Finding(Reason.PAUSED, "these steps wait while the cluster is paused", "unpause it")


async def plan_live(
    cluster: str,
    namespace: str | None,
    files: list[str],
    *,
    kubeconfig: Path | None,
    context: str | None,
    endpoints: Endpoints,
    use_cluster_identity: bool,
) -> Report:
    async with open_reader(
        kubeconfig, context, endpoints, use_cluster_identity=use_cluster_identity
    ) as live:
        owner = ClusterKey(namespace or live.kube.namespace, cluster)
        scene, installed = await _read_scene(live.kube, owner)
        if scene.cluster is None:
            cause = f"namespace {owner.namespace} has no Cluster {cluster}"
            raise BastionError(Reason.CLUSTER_NOT_FOUND, cause, "check the name, or pass -n")
        require_clusters(scene)
        edited = edit(scene, Manifests.read(files, owner.namespace) if files else None)
        observer = live.observer(scene)
        bastions: list[Json | None] = [*sorted(edited.scene.bastions, key=name_of)]
        outcomes = [await _outcome(observer, edited, bastion) for bastion in bastions or [None]]
    return Report([found if installed else _not_installed(found) for found in outcomes])


async def _read_scene(kube: Kube, owner: ClusterKey) -> tuple[ClusterObjects, bool]:
    """The scene, and whether our CRDs are installed."""
    try:
        return await ClusterObjects.read(kube, owner), True
    except BastionError as error:
        if error.reason != Reason.NOT_INSTALLED:
            raise
    cluster, azure_cluster = await kube.get(CLUSTER, owner.namespace, owner.cluster), None
    reference = dig(cluster, "spec", "infrastructureRef") or {}
    if reference.get("kind") == AZURE_CLUSTER.name:
        azure_cluster = await kube.get(AZURE_CLUSTER, owner.namespace, reference["name"])
    return ClusterObjects(owner, cluster, azure_cluster, [], []), False


def _not_installed(outcome: Outcome) -> Outcome:
    told = [_NOT_INSTALLED] if outcome.plan.steps else []
    return replace(outcome, warnings=[*outcome.warnings, *told])


async def _outcome(observer: Observer, edited: Edited, bastion: Json | None) -> Outcome:
    """Without a bastion there is still the cluster's exposure to show."""
    scene, owner = edited.scene, edited.scene.owner
    strategy = next((name for name in STRATEGIES if dig(bastion, "spec", name) is not None), None)
    outcome = Outcome(owner.namespace, owner.cluster, strategy)
    locate = edited.locator(bastion or {})
    try:
        record = Inventory.of(bastion or {})
        plan, subject = outcome.plan, None
        if bastion:
            plan, subject = await _plan(observer, edited, bastion, record)
        cluster = AzureClusterInfo.of(scene.azure_cluster or {}, scene.cluster)
        effect = await observer.decide(partial(effect_of, owner, cluster, record, plan, subject))
    except BastionError as error:
        return replace(outcome, errors=[*map(locate, error.findings)])
    warnings = [*map(locate, (*plan.warnings, *plan.stuck)), *edited.warnings]
    warnings += traps(subject) if subject else ()
    if plan.steps and (scene.paused or is_paused(bastion)):
        warnings.append(_PAUSED)
    return replace(outcome, plan=plan, effect=effect, warnings=warnings)


async def _plan(
    observer: Observer, edited: Edited, bastion: Json, record: Inventory
) -> tuple[Plan, PlanInput | None]:
    scene, now = edited.scene, datetime.now(UTC)
    if bastion is not scene.holder and not scene.stands_aside(bastion):
        cause = f"Bastion {name_of(scene.holder or {})} already serves this cluster"
        raise BastionError(
            Reason.CONFLICT, cause, "delete one of the two first", "spec.clusterName"
        )
    await observer.read_ahead(record)
    if is_deleting(bastion) or scene.going or (edited.drops_copy and is_copy(bastion)):
        removal = partial(plan_removal, scene.owner, record, cluster_is_going=scene.going)
        if bastion["spec"].get("deletionPolicy") == "Orphan":
            removal = partial(plan_safety, scene.owner, record, has_ended=lambda _: True)
        return await observer.decide(removal), None
    grants = validate_grants(scene.grants, now)[0] if bastion is scene.way_in else []
    subject = subject_of(scene, bastion, bastion["spec"], record, grants, now)
    return await observer.decide(partial(plan_bastion, subject)), subject
