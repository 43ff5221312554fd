"""Reading a live cluster from the command line, as the caller or as the cluster's identity.

`plan`, `audit` and `doctor` observe through the controller's own code this way, and write nothing.
"""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from capz_bastion.clients.azure.budget import Allowance
from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.clients.azure.principal import CALLER
from capz_bastion.clients.kube.client import Kube
from capz_bastion.model.capi import AzureCluster
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.reconcile.identity import azure_access
from capz_bastion.reconcile.observe import Login, Observer, cluster_login


@dataclass(frozen=True)
class LiveReader:
    kube: Kube
    pool: ArmPool
    use_cluster_identity: bool

    def login(self, objects: ClusterObjects) -> Login:
        if self.use_cluster_identity:
            access = azure_access(objects.require_clusters()[1])
            return cluster_login(self.kube, self.pool, access, objects.owner.namespace)

        async def as_caller() -> Arm:
            return self.pool.client(CALLER, (objects.azure_cluster or AzureCluster()).environment)

        return as_caller

    def observer(self, objects: ClusterObjects) -> Observer:
        subscription = (objects.azure_cluster or AzureCluster()).subscription_id
        return Observer(self.kube, self.pool, self.login(objects), objects.owner, subscription)


@asynccontextmanager
async def open_reader(
    kubeconfig: Path | None,
    context: str | None,
    endpoints: CloudUrls,
    *,
    use_cluster_identity: bool,
) -> AsyncIterator[LiveReader]:
    # A failed login goes into the command's report. The SDK would log it again for each cluster.
    logging.getLogger("azure").setLevel(logging.CRITICAL)
    # The caller doesn't share their request limits with CAPZ, so we may use most of them.
    allowance = Allowance() if use_cluster_identity else Allowance(share=0.8)
    async with Kube.connect(kubeconfig, context) as kube, ArmPool(endpoints, allowance) as pool:
        yield LiveReader(kube, pool, use_cluster_identity)
        kube.check_login()
