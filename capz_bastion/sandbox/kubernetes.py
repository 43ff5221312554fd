"""A real etcd, API server and garbage collector on loopback, tuned for speed, not durability."""

import os
import secrets
import shutil
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import aiohttp
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from capz_bastion.sandbox.binaries import Binaries
from capz_bastion.sandbox.people import People
from capz_bastion.sandbox.processes import Child, PortTaken, free_port

_PORT_ATTEMPTS = 5
_PROBE_TIMEOUT = aiohttp.ClientTimeout(total=5)
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {
            "level": "Metadata",
            "userGroups": ["system:serviceaccounts"],
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        }
    ],
}


class Kubernetes:
    """The processes and their credentials. What the API server holds is up to the caller."""

    def __init__(self, directory: Path, binaries: Binaries, audit_log: Path | None = None) -> None:
        self._audit_log = audit_log
        self._logs = directory
        self._state = directory / "kubernetes"
        self._binaries = binaries
        self._children: dict[str, Child] = {}
        self._etcd_port = self._port = 0
        self.token = secrets.token_urlsafe()
        self.people = People()
        self.ca_file = self._state / "apiserver.crt"
        self.kubeconfig = directory / "kubeconfig"

    @property
    def server(self) -> str:
        return f"https://127.0.0.1:{self._port}"

    async def start(self) -> None:
        # The fake Azure starts empty, so the objects of an earlier run must not come back.
        shutil.rmtree(self._state / "etcd", ignore_errors=True)
        self._state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._write_credentials()
        self.people.start(self._state / "people.yaml")
        await _on_a_free_port(self._start_etcd)
        await _on_a_free_port(self._start_api_server)
        self.write_kubeconfig(self.kubeconfig, self.token)

    async def start_garbage_collector(self) -> None:
        """Call this once the CRDs are in: it looks for new kinds only every 30 seconds."""
        await self._run(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=garbagecollector,namespace",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        )

    async def restart_api_server(self) -> None:
        await self._children.pop("kube-apiserver").stop()
        await self._start_api_server(self._port)

    async def stop(self) -> None:
        while self._children:
            await self._children.popitem()[1].stop()
        self.people.stop()
        shutil.rmtree(self._state / "etcd", ignore_errors=True)

    def write_kubeconfig(self, path: Path, token: str, namespace: str = "default") -> None:
        cluster = {"server": self.server, "certificate-authority": str(self.ca_file)}
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": context}],
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))

    def _write_credentials(self) -> None:
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self._state / "service-accounts.key").write_bytes(key)
        (self._state / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")

    async def _start_etcd(self, port: int) -> None:
        self._etcd_port = port
        url, name = f"http://127.0.0.1:{port}", secrets.token_hex(8)

        async def ready() -> bool:
            # Check the name, in case another sandbox's etcd took the port first.
            with suppress(aiohttp.ClientError, OSError):
                async with aiohttp.request(
                    "POST", f"{url}/v3/cluster/member/list", json={}, timeout=_PROBE_TIMEOUT
                ) as response:
                    return name in await response.text()
            return False

        etcd = await self._run(
            "etcd",
            f"--name={name}",
            f"--data-dir={self._state / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            "--listen-peer-urls=http://127.0.0.1:0",
            "--unsafe-no-fsync",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        )
        await etcd.wait_until(ready)

    async def _start_api_server(self, port: int) -> None:
        self._port = port

        async def ready() -> bool:
            with suppress(aiohttp.ClientError, OSError):
                trust = ssl.create_default_context(cafile=self.ca_file)
                async with (
                    aiohttp.ClientSession(timeout=_PROBE_TIMEOUT) as http,
                    http.get(
                        f"{self.server}/readyz",
                        headers={"Authorization": f"Bearer {self.token}"},
                        ssl=trust,
                    ) as response,
                ):
                    return response.ok
            return False

        api_server = await self._run(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            f"--cert-dir={self._state}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--token-auth-file={self._state / 'tokens.csv'}",
            f"--authentication-token-webhook-config-file={self._state / 'people.yaml'}",
            "--authentication-token-webhook-version=v1",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            f"--service-account-key-file={self._state / 'service-accounts.key'}",
            f"--service-account-signing-key-file={self._state / 'service-accounts.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
            *self._audit_flags(),
        )
        await api_server.wait_until(ready)

    def _audit_flags(self) -> list[str]:
        if self._audit_log is None:
            return []
        policy = self._state / "audit.yaml"
        policy.write_text(yaml.safe_dump(_AUDIT_POLICY))
        # Readers follow it by offset, so it must not be rotated.
        log = [f"--audit-log-path={self._audit_log}", "--audit-log-maxsize=100000"]
        return [f"--audit-policy-file={policy}", *log]

    async def _run(self, program: str, *flags: str) -> Child:
        # Pass almost no environment: etcd takes settings from it, and Go would honour a proxy.
        env = {name: value for name, value in os.environ.items() if name == "GOGC"}
        command = [str(self._binaries.path(program)), *flags]
        child = await Child.start(command, self._logs / f"{program}.log", env=env)
        self._children[program] = child
        return child


async def _on_a_free_port(start: Callable[[int], Awaitable[None]]) -> None:
    for _ in range(_PORT_ATTEMPTS - 1):
        with suppress(PortTaken):
            return await start(free_port())
    return await start(free_port())
