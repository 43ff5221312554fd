"""Replacing jump VMs that match their spec: for their age, or because `restart` names them."""

from dataclasses import replace
from datetime import datetime, timedelta

from capz_bastion.api.inventory import Component
from capz_bastion.model.capi import Machine
from capz_bastion.model.names import digest
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.plan import Step
from capz_bastion.planner.strategies.jump_vm.rollout import DesiredReplica
from capz_bastion.text import days_or_duration_of

# The last part of `maxAge`, over which the replacements of VMs built together are spread.
_SPREAD = 0.25


def renew(
    builder: BastionBuilder, max_age: str | None, desired: list[DesiredReplica]
) -> datetime | None:
    """Delete the next Machine that is due. Returns when the next of the others will be."""
    inputs, age = builder.inputs, days_or_duration_of(max_age or "")
    # With another VM, a person who is cut off can connect again at once.
    age = None if inputs.grants and len(desired) == 1 else age
    due, later = list[tuple[DesiredReplica, Machine, str]](), list[datetime]()
    for one in desired:
        # A rollout replaces the VMs that are outdated or have failed.
        machine = one.replica.machine
        if machine is None or machine.deleting or one.outdated or one.replica.failure:
            continue
        if machine.name in inputs.machines_to_restart:
            due.append((one, machine, "A restart was asked for"))
        elif age and (moment := _renewal_of(machine, age)) > inputs.now:
            later.append(moment)
        elif age:
            due.append((one, machine, f"It is near or over maxAge, {max_age}"))

    if due:
        # One that isn't ready goes first, because replacing it takes no access away.
        first, machine, why = min(due, key=lambda found: found[0].replica.ready)
        behind = [one.replica.name for one in desired if one is not first and not one.done]
        blocked_by = f"{behind[0]} to be ready" if behind and first.replica.ready else ""
        step = Step("delete", "Machine", machine.name, Component.JUMP_VM, why, None, machine.uid)
        builder.add(replace(step, blocked_by=blocked_by, replaces_vm=True))
    return min(later, default=None)


def _renewal_of(machine: Machine, max_age: timedelta) -> datetime:
    share = int(digest([machine.namespace, machine.name], 8), 16) / 16**8
    return datetime.fromisoformat(machine.created_at) + max_age * (1 - _SPREAD * share)
