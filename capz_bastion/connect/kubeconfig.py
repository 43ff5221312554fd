"""A kubeconfig that reaches a workload cluster's API server through a tunnel."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import yaml

from capz_bastion.api.raw import Json, dig
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import CLUSTER, SECRET
from capz_bastion.connect import sanitize
from capz_bastion.connect.own_login import OwnKubeconfig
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
    login: Json = field(repr=False)
    namespace: str = ""
    # The user's own context that it is from, or "" if it is from the cluster's admin Secret.
    own_context: str = ""

    @classmethod
    async def find(cls, kube: Kube, owner: ClusterKey, files: list[Path]) -> Self:
        """From the admin Secret, or if the user may not read that, from their own kubeconfig."""
        try:
            return await cls.read(kube, owner)
        except Forbidden:
            cluster, own = (
                await kube.get(CLUSTER, owner.namespace, owner.cluster),
                OwnKubeconfig(files),
            )
            endpoint = dig(cluster or {}, "spec", "controlPlaneEndpoint") or {}
            names = list(own.contexts_for(endpoint.get("host", ""), endpoint.get("port", 6443)))
            if not names:
                raise
        if len(names) > 1:
            cause = f"several of your contexts lead to {owner}: {', '.join(names)}"
            raise BastionError(Reason.AMBIGUOUS, cause, "name one", "--workload-context")
        return cls.of_own(own, names[0])

    @classmethod
    def of_own(cls, own: OwnKubeconfig, context: str) -> Self:
        """The login is the user's own, so it is copied whole, with any plugin that it runs."""
        cluster, user, namespace = own.resolve(context)
        try:
            address, port, tls_name = _locate(cluster)
        except (KeyError, ValueError, BastionError):
            cause, fix = f"context {context!r} has no HTTPS server", "correct its cluster"
            raise BastionError(Reason.NO_KUBECONFIG, cause, fix, "--workload-context") from None
        ca_data = cluster.get("certificate-authority-data") or ""
        return cls(address, port, tls_name, ca_data, user, namespace, context)

    @classmethod
    async def read(cls, kube: Kube, owner: ClusterKey) -> Self:
        name = f"{owner.cluster}-kubeconfig"
        try:
            secret = await kube.get(SECRET, owner.namespace, name)
        except Forbidden as error:
            if error.reason != Reason.KUBERNETES_FORBIDDEN:
                raise
            cause = f"--api needs to read Secret {name}, which the on-call role doesn't allow"
            fix = "name your own credentials with --workload-context or --workload-kubeconfig"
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
            login = {key: str(user[key]) for key in _INLINE_CREDENTIALS if key in user}
            if login:
                return cls(*_locate(cluster), str(cluster["certificate-authority-data"]), login)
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
            **({"certificate-authority-data": self.ca_data} if self.ca_data else {}),
        }
        context = {"cluster": name, "user": name}
        context |= {"namespace": self.namespace} if self.namespace else {}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": self.login}],
            "contexts": [{"name": name, "context": context}],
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


def _locate(cluster: Json) -> tuple[str, int, str]:
    """The server's address and port, and the name in its certificate."""
    url = urlsplit(cluster["server"])
    if url.scheme != "https":
        raise ValueError("not HTTPS")
    address = sanitize.address(url.hostname)
    return address, url.port or 443, sanitize.address(cluster.get("tls-server-name") or address)


def _named(config: Json, kind: str, name: str) -> Json:
    return dict({entry["name"]: entry[kind] for entry in config[f"{kind}s"]}[name])
