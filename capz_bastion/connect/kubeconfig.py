"""A kubeconfig that reaches a workload cluster's API server through a tunnel."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import yaml

from capz_bastion.api.raw import Json
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import SECRET
from capz_bastion.connect import sanitize
from capz_bastion.connect.processes import LOOPBACK
from capz_bastion.errors import BastionError
from capz_bastion.model.capi import Secret
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason

# Only these are copied. With any other, the Secret could run a program or read a local file.
_INLINE_CREDENTIALS = ("client-certificate-data", "client-key-data", "token")


@dataclass(frozen=True)
class ApiServer:
    address: str
    port: int
    tls_name: str
    ca_data: str
    login: dict[str, str] = field(repr=False)

    @classmethod
    async def read(cls, kube: Kube, owner: ClusterKey) -> Self:
        name = f"{owner.cluster}-kubeconfig"
        try:
            secret = await kube.get(SECRET, owner.namespace, name)
        except Forbidden:
            cause = f"--api needs to read Secret {name}, which the on-call role doesn't allow"
            fix = "ask for `get` on it, or tunnel to a control plane machine with --port 6443"
            raise Forbidden(Reason.KUBERNETES_FORBIDDEN, cause, fix) from None
        if secret is None:
            cause = f"there is no Secret {name} in namespace {owner.namespace}"
            fix = "wait until the control plane has started"
            raise BastionError(Reason.NO_KUBECONFIG, cause, fix)
        return cls.of(secret)

    @classmethod
    def of(cls, secret: Secret) -> Self:
        try:
            config = yaml.safe_load(secret.decoded("value"))
            context = _named(config, "context", config["current-context"])
            cluster = _named(config, "cluster", context["cluster"])
            user = _named(config, "user", context["user"])
            url = urlsplit(cluster["server"])
            address = sanitize.address(url.hostname)
            tls_name = sanitize.address(cluster.get("tls-server-name") or address)
            login = {key: str(user[key]) for key in _INLINE_CREDENTIALS if key in user}
            if login and url.scheme == "https":
                ca_data = str(cluster["certificate-authority-data"])
                return cls(address, url.port or 443, tls_name, ca_data, login)
        except (LookupError, TypeError, ValueError, AttributeError, yaml.YAMLError):
            pass  # Never show this error: its text may quote a private key.
        cause = "the cluster's kubeconfig Secret lacks an HTTPS server, a CA or an inline login"
        fix = "tunnel to a control plane machine's port 6443"
        raise BastionError(Reason.NO_KUBECONFIG, cause, fix)

    @contextmanager
    def kubeconfig(self, path: Path, name: str, local_port: int) -> Iterator[None]:
        """Write a kubeconfig that points at the local port, and delete it on exit."""
        cluster = {
            "server": f"https://{LOOPBACK}:{local_port}",
            "tls-server-name": self.tls_name,
            "certificate-authority-data": self.ca_data,
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": self.login}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            cause, fix = f"can't create {path}: {error.strerror}", "name a file that doesn't exist"
            raise BastionError(Reason.UNWRITABLE, cause, fix, "--write-kubeconfig") from None
        try:
            with os.fdopen(descriptor, "w") as file:
                yaml.safe_dump(config, file)
            yield
        finally:
            path.unlink(missing_ok=True)


def _named(config: Json, kind: str, name: str) -> Json:
    return dict({entry["name"]: entry[kind] for entry in config[f"{kind}s"]}[name])
