"""Real systemd, cloud-init and sshd, booted from what the controller writes.

The guests run in namespaces, and not under qemu, which takes minutes for each boot without KVM.
"""

import pytest

from tests.boot.images import IMAGES
from tests.boot.scene import Scene
from tests.support import debian


@pytest.fixture(scope="session", autouse=True)
def _can_boot():
    debian.skip_without({"systemd-nspawn": "systemd-container", "ip": "iproute2"})


@pytest.fixture(autouse=True)
def _controller_logs_no_error(lab):
    """`lab` checks that."""


@pytest.fixture(scope="session", params=IMAGES)
def image(request):
    IMAGES[request.param].tree()
    return IMAGES[request.param]


@pytest.fixture(scope="module")
def scene(shared_lab, image, tmp_path_factory):
    with Scene(shared_lab, tmp_path_factory.mktemp("scene"), image) as scene:
        yield scene
