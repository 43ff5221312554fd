"""Everything that a plan is made for, apart from what is observed."""

from dataclasses import dataclass, field
from datetime import datetime

from capz_bastion.api.base import Json
from capz_bastion.api.inventory import Inventory
from capz_bastion.api.spec import BastionConfig
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.names import ClusterKey


@dataclass(frozen=True)
class ActiveGrant:
    """A valid BastionGrant that has not expired."""

    name: str
    sources: AddressSet
    expires_at: datetime


@dataclass(frozen=True)
class PlanInput:
    owner: ClusterKey
    spec: BastionConfig
    cluster: AzureClusterInfo
    now: datetime
    # Whether the spec stands on the AzureCluster, as opposed to in a Bastion alone.
    copied: bool = True
    record: Inventory = field(default_factory=Inventory)
    grants: tuple[ActiveGrant, ...] = ()
    suspended: bool = False
    # References to the Bastion and the Cluster, for the objects that we create.
    owner_references: tuple[Json, ...] = ()
    capi_version: str = "v1beta2"

    @property
    def path(self) -> str:
        """Where the user wrote the union."""
        return spec_path(self.copied)

    @property
    def member_path(self) -> str:
        return f"{self.path}.{self.spec.strategy}"

    @property
    def built_by_capz(self) -> bool:
        return self.copied and self.cluster.managed_by_capz and bool(self.spec.azure_bastion)


def spec_path(copied: bool) -> str:
    return "spec.bastionSpec" if copied else "spec"
