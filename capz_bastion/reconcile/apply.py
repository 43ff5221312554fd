"""One step, as one call to Azure or Kubernetes, and its event."""

from capz_bastion.api.base import Json
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Kube
from capz_bastion.planner.plan import Step
from capz_bastion.reconcile.events import record_event
from capz_bastion.reconcile.observe import Login

_PAST_TENSE = {"create": "Created", "update": "Updated", "delete": "Deleted"}


async def take_step(kube: Kube, login: Login, bastion: Json, step: Step, *, removing: bool) -> None:
    await _apply(
        kube, login, bastion["metadata"]["namespace"], step, urgent=step.for_grant or removing
    )
    await record_event(
        kube, bastion, _PAST_TENSE[step.action], f"{step.kind} {step.name}: {step.why}"
    )


async def _apply(kube: Kube, login: Login, namespace: str, step: Step, *, urgent: bool) -> None:
    if step.in_azure:
        arm = (await login()).with_priority(urgent=urgent)
        if step.body is None:
            await arm.delete(step.id)
        else:
            await arm.put(step.id, step.body, _precondition(step))
        return
    kind = kinds.BY_NAME[step.kind]
    if step.body is None:
        await kube.delete(
            kind, {"metadata": {"namespace": namespace, "name": step.id, "uid": step.guard}}
        )
    elif step.action == "create":
        await kube.create(kind, step.body)
    else:
        await kube.replace(kind, step.body)


def _precondition(step: Step) -> dict[str, str]:
    """A PUT replaces the whole resource, so it must not land on anything but what we read."""
    if step.guard:
        return {"If-Match": step.guard}
    # A rule's name is ours alone.
    return {} if step.kind == "SecurityRule" else {"If-None-Match": "*"}
