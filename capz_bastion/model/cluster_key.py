"""The key that identifies a cluster, and the default names of what we create for it."""

from dataclasses import dataclass

from capz_bastion.api.inventory import Component
from capz_bastion.model.names import RULE_PREFIX, clip, digest


@dataclass(frozen=True)
class ClusterKey:
    """As text it is the value of our owner tag, so variables of this type are called `owner`."""

    namespace: str
    cluster: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.cluster}"

    @property
    def jump_vm_prefix(self) -> str:
        # Cluster API adds 12 characters to a deployment's name, and a VM's name holds 63.
        return f"{clip(self.cluster, 40)}-bastion"

    @property
    def azure_bastion_name(self) -> str:
        return f"{clip(self.cluster, 60)}-azure-bastion"

    @property
    def ca_secret(self) -> str:
        return f"{self.cluster}-bastion-ca"

    def replica_name(self, index: int) -> str:
        return f"{self.jump_vm_prefix}-{index}"

    @property
    def rule_prefix(self) -> str:
        # The hash is long enough that no tenant can find a cluster name with another's prefix.
        return f"{RULE_PREFIX}{digest(str(self), 20)}_"

    def rule_name(self, component: Component, label: str = "") -> str:
        """An NSG rule's name. Without a label, the prefix of all of a component's rules."""
        return clip(f"{self.rule_prefix}{component}_{label}", 80)
