"""Run a real controller-runtime program and its webhooks against a Lab."""

import asyncio
import base64
import socket
from contextlib import contextmanager

import yaml

from capz_bastion.sandbox.processes import Child, free_port
from capz_bastion.sandbox.standin.kinds import CRD
from tests.support.proxy import certificate_for

LOOPBACK = "127.0.0.1"


class Manager:
    def __init__(self, lab, name):
        self._lab, self._port = lab, free_port()
        self._certificates = lab.directory / f"{name}-webhook"
        self._certificates.mkdir(mode=0o700)
        certificate_for(LOOPBACK, certificate := self._certificates / "tls.crt")
        self._authority = base64.b64encode(certificate.read_bytes()).decode()
        self.log = lab.directory / f"{name}.log"

    @contextmanager
    def running(self, program, *flags, env=None):
        """It gets no environment but `env`."""
        lab = self._lab
        command = [
            program,
            f"--webhook-port={self._port}",
            f"--webhook-cert-dir={self._certificates}",
            "--health-addr=0",
            *flags,
        ]
        env = {"KUBECONFIG": str(lab.sandbox.kubeconfig), **(env or {})}
        child = lab.run(Child.start(command, self.log, env=env))
        try:
            lab.run(child.wait_until(lambda: asyncio.to_thread(_listens, self._port)))
            yield self
        finally:
            lab.run(child.stop())

    def client_config(self, path):
        return {"url": f"https://{LOOPBACK}:{self._port}{path}", "caBundle": self._authority}

    def install_conversions(self, patches):
        for path in patches:
            patch = yaml.safe_load(path.read_text())
            self._redirect(patch["spec"]["conversion"]["webhook"])
            crd = CRD.path(name=patch["metadata"]["name"])
            self._lab.run(self._lab.kube.request("PATCH", crd, patch))

    def install_webhooks(self, manifests):
        """The release's own, with a URL in place of each Service."""
        for manifest in yaml.safe_load_all(manifests.read_text()):
            manifest["metadata"]["name"] = f"{self.log.stem}-{manifest['metadata']['name']}"
            for webhook in manifest["webhooks"]:
                self._redirect(webhook)
            self._lab.run(self._lab.kube.create(manifest))

    def _redirect(self, webhook):
        webhook["clientConfig"] = self.client_config(webhook["clientConfig"]["service"]["path"])


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
