"""Run Cluster API's own programs against a Lab."""

import subprocess
from contextlib import contextmanager

import yaml

from tests.support.flavors import UPSTREAM
from tests.support.lab import PATIENCE, Lab
from tests.support.managers import Manager


@contextmanager
def management_cluster(directory, binaries, provider_crds=None, **options):
    """A Lab in which the real controller and its webhooks do Cluster API's half."""
    provider_crds = provider_crds or (UPSTREAM and UPSTREAM / "crds")
    crds = _gather_crds(directory / "crds", binaries, provider_crds)
    flags = ("--diagnostics-address=0", "--feature-gates=ClusterTopology=true")
    with (
        Lab(directory, capi=False, crds=crds, **options) as lab,
        Manager(lab, "cluster-api").running(binaries / "manager", *flags) as manager,
    ):
        manager.install_conversions((binaries / "config/crd/patches").glob("webhook_in_*.yaml"))
        manager.install_webhooks(binaries / "config/webhook/manifests.yaml")
        yield lab


class Clusterctl:
    """With a home of its own, no version check, and no kubeconfig but those that it is given."""

    def __init__(self, binaries, home):
        home.mkdir()
        self._program, self._config = binaries / "clusterctl", home / "clusterctl.yaml"
        self._env = {
            "HOME": str(home),
            "XDG_CONFIG_HOME": str(home),
            "XDG_CONFIG_DIRS": str(home),
            "KUBECONFIG": str(home / "no-kubeconfig"),
            "CLUSTERCTL_DISABLE_VERSIONCHECK": "true",
            "GOPROXY": "off",
        }
        self.configure(providers=[])

    def configure(self, **settings):
        self._config.write_text(yaml.safe_dump(settings))

    def __call__(self, *arguments, **variables):
        command = [self._program, "--config", self._config, *arguments]
        env = variables | self._env
        try:
            return subprocess.run(
                command, env=env, capture_output=True, text=True, timeout=2 * PATIENCE
            )
        except subprocess.TimeoutExpired as error:
            # It retries a refused write for minutes, and says why only in its log.
            raise AssertionError((error.stderr or b"").decode()[-4000:]) from error


def _gather_crds(folder, binaries, provider_crds):
    folder.mkdir(parents=True)
    of_capz = provider_crds.glob("infrastructure.*.yaml") if provider_crds else ()
    for path in (*of_capz, *(binaries / "config/crd/bases").glob("*.yaml")):
        (folder / path.name).symlink_to(path)
    return folder
