"""What a pass does with a Bastion, for each state of the Kubernetes objects."""

import pytest

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.inventory import Inventory
from capz_bastion.api.raw import merged
from capz_bastion.model.capi import AzureCluster, Cluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.action import Action, choose_action

DELETING = {"metadata": {"deletionTimestamp": "2026-01-03T00:00:00Z"}}
OLDER = {"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}}


def annotated(name, value=""):
    return {"metadata": {"annotations": {name: value}}}


# Each state is a change to one of the objects. `other` is a second Bastion of the cluster.
STATES = {
    "deleted": ("bastion", DELETING),
    "Orphan": ("bastion", {"spec": {"deletionPolicy": "Orphan"}}),
    "moved": ("bastion", annotated(marks.DELETE_FOR_MOVE)),
    "paused": ("bastion", annotated(marks.PAUSED)),
    "has an inventory": ("bastion", annotated(marks.RECORD, Inventory().encode())),
    "damaged inventory": ("bastion", annotated(marks.RECORD, "{")),
    "built by CAPZ": (
        "bastion",
        annotated(marks.SOURCE) | {"spec": {"azureBastion": {"sku": "Basic"}}},
    ),
    "Cluster deleted": ("cluster", DELETING),
    "Cluster paused": ("cluster", {"spec": {"paused": True}}),
    "AzureCluster paused": ("azure_cluster", annotated(marks.PAUSED)),
    "other is older": ("other", OLDER),
    "other is newer": ("other", {"metadata": {"creationTimestamp": "2026-01-03T00:00:00Z"}}),
    "other has an inventory": ("other", annotated(marks.RECORD, Inventory().encode())),
}


@pytest.mark.parametrize(
    ("states", "action"),
    [
        ("", Action.BUILD),
        ("Orphan", Action.BUILD),
        # Removal
        ("deleted", Action.REMOVE),
        ("Cluster deleted", Action.REMOVE),
        ("deleted, Orphan", Action.ORPHAN),
        ("Cluster deleted, Orphan", Action.ORPHAN),
        ("deleted, moved", Action.RELEASE),
        # A pause holds back whatever would write to Azure, and nothing else.
        ("paused", Action.PAUSE),
        ("moved", Action.PAUSE),
        ("Cluster paused", Action.PAUSE),
        ("AzureCluster paused", Action.PAUSE),
        ("Cluster paused, deleted", Action.PAUSE),
        ("Cluster paused, deleted, Orphan", Action.PAUSE),
        ("Cluster paused, deleted, moved", Action.RELEASE),
        ("Cluster paused, other is older", Action.CONFLICT),
        ("Cluster paused, damaged inventory", Action.HALT),
        # Of two Bastions, the one with an inventory builds, or else the older one.
        ("other is newer", Action.BUILD),
        ("other is older", Action.CONFLICT),
        ("other is older, has an inventory", Action.BUILD),
        ("other is newer, other has an inventory", Action.CONFLICT),
        ("other is older, built by CAPZ", Action.BUILD),
        ("other is older, deleted", Action.RELEASE),
        # Without its inventory a removal would miss things, so only Orphan lets the Bastion go.
        ("damaged inventory", Action.HALT),
        ("damaged inventory, Orphan", Action.HALT),
        ("damaged inventory, deleted", Action.HALT),
        ("damaged inventory, deleted, Orphan", Action.ORPHAN),
    ],
)
def test_the_action_follows_from_the_objects(states, action):
    raw = {
        name: {"metadata": {"name": name, "creationTimestamp": "2026-01-02T00:00:00Z"}}
        for name in ("bastion", "other", "cluster", "azure_cluster")
    }
    for name, change in (STATES[state] for state in states.split(", ") if state):
        raw[name] = merged(raw[name], change)
    bastion = Bastion(raw["bastion"])
    bastions = [bastion, Bastion(raw["other"])] if "other" in states else [bastion]
    clusters = Cluster(raw["cluster"]), AzureCluster(raw["azure_cluster"])

    objects = ClusterObjects(ClusterKey("default", "demo"), *clusters, bastions, [])

    assert choose_action(objects, bastion) is action
