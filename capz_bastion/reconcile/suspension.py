"""Suspending a Bastion, and telling when that or its end has taken effect."""

import asyncio

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from capz_bastion.api import marks
from capz_bastion.api.base import Json
from capz_bastion.api.meta import annotations_of, condition_of, name_of
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import BASTION, MACHINE, MACHINE_DEPLOYMENT
from capz_bastion.errors import Transient, Waiting
from capz_bastion.reasons import Reason


def is_suspended(bastion: Json) -> bool:
    return annotations_of(bastion).get(marks.SUSPENDED, "false") != "false"


async def set_suspended(kube: Kube, bastion: Json, suspended: bool) -> bool:
    """Returns whether anything changed."""
    if is_suspended(bastion) == suspended:
        return False
    annotations = {marks.SUSPENDED: "true" if suspended else None}
    await kube.patch(BASTION, bastion, {"metadata": {"annotations": annotations}}, guard=False)
    return True


async def wait_for(kube: Kube, bastions: list[Json], suspended: bool, seconds: float) -> None:
    """Raises what is still outstanding when the time is up."""
    outstanding = [b for b in bastions if suspended or "azureMachine" in b["spec"]]
    async for attempt in AsyncRetrying(
        retry=retry_if_exception_type((Waiting, Transient)),
        wait=wait_fixed(0.5),
        stop=stop_after_delay(seconds),
        reraise=True,
    ):
        with attempt:
            while outstanding:
                await _check(kube, outstanding[-1], suspended)
                outstanding.pop()


async def _check(kube: Kube, bastion: Json, suspended: bool) -> None:
    namespace, name = bastion["metadata"]["namespace"], name_of(bastion)
    ours = {marks.OWNER_LABEL: bastion["spec"]["clusterName"]}
    live, machines, deployments = await asyncio.gather(
        kube.get(BASTION, namespace, name),
        kube.list(MACHINE, namespace, labels=ours),
        kube.list(MACHINE_DEPLOYMENT, namespace, labels=ours),
    )
    ready, scaled = condition_of(live, "Ready"), [d["spec"].get("replicas") for d in deployments]
    if suspended:
        done = not machines and not any(scaled)
    else:
        done = live is None or (all(scaled) and ready.get("status") == "True")
    if not done:
        state = "still has jump VMs" if suspended else "is not ready"
        cause = f"{namespace}/{name} {state}; its status says: {ready.get('message', 'nothing')}"
        fix = "check that the controller runs and the cluster isn't paused, or wait longer"
        raise Waiting(Reason.TIMED_OUT, cause, fix)
