"""Run Cluster API's own programs against a Lab."""

import asyncio
import base64
import socket
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import yaml
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from capz_bastion.sandbox.processes import Child, free_port
from capz_bastion.sandbox.standin.kinds import CRD
from tests.support.flavors import UPSTREAM
from tests.support.lab import PATIENCE, Lab

LOOPBACK = "127.0.0.1"


@contextmanager
def management_cluster(directory, binaries, **options):
    """A Lab in which the real controller and its webhooks do Cluster API's half."""
    crds = _gather_crds(directory / "crds", binaries)
    with Lab(directory, capi=False, crds=crds, **options) as lab:
        port, certificates = free_port(), directory / "webhook"
        authority = _write_certificate(certificates)
        command = [
            binaries / "manager",
            f"--kubeconfig={lab.sandbox.kubeconfig}",
            f"--webhook-port={port}",
            f"--webhook-cert-dir={certificates}",
            "--diagnostics-address=0",
            "--health-addr=0",
            "--feature-gates=ClusterTopology=true",
        ]
        manager = lab.run(Child.start(command, directory / "cluster-api.log", env={}))
        try:
            lab.run(manager.wait_until(lambda: asyncio.to_thread(_listens, port)))
            _install_webhooks(lab, binaries / "config", f"https://{LOOPBACK}:{port}", authority)
            yield lab
        finally:
            lab.run(manager.stop())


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


def _gather_crds(folder, binaries):
    folder.mkdir(parents=True)
    of_capz = (UPSTREAM / "crds").glob("infrastructure.*.yaml") if UPSTREAM else ()
    for path in (*of_capz, *(binaries / "config/crd/bases").glob("*.yaml")):
        (folder / path.name).symlink_to(path)
    return folder


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _write_certificate(folder):
    """One that is its own authority. Returns it as a `caBundle`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=Cluster API webhooks")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(LOOPBACK))]), False)
        .sign(key, SHA256())
        .public_bytes(Encoding.PEM)
    )
    folder.mkdir(mode=0o700)
    (folder / "tls.crt").write_bytes(certificate)
    (folder / "tls.key").write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    return base64.b64encode(certificate).decode()


def _install_webhooks(lab, config, server, authority):
    """The release's own, with a URL in place of each Service."""

    def redirect(webhook):
        path = webhook["clientConfig"]["service"]["path"]
        webhook["clientConfig"] = {"url": server + path, "caBundle": authority}

    for path in (config / "crd/patches").glob("webhook_in_*.yaml"):
        patch = yaml.safe_load(path.read_text())
        redirect(patch["spec"]["conversion"]["webhook"])
        lab.run(lab.kube.request("PATCH", CRD.path(name=patch["metadata"]["name"]), patch))
    for manifest in yaml.safe_load_all((config / "webhook/manifests.yaml").read_text()):
        for webhook in manifest["webhooks"]:
            redirect(webhook)
        lab.run(lab.kube.create(manifest))
