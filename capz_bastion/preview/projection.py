"""The world as it is, and as it will be once all of a plan's steps, waiting ones too, are done."""

from collections.abc import Sequence
from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.raw import Json
from capz_bastion.model import ids
from capz_bastion.model.capi import (
    JUMP_VM_KINDS,
)
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.untyped import children, name_of
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import Step

_COLLECTIONS = {"SecurityRule": "securityRules", "Subnet": "subnets"}


@dataclass(frozen=True)
class State:
    """What has been observed, with some steps taken."""

    owner: ClusterKey
    world: Observed
    steps: Sequence[Step] = ()

    def azure(self, resource_id: str) -> Json | None:
        """A top-level resource, with its rules or subnets."""
        key = resource_id.lower()
        steps = [step for step in self.steps if step.in_azure and step.lock_key == key]
        whole = next((step for step in steps if step.key == key), None)
        found = _result(whole) if whole else self.world.azure(resource_id)
        for step in steps:
            if found and (collection := _COLLECTIONS.get(step.kind)):
                items = [
                    c for c in children(found, collection) if not ids.same(c["name"], step.name)
                ]
                items += filter(None, [_result(step)])
                found = found | {"properties": found["properties"] | {collection: items}}
        return found

    def our_object(self, kind: str, name: str) -> Json | None:
        for step in self.steps:
            if (step.kind, step.id) == (kind, name):
                return _result(step)
        ours = self.world.objects(JUMP_VM_KINDS[kind], {marks.OWNER_LABEL: self.owner.cluster})
        return next((found for found in ours if name_of(found) == name), None)


def _result(step: Step) -> Json | None:
    if step.verb == "delete":
        return None
    return {"id": step.id, "name": step.name, "properties": {}, **(step.body or {})}
