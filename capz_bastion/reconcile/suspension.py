"""Suspending and resuming a Bastion, and waiting until the controller has carried that out."""

import asyncio

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import BASTION, MACHINE, MACHINE_DEPLOYMENT
from capz_bastion.errors import Waiting
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.backoff import polling


async def request_suspension(kube: Kube, bastion: Bastion, suspended: bool) -> bool:
    """Returns whether anything changed."""
    if bastion.suspended == suspended:
        return False
    annotations = {marks.SUSPENDED: "true" if suspended else None}
    await kube.patch(BASTION, bastion, {"metadata": {"annotations": annotations}}, guard=False)
    return True


async def wait_until_applied(
    kube: Kube, bastions: list[Bastion], suspended: bool, seconds: float
) -> None:
    """Raises what is still outstanding when the time is up."""
    outstanding = [b for b in bastions if suspended or "azureMachine" in b.raw_spec]
    async for attempt in polling(seconds):
        with attempt:
            while outstanding:
                await _check(kube, outstanding[-1], suspended)
                outstanding.pop()


async def _check(kube: Kube, bastion: Bastion, suspended: bool) -> None:
    namespace, ours = bastion.namespace, {marks.OWNER_LABEL: bastion.cluster_name}
    live, machines, deployments = await asyncio.gather(
        kube.get(BASTION, namespace, bastion.name),
        kube.list(MACHINE, namespace, labels=ours),
        kube.list(MACHINE_DEPLOYMENT, namespace, labels=ours),
    )
    replicas = [deployment.replicas for deployment in deployments]
    if suspended:
        done = not machines and not any(replicas)
    else:
        is_ready = live is not None and live.is_true(ConditionType.READY)
        done = live is None or (is_ready and (all(replicas) or live.is_idle))
    if not done:
        ready = live.status.condition(ConditionType.READY) if live else None
        state = "still has jump VMs" if suspended else "is not ready"
        message = ready.message if ready else "nothing"
        cause = f"{namespace}/{bastion.name} {state}; its status says: {message}"
        fix = "check that the controller runs and the cluster isn't paused, or wait longer"
        raise Waiting(Reason.TIMED_OUT, cause, fix)
