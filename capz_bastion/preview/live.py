"""Running the controller's planner on a live cluster. Nothing here writes."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.spec import strategy_named_in
from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.cluster_objects import read_azure_cluster, read_cluster_objects
from capz_bastion.clients.kube.kinds import CLUSTER
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.action import (
    ActionInput,
    Decision,
    action_when_unpaused,
    decide,
    inventory_or_empty,
)
from capz_bastion.planner.nsg.grants import GrantReview
from capz_bastion.preview.advisories import advisories
from capz_bastion.preview.edits import EditedCluster, edit
from capz_bastion.preview.effect import effect_of
from capz_bastion.preview.loading.manifests import Manifests
from capz_bastion.preview.report import BastionPlan, PlanReport
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.observe import Observer
from capz_bastion.reconcile.reader import open_reader

_NOT_INSTALLED = Finding(
    Reason.NOT_INSTALLED,
    "capz-bastion is not installed, so nothing would carry out these steps",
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
        edited = edit(objects, Manifests.read(files, owner.namespace) if files else None)
        observer = reader.observer(objects)
        # Without a bastion there is still the cluster's exposure to show.
        bastions = sorted(edited.objects.bastions, key=lambda found: found.name) or [Bastion()]
        results = [await _plan(observer, edited, bastion) for bastion in bastions]
    return PlanReport(results if installed else [*map(_not_installed, results)])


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


async def _plan(observer: Observer, edited: EditedCluster, bastion: Bastion) -> BastionPlan:
    objects, owner, locate = edited.objects, edited.objects.owner, edited.locator(bastion)
    result = BastionPlan(owner.namespace, owner.cluster, strategy_named_in(bastion.raw_spec))
    try:
        decision = await _decide(observer, objects, bastion) if bastion else Decision()
        plan, inputs = decision.plan or result.plan, decision.inputs
        if decision.error:
            # The steps are those that the controller carries out despite the error.
            return replace(result, plan=plan, errors=[*map(locate, decision.error.findings)])
        cluster, azure_cluster = objects.require_clusters()
        info, inventory = AzureClusterInfo.of(azure_cluster, cluster), inventory_or_empty(bastion)
        effect = await observer.run(partial(effect_of, owner, info, inventory, plan, inputs))
    except BastionError as error:
        return replace(result, errors=[*map(locate, error.findings)])
    warnings = [*map(locate, (*plan.warnings, *plan.stuck)), *edited.warnings]
    warnings += advisories(inputs) if inputs else ()
    if plan.steps and objects.is_paused(bastion):
        warnings.append(_PAUSED)
    return replace(result, plan=plan, effect=effect, warnings=warnings)


async def _decide(observer: Observer, objects: ClusterObjects, bastion: Bastion) -> Decision:
    now, action = datetime.now(UTC), action_when_unpaused(objects, bastion)
    await observer.read_ahead(inventory_or_empty(bastion))
    request = ActionInput(action, objects, bastion, GrantReview.of(objects, now), now)
    return await observer.run(partial(decide, request))
