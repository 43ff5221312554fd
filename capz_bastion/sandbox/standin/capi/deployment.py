"""The MachineDeployment controller."""

import math

from capz_bastion.sandbox.standin.capi import replicas
from capz_bastion.sandbox.standin.kinds import AZURE_MACHINE_TEMPLATE
from capz_bastion.sandbox.standin.objects import (
    CLUSTER_NAME,
    Json,
    add_owner,
    annotations,
    deleting,
    dig,
    join_cluster,
    labels,
    name_of,
)
from capz_bastion.sandbox.standin.world import World

FINALIZER = "cluster.x-k8s.io/machinedeployment"


async def reconcile(world: World, deployment: Json) -> None:
    cluster = world.cluster_of(deployment)
    if not await world.admit(deployment, cluster, FINALIZER):
        return
    if deleting(deployment):
        await replicas.delete_all(world, deployment, FINALIZER)
        return
    if cluster is None:
        return

    spec = deployment["spec"]
    blueprint = spec["template"]
    template = world.follow(AZURE_MACHINE_TEMPLATE, blueprint["spec"]["infrastructureRef"])
    if template:
        async with world.edit(template) as draft:
            add_owner(draft, cluster)

    count = spec.get("replicas", 1)
    held = deleting(cluster) or _fails_preflight(world, deployment, cluster)
    wanted = replicas.Replicas(
        owner=deployment,
        count=count,
        labels={
            **labels(blueprint),
            CLUSTER_NAME: name_of(cluster),
            "cluster.x-k8s.io/deployment-name": name_of(deployment),
        },
        annotations=annotations(blueprint),
        machine_spec=blueprint["spec"],
        template=None if held else template,
        surge=_surge(spec, count),
        in_sets=True,
    )
    async with world.edit(deployment) as draft:
        add_owner(draft, cluster)
        join_cluster(draft, cluster)
        _default_selector(draft["spec"], cluster)
        if not spec.get("paused"):
            counts = await replicas.converge(world, wanted)
            phase = _phase(world, counts, count)
            draft.setdefault("status", {}).update(counts, phase=phase)


def _default_selector(spec: Json, cluster: Json) -> None:
    """Default the selector, as Cluster API's webhook does."""
    selected = spec.setdefault("selector", {}).setdefault("matchLabels", {})
    given = spec["template"].setdefault("metadata", {}).setdefault("labels", {})
    selected[CLUSTER_NAME] = given[CLUSTER_NAME] = name_of(cluster)


def _phase(world: World, counts: Json, count: int) -> str:
    if counts["replicas"] > count:
        return "ScalingDown"
    # From v1beta2 on, Machines count whether or not they have a Node.
    present = counts["readyReplicas" if world.kinds.v1beta1 else "replicas"]
    return "Running" if present >= count else "ScalingUp"


def _fails_preflight(world: World, deployment: Json, cluster: Json) -> bool:
    skipped = annotations(deployment).get("machineset.cluster.x-k8s.io/skip-preflight-checks", "")
    return (
        "controlPlaneRef" in cluster["spec"]
        and not world.kinds.reached(cluster, "controlPlaneInitialized")
        and not {"All", "ControlPlaneIsStable"} & set(map(str.strip, skipped.split(",")))
    )


def _surge(spec: Json, count: int) -> int:
    surge = dig(spec.get("rollout", spec), "strategy", "rollingUpdate", "maxSurge")
    if isinstance(surge, str):
        return math.ceil(count * int(surge.removesuffix("%")) / 100)
    return 1 if surge is None else int(surge)
