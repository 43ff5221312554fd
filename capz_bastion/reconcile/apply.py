"""Applying one step: one write to Azure or Kubernetes, and its events."""

import asyncio
from collections.abc import Iterator, Sequence

from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, merged
from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Kube
from capz_bastion.errors import Stale, Transient
from capz_bastion.model import ids
from capz_bastion.model.azure import SecurityGroup
from capz_bastion.planner.plan import Step
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.events import record_event
from capz_bastion.reconcile.observe import Login

EVENT_REASONS = {"create": Reason.CREATED, "update": Reason.UPDATED, "delete": Reason.DELETED}


async def apply_step(
    kube: Kube, login: Login, bastion: KubeObject, step: Step, *, removing: bool
) -> None:
    """Returns when the write has finished, which in Azure can take minutes."""
    if step.in_azure:
        arm = await login()
        urgent = step.for_grant or removing
        await _write_to_azure(arm.with_priority(urgent=urgent, closing=step.closes), step)
    else:
        await _write_to_kubernetes(kube, bastion.namespace, step)
    await asyncio.gather(*(record_event(kube, bastion, *event) for event in _events(step)))


def _events(step: Step) -> Iterator[tuple[Reason, str]]:
    """Grants have events of their own, so many that change together get only one here."""
    done = step.rules or (step,)
    if (grants := sum(one.for_grant for one in done)) > 1:
        yield Reason.UPDATED, f"{step.kind} {step.name}: The rules of {grants} grants changed"
        done = tuple(one for one in done if not one.for_grant)
    for one in done:
        yield EVENT_REASONS[one.verb], f"{one.kind} {one.name}: {one.why}"


async def _write_to_azure(arm: Arm, step: Step) -> None:
    # A PUT replaces the whole resource, so Azure must refuse it if that has changed since our read.
    if step.rules is not None:
        await _write_rules(arm, step.id, step.rules)
    elif step.body is None:
        await arm.delete(step.id)
    elif step.precondition:
        await arm.put(step.id, step.body, {"If-Match": step.precondition})
    elif step.kind == "SecurityRule":
        await arm.put(step.id, step.body, {})  # Nobody else writes a rule with our name.
    else:
        # Nothing shows that Azure honours this header, and the step may have waited for minutes.
        if await arm.get(step.id) is not None:
            raise Stale(Reason.AZURE_CHANGED, f"{step.name} was created after we looked for it")
        await arm.put(step.id, step.body, {"If-None-Match": "*"})


async def _write_rules(arm: Arm, nsg_id: str, steps: Sequence[Step]) -> None:
    """Write the whole NSG as it is at this moment, with only the steps' rules changed."""
    name, nsg = ids.last(nsg_id), SecurityGroup.wrap(await arm.get(nsg_id))
    if nsg is None:
        raise Stale(Reason.AZURE_CHANGED, f"{name} is gone")
    if nsg.busy:
        # Our write could cancel that operation, or bring back a rule that it deletes.
        raise Transient(Reason.AZURE_BUSY, f"another operation on {name} is under way")
    rules: dict[str, Json] = {rule.name.lower(): rule for rule in nsg.rules}
    for step in steps:
        if step.body is None:
            rules.pop(step.name.lower(), None)
        elif step.verb == "create" or step.name.lower() in rules:
            rules[step.name.lower()] = {"name": step.name, **step.body}
        else:
            raise Stale(Reason.AZURE_CHANGED, f"{step.name} was deleted after we read it")
    body = merged(nsg, {"etag": None, "properties": {"securityRules": list(rules.values())}})
    await arm.put(nsg_id, body, {"If-Match": nsg.etag})


async def _write_to_kubernetes(kube: Kube, namespace: str, step: Step) -> None:
    kind = kinds.BY_NAME[step.kind]
    if step.body is None:
        metadata = {"namespace": namespace, "name": step.id, "uid": step.precondition}
        await kube.delete(kind, {"metadata": metadata})
    elif step.verb == "create":
        await kube.create(kind, step.body)
    else:
        await kube.replace(kind, step.body)
