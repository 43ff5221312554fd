"""A live cluster's objects as they would be once a set has written its Bastion."""

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import merged
from capz_bastion.errors import Finding
from capz_bastion.planner.sets.planner import SetStep
from capz_bastion.preview.desired import FUTURE
from capz_bastion.preview.edits import NOT_YET_CREATED, EditedCluster
from capz_bastion.preview.reach import Reach
from capz_bastion.preview.sets.outcomes import SetOutcome
from capz_bastion.reasons import Reason


def apply_reach(edited: EditedCluster, outcome: SetOutcome, reach: Reach) -> None:
    objects, name = edited.objects, outcome.report.name
    live = next((found for found in objects.bastions if found.name == reach.bastion), None)
    if (spec := outcome.specs.get(reach.cluster)) is not None:
        step = SetStep("update", reach.cluster, reach.bastion, name, "", spec)
        written = step.body(live or Bastion(NOT_YET_CREATED))
        edited.objects = objects.with_bastion(written)
        if predecessor := edited.objects.predecessor:
            rest = edited.objects.without_bastion(predecessor.name)
            edited.objects = rest.with_bastion(_inheriting(written, predecessor))
        manifest = edited.written.pop(reach.bastion, None)
        if manifest and live and live.raw_spec != written.raw_spec:
            cause = f"set {name} writes this Bastion, and would undo the edit"
            fix = f"edit the set, or first remove the Bastion's label {marks.SET}"
            edited.warnings.append(manifest.locate(Finding(Reason.CONFLICT, cause, fix, "spec")))
        edited.from_sets[reach.bastion] = outcome.source.claim
    elif live and reach.outcome == "handOver":
        _hand_over(edited, live)
    elif live and reach.outcome == "prune":
        deleted = merged(live, {"metadata": {"deletionTimestamp": FUTURE}})
        edited.objects = objects.with_bastion(Bastion(deleted))
        edited.from_sets[reach.bastion] = outcome.source.label
    elif live:
        edited.from_sets[reach.bastion] = outcome.source.label


def _hand_over(edited: EditedCluster, leaving: Bastion) -> None:
    """The cluster's own Bastion inherits the inventory. Another set only changes the label."""
    objects = edited.objects.without_bastion(leaving.name)
    if (successor := objects.active) and not successor.set_name:
        edited.objects = objects.with_bastion(_inheriting(successor, leaving))


def _inheriting(successor: Bastion, predecessor: Bastion) -> Bastion:
    if successor.has_inventory:
        return successor
    inherited = {marks.RECORD: predecessor.annotations.get(marks.RECORD)}
    return Bastion(merged(successor, {"metadata": {"annotations": inherited}}))
