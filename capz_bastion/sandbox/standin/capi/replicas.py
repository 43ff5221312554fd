"""Keep a number of identical Machines running, for MachineDeployments and control planes."""

import copy
import hashlib
import json
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from capz_bastion.sandbox.standin.kinds import AZURE_MACHINE, AZURE_MACHINE_TEMPLATE
from capz_bastion.sandbox.standin.objects import (
    Json,
    add_owner,
    annotations,
    deleting,
    dig,
    labels,
    name_of,
)
from capz_bastion.sandbox.standin.world import World

_REVISION = "machine-template-hash"
# Cluster API learns from managed fields which labels and annotations were its own.
_PROPAGATED = "sandbox.bastion.cluster.x-k8s.io/propagated"


@dataclass(frozen=True)
class Replicas:
    owner: Json
    count: int
    labels: Json
    annotations: Json
    machine_spec: Json
    template: Json | None  # The AzureMachineTemplate. Without it, no Machine is created.
    surge: int = 1
    zones: Sequence[str] = ()  # To spread over, when the spec names no failure domain.
    in_sets: bool = False  # Whether Machines are named after the MachineSet that they would have.

    @property
    def revision(self) -> str:
        """Changes when the Machines must be replaced."""
        fields = ("infrastructureRef", "bootstrap", "failureDomain", "version")
        text = json.dumps([self.machine_spec.get(field) for field in fields], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:10]


async def converge(world: World, wanted: Replicas) -> Json:
    """Take the next step towards the wanted Machines, and return their owner's replica counts."""
    machines = world.owned_by(world.kinds.machine, wanted.owner)
    live = [machine for machine in machines if not deleting(machine)]
    current = [machine for machine in live if labels(machine).get(_REVISION) == wanted.revision]
    old = [machine for machine in live if machine not in current]
    kept, surplus = current[: wanted.count], current[wanted.count :]

    for machine in kept:
        infrastructure = world.follow(AZURE_MACHINE, machine["spec"]["infrastructureRef"])
        for obj in filter(None, (machine, infrastructure)):
            async with world.edit(obj) as draft:
                _propagate(wanted, draft)

    # Without surge, delete all old Machines at once. With it, delete one for each new Node.
    still_needed = wanted.count - _nodes(kept) if wanted.surge else 0
    await world.delete(*surplus, *old[still_needed:])

    # A Machine that is being deleted still counts against the limit.
    room = wanted.count + (wanted.surge if old else 0) - len(machines)
    if wanted.template is not None:
        prefix = name_of(wanted.owner) + (f"-{wanted.revision[:5]}" if wanted.in_sets else "")
        for _ in range(min(room, wanted.count - len(kept))):
            kept.append(await create(world, wanted, prefix, kept))

    updated = "updatedReplicas" if world.kinds.v1beta1 else "upToDateReplicas"
    return {
        "observedGeneration": wanted.owner["metadata"]["generation"],
        "replicas": len(machines),
        "readyReplicas": _nodes(live),
        "availableReplicas": _nodes(live),
        updated: len(current),
    }


async def delete_all(world: World, owner: Json, finalizer: str) -> None:
    """Delete an owner's Machines, and remove its finalizer once they are gone."""
    if machines := world.owned_by(world.kinds.machine, owner):
        await world.delete(*machines)
    else:
        await world.release(owner, finalizer)


async def create(world: World, wanted: Replicas, prefix: str, siblings: list[Json]) -> Json:
    """Make one Machine, and its AzureMachine from the template."""
    template = wanted.template
    assert template is not None
    name = f"{prefix[:57].rstrip('-.')}-{secrets.token_hex(3)[:5]}"
    metadata = {"namespace": world.namespace, "name": name}

    blueprint = copy.deepcopy(template["spec"]["template"])
    infrastructure = AZURE_MACHINE.manifest(
        blueprint.get("metadata", {}) | metadata, spec=blueprint["spec"]
    )
    if "metadata" in template:
        infrastructure["metadata"]["annotations"] = annotations(infrastructure) | {
            "cluster.x-k8s.io/cloned-from-name": name_of(template),
            "cluster.x-k8s.io/cloned-from-groupkind": (
                f"{AZURE_MACHINE_TEMPLATE.name}.{AZURE_MACHINE_TEMPLATE.group}"
            ),
        }
    add_owner(infrastructure, wanted.owner)
    _propagate(wanted, infrastructure)

    spec = wanted.machine_spec | {"infrastructureRef": world.kinds.ref(AZURE_MACHINE, name)}
    if wanted.zones:
        taken = Counter(sibling["spec"].get("failureDomain") for sibling in siblings)
        spec.setdefault("failureDomain", min(wanted.zones, key=lambda zone: taken[zone]))
    machine = world.kinds.machine.manifest(metadata, spec=spec)
    add_owner(machine, wanted.owner, controller=True)
    _propagate(wanted, machine)

    await world.create(infrastructure)
    try:
        return await world.create(machine)
    except Exception:
        await world.delete(infrastructure)
        raise


def _nodes(machines: list[Json]) -> int:
    return sum(bool(dig(machine, "status", "nodeRef")) for machine in machines)


def _propagate(wanted: Replicas, obj: Json) -> None:
    before = json.loads(annotations(obj).get(_PROPAGATED, "{}"))
    now = {
        "labels": wanted.labels | {_REVISION: wanted.revision},
        "annotations": wanted.annotations,
    }
    for field, values in now.items():
        present = obj["metadata"].get(field) or {}
        others = {key: value for key, value in present.items() if key not in before.get(field, ())}
        obj["metadata"][field] = others | values
    keys = {field: sorted(values) for field, values in now.items()}
    obj["metadata"]["annotations"][_PROPAGATED] = json.dumps(keys)
