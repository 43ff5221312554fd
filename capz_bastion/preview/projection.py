"""The observed state as it would be after some steps, including those that still have to wait."""

from collections.abc import Sequence
from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.raw import Json, merged
from capz_bastion.model import ids
from capz_bastion.model.capi import JUMP_VM_KINDS
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import Step

# The property in which an NSG or a vnet lists its children of each kind.
_CHILD_LISTS = {"SecurityRule": "securityRules", "Subnet": "subnets"}


@dataclass(frozen=True)
class Projection:
    owner: ClusterKey
    observed: Observed
    steps: Sequence[Step] = ()

    def azure(self, resource_id: str) -> Json | None:
        """A top-level resource, with its rules or subnets."""
        key = resource_id.lower()
        steps = [step for step in self.steps if step.in_azure and step.lock_key == key]
        whole = next((step for step in steps if step.key == key), None)
        found = _result(whole) if whole else self.observed.azure(resource_id)
        for step in steps:
            if found and (field := _CHILD_LISTS.get(step.kind)):
                children = found["properties"].get(field) or []
                children = [child for child in children if not ids.same(child["name"], step.name)]
                children += filter(None, [_result(step)])
                found = merged(found, {"properties": {field: children}})
        return found

    def our_object(self, kind: str, name: str) -> Json | None:
        """One of the Kubernetes objects of our jump VMs."""
        for step in self.steps:
            if (step.kind, step.id) == (kind, name):
                return _result(step)
        ours = self.observed.objects(JUMP_VM_KINDS[kind], {marks.OWNER_LABEL: self.owner.cluster})
        return next((found for found in ours if found.name == name), None)


def _result(step: Step) -> Json | None:
    if step.verb == "delete":
        return None
    return {"id": step.id, "name": step.name, "properties": {}, **(step.body or {})}
