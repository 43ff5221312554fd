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
