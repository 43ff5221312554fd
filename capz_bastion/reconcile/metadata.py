"""Writing a Bastion's metadata: its inventory, finalizer, owner and labels."""

import logging
from collections.abc import Collection

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.inventory import AzureAccess, Inventory
from capz_bastion.api.raw import Json, merged
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import BASTION
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.action import Decision

log = logging.getLogger(__name__)


def next_inventory(
    bastion: Bastion,
    decision: Decision,
    access: AzureAccess | None,
    writes_in_flight: Collection[str],
) -> Inventory | None:
    """The inventory to store before the plan runs, or None if no spec has been built yet."""
    if (plan := decision.plan) is None:
        return None
    before = bastion.inventory
    if not (last_good_spec := before.spec if decision.error else decision.spec):
        return None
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
    kube: Kube, objects: ClusterObjects, bastion: Bastion, inventory: Inventory | None
) -> Bastion:
    """Writes only if something changed. Returns the Bastion as it is stored afterwards."""
    changes: Json = {}
    if objects.cluster:
        changes["ownerReferences"] = bastion.owners_with([objects.cluster.reference])
        changes["labels"] = {
            marks.CLUSTER_NAME: objects.owner.cluster,
            marks.WATCH_FILTER: objects.watch_filter,
        }
    if inventory:
        changes["annotations"] = {marks.RECORD: inventory.encode()}
    if inventory and inventory.entries:
        changes["finalizers"] = bastion.finalizers_with_ours
    if merged(bastion["metadata"], changes) == bastion["metadata"]:
        return bastion
    return await kube.patch(BASTION, bastion, {"metadata": changes})


async def remove_finalizer(kube: Kube, bastion: Bastion) -> Bastion:
    if not bastion.has_our_finalizer:
        return bastion
    changes = {"metadata": {"finalizers": bastion.finalizers_without_ours}}
    released = await kube.patch(BASTION, bastion, changes)
    log.info("removed our finalizer from Bastion %s", bastion.name)
    return released
