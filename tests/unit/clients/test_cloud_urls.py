"""Which links count as Resource Manager's, however a host and its default port are spelt."""

import pytest

from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.errors import BastionError
from capz_bastion.model.capi import PUBLIC_CLOUD


@pytest.mark.parametrize(
    "home", ["https://arm.test", "https://arm.test:443", "https://ARM.test:443/"]
)
def test_the_default_port_may_be_written_on_either_side(home):
    cloud = CloudUrls(home).cloud(PUBLIC_CLOUD)
    ours = [f"{cloud.endpoint}/a", "https://arm.test/a", "https://west.arm.test:443/a"]
    others = [
        "https://arm.test:444",
        "http://arm.test:443",
        "https://xarm.test",
        "https://arm.test:x",
    ]
    others += ["https://arm.test@other.test", "https://other.test\\.arm.test", "/a"]
    assert list(filter(cloud.is_home_of, ours + others)) == ours


def test_another_port_has_to_match():
    cloud = CloudUrls("https://[::1]:8443").cloud(PUBLIC_CLOUD)
    assert cloud.is_home_of("https://[::1]:8443/a")
    assert not cloud.is_home_of("https://[::1]/a")


@pytest.mark.parametrize("url", ["https://arm.test:https", "https://", "https://[::1"])
def test_a_malformed_endpoint_names_its_flag(url):
    with pytest.raises(BastionError, match=r"--arm-endpoint: .*host or port"):
        CloudUrls(url)
