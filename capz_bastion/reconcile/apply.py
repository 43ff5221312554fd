"""Applying one step: one write to Azure or Kubernetes, and its event."""

from capz_bastion.api.meta import KubeObject
from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Kube
from capz_bastion.planner.plan import Step
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.events import record_event
from capz_bastion.reconcile.observe import Login

_EVENT_REASONS = {"create": Reason.CREATED, "update": Reason.UPDATED, "delete": Reason.DELETED}


async def apply_step(
    kube: Kube, login: Login, bastion: KubeObject, step: Step, *, removing: bool
) -> None:
    """Returns when the write has finished, which in Azure can take minutes."""
    if step.in_azure:
        arm = await login()
        await _write_to_azure(arm.with_priority(urgent=step.for_grant or removing), step)
    else:
        await _write_to_kubernetes(kube, bastion.namespace, step)
    message = f"{step.kind} {step.name}: {step.why}"
    await record_event(kube, bastion, _EVENT_REASONS[step.verb], message)


async def _write_to_azure(arm: Arm, step: Step) -> None:
    # A PUT replaces the whole resource, so Azure must refuse it if that has changed since our read.
    if step.body is None:
        await arm.delete(step.id)
    elif step.precondition:
        await arm.put(step.id, step.body, {"If-Match": step.precondition})
    elif step.kind == "SecurityRule":
        await arm.put(step.id, step.body, {})  # Nobody else writes a rule with our name.
    else:
        await arm.put(step.id, step.body, {"If-None-Match": "*"})


async def _write_to_kubernetes(kube: Kube, namespace: str, step: Step) -> None:
    kind = kinds.BY_NAME[step.kind]
    if step.body is None:
        metadata = {"namespace": namespace, "name": step.id, "uid": step.precondition}
        await kube.delete(kind, {"metadata": metadata})
    elif step.verb == "create":
        await kube.create(kind, step.body)
    else:
        await kube.replace(kind, step.body)
