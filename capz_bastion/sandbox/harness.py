"""Start the parts of a sandbox in order, publish their addresses, and stop them again."""

import asyncio
import json
import os
import secrets
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

from capz_bastion.clients.kube.crds import install_crds
from capz_bastion.errors import BastionError
from capz_bastion.planner.access.verification import SETTLING
from capz_bastion.reasons import Reason
from capz_bastion.sandbox.azure import FakeAzure
from capz_bastion.sandbox.binaries import Binaries, ensure_binaries
from capz_bastion.sandbox.crds import stock_crds
from capz_bastion.sandbox.examples import SUBSCRIPTION_ID, identity_manifests
from capz_bastion.sandbox.kubernetes import Kubernetes
from capz_bastion.sandbox.processes import Child
from capz_bastion.sandbox.standin import StandIn
from capz_bastion.sandbox.standin.arm import Arm
from capz_bastion.sandbox.standin.kinds import CRD, Kind
from capz_bastion.sandbox.standin.kube import Kube
from capz_bastion.sandbox.standin.objects import Json, dig

_TOKEN_SECONDS = 24 * 3600


class Sandbox:
    """A management cluster and an Azure on loopback, for the length of an `async with`.

    `crds` names a folder of real CRDs. `capi=False` and `capz=False` each leave out that half of
    the stand-in. An `azure` that is passed in is already running, and is left running; otherwise
    the fake's certificate also holds `azure_hosts`. `audit_log` gets a line for each write by a
    ServiceAccount.
    """

    binaries: Binaries
    kubeconfig: Path
    kubectl: Path
    azure: FakeAzure
    env: dict[str, str]
    kube: Kube  # An administrator's client.
    controller: Child | None = None

    def __init__(
        self,
        directory: Path,
        *,
        crds: Path | None = None,
        capi_version: str = "v1beta2",
        controller: bool = True,
        azure: FakeAzure | None = None,
        capi: bool = True,
        resync: float = 30.0,
        audit_log: Path | None = None,
        capz: bool = True,
        azure_hosts: Sequence[str] = (),
    ) -> None:
        self.directory = directory.absolute()
        self.capi_version = capi_version
        self.subscription_id = SUBSCRIPTION_ID
        self._crds = stock_crds(capi_version, crds)
        self._with_controller = controller
        self._shared_azure = azure
        self._azure_hosts = azure_hosts
        self._capi, self._capz = capi, capz
        self._resync = resync
        self._audit_log = audit_log

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await self._start(stack)
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()

    async def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """A kubeconfig with the rights of an existing ServiceAccount."""
        answer = await self.kube.request(
            "POST",
            Kind("v1", "ServiceAccount").path(namespace, service_account) + "/token",
            {"spec": {"expirationSeconds": _TOKEN_SECONDS}},
        )
        path = self.directory / f"kubeconfig_{namespace}_{service_account}"
        self._kubernetes.write_kubeconfig(path, answer["status"]["token"], namespace)
        return path

    async def kubeconfig_for_user(
        self, name: str, groups: Iterable[str] = (), namespace: str = "default"
    ) -> Path:
        """A kubeconfig with a new token for a person. Earlier tokens keep the groups they had."""
        await self._wait_for_policy()
        path = self.directory / f"kubeconfig_user_{secrets.token_hex(8)}"
        token = self._kubernetes.people.issue(name, groups)
        self._kubernetes.write_kubeconfig(path, token, namespace)
        return path

    async def install_stock_crds(self) -> None:
        """Apply Cluster API's and CAPZ's CRDs as an upgrade does, which wipes our extension."""
        await asyncio.gather(*map(self._install_crd, self._crds))

    async def restart_api_server(self) -> None:
        await self._kubernetes.restart_api_server()

    def poke(self, namespace: str) -> None:
        """Make the stand-in reconcile a namespace now. Safe to call from any thread."""
        self._loop.call_soon_threadsafe(self._stand_in.poke, namespace)

    async def _start(self, stack: AsyncExitStack) -> None:
        self._loop = asyncio.get_running_loop()
        self.binaries = await ensure_binaries()
        self.kubectl = self.binaries.path("kubectl")
        self._claim_directory(stack)
        await self._start_azure(stack)
        await self._start_kubernetes(stack)

        arm = Arm(str(self.azure.endpoint), Path(self.azure.ca_file), self.azure.stand_in_token)
        stack.push_async_callback(arm.close)
        self._stand_in = await stack.enter_async_context(
            StandIn(
                self.kube,
                arm,
                capi_version=self.capi_version,
                capi=self._capi,
                capz=self._capz,
                resync=self._resync,
            )
        )

        self.env = {
            "KUBECONFIG": str(self.kubeconfig),
            "CAPZ_BASTION_ARM_ENDPOINT": self.azure.endpoint,
            "CAPZ_BASTION_AUTHORITY_HOST": self.azure.endpoint,
            "CAPZ_BASTION_AZURE_CA_FILE": str(self.azure.ca_file),
        }
        if self._with_controller:
            self.controller = await Child.start(
                [sys.executable, "-m", "capz_bastion", "run"],
                self.directory / "controller.log",
                env={**os.environ, **self.env},
            )
            stack.push_async_callback(self.controller.stop, grace=5)
            await self._wait_for_policy()
        self._announce(stack)

    async def _wait_for_policy(self) -> None:
        """The controller trusts no name on a grant that is nearly as old as the policy."""
        await asyncio.sleep(self._policy_settles_at - self._loop.time())

    def _claim_directory(self, stack: AsyncExitStack) -> None:
        import fcntl  # Windows lacks it. Imported late, so that it gets UnsupportedPlatform.

        self.directory.mkdir(parents=True, exist_ok=True)
        lock = stack.enter_context((self.directory / "sandbox.lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BastionError(
                reason=Reason.SANDBOX_RUNNING,
                cause=f"a sandbox is already running in {self.directory}",
                fix="stop it, or choose another directory",
            ) from None
        (self.directory / "sandbox.json").unlink(missing_ok=True)

    async def _start_azure(self, stack: AsyncExitStack) -> None:
        if self._shared_azure is not None:
            self.azure = self._shared_azure
            return
        (self.directory / "azure").mkdir(exist_ok=True)
        self.azure = FakeAzure(self.directory / "azure", hosts=self._azure_hosts)
        await self.azure.start()
        stack.push_async_callback(self.azure.stop)

    async def _start_kubernetes(self, stack: AsyncExitStack) -> None:
        self._kubernetes = kubernetes = Kubernetes(self.directory, self.binaries, self._audit_log)
        stack.push_async_callback(kubernetes.stop)
        await kubernetes.start()
        self.kubeconfig = kubernetes.kubeconfig
        self.kube = Kube(kubernetes.server, kubernetes.ca_file, kubernetes.token)
        stack.push_async_callback(self.kube.close)

        await self.install_stock_crds()
        await install_crds(self.kubeconfig)
        self._policy_settles_at = self._loop.time() + SETTLING.total_seconds()
        await kubernetes.start_garbage_collector()
        for manifest in identity_manifests():
            await self.kube.create(manifest)

    async def _install_crd(self, crd: Json) -> None:
        name = crd["metadata"]["name"]
        if await self.kube.get(CRD, "", name):
            await self.kube.patch(crd, crd)
        else:
            await self.kube.create(crd)
        async with asyncio.timeout(60):
            while not _established(await self.kube.get(CRD, "", name)):
                await asyncio.sleep(0.1)

    def _announce(self, stack: AsyncExitStack) -> None:
        exports = (f"export {name}={shlex.quote(value)}\n" for name, value in self.env.items())
        (self.directory / "env").write_text("".join(exports))
        facts = {
            "kubeconfig": str(self.kubeconfig),
            "kubectl": str(self.kubectl),
            "armEndpoint": self.azure.endpoint,
            "caFile": str(self.azure.ca_file),
            "token": self.azure.token,
            "subscriptionID": self.subscription_id,
        }
        # Scripts wait for this file, so write it atomically, and delete it first on exit.
        draft = self.directory / "sandbox.json.tmp"
        draft.write_text(json.dumps(facts, indent=2) + "\n")
        stack.callback(draft.replace(self.directory / "sandbox.json").unlink, missing_ok=True)


def _established(crd: Json | None) -> bool:
    conditions = dig(crd, "status", "conditions") or []
    return any((c["type"], c["status"]) == ("Established", "True") for c in conditions)
