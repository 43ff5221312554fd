"""Writing a Bastion's metadata: its inventory, usage, finalizer, owner and labels."""

import logging
from collections.abc import Collection

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.inventory import AzureAccess, Inventory
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, merged
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import BASTION, GRANT, Kind
from capz_bastion.errors import Stale
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.action import Decision
from capz_bastion.planner.nsg.sources import narrowed_spec
from capz_bastion.reasons import Reason

log = logging.getLogger(__name__)

# What Kubernetes allows for all of an object's annotations together.
_ANNOTATION_BYTES = 256 * 1024
# Left free for the small annotations that come and go.
_SPARE_BYTES = 512


def next_inventory(
    bastion: Bastion,
    decision: Decision,
    access: AzureAccess | None,
    writes_in_flight: Collection[str],
) -> Inventory | None:
    """The inventory to store before the plan runs, or None if nothing has been built yet."""
    if (plan := decision.plan) is None:
        return None
    before, last_good_spec = bastion.inventory, decision.spec
    if decision.error:
        last_good_spec = before.spec and narrowed_spec(before.spec, bastion.raw_spec)
    if not (last_good_spec or before.entries):
        return None
    if decision.inputs is None:
        access = before.access or access  # The new one may be why nothing could be planned.
    # A write in flight may be creating something that the plan saw as absent, so drop no entry.
    kept = before.entries if writes_in_flight else []
    entries = {entry.key: entry for entry in (*kept, *plan.entries)}
    return Inventory.model_construct(
        spec=last_good_spec,
        access=access,
        entries=[entries[key] for key in sorted(entries)],
        tags=list(plan.tags),
        replacements=plan.replacements,
    )


async def save_metadata(
    kube: Kube,
    objects: ClusterObjects,
    bastion: Bastion,
    inventory: Inventory | None,
    decision: Decision | None = None,
) -> Bastion:
    """Writes only if something changed. Returns the Bastion as it is stored afterwards."""
    changes: Json = {"annotations": {}}
    if decision and decision.plan and decision.inputs:
        usage = decision.plan.usage
        changes["annotations"][marks.USAGE] = usage.encode() if usage else None
    if objects.cluster:
        changes["ownerReferences"] = bastion.owners_with([objects.cluster.reference])
        changes["labels"] = {
            marks.CLUSTER_NAME: objects.owner.cluster,
            marks.WATCH_FILTER: objects.watch_filter,
        }
    if inventory:
        changes["annotations"][marks.RECORD] = _encoded_to_fit(bastion, inventory)
    if inventory and inventory.entries and not bastion.deleting:
        changes["finalizers"] = bastion.finalizers_with_ours
    if merged(bastion["metadata"], changes) == bastion["metadata"]:
        return bastion
    return await kube.patch(BASTION, bastion, {"metadata": changes})


def _encoded_to_fit(bastion: Bastion, inventory: Inventory) -> str:
    """The entries matter more than the last good spec, which is left out if there is no room."""
    annotations = bastion.annotations | {marks.RECORD: inventory.encode()}
    size = sum(len((key + text).encode()) for key, text in annotations.items())
    if size <= _ANNOTATION_BYTES - _SPARE_BYTES:
        return annotations[marks.RECORD]
    return inventory.model_copy(update={"spec": None}).encode()


async def confirm_current(kube: Kube, read: KubeObject) -> None:
    """Raises Stale if the Bastion or grant has changed. A listing may lag behind this read."""

    def version(obj: KubeObject) -> tuple[str, int, bool, str | None]:
        return obj.uid, obj.generation, obj.deleting, obj.annotations.get(marks.RECORD)

    kind: Kind[KubeObject] = BASTION if isinstance(read, Bastion) else GRANT
    live = await kube.get(kind, read.namespace, read.name, metadata_only=True)
    if live is None or version(live) != version(read):
        raise Stale(Reason.OBJECT_CHANGED, f"{kind.name} {read.name} changed during the pass")


async def remove_finalizer(kube: Kube, bastion: Bastion) -> Bastion:
    if not bastion.has_our_finalizer:
        return bastion
    changes = {"metadata": {"finalizers": bastion.finalizers_without_ours}}
    released = await kube.patch(BASTION, bastion, changes)
    log.info("removed our finalizer from Bastion %s", bastion.name)
    return released
