"""Running the planner on literals."""

from datetime import UTC, datetime

from hypothesis import HealthCheck, settings

from capz_bastion.api.parse import parse
from capz_bastion.api.spec import Union
from capz_bastion.model.cluster_info import Cluster
from capz_bastion.model.names import Owner
from capz_bastion.planner.inputs import Subject
from capz_bastion.preview.assumptions import Assumptions, as_built

seeded = settings(
    derandomize=True, deadline=None, max_examples=100, suppress_health_check=[HealthCheck.too_slow]
)

AZURE_CLUSTER, _ = as_built(
    {"metadata": {"name": "prod"}, "spec": {"location": "eastus", "subscriptionID": "sub"}}
)
CLUSTER = Cluster.of(AZURE_CLUSTER)


def subject_of(union, **fields):
    spec, now = parse(Union, union, "spec"), datetime(2026, 1, 1, tzinfo=UTC)
    return Subject(Owner("default", "prod"), spec, CLUSTER, now, copied=False, **fields)


def assumed_plan(union):
    """The plan for a default cluster in which nothing of ours exists."""
    return Assumptions(subject_of(union), AZURE_CLUSTER, lambda kind, name: None).plan()
