"""What `status` shows beside each Bastion: its grants, a pause, and whether the controller runs.

Only the Bastions have to be readable. What else the caller may not read stays unknown.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import AZURE_CLUSTER, CLUSTER, GRANT, K, Kind
from capz_bastion.connect.grants import is_current
from capz_bastion.doctor.controller import Signs, overdue_work, read_signs
from capz_bastion.doctor.install import find_install
from capz_bastion.errors import BastionError
from capz_bastion.install.manifests import NAMESPACE
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.spec_copy import copied_spec, lost_fields
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class ControllerState:
    state: Literal["running", "down", "unknown"]
    message: str


@dataclass(frozen=True)
class Standing:
    bastion: Bastion
    # Open and pending ones. For these two, None means that the caller may not know.
    grants: list[BastionGrant] | None
    paused: bool | None
    # Such as `Cluster prod`.
    paused_by: str
    controller: ControllerState
    # Whether its AzureCluster has an edit that the controller has yet to copy.
    is_behind_source: bool

    @property
    def is_current(self) -> bool:
        return self.bastion.is_current and not self.is_behind_source

    @property
    def obstacle(self) -> str:
        """Why it isn't ready or idle with its latest spec, or "" if it is."""
        bastion, ready = self.bastion, self.bastion.status.condition(ConditionType.READY)
        if bastion.deleting:
            causes = ["it is being removed"]
        elif not (self.is_current and ready):
            causes = ["the controller hasn't seen this spec yet"]
        elif ready.status != "True":
            causes = [f"{ready.reason}: {ready.message.rstrip('.')}"]
        else:
            return ""
        causes += [f"{self.paused_by} is paused"] if self.paused else []
        if self.controller.state == "down":
            causes.append(f"the controller is down: {self.controller.message}")
        return "; ".join(causes)


async def read_standings(
    kube: Kube,
    bastions: list[Bastion],
    namespace: str | None,
    controller_namespace: str | None,
    now: datetime,
) -> list[Standing]:
    """The number of requests doesn't grow with the fleet. None stands for all namespaces."""
    if not bastions:
        return []
    install = await find_install(kube, namespace or NAMESPACE, controller_namespace)
    signs, grants, clusters, azure_clusters = await asyncio.gather(
        read_signs(kube, install),
        _readable(kube, GRANT, namespace),
        _readable(kube, CLUSTER, namespace),
        _readable(kube, AZURE_CLUSTER, namespace),
    )
    cluster_of = {(found.namespace, found.name): found for found in clusters or ()}
    azure_cluster_of = {(found.namespace, found.name): found for found in azure_clusters or ()}
    grants_of = defaultdict(list)
    for grant in sorted(grants or (), key=lambda found: (found.created_at, found.name)):
        grants_of[grant.namespace, grant.cluster_name].append(grant)
    sees_pause = clusters is not None and azure_clusters is not None

    def standing(bastion: Bastion) -> Standing:
        key, source = (bastion.namespace, bastion.cluster_name), None
        if (cluster := cluster_of.get(key)) and cluster.infrastructure_ref.kind == "AzureCluster":
            source = azure_cluster_of.get((bastion.namespace, cluster.infrastructure_ref.name))
        objects = ClusterObjects(ClusterKey(*key), cluster, source, [bastion], grants_of[key])
        pausing = (f"{o.kind} {o.name}" for o in (cluster, source, bastion) if o and o.paused)
        paused_by = next(pausing, "")
        # Work that is left undone proves nothing if a pause may explain it.
        overdue = next(overdue_work(objects, now), "") if sees_pause else ""
        return Standing(
            bastion,
            None if grants is None else list(filter(is_current, objects.grants)),
            True if paused_by else False if sees_pause else None,
            paused_by,
            _controller_state(signs, overdue, now),
            _is_behind_source(bastion, objects),
        )

    return list(map(standing, bastions))


async def _readable(kube: Kube, kind: Kind[K], namespace: str | None) -> list[K] | None:
    try:
        return await kube.list(kind, namespace)
    except BastionError as error:
        if error.reason not in (Reason.KUBERNETES_FORBIDDEN, Reason.NOT_INSTALLED):
            raise
        return None


def _is_behind_source(bastion: Bastion, objects: ClusterObjects) -> bool:
    source = objects.azure_cluster
    if not (bastion.is_copy and source) or lost_fields(bastion.raw_spec, source):
        return False  # After a CRD reset the last spec rightly stays.
    return copied_spec(objects.owner, source) != bastion.raw_spec


def _controller_state(signs: Signs, overdue: str, now: datetime) -> ControllerState:
    if cause := signs.why_down(now):
        return ControllerState("down", cause)
    held = signs.held(now)
    if overdue and held:
        cause = f"{held.holder} holds the Lease, but {overdue}, so it may not serve this cluster"
        return ControllerState("unknown", cause)
    if overdue:
        return ControllerState("down", f"{overdue}, and nothing is paused")
    if held and held.is_fresh(now):
        return ControllerState("running", f"{held.holder} holds the Lease")
    if held:
        cause = f"its Lease dates from {held.renewed}: it has just stopped, or a clock is wrong"
        return ControllerState("unknown", cause)
    if signs.leases is None:
        return ControllerState("unknown", f"you may not read Leases in {signs.namespace}")
    return ControllerState("unknown", f"it has no Lease in {signs.namespace}")
