"""Calling the planner directly, for a default cluster. `tests/support/memory` runs whole passes."""

from datetime import UTC, datetime

from hypothesis import HealthCheck, settings

from capz_bastion.api.parse import parse
from capz_bastion.api.spec import BastionConfig
from capz_bastion.model.capi import AzureCluster
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.preview.assumptions import Assumptions, as_built

seeded = settings(
    derandomize=True, deadline=None, max_examples=100, suppress_health_check=[HealthCheck.too_slow]
)

AZURE_CLUSTER, _ = as_built(
    {"metadata": {"name": "prod"}, "spec": {"location": "eastus", "subscriptionID": "sub"}}
)
CLUSTER = AzureClusterInfo.of(AzureCluster(AZURE_CLUSTER))


def plan_input(config, **fields):
    spec, now = parse(BastionConfig, config, "spec"), datetime(2026, 1, 1, tzinfo=UTC)
    return PlanInput(ClusterKey("default", "prod"), spec, CLUSTER, now, copied=False, **fields)


def assumed_plan(config):
    """The plan for a default cluster in which nothing of ours exists."""
    return Assumptions(plan_input(config), AZURE_CLUSTER, lambda kind, name: None).plan()
