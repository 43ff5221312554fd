"""Replacing jump VMs one at a time, and replacing those that have failed.

Cluster API would replace all the Machines of one deployment at once, because none of them ever
becomes a Node. So each replica has a MachineDeployment of its own, and we update them in turn.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from capz_bastion.api.inventory import Component, Replacement
from capz_bastion.api.raw import Json, merged
from capz_bastion.api.spec import Metadata
from capz_bastion.model.capi import Revision
from capz_bastion.planner.builder import BastionBuilder, PlanBuilder
from capz_bastion.planner.plan import Step, key_of
from capz_bastion.planner.strategies.jump_vm import manifests
from capz_bastion.planner.strategies.jump_vm.replicas import Replica
from capz_bastion.text import timestamp

_FIRST_BACKOFF = timedelta(seconds=30)
_LONGEST_BACKOFF = timedelta(minutes=30)


@dataclass(frozen=True)
class DesiredReplica:
    """A replica as it runs now, and the revision that it should run."""

    replica: Replica
    revision: Revision
    # The user's template that ours is derived from, if any.
    derived_from: str

    @property
    def outdated(self) -> bool:
        """Whether its MachineDeployment still names an older revision."""
        live = self.replica.deployment
        return live is not None and live.revision != self.revision

    @property
    def done(self) -> bool:
        return self.replica.ready and self.replica.running == self.revision and not self.outdated

    @property
    def in_progress(self) -> bool:
        """Whether the VM of the desired revision is on its way, and not yet ready."""
        return not self.outdated and not self.done


def roll_out(
    builder: BastionBuilder,
    metadata: Metadata,
    subnet_id: str,
    desired: list[DesiredReplica],
    *,
    asleep: bool = False,
) -> dict[str, Replacement]:
    """Add the steps for the MachineDeployments. Returns the failure counts for the inventory."""
    # Outdated replicas wait for any new VM to be ready, so a bad revision leaves them running.
    # After that, one that isn't ready goes first, because replacing it takes no access away.
    outdated = sorted((one for one in desired if one.outdated), key=lambda one: one.replica.ready)
    turn = next((one.replica.name for one in desired if one.in_progress), None)
    turn = turn or next((one.replica.name for one in outdated), None)
    replacements, has_vms = {}, not (asleep or builder.inputs.suspended)
    for one in desired:
        replica = one.replica
        waits = one.outdated and turn != replica.name and has_vms
        blocked_by = f"the new VM of {turn} to be ready" if waits else ""
        _ensure_deployment(builder, metadata, subnet_id, one, blocked_by, asleep=asleep)
        if asleep or one.outdated:
            continue
        if count := replace_if_failed(builder, replica, builder.inputs.now):
            replacements[replica.name] = count
    return replacements


def _ensure_deployment(
    builder: BastionBuilder,
    metadata: Metadata,
    subnet_id: str,
    one: DesiredReplica,
    blocked_by: str,
    *,
    asleep: bool,
) -> None:
    name, live, inputs = one.replica.name, one.replica.deployment, builder.inputs
    settings = manifests.deployment_settings(inputs, metadata, name, live, asleep=asleep)
    if live and blocked_by and merged(live, settings) != live:
        # Settings that change in place don't wait for the replica's turn.
        builder.ensure_object("MachineDeployment", live, "", changes=settings)
        return
    revision = manifests.deployment_revision(inputs, one.revision, one.derived_from)
    changes = _combined(settings, revision)
    secret = key_of("Secret", one.revision.secret)
    depends_on = [subnet_id.lower(), secret, key_of("AzureMachineTemplate", one.revision.template)]
    builder.ensure_object(
        "MachineDeployment",
        merged(manifests.deployment(inputs, name), changes),
        "Its VM's settings changed" if live else "Runs one jump VM",
        changes=changes,
        depends_on=depends_on if live is None or one.outdated else (),
        blocked_by=blocked_by,
        replaces_vm=one.outdated,
    )


def _combined(first: Json, second: Json) -> Json:
    """Two merge patches as one. Unlike applying one to the other, this keeps removals."""
    both = {key: _combined(first[key], second[key]) for key in first.keys() & second.keys()}
    return first | second | both


def replace_if_failed(builder: PlanBuilder, replica: Replica, now: datetime) -> Replacement | None:
    """Delete a Machine that CAPZ has given up on, later each time. Returns the failure count."""
    before, machine = builder.inventory.replacements.get(replica.name), replica.machine
    if not replica.failure or machine is None:
        return None if replica.ready else before
    count = before.count + (before.machine != machine.name) if before else 1
    why = f"It failed: {replica.failure}"
    step = Step("delete", "Machine", machine.name, Component.JUMP_VM, why, None, machine.uid)
    if count > 1:
        backoff = min(_FIRST_BACKOFF * 2 ** min(count - 2, 10), _LONGEST_BACKOFF)
        if (due := datetime.fromisoformat(machine.created_at) + backoff) > now:
            step = replace(step, blocked_by=f"{timestamp(due)}, after {count} failures in a row")
    builder.add(replace(step, replaces_vm=True))
    return Replacement(count=count, machine=machine.name)
