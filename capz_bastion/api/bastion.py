"""The Bastion resource, with its spec, status and inventory read as models."""

from functools import cached_property

from capz_bastion.api import marks
from capz_bastion.api.inventory import Inventory, SourceVersion, Usage
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.parse import parse
from capz_bastion.api.raw import View, dig, one, text
from capz_bastion.api.spec import STRATEGIES, AccessSpec, BastionSpec, spec_path
from capz_bastion.api.status import IDLE_REASONS, BastionStatus, ConditionType
from capz_bastion.errors import BastionError, SpecError


class Bastion(KubeObject):
    """Each part is validated when it is first used, so one that is invalid blocks no other."""

    cluster_name = text("spec", "clusterName")
    deletion_policy = text("spec", "deletionPolicy")
    # The spec as stored, which the inventory keeps verbatim as the last good spec.
    raw_spec = one(View, "spec")

    @cached_property
    def spec(self) -> BastionSpec:
        """Raises SpecError, naming the fields where the user wrote them."""
        return parse(BastionSpec, self.raw_spec, spec_path(self.is_copy))

    @cached_property
    def access(self) -> AccessSpec:
        """It counts also while the rest of the spec is invalid. Raises SpecError."""
        at = f"{spec_path(self.is_copy)}.access"
        return parse(AccessSpec, self.raw_spec.get("access") or {}, at)

    @property
    def uses_ca(self) -> bool:
        try:
            return self.access.uses_ca
        except SpecError:
            return False

    @cached_property
    def status(self) -> BastionStatus:
        return BastionStatus.model_validate(self.get("status") or {})

    @cached_property
    def inventory(self) -> Inventory:
        """Raises if the annotation is damaged."""
        return Inventory.of(self)

    @cached_property
    def inventory_error(self) -> BastionError | None:
        try:
            _ = self.inventory
        except BastionError as error:
            return error
        return None

    @property
    def readable_inventory(self) -> Inventory:
        """Empty if the annotation is damaged."""
        return Inventory() if self.inventory_error else self.inventory

    @property
    def has_inventory(self) -> bool:
        """False for a new Bastion, and for one whose inventory is lost, damaged or emptied."""
        return bool(self.readable_inventory.spec or self.readable_inventory.entries)

    @property
    def source_version(self) -> SourceVersion | None:
        """Raises if the annotation is damaged."""
        return SourceVersion.of(self)

    @property
    def is_copy(self) -> bool:
        """Whether the controller made this Bastion from an AzureCluster's `bastionSpec`."""
        return marks.SOURCE in self.annotations

    @property
    def is_current(self) -> bool:
        """Whether the status describes the current generation."""
        return self.status.observed_generation == self.generation

    @property
    def is_ready(self) -> bool:
        return self.is_current and self.is_true(ConditionType.READY)

    @property
    def set_name(self) -> str:
        """The BastionSet that writes this Bastion, or did."""
        return "" if self.is_copy else self.labels.get(marks.SET, "")

    @property
    def is_on_demand(self) -> bool:
        """By its spec, or by the last good one, which is in effect while this can't be built."""
        is_written = any(dig(self.raw_spec, name, "onDemand") is not None for name in STRATEGIES)
        return is_written or marks.USAGE in self.annotations

    @property
    def is_idle(self) -> bool:
        """Whether its hosts are gone, or going, until a grant wakes them."""
        return self.status.reason(ConditionType.HOSTS_READY) in IDLE_REASONS

    @property
    def is_asleep(self) -> bool:
        """Whether a grant has to wait for its hosts: they are idle, or still waking."""
        has_host = any(endpoint.ready for endpoint in self.status.endpoints) and not self.is_idle
        return self.is_on_demand and not (has_host or self.suspended)

    @property
    def usage(self) -> Usage:
        return Usage.of(self)

    @property
    def suspended(self) -> bool:
        return self.annotations.get(marks.SUSPENDED, "false") != "false"
