"""The Kubernetes objects of one cluster, and which of its Bastions is the active one."""

from dataclasses import dataclass, replace
from typing import Self

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.inventory import DENY_COMPONENTS, Component
from capz_bastion.errors import SpecError, Waiting
from capz_bastion.model.capi import AzureCluster, Cluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason


@dataclass
class ClusterObjects:
    owner: ClusterKey
    cluster: Cluster | None
    azure_cluster: AzureCluster | None
    bastions: list[Bastion]
    grants: list[BastionGrant]

    @property
    def paused(self) -> bool:
        return any(obj.paused for obj in (self.cluster, self.azure_cluster) if obj)

    @property
    def deleting(self) -> bool:
        return self.cluster is not None and self.cluster.deleting

    @property
    def is_removing(self) -> bool:
        """Whether the Cluster or any of its Bastions is being deleted."""
        return self.deleting or any(bastion.deleting for bastion in self.bastions)

    @property
    def watch_filter(self) -> str | None:
        """We copy the label to each Bastion, which may outlive its Cluster."""
        labelled = [self.azure_cluster, self.cluster] if self.cluster else self.bastions
        values = (obj.labels.get(marks.WATCH_FILTER) for obj in labelled if obj)
        return next(filter(None, values), None)

    @property
    def copy(self) -> Bastion | None:
        """The Bastion that was made from the AzureCluster's `bastionSpec`."""
        return next((bastion for bastion in self.bastions if bastion.is_copy), None)

    @property
    def active(self) -> Bastion | None:
        """The one Bastion that may build: one with an inventory, then the oldest, then by name.

        One that is being deleted gives way to any other, which takes over what it has built.
        """
        return min(
            (bastion for bastion in self.bastions if not self.may_coexist(bastion)),
            key=seniority,
            default=None,
        )

    @property
    def serving(self) -> Bastion | None:
        """The Bastion that users connect through, and that grants open."""
        return self.active or self.copy

    @property
    def predecessor(self) -> Bastion | None:
        """A Bastion that is being deleted, and has yet to hand its resources to the active one."""
        leaving = (b for b in self.bastions if b.deleting and b.has_our_finalizer and not b.moving)
        return next(filter(self.is_duplicate, leaving), None)

    def is_paused(self, bastion: Bastion) -> bool:
        return self.paused or bastion.paused

    def is_serving(self, bastion: Bastion) -> bool:
        return (serving := self.serving) is not None and serving.name == bastion.name

    def is_duplicate(self, bastion: Bastion) -> bool:
        """Whether the Bastion may not build, because another one is active."""
        return not self.is_serving(bastion) and not self.may_coexist(bastion)

    def may_coexist(self, bastion: Bastion) -> bool:
        """CAPZ never removes an Azure Bastion that it built, so a second Bastion may be active."""
        managed = self.azure_cluster is None or self.azure_cluster.managed_by_capz
        if not (managed and bastion.is_copy and "azureBastion" in bastion.raw_spec):
            return False
        components = {entry.component for entry in bastion.readable_inventory.entries}
        # Until the resources of its earlier strategy are gone, it counts as the active one.
        return components <= {Component.CAPZ_HOST, *DENY_COMPONENTS}

    def without_bastion(self, name: str) -> Self:
        return replace(self, bastions=[other for other in self.bastions if other.name != name])

    def with_bastion(self, bastion: Bastion) -> Self:
        """Add the Bastion, or replace the one of its name."""
        return replace(self, bastions=[*self.without_bastion(bastion.name).bastions, bastion])

    def require_clusters(self) -> tuple[Cluster, AzureCluster]:
        """The Cluster and its AzureCluster. Raises an error that says which is missing."""
        field = "spec.clusterName"
        if self.cluster is None:
            cause = f"namespace {self.owner.namespace} has no Cluster {self.owner.cluster}"
            raise Waiting(Reason.CLUSTER_NOT_FOUND, cause, "create it, or check the name", field)
        if (kind := self.cluster.infrastructure_ref.kind) not in ("", "AzureCluster"):
            cause = f"the cluster's infrastructure is of kind {kind}, not AzureCluster"
            raise SpecError(Reason.UNSUPPORTED_CLUSTER, cause, "delete this Bastion", field)
        if self.azure_cluster is None:
            raise Waiting(Reason.WAITING_FOR_NETWORK, "the Cluster has no AzureCluster yet")
        return self.cluster, self.azure_cluster


def seniority(bastion: Bastion) -> tuple[bool, bool, bool, str, str]:
    """Of a cluster's Bastions, the one with the lowest is active."""
    is_released = bastion.deleting and not bastion.has_our_finalizer
    is_new = marks.RECORD not in bastion.annotations
    return bastion.deleting, is_released, is_new, bastion.created_at, bastion.name
