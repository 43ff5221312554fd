"""Everything that a plan is made from, apart from the observed state."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.inventory import Inventory, Usage
from capz_bastion.api.parse import parse
from capz_bastion.api.raw import Json
from capz_bastion.api.spec import BastionConfig, BastionSpec, spec_path
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects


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
    # Whether the user wrote the spec on the AzureCluster, as opposed to in a Bastion.
    copied: bool = True
    inventory: Inventory = field(default_factory=Inventory)
    grants: tuple[ActiveGrant, ...] = ()
    suspended: bool = False
    # References to the Bastion and the Cluster, for the objects that we create.
    owner_references: tuple[Json, ...] = ()
    capi_version: str = "v1beta2"
    usage: Usage = field(default_factory=Usage)
    # What `restart` and `rotate --host-keys` have asked for.
    machines_to_restart: frozenset[str] = frozenset()
    host_key_rotation: str = ""
    # Whether to build jump VMs from the Secrets and templates that they have, whatever the spec.
    keeps_revisions: bool = False

    @classmethod
    def of(
        cls,
        objects: ClusterObjects,
        bastion: Bastion,
        spec: Json,
        inventory: Inventory,
        grants: Iterable[ActiveGrant],
        now: datetime,
    ) -> Self:
        """`spec` is the Bastion's own, or the last good one. Raises if it is invalid."""
        cluster, azure_cluster = objects.require_clusters()
        return cls(
            owner=objects.owner,
            spec=parse(BastionSpec, spec, spec_path(bastion.is_copy)),
            cluster=AzureClusterInfo.of(azure_cluster, cluster),
            now=now,
            copied=bastion.is_copy,
            inventory=inventory,
            grants=tuple(grants),
            suspended=bastion.suspended,
            # The Cluster is an owner too, so that an orphaned jump VM outlives its Bastion.
            owner_references=(bastion.reference, cluster.reference),
            capi_version=cluster.api_version.rpartition("/")[2],
            usage=bastion.usage,
            machines_to_restart=frozenset(bastion.annotations.get(marks.RESTART, "").split(",")),
            host_key_rotation=bastion.annotations.get(marks.ROTATE_HOST_KEYS, ""),
        )

    @property
    def path(self) -> str:
        """The field in which the user wrote the spec."""
        return spec_path(self.copied)

    @property
    def strategy_path(self) -> str:
        """The field of the chosen strategy, such as `spec.azureMachine`."""
        return f"{self.path}.{self.spec.strategy}"

    @property
    def built_by_capz(self) -> bool:
        """Whether CAPZ reads this spec too, and builds an Azure Bastion host from it."""
        return self.copied and self.cluster.managed_by_capz and bool(self.spec.azure_bastion)
