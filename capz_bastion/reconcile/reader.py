"""Reading a cluster's Azure side from the command line, as the caller or as the cluster."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from capz_bastion.api.base import dig
from capz_bastion.clients.azure.budget import Allowance
from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.azure.clouds import PUBLIC_CLOUD, Endpoints
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.azure.principal import CALLER
from capz_bastion.clients.kube.client import Kube
from capz_bastion.reconcile.cluster_objects import ClusterObjects
from capz_bastion.reconcile.identity import access_of
from capz_bastion.reconcile.inputs import require_clusters
from capz_bastion.reconcile.observe import Login, Observer, cluster_login


@dataclass(frozen=True)
class LiveReader:
    kube: Kube
    pool: ArmPool
    use_cluster_identity: bool

    def login(self, scene: ClusterObjects) -> Login:
        if self.use_cluster_identity:
            access = access_of(require_clusters(scene)[1])
            return cluster_login(self.kube, self.pool, access, scene.owner.namespace)

        async def as_caller() -> Arm:
            cloud = dig(scene.azure_cluster, "spec", "azureEnvironment") or PUBLIC_CLOUD
            return self.pool.client(CALLER, cloud)

        return as_caller

    def observer(self, scene: ClusterObjects) -> Observer:
        """Its `decide` runs a pure function of a World, reading whatever that asks for."""
        subscription = dig(scene.azure_cluster, "spec", "subscriptionID") or ""
        return Observer(self.kube, self.pool, self.login(scene), scene.owner, subscription)


@asynccontextmanager
async def open_reader(
    kubeconfig: Path | None,
    context: str | None,
    endpoints: Endpoints,
    *,
    use_cluster_identity: bool,
) -> AsyncIterator[LiveReader]:
    # A failed login goes into the command's report. The SDK would log it again for each cluster.
    logging.getLogger("azure").setLevel(logging.CRITICAL)
    # Nothing of CAPZ's draws on the caller's own request limits.
    allowance = Allowance() if use_cluster_identity else Allowance(share=0.8)
    async with Kube.connect(kubeconfig, context) as kube, ArmPool(endpoints, allowance) as pool:
        yield LiveReader(kube, pool, use_cluster_identity)
