import shutil
from contextlib import ExitStack

import pytest

from capz_bastion.install.manifests import NAMESPACE
from tests.image.build import build
from tests.image.pod import LEASE, Pod, publish_authorities
from tests.support import debian
from tests.support.lab import refusals


@pytest.fixture(scope="session", autouse=True)
def _requirements():
    """Automatic, so that it skips before a sandbox starts."""
    debian.skip_without({"buildah": "buildah", "crun": "crun"})


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    built = build(tmp_path_factory.mktemp("image"))
    yield built
    shutil.rmtree(built.root)


@pytest.fixture(scope="session")
def lab(shared_lab):
    """Without the usual controller, so that only a container can do the work."""
    shared_lab.stop_controller()
    publish_authorities(shared_lab)
    return shared_lab


@pytest.fixture
def start_pod(image, lab, tmp_path):
    """Starts a Pod for the length of the test. None may log a traceback or a refusal."""
    pods = []
    with ExitStack() as stack:

        def start(**changes):
            pods.append(stack.enter_context(Pod(lab, image, tmp_path, **changes)))
            return pods[-1]

        yield start
    # A container that was killed still holds the Lease, and the next test would wait for it.
    lab.run(lab.kube.request("DELETE", LEASE.path(NAMESPACE)))
    for pod in pods:
        print(pod.log[-20_000:])
        assert "Traceback" not in pod.log
        assert refusals(pod.log) == []


@pytest.fixture
def run_in_pod(start_pod):
    """The exit status and the output of another command, under the Pod's restrictions."""

    def run(*command):
        pod = start_pod(command=command, args=[])
        return pod.wait(), pod.log

    return run
