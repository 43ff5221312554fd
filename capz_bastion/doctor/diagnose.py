"""Taking the hops in turn. Nothing here writes, and a failed hop doesn't stop the rest."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from capz_bastion.api.raw import Json
from capz_bastion.clients.kube.cluster_objects import read_cluster_objects
from capz_bastion.clients.kube.kinds import BASTION, CLUSTER
from capz_bastion.connect.endpoints import ClusterEndpoints
from capz_bastion.connect.targets import choose, read_targets
from capz_bastion.doctor import install
from capz_bastion.doctor.commands import Tools, az
from capz_bastion.doctor.conditions import check_conditions
from capz_bastion.doctor.controller import check_controller
from capz_bastion.doctor.identity import check_identity
from capz_bastion.doctor.inputs import Survey
from capz_bastion.doctor.keys import Keyring
from capz_bastion.doctor.path import check_path, doors_to
from capz_bastion.doctor.probe import check_answer
from capz_bastion.doctor.report import Check, Hop, Report
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.observed import Observed
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.reader import LiveReader


@dataclass(frozen=True)
class Complaint:
    namespace: str
    cluster: str | None = None
    target: str | None = None
    source: str = ""
    keyring: Keyring = field(default_factory=Keyring)
    probe: bool = False
    controller_namespace: str | None = None
    tools: Tools = field(default_factory=Tools)
    now: datetime = field(default_factory=lambda: datetime.now(UTC))


async def diagnose(live: LiveReader, asked: Complaint) -> Report:
    kube, tools = live.kube, asked.tools
    served = await install.check_kinds(kube, asked.namespace, tools)
    if served.mark == "failed":
        return Report.of([served])
    scenes = await _scenes(live, asked)
    ours = await install.locate(kube, asked.namespace, asked.controller_namespace)
    bastions = [bastion for scene in scenes for bastion in scene.bastions]
    checks = [served]
    checks += await asyncio.gather(
        install.check_extension(kube, bastions, tools),
        install.check_permissions(kube, ours, tools),
        check_controller(kube, ours, scenes, tools, asked.now),
        *(check_identity(live, s.azure_cluster, tools) for s in scenes if s.azure_cluster),
    )
    if asked.cluster:
        (scene,) = scenes
        way = [c async for c in _way_in(live, asked, scene, scene.serving)] if scene.serving else []
        explained = any(c.mark == "failed" and c.hop in (Hop.HOST, Hop.PUBLIC_IP) for c in way)
        checks += [*check_conditions(scene, asked.source, tools, explained=explained), *way]
    return Report.of(checks)


async def _scenes(live: LiveReader, asked: Complaint) -> list[ClusterObjects]:
    if asked.cluster:
        scene = await read_cluster_objects(live.kube, ClusterKey(asked.namespace, asked.cluster))
        scene.require_clusters()
        return [scene]
    names = {b["spec"]["clusterName"] for b in await live.kube.list(BASTION, asked.namespace)}
    # Before the first bastion, the question is whether any of the clusters could have one.
    names = names or {c["metadata"]["name"] for c in await live.kube.list(CLUSTER, asked.namespace)}
    return [
        await read_cluster_objects(live.kube, ClusterKey(asked.namespace, name))
        for name in sorted(names)
    ]


async def _way_in(
    live: LiveReader, asked: Complaint, scene: ClusterObjects, bastion: Json
) -> AsyncIterator[Check]:
    targets = await read_targets(live.kube, scene.owner) if asked.target else []
    target = choose(targets, asked.target) if asked.target else None
    owner, azure_cluster = scene.require_clusters()
    try:
        entrance = ClusterEndpoints.of(scene.owner, bastion, targets)
        cluster = AzureClusterInfo.of(azure_cluster, owner)
    except BastionError as error:
        yield _no_endpoint(error, asked, scene, bastion)
        return
    if asked.probe:
        for check in await asyncio.gather(*map(check_answer, doors_to(entrance, target))):
            yield check

    def look(world: Observed) -> list[Check]:
        survey = Survey(world, scene, bastion, cluster, asked.source, asked.tools, asked.now)
        return list(check_path(survey, entrance, target, asked.keyring))

    observer = live.observer(scene)
    try:
        await observer.decide(lambda world: world.azure(cluster.vnet_id))
    except BastionError as error:
        # Having seen nothing of Azure, we must not report that nothing is wrong there.
        found = error.findings[0]
        own_login = found.reason == Reason.LOGIN_FAILED and not live.use_cluster_identity
        commands = [az("login")] if own_login else []
        fix = found.fix if own_login else "try again, with a login that has Reader on the network"
        yield Hop.IDENTITY.failed(found.reason, f"Azure is unread: {found.cause}", fix, *commands)
        return
    for check in await observer.decide(look):
        yield check


def _no_endpoint(
    error: BastionError, asked: Complaint, scene: ClusterObjects, bastion: Json
) -> Check:
    if (bastion["spec"].get("azureMachine") or {}).get("replicas") == 0:
        command = asked.tools.edit_spec(scene, bastion, {"azureMachine": {"replicas": 1}})
        return Hop.HOST.failed(
            Reason.NO_REPLICAS, "the bastion has 0 replicas", "scale it up", command
        )
    return Hop.CONDITIONS.failed(error.reason, error.findings[0].cause, "wait until it is ready")
