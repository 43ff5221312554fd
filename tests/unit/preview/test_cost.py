"""The monthly cost that `plan` shows."""

import pytest

from tests.support.plan import (
    azure_cluster,
    bastion,
    jump,
    plan,
)


@pytest.mark.parametrize(
    ("objects", "hourly"),
    [
        ([azure_cluster(jump(replicas=2))], 2 * (0.0376 + 0.005)),
        ([azure_cluster(jump(publicIP={"enabled": False}))], 0.0376),
        ([azure_cluster({"azureBastion": {}})], 0.19 + 0.005),
        ([azure_cluster(), bastion(azureBastion={})], 0.29 + 0.005),
        ([azure_cluster({"controlPlaneNode": {}})], 0),
    ],
)
def test_the_cost_is_that_of_the_end_state(objects, hourly):
    cost = plan(*objects).bastion["cost"]
    assert (cost["monthlyBefore"], cost["monthly"]) == (0, pytest.approx(hourly * 730, abs=0.01))


def test_an_unlisted_size_has_no_price():
    text = plan(azure_cluster(jump(vmSize="Standard_M8ms")), output="text").output
    assert "1 x VM Standard_M8ms  no price known" in text
    assert "Cost: at least $3.65 a month" in text


@pytest.mark.parametrize(
    ("spec", "awake", "idle"),
    [
        (jump(onDemand={}, replicas=2), 62.20, 7.30),
        (jump(onDemand={}, publicIP={"enabled": False}), 27.45, 0),
        ({"azureBastion": {"onDemand": {}}}, 215.35, 3.65),
        (jump(), 31.10, 31.10),
    ],
)
def test_an_idle_bastion_pays_only_for_its_addresses(spec, awake, idle):
    cost = plan(azure_cluster(), bastion(**spec)).bastion["cost"]
    assert (cost["monthly"], cost["monthlyAwake"], cost["monthlyIdle"]) == (awake, awake, idle)


def test_the_idle_total_includes_the_bastions_that_never_sleep():
    objects = azure_cluster(jump(onDemand={}), "a"), azure_cluster(jump(), "b")
    assert plan(*objects).json["cost"]["monthlyIdle"] == 34.75
    text = plan(*objects, output="text").output
    assert "Cost: at least $31.10 a month awake, $3.65 idle" in text
    assert "Total cost: at least $62.20 a month awake, at least $34.75 idle" in text
